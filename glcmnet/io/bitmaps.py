"""PNG, JPEG and the other formats that are decoded whole."""

import os
import struct
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageMode

from glcmnet.arrays import Array
from glcmnet.io.quiet import allowing_pixels
from glcmnet.io.stored import BLACK_AND_WHITE, PIXEL_LIMIT, RGB, Stored, check_size, numbered, window_of

_PNG_CHANNELS = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
"""By colour type."""


def open_bitmap(path: Path, header: bytes) -> Stored:
    """Read what the file declares. Its pixels are decoded when they are first asked for."""
    with _opened(path) as image:
        check_size(path, image.height, image.width)
        mode = "RGB" if image.mode in ("CMYK", "YCbCr", "LAB") else image.mode
        channels, dtype = Image.getmodebands(mode), np.dtype("u1" if mode == "1" else ImageMode.getmode(mode).typestr)
        depth = header[24] if image.format == "PNG" else 8
        if depth == 16:  # Pillow would keep only 8 bits of colour
            channels, dtype = _PNG_CHANNELS[header[25]], np.dtype(np.uint16)
        shape, dtype = (image.height, image.width, channels), dtype.newbyteorder("=")

        @cache
        def decode() -> Array:
            if depth == 16:
                return np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
            with _opened(path) as again:
                return np.atleast_3d(np.asarray(again if again.mode == mode else again.convert(mode), dtype))

        stored = Stored(shape, dtype, lambda *window: window_of(decode(), *window))
        stored.colours = dict(enumerate(RGB if channels >= 3 else ()))
        if channels in (2, 4):
            stored.colours[channels - 1] = "alpha"
        stored.transparent, stored.is_jpeg = _transparent(image), image.format in ("JPEG", "MPO")
        if mode == "1":
            stored.palette = BLACK_AND_WHITE
        elif mode == "P":
            palette = _palette(image)
            stored.palette = palette[:, :3]
            stored.transparent = [*stored.transparent, *map(tuple, np.argwhere(palette[:, 3] == 0).tolist())]
        orientation = _orientation(image, path)
        # The further frames of a camera's JPEG are previews.
        if image.format != "MPO" and (frames := getattr(image, "n_frames", 1)) > 1:
            stored.skipped.append(f"{path}: {numbered('frame', range(2, frames + 1))} not used, only the first")
    return stored.upright(orientation)


def _opened(path: Path) -> Image.Image:
    with allowing_pixels(PIXEL_LIMIT):
        return Image.open(path)


def _palette(image: Image.Image) -> Array:
    """Return (256, 4): red, green, blue and opacity."""
    if image.format == "PNG" and image.palette:  # asking for the palette would decode the pixels
        entries = np.array(list(image.palette.palette), np.uint8).reshape(-1, len(image.palette.mode))
    else:
        entries = np.array(image.getpalette("RGBA") or [], np.uint8).reshape(-1, 4)
    palette = np.tile(np.array([0, 0, 0, 255], np.uint8), (256, 1))
    palette[: len(entries), : entries.shape[1]] = entries
    return palette


def _transparent(image: Image.Image) -> list[tuple[int, ...]]:
    key = image.info.get("transparency")
    if isinstance(key, int):
        return [(min(key, 1) if image.mode == "1" else key,)]
    return [tuple(key)] if key else []


def _orientation(image: Image.Image, path: Path) -> int:
    # To find EXIF data in a PNG, Pillow decodes all of it, in case the data follows the pixels.
    early = image.format == "PNG" and not _has_trailing_text(path)
    exif = Image.Image.getexif(image) if early else image.getexif()
    return int(exif.get(ExifTags.Base.Orientation) or 1)


def _has_trailing_text(path: Path) -> bool:
    kinds = []
    with path.open("rb") as file:
        file.seek(8)
        while len(start := file.read(8)) == 8:
            length, kind = struct.unpack(">I4s", start)
            kinds.append(kind)
            file.seek(length + 4, os.SEEK_CUR)
    return kinds[-2:] != [b"IDAT", b"IEND"]
