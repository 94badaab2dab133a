"""The interval of a mean difference over seeds and folds."""

import numpy as np
from scipy import stats

from glcmnet.arrays import Array


def mean_interval(gaps: Array) -> tuple[float, float | None, float | None]:
    """Return the mean of differences (seeds, folds) and its 95% interval. One difference has no interval.

    Runs of one fold share its images, and runs of one seed their first weights, so they are not independent.
    Both are taken as random effects of a two-way analysis of variance, with Satterthwaite's degrees of
    freedom. With one seed or one fold, that is Student's paired t.

    >>> [round(value, 2) for value in mean_interval(np.array([[1], [2], [3]]))]
    [2.0, -0.48, 4.48]
    """
    mean, (seeds, folds) = float(gaps.mean()), gaps.shape
    if gaps.size < 2:
        return mean, None, None
    variance, freedom = float(gaps.var(ddof=1)), gaps.size - 1.0
    if seeds > 1 and folds > 1 and variance:
        effects = [(folds * gaps.mean(1).var(ddof=1), seeds - 1), (seeds * gaps.mean(0).var(ddof=1), folds - 1)]
        left = gaps - gaps.mean(1, keepdims=True) - gaps.mean(0) + mean
        noise = np.square(left).sum() / (noise_freedom := (seeds - 1) * (folds - 1))
        terms = [(square, own) for square, own in effects if square > noise]  # no effect has a negative variance
        terms.append(((1 - len(terms)) * noise, noise_freedom))
        variance = sum(square for square, _ in terms)
        freedom = max(variance**2 / sum(square**2 / own for square, own in terms), min(seeds, folds) - 1)
    reach = float(stats.t.ppf(0.975, freedom) * np.sqrt(variance / gaps.size))
    return mean, mean - reach, mean + reach
