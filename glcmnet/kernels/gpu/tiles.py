"""What the GPU kernels share. A program holds a square tile of pairs in registers.

Window sums are products with two banded matrices of ones, which run on the tensor cores and
cancel nothing. Their transposes carry gradients from windows back to pairs.
"""

from typing import NamedTuple

import triton
import triton.language as tl


class Layout(NamedTuple):
    """One launch: an offset, and every ``rounds``-th tile from a first one."""

    levels: int
    height: int
    """Of the padded planes."""
    width: int
    first: int
    """Flat index, in a plane, of the first pair's own pixel."""
    second: int
    box_rows: int
    """A window holds ``box_rows × box_columns`` pairs."""
    box_columns: int
    stride: int
    out_height: int
    out_width: int
    out_statistics: int
    """Maps between one plane's first statistic and the next one's."""
    tile_height: int
    """In windows."""
    tile_width: int
    down: int
    """Tiles in this launch."""
    across: int
    rounds: int
    first_down: int
    first_across: int


@triton.jit
def locate(at: Layout, SIDE: tl.constexpr) -> tl.tuple:
    """Return the flat indices of this tile's pairs and windows, each with a mask of those that exist."""
    number = tl.program_id(0)
    plane = (number // (at.down * at.across)).to(tl.int64)
    top = (number // at.across % at.down * at.rounds + at.first_down) * at.tile_height
    left = (number % at.across * at.rounds + at.first_across) * at.tile_width
    y, x = tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE)[None, :]
    rows, columns = tl.minimum(at.out_height - top, at.tile_height), tl.minimum(at.out_width - left, at.tile_width)
    pairs = (plane * at.height + top * at.stride + y) * at.width + left * at.stride + x
    is_pair = (y < (rows - 1) * at.stride + at.box_rows) & (x < (columns - 1) * at.stride + at.box_columns)
    windows = (plane * at.out_statistics * at.out_height + top + y) * at.out_width + left + x
    return pairs, is_pair, windows, (y < rows) & (x < columns)


@triton.jit
def map_start(at: Layout, statistic: tl.tensor) -> tl.tensor:
    return tl.cast(statistic, tl.int64) * at.out_height * at.out_width


@triton.jit
def read_pairs(
    first: tl.tensor, second: tl.tensor, at: Layout, pairs: tl.tensor, is_pair: tl.tensor, SOFT: tl.constexpr
) -> tl.tuple:
    """Return which pairs count, the cells (lower, mixed, upper) of each, and its two shares.

    A pair that does not count gets cell L², and a hard pair has only its lower cell.
    """
    own = tl.load(first + at.first + pairs, is_pair, other=-1)
    partner = tl.load(second + at.second + pairs, is_pair, other=-1)
    valid, nowhere = (own >= 0) & (partner >= 0), at.levels * at.levels
    i, j = own.to(tl.int32), partner.to(tl.int32)
    if SOFT:
        i, j = tl.minimum(i, at.levels - 2), tl.minimum(j, at.levels - 2)
    a, b, lower = own - i, partner - j, i * at.levels + j
    mixed, upper = lower + tl.where(a > b, at.levels, 1), lower + at.levels + 1
    return (
        valid,
        (tl.where(valid, lower, nowhere), tl.where(valid, mixed, nowhere), tl.where(valid, upper, nowhere)),
        a,
        b,
    )


@triton.jit
def weights_of(a: tl.tensor, b: tl.tensor) -> tl.tuple:
    return 1 - tl.maximum(a, b), tl.abs(a - b), tl.minimum(a, b)


@triton.jit
def _band(windows: tl.tensor, pairs: tl.tensor, stride: tl.tensor, size: tl.tensor, like: tl.tensor) -> tl.tensor:
    return ((pairs >= windows * stride) & (pairs < windows * stride + size)).to(like.dtype)


@triton.jit
def box_sums(values: tl.tensor, at: Layout, PRECISION: tl.constexpr, BACK: tl.constexpr = False) -> tl.tensor:
    """Sum pairs' values over each window or, going ``BACK``, windows' values over each pair that they hold."""
    y, x = tl.arange(0, values.shape[0])[:, None], tl.arange(0, values.shape[0])[None, :]
    if BACK:
        rows, columns = _band(x, y, at.stride, at.box_rows, values), _band(y, x, at.stride, at.box_columns, values)
    else:
        rows, columns = _band(y, x, at.stride, at.box_rows, values), _band(x, y, at.stride, at.box_columns, values)
    partial = tl.dot(values, columns, input_precision=PRECISION, out_dtype=values.dtype)
    return tl.dot(rows, partial, input_precision=PRECISION, out_dtype=values.dtype)


@triton.jit
def pair_counts(valid: tl.tensor, at: Layout) -> tl.tensor:
    """Return each window's number of pairs. A row's is at most 63, which TF32 holds exactly."""
    return box_sums(valid.to(tl.float32), at, "tf32")


@triton.jit
def pull_on_levels(
    grad_first: tl.tensor,
    grad_second: tl.tensor,
    at: Layout,
    pairs: tl.tensor,
    valid: tl.tensor,
    a: tl.tensor,
    b: tl.tensor,
    pulls: tl.tuple,
) -> None:
    """Add to the levels' gradients, given the gradient of each entry's weight.

    No two tiles of a launch share a pixel, so this needs no atomics and repeats exactly.
    """
    lower, mixed, upper = pulls
    mixed = tl.where(a == b, (lower + upper) / 2, mixed)
    own, partner = grad_first + at.first + pairs, grad_second + at.second + pairs
    tl.store(own, tl.load(own, valid) + tl.where(a > b, mixed - lower, upper - mixed), valid)
    tl.store(partner, tl.load(partner, valid) + tl.where(a > b, upper - mixed, mixed - lower), valid)
