"""The plain-torch back end, for any device and for export. It uses no float64 of its own.

It turns pairs into entries (i, j, weight) and groups them, by window or by whole plane.
"""

import dataclasses
import math
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from glcmnet.kernels.reductions import Entries, reduce_entries, second_singular_value
from glcmnet.kernels.statistics import Geometry, Request, index_of
from glcmnet.kernels.transforms import under_transform
from glcmnet.kernels.windows import Windows

_CHUNK = 1 << 21
"""Entries of windows that one thread handles at once, which bounds memory."""
_BAND = 1 << 17
"""Pairs counted at once on a CPU, which stay in its cache."""


def window_statistics(first: Tensor, second: Tensor, request: Request, geometry: Geometry) -> Tensor:
    """Return statistics (planes, offsets, statistics, [slices,] rows, columns) of padded planes of levels."""
    compute = partial(_all_offsets, request=request, geometry=geometry)
    if torch.compiler.is_compiling():  # a loop over chunks would fix the image size in the graph
        return compute(first, second)
    if first.requires_grad and not under_transform():
        compute = partial(checkpoint, compute, use_reentrant=False, preserve_rng_state=False)

    sides, stride = geometry.sides, geometry.stride
    per_window = math.prod(sides) * (3 if request.soft else 1)
    per_window *= stride ** len(sides) if Windows(sides, stride).suit_matching(request.soft) else 2
    budget = max(1, _CHUNK * (min(torch.get_num_threads(), 8) if first.is_cpu else 8) // per_window)
    # Chunks are as near to cubes as the planes allow, so that little of them is halo.
    windows = {axis: geometry.windows(first.shape[axis], axis) for axis in range(-len(sides), 0)}
    for done, axis in enumerate(sorted(windows, key=windows.__getitem__)):
        pieces = -(-windows[axis] // max(1, round(budget ** (1 / (len(sides) - done)))))
        windows[axis] = -(-windows[axis] // pieces)
        budget = max(1, budget // windows[axis])

    def in_chunks(both: Tensor, axis: int) -> Tensor:
        if axis == 0:
            return compute(*both)
        size, reach = both.shape[axis], (windows[axis] - 1) * stride + sides[axis]
        starts = range(0, size - sides[axis] + 1, windows[axis] * stride)
        pieces = (both.narrow(axis, start, min(reach, size - start)) for start in starts)
        return torch.cat([in_chunks(piece, axis + 1) for piece in pieces], dim=axis)

    return torch.cat([in_chunks(group, -len(sides)) for group in torch.stack([first, second]).split(budget, dim=1)])


def count_pairs(first: Tensor, second: Tensor, offset: Sequence[int], request: Request) -> Tensor:
    """Return the counts (planes, L, L) of whole planes, one way round."""
    levels = request.levels
    first, second = align(first, second, offset)
    bands = [(first, second)]
    if first.is_cpu and not torch.compiler.is_compiling():
        rows = max(1, _BAND // max(1, len(first) * math.prod(first.shape[2:])))
        bands = list(zip(first.split(rows, 1), second.split(rows, 1), strict=True))
    # Float32 counts stall at 2²⁴ and round long before, so count in fixed point.
    unit = 2**24 if request.soft else 1
    rough = first.new_zeros(first.shape[0], levels**2)
    fixed = torch.zeros_like(rough, dtype=torch.long)
    for band in bands:
        for i, j, weights in entries_of(*band, request):
            cells, weights = index_of("joint", i, j, levels).flatten(1).long(), weights.flatten(1)
            if request.soft:
                rough.scatter_add_(1, cells, weights)
                weights = (weights.detach() * unit).round()
            fixed.scatter_add_(1, cells, weights.long())
    counts = fixed.to(first.dtype) / unit
    if request.soft:
        counts = rough if first.dtype == torch.float64 else counts + (rough - rough.detach())
    return counts.unflatten(1, (levels, levels))


def normalise(counts: Tensor, symmetric: bool) -> Tensor:
    """Return matrices (…, L, L) that sum to 1, or to 0 without a pair."""
    if symmetric:
        counts = counts + counts.mT
    return counts / counts.detach().sum((-2, -1), keepdim=True).clamp_min(1)


def matrix_statistics(matrices: Tensor, request: Request) -> Tensor:
    """Return statistics (planes, statistics) of normalised matrices (planes, L, L)."""
    levels = request.levels
    steps = torch.arange(levels, dtype=matrices.dtype, device=matrices.device)
    i, j = steps[:, None].expand(levels, levels).flatten(), steps.repeat(levels)
    shares = matrices.flatten(1).T
    entries = Entries(i[:, None].expand_as(shares), j[:, None].expand_as(shares), shares)
    spectral = request.has_singular_value
    summed = dataclasses.replace(request, statistics=request.statistics[:-1]) if spectral else request
    found = reduce_entries(entries, summed, False).T
    return torch.cat([found, second_singular_value(matrices, request.symmetric)[:, None]], dim=1) if spectral else found


def _all_offsets(first: Tensor, second: Tensor, request: Request, geometry: Geometry) -> Tensor:
    results = []
    for offset in geometry.offsets:
        parts = entries_of(*align(first, second, offset), request)
        entries = Entries(*(torch.stack(column) for column in zip(*parts, strict=True)))
        box = tuple([side - abs(step) for side, step in zip(geometry.sides, offset, strict=True)])
        results.append(reduce_entries(entries, request, request.symmetric, Windows(box, geometry.stride)))
    return torch.stack(results).movedim(2, 0)


def align(first: Tensor, second: Tensor, offset: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Crop the last axes so that equal positions hold a pixel and its partner."""

    def trim(levels: Tensor, steps: Sequence[int]) -> Tensor:
        return levels[..., *[slice(max(-step, 0), -step if step > 0 else None) for step in steps]]

    return trim(first, offset), trim(second, [-step for step in offset])


def entries_of(first: Tensor, second: Tensor, request: Request) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Return i, j and weight for a hard pair's one entry, or for each of a soft pair's three."""
    valid = (first.detach().minimum(second.detach()) + 1).clamp_max(1)  # invalid levels are −1, others at least 0
    if not request.soft:
        return [(first.clamp_min(0), second.clamp_min(0), valid)]
    i, j = (levels.detach().floor().clamp(0, request.levels - 2) for levels in (first, second))
    a, b = first - i, second - j
    ahead = (a > b).to(a.dtype)
    return [
        (i, j, (1 - a.maximum(b)) * valid),
        (i + ahead, j + 1 - ahead, (a - b).abs() * valid),
        (i + 1, j + 1, a.minimum(b) * valid),
    ]
