"""Run the Triton kernels. Nothing here reads from the device, so nothing waits for it."""

from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor

from glcmnet.kernels.gpu import moments
from glcmnet.kernels.gpu.histograms import Entries
from glcmnet.kernels.gpu.plans import plan_for
from glcmnet.kernels.gpu.slots import Slots
from glcmnet.kernels.statistics import Geometry, Request

_PIECE = 1 << 23
"""Pixels handled at once. This bounds the scratch memory, and keeps indices into it within int32."""


def forward(first: Tensor, second: Tensor, request: Request, geometry: Geometry) -> Tensor:
    """Return statistics (planes, offsets, statistics, rows, columns) of padded planes of levels."""
    out = first.new_empty(geometry.result_shape(first.shape, request))
    summands, histograms = plan_for(request, geometry.window, first.dtype, first.device)
    with torch.cuda.device_of(first):
        for _, slots in _pieces(first.contiguous(), second.contiguous(), out, request, geometry):
            counts = moments.forward(slots, summands)
            for bins in histograms:
                Entries(slots, bins).forward(counts)
    return out


def backward(
    grad: Tensor, first: Tensor, second: Tensor, request: Request, geometry: Geometry
) -> tuple[Tensor, Tensor]:
    """Return the gradients of ``first`` and ``second``, given that of ``forward``'s result."""
    grad_first, grad_second = first.new_zeros(first.shape), first.new_zeros(first.shape)
    summands, histograms = plan_for(request, geometry.window, first.dtype, first.device)
    with torch.cuda.device_of(first):
        for piece, slots in _pieces(first.contiguous(), second.contiguous(), grad.contiguous(), request, geometry):
            grads = {"grad_first": grad_first[piece], "grad_second": grad_second[piece]}
            counts = moments.backward(slots, summands, grads)
            for bins in histograms:
                Entries(slots, bins).backward(counts, grads)
    return grad_first, grad_second


def _pieces(
    first: Tensor, second: Tensor, maps: Tensor, request: Request, geometry: Geometry
) -> Iterator[tuple[tuple[slice, slice], Slots]]:
    """Yield each offset's slots for whole planes or for a band of one, either of which is contiguous."""
    (planes, height, width), window, stride = first.shape, geometry.window, geometry.stride
    if window * width > _PIECE * 4:
        raise ValueError(
            f"images {width} pixels wide are too wide for the GPU kernels: cut them, or use backend='torch'"
        )
    deep, out_height = _PIECE // (height * width), maps.shape[3]
    tall = out_height if deep else max(_PIECE // (width * stride), 1)
    for plane, row in product(range(0, planes, deep or 1), range(0, out_height, tall)):
        bottom = height if deep else (row + tall - 1) * stride + window
        piece = slice(plane, plane + (deep or 1)), slice(row * stride, bottom)
        for number, offset in enumerate(geometry.offsets):
            part = maps[piece[0], number, :, row : row + tall]
            yield piece, Slots.of(first[piece], second[piece], part, offset, request, geometry)
