"""Optimisers and learning rates."""

import math
from typing import Literal

import torch
from torch import nn

from glcmnet.layer.module import GLCM
from glcmnet.models.network import EncoderDecoder

OptimizerName = Literal["adam", "adamw", "sgd", "rmsprop"]
ScheduleName = Literal["constant", "cosine"]

_WARM_UP = 0.05


def make_optimizer(
    name: OptimizerName,
    module: nn.Module,
    lr: float,
    momentum: float,
    weight_decay: float,
    fused: bool,
    encoder_share: float = 1,
) -> torch.optim.Optimizer:
    """Return an optimiser whose weight decay spares GLCM layers, as it would pull their grey mix to black.

    A ``GLCMNet``'s encoder learns at ``encoder_share`` of the rate.
    """
    spared = [weight for layer in module.modules() if isinstance(layer, GLCM) for weight in layer.parameters()]
    bodies = [body for body in module.modules() if isinstance(body, EncoderDecoder) and encoder_share != 1]
    slowed = [weight for body in bodies for weight in body.encoder.parameters()]
    apart = set(spared + slowed)
    others = [weight for weight in module.parameters() if weight not in apart]
    groups = [{"params": others, "weight_decay": weight_decay}, {"params": spared, "weight_decay": 0.0}]
    if slowed:
        groups.append({"params": slowed, "weight_decay": weight_decay, "lr": lr * encoder_share})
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
