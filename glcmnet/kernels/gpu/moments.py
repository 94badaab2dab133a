"""Means and central moments, from float64 window sums of tables. They are exact for hard pairs."""

import triton
import triton.language as tl

from glcmnet.kernels.gpu.tiles import (
    Layout,
    box_sums,
    locate,
    map_start,
    pair_counts,
    pull_on_levels,
    read_pairs,
    weights_of,
)


@triton.jit
def _table(summands: tl.tensor, number: tl.tensor, at: Layout) -> tl.tensor:
    return summands + number // 8 * 8 * (at.levels * at.levels + 1) + number % 8


@triton.jit
def _sum(table: tl.tensor, at: Layout, cells: tl.tuple, a: tl.tensor, b: tl.tensor, SOFT: tl.constexpr) -> tl.tensor:
    values = tl.load(table + 8 * cells[0])
    if SOFT:
        lower, mixed, upper = weights_of(a.to(tl.float64), b.to(tl.float64))
        values = values * lower + tl.load(table + 8 * cells[1]) * mixed + tl.load(table + 8 * cells[2]) * upper
    return box_sums(values, at, "ieee")


@triton.jit
def _shifted(count: tl.tensor, s1: tl.tensor, s2: tl.tensor, s3: tl.tensor, s4: tl.tensor, by: tl.tensor) -> tl.tuple:
    """Turn the sums of x, x², x³ and x⁴ into those of the powers of x − ``by``."""
    return (
        s1 - by * count,
        s2 - by * (2 * s1 - by * count),
        s3 - by * (3 * s2 - by * (3 * s1 - by * count)),
        s4 - by * (4 * s3 - by * (6 * s2 - by * (4 * s1 - by * count))),
    )


@triton.jit
def _centred(
    summands: tl.tensor,
    recipe: tl.tensor,
    at: Layout,
    cells: tl.tuple,
    a: tl.tensor,
    b: tl.tensor,
    count: tl.tensor,
    s1: tl.tensor,
    SOFT: tl.constexpr,
) -> tl.tuple:
    """Return the second, third and fourth central moments."""
    s2 = _sum(_table(summands, tl.load(recipe + 3), at), at, cells, a, b, SOFT)
    s3 = _sum(_table(summands, tl.load(recipe + 4), at), at, cells, a, b, SOFT)
    s4 = _sum(_table(summands, tl.load(recipe + 5), at), at, cells, a, b, SOFT)
    divisor = tl.maximum(count, 1)
    # Shifting by a whole number first is exact, and leaves little to cancel in the second shift.
    s1, s2, s3, s4 = _shifted(count, s1, s2, s3, s4, tl.floor(s1 / divisor + 0.5))
    s1, s2, s3, s4 = _shifted(count, s1, s2, s3, s4, s1 / divisor)
    return s2 / divisor, s3 / divisor, s4 / divisor


@triton.jit
def moments_forward(
    first: tl.tensor,
    second: tl.tensor,
    out: tl.tensor,
    at: Layout,
    summands: tl.tensor,
    recipes: tl.tensor,
    RECIPES: tl.constexpr,
    SOFT: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    pairs, is_pair, windows, is_window = locate(at, SIDE)
    valid, cells, a, b = read_pairs(first, second, at, pairs, is_pair, SOFT)
    count = pair_counts(valid, at).to(tl.float64)
    inverse = 1 / tl.maximum(count, 1)
    for number in range(RECIPES):
        recipe = recipes + 7 * number
        order, x = tl.load(recipe + 1), _sum(_table(summands, tl.load(recipe + 2), at), at, cells, a, b, SOFT)
        value = x * inverse
        if order == 2:
            y = _sum(_table(summands, tl.load(recipe + 3), at), at, cells, a, b, SOFT)
            xy = _sum(_table(summands, tl.load(recipe + 4), at), at, cells, a, b, SOFT)
            value = (count * xy - x * y) * inverse * inverse
            if tl.load(recipe + 6) != 0:  # soft sums round, and a variance is never negative
                value = tl.maximum(value, 0)
        elif order > 2:
            central = _centred(summands, recipe, at, cells, a, b, count, x, SOFT)
            value = tl.where(order == 3, central[1], central[2])
        tl.store(out + map_start(at, tl.load(recipe)) + windows, value, is_window)


@triton.jit
def _pull(pulls: tl.tuple, by_window: tl.tensor, table: tl.tensor, at: Layout, cells: tl.tuple) -> tl.tuple:
    """Add one summand's part. A pair's weights add up to 1, so pulls count from its lower cell."""
    spread, lower = box_sums(by_window, at, "ieee", True), tl.load(table + 8 * cells[0])
    return (
        pulls[0] + spread * (tl.load(table + 8 * cells[1]) - lower),
        pulls[1] + spread * (tl.load(table + 8 * cells[2]) - lower),
    )


@triton.jit
def moments_backward(
    first: tl.tensor,
    second: tl.tensor,
    grad: tl.tensor,
    grad_first: tl.tensor,
    grad_second: tl.tensor,
    at: Layout,
    summands: tl.tensor,
    recipes: tl.tensor,
    RECIPES: tl.constexpr,
    SOFT: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    pairs, is_pair, windows, is_window = locate(at, SIDE)
    valid, cells, a, b = read_pairs(first, second, at, pairs, is_pair, SOFT)
    count = pair_counts(valid, at).to(tl.float64)
    inverse, zero = 1 / tl.maximum(count, 1), tl.zeros((SIDE, SIDE), tl.float64)
    pulls = zero, zero
    for number in range(RECIPES):
        recipe = recipes + 7 * number
        order, x_table = tl.load(recipe + 1), _table(summands, tl.load(recipe + 2), at)
        upstream = tl.load(grad + map_start(at, tl.load(recipe)) + windows, is_window, other=0) * inverse
        if order == 1:
            pulls = _pull(pulls, upstream, x_table, at, cells)
        else:
            y_table, xy_table = _table(summands, tl.load(recipe + 3), at), _table(summands, tl.load(recipe + 4), at)
            x = _sum(x_table, at, cells, a, b, SOFT)
            mean = x * inverse
            # The moment's derivatives by the means of its summands.
            if order == 2:
                by_x, by_y, by_xy = -_sum(y_table, at, cells, a, b, SOFT) * inverse, -mean, zero + 1
            else:
                central, square = _centred(summands, recipe, at, cells, a, b, count, x, SOFT), mean * mean
                by_x = tl.where(order == 3, 3 * (square - central[0]), -4 * (square * mean + central[1]))
                by_y, by_xy = tl.where(order == 3, -3 * mean, 6 * square), tl.where(order == 3, zero + 1, -4 * mean)
                if order == 4:
                    pulls = _pull(pulls, upstream, _table(summands, tl.load(recipe + 5), at), at, cells)
            pulls = _pull(pulls, upstream * by_x, x_table, at, cells)
            pulls = _pull(pulls, upstream * by_y, y_table, at, cells)
            pulls = _pull(pulls, upstream * by_xy, xy_table, at, cells)
    pull_on_levels(grad_first, grad_second, at, pairs, valid, a, b, (zero, pulls[0], pulls[1]))
