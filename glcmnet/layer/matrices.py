"""The co-occurrence matrices of whole pictures and volumes."""

import math
from collections.abc import Iterator
from importlib import import_module

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from glcmnet.kernels import portable
from glcmnet.kernels.statistics import INVALID, Request
from glcmnet.kernels.transforms import under_transform
from glcmnet.layer.blocks import is_masked_out, plane_count
from glcmnet.layer.options import Options
from glcmnet.layer.quantizer import Quantizer, plane_pairs
from glcmnet.tiling import spans

_SLAB = 1 << 19
"""Pixels binned at once on a CPU, which bounds memory and keeps them in its cache."""


def whole_matrices(quantizer: Quantizer, images: Tensor, mask: Tensor | None, options: Options, soft: bool) -> Tensor:
    """Return normalised matrices (N, planes, offsets, L, L)."""
    planes, pixels = plane_count(options, images.shape[1]), math.prod(images.shape[2:])
    plain = images.is_cpu and not torch.compiler.is_compiling() and not under_transform()
    if plain and not soft and options.backend in ("auto", "numba") and pixels < 2**32:
        kernel = import_module("glcmnet.kernels.cpu.counting.matrices")  # Numba loads on first use
        counted = kernel.MatrixCounts(len(images) * planes, pixels, options.offsets, options.levels)
        for first, second, own in _slabs(quantizer, images, mask, options, soft):
            counted.add(np.ascontiguousarray(first.numpy()), np.ascontiguousarray(second.numpy()), own)
        dtype = np.float64 if images.dtype == torch.float64 else np.float32
        matrices = torch.from_numpy(counted.normalised(options.counts_both_ways, options.merge_offsets, dtype))
    else:
        if plain and options.dimensions == 3 and not (soft and quantizer.tracks_gradient(images)):
            counts = _count_in_slabs(quantizer, images, mask, options, soft)
        else:
            first, second, _ = plane_pairs(quantizer(images, mask, soft), options)
            counts = _count(first, second, options, soft)
        merged = counts.sum(1, keepdim=True) if options.merge_offsets else counts
        matrices = portable.normalise(merged, options.counts_both_ways)
    return rearrange(matrices, "(n plane) ... -> n plane ...", plane=planes)


def _count(first: Tensor, second: Tensor, options: Options, soft: bool) -> Tensor:
    request = Request((), options.levels, options.counts_both_ways, soft)
    return torch.stack([portable.count_pairs(first, second, offset, request) for offset in options.offsets], dim=1)


def _count_in_slabs(quantizer: Quantizer, images: Tensor, mask: Tensor | None, options: Options, soft: bool) -> Tensor:
    shape = len(images) * plane_count(options, images.shape[1]), len(options.offsets), options.levels, options.levels
    counts = torch.zeros(shape, dtype=torch.promote_types(images.dtype, torch.float32))
    for first, second, own in _slabs(quantizer, images, mask, options, soft):
        without_halo = torch.full_like(first, INVALID, dtype=counts.dtype)
        without_halo[:, own] = first[:, own]
        counts += _count(without_halo, second.to(counts.dtype), options, soft)
    return counts


def _slabs(
    quantizer: Quantizer, images: Tensor, mask: Tensor | None, options: Options, soft: bool
) -> Iterator[tuple[Tensor, Tensor, slice]]:
    """Yield planes of levels, and of their partners, with the part of their first axis that is not halo."""
    size, halo = images.shape[2], max(abs(offset[0]) for offset in options.offsets)
    if mask is None and not soft and quantizer.passes_through(images):
        yield *plane_pairs(images, options)[:2], slice(0, size)
        return
    side = max(4 * halo, _SLAB * size // max(1, images.numel() // images.shape[1]), 1)
    if side >= size:
        yield *plane_pairs(quantizer(images, mask, soft), options)[:2], slice(0, size)
        return
    for span in spans(size, side, halo):
        read = slice(None), slice(None), span.read
        if not is_masked_out(mask, read):
            levels = quantizer(images[read], None if mask is None else mask[read], soft)
            yield *plane_pairs(levels, options)[:2], span.keep
