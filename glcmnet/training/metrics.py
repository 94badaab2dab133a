"""Scores pooled over batches and ranks."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from glcmnet.inference.scores import confusion, scores


class PooledScores(Metric):
    """The scores of one confusion matrix.

    torchmetrics' own matrix takes pixels × classes² of memory on Apple's GPUs and in deterministic mode.
    """

    matrix: Tensor

    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__()
        self.classes = classes
        self.add_state("matrix", torch.zeros(len(classes), len(classes), dtype=torch.long), dist_reduce_fx="sum")

    def update(self, predicted: Tensor, truth: Tensor) -> None:
        self.matrix += confusion(truth, predicted, len(self.classes)).to(self.matrix.device)

    def compute(self) -> dict[str, Any]:
        return scores(self.matrix.cpu().numpy(), self.classes)
