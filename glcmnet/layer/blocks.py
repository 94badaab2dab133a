"""Computing large maps a block at a time, so that the work stays in the CPU's cache and memory stays bounded."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from glcmnet.kernels.tables import GROUP
from glcmnet.layer.options import Options
from glcmnet.tiling import spans

Compute = Callable[[Tensor, Tensor | None, tuple[int, ...]], list[Tensor]]
"""Takes a block's images, mask and padding. Gives its maps (N, planes, offsets, …), one for each feature."""

_STATISTICS = 1 << 21
"""In one block on a CPU. An accelerator takes 16 times as many."""
_TILE = 128
"""The side of the CPU kernels' tiles."""


class Block(NamedTuple):
    read: tuple[slice, ...]
    """Its index in the images and the mask."""
    padding: tuple[int, ...]
    """In the order of ``torch.nn.functional.pad``."""
    place: tuple[slice, ...]
    """Its index in maps (N, planes, offsets, features, …)."""


def plane_count(options: Options, channels: int) -> int:
    return {"each": channels, "cross": channels * (channels - 1) // 2}.get(options.planes, 1)


def block_sides(options: Options, images: Tensor, statistics: int) -> tuple[int, ...]:
    """Return the sides of a block that gives every thread several of the kernels' tiles."""
    per_pixel = plane_count(options, images.shape[1]) * len(options.offsets) * max(statistics, GROUP)
    pixels, more = _STATISTICS / per_pixel, -(-torch.get_num_threads() // 8) if images.is_cpu else 16
    if options.dimensions == 2:
        return (_TILE * max(1, round(math.sqrt(pixels) / _TILE)) * more,) * 2
    height, width = (min(size, _TILE) for size in images.shape[-2:])
    return max(1, round(pixels / (height * width))) * more * options.stride, height, width


def join_maps(maps: Tensor) -> Tensor:
    return rearrange(maps, "n plane offset feature ... -> n (plane offset feature) ...")


def in_blocks(
    compute: Compute, images: Tensor, mask: Tensor | None, sides: Sequence[int], options: Options, planes: int
) -> Tensor:
    """Return the whole maps (N, planes, offsets, features, …), without a gradient."""
    sizes = [-(-size // options.stride) for size in images.shape[2:]]
    shape = len(images), planes, options.offsets_kept, len(options.features), *sizes
    dtype = torch.float64 if images.dtype == torch.float64 else torch.float32
    if images.is_cpu:  # NumPy asks for huge pages, which makes first writing a large result several times faster
        out = torch.from_numpy(np.empty(shape, f"f{dtype.itemsize}"))
    else:
        out = images.new_empty(shape, dtype=dtype)
    for read, padding, place in _blocks(images.shape, sides, options):
        if is_masked_out(mask, read):
            out[place] = 0
            continue
        maps = compute(images[read], None if mask is None else mask[read], padding)
        for target, value in zip(out[place].unbind(3), maps, strict=True):
            target.copy_(value)
    return out


class Recomputed(torch.autograd.Function):
    """``in_blocks`` of planes of levels, with a gradient for which each block is computed again.

    Autograd would keep every statistic of every offset: for a volume's 13, some twenty times the maps.
    """

    @staticmethod
    def forward(ctx: Any, compute: Compute, levels: Tensor, mask: Tensor | None, *settings: Any) -> Tensor:
        ctx.save_for_backward(levels, mask)
        ctx.compute, ctx.settings = compute, settings
        return in_blocks(compute, levels, mask, *settings)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (levels, mask), (sides, options, _) = ctx.saved_tensors, ctx.settings
        total, again = torch.zeros_like(levels), torch.is_grad_enabled()
        for read, padding, place in _blocks(levels.shape, sides, options):
            if not is_masked_out(mask, read):
                with torch.enable_grad():
                    piece = levels[read]
                    maps = torch.stack(ctx.compute(piece, None, padding), dim=3)
                total[read] += torch.autograd.grad(maps, piece, grad[place], create_graph=again)[0]
        return None, total, None, *[None] * len(ctx.settings)


def is_masked_out(mask: Tensor | None, read: tuple[slice, ...]) -> bool:
    """Return whether a part of a volume can be skipped. Asking an accelerator would stall it."""
    return mask is not None and mask.ndim == 5 and mask.is_cpu and not mask[read].any()


def _blocks(shape: Sequence[int], sides: Sequence[int], options: Options) -> Iterator[Block]:
    count, _, *sizes = shape
    together, every = max(1, math.prod(sides) // math.prod(sizes)), slice(None)
    axes = zip(sizes, sides, options.sides, strict=True)
    cuts = [spans(size, side, window // 2, options.stride) for size, side, window in axes]
    for start, tile in product(range(0, count, together), product(*cuts)):
        batch = slice(start, start + together)
        yield Block(
            (batch, every, *(span.read for span in tile)),
            tuple(amount for span in reversed(tile) for amount in span.padding),
            (batch, every, every, every, *(span.place for span in tile)),
        )
