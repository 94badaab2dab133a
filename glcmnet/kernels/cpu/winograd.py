"""3×3 convolutions in a quarter of the multiplications: F(4×4, 3×3) of Lavin and Gray 2016.

A 6×6 patch gives 4×4 results. Patch and filter are each transformed to 36 points, multiplied
point by point over all channels, and transformed back. Arrays are channels-last, and a vector holds channels.
"""

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.lanes import WIDE, Lanes, fma, load, peek, prefetch, store, zeros
from glcmnet.kernels.cpu.support import aligned, entry_point, inlined
from glcmnet.kernels.cpu.threads import share_out

_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_FILTER_TRANSFORM = torch.from_numpy(np.kron(_G, _G).astype(np.float32))
"""From a filter's 9 weights to its 36 points."""
_BATCH = 32
"""Patches that share one pass over the filters."""
_AHEAD = 6
"""Pixels to the right that are fetched early. A patch's rows are too many for the processor to foresee."""


def batches(images: Tensor) -> int:
    """Return how many parts there are for threads to share."""
    count, _, height, width = images.shape
    return -(-count * -(-height // 4) * -(-width // 4) // _BATCH)


def filter_points(weight: Tensor) -> Array:
    taps = rearrange(weight.detach(), "(o lane) i h w -> (h w) (o i lane)", lane=WIDE)
    return (_FILTER_TRANSFORM @ taps).numpy()


def convolve(images: Tensor, points: Array, bias: Tensor | None = None, total: Tensor | None = None) -> Tensor:
    """Return the convolution, padded with zeros, and added to any ``total``. That may be changed in place."""
    source = _channels_last(images)
    filters = points.shape[1] // source.shape[3]
    shape, layout = (len(images), filters, *images.shape[2:]), torch.channels_last
    result = torch.empty(shape, dtype=torch.float32, memory_format=layout) if total is None else total
    result = result.contiguous(memory_format=layout)
    shift = np.zeros(filters, np.float32) if bias is None else bias.detach().numpy()
    arguments = source, points, shift, _channels_last(result), total is not None
    share_out(batches(images), lambda begin, end: _convolve(*arguments, begin, end))
    return result


def filter_gradient(images: Tensor, gradient: Tensor) -> Tensor:
    """Return the gradient of the weights, from that of the convolution's result."""
    source, slopes, count = _channels_last(images), _channels_last(gradient), batches(images)
    # Each sum has a fixed stretch, whichever thread takes it, so that a run repeats exactly.
    parts = min(torch.get_num_threads(), count)
    sums = images.new_empty(parts, 36, source.shape[3] * slopes.shape[3])

    def add_up(begin: int, end: int) -> None:
        for part in range(begin, end):
            _correlate(source, slopes, sums[part].numpy(), part * count // parts, (part + 1) * count // parts)

    share_out(parts, add_up)
    return rearrange((_FILTER_TRANSFORM.T @ sums).sum(0), "(h w) (i o) -> o i h w", h=3, i=source.shape[3])


def _channels_last(images: Tensor) -> Array:
    return rearrange(images.detach(), "n c h w -> n h w c").contiguous().numpy()


@entry_point
def _convolve(source: Array, points: Array, bias: Array, target: Array, adds: bool, begin: int, end: int) -> None:
    count, height, width, channels = source.shape
    filters, down, across = target.shape[3], (height + 3) // 4, (width + 3) // 4
    in_pitch, out_pitch = _pitch(channels), _pitch(filters)
    spread, products = aligned(36 * in_pitch, np.float32), aligned(36 * out_pitch, np.float32)
    patch = aligned(36 * WIDE, np.float32)
    spread[:] = 0
    for first in range(begin * _BATCH, end * _BATCH, _BATCH):
        patches = min(_BATCH, count * down * across - first)
        _spread_patches(source, first, patches, patch, spread)
        for point in range(36):
            for out in range(0, filters, WIDE):
                for number in range(0, patches, 8):
                    rows = spread, point * in_pitch + number * channels, channels, 1
                    columns = points, (point * filters + out) * channels, WIDE
                    to = point * out_pitch + number * filters + out
                    _multiply(rows, columns, channels, products, to, filters, False)
        for number in range(patches):
            image, top, left = _corner(first + number, down, across)
            for out in range(0, filters, WIDE):
                for k in range(6):
                    _back(products, k * out_pitch + number * filters + out, 6 * out_pitch, patch, k * WIDE, 6 * WIDE)
                for y in range(min(4, height - top)):
                    _back(patch, 6 * y * WIDE, WIDE, patch, 6 * y * WIDE, WIDE)
                    for x in range(min(4, width - left)):
                        to = ((image * height + top + y) * width + left + x) * filters + out
                        prefetch(target, to + _AHEAD * filters)
                        value = load(patch, (6 * y + x) * WIDE) + load(bias, out)
                        store(target, to, value + load(target, to) if adds else value)


@entry_point
def _correlate(source: Array, slopes: Array, sums: Array, begin: int, end: int) -> None:
    count, height, width, channels = source.shape
    filters, down, across = slopes.shape[3], (height + 3) // 4, (width + 3) // 4
    in_pitch, out_pitch = _pitch(channels), _pitch(filters)
    spread, products = aligned(36 * in_pitch, np.float32), aligned(36 * out_pitch, np.float32)
    patch = aligned(36 * WIDE, np.float32)
    for first in range(begin * _BATCH, end * _BATCH, _BATCH):
        patches = min(_BATCH, count * down * across - first)
        _spread_patches(source, first, patches, patch, spread)
        for number in range(patches):
            image, top, left = _corner(first + number, down, across)
            for out in range(0, filters, WIDE):
                _read_padded(slopes, image, top, left, out, 4, patch)
                for k in range(4):
                    _back_transposed(patch, k * WIDE, 6 * WIDE, patch, k * WIDE, 6 * WIDE)
                for k in range(6):
                    to = 6 * k * out_pitch + number * filters + out
                    _back_transposed(patch, 6 * k * WIDE, WIDE, products, to, out_pitch)
        for point in range(36):
            for channel in range(0, channels, 8):
                for out in range(0, filters, WIDE):
                    rows = spread, point * in_pitch + channel, 1, channels
                    columns = products, point * out_pitch + out, filters
                    to = (point * channels + channel) * filters + out
                    _multiply(rows, columns, patches, sums, to, filters, first > begin * _BATCH)


@inlined
def _pitch(channels: int) -> int:
    """A spare vector after each point keeps the 36 of a patch out of one set of the cache."""
    return _BATCH * channels + WIDE


@inlined
def _spread_patches(source: Array, first: int, patches: int, patch: Array, spread: Array) -> None:
    """Transform some patches into ``spread``, as [point, patch, channel]."""
    _, height, width, channels = source.shape
    pitch = _pitch(channels)
    for number in range(patches):
        image, top, left = _corner(first + number, (height + 3) // 4, (width + 3) // 4)
        for channel in range(0, channels, WIDE):
            if 0 < top < height - 4 and 0 < left < width - 4:
                at = ((image * height + top - 1) * width + left - 1) * channels + channel
                for k in range(6):
                    for x in range(4):
                        prefetch(source, at + (k * width + x + _AHEAD) * channels)
                    _forward(source, at + k * channels, width * channels, patch, k * WIDE, 6 * WIDE)
            else:
                _read_padded(source, image, top - 1, left - 1, channel, 6, patch)
                for k in range(6):
                    _forward(patch, k * WIDE, 6 * WIDE, patch, k * WIDE, 6 * WIDE)
            for k in range(6):
                _forward(patch, 6 * k * WIDE, WIDE, spread, 6 * k * pitch + number * channels + channel, pitch)


@inlined
def _corner(number: int, down: int, across: int) -> tuple[int, int, int]:
    return number // (down * across), number // across % down * 4, number % across * 4


@inlined
def _read_padded(source: Array, image: int, top: int, left: int, channel: int, side: int, patch: Array) -> None:
    _, height, width, channels = source.shape
    for y in range(side):
        for x in range(side):
            inside = 0 <= top + y < height and 0 <= left + x < width
            at = ((image * height + top + y) * width + left + x) * channels + channel
            store(patch, (6 * y + x) * WIDE, load(source, at) if inside else zeros(patch))


@inlined
def _six(array: Array, at: int, step: int) -> tuple[Lanes, ...]:
    first = load(array, at), load(array, at + step), load(array, at + 2 * step)
    return first + (load(array, at + 3 * step), load(array, at + 4 * step), load(array, at + 5 * step))  # noqa: RUF005


@inlined
def _forward(source: Array, at: int, step: int, target: Array, to: int, target_step: int) -> None:
    """Multiply six vectors by the paper's Bᵀ."""
    a, b, c, d, e, f = _six(source, at, step)
    store(target, to, a * 4 - c * 5 + e)
    store(target, to + target_step, (e - c * 4) + (d - b * 4))
    store(target, to + 2 * target_step, (e - c * 4) - (d - b * 4))
    store(target, to + 3 * target_step, (e - c) + (d - b) * 2)
    store(target, to + 4 * target_step, (e - c) - (d - b) * 2)
    store(target, to + 5 * target_step, b * 4 - d * 5 + f)


@inlined
def _back(source: Array, at: int, step: int, target: Array, to: int, target_step: int) -> None:
    """Multiply six vectors by the paper's Aᵀ, which gives four."""
    a, b, c, d, e, f = _six(source, at, step)
    store(target, to, a + (b + c) + (d + e))
    store(target, to + target_step, (b - c) + (d - e) * 2)
    store(target, to + 2 * target_step, (b + c) + (d + e) * 4)
    store(target, to + 3 * target_step, (b - c) + (d - e) * 8 + f)


@inlined
def _back_transposed(source: Array, at: int, step: int, target: Array, to: int, target_step: int) -> None:
    """Multiply four vectors by the paper's A, which gives six."""
    a, b, c, d = load(source, at), load(source, at + step), load(source, at + 2 * step), load(source, at + 3 * step)
    store(target, to, a)
    store(target, to + target_step, (a + c) + (b + d))
    store(target, to + 2 * target_step, (a + c) - (b + d))
    store(target, to + 3 * target_step, (a + c * 4) + (b + d * 4) * 2)
    store(target, to + 4 * target_step, (a + c * 4) - (b + d * 4) * 2)
    store(target, to + 5 * target_step, d)


@inlined
def _multiply(
    rows: tuple[Array, int, int, int],
    columns: tuple[Array, int, int],
    size: int,
    target: Array,
    to: int,
    step: int,
    adds: bool,
) -> None:
    """Multiply eight rows by one vector's width of columns. The sums are written out so that they stay in registers.

    Each factor is an array, a start and its steps: from row to row, and along the ``size`` terms of a sum.
    """
    (left, at, apart, along), (right, start, down) = rows, columns
    a = b = c = d = e = f = g = h = zeros(left)
    for k in range(size):
        weights, place = load(right, start + k * down), at + k * along
        prefetch(right, start + k * down + size * WIDE)
        a = fma(weights, peek(left, place), a)
        b = fma(weights, peek(left, place + apart), b)
        c = fma(weights, peek(left, place + 2 * apart), c)
        d = fma(weights, peek(left, place + 3 * apart), d)
        e = fma(weights, peek(left, place + 4 * apart), e)
        f = fma(weights, peek(left, place + 5 * apart), f)
        g = fma(weights, peek(left, place + 6 * apart), g)
        h = fma(weights, peek(left, place + 7 * apart), h)
    for row, sums in enumerate((a, b, c, d, e, f, g, h)):
        store(target, to + row * step, sums + load(target, to + row * step) if adds else sums)
