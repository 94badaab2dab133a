"""Means and central moments, from running window sums of ``GROUP`` tables at a time.

The cost depends on neither the window nor the levels. Sums are float64 or int32, and exact for hard pairs.
"""

from typing import NamedTuple

import numpy as np

from glcmnet.kernels.cpu.compiling import inlined
from glcmnet.kernels.cpu.lanes import (
    WIDE,
    Lanes,
    convert,
    fma,
    load,
    load8,
    load32,
    minimum,
    prefetch,
    read_ahead,
    settled,
    store,
    transpose8,
    where,
)
from glcmnet.kernels.cpu.memory import (
    Pointer,
    allocate,
    clear,
    four_factors,
    four_groups,
    group_totals,
    load_some,
    release,
    store_some,
)
from glcmnet.kernels.cpu.pairs import (
    Coding,
    Planes,
    WindowTile,
    add_gradients,
    code_of,
    map_row,
    read_exactly,
    read_levels,
    read_soft_line,
)
from glcmnet.kernels.cpu.tasks import Kernel
from glcmnet.kernels.tables import GROUP, MomentRecipe

SPAN = 256
"""The most windows in a row of a tile, and the pitch of per-window scratch."""


class Summands(NamedTuple):
    """The tables whose window sums give the means and moments, and the recipes that make them."""

    tables: Pointer
    """(groups, cells, GROUP). The last cell is all 0, for pairs that do not count."""
    groups: int
    group_size: int
    units: Pointer
    coding: Coding
    """Gives where a cell starts in a group's table."""
    recipes: Pointer
    recipe_count: int
    soft: bool | None
    """None for hard pairs, so that Numba leaves the soft code out."""


class Scratch(NamedTuple):
    cells: Pointer
    """The entries of the whole tile, line by line and then part by part."""
    weights: Pointer
    column_sums: Pointer
    """(groups, columns, GROUP)."""
    boxes: Pointer
    """(columns, GROUP)."""
    sums: Pointer
    """(groups · GROUP, SPAN): the window sums of one row."""


@inlined
def _new_scratch(tile: WindowTile, summands: Summands) -> tuple[Scratch, int, int]:
    """Return the scratch, the pitch of its rows of entries, and how many of them a row of pairs has."""
    pitch, lines = (tile.columns + WIDE) & -WIDE, tile.slices * (3 if summands.soft else 1)
    boxes, sums = GROUP * (pitch + GROUP * tile.stride), summands.groups * GROUP * SPAN
    scratch = Scratch(
        allocate(tile.rows * lines * pitch, np.int32),
        allocate(tile.rows * lines * pitch if summands.soft else 0, summands.tables),
        allocate(summands.groups * GROUP * pitch, summands.tables),
        allocate(boxes, summands.tables),
        allocate(sums, summands.tables),
    )
    clear(scratch.column_sums, summands.groups * GROUP * pitch)
    clear(scratch.boxes, boxes)
    clear(scratch.sums, sums)
    return scratch, pitch, lines


@inlined
def _slide_along(column_sums: Pointer, side: int, count: int, boxes: Pointer) -> None:
    """Write ``count`` sums of ``side`` neighbouring columns."""
    running = load8(column_sums, 0)
    for x in range(GROUP, GROUP * side, GROUP):
        running += load8(column_sums, x)
    entering = column_sums + GROUP * side
    store(boxes, 0, running)
    for x in range(0, GROUP * (count - 1), 2 * GROUP):  # two at a time, so that each step waits for one addition
        change = load8(entering, x) - load8(column_sums, x)
        store(boxes, x + GROUP, running + change)
        running += settled(change + load8(entering, x + GROUP) - load8(column_sums, x + GROUP))
        store(boxes, x + 2 * GROUP, running)


@inlined
def _advance(
    planes: Planes, tile: WindowTile, summands: Summands, y: int, scratch: Scratch, pitch: int, soft: bool | None
) -> None:
    """Move on to window row ``y``, leaving its sums in ``scratch.sums``."""
    cells, weights, top = scratch.cells, scratch.weights, y * tile.stride
    lines = tile.slices * (1 if soft is None else 3)
    changed = min(tile.stride, tile.box_rows)
    end, gone = top + tile.box_rows, top - tile.stride
    begin = end - changed if y else 0
    for row in range(begin, end):
        for layer in range(tile.slices):
            at = row * tile.pitch + layer * tile.slice_pitch
            if soft is None:
                for x in range(0, tile.columns, WIDE):
                    i, j = read_levels(planes, tile, at + x, tile.columns - x, 1)
                    cell = where(minimum(i, j) >= 0, code_of(i, j, summands.coding), summands.group_size - GROUP)
                    store(cells, (row * lines + layer) * pitch + x, cell)
            else:
                start = (row * lines + 3 * layer) * pitch
                read_soft_line(planes, tile, at, summands.coding, cells + start, weights + start, pitch)

    begin, end = begin * lines * pitch, end * lines * pitch
    gone, gone_end = (gone * lines * pitch, (gone + changed) * lines * pitch) if y else (0, 0)
    for group in range(summands.groups):
        table, column_sums = summands.tables + group * summands.group_size, scratch.column_sums + group * GROUP * pitch
        usual = soft is None and y > 0 and end - begin == pitch  # one line joins and one leaves, with no inner loop
        for x in range(0, tile.columns if usual else 0, 4):
            change = four_groups(table, cells + begin + x) - four_groups(table, cells + gone + x)
            store(column_sums, GROUP * x, load32(column_sums, GROUP * x) + change)
        for x in range(0, 0 if usual else tile.columns, 4):
            total, entry = load32(column_sums, GROUP * x), begin
            while entry < end:
                found = four_groups(table, cells + entry + x)
                total = total + found if soft is None else fma(found, four_factors(weights + entry + x), total)
                entry += pitch
            entry = gone
            while entry < gone_end:
                found = four_groups(table, cells + entry + x)
                total -= found if soft is None else found * four_factors(weights + entry + x)
                entry += pitch
            store(column_sums, GROUP * x, total)
        _slide_along(column_sums, tile.box_columns, tile.columns - tile.box_columns + 1, scratch.boxes)
        for x in range(0, tile.width, GROUP):
            source = GROUP * x * tile.stride
            transpose8(scratch.boxes, source, GROUP * tile.stride, scratch.sums, group * GROUP * SPAN + x, SPAN)


@inlined
def _shifted(count: Lanes, sums: tuple[Lanes, ...], by: Lanes) -> tuple[Lanes, ...]:
    """Turn the sums of x, x², x³ and x⁴ into those of the powers of x − ``by``."""
    s1, s2, s3, s4 = sums
    s1, s2, s3, s4 = s1 - by * count, s2 - by * s1, s3 - by * s2, s4 - by * s3
    s2, s3, s4 = s2 - by * s1, s3 - by * s2, s4 - by * s3
    s3, s4 = s3 - by * s2, s4 - by * s3
    return s1, s2, s3, s4 - by * s3


@inlined
def _centred(count: Lanes, inverse: Lanes, sums: tuple[Lanes, ...]) -> tuple[Lanes, ...]:
    # Shifting by a whole number first is exact, and leaves little to cancel in the second shift.
    sums = _shifted(count, sums, (sums[0] * inverse + 2.0**52) - 2.0**52)
    return _shifted(count, sums, sums[0] * inverse)


@inlined
def _sum(sums: Pointer, units: Pointer, summand: int) -> Lanes:
    return convert(load(sums, summand * SPAN), units) * units[summand]


@inlined
def _operands(sums: Pointer, units: Pointer, recipe: MomentRecipe) -> tuple[Lanes, ...]:
    a, b, c, d = recipe.first, recipe.second, recipe.third, recipe.fourth
    return _sum(sums, units, a), _sum(sums, units, b), _sum(sums, units, c), _sum(sums, units, d)


@inlined
def _invert_counts(sums: Pointer, units: Pointer, width: int, inverses: Pointer) -> None:
    for x in range(0, width, WIDE):
        count = _sum(sums + x, units, 0)
        store(inverses, x, where(count > 0.5, 1 / count, 0))


@Kernel
def forward(number: int, job: Pointer) -> None:
    """Write the means and moments of a tile."""
    planes, summands, _ = job[0]
    tile, units = planes.tiles[number], summands.units
    scratch, pitch, _lines = _new_scratch(tile, summands)
    sums, inverses = scratch.sums, allocate(SPAN, np.float64)
    for y in range(tile.height):
        _advance(planes, tile, summands, y, scratch, pitch, summands.soft)
        _invert_counts(sums, units, tile.width, inverses)
        for wanted in range(summands.recipe_count):
            recipe = summands.recipes[wanted]
            out, ahead = map_row(planes, tile, recipe.output, y), planes.maps[recipe.output].row_step
            for x in range(0, tile.width, WIDE):
                inverse = load(inverses, x)
                if recipe.order == 1:
                    value = _sum(sums + x, units, recipe.first)
                else:
                    count, raw = _sum(sums + x, units, 0), _operands(sums + x, units, recipe)
                    if recipe.order == 2:
                        value = (count * raw[2] - raw[0] * raw[1]) * inverse
                        if recipe.is_variance:  # soft sums round, and a variance is never negative
                            value = where(value > 0, value, 0)
                    else:
                        centred = _centred(count, inverse, raw)
                        value = centred[2] if recipe.order == 3 else centred[3]
                prefetch(out, x + ahead)
                store_some(out + x, value * inverse, tile.width - x)
    release(scratch)
    release((inverses,))


@inlined
def _partials(order: int, count: Lanes, inverse: Lanes, raw: tuple[Lanes, ...]) -> tuple[Lanes, ...]:
    """Return a moment's derivatives by the means of its summands."""
    mean, zero = raw[0] * inverse, inverse * 0
    if order == 2:
        return zero - raw[1] * inverse, zero - mean, zero + 1, zero
    centred, square = _centred(count, inverse, raw), mean * mean
    if order == 3:
        return 3 * (square - centred[1] * inverse), -3 * mean, zero + 1, zero
    return -4 * (square * mean + centred[2] * inverse), 6 * square, -4 * mean, zero + 1


@inlined
def _sum_gradients(
    planes: Planes, tile: WindowTile, summands: Summands, y: int, sums: Pointer, inverses: Pointer, by_sum: Pointer
) -> None:
    """Write the gradient of each window sum in row ``y``, laid out like ``sums``."""
    units = summands.units
    _invert_counts(sums, units, tile.width, inverses)
    clear(by_sum, summands.groups * GROUP * SPAN)
    for wanted in range(summands.recipe_count):
        recipe = summands.recipes[wanted]
        grad, ahead = map_row(planes, tile, recipe.output, y), planes.maps[recipe.output].row_step
        for x in range(0, tile.width, WIDE):
            read_ahead(grad, x + ahead)
            inverse = load(inverses, x)
            upstream = convert(load_some(grad + x, tile.width - x), inverses) * inverse
            if recipe.order == 1:
                store(by_sum, recipe.first * SPAN + x, load(by_sum, recipe.first * SPAN + x) + upstream)
                continue
            count, raw = _sum(sums + x, units, 0), _operands(sums + x, units, recipe)
            partials = _partials(recipe.order, count, inverse, raw)
            operands = recipe.first, recipe.second, recipe.third, recipe.fourth
            for k in range(4):
                at = operands[k] * SPAN + x
                store(by_sum, at, fma(upstream, partials[k], load(by_sum, at)))
    clear(by_sum, SPAN)  # a pair's weights add up to 1, so constants pass no gradient


@Kernel
def backward(number: int, job: Pointer) -> None:
    """Add the means' and moments' part to the gradients of a tile's levels.

    A pair gets the sum of the gradients of the windows that hold it. That is a sliding box sum too.
    """
    planes, summands, grads = job[0]
    tile, groups = planes.tiles[number], summands.groups
    scratch, pitch, lines = _new_scratch(tile, summands)
    inverses, by_sum = allocate(SPAN, np.float64), allocate(groups * GROUP * SPAN, np.float64)
    # The gradients of the window rows that hold the present row of pairs, in a ring, and their sums by column.
    ring, window_pitch = tile.box_rows // tile.stride + 1, GROUP * ((tile.width + GROUP) & -GROUP)
    by_window = allocate(ring * groups * window_pitch, np.float64)
    margin, spread_pitch = GROUP * (tile.box_columns - 1), GROUP * (pitch + tile.box_columns + 2)
    by_column, by_pair = allocate(groups * spread_pitch, np.float64), allocate(groups * spread_pitch, np.float64)
    into, out_of = allocate(GROUP * pitch, np.float64), allocate(GROUP * pitch, np.float64)
    for fresh, size in ((by_column, groups * spread_pitch), (by_pair, groups * spread_pitch)):
        clear(fresh, size)
    clear(into, GROUP * pitch)
    clear(out_of, GROUP * pitch)

    joined = left = 0
    for row in range(tile.rows):
        leaves, joins = row == left * tile.stride + tile.box_rows, row == joined * tile.stride and joined < tile.height
        if joins:
            _advance(planes, tile, summands, joined, scratch, pitch, summands.soft)
            _sum_gradients(planes, tile, summands, joined, scratch.sums, inverses, by_sum)
        for group in range(groups if joins or leaves else 0):
            new = by_window + (joined % ring * groups + group) * window_pitch
            old = by_window + (left % ring * groups + group) * window_pitch
            columns = by_column + group * spread_pitch + margin
            for x in range(0, tile.width if joins else 0, GROUP):
                transpose8(by_sum, group * GROUP * SPAN + x, SPAN, new, GROUP * x, GROUP)
            for x in range(0, GROUP * tile.width, GROUP):
                total = load8(columns, x * tile.stride)
                total = total - load8(old, x) if leaves else total
                store(columns, x * tile.stride, total + load8(new, x) if joins else total)
            _slide_along(columns + -margin, tile.box_columns, tile.columns, by_pair + group * spread_pitch)
        joined, left = joined + joins, left + leaves

        for layer in range(tile.slices if joined > left else 0):
            cells = scratch.cells + (row * lines + 3 * layer) * pitch
            for group in range(groups):
                table, pulls = summands.tables + group * summands.group_size, by_pair + group * spread_pitch
                for x in range(0, tile.columns, 4):
                    pull, mixed = load32(pulls, GROUP * x), four_groups(table, cells + pitch + x)
                    rise = pull * (mixed - four_groups(table, cells + x))
                    rest = pull * (four_groups(table, cells + 2 * pitch + x) - mixed)
                    store(into, GROUP * x, rise + load32(into, GROUP * x) if group else rise)
                    store(out_of, GROUP * x, rest + load32(out_of, GROUP * x) if group else rest)
            at = row * tile.pitch + layer * tile.slice_pitch
            for x in range(0, tile.columns, WIDE):
                moves = group_totals(into + GROUP * x), group_totals(out_of + GROUP * x)
                pair = read_exactly(planes, tile, at + x, tile.columns - x, into)
                add_gradients(tile, grads, at + x, tile.columns - x, 1, pair, moves[0], moves[1])
    release(scratch)
    release((inverses, by_sum, by_window, by_column, by_pair, into, out_of))
