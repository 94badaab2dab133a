"""The options of ``region_features`` and their checks. Reading them does not import torch."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict, get_args

from glcmnet.layer.features import BUILT_IN
from glcmnet.layer.options import (
    Mode,
    Options,
    check_choice,
    dimensions_of,
    directions,
    parse_features,
    parse_flag,
    parse_offsets,
    parse_range,
    parse_softness,
    parse_whole,
)

MOST_LEVELS = 1024
CONVENTIONS = ("ibsi", "pyradiomics")
_PYRADIOMICS_BIN_WIDTH = 25.0


class Aggregate(NamedTuple):
    """Which pairs share a matrix. A region's features are the mean over its matrices."""

    within_slices: bool
    by_slice: bool
    merged: bool


AGGREGATES = {
    "2d_averaged": Aggregate(within_slices=True, by_slice=True, merged=False),
    "2d_slice_merged": Aggregate(within_slices=True, by_slice=True, merged=True),
    "2.5d_direction_merged": Aggregate(within_slices=True, by_slice=False, merged=False),
    "2.5d_merged": Aggregate(within_slices=True, by_slice=False, merged=True),
    "3d_averaged": Aggregate(within_slices=False, by_slice=False, merged=False),
    "3d_merged": Aggregate(within_slices=False, by_slice=False, merged=True),
}


class RegionKeywords(TypedDict, total=False):
    levels: int | None
    bin_width: float | None
    value_range: Sequence[float] | None
    features: Sequence[str]
    offsets: Sequence[Sequence[int]] | None
    aggregate: str | None
    merge_offsets: bool
    convention: str | None
    symmetric: bool
    mode: Mode
    softness: float


@dataclass(frozen=True)
class RegionOptions:
    """Checked options in one spelling. ``region_features`` documents them."""

    levels: int | None
    bin_width: float | None
    value_range: tuple[float, float] | None
    features: tuple[str, ...]
    offsets: tuple[tuple[int, ...], ...] | None
    aggregate: Aggregate
    convention: str | None
    symmetric: bool
    mode: Mode
    softness: float

    def offsets_in(self, dimensions: int) -> tuple[tuple[int, ...], ...]:
        """Return the offsets as (slices, rows, columns), for a picture or for a volume."""
        flat = dimensions == 2 or self.aggregate.within_slices
        offsets = self.offsets or directions(2 if flat else 3)
        if len(offsets[0]) != dimensions and not (flat and len(offsets[0]) == 2):
            kind = "(rows, columns) for a picture" if dimensions == 2 else "(slices, rows, columns) for a volume"
            raise ValueError(f"offsets must be {kind}, got {offsets[0]}")
        return tuple((0, *offset)[-3:] for offset in offsets)


def parse_region_options(keywords: RegionKeywords) -> RegionOptions:
    """Return checked options, or raise a ``ValueError`` that names the fix."""
    for name in keywords:
        check_choice("option", name, tuple(RegionKeywords.__annotations__))
    convention, mode = keywords.get("convention"), keywords.get("mode", "hard")
    check_choice("mode", mode, get_args(Mode))
    if convention is not None:
        check_choice("convention", convention := str(convention).lower(), CONVENTIONS)
    value_range = parse_range("value_range", keywords.get("value_range"))
    if value_range and convention == "pyradiomics":
        raise ValueError("pyradiomics always bins a region's own values: drop value_range, or use convention='ibsi'")

    aggregate, given = _aggregate(keywords), keywords.get("offsets")
    offsets = None if given is None else parse_offsets(given, dimensions_of({"offsets": given}) or 2)
    if aggregate.within_slices and any(len(offset) == 3 and offset[0] for offset in offsets or ()):
        raise ValueError("the 2d and 2.5d aggregates stay within slices, but an offset leaves them: use a 3d one")
    return RegionOptions(
        *_binning(keywords.get("levels"), keywords.get("bin_width"), convention),
        value_range,
        parse_features(keywords.get("features", BUILT_IN)),
        offsets,
        aggregate,
        convention,
        parse_flag("symmetric", keywords.get("symmetric", True)),
        mode,
        parse_softness(keywords.get("softness", 1.0)),
    )


def _binning(levels: Any, width: Any, convention: str | None) -> tuple[int | None, float | None]:
    if levels is not None and width is not None:
        raise ValueError("levels and bin_width are two ways to bin: give one of them")
    if levels is not None:
        return parse_whole("levels", levels, 2, MOST_LEVELS), None
    if width is None:
        return (None, _PYRADIOMICS_BIN_WIDTH) if convention == "pyradiomics" else (Options.levels, None)
    if not 0 < float(width) < math.inf:
        raise ValueError(f"bin_width must be above 0, got {width!r}")
    return None, float(width)


def _aggregate(keywords: RegionKeywords) -> Aggregate:
    merge, name = parse_flag("merge_offsets", keywords.get("merge_offsets", False)), keywords.get("aggregate")
    if name is None:
        return AGGREGATES["3d_merged" if merge else "3d_averaged"]
    name = re.sub(r"[-, ]+", "_", str(name).lower())  # so IBSI's own "2D, slice-merged" is taken too
    check_choice("aggregate", name, tuple(AGGREGATES))
    if merge and not AGGREGATES[name].merged:
        raise ValueError(f"aggregate={name!r} keeps the offsets apart: drop merge_offsets, or choose a merged one")
    return AGGREGATES[name]
