"""Masks that were painted over a copy of their picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from glcmnet.arrays import Array
from glcmnet.data.ranges import strips
from glcmnet.io.images import open_image
from glcmnet.io.masks import Mask

FEWEST_VALUES = 32
"""A mask with fewer holds no picture."""
_DECODERS_DIFFER = 16
"""A paint program may have decoded the picture a little differently."""
_EDGE = 3
"""How far a smooth brush blends its colour with the picture."""
_SMALLEST_STROKE = 16


def distance_from_picture(mask: Mask, image: Path) -> Array | None:
    """Return how far each pixel's colour is from the picture's, or None if the mask does not show the picture."""
    raster = open_image(image)
    if raster.dtype != np.uint8 or raster.shape[2] not in (1, 3) or len(mask.values) < FEWEST_VALUES:
        return None
    if not all(value.colour for value in mask.values):
        return None
    codes = bytes.fromhex("".join(str(value.colour)[1:] for value in mask.values))
    colours = np.frombuffer(codes, np.uint8).reshape(-1, 3).astype(np.int16)
    distance = np.zeros(mask.indices.shape, np.uint8)
    for rows, pixels, _ in strips(raster):
        for band in range(3):
            own = abs(colours[:, band][mask.indices[rows]] - pixels[..., band % raster.shape[2]])
            np.maximum(distance[rows], own, out=distance[rows], casting="unsafe")
    return distance if 4 * np.count_nonzero(distance) < 3 * distance.size else None


def unlisted_strokes(mask: Mask, image: Path, is_listed: Sequence[bool]) -> list[str]:
    """Return the colours that were painted over the picture, of those values that are not listed."""
    from scipy.ndimage import maximum_filter  # slow to load

    if (distance := distance_from_picture(mask, image)) is None:
        return []
    indices, painted = mask.indices, distance > _DECODERS_DIFFER
    painted &= ~maximum_filter(painted & np.array(is_listed)[indices], 2 * _EDGE + 1)
    in_run = (indices[1:, 1:] == indices[:-1, 1:]) | (indices[1:, 1:] == indices[1:, :-1])
    found, areas = np.unique(indices[1:, 1:][painted[1:, 1:] & in_run], return_counts=True)
    return [str(mask.values[index].colour) for index in found[areas >= _SMALLEST_STROKE]]
