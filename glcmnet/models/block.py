"""The texture of learned features."""

from typing import Any

from torch import Tensor, nn

from glcmnet.layer.module import GLCM
from glcmnet.models.texture import TextureMaps

_DEFAULTS = {
    "levels": 8,
    "window": 5,
    "offsets": ((0, 1), (1, 0)),
    "average_offsets": True,
    "features": ("contrast", "inverse_difference", "entropy"),
    "value_range": (-1, 1),
}


class TextureBlock(nn.Module):
    """Measures the texture of a network's features, and adds it to them. At first it changes nothing.

    The features are projected to a few planes, normalised, and bounded to −1..1. The planes' GLCM
    maps are standardised, mixed back to ``channels`` by filters that start at zero, and added.

    Examples:
        >>> import torch
        >>> features = torch.randn(2, 64, 16, 16)
        >>> torch.equal(TextureBlock(64, window=3)(features), features)
        True

    Args:
        channels: the number of channels of the features.
        planes: how many planes they are projected to.
        **options: those of ``GLCM``, except hard mode. Unless they say otherwise, it has 8 levels and a window
            of 5, and averages contrast, inverse difference and entropy over two directions.

    Shape:
        (N, channels, H, W) to the same.
    """

    def __init__(self, channels: int, planes: int = 4, **options: Any) -> None:
        super().__init__()
        if not isinstance(planes, int) or planes < 1:
            raise ValueError(f"planes is how many planes the features are projected to, such as 4, got {planes!r}")
        if options.get("mode") == "hard":
            raise ValueError("mode='hard' passes no gradient to the projection: use 'soft' or 'straight_through'")
        keywords: Any = _DEFAULTS | options | {"planes": "each", "in_channels": planes}
        self.project = nn.Sequential(nn.Conv2d(channels, planes, 1, bias=False), nn.BatchNorm2d(planes), nn.Tanh())
        self.texture = TextureMaps(GLCM(**keywords), planes)
        self.fuse = nn.Conv2d(len(self.texture.names), channels, 1, bias=False)
        nn.init.zeros_(self.fuse.weight)

    def forward(self, features: Tensor) -> Tensor:
        maps = self.texture.standardise(self.texture(self.project(features)))
        added: Tensor = self.fuse(maps)
        return features + added.to(features.dtype)
