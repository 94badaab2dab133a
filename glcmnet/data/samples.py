"""Training and validation samples.

Sample number n is a function of the seed and n alone. So sources, workers, ranks and resumed runs
all see one stream, and nothing about it needs saving.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from einops import rearrange
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import Dataset, default_collate

from glcmnet.arrays import Array
from glcmnet.data.augment import draw_light, relight, render, stack_cuts
from glcmnet.data.cache import ArrayCache
from glcmnet.data.classes import IGNORED
from glcmnet.data.crops import Crop, Cut
from glcmnet.data.examples import Example
from glcmnet.data.options import Augmentation
from glcmnet.tiling import Span, tiles

Batch = dict[str, Any]
"""An ``image`` (N, C, H, W) with any stored maps appended, its ``mask``, and the ``halo`` that has no labels."""

_REDRAWS = 20
_FEWEST_SPARSE_CROPS = 32
"""In an epoch, as one crop of each image would be a single step for a scene."""
_PIECE, _CONTEXT = 2048, 96
"""Larger images are validated in pieces of this side, each with such a rim."""


class Samples(Dataset[Any]):
    """Numbered samples. ``len`` is one epoch, and training numbers go on past it."""

    def __len__(self) -> int:
        raise NotImplementedError

    def fill_cache(self) -> None:
        """Decode once what the samples are made from."""

    def collate(self, samples: list[Any]) -> Any:
        """Return what a loader sends for a batch."""
        return default_collate(samples)

    def finish(self, sent: Any) -> Any:
        """Return the batch, made on the device that holds what was sent."""
        return sent


@lru_cache(maxsize=4)
def _order(seed: int, epoch: int, length: int) -> Array:
    return np.random.default_rng([seed, 0, epoch]).permutation(length)


def draw_sample(seed: int, number: int, length: int) -> tuple[int, Generator]:
    """Return the index that sample ``number`` comes from, and its random generator."""
    return int(_order(seed, number // length, length)[number % length]), np.random.default_rng([seed, 1, number])


class _ArraySource(NamedTuple):
    """An array (H, W, C) as a source of cuts."""

    array: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    def read(self, rows: slice, columns: slice) -> tuple[Array, None]:
        return self.array[rows, columns], None


@dataclass
class Crops(Samples):
    examples: Sequence[Example]
    cache: ArrayCache
    size: int
    augment: Augmentation
    seed: int
    on_labels: bool = False
    """Draw one of the image's classes, each equally often, and then a crop around one of its pixels.

    That also shows the edges of images, which a crop from anywhere seldom reaches.
    """
    boundary_share: float = 0
    halo: int = 0
    step: int = 1
    sparse: bool = False
    """Draw the class first, and then an image that has it, as the images may have few classes each."""

    def __len__(self) -> int:
        return max(len(self.examples), (self.on_labels and self.sparse) * _FEWEST_SPARSE_CROPS)

    def fill_cache(self) -> None:
        self.cache.fill(self.examples)

    @cached_property
    def _pixels(self) -> Array:
        return np.array([example.class_pixels for example in self.examples])

    @property
    def _rim(self) -> int:
        """The pixels that are cut around a crop. A blur needs one, or it would differ with and without a halo."""
        return max(self.halo, int(self.augment.sharpness > 0))

    def _anchored(self, index: int, random: Generator) -> tuple[Example, Array | None]:
        """Return the image to crop, and any pixel that the crop must hold."""
        candidates = np.arange(len(self.examples)) if self.sparse else np.array([index])
        if not (self.on_labels and (pixels := self._pixels[candidates]).any()):
            return self.examples[index], None
        label = random.choice(np.flatnonzero(pixels.any(0)))
        example = self.examples[int(random.choice(candidates[pixels[:, label] > 0]))]
        anchors = self.cache.anchors(example)
        own = anchors[anchors[:, 0] == label, 1:]
        return example, random.choice(own) if len(own) else None  # resizing may lose a speck

    def __getitem__(self, number: int) -> dict[str, Any]:
        index, random = draw_sample(self.seed, number, len(self.examples))
        example, anchor = self._anchored(index, random)
        opened = None
        for left in reversed(range(_REDRAWS if random.random() < self.boundary_share else 1)):
            if example is not opened:
                opened, mask = example, _ArraySource(self.cache.labels(example)[..., None])
            crop = Crop.draw(mask.shape, self.size, self.augment, random, self.step, anchor)
            labels = crop.cut(mask)
            if not left or self._holds_two_classes(labels):
                break
            example, anchor = self._anchored(index, random)
        picture = self.cache.picture(example)
        sample = {"image": crop.cut(picture, picture.ends, self._rim), "mask": labels}
        if self.cache.compute_maps:
            sample["maps"] = crop.cut(_ArraySource(rearrange(self.cache.maps(example), "f h w -> h w f")))
        return sample | {"light": draw_light(random, picture.channels)}

    def _holds_two_classes(self, cut: Cut) -> bool:
        labels = render(stack_cuts([cut]), self.size, "nearest", IGNORED)
        return bool(labels.min() < labels.where(labels != IGNORED, 0).max())

    def collate(self, samples: list[Any]) -> dict[str, Any]:
        lights = torch.from_numpy(np.stack([sample.pop("light") for sample in samples]))
        return {name: stack_cuts([sample[name] for sample in samples]) for name in samples[0]} | {"light": lights}

    def finish(self, sent: dict[str, Any]) -> Batch:
        images = render(sent["image"], self.size + 2 * self._rim, "bicubic", torch.nan, self.cache.reader.channels)
        images = relight(images, sent["light"], self.augment, self._rim)
        if self._rim > self.halo:
            images = images[..., 1:-1, 1:-1].contiguous()
        if "maps" in sent:
            images = torch.cat([images, render(sent["maps"], self.size, "bilinear", 0)], dim=1)
        labels = render(sent["mask"], self.size, "nearest", IGNORED)[:, 0].long()
        return {"image": images, "mask": labels, "halo": self.halo}


@dataclass
class WholeImages(Samples):
    """Images as they are. Large ones come in pieces, and only those that have labels."""

    examples: Sequence[Example]
    cache: ArrayCache

    def fill_cache(self) -> None:
        self.cache.fill(self.examples)

    @cached_property
    def _pieces(self) -> list[tuple[Example, tuple[Span, ...]]]:
        pieces = []
        for example in self.examples:
            own = tiles(self.cache.resize or example.shape[:2], _PIECE, _CONTEXT)
            pieces += [
                (example, spans)
                for spans in own
                if len(own) == 1 or (self.cache.labels(example)[spans[0].place, spans[1].place] != IGNORED).any()
            ]
        return pieces

    def __len__(self) -> int:
        return len(self._pieces)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        example, (rows, columns) = self._pieces[index]
        image = self.cache.picture(example)[rows.read, columns.read]
        if self.cache.compute_maps:
            image = torch.cat([image, torch.tensor(self.cache.maps(example)[:, rows.read, columns.read])])
        labels = torch.full(image.shape[1:], IGNORED, dtype=torch.uint8)
        labels[rows.keep, columns.keep] = torch.tensor(self.cache.labels(example)[rows.place, columns.place])
        return image, labels
