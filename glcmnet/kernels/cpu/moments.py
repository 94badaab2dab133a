"""Means and central moments, from running window sums of ``GROUP`` tables at a time.

The cost depends on neither the window nor the levels. Sums are float64 or int32, and exact for hard pairs.
"""

import numpy as np

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.lanes import WIDE, Lanes, convert, fma, load, load8, peek, store, total, transpose8, where
from glcmnet.kernels.cpu.pairs import WindowTile
from glcmnet.kernels.cpu.support import aligned, clear, compiled, inlined, load_some, row_reader, store_some
from glcmnet.kernels.tables import GROUP, MomentRecipe

SPAN = 128
"""The most windows in a row of a tile, and the pitch of per-window scratch."""

_recipe = row_reader(MomentRecipe)


@inlined
def _pair_value(tile: WindowTile, entry: int, table: Array, cells: Array, weights: Array) -> Lanes:
    value = load8(table, GROUP * peek(cells, entry))
    if tile.parts == 3:
        value *= peek(weights, entry)
        for other in (entry + tile.columns, entry + 2 * tile.columns):
            value = fma(load8(table, GROUP * peek(cells, other)), peek(weights, other), value)
    return value


@compiled
def _slide_down(tile: WindowTile, row: int, table: Array, cells: Array, weights: Array, column_sums: Array) -> None:
    """Bring the sums of each column of pairs to the box of rows that ends at ``row``."""
    line = tile.columns * tile.parts
    for entering in range(row * tile.slices * line, (row + 1) * tile.slices * line, line):
        leaving = entering - tile.box_rows * tile.slices * line
        for x in range(tile.columns):
            change = _pair_value(tile, entering + x, table, cells, weights)
            if leaving >= 0:
                change -= _pair_value(tile, leaving + x, table, cells, weights)
            store(column_sums, GROUP * x, load8(column_sums, GROUP * x) + change)


@compiled
def _slide_along(tile: WindowTile, column_sums: Array, boxes: Array, sums: Array) -> None:
    """Write the window sums of one row to ``sums``, a row of ``SPAN`` for each table of the group."""
    running = load8(column_sums, 0)
    for x in range(1, tile.box_columns):
        running += load8(column_sums, GROUP * x)
    store(boxes, 0, running)
    for x in range(tile.columns - tile.box_columns):
        running += load8(column_sums, GROUP * (x + tile.box_columns)) - load8(column_sums, GROUP * x)
        store(boxes, GROUP * (x + 1), running)
    for x in range(0, tile.width, GROUP):
        transpose8(boxes, GROUP * x * tile.stride, GROUP * tile.stride, sums, x, SPAN)


@compiled
def _scratch(tile: WindowTile, summands: Array) -> tuple[Array, Array, Array]:
    column_sums = aligned(len(summands) * GROUP * tile.columns, summands.dtype)
    boxes = aligned(GROUP * (tile.columns + GROUP * tile.stride), summands.dtype)
    sums = aligned(len(summands) * GROUP * SPAN, summands.dtype)
    for array in (column_sums, boxes, sums):
        clear(array, array.size)
    return column_sums, boxes, sums


@compiled
def _advance(
    tile: WindowTile, y: int, summands: Array, cells: Array, weights: Array, scratch: tuple[Array, Array, Array]
) -> None:
    """Move on to window row ``y``, leaving its sums in the last of the scratch arrays."""
    column_sums, boxes, sums = scratch
    end = y * tile.stride + tile.box_rows
    for group in range(len(summands)):
        table, columns = summands[group], column_sums[group * GROUP * tile.columns :]
        for row in range(end - tile.stride if y else 0, end):
            _slide_down(tile, row, table, cells, weights, columns)
        _slide_along(tile, columns, boxes, sums[group * GROUP * SPAN :])


@inlined
def _inverse(count: Lanes) -> Lanes:
    return where(count > 0.5, 1 / count, 0)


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
def _sum(sums: Array, units: Array, summand: int, x: int) -> Lanes:
    return convert(load(sums, summand * SPAN + x), units) * peek(units, summand)


@inlined
def _operands(sums: Array, units: Array, recipe: MomentRecipe, x: int) -> tuple[Lanes, ...]:
    a, b, c, d = recipe.first, recipe.second, recipe.third, recipe.fourth
    return _sum(sums, units, a, x), _sum(sums, units, b, x), _sum(sums, units, c, x), _sum(sums, units, d, x)


@compiled
def moments_forward(
    tile: WindowTile,
    summands: Array,
    units: Array,
    recipes: Array,
    cells: Array,
    weights: Array,
    pair_counts: Array,
    out: Array,
) -> None:
    """Write the means and moments of a tile, and each window's number of pairs."""
    scratch = _scratch(tile, summands)
    sums, inverses = scratch[2], aligned(SPAN, np.float64)
    for y in range(tile.height):
        _advance(tile, y, summands, cells, weights, scratch)
        for x in range(0, tile.width, WIDE):
            count = _sum(sums, units, 0, x)
            store(pair_counts, y * SPAN + x, count)
            store(inverses, x, _inverse(count))
        for number in range(len(recipes)):
            recipe = _recipe(recipes[number])
            order, start = recipe.order, tile.out + recipe.output * tile.out_plane + y * tile.out_pitch
            if order == 1:  # most are, and a loop of their own is faster
                summand = recipe.first
                for x in range(0, tile.width, WIDE):
                    store_some(
                        out,
                        start + x,
                        _sum(sums, units, summand, x) * load(inverses, x),
                        tile.width - x,
                        tile.out_pitch,
                    )
                continue
            for x in range(0, tile.width, WIDE):
                count, inverse, raw = _sum(sums, units, 0, x), load(inverses, x), _operands(sums, units, recipe, x)
                if order == 2:
                    value = (count * raw[2] - raw[0] * raw[1]) * inverse
                    if recipe.is_variance:  # soft sums round, and a variance is never negative
                        value = where(value > 0, value, 0)
                else:
                    centred = _centred(count, inverse, raw)
                    value = centred[2] if order == 3 else centred[3]
                store_some(out, start + x, value * inverse, tile.width - x, tile.out_pitch)


@inlined
def _partials(order: int, count: Lanes, inverse: Lanes, raw: tuple[Lanes, ...]) -> tuple[Lanes, ...]:
    """Return a moment's derivatives by the means of its four summands."""
    mean, zero = raw[0] * inverse, inverse * 0
    if order == 1:
        return zero + 1, zero, zero, zero
    if order == 2:
        return zero - raw[1] * inverse, zero - mean, zero + 1, zero
    centred, square = _centred(count, inverse, raw), mean * mean
    if order == 3:
        return 3 * (square - centred[1] * inverse), -3 * mean, zero + 1, zero
    return -4 * (square * mean + centred[2] * inverse), 6 * square, -4 * mean, zero + 1


@compiled
def moments_backward(
    tile: WindowTile,
    summands: Array,
    units: Array,
    recipes: Array,
    cells: Array,
    weights: Array,
    pair_counts: Array,
    grad: Array,
    pulls: Array,
) -> None:
    """Set each entry's pull from the means and moments, and each window's number of pairs."""
    groups = len(summands)
    scratch = _scratch(tile, summands)
    sums, spare = scratch[2], aligned(WIDE, np.float64)
    by_summand = aligned(groups * GROUP * SPAN, np.float64)
    by_window = aligned(tile.height * groups * GROUP * SPAN, np.float64)
    for y in range(tile.height):
        _advance(tile, y, summands, cells, weights, scratch)
        clear(by_summand, by_summand.size)
        for x in range(0, tile.width, WIDE):
            count = _sum(sums, units, 0, x)
            inverse = _inverse(count)
            store(pair_counts, y * SPAN + x, count)
            for number in range(len(recipes)):
                recipe = _recipe(recipes[number])
                start = tile.out + recipe.output * tile.out_plane + y * tile.out_pitch + x
                upstream = load_some(grad, start, tile.width - x, spare) * inverse
                partials = _partials(recipe.order, count, inverse, _operands(sums, units, recipe, x))
                operands = recipe.first, recipe.second, recipe.third, recipe.fourth
                for k in range(len(operands)):
                    at = operands[k] * SPAN + x
                    store(by_summand, at, fma(upstream, partials[k], load(by_summand, at)))
        clear(by_summand, SPAN)  # a pair's weights add up to 1, so constants pass no gradient
        for group in range(groups):
            for x in range(0, tile.width, GROUP):
                transpose8(
                    by_summand,
                    group * GROUP * SPAN + x,
                    SPAN,
                    by_window,
                    GROUP * ((y * groups + group) * SPAN + x),
                    GROUP,
                )

    clear(pulls, 3 * tile.slices * tile.rows * tile.columns)
    for group in range(groups):
        _spread(tile, summands[group], by_window[group * GROUP * SPAN :], groups * GROUP * SPAN, cells, pulls)


@compiled
def _spread(tile: WindowTile, table: Array, by_window: Array, pitch: int, cells: Array, pulls: Array) -> None:
    """Give each entry the sum, over the windows that hold it, of their gradients times its table row."""
    margin = GROUP * tile.box_columns
    column_sums = aligned(margin + GROUP * tile.columns, np.float64)
    clear(column_sums, column_sums.size)
    for row in range(tile.rows):
        for top, sign in ((row - tile.box_rows, -1.0), (row, 1.0)):
            if top % tile.stride == 0 and 0 <= top // tile.stride < tile.height:
                start = top // tile.stride * pitch
                for x in range(tile.width):
                    at = margin + GROUP * x * tile.stride
                    store(column_sums, at, fma(load8(by_window, start + GROUP * x), sign, load8(column_sums, at)))
        for line in range(row * tile.slices, (row + 1) * tile.slices):
            running = load8(column_sums, 0)
            for x in range(tile.columns):
                running += load8(column_sums, margin + GROUP * x) - load8(column_sums, GROUP * x)
                for part in range(3):
                    entry = (3 * line + part) * tile.columns + x
                    pulls[entry] += total(running * load8(table, GROUP * peek(cells, entry)))
