"""Σp², entropy and max p, by visiting each bin that occurs in a tile and box-filtering its weights."""

import triton
import triton.language as tl

from glcmnet.kernels import statistics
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

NO_BIN = tl.constexpr(1 << 30)
LOG_FLOOR = tl.constexpr(statistics.LOG_FLOOR)


@triton.jit
def _bins_of(
    bins: tl.tensor, at: Layout, cells: tl.tuple, valid: tl.tensor, PARTS: tl.constexpr, VIEWS: tl.constexpr
) -> tl.tuple:
    """Return the bins of each pair's entries: its parts, then their mirror images."""
    found: tl.tuple = ()
    for view in tl.static_range(VIEWS):
        for part in tl.static_range(PARTS):
            found = found + (tl.load(bins + view * (at.levels * at.levels + 1) + cells[part], valid, other=NO_BIN),)  # noqa: RUF005
    return found


@triton.jit
def _next_bin(found: tl.tuple, current: tl.tensor) -> tl.tensor:
    least = tl.where(found[0] > current, found[0], NO_BIN)
    for k in tl.static_range(1, len(found)):
        least = tl.minimum(least, tl.where(found[k] > current, found[k], NO_BIN))
    return tl.min(least)


@triton.jit
def _count(
    found: tl.tuple, weights: tl.tuple, current: tl.tensor, at: Layout, PARTS: tl.constexpr, PRECISION: tl.constexpr
) -> tl.tensor:
    """Return each window's count in one bin."""
    held = tl.zeros_like(weights[0])
    for k in tl.static_range(len(found)):
        held += tl.where(found[k] == current, weights[k % PARTS], 0)
    return box_sums(held, at, PRECISION)


@triton.jit
def _summarise(
    found: tl.tuple,
    weights: tl.tuple,
    total: tl.tensor,
    shares: tl.tensor,
    at: Layout,
    PARTS: tl.constexpr,
    PRECISION: tl.constexpr,
) -> tl.tuple:
    """Return Σp², the entropy, max p and its bin, the lowest one among equals."""
    squares, entropy, largest = tl.zeros_like(total), tl.zeros_like(total), tl.zeros_like(total)
    winner, inverse, current = tl.zeros_like(found[0]), 1 / total, _next_bin(found, -1)
    while current < NO_BIN:
        mass = _count(found, weights, current, at, PARTS, PRECISION) * inverse
        p = mass * tl.load(shares + current)
        squares += mass * p
        entropy -= mass * tl.log(tl.maximum(p, 1e-30))
        winner, largest = tl.where(p > largest, current, winner), tl.maximum(largest, p)
        current = _next_bin(found, current)
    return squares, tl.maximum(entropy, 0), largest, winner


@triton.jit
def store_summaries(
    out: tl.tensor, at: Layout, is_window: tl.tensor, summaries: tl.tuple, OUTPUTS: tl.constexpr
) -> None:
    for k in tl.static_range(3):
        if OUTPUTS[k] >= 0:
            tl.store(out + map_start(at, OUTPUTS[k]), summaries[k], is_window)


@triton.jit
def histogram_forward(
    first: tl.tensor,
    second: tl.tensor,
    out: tl.tensor,
    at: Layout,
    bins: tl.tensor,
    shares: tl.tensor,
    OUTPUTS: tl.constexpr,
    PARTS: tl.constexpr,
    VIEWS: tl.constexpr,
    PRECISION: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    pairs, is_pair, windows, is_window = locate(at, SIDE)
    valid, cells, a, b = read_pairs(first, second, at, pairs, is_pair, PARTS > 1)
    total = tl.maximum(pair_counts(valid, at) * VIEWS, 1).to(a.dtype)
    found = _bins_of(bins, at, cells, valid, PARTS, VIEWS)
    summaries = _summarise(found, weights_of(a, b), total, shares, at, PARTS, PRECISION)
    store_summaries(out + windows, at, is_window, summaries, OUTPUTS)


@triton.jit
def _upstream(grad: tl.tensor, at: Layout, is_window: tl.tensor, OUTPUT: tl.constexpr) -> tl.tensor:
    return tl.load(grad + map_start(at, OUTPUT), is_window & (OUTPUT >= 0), other=0)


@triton.jit
def histogram_backward(
    first: tl.tensor,
    second: tl.tensor,
    grad: tl.tensor,
    grad_first: tl.tensor,
    grad_second: tl.tensor,
    at: Layout,
    bins: tl.tensor,
    shares: tl.tensor,
    OUTPUTS: tl.constexpr,
    PARTS: tl.constexpr,
    VIEWS: tl.constexpr,
    PRECISION: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    """A pair's weights add up to 1, so terms of the slope that are equal for all bins are left out."""
    pairs, is_pair, windows, is_window = locate(at, SIDE)
    valid, cells, a, b = read_pairs(first, second, at, pairs, is_pair, True)
    total = tl.maximum(pair_counts(valid, at) * VIEWS, 1).to(a.dtype)
    found, weights = _bins_of(bins, at, cells, valid, PARTS, VIEWS), weights_of(a, b)
    of_count = _upstream(grad + windows, at, is_window, OUTPUTS[0]) * 2 / (total * total)
    of_log = -_upstream(grad + windows, at, is_window, OUTPUTS[1]) / total
    if OUTPUTS[2] >= 0:
        of_winner = _upstream(grad + windows, at, is_window, OUTPUTS[2]) / total
        winner = _summarise(found, weights, total, shares, at, PARTS, PRECISION)[3]

    lower, mixed, upper, current = tl.zeros_like(a), tl.zeros_like(a), tl.zeros_like(a), _next_bin(found, -1)
    while current < NO_BIN:
        share = tl.load(shares + current)
        count = _count(found, weights, current, at, PARTS, PRECISION) * share
        slope = of_count * count + of_log * tl.log(count + LOG_FLOOR * VIEWS)
        if OUTPUTS[2] >= 0:
            slope += tl.where(winner == current, of_winner * share, 0)
        pull = box_sums(slope, at, PRECISION, True)
        for view in tl.static_range(VIEWS):
            lower += tl.where(found[3 * view] == current, pull, 0)
            mixed += tl.where(found[3 * view + 1] == current, pull, 0)
            upper += tl.where(found[3 * view + 2] == current, pull, 0)
        current = _next_bin(found, current)
    pull_on_levels(grad_first, grad_second, at, pairs, valid, a, b, (lower, mixed, upper))
