"""Smoothed filters at several scales. Missing pixels, and the space around the image, take no part in them."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter, uniform_filter

from glcmnet.arrays import Array

SIGMAS = (1, 2, 4, 8, 16)
KINDS = ("brightness", "slope", "curvature_high", "curvature_low")


def blur_reach(sigma: float) -> int:
    return math.ceil(3 * sigma)


REACH = blur_reach(max(SIGMAS)) + 1


def blur(planes: Array, known: Array, sigma: float) -> Array:
    """Return Gaussian means of the planes (C, H, W) over the pixels that are ``known`` (H, W)."""
    smooth = partial(gaussian_filter, sigma=sigma, mode="constant", radius=blur_reach(sigma), axes=(1, 2))
    return _mean_of_known(planes, known, smooth)


def wide_mean(planes: Array, known: Array, reach: int) -> Array:
    """Like ``blur``, with weights that fall evenly to 0 at ``reach``. Its cost does not grow with the reach."""
    box = partial(uniform_filter, size=reach // 2 * 2 + 1, mode="constant", axes=(1, 2))
    margin = reach // 2  # the first pass also spreads past the edge, as it does into missing pixels

    def smooth(stacked: Array) -> Array:
        sums: Array = box(box(np.pad(stacked, [(0, 0), (margin, margin), (margin, margin)])))
        return sums[:, margin : -margin or None, margin : -margin or None].clip(0)

    return _mean_of_known(planes, known, smooth)


def _mean_of_known(planes: Array, known: Array, smooth: Callable[[Array], Array]) -> Array:
    sums = smooth(np.concatenate([np.where(known, planes, 0), known[None]], dtype=np.float32))
    means: Array = sums[:-1] / np.maximum(sums[-1], 1e-12)
    return means


def filter_names(channels: int) -> list[str]:
    bands = [f"c{channel}/" for channel in range(channels)] if channels > 1 else [""]
    return [f"sigma{sigma}/{band}{kind}" for sigma, kind, band in product(SIGMAS, KINDS, bands)]


def filter_responses(picture: Array, known: Array) -> list[Array]:
    """Return (C, H, W) for each scale and kind: the mean, its gradient's length and its Hessian's eigenvalues."""
    picture, known, responses = np.pad(picture, [(0, 0), (1, 1), (1, 1)]), np.pad(known, 1), []
    for sigma in SIGMAS:
        mean = blur(picture, known, sigma)
        centre, down, right = mean[:, 1:-1, 1:-1], mean[:, 2:] - mean[:, :-2], mean[:, 1:-1, 2:] - mean[:, 1:-1, :-2]
        vertical = mean[:, 2:, 1:-1] + mean[:, :-2, 1:-1] - 2 * centre
        horizontal = mean[:, 1:-1, 2:] + mean[:, 1:-1, :-2] - 2 * centre
        mixed = (down[..., 2:] - down[..., :-2]) / 4
        middle, spread = (vertical + horizontal) / 2, np.sqrt(((vertical - horizontal) / 2) ** 2 + mixed**2)
        responses += [centre, np.sqrt(down[..., 1:-1] ** 2 + right**2) / 2, middle + spread, middle - spread]
    return responses
