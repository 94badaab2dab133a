"""The statistics of every region's matrices. The cost follows the regions' voxels, wherever they lie."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import torch

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.counting.labels import Line, Regions, read_line
from glcmnet.kernels.cpu.counting.lines import Counter, list_cells
from glcmnet.kernels.cpu.counting.matrices import in_volume
from glcmnet.kernels.cpu.counting.summaries import Cells, summarise
from glcmnet.kernels.cpu.support import entry_point, row_reader
from glcmnet.kernels.cpu.threads import share_out
from glcmnet.kernels.sparse import Grouping, MatrixStatistics, second_singular_values
from glcmnet.kernels.statistics import Request

_CELLS = 1 << 20
"""Listed at once, which bounds memory."""


class _Job(NamedTuple):
    """One matrix: the ranges of lines and of offsets whose pairs it counts, and the base of their codes."""

    first_line: Any
    last_line: Any
    first_offset: Any
    last_offset: Any
    base: Any


_job = row_reader(_Job)


def region_statistics(
    codes: Array, regions: Regions, bases: Array, levels: Array, request: Request, grouping: Grouping
) -> MatrixStatistics:
    """Return the statistics of hard matrices, given ``encode``'s codes and each region's number of levels."""
    lines, bounds, offsets = Line(*regions.lines.T), regions.bounds, in_volume(grouping.offsets)
    if grouping.by_slice:
        bounds = np.union1d(bounds, 1 + np.flatnonzero(np.diff(lines.row // codes.shape[1])))
    together = len(offsets) if grouping.merged else 1
    part, group = np.divmod(np.arange((len(bounds) - 1) * len(offsets) // together), len(offsets) // together)
    region = regions.bounds.searchsorted(bounds[part], "right") - 1
    jobs = np.stack(
        _Job(bounds[part], bounds[part + 1], group * together, (group + 1) * together, bases[region]), axis=1
    )
    voxels = np.append(0, np.cumsum(lines.end - lines.begin))
    room = np.minimum(np.diff(voxels[bounds])[part] * together, levels[region] ** 2)

    values, counted = np.zeros((len(jobs), len(request.statistics))), np.zeros(len(jobs), bool)
    for count in np.unique(levels).tolist():
        alike, own = np.flatnonzero(levels[region] == count), dataclasses.replace(request, levels=count)
        for chosen in np.split(alike, 1 + np.flatnonzero(np.diff(room[alike].cumsum() // _CELLS))):
            cells = _list_occupied(codes, regions.lines, jobs[chosen], room[chosen], offsets, own)
            values[chosen], counted[chosen] = summarise(cells, own, grouping.first_level), cells.sizes > 0
            if request.has_singular_value:
                sizes, i, j, counts = map(torch.from_numpy, cells.packed()[1:])
                values[chosen, -1] = second_singular_values(sizes, i.long(), j.long(), counts.double(), own).numpy()
    return MatrixStatistics(torch.from_numpy(region[counted]), torch.from_numpy(values[counted]))


def _list_occupied(codes: Array, lines: Array, jobs: Array, room: Array, offsets: Array, request: Request) -> Cells:
    ends = room.cumsum()
    i, j = np.empty((2, ends[-1]), np.int16)
    cells = Cells(ends - room, np.empty(len(jobs), np.int64), i, j, np.zeros(ends[-1], np.int64))
    arguments: Any = (
        codes.ravel(),
        np.array(codes.shape),
        lines,
        jobs,
        offsets,
        request.levels,
        request.symmetric,
        *cells,
    )
    share_out(len(jobs), lambda begin, end: _count(begin, end, *arguments))
    return cells


@entry_point
def _count(
    begin: int,
    end: int,
    codes: Array,
    shape: Array,
    lines: Array,
    jobs: Array,
    offsets: Array,
    levels: int,
    symmetric: bool,
    starts: Array,
    sizes: Array,
    every_i: Array,
    every_j: Array,
    every_count: Array,
) -> None:
    """Count in one L×L scratch, noting the cells as they are first met, so that only those are read and cleared."""
    nowhere = levels * levels
    matrix, met = np.zeros(nowhere + 1, np.int64), np.empty(nowhere + 1, np.uint32)
    cells = np.empty(shape[2], np.uint32)
    matrix[nowhere] = 1  # as if it had been met already
    for number in range(begin, end):
        job, size = _job(jobs[number]), np.uint64(0)
        counter = Counter(job.base, levels, levels, symmetric)
        for offset in range(job.first_offset, job.last_offset):
            steps = offsets[offset]
            for line in range(job.first_line, job.last_line):
                for x in range(list_cells(codes, codes, read_line(lines[line]), shape, steps, counter, cells)):
                    cell = cells[x]
                    met[size] = cell
                    size += np.uint64(matrix[cell] == 0)
                    matrix[cell] += 1
        sizes[number] = size
        for k in range(sizes[number]):
            cell, entry = met[k], np.uint64(starts[number] + k)
            every_i[entry], every_j[entry] = divmod(cell, np.uint32(levels))
            every_count[entry], matrix[cell] = matrix[cell], 0
