"""Making a trained model quicker, or more thorough, at prediction."""

import copy
import math
from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor

from glcmnet.models.segmentation import SegmentationModel


def for_inference(model: SegmentationModel, device: str | torch.device) -> SegmentationModel:
    """Return a copy on ``device`` that gives the same logits, up to rounding, sooner. It cannot be trained or saved."""
    quick: SegmentationModel = copy.deepcopy(model).eval().requires_grad_(False)
    quick.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return quick


def averaged_over(compute: Callable[[Tensor], Tensor], flips: bool, quarter_turns: bool) -> Callable[[Tensor], Tensor]:
    """Return ``compute`` with its probabilities averaged over left-right flips and quarter turns, as logarithms.

    Both take images (N, C, H, W) to (N, K, H, W).
    """
    views = list(product(range(2 if flips else 1), range(4 if quarter_turns else 1)))

    def averaged(images: Tensor) -> Tensor:
        total = None
        for flip, turns in views:
            mirrored = [3] * flip
            logits = compute(images.flip(mirrored).rot90(turns, (2, 3))).float()
            own = logits.log_softmax(1).rot90(-turns, (2, 3)).flip(mirrored)
            total = own if total is None else total.logaddexp(own)
        assert total is not None
        return total - math.log(len(views))

    return averaged
