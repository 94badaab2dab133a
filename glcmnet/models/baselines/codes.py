"""Methods that compare the local histogram of a pixel code with each class's (Ojala et al. 2001)."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy.cluster.vq import vq
from scipy.signal import fftconvolve
from skimage.feature import local_binary_pattern
from skimage.morphology import disk
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.models.baselines.traditional import Example, Traditional


class CodeHistograms(Traditional):
    """The log-likelihood of a disc's histogram is the sum of its pixels', so no local histogram is built."""

    log_shares: Tensor

    def __init__(self, num_classes: int, kinds: int, codes: int, radius: int) -> None:
        super().__init__(num_classes)
        self.radius = radius
        self.register_buffer("log_shares", torch.zeros(num_classes, kinds, codes))

    def codes(self, grey: Array) -> Array:
        """Return whole numbers (kinds, H, W)."""
        raise NotImplementedError

    def fit(self, examples: Sequence[Example]) -> None:
        counts = np.ones(self.log_shares.shape)
        for planes, labels in examples:
            known = labels < self.num_classes
            for kind, codes in enumerate(self.codes(planes.mean(0))):
                np.add.at(counts[:, kind], (labels[known], codes[known]), 1)
        self.log_shares.copy_(torch.tensor(np.log(counts / counts.sum(2, keepdims=True))))

    def scores(self, planes: Array) -> Array:
        table = self.log_shares.numpy(force=True)
        likelihoods = sum(table[:, kind, codes] for kind, codes in enumerate(self.codes(planes.mean(0))))
        sums: Array = fftconvolve(likelihoods, disk(self.radius)[None], "same", axes=(1, 2))
        return sums


class LocalBinaryPatterns(CodeHistograms):
    """The signs of the differences to eight neighbours, on circles of several ``distances``."""

    def __init__(
        self, num_classes: int, in_channels: int, distances: Sequence[float] = (1, 2, 3), radius: int = 23
    ) -> None:
        super().__init__(num_classes, len(distances), 256, radius)
        self.distances = distances

    def codes(self, grey: Array) -> Array:
        reach = int(np.ceil(max(self.distances)))
        levels = np.pad(np.rint(grey * 65535).astype(np.int32), reach, "reflect")
        patterns = np.stack([local_binary_pattern(levels, 8, distance) for distance in self.distances])
        return patterns[:, reach:-reach, reach:-reach].astype(np.intp)


class SignedDifferences(CodeHistograms):
    """p8: the differences to the eight neighbours, quantised with a codebook of ``size`` vectors."""

    codebook: Tensor

    def __init__(self, num_classes: int, in_channels: int, size: int = 384, radius: int = 19) -> None:
        super().__init__(num_classes, 1, size, radius)
        self.register_buffer("codebook", torch.zeros(size, 8))

    def _differences(self, grey: Array) -> Array:
        around = sliding_window_view(np.pad(grey, 1, "reflect"), (3, 3)).reshape(-1, 9)
        return np.delete(around - around[:, 4:5], 4, axis=1)

    def fit(self, examples: Sequence[Example]) -> None:
        from sklearn.cluster import MiniBatchKMeans

        random, each = np.random.default_rng(0), 200_000 // len(examples) + 1
        rows = np.concatenate([random.choice(self._differences(planes.mean(0)), each) for planes, _ in examples])
        clusters = MiniBatchKMeans(len(self.codebook), batch_size=4096, random_state=0).fit(rows)
        self.codebook.copy_(torch.tensor(clusters.cluster_centers_))
        super().fit(examples)

    def codes(self, grey: Array) -> Array:
        nearest: Array = vq(self._differences(grey), self.codebook.numpy(force=True))[0]
        return nearest.reshape(1, *grey.shape)
