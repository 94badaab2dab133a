"""Reading masks from pictures and label files, before any class is assigned."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import or_
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glcmnet.arrays import Array
from glcmnet.console import UserError
from glcmnet.io.grids import Grid
from glcmnet.io.images import open_stored
from glcmnet.io.jpeg_masks import black_and_white
from glcmnet.io.shapes import CocoImage, draw_labels
from glcmnet.io.stored import Stored, naming

Shapes = CocoImage | tuple[Path, ...]
"""What a mask's file alone does not tell: which image of a COCO file is meant, or further files that add objects."""

_PIECE = 2**21
"""Pixels read at once."""
_TRANSPARENT, _SHOWN, _NODATA = range(3)
"""A pixel's state. Its key is its number × 4 + its state, so that keys sort as the numbers do."""
_LARGEST = 2**60
"""Of numbers in keys. It stands for a no-data value that is larger, or no whole number."""


class MaskValue(NamedTuple):
    """The ways to name what a pixel of a mask holds, and what the file says of it."""

    grey: int | None = None
    entry: int | None = None
    """In a palette."""
    colour: str | None = None
    label: str | None = None
    nodata: bool = False
    transparent: bool = False


class Mask(NamedTuple):
    indices: Array
    """(H, W), into ``values``."""
    values: list[MaskValue]
    grid: Grid | None = None
    is_blurred: bool = False
    """It is a JPEG whose true values are lost."""


def read_mask(path: Path, shapes: Shapes | None = None) -> Mask:
    if path.suffix.lower() == ".json":
        numbers, labels = draw_labels(path, shapes if isinstance(shapes, CocoImage) else None)
        indices, found = _index(numbers.shape, lambda rows: _runs(numbers[rows].reshape(-1, 1)))
        return Mask(indices, [MaskValue(label=labels[number]) for number in found.tolist()])
    with naming(path):
        stored = open_stored(path)
        mask = _read_picture(path, stored := (stored.is_jpeg and black_and_white(stored)) or stored)
    mask = mask._replace(is_blurred=stored.is_jpeg and len(mask.values) > 2)
    return _joined(path, mask, shapes) if shapes and not isinstance(shapes, CocoImage) else mask


def _read_picture(path: Path, stored: Stored) -> Mask:
    count = stored.shape[2] - (stored.alpha is not None)
    if stored.skipped or count not in (1, 3):
        held = "several pages or frames" if stored.skipped else f"{count} bands"
        raise UserError(f"{path} is not a mask, as it has {held}: save one band of whole numbers, or RGB colours")
    indices, keys = _index(stored.shape[:2], partial(_keys, path, stored, _is_alpha_alone(stored)))
    numbers, states = keys >> 2, keys & 3
    if _holds_colours(stored):
        red, green, numbers = numbers >> 32, numbers >> 16 & 0xFFFF, numbers & 0xFFFF
        if ((red != green) | (green != numbers)).any():
            red, green, blue = (part >> 8 * (stored.dtype.itemsize - 1) for part in (red, green, numbers))
            keys, merged = np.unique((red << 16 | green << 8 | blue) << 2 | states, return_inverse=True)
            if stored.dtype == np.uint16:  # deep colours that differ in their low bits are one colour
                indices = merged.astype(np.min_scalar_type(len(keys)))[indices]
            return Mask(indices, list(map(_coloured, (keys >> 2).tolist(), (keys & 3).tolist())), stored.grid)
    return Mask(indices, list(map(partial(_numbered, stored), numbers.tolist(), states.tolist())), stored.grid)


def _holds_colours(stored: Stored) -> bool:
    return stored.shape[2] >= 3 and stored.dtype in (np.uint8, np.uint16)


def _pieces(shape: Sequence[int]) -> list[slice]:
    rows = max(1, _PIECE // shape[1])
    return [slice(top, min(top + rows, shape[0])) for top in range(0, shape[0], rows)]


def _runs(pixels: Array) -> tuple[Array, Array]:
    """Return the first pixel and the length of each run in pixels (n, C). Masks are mostly long runs."""
    starts = np.append(0, np.flatnonzero(reduce(or_, (pixels[1:] != pixels[:-1]).T)) + 1)
    return pixels[starts], np.diff(starts, append=len(pixels))


def _index(shape: Sequence[int], runs: Callable[[slice], tuple[Array, Array]]) -> tuple[Array, Array]:
    """Return each pixel's index (H, W) among the sorted distinct keys, and those keys, given the runs of any rows."""
    parts: list[tuple[slice, Array, Array, Array | int]] = []
    for rows in _pieces(shape):
        keys, lengths = runs(rows)
        found, indices = np.unique(keys.ravel(), return_inverse=True)
        indices = indices.astype(np.min_scalar_type(len(found)))
        is_short = 8 * len(lengths) < lengths.sum()  # keep whichever form is smaller
        parts.append((rows, found, indices, lengths) if is_short else (rows, found, np.repeat(indices, lengths), 1))
    keys = np.unique(np.concatenate([part[1] for part in parts]))
    whole = np.empty(shape, np.min_scalar_type(len(keys)))
    while parts:
        rows, found, indices, repeats = parts.pop()
        places = np.searchsorted(keys, found).astype(whole.dtype)
        whole[rows] = np.repeat(places[indices], repeats).reshape(-1, shape[1])
    return whole, keys


def _is_alpha_alone(stored: Stored) -> bool:
    """Tell whether a picture is black throughout, so that only its alpha can hold the mask."""
    if stored.alpha is None:
        return False
    varies = False
    for rows in _pieces(stored.shape):
        pixels = stored.read(rows, slice(0, stored.shape[1]), range(stored.shape[2]))
        if pixels[..., :-1].any():
            return False
        varies = varies or not pixels[..., -1].all()
    return varies


def _keys(path: Path, stored: Stored, alpha_alone: bool, rows: slice) -> tuple[Array, Array]:
    """Return the key and the length of each run in these rows."""
    columns, count = slice(0, stored.shape[1]), stored.shape[2]
    pixels = stored.read(rows, columns, range(count))
    if stored.read_valid:
        pixels = np.dstack([pixels, (stored.read_valid(rows, columns, [0]) != 0).astype(pixels.dtype)])
    firsts, lengths = _runs(pixels.reshape(-1, pixels.shape[2]))
    values, states = firsts[:, : count - (stored.alpha is not None)], np.full(len(firsts), _SHOWN)
    if stored.transparent:
        clear = np.array(stored.transparent)
        states[np.isin(values[:, 0], clear) if count == 1 else (values == clear).all(1)] = _TRANSPARENT
    states[stored.is_nodata(values) | (firsts[:, -1] == 0 if stored.read_valid else False)] = _NODATA
    if stored.alpha is not None:
        alpha = firsts[:, stored.alpha, None]
        values = np.broadcast_to(alpha, values.shape) if alpha_alone else np.where(alpha > 0, values, 0)
        states[alpha[:, 0] == 0] = _TRANSPARENT

    if _holds_colours(stored):
        red, green, blue = values.astype(np.int64).T
        return (red << 32 | green << 16 | blue) << 2 | states, lengths
    numbers = values[:, 0]
    with np.errstate(invalid="ignore"):
        whole = (numbers % 1 == 0) & (abs(numbers.astype(float)) < _LARGEST) & (values == values[:, :1]).all(1)
    if (~whole & (states != _NODATA)).any():
        raise UserError(f"{path} is not a mask: save one band of whole numbers, or RGB colours")
    beyond = np.where(numbers < 0, -_LARGEST, _LARGEST)
    return np.where(whole, np.where(whole, numbers, 0).astype(np.int64), beyond) << 2 | states, lengths


def _numbered(stored: Stored, number: int, state: int) -> MaskValue:
    if stored.palette is not None:
        return _coloured(int.from_bytes(stored.palette[number].tobytes()), state)._replace(entry=number)
    if 0 <= number < 256:
        return _coloured(number * 0x010101, state)
    if abs(number) == _LARGEST:
        is_whole = stored.nodata is not None and float(stored.nodata).is_integer() and abs(stored.nodata) >= _LARGEST
        return MaskValue(grey=int(stored.dtype.type(stored.nodata)) if is_whole else None, nodata=True)
    return MaskValue(number, None, None, None, state == _NODATA, state == _TRANSPARENT)


def _coloured(code: int, state: int) -> MaskValue:
    grey = code & 255 if code == (code & 255) * 0x010101 else None
    return MaskValue(grey, None, f"#{code:06X}", None, state == _NODATA, state == _TRANSPARENT)


def _joined(path: Path, first: Mask, others: Sequence[Path]) -> Mask:
    """Add the objects of further masks, which are whatever is not 0 in them."""
    indices, values, is_blurred = first.indices.astype(np.uint32), list(first.values), first.is_blurred

    def objects(among: list[MaskValue]) -> Array:
        return np.array([value.grey != 0 and not value.transparent for value in among])

    for other in others:
        mask = read_mask(other)
        added, is_blurred = objects(mask.values)[mask.indices], is_blurred or mask.is_blurred
        if added.shape != indices.shape or 2 * objects(values)[indices[added]].sum() > added.sum():
            raise UserError(
                f"{other} does not add objects to {path}, but has another size or draws the same ones: "
                "keep one of them, or choose with a pattern in data.masks"
            )
        # Each file may spell one colour in its own way.
        known = {(value.grey, value.colour): place for place, value in enumerate(values)}
        values += [value for value in mask.values if (value.grey, value.colour) not in known]
        known = {(value.grey, value.colour): place for place, value in enumerate(values)}
        indices[added] = np.array([known[value.grey, value.colour] for value in mask.values])[mask.indices[added]]
    indices, used = _index(indices.shape, lambda rows: _runs(indices[rows].reshape(-1, 1)))
    return Mask(indices, [values[place] for place in used], first.grid, is_blurred)
