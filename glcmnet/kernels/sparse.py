"""Regions' matrices as lists of occupied cells, in plain torch: soft statistics, and singular values."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from glcmnet.kernels.portable import entries_of, normalise
from glcmnet.kernels.reductions import Entries, reduce_entries, second_singular_value
from glcmnet.kernels.statistics import Mean, Request, SecondSingularValue

_CELLS = 1 << 20
"""Handled at once, which bounds the memory that padding takes."""


class Grouping(NamedTuple):
    """Which of a region's pairs share a matrix, and how its levels are numbered."""

    offsets: tuple[tuple[int, ...], ...]
    """As (slices, rows, columns)."""
    merged: bool
    """Whether all the offsets do."""
    by_slice: bool
    """Whether each slice has matrices of its own."""
    first_level: int
    """The number that tables are given for the lowest level."""


class MatrixStatistics(NamedTuple):
    """The statistics (matrices, statistics) of the matrices that hold a pair, and the region of each."""

    region: Tensor
    values: Tensor


class Voxels(NamedTuple):
    """The labelled voxels of a volume of this ``shape``, in the order of their flat ``places``."""

    shape: tuple[int, ...]
    places: Tensor
    region: Tensor


def soft_region_statistics(
    voxels: Voxels, soft: Tensor, levels: Tensor, request: Request, grouping: Grouping
) -> MatrixStatistics:
    """Return the statistics of soft matrices.

    Args:
        soft: each voxel's soft level.
        levels: each region's number of levels. ``request.levels`` is the largest, and at least 2.
    """
    depth, height, width = voxels.shape
    slices, groups = depth if grouping.by_slice else 1, 1 if grouping.merged else len(grouping.offsets)
    # In a volume with this much room after each row and slice, no offset wraps round onto another voxel.
    _, down, across = (max(map(abs, steps)) for steps in zip(*grouping.offsets, strict=True))
    z, row = voxels.places // (height * width), voxels.places // width
    places, parts = voxels.places + row * across + z * down * (width + across), voxels.region * slices + z % slices
    pitch, keys, weights = request.levels, [], []
    for number, (deeper, lower, further) in enumerate(grouping.offsets):
        wanted = places + (deeper * (height + down) + lower) * (width + across) + further
        partner = torch.searchsorted(places, wanted).clamp_max(len(places) - 1)
        inside = (places[partner] == wanted) & (parts[partner] == parts)
        matrix = parts[inside] * groups + number % groups
        for i, j, weight in entries_of(soft[inside], soft[partner[inside]], request):
            keys.append((matrix * pitch + i.long()) * pitch + j.long())
            weights.append(weight)
    occupied, cell_of_pair = torch.cat(keys).unique(return_inverse=True)
    counts = soft.new_zeros(len(occupied)).index_add(0, cell_of_pair, torch.cat(weights))
    matrices, sizes = (occupied // pitch**2).unique_consecutive(return_counts=True)
    region, starts = matrices // (groups * slices), sizes.cumsum(0) - sizes

    # Adding the empty sum keeps the result in the graph even where no region has a pair.
    values = soft.new_zeros(len(matrices), len(request.statistics)) + counts[:0].sum()
    for count in levels[region].unique().tolist():
        own_request = _for_entries(request, count, grouping.first_level)
        alike = levels[region] == count
        for chosen, length in _of_similar_size(sizes.where(alike, 0), power=1):
            steps = torch.arange(length, device=sizes.device)
            listed = steps < sizes[chosen, None]
            entry = (starts[chosen, None] + steps).where(listed, 0)
            # A cell above a region's top level has no weight, and the tables need not know it.
            i, j = ((index % pitch).clamp_max(count - 1) for index in (occupied[entry] // pitch, occupied[entry]))
            held = counts[entry] * listed
            entries = Entries(i.to(held.dtype).T, j.to(held.dtype).T, held.T)
            found = reduce_entries(entries, own_request, request.symmetric).T
            if request.has_singular_value:
                last = second_singular_values(sizes[chosen], i[listed], j[listed], held[listed], own_request)
                found = torch.cat([found, last[:, None]], dim=1)
            values[chosen] = found
    return MatrixStatistics(region, values)


def second_singular_values(sizes: Tensor, i: Tensor, j: Tensor, counts: Tensor, request: Request) -> Tensor:
    """Return the ``SecondSingularValue`` of matrices whose cells are listed one matrix after another.

    Each is first shrunk to the levels that occur in it, as the cost grows with the cube of its side.
    """
    matrix, levels = torch.repeat_interleave(sizes), request.levels
    rows, columns = matrix * levels + i, matrix * levels + j
    occurs = torch.zeros(len(sizes) * levels, dtype=torch.long, device=sizes.device)
    ranks = occurs.index_fill_(0, rows, 1).index_fill_(0, columns, 1).view(-1, levels).cumsum(1)
    i, j = ranks.take(rows) - 1, ranks.take(columns) - 1
    values = counts.new_zeros(len(sizes))
    for chosen, side in _of_similar_size(ranks[:, -1], power=2):
        numbers = torch.arange(len(chosen), device=sizes.device)
        place = torch.full_like(sizes, -1).index_copy_(0, chosen, numbers)[matrix]
        own = slice(None) if len(chosen) == len(sizes) else (place >= 0).nonzero()[:, 0]
        dense = counts.new_zeros(len(chosen) * side**2).index_add(
            0, (place[own] * side + i[own]) * side + j[own], counts[own]
        )
        values[chosen] = second_singular_value(
            normalise(dense.view(-1, side, side), request.symmetric), request.symmetric
        )
    return values


def _of_similar_size(sizes: Tensor, power: int) -> Iterator[tuple[Tensor, int]]:
    """Yield the indices of groups whose sizes are above 0 and differ by at most a third, and each group's largest.

    A group padded to its largest size, raised to ``power``, holds about ``_CELLS`` numbers.
    """
    ordered, order = sizes.sort(descending=True)
    start, end = 0, int(ordered.count_nonzero())
    while start < end:
        largest = int(ordered[start])
        stop = min(int((3 * ordered > 2 * largest).sum()), start + max(1, _CELLS // largest**power))
        yield order[start:stop], largest
        start = stop


def _for_entries(request: Request, levels: int, first_level: int) -> Request:
    """Return the request for ``reduce_entries``: without the singular value, and with tables from the first level."""

    def shifted(mean: Mean) -> Mean:
        def table(i: Tensor, j: Tensor, levels: int) -> Tensor:
            values = mean.table(i.cpu().numpy() + first_level, j.cpu().numpy() + first_level, levels)
            return torch.tensor(values, dtype=i.dtype, device=i.device)

        return Mean(table)

    kept = (statistic for statistic in request.statistics if not isinstance(statistic, SecondSingularValue))
    statistics = tuple(shifted(statistic) if isinstance(statistic, Mean) else statistic for statistic in kept)
    return dataclasses.replace(request, statistics=statistics, levels=levels)
