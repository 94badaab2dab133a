"""Σp², entropy and max p of sliding histograms, for any window, several neighbouring windows at a time.

A strip of ``WIDE`` windows slides down a tile. Each bin holds a vector of their counts, and an entry updates
every window that covers it in one step, so the cost grows slowly with the window, and is bounded
whatever the levels. Counts and Σc·log c are kept exactly, so nothing drifts.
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
    load,
    maximum,
    minimum,
    prefetch,
    read_ahead,
    reinterpret,
    store,
    total,
    where,
    zeros,
)
from glcmnet.kernels.cpu.logarithms import log2
from glcmnet.kernels.cpu.memory import Pointer, allocate, clear, load_some, release, store_some
from glcmnet.kernels.cpu.pairs import (
    BYTE,
    Bins,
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
from glcmnet.kernels.statistics import LOG_FLOOR

LN2 = math.log(2)


class Layout(NamedTuple):
    """A tile's entries lie as (rows, slices, views, parts, ``pitch``)."""

    pitch: int
    lines: int
    """The lines of entries in each row: slices · views · parts."""
    entries: int
    """The most under a strip."""
    slots: int
    """The most bins that a strip can use, and one more."""


class Strip(NamedTuple):
    """The entries of a tile, and those under ``WIDE`` windows, whose bins are renumbered as slots."""

    tile_codes: Pointer
    tile_weights: Pointer
    slots: Pointer
    weights: Pointer
    covers: Pointer
    """For each entry of a row, a vector with 1 for the windows that cover it."""
    shares: Pointer
    """By slot: ½ for a bin that stands for two mirrored cells, otherwise 1."""
    bins: Pointer
    """By slot."""
    slot_of_bin: Pointer
    """0 for a bin that has not occurred, so slots count from 1."""
    counts: Pointer
    """By slot, a vector."""
    changed: Pointer
    """A list of the slots whose counts have changed."""
    has_changed: Pointer


@inlined
def _read_tile(planes: Planes, tile: WindowTile, bins: Bins, parts: int, like: Pointer) -> tuple[Layout, Strip]:
    """Read a tile's entries, with weights of the type of ``like``, and make room for its strips."""
    pitch, lines = (tile.columns + WIDE - 1) & -WIDE, tile.slices * bins.views * parts
    length = min((WIDE - 1) * tile.stride + tile.box_columns, tile.columns) * lines
    layout = Layout(pitch, lines, tile.rows * length, min(tile.rows * length, planes.levels**2 + planes.levels) + 1)
    strip = Strip(
        allocate(tile.rows * lines * pitch, np.int32),
        allocate(tile.rows * lines * pitch, like),
        allocate(layout.entries, np.int32),
        allocate(layout.entries, like),
        allocate(WIDE * length, like),
        allocate(layout.slots, like),
        allocate(layout.slots, np.int32),
        allocate(BYTE * planes.levels, np.int32),
        allocate(WIDE * layout.slots, like),
        allocate(layout.slots + 1, np.int32),
        allocate(layout.slots, np.int32),
    )
    clear(strip.slot_of_bin, BYTE * planes.levels)
    codes, weights, given = strip.tile_codes, strip.tile_weights, bins.coding
    for row in range(tile.rows):
        for line in range(tile.slices * bins.views):
            at = row * tile.pitch + line // bins.views * tile.slice_pitch
            coding = Coding(given.partner, given.own, given.gap) if line % bins.views else given
            if parts == 3:
                read_soft_line(planes, tile, at, coding, codes, weights, pitch)
            else:
                for x in range(0, tile.columns, WIDE):
                    i, j = read_levels(planes, tile, at + x, tile.columns - x, 1)
                    store(codes, x, where(minimum(i, j) >= 0, code_of(i, j, coding), 0))
                    store(weights, x, minimum(minimum(i, j) + 1, 1))
            codes, weights = codes + parts * pitch, weights + parts * pitch
    return layout, strip


@inlined
def _read_strip(tile: WindowTile, mirrored: int, layout: Layout, strip: Strip, x: int) -> tuple[int, int]:
    """Fill the strip that starts at window ``x``, with empty counts. Return its entries per row and its slot count.

    Slots number only the bins that occur, which keeps the histogram in cache however many levels there are.
    A row's entries lie column by column, so that one seldom waits for the one before it to update the same bin.
    """
    left, lines = x * tile.stride, layout.lines
    columns = min((WIDE - 1) * tile.stride + tile.box_columns, tile.columns - left)
    for column in range(columns):
        for window in range(WIDE):
            strip.covers[WIDE * column * lines + window] = 0 <= column - window * tile.stride < tile.box_columns
        for line in range(1, lines):
            store(strip.covers, WIDE * (column * lines + line), load(strip.covers, WIDE * column * lines))

    slot_of_bin, used = strip.slot_of_bin, 1
    for row in range(tile.rows):
        for line in range(lines):
            entry, start = row * columns * lines + line, (row * lines + line) * layout.pitch + left
            for source in range(start, start + columns):
                found = strip.tile_codes[source]
                if slot_of_bin[found] == 0:
                    slot_of_bin[found], strip.bins[used] = used, found
                    used += 1
                strip.slots[entry], strip.weights[entry] = slot_of_bin[found], strip.tile_weights[source]
                entry += lines
    for slot in range(1, used):
        slot_of_bin[strip.bins[slot]] = 0
        strip.shares[slot] = 0.5 if strip.bins[slot] & mirrored else 1
    clear(strip.counts, WIDE * used)
    clear(strip.has_changed, used)
    return columns * lines, used


@inlined
def _move_row(strip: Strip, start: int, length: int, sign: int) -> None:
    """Add a row's entries to the counts, or take them off."""
    for k in range(length):
        slot, change = strip.slots[start + k], strip.weights[start + k] * np.float32(sign)
        store(strip.counts, WIDE * slot, fma(load(strip.covers, WIDE * k), change, load(strip.counts, WIDE * slot)))
        strip.has_changed[slot] = 1


@inlined
def _move_rows(strip: Strip, gone: int, new: int, count: int, length: int, used: int) -> int:
    """Take off ``count`` entries from ``gone`` on and add as many from ``new`` on, where −1 means none.

    Return the number of slots that this has changed, which ``strip.changed`` then lists.
    """
    for moved in range(0, count, length):
        for sign in range(-1 if gone >= 0 else 1, 2 if new >= 0 else 0, 2):
            _move_row(strip, (gone if sign < 0 else new) + moved, length, sign)
    changes = 0
    if used < 4 * count:
        for slot in range(1, used):
            strip.changed[changes] = slot
            changes += strip.has_changed[slot]
        clear(strip.has_changed, used)
        return changes
    for sign in range(-1 if gone >= 0 else 1, 2 if new >= 0 else 0, 2):
        for k in range(count):
            slot = strip.slots[(gone if sign < 0 else new) + k]
            strip.changed[changes] = slot
            changes += strip.has_changed[slot]
            strip.has_changed[slot] = 0
    return changes


@inlined
def _largest(strip: Strip, start: int, end: int, used: int) -> Lanes:
    """Return each window's largest count, from the entries that the windows hold, or from the slots if fewer."""
    best = other = zeros(strip.counts)
    by_slot = used < end - start
    for k in range(1 if by_slot else start, used if by_slot else end):
        slot = k if by_slot else strip.slots[k]
        # Two running maxima, so that neither waits for its last step.
        best, other = other, maximum(load(strip.counts, WIDE * slot) * strip.shares[slot], best)
    return maximum(best, other)


@inlined
def _winner(strip: Strip, start: int, end: int, used: int) -> Lanes:
    """Return the bin of each window's largest count, the lowest one among equals."""
    best, winner = _largest(strip, start, end, used), zeros(strip.counts) + math.inf
    by_slot = used < end - start
    for k in range(1 if by_slot else start, used if by_slot else end):
        slot = k if by_slot else strip.slots[k]
        wins = load(strip.counts, WIDE * slot) * strip.shares[slot] == best
        winner = where(wins, minimum(winner, strip.bins[slot]), winner)
    return winner


@inlined
def _fixed_point_term(count: Lanes, share: float, scale: float, terms: Pointer) -> Lanes:
    """Return count · log₂(count · share) · scale as integers."""
    real = convert(count, reinterpret(zeros(terms)))
    return convert(real * scale * log2(real * share), terms)


def fixed_point_scale(most: int, bits: int) -> float:
    """Return the largest power of two by which Σc·log₂c fits a signed integer, for counts that add up to ``most``.

    The sum is at most most·log₂(most). Shares of ½ and soft counts below 1 add negative terms, for which 3·most leaves
    room. Of the two bits held back, one is the sign, and one makes up for rounding the logarithm down.
    """
    return 2.0 ** (bits - 2 - int(math.log2(most * (math.log2(most) + 3))))


@Kernel
def forward(number: int, job: Pointer) -> None:
    """Write the summaries of one histogram. Two empty arrays give the types of its counts and of Σc·log c."""
    planes, (bins, parts, scale, count_type, term_type), _ = job[0]
    tile = planes.tiles[number]
    layout, strip = _read_tile(planes, tile, bins, parts, count_type)
    counts = strip.counts
    settled, terms = allocate(WIDE * layout.slots, counts), allocate(WIDE * layout.slots, term_type)

    for x in range(0, tile.width, WIDE):
        length, used = _read_strip(tile, bins.mirrored, layout, strip, x)
        clear(settled, WIDE * used)
        clear(terms, WIDE * used)
        count, squares, term_sum = zeros(counts), zeros(counts), zeros(terms)
        for y in range(tile.height):
            top, moving = y * tile.stride, min(tile.stride, tile.box_rows) if y else tile.box_rows
            gone, new = (top - tile.stride) * length if y else -1, (top + tile.box_rows - moving) * length
            changes = _move_rows(strip, gone, new, moving * length, length, used)
            for k in range(changes):  # a bin's logarithm is taken once, however many entries moved it
                slot = strip.changed[k]
                old, now, share = load(settled, WIDE * slot), load(counts, WIDE * slot), strip.shares[slot]
                count += now - old
                squares = fma(old + now, (now - old) * share, squares)
                term = _fixed_point_term(now, share, scale, terms)
                term_sum += term - load(terms, WIDE * slot)
                store(terms, WIDE * slot, term)
                store(settled, WIDE * slot, now)

            inverse = where(count > 0.5, 1 / count, 0)
            for summary in range(3):
                statistic = (bins.squares, bins.entropy, bins.maximum)[summary]
                if statistic < 0:
                    continue
                if summary == 0:
                    value = squares / where(count > 0.5, count * count, math.inf)
                elif summary == 1:
                    information = convert(_fixed_point_term(count, 1, scale, terms) - term_sum, counts)
                    value = where(information > 0, information * inverse * (LN2 / scale), 0)
                else:
                    value = _largest(strip, top * length, (top + tile.box_rows) * length, used) * inverse
                out = map_row(planes, tile, statistic, y) + x
                prefetch(out, planes.maps[statistic].row_step)
                store_some(out, value, tile.width - x)
    release(strip)
    release((settled, terms))


@inlined
def _upstream(planes: Planes, tile: WindowTile, statistic: int, y: int, x: int) -> Lanes:
    grad = map_row(planes, tile, statistic, y) + x
    read_ahead(grad, planes.maps[statistic].row_step)
    return convert(load_some(grad, tile.width - x), np.float64)


@Kernel
def backward(number: int, job: Pointer) -> None:
    """Add one histogram's part to the gradients of a tile's levels.

    Each bin keeps the integral, over window rows so far, of upstream gradient × the summaries' slope at its count,
    updated only when the count changes. An entry's pull is what that integral gained between its joining and leaving.
    """
    planes, bins, grads = job[0]
    tile = planes.tiles[number]
    # Sums over the window rows so far, in pairs: the factor of a bin's count, then that of its logarithm.
    prefix = allocate(2 * WIDE * (tile.height + 1), np.float64)
    layout, strip = _read_tile(planes, tile, bins, 3, prefix)
    counts, stride, size = strip.counts, tile.stride, tile.rows * layout.lines * layout.pitch
    settled, integrals = allocate(WIDE * layout.slots, counts), allocate(WIDE * layout.slots, counts)
    logs, updated = allocate(WIDE * layout.slots, planes.map_type), allocate(layout.slots, np.int32)
    gains, pulls = allocate(layout.entries, counts), allocate(size, counts)
    clear(pulls, size)

    for x in range(0, tile.width, WIDE):
        length, used = _read_strip(tile, bins.mirrored, layout, strip, x)
        clear(settled, WIDE * used)
        clear(integrals, WIDE * used)
        clear(logs, WIDE * used)
        clear(updated, used)
        clear(gains, tile.rows * length)
        count, of_count, of_log = zeros(counts), zeros(counts), zeros(counts)
        for y in range(tile.height + 1):  # after the last window row, every entry leaves
            store(prefix, 2 * WIDE * y, of_count)
            store(prefix, 2 * WIDE * y + WIDE, of_log)
            top, moving = y * stride, min(stride, tile.box_rows) if 0 < y < tile.height else tile.box_rows
            gone, new = (top - stride) * length, (top + tile.box_rows - moving) * length
            changes = _move_rows(strip, gone, new if y < tile.height else -1, moving * length, length, used)
            for k in range(changes):
                slot = strip.changed[k]
                old, now, share = load(settled, WIDE * slot), load(counts, WIDE * slot), strip.shares[slot]
                then = prefix + 2 * WIDE * updated[slot]
                integral = fma(old * share, of_count - load(then, 0), load(integrals, WIDE * slot))
                integral = fma(convert(load(logs, WIDE * slot), counts), of_log - load(then, WIDE), integral)
                store(integrals, WIDE * slot, integral)
                store(logs, WIDE * slot, log2(fma(convert(now, logs), share, LOG_FLOOR * bins.views)))
                store(settled, WIDE * slot, now)
                count += now - old
                updated[slot] = y
            for moved in range(0, moving * length, length):
                for k in range(length):
                    cover = load(strip.covers, WIDE * k)
                    if y > 0:
                        gains[gone + moved + k] += total(load(integrals, WIDE * strip.slots[gone + moved + k]) * cover)
                    if y < tile.height:
                        gains[new + moved + k] -= total(load(integrals, WIDE * strip.slots[new + moved + k]) * cover)
            if y == tile.height:
                break

            inverse = where(count > 0.5, 1 / count, 0)
            if bins.squares >= 0:
                of_count += _upstream(planes, tile, bins.squares, y, x) * inverse * inverse * 2
            if bins.entropy >= 0:
                of_log -= _upstream(planes, tile, bins.entropy, y, x) * inverse * LN2
            if bins.maximum >= 0:
                upstream = _upstream(planes, tile, bins.maximum, y, x) * inverse
                winner = _winner(strip, top * length, (top + tile.box_rows) * length, used)
                for held in range(top * length, (top + tile.box_rows) * length, length):
                    for k in range(length):
                        slot = strip.slots[held + k]
                        won = where(winner == strip.bins[slot], upstream, 0) * load(strip.covers, WIDE * k)
                        gains[held + k] += total(won) * strip.shares[slot]

        for row in range(tile.rows):
            for line in range(layout.lines):
                target = pulls + (row * layout.lines + line) * layout.pitch + x * stride
                for column in range(length // layout.lines):
                    target[column] += gains[row * length + column * layout.lines + line]

    source = pulls
    for row in range(tile.rows):
        for line in range(tile.slices * bins.views):
            at = row * tile.pitch + line // bins.views * tile.slice_pitch
            for x in range(0, tile.columns, WIDE):
                lower, mixed, upper = (
                    load(source, x),
                    load(source, layout.pitch + x),
                    load(source, 2 * layout.pitch + x),
                )
                pair = read_exactly(planes, tile, at + x, tile.columns - x, pulls)
                add_gradients(tile, grads, at + x, tile.columns - x, 1, pair, mixed - lower, upper - mixed)
            source = source + 3 * layout.pitch
    release(strip)
    release((prefix, settled, integrals, logs, updated, gains, pulls))
