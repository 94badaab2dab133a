"""The quantiser's steps after mixing the channels, and the padding, in one pass over memory.

``layer/quantizer.py`` defines them in plain torch. These give the same levels, bit for bit.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from glcmnet.kernels.cpu.compiling import inlined
from glcmnet.kernels.cpu.lanes import WIDE, Lanes, floor, maximum, minimum, rint, store, where, zeros
from glcmnet.kernels.cpu.memory import Pointer, allocate, gather, load_some, release, store_some
from glcmnet.kernels.cpu.tasks import Kernel, Packed
from glcmnet.kernels.statistics import INVALID, Binning

_TASK = 1 << 15
"""The pixels in a task, roughly."""


class Frame(NamedTuple):
    """How planes lie inside their padding. A line is one row of the padded planes."""

    depth: int
    height: int
    width: int
    front: int
    top: int
    left: int
    padded_depth: int
    padded_height: int
    padded_width: int
    lines: int
    lines_per_task: int


def forward(planes: Tensor, edges: Tensor | None, binning: Binning, padding: tuple[int, ...]) -> Tensor:
    """Return the padded levels of contiguous planes (N, planes, [depth,] height, width)."""
    settings, tasks, shape = _plan(planes.shape, binning, padding)
    levels = planes.new_empty(shape)
    _forward.run(tasks, settings, planes, edges, levels)
    return levels


def backward(
    grad: Tensor, planes: Tensor, edges: Tensor | None, binning: Binning, padding: tuple[int, ...]
) -> tuple[Tensor, Tensor | None]:
    """Return the gradients of the planes and the edges, given that of soft levels."""
    settings, tasks, _ = _plan(planes.shape, binning, padding)
    of_planes = torch.empty_like(planes)
    of_edges = torch.zeros(tasks, binning.levels + 1, dtype=torch.float64)
    _backward.run(tasks, settings, planes, edges, grad.contiguous(), of_planes, of_edges)
    return of_planes, None if edges is None else of_edges.sum(0).to(edges.dtype)


@lru_cache(maxsize=64)
def _plan(shape: tuple[int, ...], binning: Binning, padding: tuple[int, ...]) -> tuple[Packed, int, tuple[int, ...]]:
    """Return the frame with the binning, the number of tasks, and the shape of the padded planes."""
    (depth, height, width), (left, right, top, bottom, front, back) = (1, *shape[2:])[-3:], (*padding, 0, 0)[:6]
    padded = front + depth + back, top + height + bottom, left + width + right
    lines, per_task = shape[0] * shape[1] * math.prod(padded[:2]), -(-_TASK // padded[2])
    frame = Frame(depth, height, width, front, top, left, *padded, lines, per_task)
    return Packed((frame, binning)), -(-lines // per_task), (*shape[:2], *padded[5 - len(shape) :])


@inlined
def _source(frame: Frame, line: int) -> int:
    """Return where a line's pixels start in the planes, or −1 for a line of padding."""
    layer = line // frame.padded_height
    plane = layer // frame.padded_depth
    z, y = layer - plane * frame.padded_depth - frame.front, line - layer * frame.padded_height - frame.top
    inside = (z >= 0) & (z < frame.depth) & (y >= 0) & (y < frame.height)
    return ((plane * frame.depth + z) * frame.height + y) * frame.width if inside else -1


@inlined
def _position(values: Lanes, binning: Binning, edges: Pointer | None) -> tuple[Lanes, ...]:
    """Return the position, as the bin's number and the way across it where edges are learned, and the bin's width."""
    position = (values + binning.before) * binning.factor
    if binning.divisor != 1:
        position = position / binning.divisor
    position, index = minimum(maximum(position + binning.after, 0), binning.levels), zeros(values)
    if edges is None:
        return index, position, index + 1
    step = 128
    while step:
        if step < binning.levels:
            trial = minimum(index + step, binning.levels - 1)
            index = where(position >= gather(edges, trial), trial, index)
        step >>= 1
    lower = gather(edges, index)
    width = gather(edges + 1, index) - lower
    return index, (position - lower) / width, width


@inlined
def _ramp(position: Lanes, binning: Binning) -> tuple[Lanes, Lanes]:
    """Return the nearest inner edge, and how far the blend around it has come, from 0 to 1."""
    edge = minimum(maximum(rint(position), 1), binning.levels - 1)
    return edge, minimum(maximum((position - edge) / binning.softness + 0.5, 0), 1)


@Kernel
def _forward(number: int, job: Pointer) -> None:
    (frame, binning), planes, edges, levels = job[0]
    for line in range(number * frame.lines_per_task, min((number + 1) * frame.lines_per_task, frame.lines)):
        source, out = _source(frame, line), levels + line * frame.padded_width
        width, x = frame.width if source >= 0 else 0, 0
        while x < frame.padded_width:  # the padding on either side, and whatever those vectors reach
            store_some(out + x, zeros(out) + INVALID, frame.padded_width - x)
            x = x + WIDE if x + WIDE < frame.left else max(x + WIDE, frame.left + width)
        for x in range(0, width, WIDE):
            values = load_some(planes + source + x, width - x)
            index, across, _ = _position(values, binning, edges)
            if binning.softness:
                edge, ramp = _ramp(index + across, binning)
                level = edge - 1 + ramp * ramp * (3 - 2 * ramp)
            else:
                level = floor(minimum(index + across, binning.levels - 1))
            store_some(out + frame.left + x, where(values == values, level, INVALID), width - x)


@Kernel
def _backward(number: int, job: Pointer) -> None:
    (frame, binning), planes, edges, grad, of_planes, of_edges = job[0]
    own, lanes = of_edges + number * (binning.levels + 1), allocate(3 * WIDE, planes)
    for line in range(number * frame.lines_per_task, min((number + 1) * frame.lines_per_task, frame.lines)):
        source, upstream = _source(frame, line), grad + line * frame.padded_width + frame.left
        for x in range(0, frame.width if source >= 0 else 0, WIDE):
            values = load_some(planes + source + x, frame.width - x)
            index, across, width = _position(values, binning, edges)
            ramp = _ramp(index + across, binning)[1]
            slope = ramp * (1 - ramp) * (6 / binning.softness) / width
            pull = where(slope > 0, load_some(upstream + x, frame.width - x) * slope, 0)  # an invalid pixel's is 0
            store_some(of_planes + source + x, pull * (binning.factor / binning.divisor), frame.width - x)
            if edges is not None:
                store(lanes, 0, index)
                store(lanes, WIDE, pull * (1 - across))
                store(lanes, 2 * WIDE, pull * across)
                for lane in range(WIDE):
                    own[int(lanes[lane])] -= lanes[WIDE + lane]
                    own[int(lanes[lane]) + 1] -= lanes[2 * WIDE + lane]
    release((lanes,))
