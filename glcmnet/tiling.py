"""Cutting an array into tiles, each read with a halo of context around it."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple


class Span(NamedTuple):
    """A tile's extent along one axis."""

    read: slice
    """The input pixels to read: the tile's own and its halo, as far as they exist."""
    padding: tuple[int, int]
    """How much of the halo lies outside the input, before and after."""
    keep: slice
    """The tile's own part of a result computed from all of ``read``. The halo must be a multiple of the stride."""
    place: slice
    """Where that part belongs in the whole result."""


def halo_of(window: int, stride: int = 1) -> int:
    """Return the context that a window needs, in whole strides, so that tiles stay on the whole image's grid."""
    return -(-(window // 2) // stride) * stride


def spans(size: int, side: int, halo: int, stride: int = 1) -> list[Span]:
    """Cut an axis into tiles of about ``side`` pixels, for a result that has one value in ``stride``.

    >>> [(span.read.start, span.read.stop, span.padding) for span in spans(10, 6, 2)]
    [(0, 8, (2, 0)), (4, 10, (0, 2))]
    """
    step, found = -(-side // stride) * stride, []
    for start in range(0, size, step):
        stop = min(start + step, size)
        first, last = max(start - halo, 0), min(stop + halo, size)
        place, skipped = slice(start // stride, -(-stop // stride)), (start - first) // stride
        keep = slice(skipped, skipped + place.stop - place.start)
        found.append(Span(slice(first, last), (first - start + halo, stop + halo - last), keep, place))
    return found


def tiles(shape: Sequence[int], side: int, halo: int, stride: int = 1) -> list[tuple[Span, ...]]:
    """Return each tile as one span for each axis, with the last axis running fastest."""
    return list(product(*(spans(size, side, halo, stride) for size in shape)))
