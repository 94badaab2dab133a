"""Labelled pictures made from one texture for each class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations, product
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import interpolate

from glcmnet.console import UserError
from glcmnet.data.augment import draw_light, relight, render, stack_cuts
from glcmnet.data.cache import ArrayCache
from glcmnet.data.crops import Crop
from glcmnet.data.examples import Example
from glcmnet.data.options import Augmentation
from glcmnet.data.pictures import Picture
from glcmnet.data.samples import Batch, Samples, draw_sample
from glcmnet.io.images import array_raster

PATCH = 32
_MOST_REGIONS = 5


def mosaic(textures: Sequence[Picture], size: int, augment: Augmentation, random: Generator) -> tuple[Tensor, Tensor]:
    """Return an image (C, size, size) of random regions, and its labels.

    Regions are Voronoi cells, with bent edges half the time. Each is cut and lit on its own.
    """
    count = int(random.integers(2, _MOST_REGIONS + 1))
    points = torch.stack(torch.meshgrid(*[torch.linspace(0, 1, size)] * 2, indexing="ij"))
    if random.random() < 0.5:
        bends = torch.tensor(random.normal(0, 0.08, (1, 2, 4, 4)), dtype=torch.float32)
        points = points + interpolate(bends, (size, size), mode="bicubic")[0]
    seeds = torch.tensor(random.uniform(-0.1, 1.1, (count, 2, 1, 1)), dtype=torch.float32)
    regions = (points - seeds).square().sum(1).min(0).indices

    classes = np.resize(random.permutation(len(textures)), count).tolist()
    chosen, channels = [textures[k] for k in classes], textures[0].channels
    cuts = [Crop.draw(own.shape, size, augment, random).cut(own, own.ends, endless=True) for own in chosen]
    lights = torch.from_numpy(np.stack([draw_light(random, channels) for _ in cuts]))
    layers = relight(render(stack_cuts(cuts), size, "bicubic", torch.nan, channels), lights, augment)
    return layers.gather(0, regions.expand(1, *layers.shape[1:]))[0], torch.tensor(classes)[regions]


class PatchPairs:
    """The 32×32 patches of Karabağ et al. 2019: for each ordered pair of classes and each block of a grid,
    one split left and right, one top and bottom, and one diagonally.
    """

    def __init__(self, textures: Sequence[Picture]) -> None:
        self.textures = textures
        # Their grid leaves out the last row and column of blocks: 7×7 on a 256² texture.
        rows, columns = (range(0, min(texture.shape[axis] for texture in textures) - PATCH, PATCH) for axis in (0, 1))
        self.recipes = list(product(permutations(range(len(textures)), 2), rows, columns, range(3)))
        if not self.recipes:
            raise UserError(f"patch pairs need textures larger than {PATCH}×{PATCH}: use data.sampling mosaics")

    def __len__(self) -> int:
        return len(self.recipes)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        classes, top, left, kind = self.recipes[index]
        first, second = (self.textures[k][slice(top, top + PATCH), slice(left, left + PATCH)] for k in classes)
        rows, columns = torch.meshgrid(*[torch.arange(PATCH)] * 2, indexing="ij")
        is_first = (columns < PATCH // 2, rows < PATCH // 2, rows > columns)[kind]
        if kind < 2:  # both halves come from the start of their block
            second = second.roll(PATCH // 2, dims=2 - kind)
        return first.where(is_first, second), torch.where(is_first, *classes)


@dataclass
class TextureSamples(Samples):
    """Mosaics or patch pairs. Each is new, so ``precomputed`` maps are made as it is loaded."""

    examples: Sequence[Example]
    cache: ArrayCache
    size: int
    augment: Augmentation
    seed: int
    held_out: float = 0
    """The share of rows, at the bottom of each texture, that only validation sees."""
    validating: bool = False
    patch_pairs: bool = False

    def __post_init__(self) -> None:
        by_label = {
            int(example.class_pixels.argmax()): example for example in self.examples if example.class_pixels.any()
        }
        names = self.cache.reader.class_map.names
        if missing := [name for label, name in enumerate(names) if label not in by_label]:
            raise UserError(f"textures/ has no image for class {missing[0]!r}: name each file after its class")
        self.examples = [by_label[label] for label in range(len(names))]

    def __getstate__(self) -> dict[str, Any]:
        """Let each worker map the pixels itself, as pickling would copy them."""
        return {name: value for name, value in vars(self).items() if name not in ("textures", "_patches")}

    @cached_property
    def textures(self) -> list[Picture]:
        """The rows in use of each class's texture."""
        parts = []
        for picture in map(self.cache.picture, self.examples):
            first_held = picture.shape[0] - (self.held_out and max(1, round(picture.shape[0] * self.held_out)))
            rows = slice(first_held, None) if self.validating else slice(int(first_held))
            parts.append(replace(picture, raster=array_raster(picture.read(rows, slice(None))[0])))
        return parts

    @cached_property
    def _patches(self) -> PatchPairs:
        return PatchPairs(self.textures)

    def __len__(self) -> int:
        return len(self._patches) if self.patch_pairs else 64 if self.validating else 256

    def __getitem__(self, number: int) -> tuple[Tensor, Tensor]:
        index, random = draw_sample(self.seed, number, len(self))
        if self.patch_pairs:
            image, labels = self._patches[index]
        else:
            image, labels = mosaic(self.textures, self.size, self.augment, random)
        if self.cache.compute_maps:
            image = torch.cat([image, self.cache.compute_maps(image[None])[0]])
        return image, labels

    def finish(self, sent: Any) -> Batch:
        return {"image": sent[0], "mask": sent[1], "halo": 0}
