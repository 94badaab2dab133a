"""Which windows and distances a bank of maps has. Working that out does not import torch."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from glcmnet.layer.options import parse_options


class Scale(NamedTuple):
    distance: int | None
    keywords: dict[str, Any]
    """Of the ``GLCM`` layer, with the window and the offsets at that distance."""


def plan_scales(
    keywords: Mapping[str, Any], windows: Sequence[int | None], distances: Sequence[int] | None = None
) -> tuple[list[Scale], list[str]]:
    """Return every window with every distance, and a note that names the pairs left out because they cannot fit.

    A distance multiplies the offsets, so at distance 4 the diagonal (1, 1) is (4, 4).

    >>> scales, notes = plan_scales({}, [3, 9], [1, 4])
    >>> [(scale.keywords["window"], scale.keywords["offsets"]) for scale in scales]
    [(3, [(0, 1)]), (9, [(0, 1)]), (9, [(0, 4)])]
    >>> notes
    ['no maps for window 3 at distance 4: a pair of pixels must fit inside its window']
    """
    if distances is not None and (not distances or min(distances) < 1):
        raise ValueError(f"distances must be whole numbers from 1, such as [1, 4], got {list(distances)}")
    scales, left_out = [], []
    for window in windows if distances is None else dict.fromkeys(windows):
        own: Any = {**keywords, "window": window}
        directions = parse_options(own).offsets
        if distances is None:
            scales.append(Scale(None, own))
        for distance in dict.fromkeys(distances or ()):
            offsets = [(down * distance, right * distance) for down, right in directions]
            if window is None or all(abs(step) < window for offset in offsets for step in offset):
                scales.append(Scale(distance, own | {"offsets": offsets}))
            else:
                left_out.append(f"window {window} at distance {distance}")
    problem = f"no maps for {', '.join(left_out)}: a pair of pixels must fit inside its window"
    if not scales:
        raise ValueError(f"{problem}, so use a larger window or shorter distances")
    return scales, [problem] if left_out else []
