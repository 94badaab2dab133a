"""Seeing what a model's layers take and give, without changing the model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn


class Call(NamedTuple):
    name: str
    module: Any
    input: Any
    """The first argument."""
    output: Any


@contextmanager
def watching(model: nn.Module, kinds: type[nn.Module] | tuple[type[nn.Module], ...]) -> Iterator[list[Call]]:
    """Put the model in evaluation mode for a while, and list the calls of these kinds of layer."""
    calls: list[Call] = []

    def record(name: str, module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        calls.append(Call(name, module, inputs[0] if inputs else None, output))

    with torch.no_grad(), torch.random.fork_rng(devices=[]), ExitStack() as undo:
        for name, module in model.named_modules():
            undo.callback(setattr, module, "training", module.training)
            module.training = False
            if isinstance(module, kinds):
                undo.callback(module.register_forward_hook(partial(record, name)).remove)
        yield calls
