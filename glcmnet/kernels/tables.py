"""A request as lookup tables over the cells i·L + j, for the compiled back ends.

Each table has one more cell, L², which stands for a pair that does not count.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from glcmnet.arrays import Array
from glcmnet.kernels.statistics import Histogram, Index, Mean, Moment, Request, index_of

GROUP = 8
"""Summands that lie side by side, so that one vector load fetches them for a cell."""
SUMMARIES = ("squares", "entropy", "maximum")


class MomentRecipe(NamedTuple):
    """A row of ``Tables.moments``: how to make a mean or a moment from the window sums of summands."""

    output: int
    order: int
    """1 for a mean, otherwise the number of factors."""
    first: int
    """The summands' numbers. They are x for a mean; x, y, xy for order 2; and x, x², x³, x⁴ above that."""
    second: int = 0
    third: int = 0
    fourth: int = 0
    is_variance: int = 0


class HistogramRecipe(NamedTuple):
    """A row of ``Tables.histograms``."""

    bin_count: int
    views: int
    """2 where a pair and its mirror image fall in different bins and both count, otherwise 1."""
    squares: int
    """The output of each summary, or −1 if it is not wanted."""
    entropy: int
    maximum: int


class Tables(NamedTuple):
    summands: NDArray[np.float64]
    """(groups, cells, GROUP): values to sum over windows. Summand 0 is 1, so its sum counts pairs."""
    moments: NDArray[np.int64]
    """A ``MomentRecipe`` in each row."""
    bins: NDArray[np.int32]
    """(histograms, 2, cells): the bin of a cell, and of its mirror image."""
    shares: NDArray[np.float32]
    """(histograms, cells): ½ for a bin that stands for two mirrored cells, otherwise 1."""
    histograms: NDArray[np.int64]
    """A ``HistogramRecipe`` in each row."""


@lru_cache(maxsize=32)
def tabulate(request: Request) -> Tables:
    summands, moments = tabulate_moments(request)
    return Tables(summands, moments, *_tabulate_histograms(request))


@lru_cache(maxsize=32)
def summands_in_units(request: Request, pixels: int | None) -> tuple[Array, NDArray[np.float64]]:
    """Return the summands and the unit of each: as int32, which is faster, where hard sums over ``pixels`` fit."""
    summands = tabulate_moments(request)[0]
    largest = np.abs(summands).max(1)
    largest[largest == 0] = 1
    if pixels is not None:
        units = 2 ** np.ceil(np.log2(largest * pixels / (2**31 - pixels)))
        scaled = summands / units[:, None]
        as_fine_as_float32 = units <= 2**-22 * largest.clip(max=1)
        if (as_fine_as_float32 | (scaled == np.rint(scaled)).all(1)).all():
            return _on_cache_line(np.rint(scaled).astype(np.int32)), units.ravel()
    return summands, np.ones(largest.size)


@lru_cache(maxsize=32)
def tabulate_moments(request: Request) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return ``Tables.summands`` and ``Tables.moments``."""
    levels = request.levels
    i, j = np.indices((levels, levels), dtype=np.float64)
    summands = [np.ones_like(i)]

    def summand(table: Array) -> int:
        if request.symmetric:
            table = (table + table.T) / 2
        # On this grid the running sums of hard pairs are exact, so a tile equals the whole image.
        grid = 2.0 ** (np.floor(np.log2(min(np.abs(table).max() or 1, 1))) - 40)
        table = np.round(table / grid) * grid
        for known, other in enumerate(summands):
            if np.array_equal(table, other):
                return known
        summands.append(table)
        return len(summands) - 1

    rows = []
    for output, statistic in enumerate(request.statistics):
        if isinstance(statistic, Mean):
            rows.append(MomentRecipe(output, 1, summand(statistic.table(i, j, levels))))
        elif isinstance(statistic, Moment):
            x, y = (index_of(index, i, j, levels) for index in statistic.factors[:2])
            order = len(statistic.factors)
            needed = [x, y, x * y] if order == 2 else [x**power for power in range(1, order + 1)]
            is_variance = statistic.factors == statistic.factors[:1] * 2
            rows.append(MomentRecipe(output, order, *map(summand, needed))._replace(is_variance=is_variance))

    grouped = np.zeros((-(-len(summands) // GROUP), levels**2 + 1, GROUP))
    for number, table in enumerate(summands):
        grouped[number // GROUP, :-1, number % GROUP] = table.ravel()
    return _on_cache_line(grouped), np.array(rows, np.int64).reshape(-1, len(MomentRecipe._fields))


def histogram_outputs(request: Request) -> dict[Index, dict[str, int]]:
    """Return, for each index that has a histogram, the output of each summary, or −1 if it is not wanted."""
    outputs: dict[Index, dict[str, int]] = {}
    for output, statistic in enumerate(request.statistics):
        if isinstance(statistic, Histogram):
            outputs.setdefault(statistic.index, dict.fromkeys(SUMMARIES, -1))[statistic.summary] = output
    return outputs


def _tabulate_histograms(request: Request) -> tuple[NDArray[np.int32], NDArray[np.float32], NDArray[np.int64]]:
    levels, outputs = request.levels, histogram_outputs(request)
    i, j = np.indices((levels, levels)).reshape(2, -1)
    bins = np.zeros((len(outputs), 2, levels**2 + 1), np.int32)
    shares = np.ones((len(outputs), levels**2 + 1), np.float32)
    rows = []
    for number, (index, slots) in enumerate(outputs.items()):
        views = np.stack([index_of(index, i, j, levels), index_of(index, j, i, levels)])
        if request.symmetric and index == "joint":
            views[:] = np.unique(views.min(axis=0), return_inverse=True)[1]
            shares[number, views[0, i != j]] = 0.5
        bins[number, :, :-1] = views
        both_ways = request.symmetric and not np.array_equal(*views)
        rows.append(HistogramRecipe(bin_count=views.max() + 1, views=1 + both_ways, **slots))
    return bins, shares, np.array(rows, np.int64).reshape(-1, len(HistogramRecipe._fields))


def _on_cache_line(array: Array) -> Array:
    memory = np.empty(array.size + 16, array.dtype)
    placed = memory[-memory.ctypes.data % 64 // array.itemsize :][: array.size].reshape(array.shape)
    placed[...] = array
    return placed
