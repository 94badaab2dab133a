"""Which stored values of an image stand for 0 and 1."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from glcmnet.arrays import Array
from glcmnet.console import UserError, counted, joined, note
from glcmnet.io.images import Raster

Ends = tuple[float, ...]
"""The low and the high end of all bands, or of one band after another."""

PERCENTILES = (1, 99)
AUTO_PIXELS = 1 << 18
"""About how many pixels those percentiles are taken from."""
_CROWDED = 8
"""Values that span under an eighth of a range get too few grey levels from it."""
_STRIP = 1 << 22
"""Pixels read at once."""
_ROUNDING = 1 / 512
"""How far floats may stray from 0..1: half a level of eight bits."""


class Readable(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    def read(self, rows: slice, columns: slice, /) -> tuple[Array, Array | None]: ...


def strips(source: Readable, multiple: int = 1) -> Iterator[tuple[slice, Array, Array | None]]:
    """Yield an image a few rows at a time: the rows, their pixels and which are missing."""
    height, width = source.shape[:2]
    step = -(-max(1, _STRIP // width) // multiple) * multiple
    for top in range(0, height, step):
        rows = slice(top, min(top + step, height))
        yield rows, *source.read(rows, slice(None))


def sample_of(pixels: Array, missing: Array | None, count: int) -> Array:
    """Return those of ``count`` pixels (n, 1, C) from all over an array that are not missing."""
    rows, columns = np.random.default_rng(0).integers(0, pixels.shape[:2], (count, 2)).T
    present = slice(None) if missing is None else ~missing[rows, columns]
    sample: Array = pixels[rows, columns][present, None]
    return sample


def sample_image(source: Readable, count: int) -> Array:
    share = count / source.shape[0]
    return np.concatenate([sample_of(part, gaps, int(share * len(part)) + 1) for _, part, gaps in strips(source)])


def percentile_range(samples: Sequence[Array], option: str, is_colour: bool) -> Ends:
    """Return what ``auto`` stands for: one range, or one for each band where a band would be crowded in it."""
    if not (shared := _percentiles(np.concatenate([[], *samples], axis=None))):
        raise UserError(f"{option} is auto, but the pixels have one value or none: set it to [low, high]")
    if is_colour or len({sample.shape[2] for sample in samples}) > 1:
        return shared
    own = [_percentiles(band) or shared for band in np.concatenate(samples).T]
    are_alike = _CROWDED * np.diff(own).min() >= shared[1] - shared[0]
    return shared if are_alike else sum(own, ())


def _percentiles(values: Array) -> Ends | None:
    for shares in (PERCENTILES, (0, 100)) if values.size else ():  # the second, for pictures of one value and specks
        low, high = np.percentile(values.astype(np.float64), shares).tolist()
        if low < high:
            return low, high
    return None


def lows_and_highs(ends: Ends) -> Array:
    """Return (2, bands), or (2, 1) for a range that all bands share."""
    return np.reshape(ends, (-1, 2)).T


def spelt_range(ends: Ends) -> str:
    spans = [f"{low:.6g} to {high:.6g}" for low, high in lows_and_highs(ends).T]
    return joined(spans) + ", band by band," * (len(spans) > 1)


class Rescaled(Raster):
    """An image whose bands have each been brought from their own range to 0..1."""

    def __init__(self, raster: Raster, ends: Ends) -> None:
        vars(self).update(vars(raster))
        self.dtype, (self._low, self._high) = np.dtype(np.float32), lows_and_highs(ends)

    def _read(self, rows: slice, columns: slice) -> tuple[Array, Array]:
        values, missing = super()._read(rows, columns)
        return ((values - self._low) / (self._high - self._low)).clip(0, 1).astype(np.float32), missing


def depth_of(raster: Raster) -> str:
    return "floating-point" if raster.dtype.kind == "f" else f"{8 * raster.dtype.itemsize}-bit"


def declared_range(raster: Raster) -> Ends | None:
    """Return the range of a file that declares fewer bits than its type has."""
    return (0, 2**raster.bits - 1) if raster.dtype == np.uint16 and raster.bits < 16 else None


def unit_range(
    raster: Raster,
    value_range: Ends | None,
    name: object,
    fix: str = "set data.value_range to auto, or to [low, high]",
    clip: bool = False,
) -> Ends:
    """Return the values that stand for 0 and 1, or refuse pixels that have none.

    With ``clip``, floats up to half the range outside 0..1 pass with a note.
    """
    if value_range is not None:
        if len(value_range) not in (2, 2 * raster.shape[2]):
            raise UserError(
                f"{name} has {counted(raster.shape[2], 'band')}, but the value range is for {len(value_range) // 2}: "
                "give one low and high, or a pair for each band"
            )
        return value_range
    if raster.dtype in (np.uint8, np.uint16):
        return 0, np.iinfo(raster.dtype).max
    low, high = np.inf, -np.inf
    for _, pixels, missing in strips(raster):
        if (present := pixels if missing is None else pixels[~missing]).size:
            low, high = min(low, present.min()), max(high, present.max())
    excess, holds = max(-low, high - 1), f"{name} holds {raster.dtype} values from {low:.6g} to {high:.6g}"
    if raster.dtype.kind != "f" or excess > (0.5 if clip else _ROUNDING):
        raise UserError(f"{holds}, which have no standard range: {fix}")
    if excess > _ROUNDING:
        note(f"{holds}, which are clipped to 0..1")
    return 0, 1
