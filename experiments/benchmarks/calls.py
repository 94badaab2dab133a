"""Time each public Python call on a small and a large photograph of awkward size. Takes about a minute.

``commands.py`` covers the calls that do the work of a command: ``train``, ``load_run`` and ``SegmentationData``.
"""

import tempfile
from functools import partial

import numpy as np
import skimage.data
import timm
import torch
from timing import race, save, with_backward

import glcmnet
from glcmnet import FEATURES, GLCM, GLCM3d, GLCMLoss, GLCMNet, add_glcm, glcm_features, glcm_matrix, quantize

SIZES = ((97, 131), (1031, 1543))


def coffee(height, width):
    """Return uint8 (1, 3, H, W), channels last as a decoder leaves it."""
    pixels = np.pad(skimage.data.coffee(), [(0, height), (0, width), (0, 0)], mode="symmetric")[:height, :width]
    return torch.from_numpy(pixels.copy()).permute(2, 0, 1)[None]


def calls(picture):
    image, hard = picture.contiguous() / 255, partial(GLCM, mode="hard")
    array, (height, width) = picture[0].permute(1, 2, 0).numpy(), image.shape[2:]
    squares = np.add.outer(np.arange(height) // 32 * width, np.arange(width) // 32) + 1
    volume = image[:, :1, : height // 16 * 16].reshape(1, 1, 16, -1, width)
    encoder = timm.create_model("resnet18").eval()
    networks = {
        "GLCMNet": GLCMNet(2, hard(), pretrained=False).eval().to(memory_format=torch.channels_last),
        "timm ResNet-18": encoder,
        "the same after add_glcm": add_glcm(encoder, hard()),
    }
    return {
        "GLCM, hard": partial(hard(), image),
        "GLCM, hard, all 26 features": partial(hard(features=FEATURES), image),
        "GLCM, hard, a registered feature": partial(hard(features=["gap"]), image),
        "GLCM, hard, whole image": partial(hard(window=None), image),
        "GLCM, soft, with backward": with_backward(GLCM(), image),
        "GLCM3d, hard, the pixels in 16 slices": partial(GLCM3d(mode="hard", window=5), volume),
        "glcm_features": partial(glcm_features, array),
        "quantize": partial(quantize, array),
        "glcm_matrix": partial(glcm_matrix, array),
        "glcm_matrix, soft, with backward": with_backward(glcm_matrix, image),
        "region_features, squares of 32 pixels": partial(glcmnet.region_features, array, squares),
        "GLCMLoss, with backward": with_backward(partial(GLCMLoss(), target=image.flip(3)), image),
        "TextureBlock, with backward": with_backward(
            glcmnet.TextureBlock(64), torch.randn(1, 64, height // 4, width // 4)
        ),
        **{name: partial(torch.inference_mode()(network), image) for name, network in networks.items()},
    }


def setting_up(folder):
    """Return the calls that take no picture."""
    network = partial(GLCMNet, 2, GLCM(), pretrained=False)
    task = partial(glcmnet.SegmentationTask, network(), 2)
    return {
        "GLCM": GLCM,
        "polar_offsets": partial(glcmnet.polar_offsets, 2, [0, 1]),
        "register_feature": partial(glcmnet.register_feature, "gap", table=lambda i, j, levels: abs(i - j) ** 0.5),
        "GLCMNet": network,
        "add_glcm": partial(add_glcm, timm.create_model("resnet18"), GLCM()),
        "SegmentationTask": task,
        "save_run": lambda: glcmnet.save_run(task(), tempfile.mkdtemp(dir=folder)),
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        found = {"seconds to set up": race(setting_up(scratch), budget=0.2)}
    for height, width in SIZES:
        found[f"seconds at {width}×{height}"] = race(calls(coffee(height, width)), budget=0.3)
    save("calls", found)
