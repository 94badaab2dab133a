"""Reading pictures as people save them: upright, at full depth, channels last, a window at a time."""

import threading
from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from glcmnet.arrays import Array
from glcmnet.console import UserError, counted
from glcmnet.io.bitmaps import open_bitmap
from glcmnet.io.stored import RGB, Stored, naming, numbered, window_of
from glcmnet.io.tiffs import open_tiff
from glcmnet.io.volumes import is_volume, only_for_tables

TIFF_SUFFIXES = (".tif", ".tiff")
JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif")
IMAGE_SUFFIXES = (*JPEG_SUFFIXES, ".png", ".bmp", ".webp", ".gif", *TIFF_SUFFIXES)

_ALL = slice(None)


class Raster:
    """An image whose pixels (H, W, C) are read on demand, from any thread.

    Attributes:
        shape: (H, W, C), after the choice of bands and without alpha.
        bands: the number that each has in the file.
        bits: the depth that the file declares, or else the dtype's.
        is_colour: the bands are the file's red, green and blue, in that order.
        dropped_alpha: the file has an alpha band, which is not among the bands.
        flags_last_band_as_alpha: but its pixels show that it is data, so it is among the bands.
        skipped: a sentence for each page, frame or band that is not used.
    """

    def __init__(self, path: Path, stored: Stored, bands: Sequence[int] | None) -> None:
        if stored.ambiguity and bands is None:
            raise UserError(stored.ambiguity)
        self.path, self.grid, self._stored, self._lock = path, stored.grid, stored, threading.Lock()
        self._palette = None if stored.palette_is_for_display else stored.palette
        count, colours, names, alpha = stored.shape[2], stored.colours, stored.names, stored.alpha
        if self._palette is not None and (self._palette == self._palette[:, :1]).all():
            self._palette = self._palette[:, :1]
        elif self._palette is not None:
            count, colours, names, alpha = 3, dict(enumerate(RGB)), {}, None
        is_data = alpha is not None and stored.alpha_may_be_data and not _looks_like_alpha(stored)
        if is_data:
            colours, alpha = {band: name for band, name in colours.items() if band != alpha}, None

        self.bands = [band for band in range(count) if band != alpha] if bands is None else list(bands)
        if not self.bands or not all(0 <= band < count for band in self.bands):
            raise UserError(
                f"{path} has {counted(count, 'band')}, counted from 0, so bands {self.bands} cannot be read: "
                "change data.bands or --bands"
            )
        self.shape = *stored.shape[:2], len(self.bands)
        self.dtype = stored.dtype if self._palette is None else self._palette.dtype
        self.bits = (self._palette is None and stored.bits) or 8 * self.dtype.itemsize
        self.is_colour = tuple(colours.get(band) for band in self.bands) == RGB
        self.band_names = [names.get(band) or colours.get(band) or f"band {band}" for band in self.bands]
        self.dropped_alpha = alpha is not None and alpha not in self.bands
        self.flags_last_band_as_alpha = is_data and bands is None
        self.skipped = list(stored.skipped)
        if self.dropped_alpha and not self.grid:  # in a georeferenced file it marks what is missing
            self.skipped.append(f"the alpha band of {path}: transparency is not used")
        if unused := [band for band in range(count) if band not in self.bands and band != alpha]:
            self.skipped.append(f"part of {path}: {numbered('band', unused)} not among the chosen bands")

    def read(self, rows: slice = _ALL, columns: slice = _ALL) -> tuple[Array, Array | None]:
        """Return pixels (h, w, C), which may be read-only, and which of them are missing (h, w), or None if none is."""
        spans = [range(*part.indices(size)) for part, size in zip((rows, columns), self.shape, strict=False)]
        if not all(spans):
            return np.empty((*map(len, spans), self.shape[2]), self.dtype), None
        window = [slice(min(span[0], span[-1]), max(span[0], span[-1]) + 1) for span in spans]
        with self._lock, naming(self.path):
            pixels, missing = self._read(*window)
        steps = tuple(slice(None, None, span.step) for span in spans)
        return pixels[steps], missing[steps] if missing[steps].any() else None

    def _read(self, rows: slice, columns: slice) -> tuple[Array, Array]:
        stored, palette = self._stored, self._palette
        in_colours = palette is not None and palette.shape[1] == 3
        bands = [0] if in_colours else self.bands
        if self.dropped_alpha and self.grid:
            values = stored.read(rows, columns, [*bands, stored.shape[2] - 1])
            values, missing = values[..., :-1], stored.is_nodata(values[..., :-1]) | (values[..., -1] == 0)
        else:
            values = stored.read(rows, columns, bands)
            missing = stored.is_nodata(values)
        if stored.read_valid:
            missing |= stored.read_valid(rows, columns, [0])[..., 0] == 0
        if palette is not None:
            values = palette[:, self.bands][values[..., 0]] if in_colours else palette[:, 0][values]
        return values, missing


def open_image(path: Path, bands: Sequence[int] | None = None) -> Raster:
    """Open an image file, to read the given bands, or else all but alpha."""
    with naming(path):
        return Raster(path, open_stored(path), bands)


def array_raster(array: Array, bands: Sequence[int] | None = None) -> Raster:
    """Wrap an array (H, W) or (H, W, C). The masked pixels of a masked array are missing."""
    hidden, pixels = np.ma.getmask(array), np.asarray(np.ma.getdata(array))
    if pixels.ndim not in (2, 3) or not pixels.size or pixels.dtype.kind not in "buif":
        raise UserError(f"an image is an array (H, W) or (H, W, C) of real numbers, not {pixels.dtype} {pixels.shape}")
    pixels = np.atleast_3d(pixels * np.uint8(255) if pixels.dtype == bool else pixels)
    pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    height, width, count = pixels.shape
    stored = Stored((height, width, count), pixels.dtype, partial(window_of, pixels))
    stored.colours = dict(enumerate(RGB if count == 3 else ()))
    raster = Raster(Path("the array"), stored, bands)
    if hidden is not np.ma.nomask:
        valid = ~np.atleast_3d(hidden)[..., _ALL if bands is None else list(bands)].any(-1, keepdims=True)
        stored.read_valid = partial(window_of, valid)
    return raster


def open_stored(path: Path) -> Stored:
    """Open a file by its content, whatever its suffix says."""
    if is_volume(path):
        raise only_for_tables(path)
    with path.open("rb") as file:
        header = file.read(32)
    return open_tiff(path) if header[:2] in (b"II", b"MM") else open_bitmap(path, header)


def _looks_like_alpha(stored: Stored) -> bool:
    """Writers flag a fourth band as alpha unasked. True alpha is mostly one value where it is not 0, or a fade."""
    height, width, count = stored.shape
    side = 64 if height * width > 2**20 else max(height, width)
    starts = (np.unique(np.linspace(0, max(size - side, 0), 6).astype(int)).tolist() for size in (height, width))
    windows = [(slice(y, min(y + side, height)), slice(x, min(x + side, width))) for y, x in product(*starts)]
    samples = np.stack([stored.read(*window, [0, count - 1]) for window in windows])
    last = samples[..., 1]
    shown = last[(last != 0) & ~stored.is_nodata(last[..., None])]
    if not len(shown) or (shown == shown.max()).mean() > (0.5 if shown.max() in (1, 255, 65535) else 0.9):
        return True
    if stored.dtype.kind != "u" or shown.max() < np.iinfo(stored.dtype).max:
        return False
    picture, band = np.sum([abs(np.diff(samples.astype(float), 2, axis)).sum((0, 1, 2)) for axis in (1, 2)], 0)
    return bool(10 * band < picture)  # a band of light is about as rough as the others
