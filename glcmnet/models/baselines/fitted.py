"""Models that are fitted in one pass. All that they learn is in buffers, so a checkpoint holds no code."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from glcmnet.arrays import Array
from glcmnet.models.baselines.traditional import Traditional
from glcmnet.models.segmentation import SegmentationModel
from glcmnet.models.texture import Front


class LazyPicture(Protocol):
    def __getitem__(self, region: tuple[slice, slice], /) -> Tensor: ...


Sample = tuple[Tensor | LazyPicture, Tensor | Array]


def region_of(picture: Tensor | LazyPicture, rows: slice, columns: slice) -> Tensor:
    return picture[:, rows, columns] if isinstance(picture, Tensor) else picture[rows, columns]


class FittedModel(SegmentationModel):
    def __init__(self, front: Front, body: nn.Module) -> None:
        super().__init__(front, body, multiple=1)

    @torch.no_grad()
    def fit(self, samples: Iterable[Sample], seed: int) -> None:
        """The traditional methods draw their pixels with seeds of their own, so each has one result."""
        assert isinstance(self.body, Traditional)
        examples = []
        for picture, labels in samples:
            whole = region_of(picture, *(slice(0, size) for size in labels.shape)).to(self.front.mean.device)
            examples.append((self.front(whole[None])[0].numpy(force=True), np.asarray(labels)))
        self.body.fit(examples)
