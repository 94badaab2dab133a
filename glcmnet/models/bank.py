"""A bank: GLCM layers at several windows and distances."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from glcmnet.layer.module import GLCM
from glcmnet.models.scales import plan_scales
from glcmnet.tiling import halo_of


class _AtDistance(GLCM):
    """A layer that remembers what its offsets were multiplied by, to name its maps."""

    def __init__(self, distance: int, keywords: dict[str, Any]) -> None:
        super().__init__(**keywords)
        self.distance = distance


def build_bank(
    keywords: Mapping[str, Any], windows: Sequence[int | None], distances: Sequence[int] | None = None
) -> list[GLCM]:
    """Return a layer for each window, or for each window with each distance that fits it.

    >>> map_names(build_bank({"features": ["contrast"]}, [3, 9], [1, 4]), 1)
    ['w3/d1/contrast', 'w9/d1/contrast', 'w9/d4/contrast']
    """
    scales, _ = plan_scales(keywords, windows, distances)
    return [GLCM(**own) if distance is None else _AtDistance(distance, own) for distance, own in scales]


def map_names(layers: Sequence[GLCM], channels: int) -> list[str]:
    """Return a different name for each map of the layers, given images with this many channels."""
    names, seen = [], Counter[str]()
    for layer in layers:
        prefix = f"w{layer.options.window}/" if len(layers) > 1 else ""
        if isinstance(layer, _AtDistance):
            prefix = f"w{layer.options.window}/d{layer.distance}/"
        for name in (prefix + own for own in layer.names_for(channels)):
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return names


def reach(layers: Sequence[GLCM]) -> int:
    """Return the halo that a tile needs for its maps to equal the whole image's, which no window of None can have."""
    return max((halo_of(layer.options.window or 0, layer.options.stride) for layer in layers), default=0)
