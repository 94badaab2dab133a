"""Optimisers and learning rates."""

import math
from typing import Literal

import torch
from torch import nn

from glcmnet.layer.module import GLCM

OptimizerName = Literal["adam", "adamw", "sgd", "rmsprop"]
ScheduleName = Literal["constant", "cosine"]

_WARM_UP = 0.05


def make_optimizer(
    name: OptimizerName, module: nn.Module, lr: float, momentum: float, weight_decay: float, fused: bool
) -> torch.optim.Optimizer:
    """Return an optimiser whose weight decay spares GLCM layers, as it would pull their grey mix to black."""
    spared = [weight for layer in module.modules() if isinstance(layer, GLCM) for weight in layer.parameters()]
    others = [weight for weight in module.parameters() if not any(weight is own for own in spared)]
    groups = [{"params": others, "weight_decay": weight_decay}, {"params": spared, "weight_decay": 0.0}]
    if name == "sgd":
        return torch.optim.SGD(groups, lr, momentum)
    if name == "rmsprop":
        return torch.optim.RMSprop(groups, lr, alpha=momentum)
    return (torch.optim.AdamW if name == "adamw" else torch.optim.Adam)(groups, lr, (momentum, 0.999), fused=fused)


def rate_factor(schedule: ScheduleName, step: int, steps: float) -> float:
    """Return the share of the full learning rate at a step, counted from 0."""
    if schedule == "constant":
        return 1
    return min(1, (step + 1) / (_WARM_UP * steps)) * (1 + math.cos(math.pi * min(step / steps, 1))) / 2
