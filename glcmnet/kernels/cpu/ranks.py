"""Σp² and entropy of small hard windows, with no histogram at all.

When a pair enters or leaves a window, both sums change by a function of its rank: the number of
equal pairs already there. Ranks come from comparing 32 codes at a time, at a cost that grows with
the window's area but is a fraction of the histogram's for the usual 7×7.

In a volume, each slice's part of a row enters and leaves by itself, as if it were a row.
"""

import math

import numpy as np

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.lanes import WIDE, Lanes, convert, load, load32, peek, store, where, zeros32
from glcmnet.kernels.cpu.lookup import lookup64
from glcmnet.kernels.cpu.moments import SPAN
from glcmnet.kernels.cpu.pairs import WindowTile
from glcmnet.kernels.cpu.support import aligned, clear, compiled, inlined, store_some
from glcmnet.kernels.tables import HistogramRecipe

_TABLE = 64
"""The entries that one look-up reaches. A picture's window holds fewer pairs, and a volume's fewer than twice that."""
_LANES = 32
"""The 16-bit codes in one vector."""
_NO_PAIR = np.int16(-256)
"""As a cell, this is the jump from level 255 to level 0, which few tiles hold."""
_PITCH = SPAN + _LANES
"""The length of a row of codes: a tile's windows, and a vector more for the last window's pairs."""
_LEFT = 2 * _LANES
"""Room before the first row, for comparisons that reach to the left of it. It keeps vectors aligned."""
_UNIT = 2**15
"""One bit of information in fixed point. The largest sum, 127·log₂127 bits, is then below 2²⁵."""
_SPLIT = 2**9
"""Steps are split here into a high and a low part, whose sums each fit 16 bits."""
_HIGH, _LOW, _SQUARES, _COUNT = (row * SPAN for row in range(4))
"""Where each of a window row's four running sums starts."""
_COUNTS = np.arange(2 * _TABLE + 1)
_TERMS = np.rint(_UNIT * _COUNTS * np.log2(_COUNTS.clip(1))).astype(np.int32)
"""c·log₂c in fixed point."""
_STEPS_HIGH, _STEPS_LOW = (half.astype(np.int16) for half in np.divmod(np.diff(_TERMS), _SPLIT))


@inlined
def _look_up(tile: WindowTile, table: Array, counts: Lanes) -> Lanes:
    if tile.slices == 1:
        return lookup64(table, counts)
    place = counts & _TABLE - 1
    return where(counts > place, lookup64(table[_TABLE:], place), lookup64(table, place))


@compiled
def _read_codes(
    tile: WindowTile, period: int, bins: Array, shares: Array, cells: Array, weights: Array, codes: Array, halves: Array
) -> bool:
    """Give each pair a 16-bit code and its cell's share in halves. Fail if a code is ``_NO_PAIR``."""
    clash, inverse = False, np.float32(1 / max(period, 1))
    for row in range(tile.rows * tile.slices):
        row_codes, row_halves = codes[_LEFT + row * _PITCH :], halves[_LEFT + row * _PITCH :]
        row_cells, row_weights = cells[row * tile.columns :], weights[row * tile.columns :]
        for x in range(tile.columns):
            if period:  # arithmetic is several times faster than two table look-ups
                found, cell = row_cells[x], np.float32(row_cells[x])
                share = np.float32(1 if np.rint(cell * inverse) * np.float32(period) == cell else 0.5)
            else:
                found = peek(bins, row_cells[x])
                share = peek(shares, found)
            row_codes[x] = np.int16(found) if row_weights[x] > 0 else _NO_PAIR
            row_halves[x] = np.int16(share * row_weights[x] * np.float32(2))
            clash |= np.int16(found) == _NO_PAIR
    return not clash


@inlined
def _prefix_at(shifts: int, leaves: int) -> int:
    """Return where the matches of the entering or the leaving row, over the first ``shifts`` shifts, are kept."""
    return _LANES * (2 * shifts + leaves)


@inlined
def _rank_rows(tile: WindowTile, row: int, kept: int, codes: Array, prefix: Array, ranks: Array) -> None:
    """Rank the pairs of the row that enters and the row that leaves, at each place in a window.

    ``ranks[2 * k + leaves, x]`` is the rank of the pair in column x when it is a window's k-th.
    ``kept`` rows lie between the two.
    """
    reach, staying = tile.box_columns - 1, row - kept
    for x in range(0, tile.columns, _LANES):
        entering, leaving = _LEFT + row * _PITCH + x, _LEFT + max(staying - 1, 0) * _PITCH + x
        new, old = load32(codes, entering), load32(codes, leaving)
        like_new, like_old = zeros32(codes), zeros32(codes)
        for shift in range(2 * reach + 1):
            for other in range(kept):
                near = load32(codes, _LEFT + (staying + other) * _PITCH + x + shift - reach)
                like_new = where(near == new, like_new + 1, like_new)
                like_old = where(near == old, like_old + 1, like_old)
            store(prefix, _prefix_at(shift + 1, 0), like_new)
            store(prefix, _prefix_at(shift + 1, 1), like_old)
        for leaves in range(2):
            start, code = (leaving, old) if leaves else (entering, new)
            in_row = zeros32(codes)
            for k in range(reach + 1):
                last, first = _prefix_at(2 * reach + 1 - k, leaves), _prefix_at(reach - k, leaves)
                rank = load32(prefix, last) - load32(prefix, first) + in_row
                store(ranks, (2 * k + leaves) * _PITCH + x, where(code == _NO_PAIR, 0, rank))
                in_row = where(load32(codes, start - k - 1) == code, in_row + 1, in_row)


@inlined
def _accumulate(tile: WindowTile, row: int, leaves: int, ranks: Array, halves: Array, sums: Array) -> None:
    """Add a row's steps to four sums for each window: high and low Σc·log₂c, Σc², and Σc, in halves."""
    sign = 1 - 2 * leaves
    for x in range(0, tile.width, _LANES):
        high, low, squares, count = zeros32(sums), zeros32(sums), zeros32(sums), zeros32(sums)
        for k in range(tile.box_columns):
            rank = load32(ranks, (2 * k + leaves) * _PITCH + x + k)
            share = load32(halves, _LEFT + row * _PITCH + x + k)
            high += _look_up(tile, _STEPS_HIGH, rank)
            low += _look_up(tile, _STEPS_LOW, rank)
            squares += rank * share
            count += share
        # A count that grows from r to r + 1 adds 2r + 1 to Σc².
        for at, step in ((_HIGH, high), (_LOW, low), (_SQUARES, squares + squares + count), (_COUNT, count)):
            store(sums, at + x, load32(sums, at + x) + step * sign)


@inlined
def _information(tile: WindowTile, sums: Array, x: int, count: Lanes) -> Lanes:
    """Return n·log₂n − Σc·log₂c in fixed point, plus one bit for each pair that two cells share."""
    # Either part may have wrapped round into the sign.
    high, low = convert(load(sums, _HIGH + x), _TERMS) & 0xFFFF, convert(load(sums, _LOW + x), _TERMS) & 0xFFFF
    terms = high * _SPLIT + low
    shared = convert(count + count, _TERMS) - convert(load(sums, _COUNT + x), _TERMS)
    return convert(_look_up(tile, _TERMS, convert(count, _TERMS)) - terms + shared * _UNIT, count)


@compiled
def ranks_forward(
    tile: WindowTile,
    recipe: HistogramRecipe,
    bins: Array,
    shares: Array,
    cells: Array,
    weights: Array,
    pair_counts: Array,
    out: Array,
) -> bool:
    """Write the summaries of one histogram of hard pairs in float32, and return True, if this method suits it."""
    rows, box_rows = tile.rows * tile.slices, tile.box_rows * tile.slices
    small = box_rows * tile.box_columns < _TABLE * min(tile.slices, 2) and tile.box_columns <= _PITCH - SPAN
    if not small or tile.stride > 1 or recipe.views > 1 or recipe.maximum >= 0:
        return False
    codes, halves = aligned((rows + 1) * _PITCH, np.int16), aligned((rows + 1) * _PITCH, np.int16)
    if not _read_codes(tile, recipe.period, bins, shares, cells, weights, codes, halves):
        return False
    prefix = aligned(_prefix_at(2 * tile.box_columns, 0), np.int16)
    ranks = aligned(2 * tile.box_columns * _PITCH, np.int16)
    sums = aligned(_COUNT + SPAN, np.int16)
    clear(prefix, _prefix_at(1, 0))
    clear(sums, sums.size)
    for row in range(rows):
        kept = min(row, box_rows - 1)
        if kept == 6:  # a constant lets the compiler unroll the usual 7×7 window, for offsets along and across rows
            _rank_rows(tile, row, 6, codes, prefix, ranks)
        elif kept == 5:
            _rank_rows(tile, row, 5, codes, prefix, ranks)
        else:
            _rank_rows(tile, row, kept, codes, prefix, ranks)
        _accumulate(tile, row, 0, ranks, halves, sums)
        top = row + 1 - box_rows
        if top > 0:
            _accumulate(tile, top - 1, 1, ranks, halves, sums)
        y = top // tile.slices
        if top < 0 or top != y * tile.slices:
            continue
        for x in range(0, tile.width, WIDE):
            start, count = tile.out + y * tile.out_pitch + x, load(pair_counts, y * SPAN + x)
            inverse = where(count > 0, 1 / count, 0)
            if recipe.squares >= 0:
                value = convert(load(sums, _SQUARES + x), count) / where(count > 0, 2 * count * count, 1)
                store_some(out, start + recipe.squares * tile.out_plane, value, tile.width - x, tile.out_pitch)
            if recipe.entropy >= 0:
                value = _information(tile, sums, x, count) * inverse * (math.log(2) / _UNIT)
                store_some(out, start + recipe.entropy * tile.out_plane, value, tile.width - x, tile.out_pitch)
    return True
