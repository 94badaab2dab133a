"""3×3 convolutions in a quarter of the multiplications: F(4×4, 3×3) of Lavin and Gray 2016, for prediction on a CPU.

A 6×6 patch gives 4×4 results. Patch and filter are each transformed to 36 points, multiplied
point by point over all channels, and transformed back. Arrays are channels-last, and a vector holds channels.
"""

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.lanes import WIDE, Lanes, fma, load, peek, prefetch, store, zeros
from glcmnet.kernels.cpu.support import aligned, entry_point, inlined
from glcmnet.kernels.cpu.threads import share_out

_FILTER_TRANSFORM = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
"""The paper's G, times 24."""
_BATCH = 32
"""Patches that share one pass over the filters."""
_AHEAD = 6
"""Pixels to the right that are fetched early. A patch's rows are too many for the processor to foresee."""
_LEAST_WORK = 1 << 29
"""Multiplications below which torch's own convolution is as good."""


class Winograd(nn.Conv2d):
    """A convolution that ``suits`` the method and whose weights no longer change. Other input goes to torch's own."""

    _points: Array | None = None

    @staticmethod
    def suits(layer: nn.Module) -> bool:
        return (
            type(layer) is nn.Conv2d
            and (layer.kernel_size, layer.stride, layer.padding, layer.dilation) == ((3, 3), (1, 1), (1, 1), (1, 1))
            and (layer.groups, layer.padding_mode) == (1, "zeros")
            and layer.in_channels % WIDE == layer.out_channels % WIDE == 0
        )

    def forward(self, input: Tensor, total: Tensor | None = None) -> Tensor:
        """Return the convolution, added in place to any ``total``."""
        weight, bias = self.weight, self.bias
        count, (height, width) = len(input), input.shape[-2:]
        batches = -(-count * -(-height // 4) * -(-width // 4) // _BATCH)
        plain = (
            input.shape[1:-2] == weight.shape[1:2]
            and input.is_cpu
            and input.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
        )
        large = count * height * width * weight.numel() >= _LEAST_WORK and batches >= torch.get_num_threads()
        if not (plain and large) or input.requires_grad:
            result = super().forward(input)
            return result if total is None else total.add_(result)

        if self._points is None:
            transform = torch.tensor(_FILTER_TRANSFORM) / 24
            points = rearrange(transform @ weight @ transform.T, "(o lane) i h w -> (h w) o i lane", lane=WIDE)
            self._points = points.contiguous().numpy()
        source = rearrange(input, "n c h w -> n h w c").contiguous().numpy()
        target = (
            torch.empty(count, height, width, len(weight)) if total is None else rearrange(total, "n c h w -> n h w c")
        )
        target, shift = target.contiguous(), torch.zeros(len(weight)) if bias is None else bias.detach()
        arguments = source, self._points, shift.numpy(), target.numpy(), total is not None
        share_out(batches, lambda begin, end: _convolve(*arguments, begin, end))
        return rearrange(target, "n h w c -> n c h w")


@entry_point
def _convolve(source: Array, points: Array, bias: Array, target: Array, adds: bool, begin: int, end: int) -> None:
    count, height, width, channels = source.shape
    filters, down, across = target.shape[3], (height + 3) // 4, (width + 3) // 4
    # A spare vector after each point keeps the 36 of a patch out of one set of the cache.
    in_pitch, out_pitch = _BATCH * channels + WIDE, _BATCH * filters + WIDE
    spread, products = aligned(36 * in_pitch, np.float32), aligned(36 * out_pitch, np.float32)
    patch = aligned(36 * WIDE, np.float32)
    spread[:] = 0
    for first in range(begin * _BATCH, end * _BATCH, _BATCH):
        patches = min(_BATCH, count * down * across - first)
        for number in range(patches):
            image, top, left = _corner(first + number, down, across)
            for channel in range(0, channels, WIDE):
                if 0 < top < height - 4 and 0 < left < width - 4:
                    at = ((image * height + top - 1) * width + left - 1) * channels + channel
                    for k in range(6):
                        for x in range(4):
                            prefetch(source, at + (k * width + x + _AHEAD) * channels)
                        _forward(source, at + k * channels, width * channels, patch, k * WIDE, 6 * WIDE)
                else:
                    _read_padded(source, image, top - 1, left - 1, channel, patch)
                    for k in range(6):
                        _forward(patch, k * WIDE, 6 * WIDE, patch, k * WIDE, 6 * WIDE)
                for k in range(6):
                    _forward(
                        patch, 6 * k * WIDE, WIDE, spread, 6 * k * in_pitch + number * channels + channel, in_pitch
                    )
        for point in range(36):
            for out in range(0, filters, WIDE):
                for number in range(0, patches, 8):
                    at, to = point * in_pitch + number * channels, point * out_pitch + number * filters + out
                    _multiply(spread, at, channels, points, (point * filters + out) * channels, products, to, filters)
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


@inlined
def _corner(number: int, down: int, across: int) -> tuple[int, int, int]:
    return number // (down * across), number // across % down * 4, number % across * 4


@inlined
def _read_padded(source: Array, image: int, top: int, left: int, channel: int, patch: Array) -> None:
    _, height, width, channels = source.shape
    for y in range(6):
        for x in range(6):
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
def _multiply(rows: Array, at: int, size: int, points: Array, start: int, target: Array, to: int, step: int) -> None:
    """Multiply eight rows by one vector's width of filters. The sums are written out so that they stay in registers."""
    a = b = c = d = e = f = g = h = zeros(rows)
    for k in range(size):
        weights = load(points, start + k * WIDE)
        prefetch(points, start + (k + size) * WIDE)
        a = fma(weights, peek(rows, at + k), a)
        b = fma(weights, peek(rows, at + k + size), b)
        c = fma(weights, peek(rows, at + k + 2 * size), c)
        d = fma(weights, peek(rows, at + k + 3 * size), d)
        e = fma(weights, peek(rows, at + k + 4 * size), e)
        f = fma(weights, peek(rows, at + k + 5 * size), f)
        g = fma(weights, peek(rows, at + k + 6 * size), g)
        h = fma(weights, peek(rows, at + k + 7 * size), h)
    for row, sums in enumerate((a, b, c, d, e, f, g, h)):
        store(target, to + row * step, sums)
