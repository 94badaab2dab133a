"""The layer's options and their checks. Reading them does not import torch."""

import math
import operator
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, TypedDict, get_args

from glcmnet.layer.features import PAPER_FEATURES, key_of, suggestion

Mode = Literal["hard", "soft", "straight_through"]
PlaneChoice = Literal["luma", "each", "cross", "learned"]
Backend = Literal["auto", "numba", "triton", "torch"]

_FARTHEST = 65536
"""Offsets in a whole image are shorter than this."""


class Keywords(TypedDict, total=False):
    """The options as keyword arguments."""

    levels: int
    window: int | Sequence[int] | None
    offsets: Sequence[Sequence[int]]
    features: Sequence[str]
    mode: Mode
    softness: float
    value_range: Sequence[float] | None
    planes: PlaneChoice
    in_channels: int | None
    learn_bins: bool
    symmetric: bool
    average_offsets: bool
    merge_offsets: bool
    stride: int
    backend: Backend


@dataclass(frozen=True)
class Options:
    """Checked options in one spelling. ``GLCM`` documents them."""

    levels: int = 32
    window: Any = 7
    """A side, three sides for a volume, or None."""
    offsets: tuple[tuple[int, ...], ...] = ((0, 1),)
    features: tuple[str, ...] = PAPER_FEATURES
    mode: Mode = "soft"
    softness: float = 1.0
    value_range: tuple[float, float] | None = None
    planes: PlaneChoice = "luma"
    in_channels: int | None = None
    learn_bins: bool = False
    symmetric: bool = True
    average_offsets: bool = False
    merge_offsets: bool = False
    stride: int = 1
    backend: Backend = "auto"

    def as_keywords(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Keywords.__annotations__}  # vars() does not always compile

    @property
    def dimensions(self) -> int:
        """2 for pictures and 3 for volumes."""
        return len(self.offsets[0])

    @property
    def sides(self) -> tuple[int, ...]:
        """The window's side along each axis."""
        return self.window if isinstance(self.window, tuple) else (self.window,) * self.dimensions

    @property
    def offsets_kept(self) -> int:
        """The number of offsets that get maps of their own."""
        return 1 if self.average_offsets or self.merge_offsets else len(self.offsets)

    @property
    def learns(self) -> bool:
        return self.learn_bins or self.planes == "learned"

    @property
    def counts_both_ways(self) -> bool:
        return self.symmetric and self.planes != "cross"


def parse_options(keywords: Keywords, dimensions: int = 2) -> Options:
    """Return checked options, or raise a ``ValueError`` that names the fix."""
    for name in keywords:
        check_choice("option", name, tuple(Keywords.__annotations__))
    given: dict[str, Any] = {**Options().as_keywords(), **keywords}
    for name, choices in [("mode", Mode), ("planes", PlaneChoice), ("backend", Backend)]:
        check_choice(name, given[name], get_args(choices))

    given["levels"] = parse_whole("levels", given["levels"], 2, 256)
    given["stride"] = parse_whole("stride", given["stride"], 1, 4096)
    if given["in_channels"] is not None:
        given["in_channels"] = parse_whole("in_channels", given["in_channels"], 1, 65536)
    for name in ("learn_bins", "symmetric", "average_offsets", "merge_offsets"):
        given[name] = parse_flag(name, given[name])
    given["window"] = window = _window(given["window"], dimensions)
    sides = window if isinstance(window, tuple) else (window or _FARTHEST,) * dimensions
    if dimensions == 3 and "offsets" not in keywords:
        given["offsets"] = [offset for offset in directions(3) if _fits(offset, sides)]
        given["average_offsets"] = given["average_offsets"] or "average_offsets" not in keywords
    given["offsets"] = parse_offsets(given["offsets"], dimensions, across_planes=given["planes"] == "cross")
    for offset in given["offsets"]:
        if not _fits(offset, sides):
            raise ValueError(f"offset {offset} does not fit window={window}: shorten it or use a larger window")
    given["softness"] = parse_softness(given["softness"])
    given["features"] = parse_features(given["features"])
    given["value_range"] = parse_range("value_range", given["value_range"])

    options = Options(**given)
    if window is not None and options.merge_offsets:
        raise ValueError("merge_offsets is for whole images: set window=None, or use average_offsets")
    if window is not None and "maximal_correlation" in options.features:
        raise ValueError("maximal_correlation needs a whole matrix: set window=None, or use region_features")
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
            f"planes='luma' needs 1 or 3 channels, got {source}: put channels first, as {shape_name(options)}, "
            "or use planes='each' or 'learned'"
        )
    if options.planes == "cross" and channels < 2:
        raise ValueError(f"planes='cross' needs 2 or more channels, got {source}: use planes='each'")


def shape_name(options: Options) -> str:
    return "(N, C, H, W)" if options.dimensions == 2 else "(N, C, D, H, W)"


def dimensions_of(keywords: Keywords) -> int | None:
    """Return 2 or 3 if the window or the offsets fit only pictures or only volumes."""
    offsets: Any = keywords.get("offsets")
    if isinstance(keywords.get("window"), Iterable):
        return 3
    try:
        return None if offsets is None else 3 if len(offsets[0]) == 3 else 2
    except (TypeError, LookupError):  # parse_offsets says what is wrong
        return 2


def directions(dimensions: int) -> list[tuple[int, ...]]:
    """Return the offset to one of each two opposite neighbours: 4 in a picture and 13 in a volume.

    >>> directions(2)
    [(0, 1), (1, -1), (1, 0), (1, 1)]
    """
    return [offset for offset in product((-1, 0, 1), repeat=dimensions) if offset > (0,) * dimensions]


def check_choice(what: str, value: object, choices: Sequence[str]) -> None:
    """Refuse a value that is not among the choices, suggesting the nearest."""
    if value not in choices:
        raise ValueError(f"unknown {what} {value!r}.{suggestion(value, choices)} Choose from: {', '.join(choices)}")


def parse_range(name: str, value_range: Sequence[float] | None) -> tuple[float, float] | None:
    if value_range is None:
        return None
    is_list = isinstance(value_range, Iterable) and not isinstance(value_range, str)
    ends = [float(end) for end in value_range] if is_list else []
    if len(ends) != 2 or not -math.inf < ends[0] < ends[1] < math.inf:
        raise ValueError(f"{name} must be (low, high) with finite low < high, got {value_range!r}")
    return ends[0], ends[1]


def polar_offsets(distances: float | Iterable[float], angles: float | Iterable[float]) -> list[tuple[int, int]]:
    """Return the offsets that scikit-image uses for these distances and angles (in radians).

    Each distance takes every angle in turn. Rows count down, so angles turn clockwise on screen.

    Examples:
        >>> polar_offsets([1], [0, math.pi / 4, math.pi / 2, 3 * math.pi / 4])
        [(0, 1), (1, 1), (1, 0), (1, -1)]

    Args:
        distances: one distance in pixels, or several.
        angles: one angle in radians, or several.
    """

    def nearest(value: float) -> int:  # halves go away from zero, as in C
        whole, part = divmod(abs(value), 1)
        return int(math.copysign(whole + (part >= 0.5), value))

    lengths, turns = (list(given) if isinstance(given, Iterable) else [given] for given in (distances, angles))
    for turn in turns:
        if not abs(turn) <= math.tau * (1 + 1e-6):  # with room for a full turn in float32
            raise ValueError(
                f"angle {turn} is more than a full turn: angles are in radians, so for degrees pass np.radians(angles)"
            )
    for length in lengths:
        if not 0 <= abs(length) < math.inf:
            raise ValueError(f"distances must be finite, got {length}")
    offsets = [(nearest(math.sin(turn) * d), nearest(math.cos(turn) * d)) for d in lengths for turn in turns]
    if repeated := sorted({offset for offset in offsets if offsets.count(offset) > 1}):
        warnings.warn(
            f"these distances and angles round to duplicate offsets {repeated}; maps will repeat", stacklevel=2
        )
    return offsets


def parse_whole(name: str, value: Any, low: int, high: int) -> int:
    if not hasattr(value, "__index__") or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}, got {value!r}")
    return operator.index(value)


def parse_flag(name: str, value: Any) -> bool:
    if value not in (True, False):  # the text "false" would count as true
        raise ValueError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def parse_softness(softness: float) -> float:
    if not 0 < float(softness) <= 1:
        raise ValueError(f"softness must lie in (0, 1], got {softness}; for no blend use mode='hard'")
    return float(softness)


def parse_features(names: Sequence[str]) -> tuple[str, ...]:
    if isinstance(names, (set, frozenset)):
        raise ValueError("features is a set, whose order changes from run to run: pass a list")
    features = tuple(str(name).lower() for name in ([names] if isinstance(names, str) else names))
    if not features:
        raise ValueError("features is empty: name at least one, such as 'contrast'")
    for name in features:
        key_of(name)
    return features


def parse_offsets(given: Any, dimensions: int, across_planes: bool = False) -> tuple[tuple[int, ...], ...]:
    try:
        offsets = tuple(tuple(operator.index(step) for step in offset) for offset in given)
    except TypeError:
        offsets = ()
    example = (0,) * (dimensions - 1) + (1,)
    if not offsets or any(len(offset) != dimensions for offset in offsets):
        kind = "(rows, columns) pairs" if dimensions == 2 else "(slices, rows, columns) for a volume,"
        raise ValueError(f"offsets must be a list of whole {kind} such as [{example}], got {given!r}")
    if (0,) * dimensions in offsets and not across_planes:
        raise ValueError(f"offset {(0,) * dimensions} pairs a pixel with itself: use {example}, or planes='cross'")
    return offsets


def _window(given: Any, dimensions: int) -> int | tuple[int, ...] | None:
    if given is None:
        return None
    three = dimensions == 3 and isinstance(given, Iterable)
    sides = tuple(parse_whole("window", side, 1 if three else 3, 63) for side in (given if three else [given]))
    if three and (len(sides) != 3 or max(sides) == 1):
        raise ValueError(f"window must be a side, or (slices, rows, columns) with a side of 3 or more, got {given!r}")
    for side in sides:
        if side % 2 == 0:
            raise ValueError(f"window must be odd, got {side}: use {side - 1} or {side + 1}")
    return sides if three else sides[0]


def _fits(offset: Sequence[int], sides: Sequence[int]) -> bool:
    return all(abs(step) < side for step, side in zip(offset, sides, strict=True))
