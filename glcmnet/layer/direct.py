"""The layer's shortest way on a CPU, for calls that nothing compiles or transforms.

A CPU spends as long copying maps as computing them. So one kernel bins and pads, and the others write each statistic
that is a feature straight into the result, and read its gradient from where autograd left it.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from glcmnet.kernels.statistics import Binning
from glcmnet.layer.jobs import Job
from glcmnet.layer.operators import geometry_of, refuse_second_derivative
from glcmnet.layer.options import Options
from glcmnet.layer.quantizer import Quantizer, plane_pairs

_BACKEND, _BINNING = "glcmnet.kernels.cpu.backend", "glcmnet.kernels.cpu.binning"  # Numba loads on first use


def write_maps(
    quantizer: Quantizer, job: Job, images: Tensor, mask: Tensor | None, padding: tuple[int, ...], out: Tensor
) -> None:
    """Fill ``out`` (N, planes, offsets, features, …) with the maps of padded images, without a gradient."""
    levels = import_module(_BINNING).forward(*_to_bin(quantizer, job, images, mask), padding)
    first, second, _ = plane_pairs(levels, quantizer.options)
    _write(first, second, quantizer.options, job, out.view(-1, *out.shape[2:]))


def maps_with_gradient(
    quantizer: Quantizer, job: Job, images: Tensor, mask: Tensor | None, padding: tuple[int, ...]
) -> Tensor:
    """Return the soft maps (N, maps, …) of padded images."""
    levels = _Levels.apply(*_to_bin(quantizer, job, images, mask), padding)
    first, second, _ = plane_pairs(levels, quantizer.options)
    maps: Tensor = _Maps.apply(first, second, quantizer.options, job, len(images))
    return maps


def _to_bin(
    quantizer: Quantizer, job: Job, images: Tensor, mask: Tensor | None
) -> tuple[Tensor, Tensor | None, Binning]:
    planes, mask, binning = quantizer.prepare(images, mask, job.request.soft)
    edges = None if quantizer.log_widths is None else quantizer.bin_edges().to(planes.dtype)
    return (planes if mask is None else planes.where(mask, torch.nan)).contiguous(), edges, binning


def _write(first: Tensor, second: Tensor, options: Options, job: Job, out: Tensor) -> list[Tensor]:
    """Fill ``out`` (planes, offsets, features, …). Return the statistics that are not features themselves."""
    targets, shape, statistics = out.unbind(2), (len(first), len(options.offsets), *out.shape[3:]), []
    for feature, precise in zip(job.as_feature, job.precise, strict=True):
        dtype = torch.float64 if precise else out.dtype
        statistics.append(out.new_empty(shape, dtype=dtype) if feature is None else targets[feature])
    import_module(_BACKEND).write(first, second, job.request, geometry_of(options), statistics)
    for target, value in zip(targets, job.features(statistics, 1), strict=True):
        if value is not target:
            target.copy_(value)
    return [value for value, feature in zip(statistics, job.as_feature, strict=True) if feature is None]


def _pull(options: Options, job: Job, grad: Tensor, first: Tensor, second: Tensor, *kept: Tensor) -> Any:
    """Return the gradients of the levels. Autograd takes those of the formulas, which are computed again for it."""
    upstream = grad.contiguous().view(len(first), options.offsets_kept, len(job.keys), *grad.shape[2:]).unbind(2)
    leaves = [value.detach().requires_grad_() for value in kept]

    def with_upstream(others: Any) -> list[Tensor]:
        remaining = iter(others)
        return [next(remaining) if feature is None else upstream[feature].detach() for feature in job.as_feature]

    found: Any = ()
    if leaves:
        with torch.enable_grad():
            pairs = zip(job.features(with_upstream(leaves), 1), upstream, strict=True)
            values, grads = zip(*[(value, grad) for value, grad in pairs if value.requires_grad], strict=True)
        found = torch.autograd.grad(values, leaves, grads, materialize_grads=True)
    maps = with_upstream([part.to(leaf.dtype).contiguous() for part, leaf in zip(found, leaves, strict=True)])
    return import_module(_BACKEND).pull(first, second, job.request, geometry_of(options), maps)


class _Levels(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, planes: Tensor, edges: Tensor | None, *settings: Any) -> Any:
        ctx.save_for_backward(planes, edges)
        ctx.settings = settings
        return import_module(_BINNING).forward(planes, edges, *settings)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *_Once.apply(import_module(_BINNING).backward, grad, *ctx.saved_tensors, *ctx.settings), None, None


class _Maps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Tensor, options: Options, job: Job, count: int) -> Tensor:
        planes, _, _, *sizes = geometry_of(options).result_shape(first.shape, job.request)
        maps = first.new_empty(count, planes // count * options.offsets_kept * len(job.keys), *sizes)
        kept = _write(first, second, options, job, maps.view(planes, -1, len(job.keys), *sizes))
        ctx.save_for_backward(first, second, *kept)
        ctx.pull = partial(_pull, options, job)
        return maps

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return *_Once.apply(ctx.pull, grad, *ctx.saved_tensors), None, None, None


class _Once(torch.autograd.Function):
    """Computes a gradient that cannot be differentiated again, and says so if someone tries."""

    backward = staticmethod(refuse_second_derivative)

    @staticmethod
    def forward(ctx: Any, compute: Callable[..., Any], *arguments: Any) -> Any:
        return compute(*arguments)
