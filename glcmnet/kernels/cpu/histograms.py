"""Σp², entropy and max p of sliding histograms, several neighbouring windows at a time.

A strip of ``WIDE`` windows slides down a tile. Each bin holds a vector of their counts, and an entry updates
every window that covers it in one step, so the cost grows slowly with the window, and is bounded
whatever the levels. Counts and Σc·log c are kept exactly, so nothing drifts.
"""

import math
from typing import NamedTuple

import numpy as np

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.lanes import WIDE, Lanes, convert, fma, load, peek, reinterpret, store, total, where, zeros
from glcmnet.kernels.cpu.moments import SPAN
from glcmnet.kernels.cpu.pairs import WindowTile
from glcmnet.kernels.cpu.support import aligned, clear, compiled, inlined, load_some, log2, store_some
from glcmnet.kernels.statistics import LOG_FLOOR
from glcmnet.kernels.tables import HistogramRecipe

LN2 = math.log(2)
_ROUNDER = 2.0**23
"""From here up a float32 has no fraction, so adding this and taking it off rounds to a whole number."""


class Strip(NamedTuple):
    """The entries under ``WIDE`` windows, row by row, with their bins renumbered as slots."""

    slots: Array
    weights: Array
    shares: Array
    """By slot."""
    bins: Array
    """By slot."""
    covers: Array
    """For each entry of a row, a vector with 1 for the windows that cover it."""
    slot_of_bin: Array
    """0 for a bin that has not occurred, so slots count from 1 and arrays by slot have one place more."""


@compiled
def _new_strip(tile: WindowTile, views: int, bin_count: int, weights: Array) -> Strip:
    length = min((WIDE - 1) * tile.stride + tile.box_columns, tile.columns) * tile.slices * tile.parts * views
    size = tile.rows * length
    slot_of_bin = aligned(bin_count, np.int32)
    clear(slot_of_bin, bin_count)
    return Strip(
        aligned(size, np.int32),
        aligned(size, weights.dtype),
        aligned(size + 1, weights.dtype),
        aligned(size + 1, np.int32),
        aligned(WIDE * length, weights.dtype),
        slot_of_bin,
    )


@compiled
def _read_strip(
    tile: WindowTile, x: int, views: int, bins: Array, shares: Array, cells: Array, weights: Array, strip: Strip
) -> tuple[int, int]:
    """Fill the strip that starts at window ``x``. Return its entries per row and its slot count.

    Slots number only the bins that occur, in order of appearance, which keeps the histogram in
    cache however many levels there are.
    """
    left = x * tile.stride
    columns = min((WIDE - 1) * tile.stride + tile.box_columns, tile.columns - left)
    length = columns * tile.slices * tile.parts * views
    for k in range(length):
        for window in range(WIDE):
            strip.covers[WIDE * k + window] = 0 <= k % columns - window * tile.stride < tile.box_columns

    slot_of_bin, used, entry = strip.slot_of_bin, 1, np.uint64(0)
    for row in range(tile.rows * tile.slices * tile.parts):
        for view in range(views):
            for source in range(row * tile.columns + left, row * tile.columns + left + columns):
                found = np.uint32(peek(bins, view * bins.shape[1] + peek(cells, source)))
                if slot_of_bin[found] == 0:
                    slot_of_bin[found], strip.bins[used], strip.shares[used] = used, found, shares[found]
                    used += 1
                strip.slots[entry] = slot_of_bin[found]
                strip.weights[entry] = peek(weights, source)
                entry += np.uint64(1)
    for slot in range(1, used):
        slot_of_bin[strip.bins[slot]] = 0
    return length, used


@inlined
def _cell_count(entry: int, strip: Strip, counts: Array) -> Lanes:
    slot = peek(strip.slots, entry)
    return load(counts, WIDE * slot) * peek(strip.shares, slot)


@inlined
def _largest(start: int, end: int, strip: Strip, counts: Array) -> Lanes:
    """Return each window's largest count, given the entries that the windows hold."""
    best = other = zeros(counts)
    for entry in range(start, end):  # two running maxima, so that neither waits for its last step
        count = _cell_count(entry, strip, counts)
        best, other = other, where(count > best, count, best)
    return where(other > best, other, best)


@inlined
def _winner(start: int, end: int, strip: Strip, counts: Array) -> Lanes:
    """Return the bin of each window's largest count, the lowest one among equals."""
    best, winner = _largest(start, end, strip, counts), zeros(counts) + math.inf
    for entry in range(start, end):
        found = peek(strip.bins, peek(strip.slots, entry))
        winner = where((_cell_count(entry, strip, counts) == best) & (winner > found), found, winner)
    return winner


@inlined
def _total_counts(pair_counts: Array, index: int, views: int, like: Array) -> tuple[Lanes, Lanes]:
    """Return each window's total count, a whole number, and its inverse (0 without pairs)."""
    count = convert((load(pair_counts, index) + _ROUNDER) - _ROUNDER, like) * views
    return count, where(count > 0, 1 / count, 0)


@inlined
def _fixed_point_scale(most: int, bits: int) -> float:
    """Return the largest power of two by which Σc·log₂c fits a signed integer, for counts that add up to ``most``.

    The sum is at most most·log₂(most). Shares of ½ and soft counts below 1 add negative terms, for which 3·most leaves
    room. Of the two bits held back, one is the sign, and one makes up for rounding the logarithm down.
    """
    return 2.0 ** (bits - 2 - int(math.log2(most * (math.log2(most) + 3))))


@inlined
def _fixed_point_term(count: Lanes, share: float, scale: float, terms: Array) -> Lanes:
    """Return count · log₂(count · share) · scale as integers."""
    real = convert(count, reinterpret(zeros(terms)))
    return convert(real * scale * log2(real * share), terms)


@compiled
def histogram_forward(
    tile: WindowTile,
    recipe: HistogramRecipe,
    bins: Array,
    shares: Array,
    cells: Array,
    weights: Array,
    pair_counts: Array,
    integer: Array,
    out: Array,
) -> None:
    """Write the summaries of one histogram. ``integer`` has the integer type as wide as ``out``."""
    bin_count, views = recipe.bin_count, recipe.views
    strip = _new_strip(tile, views, bin_count, weights)
    capacity = WIDE * (min(bin_count, strip.slots.size) + 1)
    counts, terms = aligned(capacity, weights.dtype), aligned(capacity, integer.dtype)
    settled = aligned(capacity, weights.dtype)
    changed, has_changed = aligned(capacity // WIDE + 1, np.int32), aligned(capacity // WIDE, np.int32)
    scale = _fixed_point_scale(tile.slices * tile.box_rows * tile.box_columns * views, 8 * terms.itemsize)

    for x in range(0, tile.width, WIDE):
        length, used = _read_strip(tile, x, views, bins, shares, cells, weights, strip)
        clear(counts, WIDE * used)
        clear(settled, WIDE * used)
        clear(terms, WIDE * used)
        clear(has_changed, used)
        squares, term_sum, changes = zeros(counts), zeros(terms), 0
        for row in range(tile.rows):
            for moved, sign in ((row - tile.box_rows, np.float32(-1)), (row, np.float32(1))):
                if moved < 0:
                    continue
                for k in range(length):
                    slot = peek(strip.slots, moved * length + k)
                    weight = sign * peek(strip.weights, moved * length + k)
                    store(counts, WIDE * slot, fma(load(strip.covers, WIDE * k), weight, load(counts, WIDE * slot)))
                    changed[np.uint32(changes)] = slot
                    changes += 1 - peek(has_changed, slot)
                    has_changed[np.uint32(slot)] = 1

            top = row + 1 - tile.box_rows
            if top < 0 or top % tile.stride:
                continue
            for k in range(changes):  # a bin's logarithm is taken once, however many entries moved it
                slot = peek(changed, k)
                old, new, share = load(settled, WIDE * slot), load(counts, WIDE * slot), peek(strip.shares, slot)
                squares = fma(old + new, (new - old) * share, squares)
                term = _fixed_point_term(new, share, scale, terms)
                term_sum += term - load(terms, WIDE * slot)
                store(terms, WIDE * slot, term)
                store(settled, WIDE * slot, new)
                has_changed[np.uint32(slot)] = 0
            changes = 0
            y, remaining = top // tile.stride, tile.width - x
            start = tile.out + y * tile.out_pitch + x
            count, inverse = _total_counts(pair_counts, y * SPAN + x, views, counts)
            if recipe.squares >= 0:
                value = squares / where(count > 0, count * count, math.inf)
                store_some(out, start + recipe.squares * tile.out_plane, value, remaining, tile.out_pitch)
            if recipe.entropy >= 0:
                information = convert(_fixed_point_term(count, 1, scale, terms) - term_sum, counts)
                value = where(information > 0, information * inverse * (LN2 / scale), 0)
                store_some(out, start + recipe.entropy * tile.out_plane, value, remaining, tile.out_pitch)
            if recipe.maximum >= 0:
                value = _largest(top * length, (row + 1) * length, strip, counts) * inverse
                store_some(out, start + recipe.maximum * tile.out_plane, value, remaining, tile.out_pitch)


@compiled
def histogram_backward(
    tile: WindowTile,
    recipe: HistogramRecipe,
    bins: Array,
    shares: Array,
    cells: Array,
    weights: Array,
    pair_counts: Array,
    grad: Array,
    pulls: Array,
) -> None:
    """Add one histogram's part to each entry's pull.

    Each bin keeps the integral, over window rows so far, of upstream gradient × the summaries'
    slope at its count, updated only when the count changes. An entry's pull is what that integral
    gained between its entering and its leaving.
    """
    bin_count, views = recipe.bin_count, recipe.views
    strip = _new_strip(tile, views, bin_count, weights)
    capacity = WIDE * (min(bin_count, strip.slots.size) + 1)
    counts, integrals, logs = (
        aligned(capacity, np.float64),
        aligned(capacity, np.float64),
        aligned(capacity, grad.dtype),
    )
    updated, spare = aligned(capacity // WIDE, np.int32), aligned(WIDE, np.float64)
    # Prefix sums over rows, in pairs: the factor of a bin's count, then that of its logarithm.
    prefix = aligned(2 * WIDE * (tile.rows + 1), np.float64)
    gains = aligned(strip.slots.size, np.float64)

    for x in range(0, tile.width, WIDE):
        length, used = _read_strip(tile, x, views, bins, shares, cells, weights, strip)
        for slot in range(used):
            store(counts, WIDE * slot, zeros(counts))
            store(integrals, WIDE * slot, zeros(counts))
            store(logs, WIDE * slot, zeros(logs))
            updated[slot] = 0
        clear(gains, tile.rows * length)
        of_count, of_log = zeros(counts), zeros(counts)
        for row in range(tile.rows + tile.box_rows):
            now = min(row, tile.rows)
            store(prefix, 2 * WIDE * now, of_count)
            store(prefix, 2 * WIDE * now + WIDE, of_log)
            for moved, sign in ((row - tile.box_rows, -1.0), (row, 1.0)):
                if not 0 <= moved < tile.rows:
                    continue
                for k in range(length):
                    entry = np.uint64(moved * length + k)
                    slot = peek(strip.slots, entry)
                    share, then, cover = peek(strip.shares, slot), peek(updated, slot), load(strip.covers, WIDE * k)
                    count, log = load(counts, WIDE * slot), convert(load(logs, WIDE * slot), counts)
                    gain = count * share * (of_count - load(prefix, 2 * WIDE * then))
                    gain = fma(log, of_log - load(prefix, 2 * WIDE * then + WIDE), gain)
                    integral = load(integrals, WIDE * slot) + gain
                    gains[entry] -= sign * total(integral * cover)
                    count = fma(cover, sign * peek(strip.weights, entry), count)
                    store(integrals, WIDE * slot, integral)
                    store(counts, WIDE * slot, count)
                    store(logs, WIDE * slot, log2(fma(convert(count, logs), share, LOG_FLOOR * views)))
                    updated[np.uint32(slot)] = now

            top = row + 1 - tile.box_rows
            if top < 0 or top % tile.stride or row >= tile.rows:
                continue
            y, remaining = top // tile.stride, tile.width - x
            start = tile.out + y * tile.out_pitch + x
            inverse = _total_counts(pair_counts, y * SPAN + x, views, counts)[1]
            if recipe.squares >= 0:
                of_count += (
                    load_some(grad, start + recipe.squares * tile.out_plane, remaining, spare) * inverse * inverse * 2
                )
            if recipe.entropy >= 0:
                of_log -= load_some(grad, start + recipe.entropy * tile.out_plane, remaining, spare) * inverse * LN2
            if recipe.maximum >= 0:
                upstream = load_some(grad, start + recipe.maximum * tile.out_plane, remaining, spare) * inverse
                winner = _winner(top * length, (row + 1) * length, strip, counts)
                for held in range(top * length, (row + 1) * length, length):
                    for k in range(length):
                        slot = peek(strip.slots, held + k)
                        won = where(winner == peek(strip.bins, slot), upstream, 0) * load(strip.covers, WIDE * k)
                        gains[held + k] += total(won) * peek(strip.shares, slot)

        columns = length // (tile.slices * tile.parts * views)
        for row in range(tile.rows * tile.slices * tile.parts * views):
            target, source = pulls[row // views * tile.columns + x * tile.stride :], gains[row * columns :]
            for k in range(columns):
                target[k] += source[k]
