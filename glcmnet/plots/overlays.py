"""Overlays and right/wrong pictures."""

from pathlib import Path

import numpy as np
from einops import rearrange
from PIL import Image

from glcmnet.arrays import Array
from glcmnet.data.classes import IGNORED
from glcmnet.data.pictures import Picture
from glcmnet.io.outputs import Outputs

LONGEST = 2048


def thinned(shape: tuple[int, ...], longest: int = LONGEST) -> tuple[slice, slice]:
    """Return the slices that bring an image down to at most ``longest`` pixels a side."""
    every = slice(None, None, -(-max(shape[:2]) // longest))
    return every, every


def preview(picture: Picture, longest: int = LONGEST) -> Array:
    """Return the picture as uint8 RGB; of many bands, the first three."""
    bands = picture.thinned(thinned(picture.shape, longest)[0].step).nan_to_num(0)
    rgb = (bands[:3] if len(bands) >= 3 else bands[:1].expand(3, -1, -1)).mul(255).round().byte()
    return rearrange(rgb, "c h w -> h w c").numpy()


def overlay(rgb: Array, labels: Array, colours: Array, longest: int = LONGEST) -> Array:
    """Return a ``preview``, half covered by each class's colour."""
    blended: Array = rgb // 2 + colours[labels[thinned(labels.shape, longest)]] // 2
    return blended


def right_and_wrong(truth: Array, predicted: Array, longest: int = LONGEST) -> Array:
    """Return white where the prediction is right, red where it is wrong and grey where pixels are ignored."""
    truth, predicted = (labels[thinned(truth.shape, longest)] for labels in (truth, predicted))
    colours = np.array([[255, 255, 255], [200, 0, 0], [160, 160, 160]], np.uint8)
    return colours[np.where(truth == IGNORED, 2, truth != predicted)]


def comparison(picture: Picture, truth: Array, predicted: Array, colours: Array, longest: int = LONGEST // 2) -> Array:
    """Return the picture, the truth, the prediction and its errors, side by side."""
    rgb = preview(picture, longest)
    overlays = [overlay(rgb, labels, colours, longest) for labels in (truth, predicted)]
    panels = [rgb, *overlays, right_and_wrong(truth, predicted, longest)]
    return np.hstack([np.pad(panel, [(0, 0), (2, 2), (0, 0)]) for panel in panels])


def save_picture(pixels: Array, path: Path, outputs: Outputs) -> None:
    with outputs.writing(path) as partial:
        Image.fromarray(pixels).save(partial, compress_level=1)
