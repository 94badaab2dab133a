"""How near a restored 8-bit image is to the clean one, by measures that know nothing of co-occurrence."""

import numpy as np
from scipy import ndimage
from skimage.feature import local_binary_pattern
from skimage.filters import window
from skimage.metrics import peak_signal_noise_ratio

from glcmnet.arrays import Array

RINGS, NEIGHBOURS = 32, 8


def spectrum(image: Array) -> Array:
    """Return the power in dB, in rings of frequency up to half a cycle per pixel."""
    tapered = (image - image.mean()) * window("hann", image.shape)  # or the image's edges would add power
    frequency = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, image.shape), indexing="ij"))
    rings = np.ceil(frequency * 2 * RINGS).astype(int)
    power = ndimage.mean(np.abs(np.fft.fft2(tapered)) ** 2, rings, range(1, RINGS + 1))
    return 10 * np.log10(power + 1e-12)


def lbp_histogram(image: Array) -> Array:
    """Return the share of pixels with each uniform local binary pattern."""
    codes = local_binary_pattern(image, NEIGHBOURS, 1, "uniform")[1:-1, 1:-1].astype(int)
    return np.bincount(codes.ravel(), minlength=NEIGHBOURS + 2) / codes.size


def measure(restored: Array, clean: Array) -> dict[str, float]:
    """Return the PSNR in dB, the spectrum's mean error in dB, and the share of patterns that would have to change."""
    return {
        "psnr": float(peak_signal_noise_ratio(clean, restored)),
        "spectrum_error": float(np.abs(spectrum(restored) - spectrum(clean)).mean()),
        "lbp_distance": float(np.abs(lbp_histogram(restored) - lbp_histogram(clean)).sum() / 2),
    }
