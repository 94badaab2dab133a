"""Time each public Python call on a small and a large photograph of awkward size. Takes about three minutes."""

from functools import partial

import numpy as np
import skimage.data
import timm
import torch
from timing import race, save, with_backward

from glcmnet import FEATURES, GLCM, GLCMLoss, GLCMNet, add_glcm, glcm_features, glcm_matrix, quantize

SIZES = ((97, 131), (1031, 1543))


def coffee(height, width):
    """Return uint8 (1, 3, H, W), channels last as a decoder leaves it."""
    pixels = np.pad(skimage.data.coffee(), [(0, height), (0, width), (0, 0)], mode="symmetric")[:height, :width]
    return torch.from_numpy(pixels.copy()).permute(2, 0, 1)[None]


def calls(picture):
    image, hard = picture.contiguous() / 255, partial(GLCM, mode="hard")
    encoder = timm.create_model("resnet18").eval()
    networks = {
        "GLCMNet": GLCMNet(2, hard(), pretrained=False).eval().to(memory_format=torch.channels_last),
        "timm ResNet-18": encoder,
        "the same after add_glcm": add_glcm(encoder, hard()),
    }
    return {
        "hard": partial(hard(), image),
        "hard, uint8, channels last": partial(hard(), picture),
        "hard, float64": partial(hard(), image.double()),
        "hard, each plane": partial(hard(planes="each"), image),
        "hard, cross planes": partial(hard(planes="cross"), image),
        "hard, window 9": partial(hard(window=9), image),
        "hard, joint_maximum": partial(hard(features=["joint_maximum"]), image),
        "hard, all 26 features": partial(hard(features=FEATURES), image),
        "hard, whole image": partial(hard(window=None), image),
        "hard, whole image, 256 levels": partial(hard(window=None, levels=256), image),
        "glcm_features, hard": partial(glcm_features, image, mode="hard"),
        "quantize, hard": partial(quantize, image, mode="hard"),
        "glcm_matrix, hard": partial(glcm_matrix, image, mode="hard"),
        "soft, no gradient": partial(GLCM(), image),
        "soft, with backward": with_backward(GLCM(), image),
        "straight_through, with backward": with_backward(GLCM(mode="straight_through"), image),
        "glcm_matrix, soft, with backward": with_backward(glcm_matrix, image),
        "GLCMLoss, with backward": with_backward(partial(GLCMLoss(), target=image.flip(3)), image),
        **{name: partial(torch.inference_mode()(network), image) for name, network in networks.items()},
    }


if __name__ == "__main__":
    torch.manual_seed(0)
    save("calls", {f"seconds at {width}×{height}": race(calls(coffee(height, width))) for height, width in SIZES})
