"""Undoing what JPEG compression does to a black and white mask."""

from functools import partial

import numpy as np

from glcmnet.io.stored import Stored, window_of

_REACH = 15
"""How far ringing spreads from an edge: one block of 8, or two if the mask was cropped and saved again."""
_DRIFT = 8
"""How far compression may move an even patch."""


def black_and_white(stored: Stored) -> Stored | None:
    """Return the mask as 0 and 255, or None if it may hold any other value, which a threshold would lose."""
    from scipy.ndimage import maximum_filter, minimum_filter  # slow to load, and few masks need it

    height, width, count = stored.shape
    pixels = stored.read(slice(0, height), slice(0, width), range(count))
    grey = pixels[..., count // 2]
    white = grey > 127
    if (np.ptp(pixels, axis=-1) > _DRIFT).any() or (np.ptp(grey) and not white.any()):  # colours, or class indices
        return None
    error, side = np.where(white, 255 - grey, grey), 2 * _REACH + 1
    inner = minimum_filter(white, side) == maximum_filter(white, side)
    edges = sum(np.count_nonzero(np.diff(white, axis=axis)) for axis in (0, 1))
    has_third_value = (
        any(len(np.unique(grey[inner & part])) > 1 for part in (white, ~white))
        or minimum_filter(error, 4).max() > _DRIFT
        or 2 * np.count_nonzero(error > 80) > edges  # a thin grey outline, as in a trimap
    )
    if has_third_value:
        return None
    return Stored((height, width, 1), np.dtype(np.uint8), partial(window_of, white[..., None] * np.uint8(255)))
