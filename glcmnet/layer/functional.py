"""The layer as functions. They take its options, except those that learn."""

from functools import lru_cache
from typing import Any, Unpack

import torch
from torch import Tensor

from glcmnet.layer.module import GLCM
from glcmnet.layer.options import Keywords, Options, parse_options


def glcm_features(images: Tensor, mask: Tensor | None = None, **options: Unpack[Keywords]) -> Tensor:
    """Return GLCM feature maps; see ``GLCM`` for the options.

    >>> window = torch.tensor([[[[1, 2, 2], [2, 2, 3], [2, 3, 3]]]])
    >>> glcm_features(window, levels=4, value_range=(0, 3), window=3, features=["contrast"])[0, 0, 1, 1]
    tensor(0.5000)

    Shape:
        (N, C, H, W) to (N, planes · offsets · features, H, W).
    """
    return _layer(options).forward(images, mask)


def quantize(images: Tensor, mask: Tensor | None = None, **options: Unpack[Keywords]) -> Tensor:
    """Return the grey levels that the layer counts: int64 in hard mode, else soft levels.

    >>> quantize(torch.tensor([[[[0.0, 0.3, 1.0]]]]), levels=4, mode="hard")
    tensor([[[[0, 1, 3]]]])

    Masked and NaN pixels get −1.

    Shape:
        (N, C, H, W) to (N, planes, H, W).
    """
    return _layer(options).quantize(images, mask)


def glcm_matrix(images: Tensor, mask: Tensor | None = None, **options: Unpack[Keywords]) -> Tensor:
    """Return the co-occurrence matrices of whole images, each summing to 1 (to 0 without a pair).

    >>> glcm_matrix(torch.tensor([[[[0.0, 0.0, 1.0]]]]), levels=2, mode="hard")[0, 0, 0]
    tensor([[0.5000, 0.2500],
            [0.2500, 0.0000]])

    Shape:
        (N, C, H, W) to (N, planes, offsets, L, L).
    """
    return _layer({**options, "window": None}).matrix(images, mask)


def _layer(keywords: Keywords) -> GLCM:
    options = parse_options(keywords)
    if options.learns:
        raise ValueError("a function keeps no parameters: for learn_bins or planes='learned' use the GLCM layer")
    return _build(options) if torch.compiler.is_compiling() else _remembered(options)


def _build(options: Options) -> GLCM:
    keywords: Any = options.as_keywords()
    return GLCM(**keywords)


_remembered = lru_cache(maxsize=32)(_build)
