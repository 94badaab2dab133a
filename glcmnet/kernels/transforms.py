"""Noticing ``torch.func``'s transforms and forward-mode derivatives, under which a tensor is not what it seems."""

import torch
from torch.autograd import forward_ad


def under_transform() -> bool:
    """Return whether tensors may be batched, or carry derivatives, without ``requires_grad`` showing it."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
