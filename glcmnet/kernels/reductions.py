"""Statistics of groups of entries (i, j, weight), in plain torch. Autograd supplies the gradients."""

from collections.abc import Callable

import torch
from torch import Tensor

from glcmnet.kernels.statistics import LOG_FLOOR, Histogram, Index, Mean, Moment, Request, index_of

Regroup = Callable[[Tensor], Tensor]


def reduce_entries(
    entries: tuple[Tensor, Tensor, Tensor], request: Request, mirror: bool, listed: Regroup, summed: Regroup
) -> Tensor:
    """Return each group's statistics, along the last axis.

    ``listed`` lists each group's values along the last axis, and ``summed`` adds them up. With
    ``mirror``, each entry also counts as (j, i).
    """
    (i, j, weights), levels = entries, request.levels
    views = [(i, j), (j, i)] if mirror else [(i, j)]

    # An entry lies in many groups, so whatever can be is computed before they are listed.
    means = [statistic for statistic in request.statistics if isinstance(statistic, Mean)]
    tables = [_average([mean.table(*view, levels) for view in views]) * weights for mean in means]
    sums = summed(torch.stack([weights, *tables])).unbind()
    total = sums[0].detach().round().clamp_min(0.5)
    held = listed(weights) if len(means) < len(request.statistics) else weights

    def mean(values: list[Tensor]) -> Tensor:
        return (_average(values) * held).sum(-1, keepdim=True) / total

    def centred(index: Index) -> list[Tensor]:
        values = [listed(index_of(index, *view, levels)) for view in (views if index in ("i", "j") else views[:1])]
        # Taking a whole number off first leaves exact zeros in a flat window.
        whole = mean(values).detach().round()
        values = [value - whole for value in values]
        rest = mean(values)
        return [value - rest for value in values]

    def histogram(index: Index) -> tuple[Tensor, Tensor]:
        if mirror and index in ("i", "j"):
            return _count(torch.cat([listed(i), listed(j)], dim=-1), torch.cat([held, held], dim=-1) / 2, False)
        codes, folded = index_of(index, i, j, levels), mirror and index == "joint"
        if folded:
            codes = 2 * codes.minimum(index_of(index, j, i, levels)) + (i != j)
        return _count(listed(codes), held, folded)

    results, later_sums = [], iter(sums[1:])
    deviations: dict[Index, list[Tensor]] = {}
    histograms: dict[Index, tuple[Tensor, Tensor]] = {}
    for statistic in request.statistics:
        if isinstance(statistic, Moment):
            for index in statistic.factors:
                if index not in deviations:
                    mirrored = mirror and index == "j" and "i" in deviations
                    deviations[index] = deviations["i"][::-1] if mirrored else centred(index)
            products = deviations[statistic.factors[0]]
            for index in statistic.factors[1:]:
                factors = deviations[index]  # a sum or a difference has one view, which serves both of i or j
                both = range(max(len(products), len(factors)))
                products = [products[view % len(products)] * factors[view % len(factors)] for view in both]
            results.append(mean(products))
        elif isinstance(statistic, Histogram):
            if statistic.index not in histograms:
                histograms[statistic.index] = histogram(statistic.index)
            results.append(_summarise(statistic.summary, *histograms[statistic.index], total))
        else:
            results.append(next(later_sums) / total)
    return torch.cat(results, dim=-1)


def second_singular_value(matrices: Tensor, symmetric: bool) -> Tensor:
    """Return the ``SecondSingularValue`` of each matrix (…, L, L) that sums to 1, or 0 where it has none."""
    rows, columns = matrices.sum(-1, keepdim=True), matrices.sum(-2, keepdim=True)
    row_scale, column_scale = (shares.clamp_min(1e-12).rsqrt() * (shares > 1e-12) for shares in (rows, columns))
    # Taking off the product of the marginals removes the first singular value, and leaves the second as the largest.
    rest = (matrices - rows * columns) * row_scale * column_scale
    values = torch.linalg.eigvalsh(rest).abs() if symmetric else torch.linalg.svdvals(rest)
    return values.amax(-1).clamp_max(1)


def _average(views: list[Tensor]) -> Tensor:
    return views[0].lerp(views[1], 0.5) if len(views) > 1 else views[0]


def _count(codes: Tensor, weights: Tensor, folded: bool) -> tuple[Tensor, Tensor]:
    """Return the count of each distinct code (then zeros), and the number of cells with that count.

    With ``folded``, an odd code stands for two mirrored cells.
    """
    codes, order = codes.sort(dim=-1)
    runs = torch.cat([codes[..., :1] < 0, codes[..., 1:] != codes[..., :-1]], dim=-1).long().cumsum(-1)
    counts = torch.zeros_like(weights).scatter_add(-1, runs, weights.gather(-1, order))
    if not folded:
        return counts, counts.new_ones(())
    cells = 1 + torch.zeros_like(codes).scatter_add(-1, runs, (codes / 2).frac()).sign()
    return counts / cells, cells


def _summarise(summary: str, counts: Tensor, cells: Tensor, total: Tensor) -> Tensor:
    shares = counts / total
    if summary == "squares":
        return (cells * shares * shares).sum(-1, keepdim=True)
    if summary == "maximum":
        return shares.max(-1, keepdim=True).values
    # With the floor on both factors the slope is ln p + 1 everywhere, empty cells included.
    floor = LOG_FLOOR / total
    raised = shares + floor
    entropy = (cells * (floor * floor.log() - raised * raised.log())).sum(-1, keepdim=True)
    return entropy + (entropy.clamp_min(0) - entropy).detach()
