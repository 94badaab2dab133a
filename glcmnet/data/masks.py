"""Reading masks from pictures and label files, before any class is assigned."""

from functools import reduce
from operator import or_
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glcmnet.arrays import Array
from glcmnet.console import UserError
from glcmnet.data.images import decode
from glcmnet.data.shapes import CocoImage, draw_labels


class Value(NamedTuple):
    """The ways to name what a pixel of a mask holds."""

    grey: int | None = None
    entry: int | None = None
    """In a palette."""
    colour: str | None = None
    label: str | None = None


class Mask(NamedTuple):
    indices: Array
    """(H, W), into ``values``."""
    values: list[Value]


def read_mask(path: Path, coco: CocoImage | None = None) -> Mask:
    if path.suffix.lower() == ".json":
        pixels, labels = draw_labels(path, coco)
        firsts, lengths = _runs(pixels[..., None])
        numbers, indices = np.unique(firsts[:, 0], return_inverse=True)
        values = [Value(label=labels[number]) for number in numbers]
    else:
        pixels, palette, has_alpha = decode(path)
        firsts, lengths = _runs(pixels)
        indices, values = _values(firsts, palette, has_alpha, path)
    return Mask(np.repeat(indices.astype(np.min_scalar_type(len(values))), lengths).reshape(pixels.shape[:2]), values)


def _runs(pixels: Array) -> tuple[Array, Array]:
    """Return the first pixel (n, C) and the length of each run. Masks are mostly long runs, so n is small."""
    flat = pixels.reshape(-1, pixels.shape[2])
    starts = np.append(0, np.flatnonzero(reduce(or_, (flat[1:] != flat[:-1]).T)) + 1)
    return flat[starts], np.diff(starts, append=len(flat))


def _values(pixels: Array, palette: Array | None, has_alpha: bool, path: Path) -> tuple[Array, list[Value]]:
    """Return the distinct values of pixels (n, C), and each pixel's index among them."""
    if has_alpha:
        pixels, alpha = pixels[:, :-1], pixels[:, -1:]
        if not alpha.all():  # painted on a transparent layer: what does not show is background
            pixels = np.where(alpha > 0, pixels, 0) if pixels.any() else alpha
    if pixels.shape[1] == 3 and (pixels[:, :2] == pixels[:, 1:]).all():
        pixels = pixels[:, :1]
    if pixels.shape[1] == 3 and pixels.dtype in (np.uint8, np.uint16):
        red, green, blue = (pixels >> 8 * (pixels.itemsize - 1)).astype(np.int32).T
        codes, indices = np.unique(red << 16 | green << 8 | blue, return_inverse=True)
        return indices, [_coloured(*code.to_bytes(3)) for code in codes.tolist()]
    if pixels.shape[1] > 1 or (pixels.dtype.kind == "f" and (pixels % 1 != 0).any()):
        raise UserError(f"{path} is not a mask: save one band of whole numbers, or RGB colours")
    found, indices = np.unique(pixels[:, 0], return_inverse=True)
    numbers = [int(number) for number in found]
    if palette is not None:
        return indices, [_coloured(*palette[n].tolist())._replace(entry=n) for n in numbers]
    return indices, [_coloured(n, n, n) if 0 <= n < 256 else Value(grey=n) for n in numbers]


def _coloured(red: int, green: int, blue: int) -> Value:
    return Value(grey=red if red == green == blue else None, colour=f"#{red:02X}{green:02X}{blue:02X}")
