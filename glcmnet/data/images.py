"""Reading pictures as people save them: upright, at full depth, channels last."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image

from glcmnet.arrays import Array
from glcmnet.console import UserError

PIXEL_LIMIT = 2**30
TIFF_SUFFIXES = (".tif", ".tiff")
JPEG_SUFFIXES = (".jpg", ".jpeg", ".jfif")
IMAGE_SUFFIXES = (*JPEG_SUFFIXES, ".png", ".bmp", ".webp", ".gif", *TIFF_SUFFIXES)

# Pillow's own limit lies below the size of ordinary aerial pictures.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, PIXEL_LIMIT)
warnings.filterwarnings("ignore", rf"Image size .* exceeds limit of {PIXEL_LIMIT} pixels")


def read_image(path: Path, bands: Sequence[int] | None = None) -> Array:
    """Return the pixels (H, W, C): the given bands, or else all but alpha."""
    pixels, palette, has_alpha = decode(path)
    if palette is not None:
        pixels = palette[pixels[..., 0]]
        if (palette == palette[:, :1]).all():
            pixels = pixels[..., :1]
    if bands is None:
        return pixels[..., :-1] if has_alpha else pixels
    if max(bands) >= pixels.shape[2]:
        raise UserError(f"{path} has {pixels.shape[2]} bands, counted from 0, but data.bands is {list(bands)}")
    return pixels[..., list(bands)]


def decode(path: Path) -> tuple[Array, Array | None, bool]:
    """Return the stored values (H, W, C), their palette (entries, 3) if any, and whether the last band is alpha."""
    with _naming(path):
        with path.open("rb") as file:
            header = file.read(32)
        read = _decode_tiff if header[:2] in (b"II", b"MM") else _decode_other
        pixels, palette, has_alpha, orientation = read(path, header)
    if pixels.dtype == bool:
        pixels, palette = pixels.astype(np.uint8), np.array([[0] * 3, [255] * 3], np.uint8)
    pixels = np.atleast_3d(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))
    return _upright(pixels, orientation), palette, has_alpha


def check_size(path: Path, height: int, width: int) -> None:
    if height * width > PIXEL_LIMIT:
        raise UserError(f"{path} is {width}×{height}, past the limit of {PIXEL_LIMIT:,} pixels: cut it into parts")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Image.DecompressionBombError:
        raise UserError(f"{path} is past the limit of {PIXEL_LIMIT:,} pixels: cut it into parts") from None
    except Exception as error:  # each codec has its own errors
        raise UserError(f"{path} is unreadable ({error}): save it again, or remove it") from error


def _decode_other(path: Path, header: bytes) -> tuple[Array, Array | None, bool, int]:
    with Image.open(path) as image:
        check_size(path, image.height, image.width)
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        if image.format == "PNG" and header[24] == 16:  # Pillow would keep only 8 bits of colour
            pixels = imagecodecs.png_decode(path.read_bytes())
            return pixels, None, pixels.shape[2:] in ((2,), (4,)), orientation
        if image.mode == "P":
            entries = np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)
            return np.asarray(image), np.pad(entries, ((0, 256 - len(entries)), (0, 0))), False, orientation
        plain = image.convert("RGB") if image.mode in ("CMYK", "YCbCr") else image
        return np.asarray(plain), None, image.mode in ("LA", "RGBA"), orientation


def _decode_tiff(path: Path, _: bytes) -> tuple[Array, Array | None, bool, int]:
    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        page, kinds = series.keyframe, tifffile.PHOTOMETRIC
        check_size(path, *sorted(series.shape)[-2:])
        stacked = len(series.shape) == 3 and "S" not in series.axes
        pixels = series.asarray() if stacked else page.asarray()  # grey pages are bands; colour pages are not
        if pixels.ndim == 3:
            pixels = np.moveaxis(pixels, int(np.argmin(pixels.shape)) if stacked else page.axes.index("S"), -1)
        orientation = page.tags.valueof("Orientation", 1)
        if page.photometric == kinds.PALETTE and page.colormap is not None:
            return (
                pixels,
                (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8),
                False,
                orientation,
            )
        if page.photometric == kinds.MINISWHITE and pixels.dtype.kind in "ub":
            pixels = ~pixels
        if page.photometric == kinds.SEPARATED and pixels.dtype.kind == "u":
            white = np.iinfo(pixels.dtype).max
            pixels = np.rint(~pixels[..., :3] * (~pixels[..., 3:4] / np.float32(white))).astype(pixels.dtype)
            return pixels, None, False, orientation
        # Writers flag the fourth band of deep files as alpha unasked, so there it must also look like one.
        has_alpha = any(page.extrasamples) and pixels.shape[2:] in ((2,), (4,))
        if has_alpha and pixels.dtype != np.uint8:
            has_alpha = ((pixels[..., -1] == 0) | (pixels[..., -1] == pixels[..., -1].max())).mean() > 0.9
        return pixels, None, has_alpha, orientation


def _upright(pixels: Array, orientation: int) -> Array:
    """Apply an EXIF orientation, without a copy."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def unit_range(pixels: Array, value_range: tuple[float, float] | None, source: object) -> tuple[float, float]:
    """Return the values that stand for 0 and 1, or refuse pixels that have none."""
    if value_range is not None:
        return value_range
    if pixels.dtype in (np.uint8, np.uint16):
        return 0, np.iinfo(pixels.dtype).max
    low, high = np.fmin.reduce(pixels, axis=None), np.fmax.reduce(pixels, axis=None)
    if pixels.dtype.kind != "f" or low < -0.5 or high > 1.5:
        raise UserError(
            f"{source} holds {pixels.dtype} values from {low:.6g} to {high:.6g}, which have no standard range: "
            "set value_range (data.value_range in a config) to [low, high]"
        )
    return 0, 1
