"""Random crops, warps and changes of light."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from numpy.random import Generator
from skimage.transform import ProjectiveTransform
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample, pad

from glcmnet.arrays import Array
from glcmnet.config.schema import Augment

NO_AUGMENTATION = Augment(flip=0, perspective=0)
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


class Source(Protocol):
    """Something of size (H, W) that gives its regions as floats (C, h, w)."""

    @property
    def shape(self) -> tuple[int, int]: ...
    def __getitem__(self, region: tuple[slice, slice]) -> Tensor: ...


@dataclass(frozen=True)
class Planes:
    """An array (C, H, W) as a source."""

    array: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape[1], self.array.shape[2]

    def __getitem__(self, region: tuple[slice, slice]) -> Tensor:
        return torch.from_numpy(np.array(self.array[:, *region], np.float32))


@dataclass(frozen=True)
class Crop:
    """Where a square sample comes from. One crop cuts an image, its maps and its labels alike."""

    top: int
    left: int
    size: int
    warp: Array | None
    """A homography from the sample to the source, both measured from the crop's centre."""
    flip: bool
    turns: int

    @classmethod
    def draw(cls, shape: tuple[int, int], size: int, augment: Augment, random: Generator, step: int = 1) -> "Crop":
        """Return a crop whose corner is a multiple of ``step``, inside the source as far as it fits."""
        square = corners = _CORNERS * size / 2
        if random.random() < augment.perspective:
            corners = corners * (1 + random.uniform(0, augment.distortion, (4, 2)))
        if random.random() < augment.affine:
            scale, angle = random.uniform(-1, 1, 2) * (augment.scale, math.radians(augment.rotation))
            cos, sin = math.exp(scale) * math.cos(angle), math.exp(scale) * math.sin(angle)
            corners = corners @ np.array([[cos, sin], [-sin, cos]])
        warp = None if corners is square else ProjectiveTransform.from_estimate(square, corners).params
        margin = max(0, math.ceil(np.abs(corners).max() - size / 2))
        top, left = (
            int(random.integers(margin, room - margin + 1) if room >= 2 * margin else room // 2) // step * step
            for room in (shape[0] - size, shape[1] - size)
        )
        flip = bool(random.random() < augment.flip)
        return cls(top, left, size, warp, flip, int(random.integers(4)) if augment.quarter_turns else 0)

    def cut(self, source: Source, fill: float | None, halo: int = 0, mode: str = "bicubic") -> Tensor:
        """Return the sample (C, size + 2·halo, size + 2·halo). Outside the source is ``fill``, or more texture."""
        size = self.size + 2 * halo
        sample = (
            self._shift(source, fill, size, halo) if self.warp is None else self._resample(source, fill, size, mode)
        )
        return (sample.flip(-1) if self.flip else sample).rot90(self.turns, (1, 2))

    def _shift(self, source: Source, fill: float | None, size: int, halo: int) -> Tensor:
        top, left = self.top - halo, self.left - halo
        region = source[slice(max(top, 0), top + size), slice(max(left, 0), left + size)]
        above, before = max(-top, 0), max(-left, 0)
        below, after = size - above - region.shape[1], size - before - region.shape[2]
        if fill is None:  # repeated, since a mirror image would turn the texture's direction
            return torch.from_numpy(np.pad(region.numpy(), [(0, 0), (above, below), (before, after)], "wrap"))
        return pad(region, (before, after, above, below), value=fill)

    def _resample(self, source: Source, fill: float | None, size: int, mode: str) -> Tensor:
        steps = np.arange(size, dtype=np.float32) + 0.5 - size / 2
        assert self.warp is not None
        x, y, depth = (a * steps + (b * steps[:, None] + c) for a, b, c in self.warp.astype(np.float32))
        x, y = x / depth + (self.left + self.size / 2), y / depth + (self.top + self.size / 2)
        top, left = max(int(y.min()) - 2, 0), max(int(x.min()) - 2, 0)
        region = source[slice(top, int(y.max()) + 3), slice(left, int(x.max()) + 3)]
        grid = np.stack([(x - left) * (2 / region.shape[2]) - 1, (y - top) * (2 / region.shape[1]) - 1], axis=-1)
        sample = grid_sample(region[None], torch.from_numpy(grid)[None], mode, "reflection", align_corners=False)[0]
        if fill is None:
            return sample
        outside = (x < 0) | (y < 0) | (y >= source.shape[0]) | (x >= source.shape[1])
        return sample.masked_fill_(torch.from_numpy(outside), fill)


def relight(image: Tensor, augment: Augment, random: Generator) -> Tensor:
    """Return an image (C, H, W) with its sharpness, contrast, brightness and tint changed."""
    sharpness, contrast, brightness, *tints = random.uniform(-1, 1, 3 + len(image))
    if augment.sharpness:
        blurred = avg_pool2d(image, 3, 1, 1, count_include_pad=False)
        image = image.lerp(blurred.where(~blurred.isnan(), image), sharpness * augment.sharpness)
    if augment.contrast or augment.brightness:
        mean = image.nanmean()
        image = (image - mean) * math.exp(contrast * augment.contrast) + (mean + brightness * augment.brightness)
    if augment.tint:
        image = image * (torch.tensor(tints, dtype=image.dtype) * augment.tint).exp()[:, None, None]
    return image.clamp(0, 1)
