"""The compiled back ends as torch operators, so that autograd and ``torch.compile`` see one node."""

import os
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from glcmnet.kernels import gpu, portable
from glcmnet.kernels.statistics import Geometry, Request, Statistic
from glcmnet.layer.features import DEFINITIONS, SAME_WHEN_SYMMETRIC
from glcmnet.layer.options import Options

_MODULES = {"numba": "glcmnet.kernels.cpu.backend", "triton": "glcmnet.kernels.gpu.backend"}
_HAS_TRITON = find_spec("triton") is not None

Places = tuple[tuple[int, ...], ...]


def plan(features: Sequence[str], symmetric: bool) -> tuple[tuple[Statistic, ...], Places]:
    """Return the distinct statistics that the features need, and where each feature finds its own."""
    same = SAME_WHEN_SYMMETRIC if symmetric else {}
    needs = [[same.get(need, need) for need in DEFINITIONS[name].needs] for name in features]
    place: dict[Statistic, int] = {}
    places = tuple(tuple(place.setdefault(need, len(place)) for need in group) for group in needs)
    return tuple(place), places


def choose_backend(options: Options, images: Tensor) -> str:
    if options.backend == "numba" and images.device.type not in ("cpu", "meta"):
        raise ValueError(f"backend='numba' runs on the CPU, but the images are on {images.device}: use backend='auto'")
    if options.backend == "triton" and not _HAS_TRITON:
        raise ValueError("backend='triton' needs the triton package: install it, or use backend='auto'")
    if options.backend == "triton" and not images.is_cuda and os.environ.get("TRITON_INTERPRET") != "1":
        raise ValueError(f"backend='triton' runs on CUDA, but the images are on {images.device}: use backend='auto'")
    if options.backend != "auto":
        return options.backend
    # In torch 2.11, is_exporting is also true under torch.compile.
    if torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling():
        return "torch"
    if images.is_cuda and _HAS_TRITON and torch.version.cuda:
        card = torch.cuda.get_device_properties(images.device)
        # Older cards, and AMD's, lack the tensor-core types that the kernels use.
        if card.major >= 8 and card.shared_memory_per_multiprocessor > gpu.tile_for(options.window or 0).shared_bytes:
            return "triton"
    return "numba" if images.is_cpu else "torch"


def window_statistics(
    first: Tensor, second: Tensor, options: Options, statistics: tuple[Statistic, ...], soft: bool, backend: str
) -> Tensor:
    """Return statistics (planes, offsets, statistics, rows, columns) of padded planes of levels."""
    assert options.window is not None
    if backend == "torch":
        request = Request(statistics, options.levels, options.counts_both_ways, soft)
        return portable.window_statistics(
            first, second, request, Geometry(options.window, options.offsets, options.stride)
        )
    sizes = [options.levels, options.window, options.stride, *(step for offset in options.offsets for step in offset)]
    result: Tensor = torch.ops.glcmnet.statistics(
        first, second, backend, ",".join(options.features), sizes, options.counts_both_ways, soft
    )
    return result


@lru_cache(maxsize=256)
def _decode(features: str, sizes: tuple[int, ...], symmetric: bool, soft: bool) -> tuple[Request, Geometry]:
    levels, window, stride, *steps = sizes
    request = Request(plan(features.split(","), symmetric)[0], levels, symmetric, soft)
    return request, Geometry(window, tuple(zip(steps[::2], steps[1::2], strict=True)), stride)


def _forward(first: Tensor, second: Tensor, backend: str, features: str, sizes: list[int], *flags: bool) -> Any:
    return import_module(_MODULES[backend]).forward(first, second, *_decode(features, tuple(sizes), *flags))


def _backward(
    grad: Tensor, first: Tensor, second: Tensor, backend: str, features: str, sizes: list[int], *flags: bool
) -> Any:
    return import_module(_MODULES[backend]).backward(grad, first, second, *_decode(features, tuple(sizes), *flags))


def _forward_shape(
    first: Tensor, second: Tensor, backend: str, features: str, sizes: list[int], *flags: bool
) -> Tensor:
    request, geometry = _decode(features, tuple(sizes), *flags)
    return first.new_empty(geometry.result_shape(first.shape, request))


def _backward_shape(grad: Tensor, first: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return first.new_empty(first.shape), first.new_empty(first.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.settings = inputs[2:]


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return *torch.ops.glcmnet.statistics_backward(grad, *ctx.saved_tensors, *ctx.settings), *[None] * len(ctx.settings)


def _refuse_second_derivative(ctx: Any, *grads: Tensor) -> None:
    raise RuntimeError("the GLCM kernels have no second derivative: build the layer with backend='torch'")


# torch.library.custom_op would do the same, but its first call imports the compiler, which takes seconds.
_ARGUMENTS = "Tensor first, Tensor second, str backend, str features, int[] sizes, bool symmetric, bool soft"
torch.library.define("glcmnet::statistics", f"({_ARGUMENTS}) -> Tensor")
torch.library.impl("glcmnet::statistics", "default", _forward)
torch.library.register_fake("glcmnet::statistics", _forward_shape)
torch.library.register_autograd("glcmnet::statistics", _differentiate, setup_context=_save)
torch.library.define("glcmnet::statistics_backward", f"(Tensor grad, {_ARGUMENTS}) -> (Tensor, Tensor)")
torch.library.impl("glcmnet::statistics_backward", "default", _backward)
torch.library.register_fake("glcmnet::statistics_backward", _backward_shape)
torch.library.register_autograd("glcmnet::statistics_backward", _refuse_second_derivative)
