"""The layer's options and their checks. Reading them does not import torch."""

import difflib
import math
import operator
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, get_args

from glcmnet.layer.features import FEATURES, PAPER_FEATURES

Mode = Literal["hard", "soft", "straight_through"]
Planes = Literal["luma", "each", "cross", "learned"]
Backend = Literal["auto", "numba", "triton", "torch"]


class Keywords(TypedDict, total=False):
    """The options as keyword arguments."""

    levels: int
    window: int | None
    offsets: Sequence[Sequence[int]]
    features: Sequence[str]
    mode: Mode
    softness: float
    value_range: Sequence[float] | None
    planes: Planes
    in_channels: int | None
    learn_bins: bool
    symmetric: bool
    average_offsets: bool
    stride: int
    backend: Backend


@dataclass(frozen=True)
class Options:
    """Checked options in one spelling. ``GLCM`` documents them."""

    levels: int = 32
    window: int | None = 7
    offsets: tuple[tuple[int, int], ...] = ((0, 1),)
    features: tuple[str, ...] = PAPER_FEATURES
    mode: Mode = "soft"
    softness: float = 1.0
    value_range: tuple[float, float] | None = None
    planes: Planes = "luma"
    in_channels: int | None = None
    learn_bins: bool = False
    symmetric: bool = True
    average_offsets: bool = False
    stride: int = 1
    backend: Backend = "auto"

    def as_keywords(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Keywords.__annotations__}  # vars() does not always compile

    @property
    def learns(self) -> bool:
        return self.learn_bins or self.planes == "learned"

    @property
    def counts_both_ways(self) -> bool:
        return self.symmetric and self.planes != "cross"


def parse_options(keywords: Keywords) -> Options:
    """Return checked options, or raise a ``ValueError`` that names the fix."""
    for name in keywords:
        check_choice("option", name, tuple(Keywords.__annotations__))
    given: dict[str, Any] = {**Options().as_keywords(), **keywords}
    for name, choices in [("mode", Mode), ("planes", Planes), ("backend", Backend)]:
        check_choice(name, given[name], get_args(choices))

    given["levels"] = _whole("levels", given["levels"], 2, 256)
    given["stride"] = _whole("stride", given["stride"], 1, 4096)
    if given["in_channels"] is not None:
        given["in_channels"] = _whole("in_channels", given["in_channels"], 1, 65536)
    if given["window"] is not None:
        given["window"] = window = _whole("window", given["window"], 3, 63)
        if window % 2 == 0:
            raise ValueError(f"window must be odd, got {window}: use {window - 1} or {window + 1}")
    given["softness"] = float(given["softness"])
    if not 0 < given["softness"] <= 1:
        raise ValueError(f"softness must lie in (0, 1], got {given['softness']}; for no blend use mode='hard'")
    given["features"] = _features(given["features"])
    given["offsets"] = _offsets(given["offsets"], given["window"], across_planes=given["planes"] == "cross")
    given["value_range"] = parse_range("value_range", given["value_range"])

    options = Options(**given)
    if options.planes == "learned" and options.in_channels is None:
        raise ValueError("planes='learned' needs in_channels, for example in_channels=3")
    if options.learns and options.mode == "hard":
        raise ValueError(
            "mode='hard' passes no gradient, so learn_bins and planes='learned' cannot train: "
            "use mode='soft' or 'straight_through', and set layer.mode = 'hard' afterwards"
        )
    if options.in_channels is not None:
        check_channels(options, options.in_channels, f"in_channels={options.in_channels}")
    return options


def check_channels(options: Options, channels: int, source: str) -> None:
    """Refuse a number of channels that ``options.planes`` cannot use."""
    if options.in_channels not in (None, channels):
        raise ValueError(f"the layer has in_channels={options.in_channels}, but got {source}")
    if options.planes == "luma" and channels not in (1, 3):
        raise ValueError(
            f"planes='luma' needs 1 or 3 channels, got {source}: put channels first, as (N, C, H, W), "
            "or use planes='each' or 'learned'"
        )
    if options.planes == "cross" and channels < 2:
        raise ValueError(f"planes='cross' needs 2 or more channels, got {source}: use planes='each'")


def check_choice(what: str, value: object, choices: Sequence[str]) -> None:
    """Refuse a value that is not among the choices, suggesting the nearest."""
    if value not in choices:
        nearest = difflib.get_close_matches(str(value), choices, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        raise ValueError(f"unknown {what} {value!r}.{hint} Choose from: {', '.join(choices)}")


def parse_range(name: str, value_range: Sequence[float] | None) -> tuple[float, float] | None:
    if value_range is None:
        return None
    ends = [float(end) for end in value_range]
    if len(ends) != 2 or not -math.inf < ends[0] < ends[1] < math.inf:
        raise ValueError(f"{name} must be (low, high) with finite low < high, got {value_range!r}")
    return ends[0], ends[1]


def polar_offsets(distances: float | Iterable[float], angles: float | Iterable[float]) -> list[tuple[int, int]]:
    """Return the offsets that scikit-image uses for these distances and angles (in radians).

    >>> polar_offsets([1], [0, math.pi / 4, math.pi / 2, 3 * math.pi / 4])
    [(0, 1), (1, 1), (1, 0), (1, -1)]

    Each distance takes every angle in turn. Rows count down, so angles turn clockwise on screen.
    """

    def nearest(value: float) -> int:  # halves go away from zero, as in C
        whole, part = divmod(abs(value), 1)
        return int(math.copysign(whole + (part >= 0.5), value))

    lengths, turns = (list(given) if isinstance(given, Iterable) else [given] for given in (distances, angles))
    offsets = [(nearest(math.sin(turn) * d), nearest(math.cos(turn) * d)) for d in lengths for turn in turns]
    if repeated := sorted({offset for offset in offsets if offsets.count(offset) > 1}):
        warnings.warn(
            f"these distances and angles round to duplicate offsets {repeated}; maps will repeat", stacklevel=2
        )
    return offsets


def _whole(name: str, value: Any, low: int, high: int) -> int:
    if not hasattr(value, "__index__") or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}, got {value!r}")
    return operator.index(value)


def _features(names: Sequence[str]) -> tuple[str, ...]:
    features = tuple(str(name).lower() for name in ([names] if isinstance(names, str) else names))
    if not features:
        raise ValueError("features is empty: name at least one, such as 'contrast'")
    for name in features:
        check_choice("feature", name, FEATURES)
    return features


def _offsets(given: Any, window: int | None, across_planes: bool) -> tuple[tuple[int, int], ...]:
    try:
        offsets = tuple((operator.index(down), operator.index(right)) for down, right in given)
    except (TypeError, ValueError):
        offsets = ()
    if not offsets:
        raise ValueError(f"offsets must be a list of whole (rows, columns) pairs such as [(0, 1)], got {given!r}")
    for offset in offsets:
        if offset == (0, 0) and not across_planes:
            raise ValueError("offset (0, 0) pairs a pixel with itself: use (0, 1), or planes='cross'")
        reach = max(map(abs, offset))
        if reach >= (window or 65536):
            raise ValueError(f"offset {offset} does not fit window={window}: shorten it or use a larger window")
    return offsets
