"""The hard maps of an image of any size, a tile at a time."""

import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from glcmnet.arrays import Array
from glcmnet.console import track
from glcmnet.io.images import Raster
from glcmnet.io.writers import TILE, band_writer
from glcmnet.layer.module import GLCM
from glcmnet.models.bank import map_names, reach
from glcmnet.tiling import Span, tiles

_VALUES = 1 << 23
"""About the most values of maps in one tile."""
_LONGEST = 2048
"""The longest side of a tile in the image, whatever the stride."""
_MOST_WORKERS = 8
"""Each holds a tile."""

Tile = tuple[int, int, Array]


def names_of(raster: Raster, layers: Sequence[GLCM]) -> list[str]:
    """Return the maps' names, in which a channel has the number that it has in the file."""
    names = map_names(layers, raster.shape[2])
    return [re.sub(r"\bc(\d+)(?=[-/])", lambda found: f"c{raster.bands[int(found[1])]}", name) for name in names]


def maps_shape(raster: Raster, layers: Sequence[GLCM]) -> tuple[int, int, int]:
    height, width = (-(-size // layers[0].options.stride) for size in raster.shape[:2])
    return len(map_names(layers, raster.shape[2])), height, width


def map_tiles(raster: Raster, layers: Sequence[GLCM], progress: bool = True) -> Iterator[Tile]:
    """Yield the top, left and float32 maps (F, h, w) of tiles that together equal the whole image's maps.

    Missing pixels are in no pair. The maps of a georeferenced image are NaN at them, and where a window holds no pair.
    """
    stride = layers[0].options.stride
    side = min(max(math.isqrt(_VALUES // maps_shape(raster, layers)[0]), TILE), max(_LONGEST // stride, 1))
    grid = tiles(raster.shape[:2], (side // TILE * TILE or side) * stride, reach(layers), stride)

    def compute(tile: tuple[Span, ...], pixels: Array, missing: Array | None) -> Tile:
        maps = [_tile_maps(layer, pixels, missing, tile, raster.grid is not None) for layer in layers]
        return tile[0].place.start, tile[1].place.start, maps[0] if len(maps) == 1 else np.concatenate(maps)

    # This thread reads, and its caller writes, while the workers compute.
    count, running = min(torch.get_num_threads(), len(grid), _MOST_WORKERS), deque[Future[Tile]]()
    with _workers(count) as pool:
        for tile in track(grid, "Maps") if progress else grid:
            running.append(pool.submit(compute, tile, *raster.read(tile[0].read, tile[1].read)))
            if len(running) > count:
                yield running.popleft().result()
        yield from (future.result() for future in running)


@contextmanager
def _workers(count: int) -> Iterator[ThreadPoolExecutor]:
    """Share torch's threads among workers. With a tile each, they need not wait for each other after every operator."""
    threads = torch.get_num_threads()

    def take_share() -> None:
        torch.get_num_threads()  # a thread's first use of torch resets its count
        torch.set_num_threads(threads // count)

    try:
        with ThreadPoolExecutor(count, initializer=take_share) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)


def write_maps(raster: Raster, layers: Sequence[GLCM], path: Path) -> None:
    """Write the maps (F, H, W) as ``.npy`` or ``.tif``, which is a GeoTIFF if the image is one."""
    names, grid = names_of(raster, layers), raster.grid and raster.grid.scaled(layers[0].options.stride)
    with band_writer(path, maps_shape(raster, layers), names, grid) as write:
        for tile in map_tiles(raster, layers):
            write(*tile)


def thumbnails(raster: Raster, layers: Sequence[GLCM], side: int) -> Array:
    """Return the maps (F, h, w), thinned so that neither h nor w exceeds ``side``."""
    count, *sizes = maps_shape(raster, layers)
    step = -(-max(sizes) // side)
    small = np.empty((count, *(-(-size // step) for size in sizes)), np.float32)
    for top, left, maps in map_tiles(raster, layers):
        place_thinned(small, maps, top, left, step)
    return small


def place_thinned(small: Array, block: Array, top: int, left: int, step: int) -> None:
    """Copy what a block (…, h, w) holds of every ``step``-th row and column of the whole."""
    part = block[..., -top % step :: step, -left % step :: step]
    small[..., -(-top // step) :, -(-left // step) :][..., : part.shape[-2], : part.shape[-1]] = part


def _tile_maps(layer: GLCM, pixels: Array, missing: Array | None, tile: tuple[Span, ...], with_nan: bool) -> Array:
    options = layer.options
    images = torch.from_numpy(np.array(pixels.transpose(2, 0, 1), order="C"))[None]
    with torch.no_grad():
        maps: Array = (
            layer(images, None if missing is None else torch.from_numpy(~missing)[None, None])[0].float().numpy()
        )
    window = options.sides[0]
    longest = max(abs(step) for offset in options.offsets for step in offset)
    if with_nan and (missing is not None or longest > min(window // 2, min(pixels.shape[:2]) - 1)):
        valid = np.ones(pixels.shape[:2], bool) if missing is None else ~missing
        paired = np.stack([_holds_pair(valid, offset, window) for offset in options.offsets]) & valid
        paired = paired.any(0, keepdims=True) if options.offsets_kept == 1 else paired
        by_offset = maps.reshape(-1, len(paired), len(options.features), *maps.shape[1:])
        np.copyto(by_offset, np.nan, where=~paired[:, None, :: options.stride, :: options.stride])
    return maps[:, tile[0].keep, tile[1].keep]


def _holds_pair(valid: Array, offset: tuple[int, ...], window: int) -> Array:
    """Return which pixels' windows hold two valid pixels that lie ``offset`` apart."""
    padded = np.pad(valid, window // 2)
    first, second = (
        padded[
            tuple(
                slice(max(sign * step, 0), size + min(sign * step, 0))
                for step, size in zip(offset, padded.shape, strict=True)
            )
        ]
        for sign in (-1, 1)
    )
    found: Array = first & second
    for step in offset:  # spread along one axis by doubling, and then turn to the other
        covered, wanted = 1, window - abs(step)
        while covered < wanted:
            shift = min(covered, wanted - covered)
            found, covered = found[:-shift] | found[shift:], covered + shift
        found = found.T
    return found
