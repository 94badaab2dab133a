"""The plain-torch back end, for any device and for export. It uses no float64 of its own.

It turns pairs into entries (i, j, weight) and groups them, by window or by whole plane.
"""

from functools import partial

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from glcmnet.kernels.reductions import reduce_entries
from glcmnet.kernels.statistics import Geometry, Request, index_of

_CHUNK = 1 << 20
"""Entries handled at once, which bounds memory."""
_BAND = 1 << 17
"""Pairs counted at once on a CPU, which stay in its cache."""


def window_statistics(first: Tensor, second: Tensor, request: Request, geometry: Geometry) -> Tensor:
    """Return statistics (planes, offsets, statistics, rows, columns) of padded planes of levels."""
    compute = partial(_all_offsets, request=request, geometry=geometry)
    if torch.compiler.is_compiling():  # a loop over chunks would fix the image size in the graph
        return compute(first, second)
    if first.requires_grad:
        compute = partial(checkpoint, compute, use_reentrant=False, preserve_rng_state=False)

    height, width = first.shape[1:]
    window, stride = geometry.window, geometry.stride
    budget = max(1, _CHUNK * (1 if first.is_cpu else 16) // (window**2 * (3 if request.soft else 1)))
    across = min(budget, geometry.windows(width))
    down = min(budget // across, geometry.windows(height))
    deep = budget // (across * down)

    def pieces(levels: Tensor, axis: int, windows: int) -> list[Tensor]:
        size, reach = levels.shape[axis], (windows - 1) * stride + window
        starts = range(0, size - window + 1, windows * stride)
        return [levels.narrow(axis, start, min(reach, size - start)) for start in starts]

    def band(both: Tensor) -> Tensor:
        return torch.cat([compute(*block) for block in pieces(both, -1, across)], dim=-1)

    groups = torch.stack([first, second]).split(deep, dim=1)
    return torch.cat([torch.cat([band(rows) for rows in pieces(group, -2, down)], dim=-2) for group in groups])


def count_pairs(first: Tensor, second: Tensor, offset: tuple[int, int], request: Request) -> Tensor:
    """Return the normalised matrix (planes, L, L) of whole planes; all 0 without a pair."""
    levels = request.levels
    first, second = _align(first, second, offset)
    bands = [(first, second)]
    if first.is_cpu and not torch.compiler.is_compiling():
        rows = max(1, _BAND // max(1, len(first) * first.shape[2]))
        bands = list(zip(first.split(rows, 1), second.split(rows, 1), strict=True))
    # Float32 counts stall at 2²⁴ and round long before, so count in fixed point.
    unit = 2**24 if request.soft else 1
    rough = first.new_zeros(first.shape[0], levels**2)
    fixed = torch.zeros_like(rough, dtype=torch.long)
    for band in bands:
        for i, j, weights in _parts(*band, request):
            cells, weights = index_of("joint", i, j, levels).flatten(1).long(), weights.flatten(1)
            if request.soft:
                rough.scatter_add_(1, cells, weights)
                weights = (weights.detach() * unit).round()
            fixed.scatter_add_(1, cells, weights.long())
    counts = fixed.to(first.dtype) / unit
    if request.soft:
        counts = rough if first.dtype == torch.float64 else counts + (rough - rough.detach())
    counts = counts.unflatten(1, (levels, levels))
    if request.symmetric:
        counts = counts + counts.transpose(1, 2)
    return counts / counts.detach().sum((1, 2), keepdim=True).clamp_min(1)


def matrix_statistics(matrices: Tensor, request: Request) -> Tensor:
    """Return statistics (planes, statistics) of normalised matrices (planes, L, L)."""
    levels = request.levels
    steps = torch.arange(levels, dtype=matrices.dtype, device=matrices.device)
    i, j = steps[:, None].expand(levels, levels).flatten(), steps.repeat(levels)
    shares = matrices.flatten(1)
    entries = i.expand_as(shares), j.expand_as(shares), shares
    return reduce_entries(entries, request, False, lambda part: part, lambda part: part.sum(-1, keepdim=True))


def _all_offsets(first: Tensor, second: Tensor, request: Request, geometry: Geometry) -> Tensor:
    results = []
    for down, right in geometry.offsets:
        parts = _parts(*_align(first, second, (down, right)), request)
        i, j, weights = (torch.stack(column, dim=-1) for column in zip(*parts, strict=True))
        box = geometry.window - abs(down), geometry.window - abs(right)
        listed, summed = (partial(group, box=box, stride=geometry.stride) for group in (_list_windows, _sum_windows))
        results.append(reduce_entries((i, j, weights), request, request.symmetric, listed, summed))
    return torch.stack(results, dim=1).movedim(-1, 2)


def _align(first: Tensor, second: Tensor, offset: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Crop the planes so that equal positions hold a pixel and its partner."""

    def trim(levels: Tensor, down: int, right: int) -> Tensor:
        return levels[:, max(-down, 0) : -down if down > 0 else None, max(-right, 0) : -right if right > 0 else None]

    return trim(first, *offset), trim(second, -offset[0], -offset[1])


def _parts(first: Tensor, second: Tensor, request: Request) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Return i, j and weight for a hard pair's one entry, or for each of a soft pair's three."""
    valid = (first.detach().minimum(second.detach()) + 1).clamp_max(1)  # invalid levels are −1, others at least 0
    if not request.soft:
        return [(first.clamp_min(0), second.clamp_min(0), valid)]
    i, j = (levels.detach().floor().clamp(0, request.levels - 2) for levels in (first, second))
    a, b = first - i, second - j
    return [
        (i, j, (1 - a.maximum(b)) * valid),
        (i + (a > b), j + (a <= b), (a - b).abs() * valid),
        (i + 1, j + 1, a.minimum(b) * valid),
    ]


def _list_windows(part: Tensor, box: tuple[int, int], stride: int) -> Tensor:
    """List each window's entries along the last axis."""
    return _slide(_slide(part, -3, box[0], stride), -2, box[1], stride)


def _sum_windows(part: Tensor, box: tuple[int, int], stride: int) -> Tensor:
    rows = _slide(part.sum(-1, keepdim=True), -3, box[0], stride).sum(-1, keepdim=True)
    return _slide(rows, -2, box[1], stride).sum(-1, keepdim=True)


def _slide(part: Tensor, axis: int, size: int, stride: int) -> Tensor:
    """Move each run of ``size`` along the rows (axis −3) or columns (−2) to the last axis."""
    if not torch.compiler.is_exporting():
        return part.unfold(axis, size, stride).flatten(-2)
    # Slices export at any size; unfold does not.
    runs = [slice(k, k + 1 - size or None, stride) for k in range(size)]
    return torch.cat([part[..., run, :] if axis == -2 else part[..., run, :, :] for run in runs], dim=-1)
