"""Computing large maps a block at a time, so that the work stays in the CPU's cache and memory stays bounded."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from glcmnet.kernels.statistics import INVALID
from glcmnet.kernels.tables import GROUP
from glcmnet.layer.options import Options
from glcmnet.tiling import spans

Write = Callable[[Tensor, Tensor | None, tuple[int, ...], Tensor], None]
"""Takes a block's images, mask and padding, and writes its maps to a tensor (N, planes, offsets, features, …)."""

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
    """Turn (N, planes, offsets, features, …) into (N, maps, …)."""
    return maps.flatten(1, 3)


def fits_one_block(images: Tensor, sides: Sequence[int]) -> bool:
    return images.numel() // images.shape[1] <= math.prod(sides)


def pad_levels(levels: Tensor, padding: tuple[int, ...]) -> Tensor:
    return torch.nn.functional.pad(levels, padding, value=INVALID)


def whole_padding(options: Options) -> tuple[int, ...]:
    return tuple([side // 2 for side in options.sides[::-1] for _ in range(2)])


def in_blocks(
    write: Write, images: Tensor, mask: Tensor | None, sides: Sequence[int], options: Options, planes: int
) -> Tensor:
    """Return the whole maps (N, planes, offsets, features, …), without a gradient."""
    sizes = [-(-size // options.stride) for size in images.shape[2:]]
    shape = len(images), planes, options.offsets_kept, len(options.features), *sizes
    dtype = torch.float64 if images.dtype == torch.float64 else torch.float32
    if fits_one_block(images, sides):
        write(images, mask, whole_padding(options), out := images.new_empty(shape, dtype=dtype))
        return out
    if images.is_cpu:  # NumPy asks for huge pages, which makes first writing a large result several times faster
        out = torch.from_numpy(np.empty(shape, f"f{dtype.itemsize}"))
    else:
        out = images.new_empty(shape, dtype=dtype)
    for read, padding, place in _blocks(images.shape, sides, options):
        if is_masked_out(mask, read):
            out[place] = 0
        else:
            write(images[read], None if mask is None else mask[read], padding, out[place])
    return out


class Recomputed(torch.autograd.Function):
    """``in_blocks`` of planes of levels, with a gradient for which each block is computed again.

    Autograd would keep every statistic of every offset: for a volume's 13, some twenty times the maps.
    """

    @staticmethod
    def forward(
        ctx: Any, compute: Callable[[Tensor], Tensor], levels: Tensor, mask: Tensor | None, *settings: Any
    ) -> Tensor:
        """``compute`` takes padded levels, and gives their maps (N, planes, offsets, features, …)."""
        ctx.save_for_backward(levels, mask)
        ctx.compute, ctx.settings = compute, settings

        def write(piece: Tensor, _: Tensor | None, padding: tuple[int, ...], out: Tensor) -> None:
            out.copy_(compute(pad_levels(piece, padding)))

        return in_blocks(write, levels, mask, *settings)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (levels, mask), (sides, options, _) = ctx.saved_tensors, ctx.settings
        total, again = torch.zeros_like(levels), torch.is_grad_enabled()
        for read, padding, place in _blocks(levels.shape, sides, options):
            if not is_masked_out(mask, read):
                with torch.enable_grad():
                    piece = levels[read]
                    maps = ctx.compute(pad_levels(piece, padding))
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
