"""Computing a large batch's maps a block at a time, so that the work stays in the CPU's cache."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from torch import Tensor

from glcmnet.layer.options import Options

_STATISTICS = 1 << 21
"""In one block."""


def block_side(options: Options, channels: int, statistics: int) -> int:
    """Return a side, in the kernels' 128-pixel tiles, that gives every thread several of them."""
    planes = {"each": channels, "cross": math.comb(channels, 2)}.get(options.planes, 1)
    per_pixel = planes * len(options.offsets) * max(statistics, 8)
    return 128 * max(1, round(math.sqrt(_STATISTICS / per_pixel) / 128)) * -(-torch.get_num_threads() // 8)


def in_blocks(
    compute: Callable[[Tensor, Tensor | None, tuple[int, ...]], list[Tensor]],
    images: Tensor,
    mask: Tensor | None,
    side: int,
    radius: int,
    stride: int,
) -> Tensor:
    """Return the whole maps, given ``compute(images, mask, padding)``: a block's (N, P, O, h, w) for each feature."""
    count, _, height, width = images.shape
    step = -(-side // stride) * stride
    together = max(1, step**2 // (height * width))
    out = None
    for n, top, left in product(range(0, count, together), range(0, height, step), range(0, width, step)):
        bottom, right = min(top + step, height) + radius, min(left + step, width) + radius
        block = slice(n, n + together), ..., slice(max(top - radius, 0), bottom), slice(max(left - radius, 0), right)
        padding = max(radius - left, 0), max(right - width, 0), max(radius - top, 0), max(bottom - height, 0)
        maps = compute(images[block], None if mask is None else mask[block], padding)
        if out is None:
            shape = count, *maps[0].shape[1:3], len(maps), -(-height // stride), -(-width // stride)
            # NumPy asks for huge pages, which makes first writing a large result several times faster.
            out = torch.from_numpy(np.empty(shape, f"f{maps[0].element_size()}"))
        rows, columns = (slice(start // stride, (start + step) // stride) for start in (top, left))
        for feature, value in enumerate(maps):
            out[n : n + together, :, :, feature, rows, columns] = value
    assert out is not None
    return out.flatten(1, 3)
