"""The step that whole images and regions share: from a line of pixels to the cells of their pairs.

A pixel's code is its level plus a base. Any code outside base..base + L − 1 is in no pair, so one comparison
leaves out masked pixels, the background and other regions alike.
"""

from typing import NamedTuple

import numpy as np

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.support import inlined


class Counter(NamedTuple):
    """Which codes count, and where. Cell (i, j) is i · pitch + j, and cell L · pitch takes what does not count."""

    base: int
    levels: int
    pitch: int
    folded: bool
    """Whether (j, i) is counted as (i, j), for i < j."""


@inlined
def list_cells(
    first: Array, second: Array, line: tuple[int, int, int], shape: Array, offset: Array, counter: Counter, cells: Array
) -> int:
    """Write the cell of each pair whose own pixel is on a line. Return their number.

    ``first`` and ``second`` are flat volumes of ``shape``. The line is a row, counted through all the slices,
    and a range of columns.
    """
    (row, begin, end), depth, height, width = line, shape[0], shape[1], shape[2]
    z = row // height
    if not (0 <= z + offset[0] < depth and 0 <= row - z * height + offset[1] < height):
        return 0
    begin, end = max(begin, -offset[2]), min(end, width - offset[2])
    own = np.uint64(row * width + begin)
    partner = np.uint64((row + offset[0] * height + offset[1]) * width + begin + offset[2])
    base, levels, pitch = np.int32(counter.base), np.uint32(counter.levels), np.uint32(counter.pitch)
    nowhere, count = np.uint32(levels * pitch), max(end - begin, 0)
    for x in range(np.uint64(count)):  # unsigned indices spare Numba's test for negative ones, so this vectorises
        i, j = np.uint32(np.int32(first[own + x]) - base), np.uint32(np.int32(second[partner + x]) - base)
        low, high = min(i, j), max(i, j)
        cell = np.uint32(low * pitch + high) if counter.folded else np.uint32(i * pitch + j)
        cells[x] = cell if high < levels else nowhere
    return count
