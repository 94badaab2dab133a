"""Overlays and right/wrong pictures."""

from pathlib import Path

import numpy as np
from PIL import Image

from glcmnet.arrays import Array
from glcmnet.data.classes import IGNORED
from glcmnet.data.pictures import Picture
from glcmnet.io.files import atomic_write

LONGEST = 2048


def thinned(shape: tuple[int, ...], longest: int = LONGEST) -> tuple[slice, slice]:
    """Return the slices that bring an image down to at most ``longest`` pixels a side."""
    every = slice(None, None, -(-max(shape[:2]) // longest))
    return every, every


def preview(picture: Picture, longest: int = LONGEST) -> Array:
    """Return the picture as uint8 RGB; of many bands, the first three."""
    bands = picture[thinned(picture.shape, longest)].nan_to_num(0)
    rgb: Array = (bands[:3] if len(bands) >= 3 else bands[:1].expand(3, -1, -1)).mul(255).round().byte().numpy()
    return rgb.transpose(1, 2, 0)


def overlay(picture: Picture, labels: Array, colours: Array, longest: int = LONGEST) -> Array:
    """Return the picture, half covered by each class's colour."""
    blended: Array = preview(picture, longest) // 2 + colours[labels[thinned(labels.shape, longest)]] // 2
    return blended


def right_and_wrong(truth: Array, predicted: Array, longest: int = LONGEST) -> Array:
    """Return white where the prediction is right, red where it is wrong and grey where pixels are ignored."""
    truth, predicted = (labels[thinned(truth.shape, longest)] for labels in (truth, predicted))
    colours = np.array([[255, 255, 255], [200, 0, 0], [160, 160, 160]], np.uint8)
    return colours[np.where(truth == IGNORED, 2, truth != predicted)]


def comparison(picture: Picture, truth: Array, predicted: Array, colours: Array, longest: int = LONGEST // 2) -> Array:
    """Return the picture, the truth, the prediction and its errors, side by side."""
    overlays = [overlay(picture, labels, colours, longest) for labels in (truth, predicted)]
    panels = [preview(picture, longest), *overlays, right_and_wrong(truth, predicted, longest)]
    return np.hstack([np.pad(panel, [(0, 0), (2, 2), (0, 0)]) for panel in panels])


def save_picture(pixels: Array, path: Path) -> None:
    with atomic_write(path) as partial:
        Image.fromarray(pixels).save(partial, compress_level=1)
