"""Cut a batch into tiles, and run on them the Numba kernels that suit each statistic."""

import math
from array import array
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.kernels.cpu import histograms, matches, moments, ranks
from glcmnet.kernels.cpu.lanes import WIDE
from glcmnet.kernels.cpu.pairs import BYTE, Bins, Coding, Gradients, MapLayout, Planes, WindowTile
from glcmnet.kernels.cpu.tasks import Kernel, Packed, Rows
from glcmnet.kernels.statistics import Geometry, Index, Request
from glcmnet.kernels.tables import GROUP, MomentRecipe, histogram_outputs, summands_in_units, tabulate_moments

_EXACT_IN_FLOAT32 = 45**2
"""The pixels of the largest window whose squared counts, in halves and counted both ways, fit 24 bits."""
_MOST_MATCHED = 49
"""The most soft pairs in a window for which comparing them is faster than a histogram."""


class _Step(NamedTuple):
    kernel: Kernel
    statistic: int
    """One of those that it computes."""
    span: int
    """The width in pixels of the tiles that it works best on."""
    arguments: Packed


def forward(first: Tensor, second: Tensor, request: Request, geometry: Geometry) -> Tensor:
    """Return statistics (planes, offsets, statistics, [slices,] rows, columns) of padded planes of levels."""
    out = first.new_empty(geometry.result_shape(first.shape, request))
    write(first, second, request, geometry, out.unbind(2))
    return out


def backward(
    grad: Tensor, first: Tensor, second: Tensor, request: Request, geometry: Geometry
) -> tuple[Tensor, Tensor]:
    """Return the gradients of ``first`` and ``second``, given that of ``forward``'s result."""
    return pull(first, second, request, geometry, grad.contiguous().unbind(2))


def write(first: Tensor, second: Tensor, request: Request, geometry: Geometry, maps: Sequence[Tensor]) -> None:
    """Write each statistic to a map (planes, offsets, [slices,] rows, columns) of its own, whose rows are contiguous.

    All means and moments must have one type, and so must the summaries of each histogram.
    """
    _run(first, second, request, geometry, maps, None)


def pull(
    first: Tensor, second: Tensor, request: Request, geometry: Geometry, maps: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """Return the gradients of ``first`` and ``second``, given those of the maps that ``write`` filled."""
    if not geometry.volume_window:
        own, partner = first.new_zeros(first.shape), first.new_zeros(first.shape)
        _run(first, second, request, geometry, maps, Gradients(own, partner, 0))
        return own, partner
    # A volume comes in thin blocks whose tiles all overlap, so each offset adds to gradients of its own.
    own, partner = first.new_zeros(2, len(geometry.offsets), *first.shape)
    _run(first, second, request, geometry, maps, Gradients(own, partner, first.numel()))
    return own.sum(0), partner.sum(0)


def _run(
    first: Tensor, second: Tensor, request: Request, geometry: Geometry, maps: Sequence[Tensor], grads: Gradients | None
) -> None:
    first, second, pulls, fields = first.contiguous(), second.contiguous(), grads is not None, array("q")
    for each in maps:
        steps = each.stride()  # a picture's tiles all lie in slice 0, so any step serves for its slices
        fields.extend((each.data_ptr(), *steps[:3], steps[-2]))
    for kernel, statistic, span, arguments in _steps(request, geometry, tuple([each.dtype for each in maps]), pulls):
        for tiles, count, together in _rounds(first.shape, geometry, span, torch.get_num_threads(), pulls):
            planes = Planes(tiles, first, second, request.levels, Rows(fields, MapLayout), maps[statistic])
            kernel.run(count, planes, arguments, grads, together=together)


@lru_cache(maxsize=64)
def _steps(request: Request, geometry: Geometry, dtypes: tuple[torch.dtype, ...], pulls: bool) -> list[_Step]:
    """Choose the kernels of the forward pass, or with ``pulls`` those of the backward pass."""
    steps, pixels, pairs = [], math.prod(geometry.sides), _most_pairs(geometry)
    # A tile's entries should stay in the cache, and a soft pair's take nine times the room.
    span = moments.SPAN // 2 if request.soft and geometry.stride == 1 else moments.SPAN

    def is_narrow(statistic: int) -> bool:
        return dtypes[statistic] == torch.float32 and not request.soft and pixels <= _EXACT_IN_FLOAT32

    if len(recipes := tabulate_moments(request)[1]):
        statistic = MomentRecipe(*recipes[0]).output
        summands = Packed(_summands(request, pixels if is_narrow(statistic) else None))
        steps.append(_Step(moments.backward if pulls else moments.forward, statistic, span, summands))
    for index, outputs in histogram_outputs(request).items():
        bins, statistic = _bins(index, outputs, request, BYTE), max(outputs.values())
        dtype, entries = dtypes[statistic], pairs * bins.views
        if not request.soft and entries <= ranks.MOST_ENTRIES and _has_spare_code(bins, request, geometry):
            logs = ranks.logarithms(dtype == torch.float64, entries)
            wide = ranks.SPAN // 2 if _uses_every_code(bins, request) else ranks.SPAN
            if geometry.stride > 1 or bins.maximum >= 0:
                steps.append(_Step(ranks.by_window, statistic, wide, Packed((bins, logs))))
            elif _fits_a_byte(index, request):
                small = _bins(index, outputs, request, 16), logs, np.empty(0, np.int8), 64
                steps.append(_Step(ranks.sliding, statistic, wide, Packed(small)))
            else:
                steps.append(_Step(ranks.sliding, statistic, wide, Packed((bins, logs, np.empty(0, np.int16), 32))))
        elif (
            request.soft
            and _can_match(bins, pairs, dtype)
            and (WIDE == 16 or request.levels > 64 or geometry.stride > 1)
        ):
            # With AVX2's narrower vectors, a histogram of few levels is faster.
            steps.append(_Step(matches.backward if pulls else matches.forward, statistic, span, Packed(bins)))
        elif pulls:
            steps.append(_Step(histograms.backward, statistic, span, Packed(bins)))
        else:
            scale = histograms.fixed_point_scale(entries, 8 * dtype.itemsize)
            types = np.empty(0, np.float32 if is_narrow(statistic) else np.float64), np.empty(0, f"i{dtype.itemsize}")
            steps.append(
                _Step(histograms.forward, statistic, span, Packed((bins, 1 + 2 * request.soft, scale, *types)))
            )
    return steps


def _bins(index: Index, outputs: dict[str, int], request: Request, base: int) -> Bins:
    """Describe a histogram. The joint one's codes have two digits of this base."""
    if request.symmetric and index == "joint":  # the lower level, and then the gap
        return Bins(Coding(base / 2, base / 2, 1 - base / 2), 1, base - 1, **outputs)
    factors = {"joint": (base, 1, 0), "i": (1, 0, 0), "j": (0, 1, 0), "sum": (1, 1, 0), "difference": (0, 0, 1)}
    return Bins(Coding(*map(float, factors[index])), 1 + (request.symmetric and index in ("i", "j")), 0, **outputs)


def _fits_a_byte(index: Index, request: Request) -> bool:
    """Return whether all codes, a joint histogram's in base 16, are below 255."""
    return request.levels <= {"joint": 15 + request.symmetric, "sum": 128}.get(index, 255)


def _most_pairs(geometry: Geometry) -> int:
    return int((np.array(geometry.sides) - np.abs(geometry.offsets)).prod(1).max())


def _has_spare_code(bins: Bins, request: Request, geometry: Geometry) -> bool:
    """Return whether every tile leaves a 16-bit code unused, to stand for missing pairs."""
    small_tiles = not geometry.volume_window and geometry.window < 16 and geometry.stride <= 8
    return small_tiles or not _uses_every_code(bins, request)


def _uses_every_code(bins: Bins, request: Request) -> bool:
    return request.levels == bins.coding.own == BYTE


def _can_match(bins: Bins, pairs: int, dtype: torch.dtype) -> bool:
    in_three_classes = bins.coding.own > 0 and bins.coding.partner > 0
    return in_three_classes and bins.maximum < 0 and pairs <= _MOST_MATCHED and dtype == torch.float32


def _summands(request: Request, narrow_pixels: int | None) -> moments.Summands:
    (tables, units), recipes, levels = (
        summands_in_units(request, narrow_pixels),
        tabulate_moments(request)[1],
        request.levels,
    )
    # Symmetric tables equal their transposes: using one triangle, min·L + max, halves the cache they need.
    factors = ((levels + 1) / 2, (levels + 1) / 2, (1 - levels) / 2) if request.symmetric else (levels, 1, 0)
    coding = Coding(*(float(GROUP * factor) for factor in factors))
    rows = Rows(recipes, MomentRecipe)
    return moments.Summands(
        tables, len(tables), tables[0].size, units, coding, rows, len(recipes), request.soft or None
    )


@lru_cache(maxsize=128)
def _rounds(
    shape: tuple[int, ...], geometry: Geometry, span: int, threads: int, pulls: bool
) -> list[tuple[Packed, int, int]]:
    """Return, for each round, its tiles, their number, and how many in a row one thread must take."""
    tiles = _cut(shape, geometry, span, threads)
    if not pulls:
        rounds, together = [tiles], 1
    elif geometry.volume_window:
        rounds, together = [np.moveaxis(tiles, -2, 0)], math.prod(tiles.shape[1:4])
    else:  # neighbouring tiles add to the same pixels, so they run in different rounds
        rounds, together = [tiles[:, :, down::2, across::2] for down, across in np.ndindex(2, 2)], tiles.shape[-2]
    listed = [np.ascontiguousarray(part).reshape(-1, tiles.shape[-1]) for part in rounds if part.size]
    return [(Packed(Rows(part, WindowTile)), len(part), together) for part in listed]


def _cut(shape: tuple[int, ...], geometry: Geometry, span: int, threads: int) -> Array:
    """Return the fields of every ``WindowTile``: (planes, slices, down, across, offsets, fields)."""
    # A picture is a volume of one slice.
    planes, stride, (depth, height, width) = shape[0], geometry.stride, (1, *shape[1:])[-3:]
    out_depth, out_height, out_width = (1, *(geometry.windows(size, k) for k, size in enumerate(shape[1:])))[-3:]
    thick, high, wide = (1, *geometry.sides)[-3:]
    offsets = np.array([(0, *offset)[-3:] for offset in geometry.offsets])
    side = max(32, span // stride // 32 * 32)
    # Taller tiles repay the start-up of a large window, lower ones feed more threads, and equal ones share out evenly.
    columns_of_tiles = planes * out_depth * len(offsets) * -(-out_width // side)
    lines = min(128 if high < 16 else 256, max(32, 4 * high, out_height * stride * columns_of_tiles // (2 * threads)))
    bands = -(-out_height // max(1, lines // stride))
    tall = -(-out_height // bands)
    grid: Any = np.ix_(
        range(planes), range(out_depth), range(0, out_height, tall), range(0, out_width, side), range(len(offsets))
    )
    plane, z, y, x, offset = grid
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
