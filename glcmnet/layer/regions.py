"""One row of features for each labelled region of a picture or a volume."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.counting.labels import encode, extremes, find_regions
from glcmnet.kernels.cpu.counting.regions import region_statistics
from glcmnet.kernels.sparse import Grouping, MatrixStatistics, Voxels, soft_region_statistics
from glcmnet.kernels.statistics import Histogram, Request
from glcmnet.layer.features import evaluate, key_of, remembered_plan
from glcmnet.layer.pictures import as_tensor, native
from glcmnet.layer.quantizer import luma, soft_levels
from glcmnet.layer.region_bins import bin_table, bins_between
from glcmnet.layer.region_options import RegionKeywords, RegionOptions, parse_region_options


@dataclass(frozen=True)
class RegionTable:
    """The features of some regions, as ``region_features`` returns them.

    ``table["contrast"]`` is one feature of every region.

    Attributes:
        labels: each region's label.
        sizes: how many pixels of each region hold a value.
        names: the names of the features.
        values: a row for each label and a column for each name. It is a float64 array if the image was
            an array, and a tensor if it was a tensor.
    """

    labels: Array
    sizes: Array
    names: tuple[str, ...]
    values: Any

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str) or name.lower() not in self.names:
            raise KeyError(f"{name!r} is no column: use .values, .rows() or one of {', '.join(self.names)}")
        return self.values[:, self.names.index(name.lower())]

    def rows(self) -> list[dict[str, float]]:
        """Return a dict for each region, as ``pandas.DataFrame`` and ``csv.DictWriter`` take them."""
        columns = self.labels.tolist(), self.sizes.tolist(), self.values.tolist()
        return [
            {"label": label, "size": size, **dict(zip(self.names, values, strict=True))}
            for label, size, values in zip(*columns, strict=True)
        ]


def region_features(
    image: Array | Tensor, labels: Array | Tensor, index: Sequence[int] | None = None, **options: Unpack[RegionKeywords]
) -> RegionTable:
    """Return the features of each region. A pair counts only if both its pixels lie in the region.

    Examples:
        >>> image, labels = np.array([[0, 10, 5, 5, 9]]), np.array([[1, 1, 2, 2, 3]])
        >>> region_features(image, labels, levels=4)["contrast"]
        array([ 9.,  0., nan])

    Args:
        image: (H, W), (D, H, W), or RGB (H, W, 3). NaN and masked pixels are left out.
        labels: whole numbers or booleans, (H, W) or (D, H, W). 0 is the background.
        index: the labels to report, in order (all that occur). A region without a pair gives NaN.
        **options: any of the following.

    Other Parameters:
        levels (int): how many bins lie between each region's lowest and highest value, 2..1024 (32).
        bin_width (float): instead of ``levels``, bins of this width from the region's lowest value.
        value_range (tuple): (low, high) to bin between, instead of each region's own values.
        features (list): the names of the features, in order (all 27).
        offsets (list): the steps from a pixel to its partner (all 4 or 13 directions).
        aggregate (str): one of IBSI's six ways to combine directions and slices ("3d_averaged").
        merge_offsets (bool): short for ``aggregate="3d_merged"`` (False).
        convention (str): "ibsi" or "pyradiomics", for their bins, levels from 1 and logarithms to base 2.
        symmetric (bool): count each pair both ways (True).
        mode (str): "hard", or "soft" or "straight_through" for a gradient ("hard").
        softness (float): the width of the blend around each bin edge, in bins (1.0).

    Returns:
        A table with a row for each region and a column for each feature.
    """
    parsed = parse_region_options(options)
    labels = labels.detach().cpu().numpy() if isinstance(labels, Tensor) else np.ma.filled(labels, 0)
    image = image if isinstance(image, Tensor) else np.asanyarray(image)
    if labels.ndim not in (2, 3) or tuple(image.shape) not in (labels.shape, (*labels.shape[:2], 3)[: 5 - labels.ndim]):
        raise ValueError(
            f"image and labels must have one shape, (H, W) or (D, H, W), or the image may be RGB (H, W, 3); "
            f"got {tuple(image.shape)} and {labels.shape}"
        )
    aggregate = parsed.aggregate
    grouping = Grouping(
        parsed.offsets_in(labels.ndim), aggregate.merged, aggregate.by_slice, int(bool(parsed.convention))
    )
    box = labelled_box(labels)
    if 2 * labels[box].size > labels.size:  # copying so large a part would cost more memory than it saves
        box = ()
    (pixels, dtype), whole = _grey(image[box], labels.ndim), _whole_numbers(labels[box])
    if labels.ndim == 2:
        pixels, whole = pixels[None], whole[None]

    found, sizes, values = _measure(pixels, dtype, whole, parsed, grouping)
    if index is not None:
        wanted = _whole_numbers(np.array(index).reshape(-1))
        place = {label: row for row, label in enumerate(found.tolist())}
        rows = [place.get(label, -1) for label in wanted.tolist()]
        values = torch.cat([values, values.new_full((1, values.shape[1]), math.nan)])[rows]
        found, sizes = wanted, np.append(sizes, 0)[rows]
    if not isinstance(image, Tensor):
        return RegionTable(found, sizes, parsed.features, values.numpy())
    values = values.to(torch.float64 if image.dtype == torch.float64 else torch.float32).to(image.device)
    return RegionTable(found, sizes, parsed.features, values)


def labelled_box(labels: Array) -> tuple[slice, ...]:
    """Return the smallest box around all labels. Without any, it holds one pixel of background."""
    box: tuple[slice, ...] = ()
    for axis in range(labels.ndim):
        held = np.flatnonzero(labels[box].any(tuple(other for other in range(labels.ndim) if other != axis)))
        box += (slice(held[0], held[-1] + 1) if len(held) else slice(0, 1),)
    return box


def _whole_numbers(labels: Array) -> Array:
    labels = native(labels)
    if labels.dtype.kind == "f":
        if (broken := ~np.isfinite(labels) | (labels != np.rint(labels))).any():
            raise ValueError(
                f"labels must be whole numbers, got {labels[broken][0]:g}: threshold a soft mask, "
                "and resample masks by nearest neighbour"
            )
        labels = labels.astype(np.int64)
    return np.require(labels.view(np.uint8) if labels.dtype == bool else labels, requirements=["C", "W"])


def _grey(image: Any, dimensions: int) -> tuple[Tensor, torch.dtype]:
    """Return one value for each pixel, NaN where a masked array hides it, and the type that the image came in."""
    hidden = np.ma.getmask(image) if np.ma.is_masked(image) else None
    image = image if isinstance(image, Tensor) else as_tensor(image)
    if image.is_complex():
        raise ValueError("complex values have no order: pass image.abs(), or their real part")
    dtype = image.dtype
    if hidden is not None:
        image = image.double().masked_fill(as_tensor(hidden), math.nan)
    if image.ndim > dimensions:
        return luma(*image.to(_widest(image)).unbind(-1)), dtype
    for_numba = {torch.bool: torch.uint8, torch.float16: torch.float32, torch.bfloat16: torch.float32}
    return image.to(for_numba.get(image.dtype, image.dtype)), dtype


def _widest(image: Tensor) -> torch.dtype:
    return torch.float32 if image.is_mps else torch.float64


def _measure(
    image: Tensor, dtype: torch.dtype, labels: Array, options: RegionOptions, grouping: Grouping
) -> tuple[Array, Array, Tensor]:
    """Return the labels of a volume, their sizes and their features."""
    pixels, regions = np.ascontiguousarray(image.detach().cpu().numpy()), find_regions(labels)
    low, high, sizes = extremes(pixels, labels, regions)
    low[sizes == 0] = high[sizes == 0] = 0
    bins, levels = bin_table(regions.labels, low, high, options, dtype)
    keys = tuple(map(key_of, options.features))
    statistics, places = remembered_plan(keys, options.symmetric)

    def features(found: MatrixStatistics, softness: float) -> Tensor:
        known = list(found.values.unbind(1))
        for place, statistic in enumerate(statistics):
            if options.convention and isinstance(statistic, Histogram) and statistic.summary == "entropy":
                known[place] = known[place] / math.log(2)
        columns = evaluate(keys, places, known, softness)
        if options.convention == "pyradiomics" and "maximal_correlation" in keys:
            # It gives 1 only where the whole region has one level, and 0 where just one direction does.
            one_level = torch.from_numpy(levels == 1 if options.bin_width else low == high).to(found.region.device)
            for column in (column for column, key in enumerate(keys) if key == "maximal_correlation"):
                columns[column] = known[-1].where(~one_level[found.region], 1)
        sums = found.values.new_zeros(len(levels), len(keys)).index_add(0, found.region, torch.stack(columns, dim=1))
        matrices = torch.bincount(found.region, minlength=len(levels))[:, None]
        return (sums / matrices.clamp_min(1)).where(matrices > 0, math.nan)

    def hard() -> Tensor:
        bases = 1 + levels.cumsum() - levels
        codes, request = encode(pixels, labels, regions, bins, bases), Request(statistics, 0, options.symmetric, False)
        return features(region_statistics(codes, regions, bases, levels, request, grouping), 0.0)

    def soft() -> Tensor:
        places = np.flatnonzero(labels)
        places = places[~np.isnan(pixels.take(places))]
        owners = regions.labels.searchsorted(labels.take(places))
        at, region, counts = (torch.from_numpy(array).to(image.device) for array in (places, owners, levels))
        steps = _soft_levels(image.flatten()[at].to(_widest(image)), region, counts, options, dtype)
        request = Request(statistics, int(levels.max(initial=2)), options.symmetric, True)
        found = soft_region_statistics(Voxels(labels.shape, at, region), steps, counts, request, grouping)
        return features(found, options.softness)

    values = soft() if options.mode == "soft" else hard()
    if options.mode == "straight_through" and image.requires_grad:
        blended = soft()
        values = values.to(blended) + (blended - blended.detach())
    return regions.labels, sizes, values


def _soft_levels(values: Tensor, region: Tensor, levels: Tensor, options: RegionOptions, dtype: torch.dtype) -> Tensor:
    """Return soft levels. The gradient also passes through each region's lowest and highest value."""
    low, high = (
        values.new_zeros(len(levels)).scatter_reduce(0, region, values, extreme, include_self=False)[region]
        for extreme in ("amin", "amax")
    )
    bins, top = bins_between(low, high, options, dtype), (levels[region] - 1).to(values.dtype)
    position = bins.gain * (values - bins.origin) / bins.span
    if options.levels and not options.value_range:  # a flat region has no spread to blend by
        position = position.where(low < high, position.detach().floor() + 0.5)
    return soft_levels(position, top, options.softness).where(top > 0, 0)
