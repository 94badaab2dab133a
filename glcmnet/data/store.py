"""Decoded images, labels and stored maps on disk, mapped into memory.

A crop then costs no decoding, and a data set may be larger than memory. Files are named by their
content and by every setting that shapes them, so none can go stale.
"""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

import glcmnet
from glcmnet.arrays import Array
from glcmnet.config.schema import Data
from glcmnet.data.classes import ClassMap
from glcmnet.data.images import read_image, unit_range
from glcmnet.data.masks import read_mask
from glcmnet.data.pictures import Picture, resize_labels
from glcmnet.data.survey import Item
from glcmnet.io.files import atomic_write


def cache_folder(data: Data) -> Path:
    return data.cache or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "glcmnet"


class Store:
    """``compute_maps`` gives the raw maps of a batch, and ``map_settings`` is all that they depend on."""

    def __init__(
        self,
        data: Data,
        channels: int,
        compute_maps: Callable[[torch.Tensor], torch.Tensor] | None = None,
        map_settings: object = None,
    ) -> None:
        self.data, self.channels, self.folder = data, channels, cache_folder(data)
        self.class_map = ClassMap(data.classes or {}, data.ignore)
        self.compute_maps, self._map_settings = compute_maps, map_settings

    def picture(self, item: Item) -> Picture:
        def decode() -> Array:
            pixels = read_image(item.pair.image, self.data.bands)
            picture = Picture.of(pixels, self.data, self.channels, item.pair.image)
            return picture.resized(self.data.resize)[:].permute(1, 2, 0).numpy() if self.data.resize else pixels

        pixels = self._load(self.path("images", item), decode)
        if self.data.resize:
            return Picture(pixels, 0, 1, self.channels)
        return Picture(pixels, *unit_range(item.sample, self.data.value_range, item.pair.image), self.channels)

    def labels(self, item: Item) -> Array:
        def decode() -> Array:
            assert item.pair.mask is not None
            labels = self.class_map.labels(read_mask(item.pair.mask, item.pair.coco), item.pair.mask)
            return resize_labels(labels, self.data.resize)

        return self._load(self.path("labels", item), decode)

    def maps(self, item: Item) -> Array:
        """Return the stored maps (F, H, W)."""

        def compute() -> Array:
            assert self.compute_maps is not None
            with torch.no_grad():
                return self.compute_maps(self.picture(item)[:][None])[0].numpy()

        return self._load(self.path("maps", item), compute)

    def fill(self, item: Item) -> None:
        self.picture(item)
        if not item.is_texture:
            self.labels(item)
            if self.compute_maps:
                self.maps(item)

    def path(self, kind: str, item: Item) -> Path:
        data = self.data
        scaling = data.resize, data.value_range, self.channels
        key = {
            "images": (item.digest, data.resize and scaling),
            "labels": (item.mask_digest, data.resize, data.classes, data.ignore),
            "maps": (item.digest, scaling, self._map_settings, glcmnet.__version__),
        }[kind]
        return self.folder / kind / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:32]}.npy"

    def _load(self, path: Path, make: Callable[[], Array]) -> Array:
        try:
            array: Array = np.load(path, mmap_mode="r")
        except (FileNotFoundError, ValueError, EOFError):  # not there yet, or cut short by a power loss
            with atomic_write(path) as partial:
                np.save(partial, np.ascontiguousarray(make()))
            array = np.load(path, mmap_mode="r")
        return array
