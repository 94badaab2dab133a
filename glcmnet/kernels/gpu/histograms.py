"""Σp², entropy and max p, by comparing the pairs of a window with each other. No step depends on the levels.

An entry is a bin's code and a weight. A hard pair is one entry. A soft pair has one in each of two or three classes
of bins, and the classes share no bin, so each is a problem of its own. Soft weights are integers, which add and
subtract exactly.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from glcmnet.kernels import statistics
from glcmnet.kernels.gpu.plans import CLASS, MIRRORED, Bins
from glcmnet.kernels.gpu.slots import (
    INTERPRETED,
    Slots,
    divide,
    find_windows,
    kernel,
    power_of_two,
    pull_on_levels,
    read_pairs,
    weigh,
)

_LN2 = tl.constexpr(math.log(2))
_LOG_FLOOR = tl.constexpr(statistics.LOG_FLOOR)
_CLASS, _MIRRORED = tl.constexpr(CLASS), tl.constexpr(MIRRORED)
_NO_CODE = tl.constexpr(1 << 24)
_TINY = tl.constexpr(2.0**-100)
_FINE = tl.constexpr(2.0**56)
_FLAT = tl.constexpr(1e-4)
"""A hard entropy below this is a rounded 0: one odd entry in the largest window gives ten times as much."""
_BUSY = 1 << 17
"""Threads that keep a large card busy."""


class Entries:
    """One histogram's entries at one offset, and what the kernels need to know of them."""

    def __init__(self, slots: Slots, bins: Bins) -> None:
        self.slots, self.bins, self.kinds = slots, bins, bins.classes * bins.views
        weight_type, one = slots.like.dtype, 1
        most = slots.rows * slots.columns * bins.views
        if slots.settings["SOFT"]:
            weight_type = torch.int64 if weight_type == torch.float64 else torch.int32
            one = 1 << min(torch.iinfo(weight_type).bits - 1 - most.bit_length(), 50)
        self.settings: dict[str, Any] = {
            "table": bins.table,
            "codes": slots.scratch(self.kinds, torch.int32),
            "weights": slots.scratch(self.kinds, weight_type),
            "OUTPUTS": bins.outputs,
            "CLASSES": bins.classes,
            "VIEWS": bins.views,
            "ONE": one,
            "FULL": float(one * power_of_two(most)),
            "TALL": power_of_two(slots.rows),
        }
        slots.launch(list_entries, slots.span, **self.settings)

    def forward(self, counts: Tensor) -> None:
        """Write the summaries to the maps, given each window's number of pairs."""
        self.slots.launch(finish_histogram, self.slots.span, counts=counts, parts=self._parts(), **self.settings)

    def backward(self, counts: Tensor, grads: dict[str, Tensor]) -> None:
        """Add the summaries' gradients to ``grads``."""
        slots, wide = self.slots, power_of_two(self.slots.columns)
        has_maximum = self.bins.outputs[2] >= 0
        slopes, pulls = slots.scratch(4 if has_maximum else 2), slots.scratch(self.kinds)
        parts = self._parts() if has_maximum else counts
        slots.launch(histogram_slopes, slots.span, counts=counts, parts=parts, slopes=slopes, **self.settings)
        each = self.settings["TALL"] * wide
        slots.launch(pull_entries, slots.size, each, self.kinds, slopes=slopes, pulls=pulls, WIDE=wide, **self.settings)
        slots.launch(pull_histogram, slots.size, pulls=pulls, **grads, **self.settings)

    def _parts(self) -> Tensor:
        """Return each class's Σp², Σ p log₂ p and, if asked for, max p and its code. ``FULL`` counts as p = 1."""
        slots, tall, classes = self.slots, self.settings["TALL"], self.bins.classes
        planes, _, out_height, out_width = slots.settings["maps"].shape
        stride, wide = slots.settings["STRIDE"], power_of_two(slots.columns * self.bins.views)
        # Filling the ring is paid once a strip, so strips are as long as still leaves enough of them.
        enough = planes * out_height * out_width * classes // _BUSY
        strip = max(min(enough, 8 * tall // stride), tall // 2 // stride, 1) if stride < slots.rows else 1
        strip = min(strip, out_height)
        parts = slots.scratch(classes * (4 if self.bins.outputs[2] >= 0 else 2))
        count = planes * -(-out_height // strip) * out_width
        slots.launch(slide_windows, count, tall * wide, classes, parts=parts, strip=strip, WIDE=wide, **self.settings)
        return parts


@triton.jit
def _log2(x: tl.tensor) -> tl.tensor:
    if INTERPRETED or x.dtype.is_fp64():
        return tl.log2(x)
    else:  # one instruction, where the library's takes dozens; it is good to 2⁻²²
        return tl.inline_asm_elementwise("lg2.approx.ftz.f32 $0, $1;", "=r,r", [x], tl.float32, True, 1)


@kernel
def list_entries(
    first: tl.tensor,
    second: tl.tensor,
    table: tl.tensor,
    codes: tl.tensor,
    weights: tl.tensor,
    to_own: tl.tensor,
    to_partner: tl.tensor,
    size: tl.tensor,
    levels: tl.tensor,
    margin: tl.tensor,
    span: tl.tensor,
    CLASSES: tl.constexpr,
    VIEWS: tl.constexpr,
    ONE: tl.constexpr,
    SOFT: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Write each pair's entries, in planes (classes, views). A pair that does not count has no weight."""
    slot = tl.program_id(0) * LANES + tl.arange(0, LANES)
    valid, cells, a, b = read_pairs(first, second, slot - margin, to_own, to_partner, size, levels, SOFT)
    shares = weigh(a, b, ONE, weights.dtype.element_ty) if SOFT else (valid.to(weights.dtype.element_ty),)
    for view in tl.static_range(VIEWS):
        found: tl.tuple = ()
        for part in tl.static_range(len(shares)):
            found += (tl.load(table + (cells[part] * VIEWS + view)),)
        for group in tl.static_range(CLASSES):
            code, weight = tl.full([LANES], _NO_CODE, tl.int32), tl.full([LANES], 0, weights.dtype.element_ty)
            for part in tl.static_range(len(shares)):
                belongs = valid & (found[part] & _CLASS == group)
                code = tl.where(belongs, found[part], code)
                weight += tl.where(belongs, shares[part], 0)
            plane = span.to(tl.int64) * (group * VIEWS + view)
            tl.store(codes + plane + slot, code)
            tl.store(weights + plane + slot, weight)


@triton.jit
def _sum_ring(values: tl.tensor) -> tl.tensor:
    """Rows are added as integers, so the result does not depend on where the ring starts: tiles equal the whole."""
    return tl.sum((tl.sum(values, 1) * _FINE).to(tl.int64), 0).to(values.dtype) * (1 / _FINE)


@kernel
def slide_windows(
    codes: tl.tensor,
    weights: tl.tensor,
    parts: tl.tensor,
    planes: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    margin: tl.tensor,
    span: tl.tensor,
    out_height: tl.tensor,
    out_width: tl.tensor,
    strip: tl.tensor,
    OUTPUTS: tl.constexpr,
    CLASSES: tl.constexpr,
    VIEWS: tl.constexpr,
    FULL: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    STRIDE: tl.constexpr,
    TALL: tl.constexpr,
    WIDE: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """A lane slides a window down a strip of windows, with the entries of one class in a ring of rows.

    Each entry keeps the weight of the later entries in its bin. Those stay in the window as long as it does, so a
    step only compares the new row with the rest, and nothing is ever taken off. With f(later + weight) − f(later)
    for each entry, a bin's terms add up to f(count).
    """
    group, lane = tl.program_id(0) % CLASSES, tl.program_id(0) // CLASSES * LANES + tl.arange(0, LANES)
    strips, line = (out_height + strip - 1) // strip, lane // out_width
    plane = line // strips
    # Spare lanes repeat the last plane, and the last strip starts early. Neither stores what another lane does.
    start = (line - plane * strips) * strip
    top = tl.minimum(start, out_height - strip)
    skipped = tl.where(plane < planes, start - top, strip) * STRIDE
    slot = margin + (tl.minimum(plane, planes - 1) * height + top * STRIDE) * width + (lane - line * out_width) * STRIDE
    codes, weights = codes + span.to(tl.int64) * group * VIEWS, weights + span.to(tl.int64) * group * VIEWS
    parts += span.to(tl.int64) * group * (4 if OUTPUTS[2] >= 0 else 2)

    row, column = tl.arange(0, TALL)[:, None, None], tl.arange(0, WIDE)[None, :, None]
    exists = (row < ROWS) & (column < COLUMNS * VIEWS)
    code = tl.full([TALL, WIDE, LANES], _NO_CODE, tl.int32)
    # Floats are faster, and a small window's few additions round little. A weight is negative unless it is mirrored.
    signed = tl.full([TALL, WIDE, LANES], 0, parts.dtype.element_ty if TALL * WIDE <= 64 else weights.dtype.element_ty)
    least: tl.constexpr = _TINY if signed.dtype.is_floating() else 0
    later = signed + least
    for step in tl.range((strip - 1) * STRIDE + ROWS, num_stages=1):
        new_code, new_signed = tl.full([1, WIDE, LANES], _NO_CODE, tl.int32), tl.full([1, WIDE, LANES], 0, later.dtype)
        new_later = new_signed + least
        for k in tl.static_range(COLUMNS * VIEWS):
            at, is_it = slot[None, None, :] + k % VIEWS * span, column == k
            its_code, weight = tl.load(codes + at + k // VIEWS), tl.load(weights + at + k // VIEWS).to(later.dtype)
            if later.dtype.is_floating():
                weight *= 1 / FULL
            later = tl.where(code == its_code, later + weight, later)
            new_later = tl.where((column < k) & (new_code == its_code), new_later + weight, new_later)
            new_code = tl.where(is_it, its_code, new_code)
            new_signed = tl.where(is_it, tl.where(its_code & _MIRRORED != 0, weight, -weight), new_signed)
        oldest = row == step % ROWS
        code, signed = tl.where(oldest, new_code, code), tl.where(oldest, new_signed, signed)
        later = tl.where(oldest, new_later, later)

        moved = step - (ROWS - 1)
        if (moved >= 0) & (moved % STRIDE == 0):
            out, is_mine = parts + (slot - (ROWS - 1) * width), moved >= skipped
            before, after, own = later, later + tl.abs(signed), signed
            if later.dtype.is_int():
                scale = tl.full([], 1 / FULL, parts.dtype.element_ty)
                before, after, own = before * scale + _TINY, after * scale + _TINY, own * scale
            mirrored = tl.maximum(own, 0)  # split over two cells, it has half the square and one more bit
            if OUTPUTS[0] >= 0:
                squares = (before + after) * tl.fma(mirrored, -0.5, tl.abs(own))
                tl.store(out, _sum_ring(tl.where(exists, squares, 0)), is_mine)
            if OUTPUTS[1] >= 0:
                logs = tl.fma(after, _log2(after), -tl.fma(before, _log2(before), mirrored))
                tl.store(out + span, _sum_ring(tl.where(exists, logs, 0)), is_mine)
            if OUTPUTS[2] >= 0:
                p = tl.where(exists & (own != 0), tl.where(own > 0, 0.5 * after, after), 0)
                largest = tl.max(tl.max(p, 1), 0)
                winner = tl.min(tl.min(tl.where(exists & (p == largest[None, None, :]), code, _NO_CODE), 1), 0)
                tl.store(out + 2 * span, largest, is_mine)
                tl.store(out + 3 * span, winner, is_mine)
        slot += width


@triton.jit
def _largest(parts: tl.tensor, span: tl.tensor, is_window: tl.tensor, CLASSES: tl.constexpr) -> tl.tuple:
    """Return max p over the classes and its code, the lowest one among equals."""
    largest, winner = tl.load(parts + 2 * span, is_window, other=0), tl.load(parts + 3 * span, is_window, other=0)
    for _ in tl.static_range(1, CLASSES):
        parts += 4 * span
        p, code = tl.load(parts + 2 * span, is_window, other=0), tl.load(parts + 3 * span, is_window, other=0)
        winner = tl.where((p > largest) | ((p == largest) & (code < winner)), code, winner)
        largest = tl.maximum(largest, p)
    return largest, winner


@kernel
def finish_histogram(
    parts: tl.tensor,
    counts: tl.tensor,
    maps: tl.tensor,
    size: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    margin: tl.tensor,
    span: tl.tensor,
    out_height: tl.tensor,
    out_width: tl.tensor,
    plane_step: tl.tensor,
    map_step: tl.tensor,
    OUTPUTS: tl.constexpr,
    CLASSES: tl.constexpr,
    VIEWS: tl.constexpr,
    ONE: tl.constexpr,
    FULL: tl.constexpr,
    SOFT: tl.constexpr,
    STRIDE: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Add up the classes, and scale them to the window's own number of pairs."""
    slot = tl.program_id(0) * LANES + tl.arange(0, LANES)
    is_window, place = find_windows(slot - margin, size, height, width, out_height, out_width, plane_step, STRIDE)
    filled = tl.load(counts + slot) * (VIEWS * ONE / FULL)
    parts, maps, map_step = parts + slot, maps + place, map_step.to(tl.int64)
    for summary in tl.static_range(2):
        if OUTPUTS[summary] >= 0:
            total = tl.load(parts + summary * span, is_window, other=0)
            for group in tl.static_range(1, CLASSES):
                total += tl.load(parts + (group * (4 if OUTPUTS[2] >= 0 else 2) + summary) * span, is_window, other=0)
            if summary == 0:
                value = divide(total, filled * filled)
            else:
                value = (_log2(filled) - total / filled) * _LN2
                value = tl.where(value > (0 if SOFT else _FLAT), value, 0)
            tl.store(maps + OUTPUTS[summary] * map_step, value, is_window)
    if OUTPUTS[2] >= 0:
        tl.store(maps + OUTPUTS[2] * map_step, divide(_largest(parts, span, is_window, CLASSES)[0], filled), is_window)


@kernel
def histogram_slopes(
    parts: tl.tensor,
    counts: tl.tensor,
    slopes: tl.tensor,
    maps: tl.tensor,
    size: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    margin: tl.tensor,
    span: tl.tensor,
    out_height: tl.tensor,
    out_width: tl.tensor,
    plane_step: tl.tensor,
    map_step: tl.tensor,
    OUTPUTS: tl.constexpr,
    CLASSES: tl.constexpr,
    VIEWS: tl.constexpr,
    STRIDE: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Write each window's factors of a bin's count, of its logarithm and of being the largest, and that bin's code.

    A pair's weights add up to 1, so terms that are equal for all bins are left out.
    """
    slot = tl.program_id(0) * LANES + tl.arange(0, LANES)
    is_window, place = find_windows(slot - margin, size, height, width, out_height, out_width, plane_step, STRIDE)
    inverse = 1 / (tl.load(counts + slot) * VIEWS)
    factors = 2 * inverse * inverse, -_LN2 * inverse, inverse
    for summary in tl.static_range(3):
        if OUTPUTS[summary] >= 0:
            upstream = tl.load(maps + map_step.to(tl.int64) * OUTPUTS[summary] + place, is_window, other=0)
            tl.store(slopes + summary * span + slot, upstream * factors[summary])
    if OUTPUTS[2] >= 0:
        tl.store(slopes + 3 * span + slot, _largest(parts + slot, span, is_window, CLASSES)[1])


@triton.jit
def _runs(leaving: tl.tensor, entering: tl.tensor, k: tl.tensor, AXIS: tl.constexpr) -> tl.tensor:
    """Return ``sum(leaving[k + 1:]) + sum(entering[:k + 1])`` for each k along an axis. ``leaving[0]`` is 0."""
    return tl.cumsum(entering + tl.where(k == 0, tl.sum(leaving, AXIS, keep_dims=True), -leaving), AXIS)


@kernel
def pull_entries(
    codes: tl.tensor,
    weights: tl.tensor,
    slopes: tl.tensor,
    pulls: tl.tensor,
    width: tl.tensor,
    margin: tl.tensor,
    span: tl.tensor,
    OUTPUTS: tl.constexpr,
    CLASSES: tl.constexpr,
    VIEWS: tl.constexpr,
    ONE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    TALL: tl.constexpr,
    WIDE: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Write the gradient by each entry's weight. A lane finds its bin's count in every window that holds its entry.

    Those windows cover four quarters round the entry, and running sums over the quarters give all their counts.
    """
    kind = tl.program_id(0) % (CLASSES * VIEWS)
    slot = margin + tl.program_id(0) // (CLASSES * VIEWS) * LANES + tl.arange(0, LANES)
    own = tl.load(codes + span.to(tl.int64) * kind + slot)[None, None, :]
    row, column = tl.arange(0, TALL)[:, None, None], tl.arange(0, WIDE)[None, :, None]
    exists, at = (row < ROWS) & (column < COLUMNS), slot[None, None, :]

    halves: tl.tuple = ()
    for down in tl.static_range(2):
        quarters: tl.tuple = ()
        for right in tl.static_range(2):
            wanted = exists & (row + down > 0) & (column + right > 0)
            lines, across = (row + (down - 1) * ROWS) * width, column + (right - 1) * COLUMNS
            held = tl.full([TALL, WIDE, LANES], 0, weights.dtype.element_ty)
            for view in tl.static_range(VIEWS):
                plane = span.to(tl.int64) * (kind // VIEWS * VIEWS + view)
                same = tl.load(codes + plane + at + lines + across, wanted) == own
                held += tl.where(wanted & same, tl.load(weights + plane + at + lines + across, wanted), 0)
            quarters += (held,)
        halves += (_runs(quarters[0], quarters[1], column, 1),)

    share = tl.where(own & _MIRRORED != 0, 0.5, 1.0).to(pulls.dtype.element_ty)
    count = tl.fma(_runs(halves[0], halves[1], row, 0).to(share.dtype), share * (1 / ONE), _LOG_FLOOR * VIEWS)
    slopes = slopes + at + (row - (ROWS - 1)) * width + (column - (COLUMNS - 1))
    pull = tl.full([TALL, WIDE, LANES], 0, share.dtype)
    if OUTPUTS[0] >= 0:
        pull = tl.load(slopes, exists) * count
    if OUTPUTS[1] >= 0:
        pull = tl.fma(tl.load(slopes + span, exists), _log2(count), pull)
    if OUTPUTS[2] >= 0:
        pull += tl.where(tl.load(slopes + 3 * span, exists) == own, tl.load(slopes + 2 * span, exists) * share, 0)
    tl.store(pulls + span.to(tl.int64) * kind + slot, tl.sum(tl.sum(tl.where(exists, pull, 0), 1), 0))


@kernel
def pull_histogram(
    first: tl.tensor,
    second: tl.tensor,
    table: tl.tensor,
    pulls: tl.tensor,
    grad_first: tl.tensor,
    grad_second: tl.tensor,
    to_own: tl.tensor,
    to_partner: tl.tensor,
    size: tl.tensor,
    levels: tl.tensor,
    margin: tl.tensor,
    span: tl.tensor,
    VIEWS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Pass the pulls on each pair's entries to its two levels."""
    pair = tl.program_id(0) * LANES + tl.arange(0, LANES)
    valid, cells, a, b = read_pairs(first, second, pair, to_own, to_partner, size, levels, True)
    by_cell: tl.tuple = ()
    for part in tl.static_range(3):
        pull = tl.full([LANES], 0, a.dtype)
        for view in tl.static_range(VIEWS):
            group = tl.load(table + (cells[part] * VIEWS + view)) & _CLASS
            pull += tl.load(pulls + ((group * VIEWS + view) * span + margin + pair), valid, other=0)
        by_cell += (pull,)
    own, partner = grad_first + (pair + to_own), grad_second + (pair + to_partner)
    pull_on_levels(own, partner, valid, a, b, by_cell[1] - by_cell[0], by_cell[2] - by_cell[0])
