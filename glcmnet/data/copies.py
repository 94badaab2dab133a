"""Recognising copies of an image, also when they are flipped or turned, and then saved as JPEG."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add

import numpy as np
from scipy.spatial import KDTree

from glcmnet.arrays import Array
from glcmnet.layer.quantizer import LUMA

_CELLS = 7
"""Along each side. An odd number of cells can lie symmetrically on any side."""
_CENTRE = 32
_JPEG_LEVELS = 2.0
"""How far JPEG compression moves the mean of a cell."""
_JPEG_NOISE = 0.7
"""And the pixels, in their own standard deviations. Unrelated pixels differ by 1.4."""
_ROUNDING = 1e-12
_MOST_COPIES = 12


class Likeness:
    """The means of a coarse grid and the pixels at the centre, gathered a strip of rows at a time."""

    def __init__(self, height: int, width: int, lossy: bool) -> None:
        self.size, self.lossy = (height, width), lossy
        self._middle = [slice(skip := max(side - _CENTRE, 0) // 2, side - skip) for side in self.size]
        self.means, self.centre = np.zeros((_CELLS, _CELLS)), np.zeros((0, len(range(width)[self._middle[1]])), "f4")

    def add(self, rows: slice, pixels: Array, missing: Array | None) -> None:
        # JPEG keeps luma best. Plane by plane, so that a pixel is rounded alike wherever it lies.
        weights = LUMA if pixels.shape[2] == 3 else [1 / pixels.shape[2]] * pixels.shape[2]
        grey = reduce(add, (pixels[..., band] * np.float32(weight) for band, weight in enumerate(weights)))
        if missing is not None:
            grey[missing] = 0
        down, across = map(_cell_weights, self.size)
        self.means += down[:, rows] @ (grey.astype(np.float64) @ across.T)
        first, last = (max(end - rows.start, 0) for end in (self._middle[0].start, self._middle[0].stop))
        self.centre = np.vstack([self.centre, grey[first:last, self._middle[1]].astype(np.float32)])

    def is_like(self, other: "Likeness") -> bool:
        turned = list(zip(_turned(other.means), _turned(other.centre), strict=True))
        if any(self._matches(*parts, 0, 0) for parts in turned):
            return True
        # Pictures from a fixed camera are nearly alike as they stand, so a lossy copy must match only when turned.
        nearly = [self._matches(*parts, _JPEG_LEVELS, 1 + _JPEG_NOISE * self.centre.std()) for parts in turned]
        return (self.lossy or other.lossy) and any(nearly) and not nearly[0]

    def _matches(self, means: Array, centre: Array, mean_error: float, pixel_error: float) -> bool:
        return bool(
            centre.shape == self.centre.shape
            and np.abs(means - self.means).max() <= mean_error + _ROUNDING * np.abs(means).max()
            and np.square(centre - self.centre).mean() <= pixel_error**2
        )


def _cell_weights(side: int) -> Array:
    """Return the weight of each pixel in each cell. They are uneven, so that moving a detail changes a mean."""
    first_half, places = np.arange(1, _CELLS // 2 + 1) * side // _CELLS, np.arange(side)
    cells = np.searchsorted([*first_half, *(side - first_half[::-1])], places, "right")
    weights = (cells == np.arange(_CELLS)[:, None]) * (4 + np.sin(np.minimum(places, places[::-1])))
    shares: Array = weights / weights.sum(1, keepdims=True).clip(1)
    return shares


def _turned(array: Array) -> Iterator[Array]:
    return (np.rot90(side, turns) for side in (array, array.T) for turns in range(4))


def find_copies(images: Sequence[Likeness]) -> Iterator[tuple[int, int]]:
    """Yield pairs of indices that show one image."""
    by_size = defaultdict(list)
    for index, image in enumerate(images):
        by_size[tuple(sorted(image.size))].append(index)
    for indices in by_size.values():
        points = np.array([np.sort(images[index].means, axis=None) for index in indices])  # the same when turned
        reach = _JPEG_LEVELS * any(images[index].lossy for index in indices) + _ROUNDING * np.abs(points).max() + 1e-12
        _, nearest = KDTree(points).query(points, _MOST_COPIES, p=np.inf, distance_upper_bound=reach)
        for own, others in zip(indices, nearest.tolist(), strict=True):
            for other in (indices[place] for place in others if place < len(indices)):
                if other != own and images[own].is_like(images[other]):
                    yield own, other
