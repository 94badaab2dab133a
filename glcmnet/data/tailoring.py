"""The crops and the augmentation that suit a data set."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from glcmnet.console import some
from glcmnet.data.dataset import LabelledSet
from glcmnet.data.directions import telling_directions
from glcmnet.data.options import Augmentation
from glcmnet.data.pictures import Picture
from glcmnet.data.ranges import unit_range
from glcmnet.io.images import array_raster
from glcmnet.settings import fill_unset

_CROP_STEP = 16
_MOSAIC_CROP = 96
_MOSAIC_CHANGES = {"flip": 0.0, "quarter_turns": False, "affine": 0.5, "scale": 0.12, "rotation": 6.0}
_MOSAIC_CHANGES |= {"brightness": 0.06, "contrast": 0.12, "tint": 0.0, "sharpness": 0.3}
"""Small, as a texture's direction and scale may be all that tells it from another."""


def unit_samples(dataset: LabelledSet) -> list[Tensor]:
    """Return some pixels (C, n, 1) of each training image, in 0..1."""
    rasters = [array_raster(sample) for sample in dataset.training_samples() if len(sample)]
    return [
        Picture(raster, unit_range(raster, dataset.reader.value_range, "an image", clip=True), dataset.channels)[:]
        for raster in rasters
    ]


def tailor(dataset: LabelledSet, augment: Augmentation) -> list[str]:
    """Fill in what the user has left open in the data set's options and in ``augment``. Return notes on surprises."""
    options, train = dataset.options, dataset.split["train"]
    if dataset.is_textures:
        fill_unset(options, {"crop": _MOSAIC_CROP})
        fill_unset(augment, _MOSAIC_CHANGES)
        return []
    sizes = np.array([options.resize or example.shape[:2] for example in train])
    longer_side = np.quantile(sizes.max(1), 0.5, weights=sizes.prod(1), method="inverted_cdf")
    fill_unset(options, {"crop": min(options.crop, int(np.ceil(longer_side / _CROP_STEP)) * _CROP_STEP)})
    # In flat images, the usual shift of brightness would be larger than any difference between the classes.
    spread = float(torch.cat(unit_samples(dataset), dim=1).std(1, correction=0).mean())
    fill_unset(augment, {"brightness": round(min(augment.brightness, spread), 3)})
    if not augment.enabled or {"flip", "quarter_turns"} <= augment.model_fields_set:
        return []
    upright, slanted = telling_directions(train, dataset.reader)
    kept: dict[str, Any] = {"quarter_turns": False, "rotation": 6.0} if upright or slanted else {}
    kept |= {"flip": 0.0} if slanted else {}
    changed = [
        f"augment.{name} {str(own).lower()}" for name, own in kept.items() if name not in augment.model_fields_set
    ]
    fill_unset(augment, kept)
    return [f"direction tells these classes apart, so the plan has {some(changed)}"] if changed else []
