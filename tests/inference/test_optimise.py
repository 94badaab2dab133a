import copy
import platform
import subprocess
import sys
import threading

import pytest
import torch
from torch import nn
from torch.nn.functional import conv2d

from glcmnet import GLCM, GLCMNet
from glcmnet.inference.optimise import averaged_over, for_inference
from glcmnet.models import winograd
from glcmnet.models.segmentation import SegmentationModel
from glcmnet.models.texture import Front


def lived_in(model):
    """Give every normalisation statistics and weights of its own, as training does."""
    for norm in (module for module in model.modules() if isinstance(module, nn.BatchNorm2d)):
        for values in (norm.running_mean, norm.running_var, *norm.parameters()):
            values.data.uniform_(0.5, 1.5)
    return model.eval()


def count_norms(model):
    return sum(isinstance(module, nn.BatchNorm2d) for module in model.body.modules())


@pytest.fixture
def any_size_is_large(monkeypatch):
    monkeypatch.setattr(winograd, "_LEAST_WORK", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)


@pytest.mark.parametrize(
    "options",
    [
        {"encoder": "resnet10t", "maps_to_decoder": True, "new_filters": "random", "stages": [1]},
        {"encoder": "test_efficientnet", "decoder": "unet"},
        {"encoder": "test_convnext", "deep_supervision": True},  # its finest features are a quarter of the size
    ],
)
def test_the_copy_gives_the_same_logits_and_the_model_stays_as_it_was(options, any_size_is_large):
    model = lived_in(GLCMNet(3, GLCM(), pretrained=False, widths=(16, 16, 32), **options))
    before, image = copy.deepcopy(model.state_dict()), torch.rand(2, 3, 45, 70)
    quick = for_inference(model, "cpu")
    assert count_norms(quick) == len(options.get("stages", ()))
    torch.testing.assert_close(quick(image), model(image), rtol=1e-3, atol=1e-4 * model(image).abs().max().item())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    with torch.autocast("cpu", torch.bfloat16):
        assert quick(image).dtype == torch.bfloat16


class Own(nn.Module):
    def __init__(self, habit):
        super().__init__()
        self.habit, self.convolution, self.norm = habit, nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2)
        self.lock = threading.Lock() if habit == "cannot be copied" else None

    def forward(self, images):
        if self.habit == "takes one size":
            assert images.shape[2] == 32
        features = self.convolution(images)
        result = self.norm(features)
        if self.habit == "looks inside":
            return result * self.norm.num_features
        return result + features if self.habit == "uses a result twice" else result


@pytest.mark.parametrize(
    "habit", ["plain", "takes one size", "looks inside", "uses a result twice", "cannot be copied"]
)
def test_a_users_model_is_folded_only_where_that_is_right(habit):
    model, image = lived_in(SegmentationModel(Front(None, [0.0], [1.0]), Own(habit))), torch.rand(1, 1, 32, 32)
    quick = for_inference(model, "cpu")
    assert count_norms(quick) == (habit != "plain")
    torch.testing.assert_close(quick(image), model(image))


@pytest.mark.parametrize(("flips", "turns"), [(False, False), (True, False), (False, True), (True, True)])
def test_probabilities_are_averaged_over_the_views_of_training(flips, turns):
    layer, image = nn.Conv2d(1, 3, 3, padding=1).requires_grad_(False), torch.randn(2, 1, 6, 9)
    # To show a filter a turned image is to show the image a turned filter.
    filters = [layer.weight.rot90(k, (2, 3)) for k in range(4 if turns else 1)]
    filters += [own.flip(3) for own in filters if flips]
    wanted = torch.stack([conv2d(image, own, layer.bias, padding=1).softmax(1) for own in filters]).mean(0)
    torch.testing.assert_close(averaged_over(layer, flips, turns)(image).exp(), wanted)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators are left alone")
def test_freed_memory_is_reused_for_a_while_and_then_returned():
    code = """
from pathlib import Path
from glcmnet.inference.memory import reusing_memory
def kept():
    before = int(Path("/proc/self/statm").read_text().split()[0])
    bytearray(1 << 27)
    return int(Path("/proc/self/statm").read_text().split()[0]) > before + 1000
with reusing_memory():
    print(kept())
print(kept())
"""
    done = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    assert done.stdout.split() == ["True", "False"]
