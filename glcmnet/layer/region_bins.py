"""Where each region's bins lie, by our rules, by IBSI's and by pyradiomics'."""

import math

import numpy as np
import torch
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.counting.labels import Bins, levels_of
from glcmnet.layer.region_options import MOST_LEVELS, RegionOptions


def bins_between(low: Tensor, high: Tensor, options: RegionOptions, dtype: torch.dtype) -> Bins:
    """Return the bins of regions with these extreme values. With a bin width, ``top`` is still unbounded."""
    theirs = options.convention == "pyradiomics"
    if options.value_range:
        # Whole numbers are binned as the layer bins them.
        margin = 0.5 if not dtype.is_floating_point and options.levels else 0
        low = torch.full_like(low, options.value_range[0] - margin)
        high = torch.full_like(high, options.value_range[1] + margin)
    if options.levels is None:
        width = options.bin_width or 1
        origin = low - low % width if theirs else low
        return Bins(origin, 1, width, math.inf, step=(origin + width) - origin if theirs else 0)
    # IBSI puts a flat region, which is all maximum, in the top bin. NumPy's histogram puts it in the middle.
    flat = (low == high).to(low.dtype)
    origin, span = low - flat * (0.5 if theirs else 1), high - low + flat
    step = span / options.levels if theirs else 0
    return Bins(origin, options.levels, span, options.levels - 1, step, float32_edges=dtype == torch.float32)


def bin_table(
    labels: Array, low: Array, high: Array, options: RegionOptions, dtype: torch.dtype
) -> tuple[Array, Array]:
    """Return a row of ``Bins`` for each region, and its number of levels."""
    if (endless := ~np.isfinite(high - low)).any():
        raise ValueError(f"region {labels[endless][0]} holds an infinite value: set it to NaN to leave it out")
    bins = bins_between(torch.from_numpy(low), torch.from_numpy(high), options, dtype)
    table = np.stack(np.broadcast_arrays(*bins), axis=1).astype(np.float64)
    if options.levels:
        return table, np.full(len(labels), options.levels)
    high = high.clip(*options.value_range) if options.value_range else high
    table[:, Bins._fields.index("top")] = top = levels_of(high, table)
    if len(top) and top[worst := top.argmax()] >= MOST_LEVELS:
        enough = 1.01 * (high[worst] - float(bins.origin[worst])) / (MOST_LEVELS - 2)
        raise ValueError(
            f"bin_width={options.bin_width:g} gives region {labels[worst]} {top[worst] + 1:,.0f} levels, and the most "
            f"is {MOST_LEVELS:,}: use a bin_width of {enough:.3g} or more, or set levels instead"
        )
    return table, top.astype(np.int64) + 1
