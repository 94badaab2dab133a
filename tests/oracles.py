"""Independent definitions to test against: scikit-image, and formulas on its matrices."""

import math

import numpy as np
from skimage.feature import graycomatrix, graycoprops

SKIMAGE_NAMES = {
    name.lower(): name
    for name in "contrast dissimilarity homogeneity ASM energy correlation mean variance std entropy".split()  # noqa: SIM905
}


def pair_counts(levels, count, offset, symmetric):
    """The counts of a picture or a volume, from the coordinates of every pixel and its partner."""
    own = np.argwhere(levels >= 0)
    own = own[((own + offset >= 0) & (own + offset < levels.shape)).all(1)]
    i, j = levels[tuple(own.T)].astype(int), levels[tuple((own + offset).T)].astype(int)
    counts = np.zeros((count, count))
    np.add.at(counts, (i[j >= 0], j[j >= 0]), 1)
    return counts + counts.T if symmetric else counts


def hard_matrix(levels, count, offset, symmetric):
    """scikit-image's normalised matrix of a patch, or a volume's by its definition. Negative levels are invalid."""
    if levels.ndim == 3:
        matrix = pair_counts(levels, count, offset, symmetric)
        return matrix / max(matrix.sum(), 1)
    patch = np.where(levels < 0, count, levels).astype(np.uint16)
    matrix = graycomatrix(patch, [math.hypot(*offset)], [math.atan2(*offset)], count + 1, symmetric=symmetric)
    matrix = matrix[:count, :count, 0, 0].astype(float)
    return matrix / max(matrix.sum(), 1)


def soft_matrix(levels, count, offset, symmetric):
    """The exact mean over u in [0, 1) of the hard matrix of floor(levels + u)."""
    levels = levels.astype(float)
    cuts = np.unique([0, 1, *(1 - levels.ravel() % 1)])
    total = np.zeros((count, count))
    for low, high in zip(cuts[:-1], cuts[1:], strict=True):  # noqa: RUF007
        stepped = np.minimum(np.floor(levels + (low + high) / 2), count - 1)
        total += (high - low) * hard_matrix(np.where(levels < 0, -1, stepped), count, offset, symmetric)
    return total


def entropy(p):
    p = p[p > 0]
    return -(p * np.log(p)).sum()


def maximal_correlation(p):
    """Haralick's: the root of the second largest eigenvalue of Q. 1 where a marginal is flat."""
    p = p[p.any(1)][:, p.any(0)]
    if 1 in p.shape:
        return 1.0
    q = np.einsum("ik,jk->ij", p / p.sum(1)[:, None], p / p.sum(0))
    return math.sqrt(max(np.sort(np.linalg.eigvals(q).real)[-2], 0))


def feature(p, name, softness=0.0):
    """One feature of a normalised matrix."""
    if not p.any():
        return 0.0
    if name == "maximal_correlation":
        return maximal_correlation(p)
    if name in SKIMAGE_NAMES and not (name == "correlation" and softness):
        if name == "correlation" and 1 in (p.any(0).sum(), p.any(1).sum()):
            return 1.0  # scikit-image's rule, which its own rounding misses on some bright flat marginals
        return graycoprops(p[:, :, None, None], SKIMAGE_NAMES[name])[0, 0]
    count = len(p)
    i, j = np.nonzero(p)
    p = p[i, j]
    gap, both = abs(i - j), i + j
    di, dj = i - p @ i, j - p @ j
    p_i, p_j = np.bincount(i, p), np.bincount(j, p)
    information = max((p * np.log(p / (p_i[i] * p_j[j]))).sum(), 0)
    largest = max(entropy(p_i), entropy(p_j))
    epsilon = 0.01 * softness
    return {
        "correlation": lambda: (p @ (di * dj) + epsilon) / (math.sqrt((p @ di**2) * (p @ dj**2)) + epsilon),
        "inverse_difference": lambda: (p / (1 + gap)).sum(),
        "inverse_difference_normalized": lambda: (p / (1 + gap / count)).sum(),
        "inverse_difference_moment_normalized": lambda: (p / (1 + gap**2 / count**2)).sum(),
        "inverse_variance": lambda: (p[gap > 0] / gap[gap > 0] ** 2).sum(),
        "joint_maximum": lambda: p.max(),
        "autocorrelation": lambda: p @ (i * j),
        "cluster_tendency": lambda: p @ (di + dj) ** 2,
        "cluster_shade": lambda: p @ (di + dj) ** 3,
        "cluster_prominence": lambda: p @ (di + dj) ** 4,
        "sum_average": lambda: p @ both,
        "sum_variance": lambda: p @ (both - p @ both) ** 2,
        "sum_entropy": lambda: entropy(np.bincount(both, p)),
        "difference_variance": lambda: p @ (gap - p @ gap) ** 2,
        "difference_entropy": lambda: entropy(np.bincount(gap, p)),
        "information_correlation_1": lambda: -information / largest if largest > 1e-9 else 0.0,
        "information_correlation_2": lambda: math.sqrt(1 - math.exp(-2 * information)),
    }[name]()


def feature_maps(levels, count, window, offset, names, symmetric=True, softness=0.0, pixels=None):
    """Maps (F, …) of one plane, from the clipped window around each pixel; NaN where not asked for."""
    radii = np.broadcast_to(window, levels.ndim) // 2
    out = np.full((len(names), *levels.shape), np.nan)
    for at in pixels or np.ndindex(levels.shape):
        patch = levels[tuple(slice(max(x - r, 0), x + r + 1) for x, r in zip(at, radii, strict=True))]
        matrix = (soft_matrix if softness else hard_matrix)(patch, count, offset, symmetric)
        out[:, *at] = [feature(matrix, name, softness) for name in names]
    return out
