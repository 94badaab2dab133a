import inspect

import pytest
import timm
import torch
import yaml

from glcmnet import GLCM, GLCMNet
from glcmnet.console import UserError


def net(glcm, **options):
    torch.manual_seed(1)
    return GLCMNet(3, glcm, **{"pretrained": False, "widths": (4, 4, 8)} | options).eval()


@pytest.mark.parametrize("size", [(1, 1), (33, 64), (130, 1000)])
def test_any_size(size):
    assert net(GLCM(), widths=(4,) * 5)(torch.rand(1, 3, *size)).shape == (1, 3, *size)


@pytest.mark.parametrize(
    "encoder", ["resnet10t", "convnext_atto", "efficientnet_b0", "tf_efficientnet_lite0", "nf_resnet26"]
)
@pytest.mark.parametrize("to_decoder", [False, True])
def test_with_one_seed_it_starts_as_the_baseline_and_its_new_filters_learn(encoder, to_decoder):
    image, model = torch.rand(2, 3, 37, 40), net(GLCM(), encoder=encoder, maps_to_decoder=to_decoder)
    baseline = net(None, encoder=encoder)
    torch.testing.assert_close(model(image), baseline(image), rtol=1e-4, atol=1e-5)
    model(image).square().mean().backward()
    torch.optim.Adam(model.parameters(), 0.01).step()
    before, model.front.texture.shuffled = model(image), range(6)
    assert not torch.allclose(model(image), before, atol=1e-7, rtol=0)


@pytest.mark.parametrize("layers", [[{}], [{"stride": 3}], [{"window": 3}, {"window": 9, "planes": "each"}]])
def test_one_checkpoint_serves_both_sources(layers):
    inside, stored = (
        net([GLCM(mode="hard", **o) for o in layers], precomputed=p, new_filters="random") for p in (False, True)
    )
    image = torch.rand(2, 3, 20, 31)
    inside.train()(image)
    stored.load_state_dict(inside.eval().state_dict())
    assert torch.equal(stored(torch.cat([image, inside.front.texture(image)], dim=1)), inside(image))
    assert not torch.allclose(inside(image), net(None)(image))


def test_uint8_equals_floats():
    image, model = torch.randint(0, 256, (1, 3, 16, 16), dtype=torch.uint8), net(GLCM(), new_filters="random")
    assert torch.equal(model(image), model(image / 255))


@pytest.mark.parametrize(
    ("image", "message"),
    [(torch.full((1, 3, 8, 8), 200.0), "divide by 255"), (torch.rand(1, 8, 8, 3), r"\(N, 3, H, W\)")],
)
@pytest.mark.parametrize("glcm", [None, GLCM()])
def test_wrong_input_is_refused(glcm, image, message):
    with pytest.raises(ValueError, match=message):
        net(glcm)(image)


def test_missing_pixels_reach_neither_logits_nor_gradients():
    image, model = torch.rand(2, 3, 16, 16), net(GLCM(planes="learned", in_channels=3, learn_bins=True)).train()
    image[..., :5, :] = torch.nan
    model(image).square().mean().backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_the_decoder_is_nested_and_deep_supervision_trains_every_node():
    model = net(None, widths=(4,) * 5, deep_supervision=True).train()
    assert [len(row) for row in model.body.decoder.rows] == [4, 3, 2, 1]
    heads = model.heads(torch.rand(2, 3, 40, 50))
    assert [head.shape for head in heads] == [(2, 3, 40, 50)] * 4
    sum(head.square().mean() for head in heads).backward()
    assert all(weight.grad is not None for weight in model.parameters())
    assert len(model.eval().heads(torch.rand(1, 3, 8, 8))) == 1
    assert [len(row) for row in net(None, decoder="unet").body.decoder.rows] == [1, 1]


@pytest.mark.parametrize("channels", [3, 5])
def test_pretrained_rgb_filters_are_kept(tmp_path, channels):
    source = timm.create_model("resnet18")
    torch.save(source.state_dict(), tmp_path / "resnet.pth")
    filters = net(
        GLCM(planes="each"), pretrained=tmp_path / "resnet.pth", in_channels=channels
    ).body.encoder.conv1.weight
    assert filters.shape[1] == 7 * channels
    assert torch.equal(filters[:, :3], source.conv1.weight)
    assert not filters[:, 3:].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pretrained": True, "encoder": "resnet10t"}, "could not get pretrained weights.*model.pretrained"),
        ({"encoder": "resnet81"}, "Did you mean"),
        ({"encoder": "hf-hub:someone/something"}, "no encoder"),
        ({"encoder": "vit_tiny_patch16_224"}, "needs a pyramid"),
    ],
)
def test_encoders_that_cannot_be_had(options, message):
    with pytest.raises(UserError, match=message):
        net(None, **options)


@pytest.mark.parametrize("glcm", [None, [GLCM(learn_bins=True), GLCM(window=3, offsets=[(1, -1)], mode="hard")]])
def test_a_description_is_plain_and_rebuilds_the_model(glcm):
    options = {"decoder": "unet", "new_filters": "random", "stages": (1,), "stage_options": {"window": 3}}
    model, image = net(glcm, encoder="test_resnet", compress_maps=False, **options), torch.rand(1, 3, 16, 16)
    model.body.stages["1"].fuse.weight.data.normal_()
    description = yaml.safe_load(yaml.safe_dump(model.description()))
    assert description.keys() == inspect.signature(GLCMNet).parameters.keys() - {"pretrained"}
    rebuilt = GLCMNet.from_description(description).eval()
    rebuilt.load_state_dict(model.state_dict())
    assert torch.equal(rebuilt(image), model(image))


@pytest.mark.parametrize("channels", [1, 3])
def test_the_full_size_block_stays_channels_last(channels):
    model = GLCMNet(2, None, pretrained=False, in_channels=channels, widths=(8, 8))
    seen = []
    model.body.refine[0].register_forward_pre_hook(lambda _, given: seen.extend(given))
    model.to(memory_format=torch.channels_last)(torch.rand(2, channels, 32, 32))
    assert [joined.is_contiguous(memory_format=torch.channels_last) for joined in seen] == [True]
