"""Statistics of matrices that are given as lists of their occupied cells."""

import math
from functools import lru_cache
from typing import Any, NamedTuple, get_args

import numpy as np

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.support import entry_point, inlined, row_reader
from glcmnet.kernels.cpu.threads import share_out
from glcmnet.kernels.statistics import Histogram, Index, Mean, Moment, Request
from glcmnet.kernels.tables import SUMMARIES

_INDICES = get_args(Index)
_JOINT, _I, _J, _SUM, _DIFFERENCE = map(_INDICES.index, ("joint", "i", "j", "sum", "difference"))
_MEAN, _MOMENT, _HISTOGRAM = range(3)
_LOGS = np.log(np.arange(1024).clip(1))
"""Most counts are small, and a look-up is several times faster than a logarithm."""


class Cells(NamedTuple):
    """Matrix m has the cells ``starts[m]`` to ``starts[m] + sizes[m]``. A symmetric one lists only i ≤ j."""

    starts: Array
    sizes: Array
    i: Array
    j: Array
    counts: Array

    def packed(self) -> "Cells":
        """Return the same cells without the unused room, of count 0, between the matrices."""
        used = np.flatnonzero(self.counts)
        return Cells(self.sizes.cumsum() - self.sizes, self.sizes, self.i[used], self.j[used], self.counts[used])


class _Recipe(NamedTuple):
    output: int
    kind: int
    first: int
    """A mean's column of the tables, a moment's first index, or a histogram's index."""
    second: int = 0
    """A moment's last index, or a histogram's summary."""
    order: int = 0


_recipe = row_reader(_Recipe)


def summarise(cells: Cells, request: Request, first_level: int) -> Array:
    """Return the means, moments and histogram summaries (matrices, statistics). Other statistics are left at 0."""
    # With many levels, few of the L² cells are occupied, so only those get the tables' values.
    by_cell = request.levels <= 64 or (request.levels <= 256 and request.levels**2 <= cells.sizes.sum())
    if by_cell:
        tables = _tables_of_every_cell(request, first_level)
    else:
        cells = cells.packed()
        tables = _tables(cells.i, cells.j, request, first_level)
    out = np.zeros((len(cells.sizes), len(request.statistics)))
    arguments: Any = *cells, tables, by_cell, _recipes(request), request.levels, request.symmetric, out
    share_out(len(out), lambda begin, end: _summarise(begin, end, *arguments))
    return out


def _tables(i: Array, j: Array, request: Request, first_level: int) -> Array:
    means = [statistic.table for statistic in request.statistics if isinstance(statistic, Mean)]
    i, j, tables = i + np.float64(first_level), j + np.float64(first_level), np.empty((len(i), len(means)))
    for column, table in enumerate(means):
        values = table(i, j, request.levels)
        tables[:, column] = (values + table(j, i, request.levels)) / 2 if request.symmetric else values
    return tables


@lru_cache(maxsize=64)
def _tables_of_every_cell(request: Request, first_level: int) -> Array:
    i, j = np.indices((request.levels,) * 2).reshape(2, -1)
    return _tables(i, j, request, first_level)


@lru_cache(maxsize=64)
def _recipes(request: Request) -> Array:
    rows, means = [], 0
    for output, statistic in enumerate(request.statistics):
        if isinstance(statistic, Mean):
            rows.append(_Recipe(output, _MEAN, means))
            means += 1
        elif isinstance(statistic, Moment):
            first, *_, last = map(_INDICES.index, statistic.factors)
            rows.append(_Recipe(output, _MOMENT, first, last, len(statistic.factors)))
        elif isinstance(statistic, Histogram):
            rows.append(
                _Recipe(output, _HISTOGRAM, _INDICES.index(statistic.index), SUMMARIES.index(statistic.summary))
            )
    return np.array(rows, np.int64)


@inlined
def _log(count: int) -> float:
    return _LOGS[np.uint64(count)] if count < len(_LOGS) else math.log(count)


@inlined
def _index(index: int, i: Any, j: Any) -> Any:
    return i if index == _I else j if index == _J else i + j if index == _SUM else abs(i - j)


@inlined
def _mean(histogram: Array, total: int) -> float:
    weighted = 0
    for value in range(len(histogram)):
        weighted += value * histogram[value]
    return weighted / total


@inlined
def _moment(histogram: Array, total: int, order: int) -> float:
    mean, moment = _mean(histogram, total), 0.0
    for value in range(len(histogram)):
        gap = value - mean
        moment += histogram[value] * gap * gap * (1.0 if order == 2 else gap if order == 3 else gap * gap)
    return moment / total


@inlined
def _summaries(counts: Array, total: int) -> tuple[float, float, float]:
    """Return the ``SUMMARIES`` of counts that add up to ``total``."""
    squares, entropy, largest, log_total = 0.0, 0.0, 0, _log(total)
    for count in counts:
        squares += np.float64(count) * count
        entropy += count * (log_total - _log(count))
        largest = max(largest, count)
    return squares / total / total, entropy / total, largest / total


@entry_point
def _summarise(
    begin: int,
    end: int,
    starts: Array,
    sizes: Array,
    every_i: Array,
    every_j: Array,
    every_count: Array,
    tables: Array,
    by_cell: bool,
    recipes: Array,
    levels: int,
    symmetric: bool,
    out: Array,
) -> None:
    """Every pair counts twice: both ways round if symmetric. So all the histograms hold whole numbers."""
    histograms, sums = np.empty((len(_INDICES), 2 * levels), np.int64), np.empty(tables.shape[1])
    joint = np.empty(2 * sizes[begin:end].max(), np.int64)
    for matrix in range(begin, end):
        histograms[:], sums[:], total, occupied = 0, 0.0, 0, 0
        entries = range(np.uint64(starts[matrix]), np.uint64(starts[matrix] + sizes[matrix]))
        for entry in entries:
            i, j, count = np.int64(every_i[entry]), np.int64(every_j[entry]), every_count[entry]
            other_i, other_j = (j, i) if symmetric else (i, j)
            for index, value in ((_I, i), (_I, other_i), (_J, j), (_J, other_j)):
                histograms[index, np.uint64(value)] += count
            histograms[_SUM, np.uint64(i + j)] += 2 * count
            histograms[_DIFFERENCE, np.uint64(abs(i - j))] += 2 * count
            mirrored = other_i != i
            joint[np.uint64(occupied)] = joint[np.uint64(occupied + 1)] = count if mirrored else 2 * count
            occupied += 1 + mirrored
            total += 2 * count
            row = np.uint64(i * levels + j) if by_cell else entry
            for column in range(len(sums)):
                sums[column] += 2 * count * tables[row, column]
        if not total:
            continue

        summarised, summaries = -1, (0.0, 0.0, 0.0)
        for number in range(len(recipes)):
            recipe = _recipe(recipes[number])
            if recipe.kind == _MEAN:
                out[matrix, recipe.output] = sums[recipe.first] / total
                continue
            histogram = histograms[recipe.first, : levels * (2 if recipe.first == _SUM else 1)]
            if recipe.kind == _HISTOGRAM:
                if summarised != recipe.first:
                    summarised = recipe.first
                    summaries = _summaries(joint[:occupied] if recipe.first == _JOINT else histogram, total)
                out[matrix, recipe.output] = summaries[recipe.second]
            elif recipe.first == recipe.second:
                out[matrix, recipe.output] = _moment(histogram, total, recipe.order)
            else:
                mean_x, mean_y, covariance = _mean(histogram, total), _mean(histograms[recipe.second], total), 0.0
                for entry in entries:
                    i, j = np.int64(every_i[entry]), np.int64(every_j[entry])
                    a, b = (j, i) if symmetric else (i, j)
                    one_way = (_index(recipe.first, i, j) - mean_x) * (_index(recipe.second, i, j) - mean_y)
                    other_way = (_index(recipe.first, a, b) - mean_x) * (_index(recipe.second, a, b) - mean_y)
                    covariance += every_count[entry] * (one_way + other_way)
                out[matrix, recipe.output] = covariance / total
