"""Cut a batch into tiles, and run on them the Numba kernels that suit each statistic."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.histograms import fixed_point_scale, histogram_backward, histogram_forward
from glcmnet.kernels.cpu.matches import matches_backward, matches_forward
from glcmnet.kernels.cpu.moments import Summands, moments_backward, moments_forward
from glcmnet.kernels.cpu.pairs import BYTE, SPAN, Bins, Coding, Gradients, MapLayout, Planes, WindowTile
from glcmnet.kernels.cpu.ranks import MOST_ENTRIES, logarithms, sliding_ranks, window_ranks
from glcmnet.kernels.cpu.tasks import Kernel, Rows
from glcmnet.kernels.statistics import Geometry, Request
from glcmnet.kernels.tables import GROUP, MomentRecipe, histogram_outputs, summands_in_units, tabulate_moments

_EXACT_IN_FLOAT32 = 45**2
"""The pixels of the largest window whose squared counts, in halves and counted both ways, fit 24 bits."""
_MOST_MATCHED = 72
"""The most soft pairs in a window for which comparing them is faster than a histogram."""
_CODINGS = {
    "joint": Coding(float(BYTE), 1.0, 0.0),
    "i": Coding(1.0, 0.0, 0.0),
    "j": Coding(0.0, 1.0, 0.0),
    "sum": Coding(1.0, 1.0, 0.0),
    "difference": Coding(0.0, 0.0, 1.0),
}

_Step = tuple[Kernel, int, tuple[Any, ...]]
"""A kernel, one of the statistics that it computes, and its own arguments."""


def forward(first: Tensor, second: Tensor, request: Request, geometry: Geometry) -> Tensor:
    """Return statistics (planes, offsets, statistics, [slices,] rows, columns) of padded planes of levels."""
    out = first.new_empty(geometry.result_shape(first.shape, request))
    write(first, second, request, geometry, out.unbind(2))
    return out


def write(first: Tensor, second: Tensor, request: Request, geometry: Geometry, maps: Sequence[Tensor]) -> None:
    """Write each statistic to a map (planes, offsets, [slices,] rows, columns) of its own, whose rows are contiguous.

    All means and moments must have one type, and so must the summaries of each histogram.
    """
    tiles, layouts = _cut(first.shape, geometry, request.soft), _layouts(maps)
    first, second, tile_count = first.contiguous(), second.contiguous(), math.prod(tiles.shape[:-1])
    for kernel, statistic, arguments in _forward_steps(request, geometry, tuple([each.dtype for each in maps])):
        planes = Planes(Rows(tiles, WindowTile), first, second, request.levels, layouts, maps[statistic])
        kernel.run(tile_count, planes, *arguments)


def backward(
    grad: Tensor, first: Tensor, second: Tensor, request: Request, geometry: Geometry
) -> tuple[Tensor, Tensor]:
    """Return the gradients of ``first`` and ``second``, given that of ``forward``'s result."""
    return pull(first, second, request, geometry, grad.contiguous().unbind(2))


def pull(
    first: Tensor, second: Tensor, request: Request, geometry: Geometry, maps: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """Return the gradients of ``first`` and ``second``, given those of the maps that ``write`` filled."""
    tiles, layouts = _cut(first.shape, geometry, request.soft), _layouts(maps)
    first, second = first.contiguous(), second.contiguous()
    if geometry.volume_window:
        # A volume comes in thin blocks whose tiles all overlap, so each offset adds to gradients of its own.
        sums, rounds = first.new_zeros(2, len(geometry.offsets), *first.shape), [np.moveaxis(tiles, -2, 0)]
        grads, together = Gradients(sums[0], sums[1], first.numel()), math.prod(tiles.shape[1:4])
    else:
        # Neighbouring tiles add to the same pixels, so they run in different rounds.
        rounds = [tiles[:, :, down::2, across::2] for down, across in np.ndindex(2, 2)]
        grads, together = Gradients(torch.zeros_like(first), torch.zeros_like(first), 0), len(geometry.offsets)
    for apart in (np.ascontiguousarray(part) for part in rounds if part.size):
        for kernel, statistic, arguments in _backward_steps(request, geometry, tuple([each.dtype for each in maps])):
            planes = Planes(Rows(apart, WindowTile), first, second, request.levels, layouts, maps[statistic])
            kernel.run(math.prod(apart.shape[:-1]), planes, *arguments, grads, together=together)
    return (grads.first.sum(0), grads.second.sum(0)) if geometry.volume_window else grads[:2]


def _layouts(maps: Sequence[Tensor]) -> Rows:
    # A picture's tiles all lie in slice 0, so any step serves for its slices.
    steps = [(each.data_ptr(), *each.stride()[:3], each.stride(-2)) for each in maps]
    return Rows(np.array(steps, np.int64), MapLayout)


@lru_cache(maxsize=64)
def _forward_steps(request: Request, geometry: Geometry, dtypes: tuple[torch.dtype, ...]) -> list[_Step]:
    steps: list[_Step] = []
    pixels, pairs = math.prod(geometry.sides), _most_pairs(geometry)

    def is_narrow(dtype: torch.dtype) -> bool:
        return dtype == torch.float32 and not request.soft and pixels <= _EXACT_IN_FLOAT32

    if len(recipes := tabulate_moments(request)[1]):
        statistic = MomentRecipe(*recipes[0]).output
        steps.append(
            (moments_forward, statistic, (_summands(request, pixels if is_narrow(dtypes[statistic]) else None),))
        )
    for statistic, bins in _histograms(request).items():
        dtype, entries = dtypes[statistic], pairs * bins.views
        if not request.soft and entries <= MOST_ENTRIES and _has_spare_code(bins, request, geometry):
            kernel = sliding_ranks if geometry.stride == 1 and bins.maximum < 0 else window_ranks
            steps.append((kernel, statistic, (bins, logarithms(dtype == torch.float64, entries))))
        elif request.soft and _can_match(bins, pairs, dtype):
            steps.append((matches_forward, statistic, (bins,)))
        else:
            scale = fixed_point_scale(entries, 8 * dtype.itemsize)
            types = np.empty(0, np.float32 if is_narrow(dtype) else np.float64), np.empty(0, f"i{dtype.itemsize}")
            steps.append((histogram_forward, statistic, (bins, 3 if request.soft else 1, scale, *types)))
    return steps


@lru_cache(maxsize=64)
def _backward_steps(request: Request, geometry: Geometry, dtypes: tuple[torch.dtype, ...]) -> list[_Step]:
    steps: list[_Step] = []
    if len(recipes := tabulate_moments(request)[1]):
        steps.append((moments_backward, MomentRecipe(*recipes[0]).output, (_summands(request, None),)))
    for statistic, bins in _histograms(request).items():
        matched = _can_match(bins, _most_pairs(geometry), dtypes[statistic])
        steps.append((matches_backward if matched else histogram_backward, statistic, (bins,)))
    return steps


def _most_pairs(geometry: Geometry) -> int:
    return int((np.array(geometry.sides) - np.abs(geometry.offsets)).prod(1).max())


def _has_spare_code(bins: Bins, request: Request, geometry: Geometry) -> bool:
    """Return whether every tile leaves a 16-bit code unused, to stand for missing pairs."""
    small_tiles = not geometry.volume_window and geometry.window < 16 and geometry.stride <= 8
    return small_tiles or request.levels < BYTE or bins.coding != _CODINGS["joint"]


def _can_match(bins: Bins, pairs: int, dtype: torch.dtype) -> bool:
    in_three_classes = bins.coding.own > 0 and bins.coding.partner > 0
    return in_three_classes and bins.maximum < 0 and pairs <= _MOST_MATCHED and dtype == torch.float32


def _summands(request: Request, narrow_pixels: int | None) -> Summands:
    (tables, units), recipes, levels = (
        summands_in_units(request, narrow_pixels),
        tabulate_moments(request)[1],
        request.levels,
    )
    # Symmetric tables equal their transposes: using one triangle, min·L + max, halves the cache they need.
    factors = ((levels + 1) / 2, (levels + 1) / 2, (1 - levels) / 2) if request.symmetric else (levels, 1, 0)
    coding = Coding(*(float(GROUP * factor) for factor in factors))
    rows = Rows(recipes, MomentRecipe)
    return Summands(tables, len(tables), tables[0].size, units, coding, rows, len(recipes), request.soft or None)


def _histograms(request: Request) -> dict[int, Bins]:
    """Return each histogram, under the number of one of its statistics."""
    found = {}
    for index, outputs in histogram_outputs(request).items():
        if request.symmetric and index == "joint":  # the lower level in the upper byte, and then the gap
            bins = Bins(Coding(BYTE / 2, BYTE / 2, 1 - BYTE / 2), 1, BYTE - 1, **outputs)
        else:
            bins = Bins(_CODINGS[index], 1 + (request.symmetric and index in ("i", "j")), 0, **outputs)
        found[max(outputs.values())] = bins
    return found


@lru_cache(maxsize=64)
def _cut(shape: tuple[int, ...], geometry: Geometry, soft: bool) -> Array:
    """Return the fields of every ``WindowTile``: (planes, slices, down, across, offsets, fields)."""
    # A picture is a volume of one slice.
    planes, stride, (depth, height, width) = shape[0], geometry.stride, (1, *shape[1:])[-3:]
    out_depth, out_height, out_width = (1, *(geometry.windows(size, k) for k, size in enumerate(shape[1:])))[-3:]
    thick, high, wide = (1, *geometry.sides)[-3:]
    offsets = np.array([(0, *offset)[-3:] for offset in geometry.offsets])
    # A tile's entries should stay in the cache, and a soft pair's take nine times the room.
    side = max(32, (SPAN // 2 if soft and stride == 1 else SPAN) // stride // 32 * 32)
    # Taller tiles repay the start-up of a large window; equal ones share out evenly.
    bands = -(-out_height // max(1, (128 if high < 16 else 256) // stride))
    tall = -(-out_height // bands)
    plane, z, y, x, offset = np.ix_(
        range(planes), range(out_depth), range(0, out_height, tall), range(0, out_width, side), range(len(offsets))
    )
    deeper, down, right = offsets.T[:, offset]
    tile_height: Any = np.minimum(tall, out_height - y)
    tile_width: Any = np.minimum(side, out_width - x)
    first_slice = plane * depth + z * stride + np.maximum(-deeper, 0)
    first = (first_slice * height + y * stride + np.maximum(-down, 0)) * width + x * stride + np.maximum(-right, 0)
    fields = WindowTile(
        height=tile_height,
        width=tile_width,
        stride=stride,
        box_rows=high - abs(down),
        box_columns=wide - abs(right),
        slices=thick - abs(deeper),
        rows=(tile_height - 1) * stride + high - abs(down),
        columns=(tile_width - 1) * stride + wide - abs(right),
        first=first,
        second=first + (deeper * height + down) * width + right,
        pitch=width,
        slice_pitch=height * width,
        plane=plane,
        offset=offset,
        z=z,
        y=y,
        x=x,
    )
    return np.stack(np.broadcast_arrays(*fields), axis=-1).astype(np.int64)
