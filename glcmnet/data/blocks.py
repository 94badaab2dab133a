"""Dividing large scenes among the splits, by square blocks with a gap between them.

Each block is three by three cells: its middle, and a rim of half the gap. A cell counts only if no
cell next to it belongs to another split. So labels of different splits are a whole gap apart.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glcmnet.arrays import Array
from glcmnet.data.layouts import SPLITS

_TRAIN, _VAL, _TEST = range(3)
_UNUSED = -1
_MARKS = "tvs."
"""How a saved layout writes a block of training, validation, test (scored) or no labels."""
_DRAWS = 200


@dataclass(frozen=True)
class BlockPart:
    """One split's part of a scene."""

    shape: tuple[int, int]
    layout: tuple[str, ...]
    """One mark for each block, row by row."""
    gap: int
    split: str

    @property
    def described(self) -> dict[str, object]:
        """The division of the scene, as a run saves it."""
        return {"gap": self.gap, "layout": list(self.layout)}

    @cached_property
    def _cells(self) -> Array:
        return cell_owners(
            np.array([[_MARKS.index(mark) if mark != "." else _UNUSED for mark in r] for r in self.layout])
        )

    def _pixels(self, cells: Array, *region: slice) -> Array:
        axes = zip(self.shape, (len(self.layout), len(self.layout[0])), region, strict=True)
        rows, columns = (cell_of_each_pixel(size, blocks, self.gap)[part] for size, blocks, part in axes)
        pixels: Array = cells[rows][:, columns]
        return pixels

    def own(self, rows: slice, columns: slice) -> Array:
        """Return where a region's labels belong to this split."""
        return self._pixels(self._cells == SPLITS.index(self.split), rows, columns)

    def scored(self, rows: slice, columns: slice) -> Array:
        """Return where a region is validated or tested on."""
        return self._pixels(self._cells > _TRAIN, rows, columns)


def usual_gap(shapes: Sequence[Sequence[int]]) -> int:
    return min(64, min(min(shape) for shape in shapes) // 16 * 2)


def block_counts(shape: Sequence[int], side: int | None, gap: int) -> tuple[int, int]:
    """Return the rows and columns of blocks. They share the scene evenly, and are at least twice the gap."""
    side = max(side or round(math.sqrt(shape[0] * shape[1]) / 5), 2 * gap + 2)
    return max(1, shape[0] // side), max(1, shape[1] // side)


def _cell_edges(size: int, blocks: int, gap: int) -> Array:
    starts, rim = np.arange(blocks + 1) * size // blocks, min(-(-gap // 2), size // 2)
    return np.append(np.stack([starts[:-1], starts[:-1] + rim, starts[1:] - rim], axis=1), size)


def cell_of_each_pixel(size: int, blocks: int, gap: int) -> Array:
    return np.repeat(np.arange(3 * blocks), np.diff(_cell_edges(size, blocks, gap)))


def cell_owners(blocks: Array) -> Array:
    """Return the split of each cell, given that of each block."""
    from scipy.ndimage import distance_transform_edt, maximum_filter, minimum_filter  # slow to load

    # A block without labels sides with the nearest that has some, so that no gap is wasted on it.
    nearest = distance_transform_edt(blocks == _UNUSED, return_distances=False, return_indices=True)
    cells, sides = (own.repeat(3, 0).repeat(3, 1) for own in (blocks, blocks[*nearest]))
    return np.where(minimum_filter(sides, 3) == maximum_filter(sides, 3), cells, _UNUSED)


def count_in_cells(labels: Array, blocks: tuple[int, int], gap: int, classes: int) -> Array:
    """Return the pixels of each class in each cell."""
    edges = _cell_edges(len(labels), blocks[0], gap)
    columns = cell_of_each_pixel(labels.shape[1], blocks[1], gap).astype(np.int32) * 256
    counts = np.zeros((3 * blocks[0], 3 * blocks[1], 256), np.int64)
    for cell, rows in enumerate(np.split(labels, edges[1:-1])):
        for part in np.array_split(rows, 1 + len(rows) // 256):
            counts[cell] += np.bincount((part + columns).ravel(), minlength=counts[cell].size).reshape(-1, 256)
    return counts[..., :classes].copy()


def draw_layouts(
    counts: Sequence[Array], fractions: Mapping[str, float], seed: int, fold: slice | None = None
) -> list[tuple[str, ...]]:
    """Return a layout for each scene, given its ``count_in_cells``.

    Of some seeded draws, the first is kept that has every class in training, and most in the other splits.
    ``fold`` picks the test blocks, from an order that all folds share.
    """
    shapes = [(len(own) // 3, own.shape[1] // 3) for own in counts]
    in_blocks = [
        own.reshape(rows, 3, columns, -1).any((1, 3)) for own, (rows, columns) in zip(counts, shapes, strict=True)
    ]
    labelled, random = np.flatnonzero(np.concatenate(in_blocks, axis=None)), np.random.default_rng(seed)
    ends = np.cumsum([block.size for block in in_blocks])
    fixed = random.permutation(labelled)[fold] if fold else labelled[:0]
    tests, vals = (max(1, round(fractions[name] * len(labelled))) if fractions[name] else 0 for name in ("test", "val"))

    def draw() -> list[Array]:
        order, blocks = random.permutation(np.setdiff1d(labelled, fixed)), np.full(ends[-1], _UNUSED)
        blocks[order], blocks[fixed] = _TRAIN, _TEST
        blocks[order[:tests]], blocks[order[tests : tests + vals]] = _TEST, _VAL
        return [part.reshape(shape) for part, shape in zip(np.split(blocks, ends[:-1]), shapes, strict=True)]

    def coverage(layouts: list[Array]) -> tuple[int, ...]:
        owners = [cell_owners(layout) for layout in layouts]
        train, val, test = (
            int(np.count_nonzero(sum(own[cells == split].sum(0) for own, cells in zip(counts, owners, strict=True))))
            for split in (_TRAIN, _VAL, _TEST)
        )
        return train, bool(val) + bool(test), test, val

    best = max((draw() for _ in range(_DRAWS)), key=coverage)
    return [tuple("".join(_MARKS[block] for block in row) for row in layout) for layout in best]
