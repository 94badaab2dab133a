"""A request's tables, in the number formats of the GPU kernels and on their device."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.kernels.gpu.slots import power_of_two
from glcmnet.kernels.statistics import Histogram, Request
from glcmnet.kernels.tables import HistogramRecipe, MomentRecipe, tabulate

CLASS, MIRRORED = 3, 4
"""The low bits of a bin's code: its class, and whether it stands for two mirrored cells."""

_SUMMANDS = "first", "second", "third", "fourth"
_ONE = 1 << 24
"""A soft pair's weight in integer sums. With tables below 2²⁶ and 2¹² pairs, those sums stay below 2⁶²."""


class Summands(NamedTuple):
    """The tables whose window sums give the means and moments. The first is 1, so its sum counts pairs."""

    units: tuple[float, ...]
    """What a step of each table is worth, in steps of the first."""
    curved: int
    """How many, from the first, the moments' derivatives depend on."""
    sum_type: torch.dtype
    settings: dict[str, Any]


class Bins(NamedTuple):
    """One histogram."""

    table: Tensor
    """(cells, views): the code of the cell's bin."""
    views: int
    classes: int
    outputs: tuple[int, ...]
    """The map of Σp², of the entropy and of max p, or −1."""


@cache  # nothing is evicted, because a captured CUDA graph keeps the tables' addresses
def plan_for(request: Request, window: int, dtype: torch.dtype, device: torch.device) -> tuple[Summands, list[Bins]]:
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise RuntimeError("the GLCM kernels cannot load their tables during a CUDA graph capture: run one step first")
    # While mode="reduce-overhead" warms up, what this thread allocates lands in the graph's pool and must not last.
    with ThreadPoolExecutor(1) as other_thread:
        summands = other_thread.submit(_summands, request, window, dtype, device)
        return summands.result(), other_thread.submit(_bins, request, device).result()


def _summands(request: Request, window: int, dtype: torch.dtype, device: torch.device) -> Summands:
    tables = tabulate(request)
    rows = [MomentRecipe(*row) for row in tables.moments.tolist()]
    # The backward pass sums only what the moments' derivatives depend on, so that comes first.
    needed = (number for row in rows if row.order > 1 for number in (row.first, row.second, row.third)[: row.order])
    curved = list(dict.fromkeys([0, *needed]))
    order = list(dict.fromkeys([*curved, *(getattr(row, name) for row in rows for name in _SUMMANDS)]))
    recipes = [row._replace(**{name: order.index(getattr(row, name)) for name in _SUMMANDS}) for row in rows]

    values = np.hstack(list(tables.summands))[:, order]
    steps = None if dtype == torch.float64 or any(row.order > 2 for row in rows) else _integer_steps(values)
    if steps is None:
        steps, sum_type, one = np.ones(len(order)), torch.float64, 1
    else:
        values, one = np.rint(values / steps).astype(np.int32), _ONE if request.soft else 1
        sum_type = torch.int32 if int(np.abs(values).max()) * window**2 * one < 2**31 else torch.int64
    pitch, units = power_of_two(len(order)), tuple((steps / steps[0]).tolist())
    table = torch.tensor(np.pad(values, [(0, 0), (0, pitch - len(order))]), device=device).contiguous()
    settings = {
        "table": table,
        "PITCH": pitch,
        "RECIPES": tuple(map(tuple, recipes)),
        "UNITS": units,
        "CURVED": len(curved),
    }
    return Summands(units, len(curved), sum_type, settings | {"ONE": one, "PAIR": one * int(values[0, 0])})


def _integer_steps(values: Array) -> Array | None:
    """Return steps that hold each table exactly or, if it is small, as finely as float32; or None."""
    largest, exact = np.abs(values).max(0), (2 * values == np.rint(2 * values)).all(0)
    if (largest >= np.where(exact, 2**25, 4)).any():
        return None
    return np.where(exact, 0.5, 2.0 ** (np.ceil(np.log2(largest + exact)) - 24))


def _bins(request: Request, device: torch.device) -> list[Bins]:
    tables, found = tabulate(request), []
    for bins, shares, row in zip(tables.bins, tables.shares, tables.histograms.tolist(), strict=True):
        recipe = HistogramRecipe(*row)
        views, outputs = recipe.views, (recipe.squares, recipe.entropy, recipe.maximum)
        statistic = request.statistics[max(outputs)]
        assert isinstance(statistic, Histogram)
        # A soft pair's cells have three sums i + j in a row, and two values in a row of any other index.
        classes = 1 if not request.soft else 3 if statistic.index in ("joint", "sum") else 2
        bins = bins[:views].T
        sums = np.add(*np.divmod(np.arange(len(bins)), request.levels))[:, None]
        codes = 8 * bins + MIRRORED * (shares[bins] < 1) + (sums if statistic.index == "joint" else bins) % classes
        table = torch.tensor(np.ascontiguousarray(codes, np.int32), device=device)
        found.append(Bins(table, views, classes, outputs))
    return found
