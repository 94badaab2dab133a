"""Every architecture but our own network, by name. Reading the list does not import torch."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from glcmnet.models.baselines.fitted import Sample
    from glcmnet.models.segmentation import SegmentationModel
    from glcmnet.models.texture import TextureMaps


class Baseline(NamedTuple):
    home: str
    """``module:name`` in this package, of something that takes ``num_classes`` and ``in_channels``."""
    sources: tuple[str, ...] = ("none",)
    """Where its texture maps may come from, the usual place first."""
    fitted: bool = True
    """It is fitted in one pass, not trained by gradient descent."""


BASELINES = {
    "forest": Baseline("forest:Forest", ("in_model", "none")),
    "patchnet": Baseline("patchnet:patchnet", ("in_model", "precomputed", "none"), fitted=False),
    "cooccurrence": Baseline("energies:Cooccurrence", ("in_model",)),
    "gabor": Baseline("energies:Gabor"),
    "lbp": Baseline("codes:LocalBinaryPatterns"),
    "p8": Baseline("codes:SignedDifferences"),
    "watershed": Baseline("regions:Watershed"),
    "msbf": Baseline("regions:SubBands"),
}

FOREST_BANK: dict[str, Any] = {
    "window": [7, 15, 31, 63],
    "distances": [1, 4],
    "features": ["contrast", "inverse_difference", "asm", "correlation", "entropy", "mean", "std"],
    "offsets": [(0, 1), (1, 0)],
    "average_offsets": True,
    "levels": 32,
}
"""The forest's maps, where the user chooses none."""


def build_baseline(
    name: str,
    num_classes: int,
    in_channels: int,
    texture: TextureMaps | None,
    precomputed: bool = False,
    arguments: Mapping[str, Any] | None = None,
) -> SegmentationModel:
    """Return a baseline for images of ``in_channels`` channels, with the input scaling that it was published with."""
    from glcmnet.models.baselines.fitted import FittedModel
    from glcmnet.models.segmentation import SegmentationModel, make_body
    from glcmnet.models.texture import Front

    baseline = BASELINES[name]
    make = pkgutil.resolve_name(f"{__name__}.{baseline.home}")
    mean, std = (0.0, 1.0) if baseline.fitted else (0.5, 1 / 255)  # the paper's networks take 0–255, centred
    front = Front(texture, [mean] * in_channels, [std] * in_channels, precomputed)
    if name == "forest":  # it reads its own picture, since the front would hide which pixels are missing
        forest: SegmentationModel = make_body(name, make, front=front, num_classes=num_classes, **arguments or {})
        return forest
    body = make_body(name, make, **{"num_classes": num_classes, "in_channels": front.out_channels, **(arguments or {})})
    return FittedModel(front, body) if baseline.fitted else SegmentationModel(front, body)


def fit_baseline(model: SegmentationModel, samples: Iterable[Sample], seed: int = 0) -> None:
    """Fit a baseline to whole pictures in 0..1, with NaN at missing pixels, and their labels, with 255 at unlabelled.

    A picture is a tensor (C, H, W), or has a ``shape`` (H, W) and gives such a tensor for ``[rows, columns]``.
    """
    from glcmnet.models.baselines.fitted import FittedModel

    if not isinstance(model, FittedModel):
        raise ValueError("this model is trained by gradient descent, not fitted in one pass")
    model.eval().fit(samples, seed)
