"""Cut a batch into tiles and run the Numba kernels on them."""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.histograms import histogram_backward, histogram_forward
from glcmnet.kernels.cpu.moments import SPAN, moments_backward, moments_forward
from glcmnet.kernels.cpu.pairs import Tile, pull_on_levels, read_pairs
from glcmnet.kernels.cpu.ranks import ranks_forward
from glcmnet.kernels.cpu.support import aligned, compiled, entry_point
from glcmnet.kernels.cpu.threads import share_out
from glcmnet.kernels.statistics import Geometry, Request
from glcmnet.kernels.tables import summands_in_units, tabulate

_EXACT_IN_FLOAT32 = 45
"""The largest window whose squared counts, in halves and counted both ways, fit 24 bits."""

# glibc returns freed memory to the system, to be faulted in again by the next call, until it has seen
# a large block freed. Showing it one, untouched, makes calls in a fresh process twice as fast.
np.empty(31 << 20, np.uint8)


def forward(first: Tensor, second: Tensor, request: Request, geometry: Geometry) -> Tensor:
    """Return statistics (planes, offsets, statistics, rows, columns) of padded planes of levels."""
    out = first.new_empty(geometry.result_shape(first.shape, request))
    layout, tiles = _layout(*first.shape, request, geometry)
    narrow = first.dtype == torch.float32 and not request.soft and geometry.window <= _EXACT_IN_FLOAT32
    types = np.empty(0, np.float32 if narrow else np.float64), np.empty(0, f"i{first.element_size()}")
    tables = _tables(request, geometry.window if narrow else None)
    arguments: Any = _flat(first), _flat(second), *tables, layout, *types, narrow or None, _flat(out)
    every_tile = tiles.reshape(-1, tiles.shape[-1])
    share_out(len(every_tile), lambda begin, end: _forward(every_tile[begin:end], *arguments))
    return out


def backward(
    grad: Tensor, first: Tensor, second: Tensor, request: Request, geometry: Geometry
) -> tuple[Tensor, Tensor]:
    """Return the gradients of ``first`` and ``second``, given that of ``forward``'s result."""
    grads = first.new_zeros(first.shape), first.new_zeros(first.shape)
    layout, tiles = _layout(*first.shape, request, geometry)
    arguments = _flat(first), _flat(second), *_tables(request, None), layout, _flat(grad), *map(_flat, grads)

    def run(apart: Array) -> None:
        blocks = np.ascontiguousarray(apart).reshape(-1, *tiles.shape[-2:])
        share_out(len(blocks), lambda begin, end: _backward(blocks[begin:end].reshape(-1, tiles.shape[-1]), *arguments))

    # Neighbouring tiles add to the same pixels, so they run in different rounds.
    for down, across in np.ndindex(2, 2):
        run(tiles[:, down::2, across::2])
    return grads


def _tables(request: Request, narrow_window: int | None) -> tuple[Array, ...]:
    return *summands_in_units(request, narrow_window), *tabulate(request)[1:]


def _flat(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy().reshape(-1)


@lru_cache(maxsize=64)
def _layout(planes: int, height: int, width: int, request: Request, geometry: Geometry) -> tuple[Array, Array]:
    """Return the settings that tiles share, and the fields of each: (planes, down, across, offsets, fields)."""
    window, stride, offsets = geometry.window, geometry.stride, np.array(geometry.offsets)
    out_height, out_width = geometry.windows(height), geometry.windows(width)
    side = max(16, SPAN // stride // 16 * 16)
    # Taller tiles repay the start-up of a large window; equal ones share out evenly.
    bands = -(-out_height // max(side, min(256, 8 * window) // stride))
    tall = -(-out_height // bands)
    plane, y, x, offset = np.ix_(
        range(planes), range(0, out_height, tall), range(0, out_width, side), range(len(offsets))
    )
    down, right = offsets[offset, 0], offsets[offset, 1]
    tile_height: Any = np.minimum(tall, out_height - y)
    tile_width: Any = np.minimum(side, out_width - x)
    first = (plane * height + y * stride + np.maximum(-down, 0)) * width + x * stride + np.maximum(-right, 0)
    out_plane = out_height * out_width
    fields = Tile(
        height=tile_height,
        width=tile_width,
        stride=stride,
        box_rows=window - abs(down),
        box_columns=window - abs(right),
        rows=(tile_height - 1) * stride + window - abs(down),
        columns=(tile_width - 1) * stride + window - abs(right),
        parts=3 if request.soft else 1,
        first=first,
        second=first + down * width + right,
        pitch=width,
        out=(plane * len(offsets) + offset) * len(request.statistics) * out_plane + y * out_width + x,
        out_pitch=out_width,
        out_plane=out_plane,
    )
    settings = np.array([request.levels, request.symmetric], np.int64)
    return settings, np.stack(np.broadcast_arrays(*fields), axis=-1).astype(np.int64)


@compiled
def _read_tile(
    f: Array, first: Array, second: Array, settings: Array, weight_type: Array
) -> tuple[Tile, Array, Array, Array]:
    tile = Tile(f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8], f[9], f[10], f[11], f[12], f[13])
    entries = tile.rows * tile.columns * tile.parts
    cells, weights = aligned(entries, np.int32), aligned(entries, weight_type.dtype)
    read_pairs(tile, first, second, settings[0], settings[1] != 0, cells, weights)
    return tile, cells, weights, aligned(tile.height * SPAN, np.float32)


@entry_point
def _forward(
    tiles: Array,
    first: Array,
    second: Array,
    summands: Array,
    units: Array,
    moments: Array,
    bins: Array,
    shares: Array,
    histograms: Array,
    settings: Array,
    weight_type: Array,
    integer_type: Array,
    narrow: bool | None,
    out: Array,
) -> None:
    """With ``narrow`` None, Numba leaves the rank method out, and compiles sooner."""
    for number in range(len(tiles)):
        tile, cells, weights, pair_counts = _read_tile(tiles[number], first, second, settings, weight_type)
        moments_forward(tile, summands, units, moments, cells, weights, pair_counts, out)
        for k in range(len(histograms)):
            recipe = histograms[k]
            done = False
            if narrow is not None:
                done = ranks_forward(tile, recipe, bins[k], shares[k], cells, weights, pair_counts, out)
            if not done:
                histogram_forward(tile, recipe, bins[k], shares[k], cells, weights, pair_counts, integer_type, out)


@entry_point
def _backward(
    tiles: Array,
    first: Array,
    second: Array,
    summands: Array,
    units: Array,
    moments: Array,
    bins: Array,
    shares: Array,
    histograms: Array,
    settings: Array,
    grad: Array,
    grad_first: Array,
    grad_second: Array,
) -> None:
    for number in range(len(tiles)):
        tile, cells, weights, pair_counts = _read_tile(tiles[number], first, second, settings, summands)
        pulls = aligned(cells.size, np.float64)
        moments_backward(tile, summands, units, moments, cells, weights, pair_counts, grad, pulls)
        for k in range(len(histograms)):
            histogram_backward(tile, histograms[k], bins[k], shares[k], cells, weights, pair_counts, grad, pulls)
        pull_on_levels(tile, first, second, settings[0], pulls, grad_first, grad_second)
