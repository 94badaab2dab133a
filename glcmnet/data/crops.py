"""Where a training sample comes from, and cutting that region out as it is stored."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from glcmnet.arrays import Array
from glcmnet.data.options import Augmentation
from glcmnet.data.ranges import Ends, Readable

_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
_BICUBIC_REACH = 2
_SIDE_STEP = 32
"""The regions of warped crops grow in such steps, so that a batch holds few sizes."""


class Cut(NamedTuple):
    """The stored values that a sample is made from."""

    region: Array
    """(h, w, C). Without a warp, it is the sample already."""
    missing: Array | None
    ends: Array
    """The values that stand for 0 and 1."""
    warp: Array | None = None
    """A homography from the sample's pixels, counted from its centre, to the region as −1..1."""
    inside: Array | None = None
    """The left, top, right and bottom of the source in those units, if what lies outside it is missing."""


@dataclass(frozen=True)
class Crop:
    """One crop cuts an image, its maps and its labels alike."""

    top: int
    left: int
    size: int
    warp: Array | None
    """A homography from the sample to the source, both measured from the crop's centre."""
    flip: bool
    turns: int

    @classmethod
    def draw(
        cls,
        shape: tuple[int, ...],
        size: int,
        augment: Augmentation,
        random: Generator,
        step: int = 1,
        anchor: Array | None = None,
    ) -> Self:
        """Return a crop whose corner is a multiple of ``step``, inside the source as far as it fits.

        With an ``anchor``, a row and a column, it holds that pixel.
        """
        square = corners = _CORNERS * size / 2
        if random.random() < augment.perspective:
            corners = corners * (1 + random.uniform(0, augment.distortion, (4, 2)))
        if random.random() < augment.affine:
            scale, angle = random.uniform(-1, 1, 2) * (augment.scale, math.radians(augment.rotation))
            cos, sin = math.exp(scale) * math.cos(angle), math.exp(scale) * math.sin(angle)
            corners = corners @ np.array([[cos, sin], [-sin, cos]])
        margin = max(0, math.ceil(np.abs(corners).max() - size / 2))

        def start(axis: int) -> int:
            room = shape[axis] - size
            if anchor is not None and room >= 0:
                return int(np.clip(anchor[axis] - random.integers(size // 8, size - size // 8), 0, room))
            return int(random.integers(margin, room - margin + 1) if room >= 2 * margin else room // 2)

        top, left = (start(axis) // step * step for axis in (0, 1))
        flip, warp = bool(random.random() < augment.flip), None if corners is square else _homography(square, corners)
        return cls(top, left, size, warp, flip, int(random.integers(4)) if augment.quarter_turns else 0)

    def cut(self, source: Readable, ends: Ends = (0, 1), halo: int = 0, endless: bool = False) -> Cut:
        """Return what makes the sample and ``halo`` pixels around it. Past its edge, an ``endless`` source goes on."""
        size, unit = self.size + 2 * halo, np.array(ends, np.float32)
        if self.warp is None:  # repeated, since a mirror image would turn a texture's direction
            region, missing = _read(source, self.top - halo, self.left - halo, size, "wrap" if endless else None)
            return Cut(self._turned(region), None if missing is None else self._turned(missing), unit)

        across = self._turned(np.stack(np.meshgrid([-1, 1], [-1, 1]), axis=-1))
        turn = np.eye(3)
        turn[:2, :2] = np.stack([across[0, 1] - across[0, 0], across[1, 0] - across[0, 0]], axis=1) / 2
        centre = np.array([[1, 0, self.left + self.size / 2], [0, 1, self.top + self.size / 2], [0, 0, 1]])
        warp = centre @ self.warp @ turn
        *corners, depth = warp @ np.vstack([_CORNERS.T * size / 2, np.ones(4)])
        left, top = origin = np.floor((corners / depth).min(1)).astype(int) - _BICUBIC_REACH
        side = math.ceil(((corners / depth).max(1) + _BICUBIC_REACH + 1 - origin).max() / _SIDE_STEP) * _SIDE_STEP
        to_region = np.array([[2 / side, 0, -1 - 2 * left / side], [0, 2 / side, -1 - 2 * top / side], [0, 0, 1]])
        inside = (np.array([[0, 0], source.shape[1::-1]]) - origin).ravel() * 2 / side - 1
        region, missing = _read(source, top, left, side, "symmetric")
        return Cut(
            region, missing, unit, (to_region @ warp).astype(np.float32), None if endless else inside.astype(np.float32)
        )

    def _turned(self, array: Array) -> Array:
        return np.rot90(array[:, ::-1] if self.flip else array, self.turns)


def _homography(starts: Array, ends: Array) -> Array:
    """Return the projective map that takes four points to four others."""
    points, nothing = np.column_stack([starts, np.ones(4)]), np.zeros((4, 3))
    equations = np.block([[points, nothing, -starts * ends[:, :1]], [nothing, points, -starts * ends[:, 1:]]])
    return np.append(np.linalg.solve(equations, ends.T.ravel()), 1).reshape(3, 3)


def _read(source: Readable, top: int, left: int, side: int, beyond: str | None) -> tuple[Array, Array | None]:
    """Return a square region. Past the source's edge it is padded in NumPy's mode ``beyond``, or missing."""
    region, missing = source.read(slice(max(top, 0), top + side), slice(max(left, 0), left + side))
    above, before = max(-top, 0), max(-left, 0)
    widths = [(above, side - above - region.shape[0]), (before, side - before - region.shape[1])]
    if missing is not None and not missing.any():
        missing = None
    if not np.any(widths):
        return region, missing
    if beyond is None:
        missing = np.pad(np.zeros(region.shape[:2], bool) if missing is None else missing, widths, constant_values=True)
        return np.pad(region, [*widths, (0, 0)]), missing
    padded = np.pad(region, [*widths, (0, 0)], beyond)  # type: ignore[call-overload]
    return padded, None if missing is None else np.pad(missing, widths, beyond)  # type: ignore[call-overload]
