"""The compiled back ends as torch operators, so that autograd and ``torch.compile`` see one node."""

import os
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from importlib.util import find_spec
from itertools import batched
from typing import Any

import torch
from torch import Tensor

from glcmnet.kernels import gpu, portable
from glcmnet.kernels.statistics import Geometry, Request
from glcmnet.kernels.transforms import under_transform
from glcmnet.layer.features import plan
from glcmnet.layer.options import Options

_MODULES = {"numba": "glcmnet.kernels.cpu.backend", "triton": "glcmnet.kernels.gpu.backend"}
_HAS_TRITON = find_spec("triton") is not None


def choose_backend(options: Options, images: Tensor) -> str:
    if options.backend == "numba" and images.device.type not in ("cpu", "meta"):
        raise ValueError(f"backend='numba' runs on the CPU, but the images are on {images.device}: use backend='auto'")
    if options.backend == "triton" and options.dimensions == 3:
        raise ValueError("backend='triton' does not take volumes: use backend='auto'")
    if options.backend == "triton" and not _HAS_TRITON:
        raise ValueError("backend='triton' needs the triton package: install it, or use backend='auto'")
    if options.backend == "triton" and not images.is_cuda and os.environ.get("TRITON_INTERPRET") != "1":
        raise ValueError(f"backend='triton' runs on CUDA, but the images are on {images.device}: use backend='auto'")
    if options.backend != "auto":
        return options.backend
    # In torch 2.11, is_exporting is also true under torch.compile.
    if torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling():
        return "torch"
    if images.is_cuda and _HAS_TRITON and torch.version.cuda and options.dimensions == 2:
        return "triton" if gpu.supports(torch.cuda.get_device_properties(images.device)) else "torch"
    return "numba" if images.is_cpu else "torch"


def window_statistics(
    first: Tensor, second: Tensor, options: Options, keys: tuple[str, ...], request: Request, backend: str
) -> Tensor:
    """Return statistics (planes, offsets, statistics, [slices,] rows, columns) of padded planes of levels."""
    if backend == "torch":
        return portable.window_statistics(first, second, request, geometry_of(options))
    steps = [step for offset in options.offsets for step in offset]
    sizes = [options.dimensions, options.levels, options.stride, *options.sides, *steps]
    compute = _Statistics.apply if under_transform() else torch.ops.glcmnet.statistics
    result: Tensor = compute(first, second, backend, ",".join(keys), tuple(sizes), request.symmetric, request.soft)
    return result


def geometry_of(options: Options) -> Geometry:
    return _geometry(options.sides, options.offsets, options.stride)


def _geometry(sides: tuple[int, ...], offsets: tuple[tuple[int, ...], ...], stride: int) -> Geometry:
    return Geometry(sides[-1], offsets, stride, sides if len(sides) == 3 else None)


@lru_cache(maxsize=256)
def _decode(features: str, sizes: tuple[int, ...], symmetric: bool, soft: bool) -> tuple[Request, Geometry]:
    dimensions, levels, stride, *steps = sizes
    sides, *offsets = batched(steps, dimensions)
    request = Request(plan(features.split(","), symmetric)[0], levels, symmetric, soft)
    return request, _geometry(sides, tuple(offsets), stride)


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
    compute = _Gradients.apply if under_transform() else torch.ops.glcmnet.statistics_backward
    return *compute(grad, *ctx.saved_tensors, *ctx.settings), *[None] * len(ctx.settings)


def refuse_second_derivative(ctx: Any, *grads: Tensor) -> None:
    raise RuntimeError("the GLCM kernels have no second derivative: build the layer with backend='torch'")


def _as_more_planes(compute: Callable[..., Any], size: int, axes: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
    """Serve ``vmap``: its batch joins the planes, which the kernels treat alike."""

    def joined(value: Tensor, axis: int | None) -> Tensor:
        return (value.expand(size, *value.shape) if axis is None else value.movedim(axis, 0)).flatten(0, 1)

    given = [
        joined(value, axis) if isinstance(value, Tensor) else value for value, axis in zip(arguments, axes, strict=True)
    ]
    found, shape = compute(*given), (size, len(given[0]) // size)
    if isinstance(found, Tensor):
        return found.unflatten(0, shape), 0
    return tuple(part.unflatten(0, shape) for part in found), 0


class _Statistics(torch.autograd.Function):
    """The operator under ``torch.func``, which takes no gradient registered with ``torch.library``."""

    setup_context, backward = staticmethod(_save), staticmethod(_differentiate)

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return torch.ops.glcmnet.statistics(*arguments)

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], *arguments: Any) -> Any:
        return _as_more_planes(_Statistics.apply, info.batch_size, axes, *arguments)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise NotImplementedError(
            "the GLCM kernels have no forward-mode derivative: build the layer with backend='torch'"
        )


class _Gradients(torch.autograd.Function):
    backward = jvp = staticmethod(refuse_second_derivative)

    @staticmethod
    def forward(*arguments: Any) -> Any:
        return torch.ops.glcmnet.statistics_backward(*arguments)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        """Nothing is kept, as there is no second derivative."""

    @staticmethod
    def vmap(info: Any, axes: tuple[Any, ...], *arguments: Any) -> Any:
        return _as_more_planes(_Gradients.apply, info.batch_size, axes, *arguments)


# torch.library.custom_op would do the same, but its first call imports the compiler, which takes seconds.
_ARGUMENTS = "Tensor first, Tensor second, str backend, str features, int[] sizes, bool symmetric, bool soft"
torch.library.define("glcmnet::statistics", f"({_ARGUMENTS}) -> Tensor")
torch.library.impl("glcmnet::statistics", "default", _forward)
torch.library.register_fake("glcmnet::statistics", _forward_shape)
torch.library.register_autograd("glcmnet::statistics", _differentiate, setup_context=_save)
torch.library.define("glcmnet::statistics_backward", f"(Tensor grad, {_ARGUMENTS}) -> (Tensor, Tensor)")
torch.library.impl("glcmnet::statistics_backward", "default", _backward)
torch.library.register_fake("glcmnet::statistics_backward", _backward_shape)
torch.library.register_autograd("glcmnet::statistics_backward", refuse_second_derivative)
