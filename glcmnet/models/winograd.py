"""Quicker 3×3 convolutions for processors that compute in float32, in prediction and in training."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.grad import conv2d_input, conv2d_weight

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.lanes import WIDE
from glcmnet.kernels.cpu.winograd import batches, convolve, filter_gradient, filter_points
from glcmnet.kernels.transforms import under_transform

_LEAST_WORK, _LEAST_IN_TRAINING = 1 << 29, 1 << 26
"""Multiplications below which torch's own convolution is as good. Its gradients are slower than its results."""


class Winograd(nn.Conv2d):
    """A convolution that suits Winograd's method. Input that is small or of another kind goes to torch's own."""

    _points: Array | None = None

    def forward(self, input: Tensor, total: Tensor | None = None) -> Tensor:
        """Return the convolution, added in place to any ``total``. Outside training, the weights must not change."""
        if not self._pays(input):
            result = super().forward(input)
            return result if total is None else total.add_(result)
        weight, bias = self.weight, self.bias
        if lacking := -self.in_channels % WIDE:
            input, weight = (pad(own, (0, 0, 0, 0, 0, lacking)) for own in (input, weight))
        if self.training:
            result = _Convolution.apply(input, weight)
            return result if bias is None else result + bias[:, None, None]
        if self._points is None:
            self._points = filter_points(weight)
        return convolve(input, self._points, bias, total)

    def _pays(self, input: Tensor) -> bool:
        plain = input.is_cpu and input.dtype == self.weight.dtype == torch.float32
        if not (plain and input.shape[1:-2] == (self.in_channels,)) or torch.is_autocast_enabled("cpu"):
            return False
        if under_transform() or torch.jit.is_tracing():
            return False
        pixels = input.numel() // self.in_channels
        if self.training:  # each step transforms the filters anew, which only enough pixels repay
            large = pixels * self.weight.numel() >= _LEAST_IN_TRAINING and pixels >= 2 * min(self.weight.shape[:2])
        else:
            large = pixels * self.weight.numel() >= _LEAST_WORK and not input.requires_grad
        return large and batches(input) >= torch.get_num_threads()


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(images, weight)
        return convolve(images, filter_points(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (images, weight), (for_images, for_weight) = ctx.saved_tensors, ctx.needs_input_grad
        if torch.is_grad_enabled():  # a second derivative may follow, which only torch's own have
            return (
                conv2d_input(images.shape, weight, gradient, padding=1),
                conv2d_weight(images, weight.shape, gradient, padding=1),
            )
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        return (
            convolve(gradient, filter_points(weight.flip(2, 3).transpose(0, 1))) if for_images else None,
            filter_gradient(images, gradient) if for_weight else None,
        )


def use_winograd(modules: Iterable[nn.Module]) -> list[nn.Module]:
    """Give the method to the convolutions that suit it, and return them. They keep their attributes and hooks."""
    has_vectors = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    layers = [layer for layer in modules if has_vectors and _suits(layer)]
    for layer in layers:
        layer.__class__ = Winograd
    return layers


@contextmanager
def training_with_winograd(model: nn.Module) -> Iterator[None]:
    """Use the method for one forward pass and its gradients, and leave the model as plain torch."""
    layers = use_winograd(module for module in model.modules() if module.training)
    try:
        yield
    finally:
        for layer in layers:
            layer.__class__ = nn.Conv2d


def _suits(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Conv2d
        and (layer.kernel_size, layer.stride, layer.padding, layer.dilation) == ((3, 3), (1, 1), (1, 1), (1, 1))
        and (layer.groups, layer.padding_mode) == (1, "zeros")
        and layer.in_channels >= WIDE
        and layer.out_channels % WIDE == 0
    )
