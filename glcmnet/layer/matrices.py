"""The co-occurrence matrices of whole pictures and volumes."""

import torch
from einops import rearrange
from torch import Tensor

from glcmnet.kernels import portable
from glcmnet.kernels.statistics import Request
from glcmnet.layer.options import Options
from glcmnet.layer.quantizer import Quantizer, plane_pairs


def whole_matrices(quantizer: Quantizer, images: Tensor, mask: Tensor | None, options: Options, soft: bool) -> Tensor:
    """Return normalised matrices (N, planes, offsets, L, L)."""
    first, second, planes = plane_pairs(quantizer(images, mask, soft), options)
    request = Request((), options.levels, options.counts_both_ways, soft)
    counts = torch.stack([portable.count_pairs(first, second, offset, request) for offset in options.offsets], dim=1)
    if options.merge_offsets:
        counts = counts.sum(1, keepdim=True)
    return rearrange(portable.normalise(counts, request.symmetric), "(n plane) ... -> n plane ...", plane=planes)
