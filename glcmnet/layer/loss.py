"""A texture loss."""

from typing import Unpack

import torch
from einops import reduce
from torch import Tensor, nn

from glcmnet.layer.features import DEFINITIONS, key_of
from glcmnet.layer.module import GLCM, GLCM3d
from glcmnet.layer.options import Keywords, dimensions_of


class GLCMLoss(nn.Module):
    """The mean absolute difference between two images' soft GLCM maps.

    Add it to a pixel loss to make a model's output keep the texture of its target. Each feature is divided
    by a fixed scale, so that none drowns the others.

    Examples:
        >>> image = torch.rand(1, 3, 32, 32)
        >>> GLCMLoss()(image, image)
        tensor(0.)

    Args:
        **options: those of ``GLCM``, except hard mode and the options that learn.

    Attributes:
        scales: what each feature's difference is divided by.

    Shape:
        Two of (N, C, H, W), and an optional mask (N, 1, H, W), to a scalar. Volumes (N, C, D, H, W) go
        through ``GLCM3d``.
    """

    scales: Tensor

    def __init__(self, **options: Unpack[Keywords]) -> None:
        super().__init__()
        dimensions = dimensions_of(options)
        self.glcm = (GLCM3d if dimensions == 3 else GLCM)(**options)
        self.for_volumes = self.glcm if dimensions else GLCM3d(**options)
        parsed = self.glcm.options
        if parsed.mode == "hard":
            raise ValueError("a loss needs gradients: use mode='soft' or 'straight_through'")
        if parsed.learns:
            raise ValueError("a loss that learns would learn to see nothing: drop learn_bins and planes='learned'")
        scales = torch.tensor([float(DEFINITIONS[key_of(name)].scale(parsed.levels)) for name in parsed.features])
        self.register_buffer("scales", scales, persistent=False)

    def forward(self, prediction: Tensor, target: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the loss. A pair counts only if ``mask`` is True at both its pixels."""
        if prediction.shape != target.shape:
            raise ValueError(f"prediction {tuple(prediction.shape)} and target {tuple(target.shape)} differ in shape")
        layer = self.for_volumes if prediction.ndim == 5 else self.glcm
        if layer.options.value_range is None and prediction.is_floating_point():
            prediction = prediction.clamp(-0.5, 1.5)  # a network may overshoot; the target shows a wrong scale
        gap: Tensor = (layer(prediction, mask) - layer(target, mask)).abs()
        by_feature = reduce(gap, "n (other feature) ... -> feature", "mean", feature=len(self.scales))
        return (by_feature / self.scales.to(gap.device)).mean()
