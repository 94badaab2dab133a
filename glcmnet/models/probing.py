"""Seeing what a model's layers are given, without changing the model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def watching(model: nn.Module, kind: type[nn.Module]) -> Iterator[list[tuple[str, Tensor]]]:
    """Put the model in evaluation mode for a while, and list each call of a ``kind`` of layer: its name and input."""
    calls: list[tuple[str, Tensor]] = []
    names = {module: name for name, module in model.named_modules()}
    with torch.no_grad(), torch.random.fork_rng(devices=[]), ExitStack() as undo:
        for module in names:
            undo.callback(setattr, module, "training", module.training)
            module.training = False
            if isinstance(module, kind):
                hook = module.register_forward_pre_hook(lambda called, inputs: calls.append((names[called], inputs[0])))
                undo.callback(hook.remove)
        yield calls
