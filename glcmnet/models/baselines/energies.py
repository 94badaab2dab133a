"""Methods that classify smoothed local features."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve
from scipy.special import softmax
from skimage.filters import gabor_kernel

from glcmnet.arrays import Array
from glcmnet.models.baselines.traditional import Discriminant, Example, Traditional


def smooth(planes: Array, sigma: float) -> Array:
    blurred: Array = gaussian_filter(planes, sigma, axes=(-2, -1))
    return blurred


class LocalFeatures(Traditional):
    """Features are smoothed by ``sigma`` and classified, and the class probabilities smoothed by ``vote``."""

    def __init__(self, num_classes: int, features: int, sigma: float, vote: float) -> None:
        super().__init__(num_classes)
        self.sigma, self.vote, self.discriminant = sigma, vote, Discriminant(num_classes, features)

    def features(self, planes: Array) -> Array:
        raise NotImplementedError

    def fit(self, examples: Sequence[Example]) -> None:
        self.discriminant.fit((self.features(planes), labels) for planes, labels in examples)

    def scores(self, planes: Array) -> Array:
        return smooth(softmax(self.discriminant.scores(self.features(planes)), axis=0), self.vote)


class Cooccurrence(LocalFeatures):
    """Classifies the planes that it is given: the image and its GLCM maps."""

    def __init__(self, num_classes: int, in_channels: int, sigma: float = 4, vote: float = 6) -> None:
        super().__init__(num_classes, in_channels, sigma, vote)

    def features(self, planes: Array) -> Array:
        return smooth(planes, self.sigma)


class Gabor(LocalFeatures):
    """Classifies the logarithm of a Gabor bank's local energy."""

    def __init__(
        self, num_classes: int, in_channels: int, scales: int = 7, angles: int = 8, sigma: float = 4, vote: float = 6
    ) -> None:
        super().__init__(num_classes, scales * angles, sigma, vote)
        self.kernels = [
            gabor_kernel(0.45 / 2 ** (scale / 2), np.pi * angle / angles)
            for scale, angle in product(range(scales), range(angles))
        ]

    def features(self, planes: Array) -> Array:
        grey, responses = planes.mean(0), []
        for kernel in self.kernels:
            padded = np.pad(grey, [(side // 2,) for side in kernel.shape], "symmetric")
            responses.append(np.abs(fftconvolve(padded, kernel - kernel.mean(), "valid")).astype(np.float32))
        energies: Array = np.log(smooth(np.stack(responses), self.sigma) + 1e-4)
        return energies
