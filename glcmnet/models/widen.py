"""Adding input channels to a convolution without changing what it computes."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

Convolution = nn.Conv2d | nn.Conv3d


def first_convolution(model: nn.Module, kind: type[Convolution] = nn.Conv2d) -> tuple[str, Convolution]:
    for name, module in model.named_modules():
        if isinstance(module, kind):
            return name, module
    fix = "use GLCM for a Conv2d and GLCM3d for a Conv3d, or call the layer yourself"
    raise ValueError(f"{type(model).__name__} has no {kind.__name__} to add channels to: {fix}")


def widen_convolution(model: nn.Module, name: str, extra: int, random: bool = False) -> None:
    """Give the named convolution ``extra`` more input channels, keeping its filters as they are."""
    convolution: Any = model.get_submodule(name)
    if isinstance(convolution, _SideBySide):
        widen_convolution(convolution, "added", extra, random)
        return
    # Grouped filters, and those that timm standardises across channels, cannot simply grow.
    beside = convolution.groups != 1 or "Std" in type(convolution).__name__
    weight = convolution.weight
    filters = weight.new_zeros(weight.shape[0], extra, *weight.shape[2:])
    if random or beside:
        nn.init.kaiming_uniform_(filters, a=5**0.5)  # as a new convolution starts
    if beside:
        model.set_submodule(name, _SideBySide(convolution, filters, random))
    else:
        convolution.weight = nn.Parameter(torch.cat([weight.detach(), filters], dim=1))
        convolution.in_channels += extra


class _SideBySide(nn.Module):
    """A convolution, plus a gated one of the same kind for the channels after its own."""

    def __init__(self, original: Convolution, filters: Tensor, opened: bool) -> None:
        super().__init__()
        self.original, self.added = original, copy.deepcopy(original)
        self.added.weight, self.added.bias = nn.Parameter(filters), None
        self.added.in_channels, self.added.groups = filters.shape[1], 1
        self.gate = nn.Parameter(filters.new_full((len(filters), *[1] * (filters.ndim - 2)), float(opened)))

    def forward(self, channels: Tensor) -> Tensor:
        own, added = channels.tensor_split([self.original.in_channels], dim=1)
        result: Tensor = self.original(own) + self.gate * self.added(added)
        return result
