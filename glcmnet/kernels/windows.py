"""Listing, summing and counting over sliding windows, in plain torch.

Tensors are (entries, planes, …). A window is a box over the last axes. Slices export at any size, and ``vmap`` has
a rule for their gradient. Neither holds for ``unfold``.
"""

import math
from collections.abc import Callable
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from glcmnet.kernels.transforms import under_transform


class Windows(NamedTuple):
    """Every box of these ``sides`` that fits whole. Without sides, each position is a window of its own."""

    sides: tuple[int, ...] = ()
    stride: int = 1

    @property
    def size(self) -> int:
        return math.prod(self.sides)

    @property
    def axes(self) -> range:
        return range(-len(self.sides), 0)

    def suit_matching(self, soft: bool) -> bool:
        """Return whether ``matches`` is quicker than sorting each window's entries, in as little memory."""
        neighbours, skipped = math.prod([2 * side - 1 for side in self.sides]), self.stride ** len(self.sides)
        return bool(self.sides) and neighbours <= (1024 if soft else 4096) and skipped <= (4 if soft else 9)

    def along(self, values: Tensor, axis: int) -> list[Tensor]:
        """Return what each place of the windows holds, along one axis."""
        side = self.sides[axis]
        return [_cut(values, axis, place, side - 1 - place, self.stride) for place in range(side)]

    def listed(self, values: Tensor) -> Tensor:
        """List each window's entries along the first axis."""
        for axis in reversed(self.axes):
            values = torch.cat(self.along(values, axis))
        return values

    def listed_last(self, values: Tensor) -> Tensor:
        """List each window's entries along the last axis, in some order, which suits sorting."""
        if torch.compiler.is_exporting() or under_transform():
            return self.listed(values).movedim(0, -1)
        values = values.movedim(0, -1)
        for axis in self.axes:
            values = values.unfold(axis - 1, self.sides[axis], self.stride).flatten(-2)
        return values

    def summed(self, values: Tensor) -> Tensor:
        """Add up each window's values. The axes before the window's stay as they are."""
        for axis in self.axes:
            values = _sum_runs(values, axis, self.sides[axis], self.stride)
        return values

    def matches(self, codes: Tensor, weights: Tensor | None) -> Tensor:
        """Return, as ``listed`` would, the weight in each window of the entries that have an entry's code.

        Codes are (1, planes, …), and each weighs 1 without ``weights``. An entry is compared once with every
        neighbour that it can share a window with, and all its windows take their counts from those comparisons.
        """
        others, their_weights = self._neighbours(codes), None if weights is None else self._neighbours(weights)
        # onnxruntime is several times as quick with bytes. They leave room to double a count.
        in_bytes = weights is None and 2 * self.size < 256 and torch.compiler.is_exporting()

        def matched(distance: int) -> Tensor:
            equal = _equal(others[distance], codes, torch.uint8 if in_bytes else codes.dtype)
            return equal if their_weights is None else equal * their_weights[distance]

        counts = self._runs(matched, -1)
        for axis in reversed(self.axes[:-1]):
            counts = self._runs(counts.unflatten(0, (-1, 2 * self.sides[axis] - 1)).unbind(1).__getitem__, axis)
        return counts

    def _neighbours(self, values: Tensor) -> list[Tensor]:
        """Return a tensor for each distance along the last axis, which lists the distances along the others."""
        around = Windows(tuple(2 * side - 1 for side in self.sides))
        values = pad(values, [side - 1 for side in self.sides[::-1] for _ in range(2)])  # no window reaches this
        for axis in reversed(self.axes[:-1]):
            values = torch.cat(around.along(values, axis))
        return around.along(values, -1)

    def _runs(self, matched: Callable[[int], Tensor], axis: int) -> Tensor:
        """Given the matches at each distance along an axis, list those of each place of the windows."""
        side = self.sides[axis]
        before = list(accumulate(matched(distance) for distance in reversed(range(side))))
        after = list(accumulate(matched(distance) for distance in range(side, 2 * side - 1)))
        runs = [earlier + after.pop() if after else earlier for earlier in before]
        return torch.cat([_cut(run, axis, place, side - 1 - place, self.stride) for place, run in enumerate(runs)])


def _cut(values: Tensor, axis: int, before: int, after: int, stride: int = 1) -> Tensor:
    return values[..., slice(before, -after or None, stride), *[slice(None)] * (-axis - 1)]


def _sum_runs(values: Tensor, axis: int, length: int, stride: int) -> Tensor:
    """Add up runs of ``length`` from those of 1, 2, 4, …, which takes few additions and no subtraction."""
    parts, done = [], 0
    for run in [1 << bit for bit in range(length.bit_length())]:
        if run > 1:
            values = _cut(values, axis, 0, run // 2) + _cut(values, axis, run // 2, 0)
        if length & run:
            parts.append(_cut(values, axis, done, length - done - run, stride))
            done += run
    return reduce(torch.add, parts)


def _equal(codes: Tensor, others: Tensor, dtype: torch.dtype) -> Tensor:
    """Return 1 or 0."""
    if torch.compiler.is_compiling() or under_transform():
        return (codes == others).to(dtype)
    return torch.eq(codes, others, out=codes.new_empty(codes.shape, dtype=dtype))  # five times as fast as booleans
