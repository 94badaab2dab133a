"""Labels and class probabilities of pictures of any size."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from glcmnet.arrays import Array
from glcmnet.data.classes import IGNORED
from glcmnet.data.pictures import Picture, resize_labels
from glcmnet.inference.optimise import averaged_over, for_inference
from glcmnet.inference.precision import computing_in
from glcmnet.inference.tiles import logits_in_tiles, tiling_for
from glcmnet.models.segmentation import SegmentationModel


class PredictedBlock(NamedTuple):
    """A finished part of a prediction."""

    top: int
    left: int
    labels: Array
    """uint8 (h, w), and 255 where the picture is missing."""
    probabilities: Array | None
    """float32 (K, h, w), and NaN there."""

    @property
    def region(self) -> tuple[slice, slice]:
        height, width = self.labels.shape
        return slice(self.top, self.top + height), slice(self.left, self.left + width)


class Symmetries(NamedTuple):
    """The changes of a picture to average over."""

    flips: bool = False
    quarter_turns: bool = False


class Predictor:
    """A fast copy of a model, as it is now. It sees pictures at the size ``resize``, if that is given."""

    def __init__(
        self, model: SegmentationModel, device: torch.device, precision: str, resize: tuple[int, int] | None = None
    ) -> None:
        self.model, self.tiling = for_inference(model, device), tiling_for(model)
        self.device, self.precision, self.resize = device, precision, resize

    def blocks(self, picture: Picture, symmetries: Symmetries, probabilities: bool = False) -> Iterator[PredictedBlock]:
        """Yield the prediction in row order, so that memory need not grow with the picture."""
        seen = picture.resized(self.resize)
        compute: Callable[[Tensor], Tensor] = (
            averaged_over(self._logits, *symmetries) if any(symmetries) else self._logits
        )
        parts = logits_in_tiles(seen.read, seen.shape, compute, self.tiling, lambda stored: seen.floats(*stored))
        if seen is not picture:
            parts = iter([(0, 0, _joined(parts, seen.shape))])
        for top, left, logits in parts:
            labels = logits.max(0).indices.byte().cpu().numpy()
            shares = logits.softmax(0).cpu() if probabilities else None
            if seen is not picture:
                labels = resize_labels(labels, picture.shape)
                shares = None if shares is None else interpolate(shares[None], picture.shape, mode="nearest-exact")[0]
            block = PredictedBlock(top, left, labels, None if shares is None else shares.numpy())
            if (missing := picture.read(*block.region)[1]) is not None:
                block.labels[missing] = IGNORED
                if block.probabilities is not None:
                    block.probabilities[:, missing] = np.nan
            yield block

    def labels(self, picture: Picture, symmetries: Symmetries) -> Array:
        labels = np.empty(picture.shape, np.uint8)
        for block in self.blocks(picture, symmetries):
            labels[block.region] = block.labels
        return labels

    def _logits(self, images: Tensor) -> Tensor:
        with torch.no_grad(), computing_in(self.precision, self.device):
            logits: Tensor = self.model(images.to(self.device)).float()
        return logits


def _joined(parts: Iterator[tuple[int, int, Tensor]], shape: tuple[int, int]) -> Tensor:
    blocks = list(parts)
    joined = torch.empty(len(blocks[0][2]), *shape)
    for top, left, logits in blocks:
        joined[:, top : top + logits.shape[1], left : left + logits.shape[2]] = logits
    return joined
