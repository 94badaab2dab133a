"""Decoded images, labels and stored maps on disk, mapped into memory.

A crop then costs no decoding, and a data set may be larger than memory. Files are named by their
content and by every setting that shapes them, so none can go stale.
"""

import hashlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

import glcmnet
from glcmnet.arrays import Array
from glcmnet.console import track
from glcmnet.data.classes import IGNORED
from glcmnet.data.examples import Example, ExampleReader
from glcmnet.data.pictures import Picture, resize_labels
from glcmnet.data.ranges import strips
from glcmnet.io.files import atomic_write
from glcmnet.io.images import array_raster

_ANCHORS = 1024
"""About how many pixels of each class in an image a crop may be drawn around."""


def cache_folder(chosen: Path | None) -> Path:
    return chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "glcmnet"


@dataclass(frozen=True)
class ArrayCache:
    """Holds no array itself, so sending it to a loader's worker copies no pixels."""

    folder: Path
    reader: ExampleReader
    resize: tuple[int, int] | None = None
    compute_maps: Callable[[Tensor], Tensor] | None = None
    """Gives the raw maps of a batch."""
    map_settings: object = None
    """All that those maps depend on."""

    def picture(self, example: Example) -> Picture:
        has_gaps = example.missing_digest or example.hidden

        def decode() -> Iterable[Array]:
            picture = self.reader.picture(example)
            if self.resize:
                return [rearrange(picture.resized(self.resize)[:], "c h w -> h w c").numpy()]
            if not has_gaps:
                return (pixels for _, pixels, _ in strips(picture))
            return (
                np.where(False if missing is None else missing[..., None], np.nan, pixels.astype(np.float32))
                for _, pixels, missing in strips(picture)
            )

        pixels = self._load("images", example, decode, (self.resize or example.shape)[0])
        white = np.iinfo(example.dtype).max if example.dtype.kind == "u" else 1
        ends = (0, 1) if self.resize else self.reader.value_range or (0, white)
        return Picture(array_raster(pixels), ends, self.reader.channels)

    def labels(self, example: Example) -> Array:
        return self._load("labels", example, lambda: [resize_labels(self.reader.labels(example), self.resize)])

    def maps(self, example: Example) -> Array:
        """Return the stored maps (F, H, W)."""

        def compute() -> list[Array]:
            assert self.compute_maps is not None
            with torch.no_grad():
                return [self.compute_maps(self.picture(example)[:][None])[0].numpy()]

        return self._load("maps", example, compute)

    def anchors(self, example: Example) -> Array:
        """Return the label, row and column of some labelled pixels, about equally many of each class."""

        def choose() -> list[Array]:
            labels, random, found = self.labels(example), np.random.default_rng(0), []
            chances = _ANCHORS * np.prod(example.shape[:2]) / labels.size / example.class_pixels.clip(1)
            for top in range(0, len(labels), 256):
                rows, columns = np.nonzero(labels[top : top + 256] != IGNORED)
                own = labels[top + rows, columns]
                found.append(np.stack([own, top + rows, columns], axis=1)[random.random(len(own)) < chances[own]])
            return [np.concatenate(found)]

        return self._load("anchors", example, choose)

    def fill(self, examples: Iterable[Example]) -> None:
        for example in track(examples, "Caching"):
            self.picture(example)
            if not example.is_texture:
                self.labels(example)
                if self.compute_maps:
                    self.maps(example)

    def path(self, kind: str, example: Example) -> Path:
        reader, image = self.reader, (example.digest, example.missing_digest, example.hidden)
        scaling = self.resize, reader.value_range, reader.channels
        labels = (
            image,
            example.blocks,
            example.mask_digest,
            example.class_pixels.tolist(),
            self.resize,
            reader.class_map.settings,
        )
        key = {
            "images": (image, self.resize and scaling),
            "labels": labels,
            "anchors": labels,
            "maps": (image, scaling, self.map_settings, glcmnet.__version__),
        }[kind]
        return self.folder / kind / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.npy"

    def _load(self, kind: str, example: Example, make: Callable[[], Iterable[Array]], rows: int | None = None) -> Array:
        """Return an array, first writing it from the strips that ``make`` gives if it is not there."""
        path = self.path(kind, example)
        try:
            array: Array = np.load(path, mmap_mode="r")
        except (FileNotFoundError, ValueError, EOFError):  # not there yet, or cut short by a power loss
            with atomic_write(path) as partial, partial.open("wb") as file:
                for strip in map(np.ascontiguousarray, make()):
                    if not file.tell():
                        header = np.lib.format.header_data_from_array_1_0(strip)
                        header["shape"] = rows or len(strip), *strip.shape[1:]
                        np.lib.format.write_array_header_1_0(file, header)
                    strip.tofile(file)
            array = np.load(path, mmap_mode="r")
        return array
