"""Σp², entropy and max p of small hard windows, with no histogram at all.

When an entry joins or leaves a window, Σc² and Σc·log c change by a function of its rank: the number of equal entries
that stay. A strip of 32 windows slides down a tile, one window in each lane of a vector, and each entry that joins is
compared with those already there. The cost grows quickly with the window, but not with the levels.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from glcmnet.kernels.cpu.lanes import (
    WIDE,
    Lanes,
    convert,
    fma,
    load32,
    maximum,
    minimum,
    prefetch,
    store,
    where,
    zeros32,
)
from glcmnet.kernels.cpu.lookup import lookup64
from glcmnet.kernels.cpu.memory import Pointer, allocate, clear, load_every, release, store_some
from glcmnet.kernels.cpu.pairs import Bins, Planes, WindowTile, code_of, map_row
from glcmnet.kernels.cpu.support import inlined
from glcmnet.kernels.cpu.tasks import Kernel

MOST_ENTRIES = 127
"""In a window. Their sums then fit 16 bits."""

_LANES = 32
_TABLE = 64
"""The entries that one look-up reaches."""
_BASE = 2**9
"""Steps of c·log₂c are written in digits of this base, so that the sum of each digit fits 16 bits."""
_CODE, _LATER, _EARLIER, _HALVES, _ENTRY = (field * _LANES for field in range(5))
"""Where the vectors of an entry lie: its code, the number of equal entries after it and before it, and its cell's
share of its count in halves, which is 0 for no pair. The last is an entry's size."""


class Logarithms(NamedTuple):
    """c·log₂c in fixed point, digit by digit from the highest."""

    steps: Pointer
    """(digits, 128): what it gains from c to c + 1."""
    terms: Pointer
    """(digits, 128): the sum of each digit's steps below c."""
    digits: int
    unit: float


@cache
def logarithms(precise: bool) -> Logarithms:
    """Return tables that are as fine as float32, or to 2⁻⁴² if ``precise``."""
    digits = 5 if precise else 2
    counts, unit = np.arange(2 * _TABLE + 1), 2**6 * _BASE ** (digits - 1)
    whole = np.diff(np.rint(unit * counts * np.log2(counts.clip(1))).astype(np.int64))
    steps = whole // _BASE ** np.arange(digits)[::-1, None]
    steps[1:] %= _BASE
    return Logarithms(steps.astype(np.int16), (steps.cumsum(1) - steps).astype(np.int16), digits, float(unit))


@inlined
def _look_up(table: Pointer, counts: Lanes, large: bool) -> Lanes:
    if not large:
        return lookup64(table, counts)
    place = counts & _TABLE - 1
    return where(counts > place, lookup64(table + _TABLE, place), lookup64(table, place))


@inlined
def _read_codes(planes: Planes, tile: WindowTile, bins: Bins, no_pair: int, codes: Pointer, pitch: int) -> bool:
    """Write codes as (rows, slices, phases, views, ``pitch``), where a phase is every stride-th column.

    Return whether no pair has the code ``no_pair`` or the next one.
    """
    stride, target, seen = tile.stride, codes, allocate(WIDE, planes.first)
    clear(seen, WIDE)
    nearest = load_every(seen, 1, WIDE) + 1
    for row in range(tile.rows):
        for layer in range(tile.slices):
            for phase in range(min(stride, tile.box_columns)):
                at, extent = row * tile.pitch + layer * tile.slice_pitch + phase, tile.columns - phase
                own, partner, x = planes.first + tile.first + at, planes.second + tile.second + at, 0
                while x * stride < extent:
                    i = load_every(own + x * stride, stride, extent - x * stride)
                    j = load_every(partner + x * stride, stride, extent - x * stride)
                    valid, code = minimum(i, j) >= 0, code_of(i, j, bins.coding)
                    nearest = minimum(nearest, where(valid, abs(code - (no_pair + 0.5)), 1))
                    # Floats reach 16 bits by way of 32, as the upper half of the codes wraps round.
                    store(target, x, convert(where(valid, code, no_pair), np.int32))
                    if bins.views == 2:
                        store(target, pitch + x, convert(where(valid, code_of(j, i, bins.coding), no_pair), np.int32))
                    x += WIDE
                target = target + bins.views * pitch
    store(seen, 0, nearest)
    unused = True
    for lane in range(WIDE):
        unused &= seen[lane] >= 1
    release((seen,))
    return unused


@inlined
def _join(entries: Pointer, oldest: int, begin: int, end: int, no_pair: int) -> None:
    """Compare each new entry with all before it, two at a time. The place after the last must hold no pair."""
    for new in range(begin, end, 2 * _ENTRY):
        # A missing pair takes another code here, so that it does not equal the other missing ones.
        one, two = load32(entries, new + _CODE), load32(entries, new + _ENTRY + _CODE)
        second = where(two == no_pair, no_pair + 1, two)
        first = where(one == no_pair, no_pair + 1, one)
        like_first = zeros32(entries)
        like_second = where(one == second, like_first + 1, like_first)
        store(entries, new + _LATER, like_second)
        store(entries, new + _ENTRY + _LATER, like_first)
        for held in range(oldest, new, _ENTRY):
            code, later = load32(entries, held + _CODE), load32(entries, held + _LATER)
            like_first = where(code == first, like_first + 1, like_first)
            like_second = where(code == second, like_second + 1, like_second)
            later = where(code == first, later + 1, later)
            store(entries, held + _LATER, where(code == second, later + 1, later))
        store(entries, new + _EARLIER, like_first)
        store(entries, new + _ENTRY + _EARLIER, like_second)


@Kernel
def ranks_forward(number: int, job: Pointer) -> None:
    """Write the summaries of one histogram of hard pairs."""
    planes, bins, logs = job[0]
    tile = planes.tiles[number]
    stride, phases = tile.stride, min(tile.stride, tile.box_columns)
    pitch = (tile.width + tile.box_columns + 2 * _LANES) & -_LANES
    row_pitch, length = tile.slices * phases * bins.views * pitch, tile.slices * bins.views * tile.box_columns
    codes, places = allocate(tile.rows * row_pitch, np.int16), allocate(length, np.int64)
    entries, sums = allocate((tile.rows * length + 1) * _ENTRY, np.int16), allocate(logs.digits * _LANES, np.int16)
    for k in range(length):
        column, view = k // bins.views % tile.box_columns, k % bins.views
        line = k // (bins.views * tile.box_columns) * phases + column % stride
        places[k] = (line * bins.views + view) * pitch + column // stride
    no_pair = 0xFF00  # as a cell, the jump from level 255 to 0
    while not _read_codes(planes, tile, bins, no_pair, codes, pitch):  # a tile has too few pairs to use every code
        no_pair = (no_pair + 2 * 20251) & 0xFFFF
    large, size = length * tile.box_rows >= _TABLE, length * tile.box_rows * _ENTRY

    for x in range(0, tile.width, _LANES):
        clear(sums, logs.digits * _LANES)
        count = halves = squares = zeros32(entries)
        oldest = end = 0
        for y in range(tile.height):
            gone, begin, bottom = oldest, end, y * stride + tile.box_rows
            for row in range(max(bottom - stride, y * stride) if y else 0, bottom):
                for k in range(length):
                    code = load32(codes, row * row_pitch + places[k] + x)
                    share = where(code & bins.mirrored == 0, 2, zeros32(entries) + 1)
                    store(entries, end + _CODE, code)
                    store(entries, end + _HALVES, where(code == no_pair, 0, share))
                    end += _ENTRY
            store(entries, end + _CODE, zeros32(entries) + no_pair)
            oldest = end - size
            _join(entries, oldest, begin, end, no_pair)

            for sign in range(-1, 2, 2):
                first, last, ranks = (begin, end, entries + _EARLIER) if sign > 0 else (gone, oldest, entries + _LATER)
                more = more_halves = more_squares = zeros32(entries)
                for entry in range(first, last, _ENTRY):
                    share = load32(entries, entry + _HALVES)
                    more, more_halves = more + minimum(share, 1), more_halves + share
                    more_squares += load32(ranks, entry) * share
                # A count that grows from r to r + 1 adds 2r + 1 to Σc².
                squares += (more_squares + more_squares + more_halves) * sign
                count, halves = count + more * sign, halves + more_halves * sign
                for digit in range(logs.digits if bins.entropy >= 0 else 0):
                    steps = zeros32(entries)
                    for entry in range(first, last, _ENTRY):
                        steps += _look_up(logs.steps + digit * 2 * _TABLE, load32(ranks, entry), large)
                    store(sums, digit * _LANES, load32(sums, digit * _LANES) + steps * sign)

            total = convert(maximum(count, 1), planes.first)
            for summary in range(3):
                statistic = (bins.squares, bins.entropy, bins.maximum)[summary]
                if statistic < 0:
                    continue
                if summary == 0:
                    value = convert(squares, total) / (2 * total * total)
                elif summary == 1:
                    # n·log₂n − Σc·log₂c, whose digits may have wrapped round into the sign, and a bit for each pair
                    # that two cells share.
                    value = zeros32(total)
                    for digit in range(logs.digits):
                        whole = convert(_look_up(logs.terms + digit * 2 * _TABLE, count, large), np.int32) & 0xFFFF
                        parts = convert(load32(sums, digit * _LANES), np.int32) & 0xFFFF
                        value = fma(value, _BASE, convert(whole - parts, total))
                    value = fma(convert(count + count - halves, total), logs.unit, value)
                    value = value * (math.log(2) / logs.unit) / total
                else:
                    most = zeros32(entries)
                    for entry in range(oldest, end, _ENTRY):
                        most = maximum(most, (load32(entries, entry + _LATER) + 1) * load32(entries, entry + _HALVES))
                    value = convert(most, total) / (2 * total)
                out, ahead = map_row(planes, tile, statistic, y) + x, 2 * planes.maps[statistic].row_step
                prefetch(out, ahead)
                prefetch(out, ahead + _LANES // 2)
                store_some(out, value, tile.width - x)
    release((codes, places, entries, sums))
