"""What a TIFF declares: its axes, the meaning of its values, its no-data and its place on the ground."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import PHOTOMETRIC

from glcmnet.arrays import Array
from glcmnet.console import UserError
from glcmnet.io.grids import grid_of, open_geotiff
from glcmnet.io.planes import Planes
from glcmnet.io.stored import BLACK_AND_WHITE, RGB, Reader, Stored, numbered, window_of

_GDAL_TAGS = (33550, 33922, 34264, 34735, 42112)
"""Pixel scale, tie points, transformation, geographic keys and GDAL's metadata."""
_NODATA_TAG = 42113
_JPEG = (6, 7, 33007, 34892)
_LERC = 34887
_MICROSCOPES = {"imagej", "ome", "lsm", "stk", "fluoview", "metaseries", "micromanager", "nih", "sis", "sem", "fei"}
_UNNAMED = set("QI")
"""tifffile's letters for an axis that the file does not name."""
_AXIS_NAMES = {"T": "times", "Z": "slices", "C": "channels", "S": "samples"}

# tifffile logs what it recovers from, such as a no-data value that does not fit the pixels' type.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def sidecar_names(path: Path) -> list[Path]:
    """Return the paths beside a TIFF at which a GIS would keep its grid, no-data, mask band or overviews."""
    endings = [path.stem + ending for ending in (".tfw", ".tifw", ".tiffw", ".wld", ".TFW", ".WLD")]
    endings += [path.name + ending for ending in (".aux.xml", ".msk", ".ovr")]
    return [path.with_name(name) for name in endings]


def open_tiff(path: Path) -> Stored:
    # Some microscopes' files name others, which are images in their own right here.
    with tifffile.TiffFile(path, _multifile=False, is_mmstack=False, is_ndtiff=False) as tiff:
        pictures = [each for each in tiff.series if not each.keyframe.is_mask]
        pictures = [each for each in pictures if not each.keyframe.is_reduced] or pictures
        if not pictures:
            raise ValueError("it holds no picture")
        page = pictures[0].keyframe
        stored = _arrange(path, pictures)
        # tifffile drops the mask that LERC keeps in each tile, and fails on JPEG with a plane for each colour.
        is_awkward = page.compression == _LERC or (page.compression in _JPEG and page.shaped[0] > 1)
        if is_awkward and page.index == 0 and stored.shape == (*page.shaped[2:4], page.samplesperpixel):
            stored.read = partial(_read_with_gdal, path)
        _interpret(path, page, stored)
        _name_bands(tiff, stored)
        if (nodata := page.tags.valueof(_NODATA_TAG)) and nodata.strip():
            stored.nodata = float(re.sub(r".*#.*", "nan", nodata.replace(",", ".")))
        stored.read_valid = _mask_band(path, tiff, stored)
        if any(tag in page.tags for tag in _GDAL_TAGS) or any(map(Path.is_file, sidecar_names(path))):
            _ask_gdal(path, stored)
        stored = _as_light(page, stored)
        # A grid refers to the pixels as they are stored.
        return stored if stored.grid else stored.upright(page.tags.valueof("Orientation", 1))


def _arrange(path: Path, pictures: list[Any]) -> Stored:
    """Return the first picture, with its pages and samples as bands."""
    series, page = pictures[0], pictures[0].keyframe
    axes = [(axis, size) for axis, size in zip(series.axes, series.shape, strict=True) if size > 1 or axis in "YX"]
    letters, palette = "".join(axis for axis, _ in axes), _palette(page)
    in_colour = page.samplesperpixel > 1 or not (palette is None or _is_grey(palette) or _is_for_display(page, palette))
    # Without metadata that makes them one picture, colour pages are separate pictures, and grey ones are bands.
    if in_colour and series.size > page.size and letters[0] in _UNNAMED and letters[1:] in ("YXS", "YX"):
        used, planes, axes = {page.index}, Planes(path, [page]), []
    else:
        joined = (
            [series] if in_colour else [each for each in pictures if each is series or _are_loose_pages(series, each)]
        )
        used, planes = {each.index for one in joined for each in one if each}, _planes(path, joined)

    stored = Stored(planes.shape, planes.dtype, planes.read)
    if len(axes) == 3:
        stored = _transposed(stored, _order(path, page, axes))
    elif len(axes) > 3:
        stored.ambiguity = _hyperstack(path, axes, planes.shape)
    if unused := sorted({each.index + 1 for one in pictures for each in one if each and each.index not in used}):
        stored.skipped.append(f"{path}: {numbered('page', unused)} not used, as only equal grey pages are bands")
    return stored


def _are_loose_pages(first: Any, other: Any) -> bool:
    """Tell whether two series are equal pages that were written one at a time."""
    kinds = {(each.keyframe.shaped, each.keyframe.dtype, each.keyframe.photometric) for each in (first, other)}
    bare = [
        each.kind in ("generic", "uniform") or (each.kind == "shaped" and len(each) == 1) for each in (first, other)
    ]
    return len(kinds) == 1 and all(bare)


def _planes(path: Path, joined: list[Any]) -> Planes:
    series, page = joined[0], joined[0].keyframe
    if len(joined) == 1 and series.dataoffset is not None and page.is_final:  # huge stacks list only their first page
        return Planes(path, [page], series.size // page.size)
    pages = [each for one in joined for each in one if each is not None]
    if len(pages) * page.size != sum(one.size for one in joined):
        raise ValueError("some of its pages are missing")
    return Planes(path, sorted(pages, key=lambda each: each.index) if len(joined) > 1 else pages)


def _hyperstack(path: Path, axes: list[tuple[str, int]], shape: tuple[int, int, int]) -> str:
    """Return why the file is refused unless bands are chosen."""
    held = " × ".join(f"{size} {_AXIS_NAMES.get(axis, 'planes')}" for axis, size in axes if axis not in "YX")
    if tuple(size for axis, size in axes if axis in "YX") != shape[:2]:
        raise UserError(f"{path} is a hyperstack of {held}: save one picture in each file")
    return (
        f"{path} is a hyperstack of {held}, which may be several pictures or one of {shape[2]} bands: save one "
        "picture in each file, or choose planes, counted from 0 in the file's order, with data.bands or --bands"
    )


def _order(path: Path, page: Any, axes: list[tuple[str, int]]) -> tuple[int, ...]:
    """Return which of the pages' (rows, columns, planes) are the picture's rows, columns and bands."""
    letters, (first, middle, last) = "".join(axis for axis, _ in axes), (size for _, size in axes)
    # Given an array (H, W, C) and no axes, tifffile writes each row as a page, which ImageJ and OME call a channel.
    shorter = min(first, middle)
    by_tifffile = letters[1:] == "YX" and (page.is_shaped or page.software.startswith("tifffile"))
    if by_tifffile and letters[0] == "C" and not page.is_shaped and last <= 16 < shorter:
        letters = "YXC"
    elif by_tifffile and letters[0] in _UNNAMED:
        if last < shorter and (last <= 16 or 3 * last <= shorter):
            letters = "YXC"
        elif last < shorter or (16 < first == middle != last):
            raise UserError(
                f"{path} does not name its axes, so it may hold {first} bands of {last}×{middle} pixels or {last} "
                f"bands of {middle}×{first}: save it with tifffile's metadata={{'axes': 'CYX'}} for the first reading, "
                "or 'YXC' for the second"
            )
    if not {"Y", "X"} < set(letters):
        return 0, 1, 2
    places = (0, 1, 2) if page.shaped[4] > 1 else (2, 0, 1)
    rows, columns = places[letters.index("Y")], places[letters.index("X")]
    return rows, columns, 3 - rows - columns


def _transposed(stored: Stored, order: tuple[int, ...]) -> Stored:
    if order == (0, 1, 2):
        return stored
    height, width, count = (stored.shape[axis] for axis in order)

    def read(rows: slice, columns: slice, bands: Sequence[int]) -> Array:
        window = dict(zip(order, (rows, columns, slice(0, count)), strict=True))
        values = stored.read(window[0], window[1], range(window[2].start, window[2].stop)).transpose(order)
        return window_of(values, slice(None), slice(None), bands)

    return replace(stored, shape=(height, width, count), read=read)


def _palette(page: Any) -> Array | None:
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    palette: Array = (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)
    return palette


def _is_grey(palette: Array) -> bool:
    return bool((palette == palette[:, :1]).all())


def _is_for_display(page: Any, palette: Array) -> bool:
    """Tell a look-up table, which is a microscope's or runs smoothly, from the palette of a colour picture."""
    steps = abs(np.diff(palette[1:-1].astype(int), axis=0))  # the ends may mark saturation
    is_ramp = len(palette) >= 256 and steps.max() <= 16 and steps.any(1).sum() >= 128 and not _is_grey(palette)
    return bool(is_ramp or _MICROSCOPES & page.flags)


def _interpret(path: Path, page: Any, stored: Stored) -> None:
    """Take depth, colours and alpha from the tags."""
    kind, samples = page.photometric, page.samplesperpixel
    plain = PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE, PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW
    if kind in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and samples >= 3:
        stored.colours = dict(enumerate(RGB))
    elif kind not in (*plain, PHOTOMETRIC.RGB, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.MASK):
        raise UserError(f"{path} holds {getattr(kind, 'name', kind)} colours: save it as RGB or grey")
    if stored.dtype.kind not in "uif":
        raise UserError(f"{path} holds {stored.dtype} values: save their amplitude or intensity, which is real")
    if (palette := _palette(page)) is not None:
        stored.palette, stored.palette_is_for_display = palette, _is_for_display(page, palette)
    elif page.dtype == bool:
        stored.palette = BLACK_AND_WHITE
    if (
        stored.dtype.kind == "u"
        and isinstance(page.bitspersample, int)
        and page.bitspersample < 8 * stored.dtype.itemsize
    ):
        stored.bits = page.bitspersample
    if page.extrasamples and page.extrasamples[-1] and samples == stored.shape[2]:
        stored.colours[samples - 1], stored.alpha_may_be_data = "alpha", True


def _name_bands(tiff: Any, stored: Stored) -> None:
    names: Any = []
    if tiff.is_ome:
        channels = tifffile.xml2dict(tiff.ome_metadata).get("OME", {}).get("Image", {})
        channels = channels.get("Pixels", {}).get("Channel", []) if isinstance(channels, dict) else []
        names = [channel.get("Name") for channel in (channels if isinstance(channels, list) else [channels])]
    elif tiff.is_imagej:
        names = (tiff.imagej_metadata or {}).get("Labels", [])
    if isinstance(names, list) and len(names) == stored.shape[2]:
        stored.names = {band: str(name).partition("\n")[0] for band, name in enumerate(names) if name}


def _mask_band(path: Path, tiff: Any, stored: Stored) -> Reader | None:
    def among(file: Path, pages: list[Any]) -> Reader | None:
        return next((Planes(file, [page]).read for page in pages if page.shaped[2:4] == stored.shape[:2]), None)

    inner = among(path, [series.keyframe for series in tiff.series if series.keyframe.is_mask])
    if inner or not (beside := path.with_name(f"{path.name}.msk")).is_file():
        return inner
    with tifffile.TiffFile(beside) as masks:
        return among(beside, [masks.pages.first])


def _ask_gdal(path: Path, stored: Stored) -> None:
    """Take the grid, and whatever else GDAL keeps in tags or sidecars.

    It is never asked for masks or overviews, for which it would follow references to other files.
    """
    with open_geotiff(path) as dataset:
        if dataset.shape != stored.shape[:2]:
            return
        stored.grid = grid_of(dataset)
        if dataset.nodata is not None and not math.isinf(dataset.nodata):
            stored.nodata = dataset.nodata
        if dataset.count == stored.shape[2]:
            stored.names |= {band: name for band, name in enumerate(dataset.descriptions) if name}
            declared = {band: colour.name for band, colour in enumerate(dataset.colorinterp) if colour.name in RGB}
            if len(declared) == 3:
                stored.colours = declared | {band: name for band, name in stored.colours.items() if name == "alpha"}


def _read_with_gdal(path: Path, rows: slice, columns: slice, bands: Sequence[int]) -> Array:
    with open_geotiff(path) as dataset:  # closing it frees the tiles that GDAL holds on to
        window = (rows.start, rows.stop), (columns.start, columns.stop)
        return np.moveaxis(dataset.read([band + 1 for band in bands], window=window), 0, -1)


def _as_light(page: Any, stored: Stored) -> Stored:
    """Turn inks, inverted greys and luma with chroma into amounts of light."""
    kind, dtype, count = page.photometric, stored.dtype, stored.shape[2]
    if dtype.kind != "u":
        return stored
    white = 2 ** (stored.bits or 8 * dtype.itemsize) - 1

    def from_inks(values: Array) -> Array:
        light: Array = np.rint((white - values[..., :3]) * ((white - values[..., 3:4]) / np.float32(white)))
        return light.astype(dtype)

    def from_chroma(values: Array) -> Array:
        return np.asarray(Image.frombytes("YCbCr", values.shape[1::-1], values[..., :3].tobytes()).convert("RGB"))

    def inverted(values: Array) -> Array:
        return np.where(np.arange(count) == stored.alpha, values, white - values)

    if kind == PHOTOMETRIC.SEPARATED and page.samplesperpixel >= 4:
        convert, result = from_inks, replace(stored, shape=(*stored.shape[:2], 3), colours=dict(enumerate(RGB)))
    elif kind == PHOTOMETRIC.YCBCR and count == 3 and (page.compression not in _JPEG or page.shaped[0] > 1):
        convert, result = from_chroma, stored
    elif kind == PHOTOMETRIC.MINISWHITE and not page.is_imagej:  # ImageJ saves an inverting look-up table this way
        convert, result = inverted, replace(stored, nodata=None if stored.nodata is None else white - stored.nodata)
    else:
        return stored

    def read(rows: slice, columns: slice, bands: Sequence[int]) -> Array:
        return window_of(convert(stored.read(rows, columns, range(count))), slice(None), slice(None), bands)

    return replace(result, read=read)
