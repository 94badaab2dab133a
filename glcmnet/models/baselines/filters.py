"""Smoothed filters at several scales. Missing pixels, and the space around the image, take no part in them."""

import math
from functools import partial
from itertools import product

import numpy as np

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.support import entry_point
from glcmnet.kernels.cpu.threads import share_out

SIGMAS = (1, 2, 4, 8, 16)
KINDS = ("brightness", "slope", "curvature_high", "curvature_low")


def blur_reach(sigma: float) -> int:
    return math.ceil(3 * sigma)


REACH = blur_reach(max(SIGMAS)) + 1


def blur(planes: Array, known: Array, sigma: float) -> Array:
    """Return Gaussian means of the planes (C, H, W) over the pixels that are ``known`` (H, W)."""
    return _weighted_means(_with_weights(planes, known), _gaussian(sigma))


def wide_mean(planes: Array, known: Array, reach: int) -> Array:
    """Like ``blur``, with weights that fall evenly to 0 at ``reach``."""
    box = np.ones(reach // 2 * 2 + 1)
    return _weighted_means(_with_weights(planes, known), np.convolve(box, box))


def _gaussian(sigma: float) -> Array:
    return np.exp(-0.5 * (np.arange(-blur_reach(sigma), blur_reach(sigma) + 1) / (sigma or 1)) ** 2)


def _with_weights(planes: Array, known: Array) -> Array:
    return np.concatenate([np.where(known, planes, 0), known[None]], dtype=np.float32)


def _weighted_means(planes: Array, taps: Array) -> Array:
    """Filter along both axes, and divide by what that makes of the last plane, which holds each pixel's weight."""
    means = np.empty((len(planes) - 1, *planes.shape[1:]), np.float32)
    share_out(planes.shape[1], partial(_smooth_rows, planes, taps / taps.sum(), means))
    return means


@entry_point
def _smooth_rows(planes: Array, taps: Array, means: Array, begin: int, end: int) -> None:
    (count, height, width), reach = planes.shape, len(taps) // 2
    padded, sums = np.zeros(width + 2 * reach), np.empty((count, width))
    line = padded[reach:]
    for y in range(begin, end):
        for plane in range(count):
            own = sums[plane]
            for x in range(width):
                line[x] = own[x] = 0
            for row in range(max(y - reach, 0), min(y + reach + 1, height)):
                tap, values = taps[row - y + reach], planes[plane, row]
                for x in range(width):
                    line[x] += tap * values[x]
            for step in range(len(taps)):
                tap, shifted = taps[step], padded[step:]
                for x in range(width):
                    own[x] += tap * shifted[x]
        for plane in range(count - 1):
            for x in range(width):
                means[plane, y, x] = sums[plane, x] / max(sums[count - 1, x], 1e-12)


def filter_names(channels: int) -> list[str]:
    bands = [f"c{channel}/" for channel in range(channels)] if channels > 1 else [""]
    return [f"sigma{sigma}/{band}{kind}" for sigma, kind, band in product(SIGMAS, KINDS, bands)]


def filter_responses(picture: Array, known: Array) -> Array:
    """Return planes in the order of ``filter_names``: the mean, its gradient's length and its Hessian's eigenvalues."""
    planes = np.pad(_with_weights(picture, known), [(0, 0), (1, 1), (1, 1)])
    responses = np.empty((len(SIGMAS), len(KINDS), *picture.shape), np.float32)
    for sigma, own in zip(SIGMAS, responses, strict=True):
        share_out(len(known), partial(_differentiate_rows, _weighted_means(planes, _gaussian(sigma)), own))
    return responses.reshape(-1, *known.shape)


@entry_point
def _differentiate_rows(means: Array, out: Array, begin: int, end: int) -> None:
    half = np.float32(0.5)
    for plane in range(len(means)):
        for y in range(begin, end):
            above, row, below = means[plane, y], means[plane, y + 1], means[plane, y + 2]
            for x in range(out.shape[3]):
                centre, down, right = row[x + 1], below[x + 1] - above[x + 1], row[x + 2] - row[x]
                vertical = below[x + 1] + above[x + 1] - (centre + centre)
                horizontal = row[x + 2] + row[x] - (centre + centre)
                mixed = ((below[x + 2] - above[x + 2]) - (below[x] - above[x])) * half * half
                middle, gap = (vertical + horizontal) * half, (vertical - horizontal) * half
                spread = np.sqrt(gap * gap + mixed * mixed)
                out[0, plane, y, x], out[1, plane, y, x] = centre, np.sqrt(down * down + right * right) * half
                out[2, plane, y, x], out[3, plane, y, x] = middle + spread, middle - spread
