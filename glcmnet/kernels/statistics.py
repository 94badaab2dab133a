"""What a back end can be asked for: statistics of the level pairs (i, j) in a window.

Every statistic is 0 for a window that holds no pair.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

Index = Literal["joint", "i", "j", "sum", "difference"]

INVALID = -1.0
"""The level of a pixel that is masked, NaN or outside the image."""

LOG_FLOOR = 2.0**-40
"""Added to a count inside a logarithm, which bounds the entropy's gradient at empty cells."""


@dataclass(frozen=True)
class Mean:
    """A statistic for ``register_feature``: the mean of a table over a window's pairs.

    Args:
        table: a function ``table(i, j, levels)`` of a pair's two levels and the number of levels.
    """

    table: Callable[[Any, Any, int], Any]


@dataclass(frozen=True)
class Moment:
    """A statistic for ``register_feature``: the mean product of some factors, each less its own mean.

    Args:
        factors: any two of "i", "j", "sum" (i + j) and "difference" (|i − j|), or the same one three or four times.
    """

    factors: tuple[Index, ...]


@dataclass(frozen=True)
class Histogram:
    """A statistic for ``register_feature``: a summary of the shares p of a histogram over a window's pairs.

    Args:
        index: what is counted: "joint" (the cell i, j), "i", "j", "sum" (i + j) or "difference" (|i − j|).
        summary: "squares" (Σp²), "entropy" (−Σp ln p) or "maximum" (the largest p).
    """

    index: Index
    summary: Literal["squares", "entropy", "maximum"]


@dataclass(frozen=True)
class SecondSingularValue:
    """That of p(i, j) / √(p(i) p(j)), whose first is 1. It needs the whole matrix, so windows do not have it."""


PairStatistic = Mean | Moment | Histogram | SecondSingularValue


@dataclass(frozen=True)
class Request:
    """The statistics to compute, in output order, and how pairs are counted."""

    statistics: tuple[PairStatistic, ...]
    levels: int
    symmetric: bool
    soft: bool

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Requests key several caches in each call, and hashing every statistic anew would slow small images."""
        return hash((self.statistics, self.levels, self.symmetric, self.soft))

    @property
    def has_singular_value(self) -> bool:
        """Whether ``SecondSingularValue`` is asked for. It then comes last."""
        return isinstance(self.statistics[-1], SecondSingularValue)


@dataclass(frozen=True)
class Geometry:
    """Where pairs lie. Back ends get padded planes and compute only windows that fit whole."""

    window: int
    offsets: tuple[tuple[int, ...], ...]
    stride: int
    volume_window: tuple[int, ...] | None = None
    """In a volume, the window's slices, rows and columns. ``window`` is then the last of them."""

    @property
    def sides(self) -> tuple[int, ...]:
        return self.volume_window or (self.window, self.window)

    def windows(self, size: int, axis: int = -1) -> int:
        """Return the number of windows along an axis of ``size`` padded pixels."""
        return (size - self.sides[axis]) // self.stride + 1

    def result_shape(self, shape: Sequence[int], request: Request) -> tuple[int, ...]:
        """Return the shape of the statistics of padded planes (planes, [depth,] height, width)."""
        windows = (self.windows(size, axis) for axis, size in enumerate(shape[1:]))
        return shape[0], len(self.offsets), len(request.statistics), *windows


class Binning(NamedTuple):
    """How values become levels. A value's position is ``(value + before) · factor / divisor + after``."""

    before: float
    factor: float
    divisor: float
    after: float
    levels: int
    softness: float
    """0 for hard levels."""


def index_of(index: Index, i: Any, j: Any, levels: int) -> Any:
    """Return the value of ``index`` for the pairs (i, j)."""
    match index:
        case "joint":
            return i * levels + j
        case "sum":
            return i + j
        case "difference":
            return abs(i - j)
        case _:
            return i if index == "i" else j
