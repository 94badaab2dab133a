"""From decoded pixels to what a model takes."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from glcmnet.arrays import Array
from glcmnet.config.schema import Data
from glcmnet.console import UserError
from glcmnet.data.images import unit_range
from glcmnet.layer.quantizer import LUMA


@dataclass(frozen=True)
class Picture:
    """Pixels (H, W, C), perhaps on disk, that become floats in 0..1 a region at a time."""

    pixels: Array
    low: float
    high: float
    channels: int

    @classmethod
    def of(cls, pixels: Array, data: Data, channels: int, source: object) -> "Picture":
        if pixels.shape[2] != channels and {pixels.shape[2], channels} != {1, 3}:
            raise UserError(f"{source} has {pixels.shape[2]} channels, but the model takes {channels}: see data.bands")
        return cls(pixels, *unit_range(pixels, data.value_range, source), channels)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    def __getitem__(self, region: slice | tuple[slice, slice]) -> Tensor:
        """Return a region as (C, h, w)."""
        values = torch.from_numpy(np.array(self.pixels[region].transpose(2, 0, 1), np.float32, order="C"))
        values = values.sub_(self.low).div_(self.high - self.low).clamp_(0, 1)
        if len(values) > self.channels:
            return (values * torch.tensor(LUMA)[:, None, None]).sum(0, keepdim=True)
        return values.expand(self.channels, -1, -1)

    def resized(self, size: tuple[int, int] | None) -> "Picture":
        if size in (None, self.shape):
            return self
        values = interpolate(self[:][None], size, mode="bilinear", antialias=True)[0]
        return Picture(values.permute(1, 2, 0).numpy(), 0, 1, self.channels)


def resize_labels(labels: Array, size: tuple[int, int] | None) -> Array:
    if size is None or size == labels.shape:
        return labels
    return labels[
        np.ix_(*((2 * np.arange(new) + 1) * old // (2 * new) for new, old in zip(size, labels.shape, strict=True)))
    ]
