"""Adding channels to a model's first convolution without changing what the model computes."""

import copy

import torch
from torch import Tensor, nn


def first_convolution(model: nn.Module) -> tuple[str, nn.Conv2d]:
    for name, module in model.named_modules():
        if isinstance(module, nn.Conv2d):
            return name, module
    raise ValueError(f"{type(model).__name__} has no Conv2d to add channels to: call the GLCM layer yourself")


def widen_first_convolution(model: nn.Module, extra: int, random: bool = False) -> None:
    """Give the first convolution ``extra`` more input channels, keeping its filters as they are."""
    name, convolution = first_convolution(model)
    weight = convolution.weight
    filters = weight.new_zeros(weight.shape[0], extra, *weight.shape[2:])
    # Grouped filters, and those that timm standardises across channels, cannot simply grow.
    beside = convolution.groups > 1 or "Std" in type(convolution).__name__
    if random or beside:
        nn.init.kaiming_uniform_(filters, a=5**0.5)  # as a new Conv2d starts
    if beside:
        model.set_submodule(name, _SideBySide(convolution, filters, random))
    else:
        convolution.weight = nn.Parameter(torch.cat([weight.detach(), filters], dim=1))
        convolution.in_channels += extra


class _SideBySide(nn.Module):
    """A convolution, plus a gated one of the same kind for the channels after its own."""

    def __init__(self, original: nn.Conv2d, filters: Tensor, opened: bool) -> None:
        super().__init__()
        self.original, self.added = original, copy.deepcopy(original)
        self.added.weight, self.added.bias = nn.Parameter(filters), None
        self.added.in_channels, self.added.groups = filters.shape[1], 1
        self.gate = nn.Parameter(filters.new_full((len(filters), 1, 1), float(opened)))

    def forward(self, channels: Tensor) -> Tensor:
        own, added = channels.split([self.original.in_channels, self.added.in_channels], dim=1)
        result: Tensor = self.original(own) + self.gate * self.added(added)
        return result
