import argparse

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from glcmnet import GLCM, GLCMNet
from glcmnet.console import UserError
from glcmnet.models.encoder import Pyramid
from glcmnet.models.segmentation import SegmentationModel, check_batch
from glcmnet.models.texture import Front


def net(encoder, glcm=None, **options):
    torch.manual_seed(1)
    return GLCMNet(2, glcm, encoder=encoder, **{"pretrained": False, "widths": (4, 4)} | options).eval()


@pytest.mark.parametrize(
    ("encoder", "channels"),
    [
        ("repvgg_a0", 3),  # two stems
        ("test_nfnet", 5),  # a stem that cannot grow, widened twice
        ("swin_tiny_patch4_window7_224", 1),
        ("test_mambaout", 3),  # channels last
        ("legacy_xception", 3),  # unpadded, so it uses up a small image
    ],
)
def test_unusual_encoders_take_maps_at_any_size(encoder, channels):
    plain, model = (net(encoder, glcm, in_channels=channels) for glcm in (None, GLCM(planes="each", mode="hard")))
    for size in [(1, 1), (70, 45)]:
        image = torch.rand(2, channels, *size)
        assert model(image).shape == (2, 2, *size)
        torch.testing.assert_close(model(image), plain(image), rtol=1e-4, atol=1e-5)


def test_an_encoder_of_one_size_sees_an_image_in_pieces():
    def encoder(pieces):
        assert pieces.shape[2:] == (8, 8)
        return [pieces[:, :, ::step, ::step].permute(0, 2, 3, 1) for step in (2, 4)]

    images = torch.rand(2, 3, 16, 24)
    features = Pyramid(8, 8, channels_last=True, in_pieces=True)(encoder, images)
    torch.testing.assert_close(features, [images[:, :, ::step, ::step] for step in (2, 4)])
    assert net("maxvit_pico_rw_256")(torch.rand(1, 3, 20, 270)).shape == (1, 2, 20, 270)


def test_swin_exports_to_onnx_at_any_size():
    onnxruntime = pytest.importorskip("onnxruntime")
    model, image = net("swin_tiny_patch4_window7_224"), torch.rand(1, 3, 50, 100)
    del model.body.encoder.layers_0.blocks[0], model.body.encoder.layers_1.blocks[:]  # one shifted block is quicker
    sizes = ({0: "batch", 2: "height", 3: "width"},)
    program = torch.onnx.export(model, (torch.rand(2, 3, 69, 135),), dynamic_shapes=sizes, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    (logits,) = session.run(None, {session.get_inputs()[0].name: image.numpy()})
    torch.testing.assert_close(torch.from_numpy(logits), model(image), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("form", ["plain", "safetensors", "training checkpoint", "without its classifier"])
def test_weights_load_as_people_save_them(tmp_path, form):
    source = timm.create_model("test_convnext", num_classes=0 if form == "without its classifier" else 1000)
    file, state = tmp_path / ("w.safetensors" if form == "safetensors" else "w.pth"), source.state_dict()
    if form == "training checkpoint":
        state = {"args": argparse.Namespace(), "state_dict": {f"module.{key}": value for key, value in state.items()}}
    (save_file if form == "safetensors" else torch.save)(state, file)
    encoder = net("test_convnext", pretrained=file, in_channels=1).body.encoder
    assert torch.equal(encoder.stages_1.downsample[1].weight, source.stages[1].downsample[1].weight)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda state: {"something.else": torch.zeros(3)}, "fit only 0 of"),
        (lambda state: {key: value for key, value in state.items() if "layer1" not in key}, "lack layer1"),
        (lambda state: {key: value.repeat_interleave(2, 0) for key, value in state.items() if value.ndim}, "not fit"),
        (lambda state: nn.Linear(1, 1), "cannot be read"),  # a pickled model, whose loading would run code
        (lambda state: [1, 2], "cannot be read"),
        (b"<html>Not found</html>", "cannot be read"),
        (None, "not a file"),
    ],
)
def test_weights_that_would_leave_the_encoder_random_are_refused(tmp_path, content, message):
    file = tmp_path / "weights.pt"
    if callable(content):
        torch.save(content(timm.create_model("test_resnet").state_dict()), file)
    elif content:
        file.write_bytes(content)
    with pytest.raises(UserError, match=rf"weights\.pt.*{message}") as refusal:
        net("test_resnet", pretrained=file)
    assert "weights_only" not in str(refusal.value)
    assert refusal.value.__cause__ is None


@pytest.mark.parametrize(
    ("batch_size", "crop", "trains"), [(1, 16, False), (1, 32, False), (1, 33, True), (2, 16, True)]
)
def test_a_batch_is_refused_exactly_when_it_cannot_train(batch_size, crop, trains):
    model = net("test_resnet", widths=(4,) * 5).train()
    if trains:
        check_batch(model, batch_size, crop)
        assert all(module.training for module in model.modules())
        model(torch.rand(batch_size, 3, crop, crop))
    else:
        with pytest.raises(ValueError, match=r"train\.batch_size to 2 or more, or data\.crop to 64"):
            check_batch(model, batch_size, crop)
        with pytest.raises(ValueError, match="more than 1 value"):
            model(torch.rand(batch_size, 3, crop, crop))


def test_no_larger_crop_is_advised_where_a_model_pools_before_it_normalises():
    model = SegmentationModel(Front(None, [0.0], [1.0]), nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.BatchNorm2d(1)))
    with pytest.raises(ValueError, match=r"to 2 or more$"):
        check_batch(model, 1, 256)
