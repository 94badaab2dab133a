"""One checked image with its mask, and the one way to read the two."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from glcmnet.arrays import Array
from glcmnet.data.blocks import BlockPart
from glcmnet.data.classes import IGNORED, ClassMap
from glcmnet.data.layouts import LabelledImage
from glcmnet.data.painting import distance_from_picture
from glcmnet.data.pictures import Picture
from glcmnet.data.ranges import Ends, strips, unit_range
from glcmnet.io.images import open_image
from glcmnet.io.masks import read_mask


@dataclass(frozen=True)
class Example:
    files: LabelledImage
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    digest: str
    """Of the decoded pixels."""
    missing_digest: str
    """Of which pixels are missing, and empty if none is."""
    mask_digest: str
    original: str
    """The name of the first image of which this is a copy, or its own."""
    class_pixels: Array = field(compare=False)
    """How many pixels each class has."""
    blocks: BlockPart | None = None
    """The part of the image that counts, if it is divided among the splits."""

    @property
    def name(self) -> str:
        return self.files.name

    @property
    def image_key(self) -> str:
        """How a run remembers the image, whatever its name."""
        return self.digest[:16]

    @property
    def fingerprint(self) -> str:
        return f"{self.image_key}-{self.mask_digest[:16]}"

    @property
    def hidden(self) -> BlockPart | None:
        """The blocks, if this is the training part, which must not see the scored pixels."""
        return self.blocks if self.blocks and self.blocks.split == "train" else None

    @property
    def is_texture(self) -> bool:
        return self.files.mask is None


@dataclass(frozen=True)
class ExampleReader:
    class_map: ClassMap
    channels: int
    bands: list[int] | None = None
    value_range: Ends | None = None

    def picture(self, example: Example) -> Picture:
        path = example.files.image
        raster = open_image(path, self.bands)
        ends = unit_range(raster, self.value_range, path, clip=True)  # loading has refused such floats in new data
        hidden = example.hidden.scored if example.hidden else None
        return Picture(raster, ends, self.channels, hidden)

    def labels(self, example: Example) -> Array:
        """Return uint8 labels (H, W), without those of missing pixels and of other splits' blocks."""
        files = example.files
        assert files.mask is not None
        mask = read_mask(files.mask, files.shapes)
        labels: Array = self.class_map.lookup(mask.values, files.mask)[mask.indices]
        if self.class_map.rest is not None and (distance := distance_from_picture(mask, files.image)) is not None:
            labels[distance == 0] = self.class_map.rest  # the picture may hold a class's colour itself
        for rows, _, missing in strips(open_image(files.image, self.bands)) if example.missing_digest else ():
            if missing is not None:
                labels[rows][missing] = IGNORED
        if example.blocks:
            labels[~example.blocks.own(slice(None), slice(None))] = IGNORED
        return labels


def count_labels(labels: Array, classes: int) -> Array:
    """Return how many pixels each class has."""
    counts = np.zeros(classes, np.int64)
    for part in np.array_split(labels, -(-labels.size // (1 << 22)) or 1):  # bincount widens its input eightfold
        counts += np.bincount(part.ravel(), minlength=classes)[:classes]
    return counts
