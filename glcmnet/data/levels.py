"""How pictures use the grey levels."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.layer.module import GLCM


def level_shares(layer: GLCM, samples: Sequence[Tensor]) -> Array:
    """Return the share of the sampled pixels, each (C, n, 1), in each of the layer's levels."""
    with torch.no_grad():
        levels = torch.cat(
            [layer.quantize(sample[None]).round().long().flatten() for sample in samples if sample.numel()]
            or [torch.zeros(0, dtype=torch.long)]
        )
    counts = torch.bincount(levels[levels >= 0], minlength=layer.options.levels).numpy()
    shares: Array = counts / max(counts.sum(), 1)
    return shares


def flatness_note(shares: Array, samples: Sequence[Array], option: str) -> str | None:
    """Return advice if the pixels crowd into so few levels that the maps are nearly flat."""
    low, high = np.searchsorted(shares.cumsum(), [0.001, 0.999])
    if not shares.any() or high - low + 1 > max(1, len(shares) / 8):
        return None
    least, most = (reduce.reduce(np.concatenate(samples, axis=None)) for reduce in (np.fmin, np.fmax))
    return (
        f"nearly all pixels fall in {high - low + 1} of {len(shares)} grey levels, so the maps are almost flat. "
        f"The values run from about {least:.6g} to {most:.6g}: set {option} to auto, or to a range that suits them"
    )
