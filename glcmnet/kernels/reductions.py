"""Statistics of windows of entries (i, j, weight), in plain torch. Autograd supplies the gradients."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

from glcmnet.kernels.statistics import LOG_FLOOR, Histogram, Index, Mean, Moment, Request, index_of
from glcmnet.kernels.windows import Windows

Product = tuple[Index, ...]
"""The factors of a product of indices. The empty one is 1."""

_MIRRORED: dict[Index, Index] = {"i": "j", "j": "i"}


class Entries(NamedTuple):
    """Cells of a matrix and their weights, each (entries, …).

    In windows, the first axis holds a hard pair's one entry or a soft pair's three.
    """

    i: Tensor
    j: Tensor
    weights: Tensor


def reduce_entries(entries: Entries, request: Request, mirror: bool, windows: Windows = Windows()) -> Tensor:  # noqa: B008
    """Return the statistics (statistics, …) of each window. With ``mirror``, each entry also counts as (j, i)."""
    reduction, results = _Reduction(entries, request, mirror, windows), []
    central = reduction.central_sums()
    histograms: dict[Index, Callable[[str], Tensor]] = {}
    for statistic in request.statistics:
        if isinstance(statistic, Histogram):
            if statistic.index not in histograms:
                histograms[statistic.index] = reduction.histogram(statistic.index)
            results.append(histograms[statistic.index](statistic.summary))
        elif isinstance(statistic, Moment):
            results.append(central[reduction.needed.name(statistic.factors)] / reduction.total)
        else:
            results.append(reduction.sums[statistic] / reduction.total)
    return torch.stack(results)


def second_singular_value(matrices: Tensor, symmetric: bool) -> Tensor:
    """Return the ``SecondSingularValue`` of each matrix (…, L, L) that sums to 1, or 0 where it has none."""
    rows, columns = matrices.sum(-1, keepdim=True), matrices.sum(-2, keepdim=True)
    row_scale, column_scale = (shares.clamp_min(1e-12).rsqrt() * (shares > 1e-12) for shares in (rows, columns))
    # Taking off the product of the marginals removes the first singular value, and leaves the second as the largest.
    rest = (matrices - rows * columns) * row_scale * column_scale
    values = torch.linalg.eigvalsh(rest).abs() if symmetric else torch.linalg.svdvals(rest)
    return values.amax(-1).clamp_max(1)


class _Reduction:
    """An entry lies in many windows, so whatever can be is computed once for the entry."""

    def __init__(self, entries: Entries, request: Request, mirror: bool, windows: Windows) -> None:
        self.i, self.j, self.weights = entries
        self.levels, self.mirror, self.windows = request.levels, mirror, windows
        self.is_hard = bool(windows.sides) and not request.soft
        self.needed = _Products([own.factors for own in request.statistics if isinstance(own, Moment)], mirror)
        self.values = {index: self.values_of(index) for index in self.needed.indices}
        tops = [[(self.levels - 1) * (1 + (index == "sum")) for index in own] for own in self.needed.products]
        self.is_exact = self.is_hard and 2 * max([1, *map(math.prod, tops)]) * windows.size < 2**24
        """Whether float32 holds every sum of those products exactly."""

        views = [(self.i, self.j), (self.j, self.i)] if mirror else [(self.i, self.j)]
        summands: dict[Any, Tensor] = {(): self.weights}
        for mean in [own for own in request.statistics if isinstance(own, Mean)]:
            summands[mean] = _average([mean.table(*view, self.levels) for view in views]) * self.weights
        if self.is_exact:
            summands |= {own: self._product(own, self.values) for own in self.needed.products}
        summed = windows.summed(torch.stack([_sum_entries(values) for values in summands.values()]))
        self.sums = dict(zip(summands, summed.unbind(), strict=True))
        self.total = self.sums[()].detach().round().clamp_min(0.5)

    def values_of(self, index: Index) -> list[Tensor]:
        """Return an index's values, and those of the mirrored entries if they differ."""
        views = [index, _MIRRORED[index]] if self.mirror and index in _MIRRORED else [index]
        return [index_of(view, self.i, self.j, self.levels) for view in views]

    def central_sums(self) -> dict[Product, Tensor]:
        """Return each window's weighted sum of each needed product of deviations from the window's means."""
        needed, sums = self.needed, self.sums
        if not needed.products:
            return {}
        if self.is_exact:
            sums = needed.shifted(sums, {index: (sums[index,] / -self.total).round() for index in needed.indices})
        else:
            sums = self._sums_near_means()
        return needed.shifted(sums, {index: sums[index,] / -self.total for index in needed.indices})

    def _sums_near_means(self) -> dict[Product, Tensor]:
        """Return the sums of products of deviations from whole numbers near each window's means.

        Nothing large cancels in those, and a flat window has exact zeros. They are joined one axis at a time.
        """

        def nearest(summed: Tensor, weight: Tensor) -> Tensor:
            return (summed / weight.clamp_min(0.5)).detach().round()

        needed, values, weight = self.needed, self.values, _sum_entries(self.weights)
        wholes = {index: nearest(_sum_entries(self._product((index,), values)), weight) for index in values}
        deviations = {index: [view - wholes[index] for view in views] for index, views in values.items()}
        sums = {own: _sum_entries(self._product(own, deviations)) for own in needed.products} | {(): weight}
        for axis in self.windows.axes:
            parts = {own: torch.stack(self.windows.along(summed, axis)) for own, summed in sums.items()}
            earlier = {index: torch.stack(self.windows.along(whole, axis)) for index, whole in wholes.items()}
            weight = parts[()].sum(0)
            wholes = {
                index: nearest(parts[index,].addcmul(whole, parts[()]).sum(0), weight)
                for index, whole in earlier.items()
            }
            moved = needed.shifted(parts, {index: whole - wholes[index] for index, whole in earlier.items()})
            sums = {own: moved[own].sum(0) for own in needed.products} | {(): weight}
        return sums

    def _product(self, product: Product, values: Mapping[Index, list[Tensor]]) -> Tensor:
        def one_view(view: int) -> Tensor:
            factors = [values[index][view] if index in values else values["i"][~view] for index in product]
            return reduce(torch.mul, factors)

        differ = self.mirror and product.count("i") != product.count("j")
        return _average([one_view(0), one_view(-1)] if differ else [one_view(0)]) * self.weights

    def histogram(self, index: Index) -> Callable[[str], Tensor]:
        """Return a function that gives each summary of the windows' histograms."""
        codes, halved = self.values_of(index), None
        if self.mirror and index == "joint":  # a cell and its mirror image are one bin, and each holds half of it
            low, high = self.i.minimum(self.j), self.i.maximum(self.j)
            codes, halved = [index_of(index, low, high, self.levels)], (high - low).clamp_max(1)
        if not self.windows.suit_matching(soft=not self.is_hard):
            return self._by_sorting(codes, halved)
        # The two views of "i" or "j" are one more axis of the window.
        windows = self.windows._replace(sides=(2, *self.windows.sides)) if len(codes) > 1 else self.windows
        if self.is_hard:
            # No pair has this code. A folded matrix leaves that of cell (1, 0) free.
            spare = 2 * self.levels if index != "joint" else self.levels**2 if halved is None else self.levels
            return self._by_matching_hard(codes, halved, windows, spare)
        return self._by_matching_soft(codes, halved, windows, [self.i + self.j] if index == "joint" else codes)

    def _by_sorting(self, views: list[Tensor], halved: Tensor | None) -> Callable[[str], Tensor]:
        codes = torch.cat(views) if halved is None else views[0] * 2 + halved
        weights = torch.cat([self.weights / len(views)] * len(views))
        codes, order = self.windows.listed_last(codes).sort()
        weights = self.windows.listed_last(weights)
        bins = torch.cat([codes[..., :1] < 0, codes[..., 1:] != codes[..., :-1]], dim=-1).long().cumsum(-1)
        counts = weights = torch.zeros_like(weights).scatter_add(-1, bins, weights.gather(-1, order))
        if halved is not None:
            counts = weights / (1 + torch.zeros_like(codes).scatter_add(-1, bins, (codes / 2).frac()).sign())
        return partial(_summarise, counts.movedim(-1, 0), weights.movedim(-1, 0), self.total)

    def _by_matching_hard(
        self, views: list[Tensor], halved: Tensor | None, windows: Windows, spare: int
    ) -> Callable[[str], Tensor]:
        # Narrow integers are quickest, but onnxruntime cannot pad them.
        dtype = torch.float32 if torch.compiler.is_exporting() or spare >= 2**16 else torch.int16
        codes = self._side_by_side([((view - spare) * self.weights + (spare - 2**15)).to(dtype) for view in views])
        halves = self.weights * (2 // len(views) if halved is None else 2 - halved)
        counts = windows.matches(codes, None)
        counts = counts * windows.listed(self._side_by_side([halves.to(counts.dtype)] * len(views)))
        return partial(_summarise_hard, self._without_views(counts, views), len(views), self.total)

    def _by_matching_soft(
        self, views: list[Tensor], halved: Tensor | None, windows: Windows, colours: list[Tensor]
    ) -> Callable[[str], Tensor]:
        weights = self.weights / len(views)
        in_one_cell = weights if halved is None else weights / (1 + halved)
        parts = [_by_colour(*own, in_one_cell, weights) for own in zip(colours, views, strict=True)]
        codes, in_one_cell, weights = (self._side_by_side(own)[None] for own in zip(*parts, strict=True))
        listed = windows.matches(codes, in_one_cell), windows.listed(weights)
        counts, weights = (self._without_views(own.flatten(0, 1), views) for own in listed)
        return partial(_summarise, counts, weights, self.total)

    def _side_by_side(self, views: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(views), dim=self.windows.axes[0] - 1) if len(views) > 1 else views[0]

    def _without_views(self, listed: Tensor, views: list[Tensor]) -> Tensor:
        return listed.squeeze(self.windows.axes[0] - 1) if len(views) > 1 else listed


class _Products:
    """The products whose sums are needed to move the origin of the ``wanted`` ones. Mirrored ones are equal."""

    def __init__(self, wanted: Iterable[Product], mirror: bool) -> None:
        self.mirror = mirror
        found: dict[Product, None] = {}
        for product in wanted:
            parts: list[Product] = [()]
            for index in product:
                parts += [(*part, index) for part in parts]
            found |= {self.name(part): None for part in parts[1:]}
        self.products = list(found)
        self.indices = [product[0] for product in found if len(product) == 1]

    def name(self, product: Product) -> Product:
        own, mirrored = sorted(product), sorted([_MIRRORED.get(index, index) for index in product])
        return tuple(mirrored if self.mirror and mirrored < own else own)

    def shifted(self, sums: Mapping[Product, Tensor], steps: Mapping[Index, Tensor]) -> dict[Product, Tensor]:
        """Return the sums once each index has had its step added, by multiplying out one factor at a time."""
        found: dict[tuple[Product, Product], Tensor] = {}

        def expanded(moved: Product, kept: Product) -> Tensor:
            if not moved:
                return sums[self.name(kept)]
            if (moved, kept) not in found:
                index, rest = moved[0], moved[1:]
                step = steps[self.name((index,))[0]]
                found[moved, kept] = expanded(rest, (*kept, index)).addcmul(step, expanded(rest, kept))
            return found[moved, kept]

        return {product: expanded(product, ()) for product in [(), *self.products]}


def _sum_entries(values: Tensor) -> Tensor:
    return values[0] if values.shape[0] == 1 else values.sum(0)


def _average(views: list[Tensor]) -> Tensor:
    return (views[0] + views[1]) / 2 if len(views) > 1 else views[0]


def _by_colour(colours: Tensor, codes: Tensor, *weights: Tensor) -> list[Tensor]:
    """Sort a soft pair's entries by their colour modulo 3, so that only those of one colour need be compared.

    A pair's colours lie within three consecutive numbers, so entries that land together have one code.
    """
    remainders = colours - 3 * ((colours + 0.5) / 3).floor()
    choices = torch.arange(3, device=codes.device).view(3, *[1] * codes.ndim)
    chosen = (remainders == choices).to(codes.dtype)
    return [(chosen * (codes + 1)).amax(1), *((chosen * own).sum(1) for own in weights)]


def _summarise(counts: Tensor, weights: Tensor, total: Tensor, summary: str) -> Tensor:
    """Summarise weights that are listed along the first axis, each with the whole count of the cell that it is in."""
    if summary == "squares":
        return (counts * weights).sum(0) / (total * total)
    if summary == "maximum":
        return counts.amax(0) / total
    # The floor's own term makes the slope ln p + 1 everywhere, empty cells included.
    raised = counts + LOG_FLOOR
    logarithms = (raised / total).log().add(raised.detach().reciprocal(), alpha=LOG_FLOOR)
    entropy = (logarithms * weights).sum(0) / -total
    return entropy + (entropy.clamp_min(0) - entropy).detach()


def _summarise_hard(halves: Tensor, views: int, total: Tensor, summary: str) -> Tensor:
    """Summarise entries that are listed as twice the count of their cell, or as 0 if they do not count."""
    whole, entries = 2 * total, halves.shape[0]
    if torch.compiler.is_exporting():  # ONNX has no sum of narrow integers
        halves = halves.to(total.dtype)
    if summary == "squares":
        return halves.sum(0, dtype=halves.dtype if 2 * entries**2 < 2**15 else total.dtype) / (whole * total * views)
    if summary == "maximum":
        return halves.amax(0) / whole
    shares = halves.addcmul(halves.clamp_max(1) - 1, (-whole).to(halves.dtype)).to(total.dtype).div_(whole)
    # A logarithm is slow, so one serves as many shares as can be multiplied within float32's range.
    together = max([count for count in range(1, int(120 / math.log2(2 * entries)) + 1) if entries % count == 0])
    return reduce(torch.mul, shares.chunk(together)).log().sum(0).abs() / (total * views)
