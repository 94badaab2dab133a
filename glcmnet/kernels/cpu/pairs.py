"""What the window kernels share: tiles, and how a tile's levels become entries.

An entry is the code of a cell or a bin, with a weight. A hard pair is one entry. A soft pair is three:
(lower, lower), the mixed cell, (upper, upper). A line is one row of pairs in one slice. In a volume, the lines of
all the slices that a window covers count as one row, so the kernels see a picture.
"""

from typing import NamedTuple

from glcmnet.kernels.cpu.compiling import inlined
from glcmnet.kernels.cpu.lanes import (
    WIDE,
    Lanes,
    convert,
    floor,
    fma,
    lane,
    maximum,
    minimum,
    prefetch,
    read_ahead,
    store,
    where,
)
from glcmnet.kernels.cpu.memory import Pointer, at_address, load_every, load_some, store_some

BYTE = 256
"""A joint histogram's codes hold one level, or the gap between the two, in each of two bytes."""


class WindowTile(NamedTuple):
    """A block of windows of one plane and offset, and the block of pairs under them."""

    height: int
    width: int
    stride: int
    box_rows: int
    """A window holds ``slices × box_rows × box_columns`` pairs."""
    box_columns: int
    slices: int
    rows: int
    columns: int
    first: int
    """Flat index of the first pair's own pixel in the planes of levels."""
    second: int
    """Flat index of its partner."""
    pitch: int
    """Length of a row of levels."""
    slice_pitch: int
    plane: int
    """This and the rest place the first window in a statistic's map."""
    offset: int
    z: int
    y: int
    x: int


class MapLayout(NamedTuple):
    """Where the map of one statistic, or its gradient, lies in memory. Steps count numbers, not bytes."""

    address: int
    plane_step: int
    offset_step: int
    slice_step: int
    row_step: int


class Planes(NamedTuple):
    """What every kernel works on."""

    tiles: Pointer
    first: Pointer
    second: Pointer
    levels: int
    maps: Pointer
    """A ``MapLayout`` for each statistic."""
    map_type: Pointer
    """Points to numbers of the type that this kernel's maps have."""


class Gradients(NamedTuple):
    first: Pointer
    second: Pointer
    offset_step: int
    """0 where all offsets add to the same planes."""


class Coding(NamedTuple):
    """The code of the levels (i, j) is ``own·i + partner·j + gap·|i − j|``."""

    own: float
    partner: float
    gap: float


class Bins(NamedTuple):
    """One histogram, and which of its summaries are wanted."""

    coding: Coding
    views: int
    """2 where a pair and its mirror image fall in different bins and both count, otherwise 1."""
    mirrored: int
    """A code with any of these bits set stands for two mirrored cells, which share its count."""
    squares: int
    """The number of each summary's map, or −1."""
    entropy: int
    maximum: int


@inlined
def map_row(planes: Planes, tile: WindowTile, statistic: int, y: int) -> Pointer:
    """Return where a row of a tile's windows starts in a statistic's map."""
    layout = planes.maps[statistic]
    start = tile.plane * layout.plane_step + tile.offset * layout.offset_step + tile.z * layout.slice_step
    return at_address(layout.address, planes.map_type) + start + (tile.y + y) * layout.row_step + tile.x


@inlined
def read_levels(planes: Planes, tile: WindowTile, at: int, extent: int, step: int) -> tuple[Lanes, Lanes]:
    """Return the two levels of every ``step``-th pair, from ``at`` pixels into a tile, of the next ``extent``."""
    own, partner = planes.first + tile.first + at, planes.second + tile.second + at
    for ahead in range(4 * tile.pitch, 4 * tile.pitch + WIDE * min(step, 4), 16):
        read_ahead(own, ahead)
        read_ahead(partner, ahead)
    return load_every(own, step, extent), load_every(partner, step, extent)


@inlined
def code_of(i: Lanes, j: Lanes, coding: Coding) -> Lanes:
    return fma(i, coding.own, fma(j, coding.partner, abs(i - j) * coding.gap))


@inlined
def split(level: Lanes, levels: int) -> tuple[Lanes, Lanes]:
    """Return the lower level, which is −1 for an invalid pixel, and the upper one's share."""
    lower = minimum(floor(level), levels - 2)
    return lower, level - lower


@inlined
def soft_entries(i: Lanes, a: Lanes, j: Lanes, b: Lanes, coding: Coding) -> tuple[tuple[Lanes, ...], ...]:
    """Return the three codes and the three weights of pairs that ``split`` gave. An invalid pair's weights are 0."""
    mixed = code_of(where(a > b, i + 1, i), where(a > b, j, j + 1), coding)
    valid = minimum(minimum(i, j) + 1, 1)
    weights = (1 - maximum(a, b)) * valid, abs(a - b) * valid, minimum(a, b) * valid
    return (code_of(i, j, coding), mixed, code_of(i + 1, j + 1, coding)), weights


@inlined
def read_exactly(planes: Planes, tile: WindowTile, at: int, extent: int, like: Pointer) -> tuple[Lanes, ...]:
    """Return what ``split`` gives for both levels, rounded to multiples of 2⁻⁴⁰, where sums of weights are exact."""
    own, partner = read_levels(planes, tile, at, extent, 1)
    i, a = split((convert(own, like) + 2.0**12) - 2.0**12, planes.levels)
    j, b = split((convert(partner, like) + 2.0**12) - 2.0**12, planes.levels)
    return i, a, j, b


@inlined
def read_soft_line(
    planes: Planes, tile: WindowTile, at: int, coding: Coding, codes: Pointer, weights: Pointer, pitch: int
) -> None:
    """Write the entries of the line that starts ``at`` pixels into a tile, as three rows ``pitch`` apart."""
    for x in range(0, tile.columns, WIDE):
        i, a, j, b = read_exactly(planes, tile, at + x, tile.columns - x, weights)
        found, amounts = soft_entries(i, a, j, b, coding)
        for part in range(3):
            store(codes, part * pitch + x, where(minimum(i, j) >= 0, found[part], 0))
            store(weights, part * pitch + x, amounts[part])


@inlined
def add_gradients(
    tile: WindowTile,
    grads: Gradients,
    at: int,
    extent: int,
    step: int,
    pair: tuple[Lanes, ...],
    into: Lanes,
    out: Lanes,
) -> None:
    """Add to the gradients of the levels that ``read_levels`` reads, which ``split`` has made into ``pair``.

    ``into`` and ``out`` are the gradients of moving weight into the pair's mixed cell and out of it. The level with
    the larger share makes the first move. Equal shares move as one.
    """
    i, a, j, b = pair
    valid, mean = minimum(i, j) >= 0, (into + out) * 0.5
    into, out = where(valid, where(a == b, mean, into), 0), where(valid, where(a == b, mean, out), 0)
    at += tile.offset * grads.offset_step
    _add_every(grads.first + tile.first + at, step, extent, where(a > b, into, out), tile.pitch)
    _add_every(grads.second + tile.second + at, step, extent, where(a > b, out, into), tile.pitch)


@inlined
def _add_every(target: Pointer, step: int, extent: int, values: Lanes, pitch: int) -> None:
    prefetch(target, 2 * pitch)
    if step == 1:
        store_some(target, load_some(target, extent) + convert(values, target), extent)
    else:
        for k in range(min(WIDE, (extent + step - 1) // step)):
            target[k * step] += lane(values, k)
