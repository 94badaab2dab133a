"""The logits of an image of any size, a tile at a time."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor

from glcmnet.inference.memory import reusing_memory
from glcmnet.layer.module import GLCM
from glcmnet.models.segmentation import SegmentationModel
from glcmnet.tiling import Span, spans

_VALUES = 1 << 27
"""About the most feature values in a tile with an exact halo."""


class Tiling(NamedTuple):
    side: int
    """Of the part that is a tile's own."""
    halo: int
    """Context that is read around it."""
    blend: int = 0
    """Neighbours fade into each other over this many pixels on each side of their border, so that no seam shows."""


def tiling_for(model: SegmentationModel) -> Tiling:
    """Return exact halos for a model that sees only so far, and blended ones for any other."""
    if model.reach is None:
        # A network sees further than any halo, so other tiles would change about one label in a thousand.
        return Tiling(832, 96, 64)
    # Tiles start on the grid of strided maps, and shrink so that a model of many bands needs no more memory.
    stride = math.lcm(*(layer.options.stride for layer in model.modules() if isinstance(layer, GLCM)))
    side = min(max(math.isqrt(_VALUES // (model.front.out_channels + 20 * model.front.in_channels)), 128), 1024)
    return Tiling(*(-(-length // stride) * stride for length in (side, model.reach)))


def _spans(size: int, tiling: Tiling) -> list[Span]:
    """Cut an axis into tiles of one length. The first and last keep the halo that they do not need at the edge."""
    side, halo, _ = tiling
    found = []
    for inner in spans(max(size - 2 * halo, 1), side, 0):
        read = slice(inner.place.start, min(inner.place.stop + 2 * halo, size))
        place = slice(read.start + halo if read.start else 0, read.stop - halo if read.stop < size else size)
        found.append(Span(read, (0, 0), slice(place.start - read.start, place.stop - read.start), place))
    return found


def logits_in_tiles(
    read: Callable[[slice, slice], Any],
    shape: tuple[int, int],
    compute: Callable[[Tensor], Tensor],
    tiling: Tiling,
    convert: Callable[[Any], Tensor] = torch.as_tensor,
) -> Iterator[tuple[int, int, Tensor]]:
    """Yield the top, left and float32 logits (K, h, w) of blocks that cover the image once, row by row.

    ``read(rows, columns)`` runs one tile ahead in another thread, where torch would start a second, competing
    team of threads. So ``convert`` makes the tile (C, h, w) from what was read. ``compute``
    turns a batch of one such tile into logits (1, K, h, w). The blocks of a row have one top and height.
    Only the strips that tiles share are kept, so memory does not grow with the image's area.
    """
    grid = list(product(*(_spans(size, tiling) for size in shape)))
    above = before = None
    with ThreadPoolExecutor(1) as reader, reusing_memory() if len(grid) > 1 else nullcontext():
        ahead = reader.submit(read, grid[0][0].read, grid[0][1].read)
        for number, (rows, columns) in enumerate(grid, 1):
            tile = convert(ahead.result())
            if number < len(grid):
                ahead = reader.submit(read, *(span.read for span in grid[number]))
            logits = compute(tile[None])[0].to(torch.float32, copy=tiling.blend > 0)
            if above is None:  # one block, as many lasting ones would split up the memory that tiles reuse
                above = logits.new_empty(len(logits), 2 * tiling.blend, shape[1])
            left, logits, before = _join(logits, 2, columns, shape[1], tiling.blend, before)
            strip = above[..., left : left + logits.shape[2]]
            top, logits, following = _join(logits, 1, rows, shape[0], tiling.blend, strip if rows.read.start else None)
            if following is not None:
                strip.copy_(following)
            yield top, left, logits


def _join(
    logits: Tensor, axis: int, span: Span, size: int, blend: int, shared: Tensor | None
) -> tuple[int, Tensor, Tensor | None]:
    """Fade in place from the last tile's ``shared`` strip. Return a start, the finished part and the next strip."""
    start, is_last = max(span.place.start - blend, 0), span.place.stop == size
    stop = size if is_last else span.place.stop - blend
    finished = logits.narrow(axis, start - span.read.start, stop - start)
    if shared is not None and blend:
        ramp = (torch.arange(2 * blend, device=logits.device) + 0.5) / (2 * blend)
        faded = finished.narrow(axis, 0, 2 * blend)
        faded.copy_(shared.lerp(faded, ramp[:, None] if axis == 1 else ramp))
    return start, finished, None if is_last else logits.narrow(axis, stop - span.read.start, 2 * blend)
