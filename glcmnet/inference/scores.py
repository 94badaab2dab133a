"""Scores, all from one confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.data.classes import IGNORED


def confusion(truth: Tensor, predicted: Tensor, classes: int) -> Tensor:
    """Return pixel counts [true class, predicted class], without ignored pixels and those that got no label."""
    counts = torch.zeros((IGNORED + 1) ** 2, dtype=torch.long)
    for true, guessed in zip(*(labels.cpu().flatten().split(1 << 22) for labels in (truth, predicted)), strict=True):
        counts += torch.bincount(true.int() * (IGNORED + 1) + guessed, minlength=len(counts))
    return counts.view(IGNORED + 1, -1)[:classes, :classes]


def scores(matrix: Array, names: Sequence[str]) -> dict[str, Any]:
    """Return the scores. A class in neither truth nor prediction has IoU None and is left out of the means.

    >>> scores(np.array([[3, 1, 0], [0, 4, 0], [0, 0, 0]]), ["a", "b", "c"])["iou"]
    {'a': 0.75, 'b': 0.8, 'c': None}
    """
    right, sizes = np.diag(matrix), matrix.sum(0) + matrix.sum(1)
    present = sizes > 0
    iou = right / np.maximum(sizes - right, 1)
    return {
        "mean_iou": float(iou[present].mean()) if present.any() else None,
        "dice": float((2 * right[present] / sizes[present]).mean()) if present.any() else None,
        "misclassification": float(100 - 100 * right.sum() / matrix.sum()) if present.any() else None,
        "iou": {name: float(value) if seen else None for name, value, seen in zip(names, iou, present, strict=True)},
    }
