"""Σp² and entropy of small soft windows, and their gradients, with no histogram at all.

Both are sums over a window's entries of the entry's weight times a function of its cell's count. A strip of ``WIDE``
windows slides down a tile, one window in each lane of a vector, and each entry that joins is compared with those
already there. Nothing is ever subtracted, so float32 is enough, and the cost does not depend on the levels.

A soft pair's three cells have three sums i + j in a row. Entries therefore fall into three classes, by that sum
modulo 3, which share no cell and in each of which every pair has one entry.
"""

import math
from typing import NamedTuple

import numpy as np

from glcmnet.kernels.cpu.compiling import inlined
from glcmnet.kernels.cpu.lanes import (
    WIDE,
    Lanes,
    convert,
    floor,
    fma,
    load,
    minimum,
    prefetch,
    read_ahead,
    store,
    where,
    zeros,
)
from glcmnet.kernels.cpu.logarithms import quick_log2
from glcmnet.kernels.cpu.memory import Pointer, allocate, clear, load_some, release, store_some
from glcmnet.kernels.cpu.pairs import (
    Bins,
    Planes,
    WindowTile,
    add_gradients,
    map_row,
    read_levels,
    soft_entries,
    split,
)
from glcmnet.kernels.cpu.tasks import Kernel
from glcmnet.kernels.statistics import LOG_FLOOR

_CODE, _SHARE, _LATER, _WEIGHT, _EARLIER = (field * WIDE for field in range(5))
"""Where the vectors of an entry lie in the ring. ``_SHARE`` is what it adds to its cell, and ``_LATER`` what later rows
have added. From ``_EARLIER`` on comes what its own row adds, then that and the row above, and so on."""
_USUAL = 6
"""The entries in a row of the default window. Given as a constant, it lets the compiler unroll the inner loops."""


class Layout(NamedTuple):
    """A tile's entries lie as (classes, rows, slices, phases, ``pitch``), where a phase is every stride-th column."""

    pitch: int
    row_pitch: int
    class_pitch: int
    length: int
    """A window's entries in each row and class."""
    entry_size: int
    slot_size: int
    """That of a row in the ring, which has room for a multiple of three entries."""


class Scratch(NamedTuple):
    codes: Pointer
    weights: Pointer
    """After the three classes comes a fourth, with 1 for each pair that counts."""
    places: Pointer
    """Where each of a window's entries lies in a row."""
    ring: Pointer
    """The rows of entries that the strip's windows hold."""
    counts: Pointer
    """The number of pairs in each window of the strip."""


@inlined
def _read_pairs(planes: Planes, tile: WindowTile, at: int, extent: int) -> tuple[Lanes, ...]:
    """Return what ``split`` gives for every stride-th pair from ``at`` on, and the class of the lower cells."""
    own, partner = read_levels(planes, tile, at, extent, tile.stride)
    (i, a), (j, b) = split(own, planes.levels), split(partner, planes.levels)
    return i, a, j, b, i + j - 3 * floor((i + j + 0.5) * (1 / 3))


@inlined
def _pick(three: tuple[Lanes, ...], lowest: Lanes, kind: int) -> Lanes:
    """Return, of the values of a pair's three entries, that of the one in class ``kind``."""
    return where(lowest == kind, three[0], where(lowest == (kind + 2) % 3, three[1], three[2]))


@inlined
def _read_tile(planes: Planes, tile: WindowTile, bins: Bins) -> tuple[Layout, Scratch]:
    stride, phases, length = tile.stride, min(tile.stride, tile.box_columns), tile.slices * tile.box_columns
    pitch, entry_size = (tile.width + tile.box_columns + WIDE - 1) & -WIDE, _EARLIER + tile.box_rows * WIDE
    row_pitch = tile.slices * phases * (pitch + WIDE)
    class_pitch = tile.rows * row_pitch
    layout = Layout(pitch + WIDE, row_pitch, class_pitch, length, entry_size, (length + 2) // 3 * 3 * entry_size)
    scratch = Scratch(
        allocate(3 * class_pitch, planes.first),
        allocate(4 * class_pitch, planes.first),
        allocate(length, np.int64),
        allocate(tile.box_rows * layout.slot_size, planes.first),
        allocate(tile.height * WIDE, planes.first),
    )
    clear(scratch.ring, tile.box_rows * layout.slot_size)
    for k in range(length):
        column = k % tile.box_columns
        scratch.places[k] = (k // tile.box_columns * phases + column % stride) * layout.pitch + column // stride
    target = 0
    for row in range(tile.rows):
        for layer in range(tile.slices):
            for phase in range(phases):
                at = row * tile.pitch + layer * tile.slice_pitch + phase
                for x in range(0, layout.pitch, WIDE):
                    i, a, j, b, lowest = _read_pairs(planes, tile, at + x * stride, tile.columns - phase - x * stride)
                    codes, weights = soft_entries(i, a, j, b, bins.coding)
                    for kind in range(3):
                        store(scratch.codes, kind * class_pitch + target, _pick(codes, lowest, kind))
                        store(scratch.weights, kind * class_pitch + target, _pick(weights, lowest, kind))
                    store(scratch.weights, 3 * class_pitch + target, minimum(minimum(i, j) + 1, 1))
                    target += WIDE
    return layout, scratch


@inlined
def _count_pairs(tile: WindowTile, layout: Layout, scratch: Scratch, x: int) -> None:
    valid, count = scratch.weights + 3 * layout.class_pitch + x, zeros(scratch.weights)
    for y in range(tile.height):
        bottom = y * tile.stride + tile.box_rows
        for row in range(bottom - tile.stride if y else 0, bottom):
            for k in range(layout.length):
                at = row * layout.row_pitch + scratch.places[k]
                count += load(valid, at) - load(valid, at - tile.box_rows * layout.row_pitch) if y else load(valid, at)
        store(scratch.counts, y * WIDE, count)


@inlined
def _match(equal: Lanes, like: Lanes, share: Lanes, later: Lanes, own: Lanes, one: int) -> tuple[Lanes, Lanes]:
    """Return ``like + share`` and ``later + own`` where two entries are equal, and the old sums elsewhere.

    Multiplying by a 1 that the compiler does not know gives half the work to the processor's idle multipliers.
    """
    if WIDE == 16:
        return where(equal, like + share, like), where(equal, fma(own, one, later), later)
    factor = where(equal, zeros(like) + one, 0)  # without masks, this is the shortest way
    return fma(factor, share, like), fma(factor, own, later)


@inlined
def _advance(tile: WindowTile, mirrored: int, layout: Layout, scratch: Scratch, start: int, y: int, length: int) -> int:
    """Let the rows of window row ``y`` join the ring, and return the slot of its top row."""
    top, size, ring = y * tile.stride, layout.entry_size, scratch.ring
    ring_size, one = tile.box_rows * layout.slot_size, min(tile.stride, 1)
    for row in range(max(top + tile.box_rows - tile.stride, top) if y else 0, top + tile.box_rows):
        slot = row % tile.box_rows * layout.slot_size
        for k in range(length):
            source, new = start + row * layout.row_pitch + scratch.places[k], ring + slot + k * size
            code, weight = load(scratch.codes, source), load(scratch.weights, source)
            store(new, _CODE, code)
            store(new, _SHARE, where(convert(code, np.int32) & mirrored == 0, weight, weight * 0.5))
            store(new, _WEIGHT, weight)
            read_ahead(scratch.codes, source + 2 * tile.stride * layout.row_pitch)
            read_ahead(scratch.weights, source + 2 * tile.stride * layout.row_pitch)
        for k in range(0, length, 3):  # three at a time, so that no addition waits for the one before it
            a, above = ring + slot + k * size, slot
            b, c = a + size, a + 2 * size
            code_a, code_b, code_c = load(a, _CODE), load(b, _CODE), load(c, _CODE)
            share_a, share_b, share_c = load(a, _SHARE), load(b, _SHARE), load(c, _SHARE)
            like_a = like_b = like_c = zeros(ring) + LOG_FLOOR
            for age in range(row - top + 1):
                held = ring + above
                for _ in range(length):
                    code, share, later = load(held, _CODE), load(held, _SHARE), load(held, _LATER)
                    like_a, later = _match(code == code_a, like_a, share, later, share_a, one)
                    like_b, later = _match(code == code_b, like_b, share, later, share_b, one)
                    like_c, later = _match(code == code_c, like_c, share, later, share_c, one)
                    store(held, _LATER, later)
                    held = held + size
                store(a, _EARLIER + age * WIDE, like_a)
                store(b, _EARLIER + age * WIDE, like_b)
                store(c, _EARLIER + age * WIDE, like_c)
                above = (above or ring_size) - layout.slot_size
        for k in range(length):
            store(ring, slot + k * size + _LATER, zeros(ring))
    return top % tile.box_rows * layout.slot_size


@inlined
def _sum_class(
    tile: WindowTile, mirrored: int, layout: Layout, scratch: Scratch, start: int, sums: Pointer, length: int
) -> None:
    """Add one class to each window's Σ weight · count and Σ weight · log₂(pairs / count), which lie in pairs."""
    for y in range(tile.height):
        slot, at = _advance(tile, mirrored, layout, scratch, start, y, length), 2 * WIDE * y
        squares, information = load(sums, at), load(sums, at + WIDE)
        certain = quick_log2(load(scratch.counts, WIDE * y))
        for age in range(tile.box_rows):
            for k in range(length):
                entry = scratch.ring + slot + k * layout.entry_size
                count, weight = load(entry, _EARLIER + age * WIDE) + load(entry, _LATER), load(entry, _WEIGHT)
                squares = fma(weight, count, squares)
                information = fma(weight, certain - quick_log2(count), information)
            slot = 0 if slot == (tile.box_rows - 1) * layout.slot_size else slot + layout.slot_size
        store(sums, at, squares)
        store(sums, at + WIDE, information)


@Kernel
def forward(number: int, job: Pointer) -> None:
    """Write Σp² and the entropy of the joint histogram or that of the sums."""
    planes, bins, _ = job[0]
    tile = planes.tiles[number]
    layout, scratch = _read_tile(planes, tile, bins)
    sums = allocate(2 * WIDE * tile.height, planes.first)
    for x in range(0, tile.width, WIDE):
        _count_pairs(tile, layout, scratch, x)
        clear(sums, 2 * WIDE * tile.height)
        for kind in range(3):
            start = kind * layout.class_pitch + x
            if layout.length == _USUAL:
                _sum_class(tile, bins.mirrored, layout, scratch, start, sums, _USUAL)
            else:
                _sum_class(tile, bins.mirrored, layout, scratch, start, sums, layout.length)
        for y in range(tile.height):
            count = load(scratch.counts, WIDE * y)
            count = where(count > 0, count, 1)
            for statistic in (bins.squares, bins.entropy):
                prefetch(map_row(planes, tile, max(statistic, 0), y), x + WIDE)
            if bins.squares >= 0:
                value = load(sums, 2 * WIDE * y) / (count * count)
                store_some(map_row(planes, tile, bins.squares, y) + x, value, tile.width - x)
            if bins.entropy >= 0:
                value = load(sums, 2 * WIDE * y + WIDE) * math.log(2) / count
                store_some(map_row(planes, tile, bins.entropy, y) + x, where(value > 0, value, 0), tile.width - x)
    release(scratch)
    release((sums,))


@inlined
def _pull_class(
    tile: WindowTile,
    mirrored: int,
    layout: Layout,
    scratch: Scratch,
    start: int,
    factors: Pointer,
    gains: Pointer,
    length: int,
) -> None:
    """Write the gradient of the weight of each of a strip's entries in one class."""
    clear(gains, tile.rows * length * WIDE)
    for y in range(tile.height):
        slot, gain = (
            _advance(tile, mirrored, layout, scratch, start, y, length),
            gains + y * tile.stride * length * WIDE,
        )
        of_count, of_log = load(factors, 2 * WIDE * y), load(factors, 2 * WIDE * y + WIDE)
        for age in range(tile.box_rows):
            for k in range(length):
                entry = scratch.ring + slot + k * layout.entry_size
                count = load(entry, _EARLIER + age * WIDE) + load(entry, _LATER)
                store(gain, 0, fma(of_log, quick_log2(count), fma(of_count, count, load(gain, 0))))
                gain = gain + WIDE
            slot = 0 if slot == (tile.box_rows - 1) * layout.slot_size else slot + layout.slot_size


@Kernel
def backward(number: int, job: Pointer) -> None:
    """Add the part of Σp² and the entropy to the gradients of a tile's levels."""
    planes, bins, grads = job[0]
    tile = planes.tiles[number]
    layout, scratch = _read_tile(planes, tile, bins)
    stride = tile.stride
    # For each window, the factor of a cell's count in its weights' gradients, and then that of its logarithm.
    factors, pulls = allocate(2 * WIDE * tile.height, planes.first), allocate(3 * layout.class_pitch, planes.first)
    gains = allocate(tile.rows * layout.length * WIDE, planes.first)
    clear(factors, 2 * WIDE * tile.height)
    clear(pulls, 3 * layout.class_pitch)
    for x in range(0, tile.width, WIDE):
        _count_pairs(tile, layout, scratch, x)
        for y in range(tile.height):
            count = load(scratch.counts, WIDE * y)
            inverse = where(count > 0, 1 / count, 0)
            if bins.squares >= 0:
                upstream = load_some(map_row(planes, tile, bins.squares, y) + x, tile.width - x)
                store(factors, 2 * WIDE * y, upstream * inverse * inverse * 2)
            if bins.entropy >= 0:
                upstream = load_some(map_row(planes, tile, bins.entropy, y) + x, tile.width - x)
                store(factors, 2 * WIDE * y + WIDE, upstream * inverse * -math.log(2))
        for kind in range(3):
            start = kind * layout.class_pitch + x
            if layout.length == _USUAL:
                _pull_class(tile, bins.mirrored, layout, scratch, start, factors, gains, _USUAL)
            else:
                _pull_class(tile, bins.mirrored, layout, scratch, start, factors, gains, layout.length)
            for k in range(layout.length):  # a row's entries overlap, and a load must wait for a store that it overlaps
                for row in range(tile.rows):
                    at = start + row * layout.row_pitch + scratch.places[k]
                    store(pulls, at, load(pulls, at) + load(gains, (row * layout.length + k) * WIDE))

    source = pulls
    for row in range(tile.rows):
        for layer in range(tile.slices):
            for phase in range(min(stride, tile.box_columns)):
                at, extent = row * tile.pitch + layer * tile.slice_pitch + phase, tile.columns - phase
                for x in range(0, layout.pitch, WIDE):
                    i, a, j, b, lowest = _read_pairs(planes, tile, at + x * stride, extent - x * stride)
                    three = (
                        load(source, x),
                        load(source, layout.class_pitch + x),
                        load(source, 2 * layout.class_pitch + x),
                    )
                    steps = three[1] - three[0], three[2] - three[1], three[0] - three[2]
                    into = where(lowest == 0, steps[0], where(lowest == 1, steps[1], steps[2]))
                    out_of = where(lowest == 0, steps[1], where(lowest == 1, steps[2], steps[0]))
                    add_gradients(tile, grads, at + x * stride, extent - x * stride, stride, (i, a, j, b), into, out_of)
                source = source + layout.pitch
    release(scratch)
    release((factors, pulls, gains))
