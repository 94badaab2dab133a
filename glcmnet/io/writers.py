"""Writing maps and masks a window at a time. Each writer yields ``write(top, left, array)``, and leaves one file."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from glcmnet.arrays import Array
from glcmnet.io.grids import Grid, open_geotiff
from glcmnet.io.images import TIFF_SUFFIXES

Write = Callable[[int, int, Array], None]

NO_LABEL = 255
TILE = 256
"""The side of a GeoTIFF's tiles. Windows that are multiples of it are written fastest."""

_CACHE_BYTES = 64 << 20
"""GDAL would otherwise hold on to written tiles until they fill a twentieth of the machine's memory."""
_MASK_TYPES = [np.iinfo(name) for name in ("u1", "u2", "i2", "i4", "u4", "i8")]


def band_writer(
    path: Path, shape: tuple[int, int, int], names: Sequence[str], grid: Grid | None
) -> AbstractContextManager[Write]:
    """Write float32 bands (F, H, W) as ``.npy`` or ``.tif``, which is a GeoTIFF if there is a grid."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return _flat_writer(path, shape, np.lib.format.open_memmap(path, "w+", np.float32, shape).offset)
    if grid is not None:
        return _geotiff_writer(path, shape, names, grid)
    layout: Any = {"photometric": "minisblack", "planarconfig": "separate" if shape[0] > 1 else None}
    metadata = {"maps": json.dumps(list(names))}
    return _flat_writer(path, shape, tifffile.memmap(path, shape=shape, dtype="f4", metadata=metadata, **layout).offset)


@contextmanager
def _flat_writer(path: Path, shape: tuple[int, int, int], start: int) -> Iterator[Write]:
    """Fill a file that a library has laid out. Doing so through a memory map would count as resident memory."""
    _, height, width = shape
    with path.open("r+b") as file:

        def write(top: int, left: int, bands: Array) -> None:
            for number, band in enumerate(bands):
                band = np.ascontiguousarray(band, np.float32)
                for row, values in enumerate([band] if band.shape[1] == width else band, number * height + top):
                    file.seek(start + 4 * (row * width + left))
                    file.write(values.data)

        yield write


@contextmanager
def _geotiff_writer(path: Path, shape: tuple[int, int, int], names: Sequence[str], grid: Grid) -> Iterator[Write]:
    with _created(path, shape, grid, dtype="float32", nodata=np.nan, interleave="band") as dataset:
        dataset.descriptions = tuple(names)
        yield lambda top, left, bands: _put(dataset, top, left, np.asarray(bands, np.float32))


@contextmanager
def _created(path: Path, shape: tuple[int, int, int], grid: Grid | None, **options: Any) -> Iterator[Any]:
    import rasterio

    options |= dict(zip(("count", "height", "width"), shape, strict=True)) | (grid.as_keywords() if grid else {})
    options |= {"tiled": True, "blockxsize": TILE, "blockysize": TILE, "bigtiff": "if_safer"}
    with (
        rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, GDAL_PAM_ENABLED=False),
        open_geotiff(path, "w", **options) as dataset,
    ):
        yield dataset
    if not _is_complete(path):  # GDAL raises nothing when it fails to write tiles that it has held back
        raise OSError(f"a TIFF could not be written whole in {path.parent}: check that the disk has room")


def _is_complete(path: Path) -> bool:
    try:
        with tifffile.TiffFile(path) as tiff:
            page = tiff.pages.first
            tiles = list(zip(page.dataoffsets, page.databytecounts, strict=True))
            return bool(tiles) and all(0 < start < start + length <= tiff.filehandle.size for start, length in tiles)
    except (ValueError, IndexError):
        return False


def _put(dataset: Any, top: int, left: int, bands: Array) -> None:
    dataset.write(bands, window=((top, top + bands.shape[1]), (left, left + bands.shape[2])))


def mask_suffix(values: Sequence[int | str], grid: Grid | None) -> str:
    """Return the suffix of a format that can hold this grid and these very values."""
    return ".png" if grid is None and all(isinstance(value, str) or 0 <= value < 2**16 for value in values) else ".tif"


def mask_writer(
    path: Path,
    shape: tuple[int, int],
    values: Sequence[int | str],
    colours: Array,
    names: Sequence[str],
    grid: Grid | None,
    nodata: int | None,
) -> AbstractContextManager[Write]:
    """Write labels 0..K−1 as their ``values``, which are numbers or ``#RRGGBB``, and ``NO_LABEL`` as no-data.

    No-data is ``nodata`` where the format can hold that and no class has it, and otherwise a free value.
    """
    numbers = [int(value) for value in values if not isinstance(value, str)]
    if len(numbers) < len(values):
        spelt = (bytes.fromhex(value[1:]) if isinstance(value, str) else [value % 256] * 3 for value in values)
        numbers, colours = [], np.array([list(colour) for colour in spelt], np.uint8)
    if path.suffix.lower() in TIFF_SUFFIXES:
        return _tiff_mask_writer(
            path, shape, numbers or list(range(len(values))), colours, names, grid, nodata if numbers else None
        )
    return _png_mask_writer(path, shape, numbers, colours, nodata)


def _free(taken: Sequence[int], wanted: int | None, low: int, high: int) -> int:
    """Return the wanted value if it is free and in range, or else a conventional one."""
    usual = [-1] if min(taken) < 0 else [255, 2**16 - 1]
    choices = chain([] if wanted is None else [wanted], usual, count(min(high, 254), -1))
    return next(value for value in choices if value not in taken and low <= value <= high)


def _table(values: Any, nodata: Any, dtype: Any) -> Array:
    """Return the value of each label."""
    return np.array([*values, *[nodata] * (NO_LABEL + 1 - len(values))], dtype)


@contextmanager
def _tiff_mask_writer(
    path: Path,
    shape: tuple[int, int],
    numbers: list[int],
    colours: Array,
    names: Sequence[str],
    grid: Grid | None,
    nodata: int | None,
) -> Iterator[Write]:
    if nodata is None or nodata in numbers or abs(nodata) >= 2**32:
        nodata = _free(numbers, None, -(2**15), 255 if max(numbers) < 256 else 2**16 - 1)
    held = [*numbers, nodata]
    dtype = next(kind.dtype for kind in _MASK_TYPES if kind.min <= min(held) and max(held) <= kind.max)
    table, has_table = _table(numbers, nodata, dtype), dtype in (np.uint8, np.uint16)
    options = {"dtype": dtype, "nodata": nodata, "compress": "deflate", "zlevel": 1}
    with _created(path, (1, *shape), grid, **options, **({"photometric": "palette"} if has_table else {})) as dataset:
        dataset.descriptions = ("class",)
        dataset.update_tags(1, **{f"CLASS_{number}": name for number, name in zip(numbers, names, strict=True)})
        if has_table:
            dataset.write_colormap(1, {n: (*colour, 255) for n, colour in zip(numbers, colours.tolist(), strict=False)})
        yield lambda top, left, labels: _put(dataset, top, left, table[labels][None])


@contextmanager
def _png_mask_writer(
    path: Path, shape: tuple[int, int], numbers: list[int], colours: Array, nodata: int | None
) -> Iterator[Write]:
    whole = np.zeros(shape, np.uint8)

    def write(top: int, left: int, labels: Array) -> None:
        whole[top : top + labels.shape[0], left : left + labels.shape[1]] = labels

    yield write
    blank: Any
    if numbers:
        largest = 255 if max(numbers) < 256 else 2**16 - 1
        blank = _free(numbers, nodata, 0, largest)
        table = _table(numbers, blank, np.min_scalar_type(largest))
    else:
        blank = (_free([-1, *colours[(colours == colours[:, :1]).all(1), 0].tolist()], 0, 0, 255),) * 3
        table = _table(colours.tolist(), blank, np.uint8)
    options: Any = {"transparency": blank} if whole.max() == NO_LABEL else {}
    image = Image.fromarray(table[whole] if numbers else whole)
    if not numbers:  # Pillow looks colours up several times as fast
        image.putpalette(table.tobytes())
        image = image.convert("RGB")
    image.save(path, "png", **options, compress_level=6 if numbers else 1)
