"""Turn a tile of levels into entries: for each pair, its cells of the matrix and their weights.

A hard pair is one entry. A soft pair is three: (lower, lower), the mixed cell, (upper, upper).
In a volume, the pairs of all the slices that a window covers are laid into one row, so the kernels see a picture.
"""

from typing import Any, NamedTuple

import numpy as np

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.support import compiled, inlined


class WindowTile(NamedTuple):
    """A block of windows of one plane and offset, and the block of pairs under them."""

    height: int
    width: int
    stride: int
    box_rows: int
    """A window holds ``box_rows × box_columns`` pairs."""
    box_columns: int
    rows: int
    columns: int
    parts: int
    """Entries for each pair."""
    slices: int
    """Slices of pairs in a window: 1 in a picture. A row's entries lie slice after slice, then part after part."""
    slice_pitch: int
    first: int
    """Flat index of the first pair's own pixel in the planes of levels."""
    second: int
    """Flat index of its partner."""
    pitch: int
    """Length of a row of levels."""
    out: int
    """Flat index of the first window's first statistic."""
    out_pitch: int
    out_plane: int


@inlined
def _line_start(tile: WindowTile, line: int) -> int:
    """Return how far a line of pairs, which is one row of one slice, lies from the tile's first."""
    if tile.slices == 1:
        return line * tile.pitch
    return line // tile.slices * tile.pitch + line % tile.slices * tile.slice_pitch


@inlined
def _cell(i: np.int32, j: np.int32, levels: int, symmetric: bool) -> np.int32:
    # Symmetric tables equal their transposes: using one triangle halves the cache they need.
    return np.int32(min(i, j) * levels + max(i, j) if symmetric else i * levels + j)


@inlined
def _split(level: float, levels: int) -> tuple[np.int32, Any]:
    """Return the lower level and the upper one's share, on a grid where sums are exact."""
    lower = min(np.int32(level), np.int32(levels - 2))
    return lower, np.rint((np.float64(level) - lower) * 2.0**40) * 2.0**-40


@compiled
def read_pairs(
    tile: WindowTile, first: Array, second: Array, levels: int, symmetric: bool, cells: Array, weights: Array
) -> None:
    columns, nowhere = tile.columns, np.int32(levels * levels)
    for line in range(tile.rows * tile.slices):
        at = _line_start(tile, line)
        own, partner = first[tile.first + at :], second[tile.second + at :]
        start = line * columns * tile.parts
        row_cells, row_weights = cells[start:], weights[start:]
        if tile.parts == 1:
            for x in range(columns):
                i, j = np.int32(own[x]), np.int32(partner[x])
                valid = (i | j) >= 0
                row_cells[x] = _cell(i, j, levels, symmetric) if valid else nowhere
                row_weights[x] = valid
            continue
        mixed_cells, upper_cells = row_cells[columns:], row_cells[2 * columns :]
        mixed_weights, upper_weights = row_weights[columns:], row_weights[2 * columns :]
        for x in range(columns):
            (i, a), (j, b) = _split(own[x], levels), _split(partner[x], levels)
            valid = (i | j) >= 0
            row_cells[x] = _cell(i, j, levels, symmetric) if valid else nowhere
            mixed_cells[x] = _cell(i + (a > b), j + (a <= b), levels, symmetric) if valid else nowhere
            upper_cells[x] = _cell(i + 1, j + 1, levels, symmetric) if valid else nowhere
            row_weights[x] = (1 - max(a, b)) * valid
            mixed_weights[x] = abs(a - b) * valid
            upper_weights[x] = min(a, b) * valid


@compiled
def pull_on_levels(
    tile: WindowTile, first: Array, second: Array, levels: int, pulls: Array, grad_first: Array, grad_second: Array
) -> None:
    """Add to the levels' gradients, given ``pulls``: the gradient of each entry's weight."""
    columns = tile.columns
    for line in range(tile.rows * tile.slices):
        row_pulls, at = pulls[3 * line * columns :], _line_start(tile, line)
        for x in range(columns):
            own, partner = tile.first + at + x, tile.second + at + x
            (i, a), (j, b) = _split(first[own], levels), _split(second[partner], levels)
            if (i | j) < 0:
                continue
            lower, upper = row_pulls[x], row_pulls[2 * columns + x]
            mixed = (lower + upper) / 2 if a == b else row_pulls[columns + x]
            grad_first[own] += mixed - lower if a > b else upper - mixed
            grad_second[partner] += upper - mixed if a > b else mixed - lower
