"""Training and validation samples.

Sample number n is a function of the seed and n alone. So sources, workers, ranks and resumed runs
all see one stream, and nothing about it needs saving.
"""

import dataclasses
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import Dataset

from glcmnet.arrays import Array
from glcmnet.config.schema import Config
from glcmnet.console import UserError
from glcmnet.data.augment import NO_AUGMENTATION, Crop, Planes, relight
from glcmnet.data.classes import IGNORED
from glcmnet.data.mosaics import PatchPairs, mosaic
from glcmnet.data.pictures import Picture
from glcmnet.data.split import Split
from glcmnet.data.store import Store
from glcmnet.data.survey import Item

Sample = tuple[Tensor, Tensor]

MOSAICS_IN_AN_EPOCH = 256
_VALIDATION_MOSAICS = 64
_REDRAWS = 20


class Samples(Dataset[Sample]):
    """Images (C, H, W), with any stored maps appended, and their labels. ``len`` is one epoch."""

    halo = 0
    """Pixels on each side of an image that have no labels."""

    def __len__(self) -> int:
        raise NotImplementedError


@lru_cache(maxsize=4)
def _order(seed: int, epoch: int, length: int) -> Array:
    return np.random.default_rng([seed, 0, epoch]).permutation(length)


def _draw(seed: int, number: int, length: int) -> tuple[int, Generator]:
    """Return the item that sample ``number`` comes from, and its random generator."""
    return int(_order(seed, number // length, length)[number % length]), np.random.default_rng([seed, 1, number])


class Crops(Samples):
    def __init__(self, items: Sequence[Item], store: Store, config: Config) -> None:
        self.items, self.store, self.config = items, store, config
        self.augment = config.augment if config.augment.enabled else NO_AUGMENTATION
        if config.glcm.source == "in_model":
            # Stored maps see past a crop's edge, so in-model maps get that context too.
            reach, stride = max(window or 0 for window in config.glcm.window) // 2, config.glcm.stride
            self.halo = -(-reach // stride) * stride

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, number: int) -> Sample:
        data = self.config.data
        index, random = _draw(self.config.seed, number, len(self))
        item = self.items[index]
        mask = Planes(self.store.labels(item)[None])
        for _ in range(_REDRAWS if random.random() < data.boundary_share else 1):
            crop = Crop.draw(mask.shape, data.crop, self.augment, random, self.config.glcm.stride)
            labels = crop.cut(mask, IGNORED, mode="nearest")[0].long()
            if labels.min() < labels.where(labels != IGNORED, 0).max():
                break
        image = relight(crop.cut(self.store.picture(item), torch.nan, self.halo), self.augment, random)
        if self.store.compute_maps:
            image = torch.cat([image, crop.cut(Planes(self.store.maps(item)), 0, mode="bilinear")])
        return image, labels


class WholeImages(Samples):
    def __init__(self, items: Sequence[Item], store: Store) -> None:
        self.items, self.store = items, store

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Sample:
        item = self.items[index]
        image = self.store.picture(item)[:]
        if self.store.compute_maps:
            image = torch.cat([image, torch.tensor(self.store.maps(item))])
        return image, torch.tensor(self.store.labels(item))


class FromTextures(Samples):
    """Mosaics or patch pairs. Each is new, so ``precomputed`` maps are made as it is loaded."""

    def __init__(self, textures: Sequence[Picture], store: Store, config: Config, validating: bool = False) -> None:
        self.textures, self.store, self.config, self.validating = textures, store, config, validating
        self.augment = config.augment if config.augment.enabled and not validating else NO_AUGMENTATION
        self.patches = PatchPairs(textures) if config.data.sampling == "patch_pairs" and not validating else None

    def __len__(self) -> int:
        return len(self.patches or range(_VALIDATION_MOSAICS if self.validating else MOSAICS_IN_AN_EPOCH))

    def __getitem__(self, number: int) -> Sample:
        index, random = _draw(self.config.data.split_seed if self.validating else self.config.seed, number, len(self))
        if self.patches:
            image, labels = self.patches[index]
        else:
            image, labels = mosaic(self.textures, self.config.data.crop, self.augment, random)
        if self.store.compute_maps:
            image = torch.cat([image, self.store.compute_maps(image[None])[0]])
        return image, labels


def class_textures(items: Sequence[Item], store: Store) -> list[Picture]:
    """Return the texture of each class, in the classes' order."""
    textures = {int(store.class_map.lookup(list(item.areas), item.pair.image)[0]): item for item in items}
    if missing := [name for label, name in enumerate(store.class_map.names) if label not in textures]:
        raise UserError(f"textures/ has no image for class {missing[0]!r}: name each file after its class")
    return [store.picture(textures[label]) for label in range(len(store.class_map.names))]


def make_samples(split: Split, store: Store, config: Config) -> tuple[Samples, Samples]:
    """Return the training and validation samples."""
    if not split["train"][0].is_texture:
        return Crops(split["train"], store, config), WholeImages(split["val"], store)
    textures, fraction = class_textures(split["train"], store), config.data.val_fraction
    if not fraction:
        return FromTextures(textures, store, config), WholeImages([], store)
    # The bottom rows of each texture are held out.
    parts = [np.split(texture.pixels, [-max(1, round(texture.shape[0] * fraction))]) for texture in textures]
    kept, held = (
        [dataclasses.replace(texture, pixels=part[side]) for texture, part in zip(textures, parts, strict=True)]
        for side in (0, 1)
    )
    return FromTextures(kept, store, config), FromTextures(held, store, config, validating=True)
