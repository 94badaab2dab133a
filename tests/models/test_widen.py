import copy
import pickle

import pytest
import segmentation_models_pytorch as smp
import timm
import torch
import torchvision
from torch import nn

from glcmnet import GLCM, GLCM3d, add_glcm

MEAN, STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
MODELS = {
    "resnet": lambda: timm.create_model("resnet10t"),
    "vit": lambda: timm.create_model("vit_tiny_patch16_224", img_size=64, depth=1),
    "standardised filters": lambda: timm.create_model("nf_resnet26"),
    "same padding": lambda: timm.create_model("tf_mobilenetv3_small_075"),
    "torchvision": lambda: torchvision.models.squeezenet1_1(),
    "renormalising": lambda: torchvision.models.googlenet(transform_input=True, init_weights=False, aux_logits=False),
    "smp": lambda: smp.Unet("resnet18", encoder_weights=None),
    "grouped": lambda: nn.Sequential(nn.Conv2d(3, 6, 3, groups=3)),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_copy_equals_the_original_and_its_layer_sees_the_picture(name):
    original, picture, layer, seen = MODELS[name]().eval(), torch.rand(2, 3, 64, 64), GLCM(), []
    before = copy.deepcopy(original.state_dict())
    layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    widened = add_glcm(original, layer, MEAN, STD)
    image = (picture - MEAN[:, None, None]) / STD[:, None, None]
    torch.testing.assert_close(widened(image), original(image), rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(seen[0], picture, rtol=0, atol=1e-5)
    torch.testing.assert_close(original.state_dict(), before)
    assert type(widened) is type(original)


def test_it_trains_pickles_and_compiles():
    model = add_glcm(nn.Sequential(nn.Conv2d(3, 2, 3)), GLCM(learn_bins=True))
    image, optimizer = torch.rand(2, 3, 12, 12), torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(2):
        model(image).square().mean().backward()
        optimizer.step()
    assert model[0].weight[:, 3:].any()
    assert model[0].texture.maps.layers[0].quantizer.log_widths.any()
    wanted = model.eval()(image)
    assert torch.equal(pickle.loads(pickle.dumps(model))(image), wanted)
    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(model, fullgraph=True, backend="eager")(image), wanted)


@pytest.mark.parametrize(("groups", "options"), [(1, {"window": (3, 5, 5)}), (2, {"window": 3, "stride": 2})])
def test_a_model_of_volumes_starts_as_the_original_and_learns_from_their_maps(groups, options):
    original, volumes = nn.Sequential(nn.Conv3d(2, 4, 3, groups=groups)), torch.rand(2, 2, 5, 8, 9)
    layer, seen = GLCM3d(planes="each", mode="hard", features=["contrast"], backend="torch", **options), []
    layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model = add_glcm(original, layer, mean=(0.4, 0.6), std=0.5)
    normalised = (volumes - torch.tensor([0.4, 0.6])[:, None, None, None]) / 0.5
    torch.testing.assert_close(model(normalised), original(normalised))
    torch.testing.assert_close(seen[0], volumes)
    model(normalised).square().mean().backward()
    assert (model[0].weight.grad[:, 2:] if groups == 1 else model[0].gate.grad).abs().min() > 0
    with pytest.raises(ValueError, match="GLCM3d for a Conv3d"):
        add_glcm(original, GLCM())


def test_refusals():
    model = nn.Sequential(nn.Conv2d(3, 2, 3))
    with pytest.raises(ValueError, match="before normalisation"):
        add_glcm(model, GLCM())(3 * torch.randn(1, 3, 8, 8))
    with pytest.raises(ValueError, match="mean has 2 values"):
        add_glcm(model, GLCM(), mean=(0.5, 0.5))
    with pytest.raises(ValueError, match="no Conv2d"):
        add_glcm(nn.Linear(3, 3), GLCM())
    with pytest.raises(ValueError, match="already"):
        add_glcm(add_glcm(model, GLCM()), GLCM())
