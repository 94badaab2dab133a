"""What the traditional methods that Karabağ et al. 2019 compare with have in common."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from glcmnet.arrays import Array

Example = tuple[Array, Array]
"""Planes (C, H, W), and labels (H, W) in which a value past the last class is ignored."""


class Traditional(nn.Module):
    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.num_classes = num_classes

    def fit(self, examples: Sequence[Example]) -> None:
        raise NotImplementedError

    def scores(self, planes: Array) -> Array:
        """Return (K, H, W), highest for the most likely class."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        return torch.tensor(np.stack([self.scores(planes) for planes in images.numpy(force=True)])).to(images)


class Discriminant(nn.Module):
    """Linear discriminant analysis of feature planes, with equal priors."""

    PIXELS = 10_000
    """Drawn from each example."""

    weight: Tensor
    bias: Tensor

    def __init__(self, classes: int, features: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(classes, features))
        self.register_buffer("bias", torch.full((classes,), -1e9))  # a class that was never seen is never chosen

    def fit(self, examples: Iterable[Example]) -> None:
        from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

        random, rows, classes = np.random.default_rng(0), [], []
        for features, labels in examples:
            chosen = random.permutation(np.flatnonzero(labels < len(self.bias)))[: self.PIXELS]
            rows.append(features.reshape(len(features), -1).T[chosen].astype(np.float64))
            classes.append(labels.ravel()[chosen])
        seen = np.unique(np.concatenate(classes)).tolist()
        if len(seen) < 2:
            raise ValueError("the training images show fewer than two classes: add images of another")
        analysis = LinearDiscriminantAnalysis("lsqr", "auto", np.full(len(seen), 1 / len(seen)))
        analysis.fit(np.concatenate(rows), np.concatenate(classes))
        # For two classes, scikit-learn gives only the second's lead over the first.
        halves = np.array([-0.5, 0.5]) if len(seen) == 2 else np.ones(len(seen))
        self.weight[seen] = torch.tensor(analysis.coef_ * halves[:, None]).float()
        self.bias[seen] = torch.tensor(analysis.intercept_ * halves).float()

    def scores(self, features: Array) -> Array:
        weight, bias = self.weight.numpy(force=True), self.bias.numpy(force=True)
        scores: Array = np.tensordot(weight, features, 1) + bias[:, None, None]
        return scores
