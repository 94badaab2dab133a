"""Means and central moments, from window sums of tables.

Sums are integers wherever the tables allow it. They are then exact, so a variance loses nothing to cancellation,
and no float64 is needed.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from glcmnet.kernels.gpu.plans import Summands
from glcmnet.kernels.gpu.slots import (
    Slots,
    divide,
    find_windows,
    kernel,
    power_of_two,
    pull_on_levels,
    read_pairs,
    weigh,
)
from glcmnet.kernels.tables import MomentRecipe

# Triton 3.6 loses the names of a constant tuple's fields.
_OUTPUT, _ORDER, _FIRST, _SECOND, _THIRD, _FOURTH, _IS_VARIANCE = map(tl.constexpr, range(len(MomentRecipe._fields)))
_BAND = 8
"""Rows that one lane sums, which share most of what it reads."""


def forward(slots: Slots, summands: Summands) -> Tensor:
    """Write the means and moments to the maps, and return each window's number of pairs."""
    counts, sums = slots.scratch(1), _column_sums(slots, summands, len(summands.units))
    slots.launch(finish_moments, slots.span, sums=sums, counts=counts, **summands.settings)
    return counts


def backward(slots: Slots, summands: Summands, grads: dict[str, Tensor]) -> Tensor:
    """Add the gradients of the means and moments to ``grads``, and return each window's number of pairs."""
    fields = len(summands.units)
    counts, sums = slots.scratch(1), _column_sums(slots, summands, summands.curved)
    slopes = slots.scratch(fields - 1, torch.float64 if sums.is_floating_point() else torch.float32)
    slots.launch(moment_slopes, slots.span, sums=sums, counts=counts, slopes=slopes, **summands.settings)
    if fields > 1:
        spread = _sum_down(slots, slopes)
        slots.launch(pull_moments, slots.size, power_of_two(fields), spread=spread, **grads, **summands.settings)
    return counts


def _column_sums(slots: Slots, summands: Summands, fields: int) -> Tensor:
    values, block = slots.scratch(fields, summands.sum_type), power_of_two(fields)
    slots.launch(tabulate_pairs, slots.span, block, values=values, FIELDS=fields, BLOCK=block, **summands.settings)
    return _sum_down(slots, values)


def _sum_down(slots: Slots, values: Tensor) -> Tensor:
    sums, width = torch.empty_like(values), slots.settings["width"]
    count = -(-slots.span // (_BAND * width)) * width
    slots.launch(sum_down, count, 1, len(values), values=values, sums=sums, fields=len(values), BAND=_BAND)
    return sums


@kernel
def tabulate_pairs(
    first: tl.tensor,
    second: tl.tensor,
    table: tl.tensor,
    values: tl.tensor,
    to_own: tl.tensor,
    to_partner: tl.tensor,
    size: tl.tensor,
    levels: tl.tensor,
    margin: tl.tensor,
    span: tl.tensor,
    FIELDS: tl.constexpr,
    BLOCK: tl.constexpr,
    PITCH: tl.constexpr,
    ONE: tl.constexpr,
    SOFT: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Write each pair's value of the first ``FIELDS`` summands, a plane for each."""
    slot, field = tl.program_id(0) * LANES + tl.arange(0, LANES), tl.arange(0, BLOCK)[:, None]
    _, cells, a, b = read_pairs(first, second, slot - margin, to_own, to_partner, size, levels, SOFT)
    lower = tl.load(table + (cells[0] * PITCH + field))
    value = lower.to(values.dtype.element_ty)
    if SOFT:
        weights = weigh(a, b, ONE, lower.dtype)
        value *= ONE
        for part in tl.static_range(1, 3):
            rise = tl.load(table + (cells[part] * PITCH + field)) - lower
            value += rise.to(value.dtype) * weights[part].to(value.dtype)
    tl.store(values + field.to(tl.int64) * span + slot, value, field < FIELDS)


@kernel
def sum_down(
    values: tl.tensor,
    sums: tl.tensor,
    fields: tl.tensor,
    width: tl.tensor,
    span: tl.tensor,
    ROWS: tl.constexpr,
    BAND: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Add to each slot the ``ROWS`` − 1 slots below it."""
    start, lane = (
        (tl.program_id(0) % fields).to(tl.int64) * span,
        tl.program_id(0) // fields * LANES + tl.arange(0, LANES),
    )
    values, sums, top = values + start, sums + start, lane + lane // width * (BAND - 1) * width
    column: tl.tuple = ()
    for row in tl.static_range(BAND + ROWS - 1):
        slot = top + row * width
        column += (tl.load(values + slot, slot < span, other=0),)
    for row in tl.static_range(BAND):
        slot, total = top + row * width, column[row]
        for below in tl.static_range(1, ROWS):
            total += column[row + below]
        tl.store(sums + slot, total, slot < span)


@triton.jit
def _sum_across(
    sums: tl.tensor, span: tl.tensor, is_window: tl.tensor, FIELDS: tl.constexpr, COLUMNS: tl.constexpr
) -> tl.tuple:
    """Return each summand's window sums, given its sums down columns."""
    totals: tl.tuple = ()
    for _ in tl.static_range(FIELDS):
        total = tl.load(sums, is_window, other=0)
        for column in tl.static_range(1, COLUMNS):
            total += tl.load(sums + column, is_window, other=0)
        totals += (total,)
        sums += span
    return totals


@triton.jit
def _covariance(whole: tl.tensor, x: tl.tensor, y: tl.tensor, xy: tl.tensor, real: tl.tensor) -> tl.tensor:
    """``whole`` is the sum of 1, and ``real`` the same as a float. Whole levels come off first, which is exact."""
    near_x, near_y = (x.to(real.dtype) / real + 0.5).to(tl.int32), (y.to(real.dtype) / real + 0.5).to(tl.int32)
    rest_x, rest_y = x - near_x * whole, y - near_y * whole
    rest = (xy - near_y * x - near_x * rest_y).to(real.dtype)
    return rest / real - (rest_x.to(real.dtype) / real) * (rest_y.to(real.dtype) / real)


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
def _central(count: tl.tensor, s1: tl.tensor, s2: tl.tensor, s3: tl.tensor, s4: tl.tensor, real: tl.tensor) -> tl.tuple:
    """Return the second, third and fourth central moments, from float64 sums."""
    s1, s2, s3, s4 = _shifted(count, s1, s2, s3, s4, tl.floor(s1 / real + 0.5))
    s1, s2, s3, s4 = _shifted(count, s1, s2, s3, s4, s1 / real)
    return s2 / real, s3 / real, s4 / real


@kernel
def finish_moments(
    sums: tl.tensor,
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
    RECIPES: tl.constexpr,
    UNITS: tl.constexpr,
    PAIR: tl.constexpr,
    COLUMNS: tl.constexpr,
    STRIDE: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    slot = tl.program_id(0) * LANES + tl.arange(0, LANES)
    is_window, place = find_windows(slot - margin, size, height, width, out_height, out_width, plane_step, STRIDE)
    totals = _sum_across(sums + slot, span, is_window, len(UNITS), COLUMNS)
    real = tl.maximum(totals[0], PAIR).to(tl.float64 if totals[0].dtype.is_fp64() else tl.float32)
    tl.store(counts + slot, real * (1 / PAIR))
    for number in tl.static_range(len(RECIPES)):
        x, y, xy = totals[RECIPES[number][_FIRST]], totals[RECIPES[number][_SECOND]], totals[RECIPES[number][_THIRD]]
        if RECIPES[number][_ORDER] == 1:
            value = divide(x.to(real.dtype), real) * UNITS[RECIPES[number][_FIRST]]
        elif RECIPES[number][_ORDER] == 2:
            value = _covariance(totals[0], x, y, xy, real)
            if RECIPES[number][_IS_VARIANCE]:  # which rounding must not make negative
                value = tl.maximum(value, 0)
        else:
            value = _central(totals[0], x, y, xy, totals[RECIPES[number][_FOURTH]], real)[RECIPES[number][_ORDER] - 2]
        tl.store(maps + map_step.to(tl.int64) * RECIPES[number][_OUTPUT] + place, value, is_window)


@kernel
def moment_slopes(
    sums: tl.tensor,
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
    RECIPES: tl.constexpr,
    UNITS: tl.constexpr,
    CURVED: tl.constexpr,
    PAIR: tl.constexpr,
    COLUMNS: tl.constexpr,
    STRIDE: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Write the gradient by each window's sum of each summand but the first. It is 0 where there is no window."""
    slot = tl.program_id(0) * LANES + tl.arange(0, LANES)
    is_window, place = find_windows(slot - margin, size, height, width, out_height, out_width, plane_step, STRIDE)
    totals = _sum_across(sums + slot, span, is_window, CURVED, COLUMNS)
    real = tl.maximum(totals[0], PAIR).to(slopes.dtype.element_ty)
    tl.store(counts + slot, real * (1 / PAIR))

    # For each recipe, the derivatives by the means of its summands.
    terms: tl.tuple = ()
    for number in tl.static_range(len(RECIPES)):
        upstream = tl.load(maps + map_step.to(tl.int64) * RECIPES[number][_OUTPUT] + place, is_window, other=0)
        if RECIPES[number][_ORDER] == 1:
            terms += ((upstream,),)
        else:
            x, y = totals[RECIPES[number][_FIRST]], totals[RECIPES[number][_SECOND]]
            mean = x.to(real.dtype) / real
            if RECIPES[number][_ORDER] == 2:
                terms += ((-upstream * (y.to(real.dtype) / real), -upstream * mean, upstream),)
            else:
                square, central = mean * mean, _central(totals[0], x, y, totals[RECIPES[number][_THIRD]], x, real)
                if RECIPES[number][_ORDER] == 3:
                    terms += ((upstream * 3 * (square - central[0]), upstream * -3 * mean, upstream),)
                else:
                    by_x = upstream * -4 * (square * mean + central[1])
                    terms += ((by_x, upstream * 6 * square, upstream * -4 * mean, upstream),)

    slopes, inverse = slopes + slot, 1 / real
    for field in tl.static_range(1, len(UNITS)):
        slope = tl.full([LANES], 0, real.dtype)
        for number in tl.static_range(len(RECIPES)):
            for term in tl.static_range(len(terms[number])):
                if RECIPES[number][_FIRST + term] == field:
                    slope += terms[number][term]
        tl.store(slopes, slope * inverse * UNITS[field])
        slopes += span


@kernel
def pull_moments(
    first: tl.tensor,
    second: tl.tensor,
    table: tl.tensor,
    spread: tl.tensor,
    grad_first: tl.tensor,
    grad_second: tl.tensor,
    to_own: tl.tensor,
    to_partner: tl.tensor,
    size: tl.tensor,
    levels: tl.tensor,
    width: tl.tensor,
    margin: tl.tensor,
    span: tl.tensor,
    UNITS: tl.constexpr,
    PITCH: tl.constexpr,
    ONE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Gather the slopes of the windows that hold each pair. ``spread`` has them summed down the columns."""
    pair, field = tl.program_id(0) * LANES + tl.arange(0, LANES), tl.arange(0, PITCH)[:, None]
    valid, cells, a, b = read_pairs(first, second, pair, to_own, to_partner, size, levels, True)
    spread += (field - 1).to(tl.int64) * span + (pair + (margin - (ROWS - 1) * width))
    is_field = (field > 0) & (field < len(UNITS))
    slope = tl.load(spread, is_field, other=0)
    for column in tl.static_range(1, COLUMNS):
        slope += tl.load(spread - column, is_field, other=0)
    lower = tl.load(table + (cells[0] * PITCH + field))
    mixed = tl.sum(slope * (tl.load(table + (cells[1] * PITCH + field)) - lower), 0) * ONE
    upper = tl.sum(slope * (tl.load(table + (cells[2] * PITCH + field)) - lower), 0) * ONE
    pull_on_levels(grad_first + (pair + to_own), grad_second + (pair + to_partner), valid, a, b, mixed, upper)
