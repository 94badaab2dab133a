"""From stored pixels to what a model takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from einops import rearrange
from torch import Tensor
from torch.nn.functional import interpolate

from glcmnet.arrays import Array
from glcmnet.console import UserError
from glcmnet.data.ranges import Ends, lows_and_highs, strips
from glcmnet.io.images import Raster, array_raster
from glcmnet.layer.quantizer import LUMA


def to_unit(values: Tensor, low: Tensor, high: Tensor, channels: int) -> Tensor:
    """Bring floats (..., C, H, W) to 0..1, in place, and turn grey to colour or colour to grey."""
    values = values.sub_(low.to(values)).div_((high - low).to(values)).clamp_(0, 1)
    if values.shape[-3] > channels:
        red, green, blue = (plane * weight for plane, weight in zip(values.split(1, -3), LUMA, strict=True))
        return red + green + blue
    return values.expand(*values.shape[:-3], channels, -1, -1)


@dataclass(frozen=True)
class Picture:
    """An image, perhaps on disk, that becomes floats in 0..1 a region at a time. Missing pixels become NaN."""

    raster: Raster
    ends: Ends
    """The stored values that stand for 0 and 1."""
    channels: int
    hidden: Callable[[slice, slice], Array] | None = None
    """Gives further pixels of a region that count as missing."""

    @classmethod
    def of(cls, raster: Raster, ends: Ends, channels: int, name: object) -> Self:
        bands = raster.shape[2]
        if bands != channels and {bands, channels} != {1, 3}:
            raise UserError(f"{name} has {bands} channels, but the model takes {channels}: see data.bands")
        return cls(raster, ends, channels)

    @classmethod
    def of_floats(cls, values: Tensor) -> Self:
        """Return the picture of values (C, H, W) in 0..1."""
        return cls(array_raster(rearrange(values, "c h w -> h w c").numpy()), (0, 1), len(values))

    @property
    def shape(self) -> tuple[int, int]:
        return self.raster.shape[0], self.raster.shape[1]

    def read(self, rows: slice, columns: slice) -> tuple[Array, Array | None]:
        """Return a region's stored values (h, w, C), and which are missing."""
        pixels, missing = self.raster.read(rows, columns)
        if self.hidden is not None:
            missing = self.hidden(rows, columns) | (False if missing is None else missing)
        return pixels, missing

    def __getitem__(self, region: slice | tuple[slice, slice]) -> Tensor:
        """Return a region as (C, h, w)."""
        return self.floats(*self.read(*(region if isinstance(region, tuple) else (region, slice(None)))))

    def floats(self, pixels: Array, missing: Array | None = None) -> Tensor:
        values = np.array(rearrange(pixels, "h w c -> c h w"), np.float32, order="C")
        if missing is not None:
            values[:, missing] = np.nan
        low, high = torch.from_numpy(lows_and_highs(self.ends).astype(np.float64))[..., None, None]
        return to_unit(torch.from_numpy(values), low, high, self.channels)

    def thinned(self, step: int) -> Tensor:
        """Return every ``step``-th row and column."""
        every = np.s_[::step, ::step]
        parts = strips(self, step)
        return torch.cat(
            [self.floats(part[every], None if gaps is None else gaps[every]) for _, part, gaps in parts], 1
        )

    def resized(self, size: tuple[int, int] | None) -> Self:
        if size in (None, self.shape):
            return self
        return self.of_floats(interpolate(self[:][None], size, mode="bilinear", antialias=True)[0])


def nearest_indices(new: int, old: int) -> Array:
    """Return the old pixel under the centre of each new one, along one axis."""
    return (2 * np.arange(new) + 1) * old // (2 * new)


def resize_labels(labels: Array, size: tuple[int, int] | None) -> Array:
    if size is None or size == labels.shape:
        return labels
    return labels[np.ix_(*map(nearest_indices, size, labels.shape))]
