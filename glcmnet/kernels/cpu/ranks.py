"""Σp², entropy and max p of small hard windows, with no histogram at all.

When an entry joins or leaves a window, Σc² and Σc·log c change by a function of its rank: the number of equal entries
that stay. Ranks come from comparing 32 or 64 codes at a time. The cost grows with the window, but is bounded whatever
the levels.

With stride 1, windows slide down one line of entries at a time, and neighbours share their comparisons. With a larger
stride, or for max p, which cannot slide, each window starts empty and all its entries join it.
"""

import math
from typing import NamedTuple

import numpy as np

from glcmnet.kernels.cpu.compiling import inlined
from glcmnet.kernels.cpu.lanes import (
    WIDE,
    Lanes,
    convert,
    fma,
    load32,
    load_line,
    maximum,
    minimum,
    prefetch,
    store,
    total,
    where,
    zeros,
    zeros32,
)
from glcmnet.kernels.cpu.lookup import count_where, lookup64
from glcmnet.kernels.cpu.memory import Pointer, allocate, clear, release, store_some
from glcmnet.kernels.cpu.pairs import Bins, Planes, WindowTile, code_of, map_row, read_levels
from glcmnet.kernels.cpu.tasks import Kernel

MOST_ENTRIES = 127
"""In a window. Their sums then fit 16 bits."""
SPAN = 512
"""The most windows in a row of a tile."""

_LANES = 32
_NO_PAIR = 0xFF00
"""As a cell, this is the jump from level 255 to level 0, which few tiles hold."""
_TABLE = 64
"""The entries that one look-up reaches."""
_BASE = 2**9
"""Steps of c·log₂c are written in digits of this base, so that the sum of each digit fits 16 bits."""
_COUNT, _HALVES, _SQUARES, _DIGITS = (row * SPAN for row in range(4))
"""Where each of a window row's sums starts: its entries, Σc and Σc² in halves, and each digit of Σc·log₂c."""


class Logarithms(NamedTuple):
    """c·log₂c in fixed point, digit by digit from the highest."""

    steps: Pointer
    """(digits, 128): what it gains from c to c + 1."""
    terms: Pointer
    """(digits, 128): the sum of each digit's steps below c."""
    digits: int
    """An even number."""
    unit: float
    large: bool
    """Whether counts can reach past one look-up."""


def logarithms(precise: bool, entries: int) -> Logarithms:
    """Return tables that are as fine as float32, or as float64 if ``precise``."""
    digits = 6 if precise else 2
    counts, unit = np.arange(2 * _TABLE + 1), 2**6 * _BASE ** (digits - 1)
    whole = np.diff(np.rint(float(unit) * counts * np.log2(counts.clip(1))).astype(np.int64))
    steps = whole // _BASE ** np.arange(digits)[::-1, None]
    steps[1:] %= _BASE
    return Logarithms(
        steps.astype(np.int16), (steps.cumsum(1) - steps).astype(np.int16), digits, float(unit), entries >= _TABLE
    )


@inlined
def _look_up(table: Pointer, counts: Lanes, large: bool) -> Lanes:
    if not large:
        return lookup64(table, counts)
    place = counts & _TABLE - 1
    return where(counts > place, lookup64(table + _TABLE, place), lookup64(table, place))


@inlined
def _read_codes(
    planes: Planes, tile: WindowTile, bins: Bins, no_pair: int, codes: Pointer, halves: Pointer, pitch: int
) -> bool:
    """Write codes as (rows, slices, phases, views, ``pitch``), where a phase is every stride-th column.

    ``halves`` gets the share of each entry that its cell holds. Return whether no pair has the code ``no_pair``.
    """
    stride, target, clashes = tile.stride, 0, zeros(planes.first)
    for row in range(tile.rows):
        for layer in range(tile.slices):
            for phase in range(min(stride, tile.box_columns)):
                at, extent, x = row * tile.pitch + layer * tile.slice_pitch + phase, tile.columns - phase, 0
                while x * stride < extent:
                    i, j = read_levels(planes, tile, at + x * stride, extent - x * stride, stride)
                    valid = minimum(i, j) >= 0
                    # Floats reach 16 bits by way of 32, as the upper half of the codes wraps round.
                    code = convert(code_of(i, j, bins.coding), np.int32)
                    share = where(valid, where(code & bins.mirrored == 0, 2, code * 0 + 1), 0)
                    clashes = where(valid & (code == no_pair), 1, clashes)
                    store(codes, target + x, where(valid, code, no_pair))
                    store(halves, target + x, share)
                    if bins.views == 2:
                        store(
                            codes, target + pitch + x, where(valid, convert(code_of(j, i, bins.coding), code), no_pair)
                        )
                        store(halves, target + pitch + x, share)
                    x += WIDE
                target += bins.views * pitch
    return total(clashes) == 0


@inlined
def _rank_lines(
    tile: WindowTile, new: Pointer, kept: int, pitch: int, prefix: Pointer, ranks: Pointer, lanes: int
) -> None:
    """Rank the entries of the line that joins and of the line that leaves, between which ``kept`` lines stay.

    ``ranks[k, leaves, x]`` is the rank of the entry in column x when it is a window's k-th.
    """
    reach, old = tile.box_columns - 1, new + -(kept + 1) * pitch
    none = load_line(prefix, 0)  # zeros, which the compiler must not know: see count_where
    for x in range(0, tile.columns, lanes):
        joining, leaving = load_line(new, x), load_line(old, x)
        like_new = like_old = none
        for shift in range(2 * reach + 1):
            more_new = more_old = none
            near = old + x + shift + -reach
            for _ in range(kept):
                near = near + pitch
                more_new = count_where(load_line(near, 0) == joining, more_new)
                more_old = count_where(load_line(near, 0) == leaving, more_old)
            like_new, like_old = like_new + more_new, like_old + more_old
            store(prefix, lanes * (2 * shift + 2), like_new)
            store(prefix, lanes * (2 * shift + 3), like_old)
        like_new = like_old = none  # now those further left in the line itself
        for k in range(reach + 1):
            last, first = prefix + 2 * lanes * (2 * reach + 1 - k), prefix + 2 * lanes * (reach - k)
            store(ranks, 2 * k * pitch + x, load_line(last, 0) - load_line(first, 0) + like_new)
            store(ranks, (2 * k + 1) * pitch + x, load_line(last, lanes) - load_line(first, lanes) + like_old)
            like_new = count_where(load_line(new, x - k - 1) == joining, like_new)
            like_old = count_where(load_line(old, x - k - 1) == leaving, like_old)


@inlined
def _rank_window(codes: Pointer, count: int, ranks: Pointer) -> None:
    """Rank each of a list of vectors among those before it, three at a time."""
    for new in range(0, count * _LANES, 3 * _LANES):
        a, b, c = load32(codes, new), load32(codes, new + _LANES), load32(codes, new + 2 * _LANES)
        like_a = zeros32(codes)
        like_b, like_c = count_where(a == b, like_a), count_where(a == c, count_where(b == c, like_a))
        held = 0
        while held < new:
            code = load32(codes, held)
            like_a, like_b = count_where(code == a, like_a), count_where(code == b, like_b)
            like_c, held = count_where(code == c, like_c), held + _LANES
        store(ranks, new, like_a)
        store(ranks, new + _LANES, like_b)
        store(ranks, new + 2 * _LANES, like_c)


@inlined
def _accumulate(
    ranks: Pointer, rank_step: int, halves: Pointer, step: int, count: int, sign: int, logs: Logarithms, sums: Pointer
) -> Lanes:
    """Add ``count`` entries to the sums of 32 windows, or take them off. Return the largest count that they reach."""
    more = more_halves = squares = most = zeros32(sums)
    for digit in range(0, logs.digits, 2):
        high, low, table = zeros32(sums), zeros32(sums), logs.steps + digit * 2 * _TABLE
        for k in range(count):
            share = convert(load32(halves, k * step), sums)
            rank = where(share > 0, convert(load32(ranks, k * rank_step), sums), 0)
            high += _look_up(table, rank, logs.large)
            low += _look_up(table + 2 * _TABLE, rank, logs.large)
            if digit == 0:
                more, more_halves = more + minimum(share, 1), more_halves + share
                squares, most = squares + rank * share, maximum(most, rank * share + share)
        at = _DIGITS + digit * SPAN
        store(sums, at, fma(high, sign, load32(sums, at)))
        store(sums, at + SPAN, fma(low, sign, load32(sums, at + SPAN)))
    store(sums, _COUNT, fma(more, sign, load32(sums, _COUNT)))
    store(sums, _HALVES, fma(more_halves, sign, load32(sums, _HALVES)))
    # A count that grows from r to r + 1 adds 2r + 1 to Σc².
    store(sums, _SQUARES, fma(squares + squares + more_halves, sign, load32(sums, _SQUARES)))
    return most


@inlined
def _information(logs: Logarithms, sums: Pointer, like: Lanes) -> Lanes:
    """Return n·log₂n − Σc·log₂c in fixed point, plus one bit for each pair that two cells share."""
    count, value = load32(sums, _COUNT), zeros32(like)
    for digit in range(logs.digits):  # each may have wrapped round into the sign
        whole = convert(_look_up(logs.terms + digit * 2 * _TABLE, count, logs.large), np.int32) & 0xFFFF
        parts = convert(load32(sums, _DIGITS + digit * SPAN), np.int32) & 0xFFFF
        value = fma(value, _BASE, convert(whole - parts, like))
    return fma(convert(count + count - load32(sums, _HALVES), like), logs.unit, value)


@inlined
def _read_tile(
    planes: Planes, tile: WindowTile, bins: Bins, like: Pointer, no_pair: int
) -> tuple[Pointer, Pointer, Pointer, int]:
    """Return the scratch to release, the codes and halves in it, and the length of their lines.

    ``no_pair`` is the first code to try for missing pairs.
    """
    pitch = (tile.width + tile.box_columns + 127) & -64
    size = (tile.rows * tile.slices * bins.views * min(tile.stride, tile.box_columns) + 2) * pitch
    stored = allocate(2 * size + 2 * pitch, like)
    codes, halves = stored + 2 * pitch, stored + size + 2 * pitch  # comparisons reach above and to the left
    done = False
    while not done:  # the caller has made sure that some code is unused
        done, no_pair = _read_codes(planes, tile, bins, no_pair, codes, halves, pitch), (no_pair + 40503) & 0xFFFF
    return stored, codes, halves, pitch


@inlined
def _write(planes: Planes, tile: WindowTile, statistic: int, y: int, x: int, value: Lanes) -> None:
    out, ahead = map_row(planes, tile, statistic, y) + x, planes.maps[statistic].row_step
    prefetch(out, ahead)
    prefetch(out, ahead + _LANES // 2)
    store_some(out, value, tile.width - x)


@inlined
def _write_sums(planes: Planes, tile: WindowTile, bins: Bins, logs: Logarithms, sums: Pointer, y: int, x: int) -> Lanes:
    """Write Σp² and the entropy of 32 windows, and return their numbers of entries, or 1 for none."""
    count = convert(maximum(load32(sums, _COUNT), 1), planes.map_type)
    if bins.squares >= 0:
        _write(planes, tile, bins.squares, y, x, convert(load32(sums, _SQUARES), count) / (2 * count * count))
    if bins.entropy >= 0:
        _write(planes, tile, bins.entropy, y, x, _information(logs, sums, count) * (math.log(2) / logs.unit) / count)
    return count


@Kernel
def sliding(number: int, job: Pointer) -> None:
    """Write Σp² and the entropy of one histogram, with stride 1. Codes have 16 bits, or 8 if those are enough."""
    planes, (bins, logs, code_type, lanes), _ = job[0]
    tile = planes.tiles[number]
    stored, codes, halves, pitch = _read_tile(planes, tile, bins, code_type, _NO_PAIR if lanes == 32 else 0xFF)
    columns, lines = tile.box_columns, tile.slices * bins.views
    prefix, ranks = allocate(4 * columns * lanes, codes), allocate(2 * columns * pitch, codes)
    sums = allocate(_DIGITS + logs.digits * SPAN, np.int16)
    clear(prefix, 2 * lanes)
    clear(sums, _DIGITS + logs.digits * SPAN)
    for row in range(tile.rows):
        for line in range(row * lines, (row + 1) * lines):
            gone = line - tile.box_rows * lines
            kept = min(line, line - gone - 1)
            if kept == 6:  # a constant lets the compiler unroll the default window's inner loop, for any offset
                _rank_lines(tile, codes + line * pitch, 6, pitch, prefix, ranks, lanes)
            elif kept == 5:
                _rank_lines(tile, codes + line * pitch, 5, pitch, prefix, ranks, lanes)
            else:
                _rank_lines(tile, codes + line * pitch, kept, pitch, prefix, ranks, lanes)
            for leaves in range(1 if gone < 0 else 2):
                shares, own = halves + (gone if leaves else line) * pitch, ranks + leaves * pitch
                for x in range(0, tile.width, _LANES):
                    _accumulate(own + x, 2 * pitch + 1, shares + x, 1, columns, 1 - 2 * leaves, logs, sums + x)
        for x in range(0, tile.width if row + 1 >= tile.box_rows else 0, _LANES):
            _write_sums(planes, tile, bins, logs, sums + x, row + 1 - tile.box_rows, x)
    release((stored, prefix, ranks, sums))


@Kernel
def by_window(number: int, job: Pointer) -> None:
    """Write any summaries of one histogram, with any stride."""
    planes, (bins, logs), _ = job[0]
    tile = planes.tiles[number]
    stored, codes, halves, pitch = _read_tile(planes, tile, bins, logs.steps, _NO_PAIR)
    stride, phases = tile.stride, min(tile.stride, tile.box_columns)
    count, line_pitch = tile.box_rows * tile.slices * tile.box_columns * bins.views, phases * bins.views * pitch
    places, sums = allocate(count, np.int64), allocate(_DIGITS + logs.digits * SPAN, np.int16)
    listed, shares = allocate((count + 2) * _LANES, np.int16), allocate(count * _LANES, np.int16)
    ranks, entry = allocate((count + 2) * _LANES, np.int16), 0
    for line in range(tile.box_rows * tile.slices):
        for column in range(tile.box_columns):
            for view in range(bins.views):
                places[entry] = line * line_pitch + (column % stride * bins.views + view) * pitch + column // stride
                entry += 1
    for y in range(tile.height):
        for x in range(0, tile.width, _LANES):
            for row in range(0, _DIGITS + logs.digits * SPAN, SPAN):
                store(sums, row + x, zeros32(sums))
            start = y * stride * tile.slices * line_pitch + x
            for entry in range(count):
                store(listed, entry * _LANES, load32(codes, start + places[entry]))
                store(shares, entry * _LANES, load32(halves, start + places[entry]))
            _rank_window(listed, count, ranks)
            most = _accumulate(ranks, _LANES, shares, _LANES, count, 1, logs, sums + x)
            entries = _write_sums(planes, tile, bins, logs, sums + x, y, x)
            if bins.maximum >= 0:
                _write(planes, tile, bins.maximum, y, x, convert(most, entries) / (2 * entries))
    release((stored, places, sums, listed, shares, ranks))
