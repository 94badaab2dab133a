"""Cut a batch into tiles and run the Numba kernels on them."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.histograms import histogram_backward, histogram_forward
from glcmnet.kernels.cpu.moments import SPAN, moments_backward, moments_forward
from glcmnet.kernels.cpu.pairs import WindowTile, pull_on_levels, read_pairs
from glcmnet.kernels.cpu.ranks import ranks_forward
from glcmnet.kernels.cpu.support import aligned, compiled, entry_point, row_reader
from glcmnet.kernels.cpu.threads import share_out
from glcmnet.kernels.statistics import Geometry, Request
from glcmnet.kernels.tables import HistogramRecipe, summands_in_units, tabulate

_EXACT_IN_FLOAT32 = 45**2
"""The pixels of the largest window whose squared counts, in halves and counted both ways, fit 24 bits."""

_tile, _recipe = row_reader(WindowTile), row_reader(HistogramRecipe)


def forward(first: Tensor, second: Tensor, request: Request, geometry: Geometry) -> Tensor:
    """Return statistics (planes, offsets, statistics, [slices,] rows, columns) of padded planes of levels."""
    out = first.new_empty(geometry.result_shape(first.shape, request))
    tiles, pixels = _cut(first.shape, request, geometry), math.prod(geometry.sides)
    narrow = first.dtype == torch.float32 and not request.soft and pixels <= _EXACT_IN_FLOAT32
    types = np.empty(0, np.float32 if narrow else np.float64), np.empty(0, f"i{first.element_size()}")
    tables = _tables(request, pixels if narrow else None)
    arguments: Any = _flat(first), _flat(second), *tables, *types, narrow or None, _flat(out)
    every_tile = tiles.reshape(-1, tiles.shape[-1])
    share_out(len(every_tile), lambda begin, end: _forward(every_tile[begin:end], *arguments))
    return out


def backward(
    grad: Tensor, first: Tensor, second: Tensor, request: Request, geometry: Geometry
) -> tuple[Tensor, Tensor]:
    """Return the gradients of ``first`` and ``second``, given that of ``forward``'s result."""
    tiles = _cut(first.shape, request, geometry)
    arguments: Any = _flat(first), _flat(second), *_tables(request, None), _flat(grad)
    if geometry.volume_window:
        # A volume comes in thin blocks whose tiles all overlap, so each offset adds to gradients of its own.
        apart = first.new_zeros(len(geometry.offsets), 2, *first.shape)

        def run_offsets(begin: int, end: int) -> None:
            for offset, plane in (divmod(job, len(first)) for job in range(begin, end)):
                own = np.ascontiguousarray(tiles[plane, ..., offset, :]).reshape(-1, tiles.shape[-1])
                _backward(own, *arguments, *map(_flat, apart[offset]))

        share_out(len(apart) * len(first), run_offsets)
        return apart[:, 0].sum(0), apart[:, 1].sum(0)

    grads = first.new_zeros(first.shape), first.new_zeros(first.shape)
    arguments += tuple(map(_flat, grads))

    def run(apart: Array) -> None:
        blocks = np.ascontiguousarray(apart).reshape(-1, *tiles.shape[-2:])
        share_out(len(blocks), lambda begin, end: _backward(blocks[begin:end].reshape(-1, tiles.shape[-1]), *arguments))

    # Neighbouring tiles add to the same pixels, so they run in different rounds.
    for down, across in np.ndindex(2, 2):
        run(tiles[:, :, down::2, across::2])
    return grads


def _tables(request: Request, narrow_pixels: int | None) -> tuple[Any, ...]:
    tables = tabulate(request)
    histograms = tables.bins, tables.shares, tables.histograms
    return *summands_in_units(request, narrow_pixels), tables.moments, *histograms, request.levels, request.symmetric


def _flat(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy().reshape(-1)


@lru_cache(maxsize=64)
def _cut(shape: tuple[int, ...], request: Request, geometry: Geometry) -> Array:
    """Return the fields of every ``WindowTile``: (planes, slices, down, across, offsets, fields)."""
    # A picture is a volume of one slice.
    planes, stride, (depth, height, width) = shape[0], geometry.stride, (1, *shape[1:])[-3:]
    out_depth, out_height, out_width = (1, *geometry.result_shape(shape, request)[3:])[-3:]
    thick, high, wide = (1, *geometry.sides)[-3:]
    offsets = np.array([(0, *offset)[-3:] for offset in geometry.offsets])
    side = max(16, SPAN // stride // 16 * 16)
    # Taller tiles repay the start-up of a large window; equal ones share out evenly.
    bands = -(-out_height // max(side, min(256, 8 * high) // stride))
    tall = -(-out_height // bands)
    plane, z, y, x, offset = np.ix_(
        range(planes), range(out_depth), range(0, out_height, tall), range(0, out_width, side), range(len(offsets))
    )
    deeper, down, right = offsets.T[:, offset]
    tile_height: Any = np.minimum(tall, out_height - y)
    tile_width: Any = np.minimum(side, out_width - x)
    first_slice = plane * depth + z * stride + np.maximum(-deeper, 0)
    first = (first_slice * height + y * stride + np.maximum(-down, 0)) * width + x * stride + np.maximum(-right, 0)
    out_plane = out_depth * out_height * out_width
    fields = WindowTile(
        height=tile_height,
        width=tile_width,
        stride=stride,
        box_rows=high - abs(down),
        box_columns=wide - abs(right),
        rows=(tile_height - 1) * stride + high - abs(down),
        columns=(tile_width - 1) * stride + wide - abs(right),
        parts=3 if request.soft else 1,
        slices=thick - abs(deeper),
        slice_pitch=height * width,
        first=first,
        second=first + (deeper * height + down) * width + right,
        pitch=width,
        out=(plane * len(offsets) + offset) * len(request.statistics) * out_plane
        + (z * out_height + y) * out_width
        + x,
        out_pitch=out_width,
        out_plane=out_plane,
    )
    return np.stack(np.broadcast_arrays(*fields), axis=-1).astype(np.int64)


@compiled
def _read_tile(
    fields: Array, first: Array, second: Array, levels: int, symmetric: bool, weight_type: Array
) -> tuple[WindowTile, Array, Array, Array]:
    tile = _tile(fields)
    entries = tile.rows * tile.slices * tile.parts * tile.columns
    cells, weights = aligned(entries, np.int32), aligned(entries, weight_type.dtype)
    read_pairs(tile, first, second, levels, symmetric, cells, weights)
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
    levels: int,
    symmetric: bool,
    weight_type: Array,
    integer_type: Array,
    narrow: bool | None,
    out: Array,
) -> None:
    """With ``narrow`` None, Numba leaves the rank method out, and compiles sooner."""
    for number in range(len(tiles)):
        tile, cells, weights, pair_counts = _read_tile(tiles[number], first, second, levels, symmetric, weight_type)
        moments_forward(tile, summands, units, moments, cells, weights, pair_counts, out)
        for k in range(len(histograms)):
            recipe = _recipe(histograms[k])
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
    levels: int,
    symmetric: bool,
    grad: Array,
    grad_first: Array,
    grad_second: Array,
) -> None:
    for number in range(len(tiles)):
        tile, cells, weights, pair_counts = _read_tile(tiles[number], first, second, levels, symmetric, summands)
        pulls = aligned(cells.size, np.float64)
        moments_backward(tile, summands, units, moments, cells, weights, pair_counts, grad, pulls)
        for k in range(len(histograms)):
            recipe = _recipe(histograms[k])
            histogram_backward(tile, recipe, bins[k], shares[k], cells, weights, pair_counts, grad, pulls)
        pull_on_levels(tile, first, second, levels, pulls, grad_first, grad_second)
