"""Methods that label whole regions, and then place their borders."""

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
import torch
from scipy.fft import fft2, fftfreq, ifft2
from scipy.special import log_softmax
from skimage import graph
from skimage.segmentation import find_boundaries, watershed
from skimage.transform import downscale_local_mean
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.models.baselines.energies import Gabor, smooth
from glcmnet.models.baselines.traditional import Discriminant, Example, Traditional

_MOST_DOUBT = -8
"""Log-probabilities stop here, so that a few odd pixels cannot outvote a region."""


def _evidence(scores: Array) -> Array:
    bounded: Array = np.maximum(log_softmax(scores, axis=0), _MOST_DOUBT)
    return bounded


class Watershed(Gabor):
    """Floods the gradient of texture features, and merges similar basins (Malpica et al. 2003).

    Neighbours merge, cheapest first, while giving both one class loses less than ``merge`` in log-likelihood.
    """

    def __init__(
        self, num_classes: int, in_channels: int, sigma: float = 4, vote: float = 4, merge: float = 8000
    ) -> None:
        super().__init__(num_classes, in_channels, sigma=sigma, vote=vote)
        self.merge = merge

    def scores(self, planes: Array) -> Array:
        features = smooth(_evidence(self.discriminant.scores(self.features(planes))), self.vote)
        basins = watershed(np.sqrt(sum(np.square(slope).sum(0) for slope in np.gradient(features, axis=(1, 2))))) - 1
        neighbours = graph.RAG(basins, connectivity=1)
        for basin, evidence in enumerate(_region_sums(features, basins).T):
            neighbours.add_node(basin, labels=[basin], evidence=evidence)

        def loss(basins: graph.RAG, _: int, one: int, other: int) -> dict[str, float]:
            first, second = basins.nodes[one]["evidence"], basins.nodes[other]["evidence"]
            return {"weight": first.max() + second.max() - (first + second).max()}

        def join(basins: graph.RAG, source: int, target: int) -> None:
            basins.nodes[target]["evidence"] += basins.nodes[source]["evidence"]

        for one, other, edge in neighbours.edges(data=True):
            edge.update(loss(neighbours, one, one, other))
        regions = graph.merge_hierarchical(basins, neighbours, self.merge, False, True, join, loss)
        return (_region_sums(features, regions) / np.bincount(regions.ravel()))[:, regions]


def _region_sums(planes: Array, regions: Array) -> Array:
    return np.stack([np.bincount(regions.ravel(), plane.ravel()) for plane in planes])


class SubBands(Traditional):
    """Multiresolution sub-band filtering (Reyes-Aldasoro and Bhalerao 2006).

    It keeps the ``bands`` Fourier sub-bands that best separate the classes, classifies at level
    ``top`` of a pyramid, and decides the border pixels again at each finer level.
    """

    RINGS = (0, 1 / 32, 1 / 16, 3 / 32, 1 / 8, 3 / 16, 1 / 4, 3 / 8, 1 / 2)
    ANGLES = 8
    MARGIN = 32

    chosen: Tensor

    def __init__(self, num_classes: int, in_channels: int, bands: int = 48, top: int = 3, sigma: float = 3) -> None:
        super().__init__(num_classes)
        self.top, self.sigma = top, sigma
        self.register_buffer("chosen", torch.arange(min(bands, (len(self.RINGS) - 1) * self.ANGLES)))
        self.discriminant = Discriminant(num_classes, len(self.chosen))

    def _energies(self, planes: Array) -> Array:
        spectrum, inner = fft2(np.pad(planes.mean(0), self.MARGIN, "symmetric")), slice(self.MARGIN, -self.MARGIN)
        frequency = fftfreq(spectrum.shape[1]) + 1j * fftfreq(spectrum.shape[0])[:, None]
        spectrum[0, 0], magnitudes = 0, []
        for (low, high), angle in product(pairwise(self.RINGS), range(self.ANGLES)):
            along = (np.abs(frequency) - (low + high) / 2) / (high - low)
            across = np.angle(frequency * np.exp(-1j * np.pi * angle / self.ANGLES)) * self.ANGLES / np.pi
            band = np.exp(-(along**2 + across**2)).astype(np.float32)
            magnitudes.append(np.abs(ifft2(spectrum * band))[inner, inner])
        energies: Array = np.log(smooth(np.stack(magnitudes), self.sigma) + 1e-5)
        return energies

    def fit(self, examples: Sequence[Example]) -> None:
        thinned = [(self._energies(planes)[:, ::2, ::2].copy(), labels[::2, ::2]) for planes, labels in examples]
        by_class = [
            np.concatenate([energies[:, labels == k] for energies, labels in thinned], axis=1)
            for k in range(self.num_classes)
        ]
        means, variances = (np.stack([of(own, 1) for own in by_class if own.size]) for of in (np.mean, np.var))
        variances += 1e-9
        pooled = variances[:, None] + variances
        bhattacharyya = (means[:, None] - means) ** 2 / (4 * pooled)
        bhattacharyya += np.log(pooled / (2 * np.sqrt(variances[:, None] * variances))) / 2
        best = np.argsort(-bhattacharyya.sum((0, 1)))[: len(self.chosen)]
        self.chosen.copy_(torch.tensor(best))
        self.discriminant.fit((energies[best], labels) for energies, labels in thinned)

    def scores(self, planes: Array) -> Array:
        evidence = _evidence(self.discriminant.scores(self._energies(planes)[self.chosen.numpy(force=True)]))
        classes = np.arange(self.num_classes)[:, None, None]

        def at(level: int) -> Array:
            return smooth(downscale_local_mean(evidence, (1, 2**level, 2**level)), 1.5)

        labels = at(self.top).argmax(0)
        for level in reversed(range(self.top)):
            finer = at(level)
            labels = labels.repeat(2, 0).repeat(2, 1)[: finer.shape[1], : finer.shape[2]]
            # A border pixel chooses among the classes beside it, by its own evidence and by their support.
            support = np.log(smooth((labels == classes).astype(np.float32), 3) + 1e-9)
            labels = np.where(find_boundaries(labels, 2), (finer + 4 * support).argmax(0), labels)
        return (labels == classes).astype(np.float32)
