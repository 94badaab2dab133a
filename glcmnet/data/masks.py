"""Reading masks from pictures and label files, before any class is assigned."""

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
    if path.suffix.lower() != ".json":
        return _from_picture(path)
    canvas, labels = draw_labels(path, coco)
    numbers, indices = _distinct(canvas)
    return Mask(indices, [Value(label=labels[number]) for number in numbers])


def _from_picture(path: Path) -> Mask:
    pixels, palette, has_alpha = decode(path)
    if has_alpha:
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        if not alpha.all():  # painted on a transparent layer: what does not show is background
            pixels = np.where(alpha > 0, pixels, 0) if pixels.any() else alpha
    if pixels.shape[2] == 3 and (pixels[..., :2] == pixels[..., 1:]).all():
        pixels = pixels[..., :1]
    if pixels.shape[2] == 3 and pixels.dtype in (np.uint8, np.uint16):
        red, green, blue = (pixels >> 8 * (pixels.itemsize - 1)).astype(np.int32).transpose(2, 0, 1)
        codes, indices = _distinct(red << 16 | green << 8 | blue)
        return Mask(indices, [_coloured(*code.to_bytes(3)) for code in codes])
    if pixels.shape[2] > 1 or (pixels.dtype.kind == "f" and (pixels % 1 != 0).any()):
        raise UserError(f"{path} is not a mask: save one band of whole numbers, or RGB colours")
    numbers, indices = _distinct(pixels[..., 0])
    if palette is not None:
        return Mask(indices, [_coloured(*palette[n].tolist())._replace(entry=n) for n in numbers])
    return Mask(indices, [_coloured(n, n, n) if 0 <= n < 256 else Value(grey=n) for n in numbers])


def _coloured(red: int, green: int, blue: int) -> Value:
    return Value(grey=red if red == green == blue else None, colour=f"#{red:02X}{green:02X}{blue:02X}")


def _distinct(codes: Array) -> tuple[list[int], Array]:
    """As ``np.unique`` with its inverse, but masks are mostly long runs, so only their starts are sorted."""
    flat = codes.ravel()
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    found, inverse = np.unique(flat[starts], return_inverse=True)
    indices = np.repeat(inverse.astype(np.min_scalar_type(len(found))), np.diff(starts, append=flat.size))
    return [int(code) for code in found], indices.reshape(codes.shape)
