"""Writing an image's hard maps, a band of rows at a time."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import torch
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.config.schema import Layer
from glcmnet.console import UserError, note, track
from glcmnet.data.images import TIFF_SUFFIXES, read_image, unit_range
from glcmnet.data.levels import flatness_note, level_shares, sample_of
from glcmnet.data.pictures import Picture
from glcmnet.io.files import atomic_write
from glcmnet.layer.module import GLCM, map_names
from glcmnet.runs.drawing import preview, thinned

_BAND = 1 << 24
"""Values computed at once."""
_PANEL = 768
_MOST_PANELS = 64


def write_maps(image: Path, out: Path, settings: Layer) -> list[str]:
    """Write the maps (F, H, W) as ``.npy`` or ``.tif``, or as a ``.png`` contact sheet. Return their names."""
    pixels = read_image(image)
    low, high = unit_range(pixels, settings.value_range, image)
    try:
        layers = [GLCM(**keywords) for keywords in settings.keywords(pixels.shape[2])]
    except ValueError as error:
        raise UserError(f"{image}: {error}") from error
    if layers[0].options.learns or None in settings.window:
        raise UserError("maps are hard and local: drop planes 'learned' and window null")
    sample = sample_of(pixels)
    if advice := flatness_note(level_shares(layers[0], [_tensor(sample)]), [sample], "--value_range"):
        note(advice)

    names = map_names(layers, pixels.shape[2])
    shape = len(names), *(-(-size // settings.stride) for size in pixels.shape[:2])
    bands = _bands(pixels, layers, max(1, _BAND // (len(names) * shape[2] * settings.stride**2)))
    with atomic_write(out) as partial:
        if out.suffix.lower() != ".png":
            _write_array(partial, shape, names, bands)
        elif len(names) > _MOST_PANELS:
            raise UserError(f"a contact sheet shows at most {_MOST_PANELS} maps, not {len(names)}: write .npy or .tif")
        else:
            _write_sheet(partial, Picture(pixels, low, high, pixels.shape[2]), shape, names, bands)
    return names


def _tensor(pixels: Array) -> Tensor:
    return torch.from_numpy(np.array(pixels.transpose(2, 0, 1), order="C"))


def _bands(pixels: Array, layers: list[GLCM], rows: int) -> Iterator[tuple[int, Array]]:
    """Yield the first row and the maps of each band. Its halo makes them equal the whole image's."""
    stride = layers[0].options.stride
    halo = -(-max(layer.options.window or 0 for layer in layers) // 2 // stride)
    rows = max(rows, 8 * halo)
    for top in track(range(0, -(-len(pixels) // stride), rows), "Maps"):
        start = max(top - halo, 0)
        band = _tensor(pixels[start * stride : (top + rows + halo) * stride])[None]
        maps = [layer(band)[0, :, top - start : top - start + rows].float().numpy() for layer in layers]
        yield top, maps[0] if len(maps) == 1 else np.concatenate(maps)


def _write_array(path: Path, shape: tuple[int, ...], names: list[str], bands: Iterator[tuple[int, Array]]) -> None:
    # The libraries lay the file out. Filling it through a memory map would count as resident memory.
    if path.suffix.lower() in TIFF_SUFFIXES:
        layout: Any = {"photometric": "minisblack", "planarconfig": "separate" if len(names) > 1 else None}
        start = tifffile.memmap(
            path, shape=shape, dtype=np.float32, metadata={"maps": json.dumps(names)}, **layout
        ).offset
    else:
        start = np.lib.format.open_memmap(path, "w+", np.float32, shape).offset
    with path.open("r+b") as file:
        for top, maps in bands:
            for number, plane in enumerate(maps):
                file.seek(start + 4 * (number * shape[1] + top) * shape[2])
                file.write(np.ascontiguousarray(plane).data)


def _write_sheet(
    path: Path, picture: Picture, shape: tuple[int, ...], names: list[str], bands: Iterator[tuple[int, Array]]
) -> None:
    from glcmnet.runs.figures import contact_sheet  # matplotlib is slow to load

    step = thinned(shape[1:], _PANEL)[0].step
    small = np.concatenate([maps[:, -top % step :: step, ::step].copy() for top, maps in bands], axis=1)
    contact_sheet([("image", preview(picture, _PANEL)), *zip(names, small, strict=True)]).savefig(path)
