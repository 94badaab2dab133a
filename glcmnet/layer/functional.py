"""The layer as functions, for tensors and NumPy arrays."""

from functools import lru_cache
from typing import Any, Unpack, cast

import numpy as np
import torch
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.layer.module import GLCM, GLCM3d
from glcmnet.layer.options import Keywords, Options, parse_options
from glcmnet.layer.pictures import as_batch


def glcm_features[Images: (Tensor, Array)](
    images: Images, mask: Images | None = None, *, volume: bool = False, **options: Unpack[Keywords]
) -> Images:
    """Return the texture maps of a NumPy picture or of a batch of tensors.

    Examples:
        >>> window = np.array([[1, 2, 2], [2, 2, 3], [2, 3, 3]])
        >>> glcm_features(window, levels=4, value_range=(0, 3), window=3, features=["contrast"])[:, 1, 1]
        array([0.5], dtype=float32)

    Args:
        images: a NumPy picture (H, W) or (H, W, C), or a tensor (N, C, H, W) or (N, C, D, H, W).
        mask: booleans that are True where a pixel is valid: (H, W), or (N, 1, H, W) for a tensor.
        volume: read a NumPy array as a volume (D, H, W) or (D, H, W, C).
        **options: those of ``GLCM``, except the ones that learn. The mode is hard for NumPy and soft for tensors,
            unless you set it.

    Shape:
        (N, C, H, W) to (N, planes · offsets · features, H, W). A NumPy picture gives (maps, H, W).
    """
    return _call("forward", images, mask, volume, options)


def quantize[Images: (Tensor, Array)](
    images: Images, mask: Images | None = None, *, volume: bool = False, **options: Unpack[Keywords]
) -> Images:
    """Return the grey levels that the layer counts: int64 in hard mode, else soft levels.

    It takes the arguments of ``glcm_features``. Masked and NaN pixels get −1.

    Examples:
        >>> quantize(np.array([[0.0, 0.3, 1.0]]), levels=4)
        array([[[0, 1, 3]]])

    Shape:
        (N, C, H, W) to (N, planes, H, W). A NumPy picture gives (planes, H, W).
    """
    return _call("quantize", images, mask, volume, options)


def glcm_matrix[Images: (Tensor, Array)](
    images: Images, mask: Images | None = None, *, volume: bool = False, **options: Unpack[Keywords]
) -> Images:
    """Return the co-occurrence matrices of whole images, each summing to 1 (to 0 without a pair).

    It takes the arguments of ``glcm_features``.

    Examples:
        >>> glcm_matrix(np.array([[0.0, 0.0, 1.0]]), levels=2)[0, 0]
        array([[0.5 , 0.25],
               [0.25, 0.  ]])

    Shape:
        (N, C, H, W) to (N, planes, offsets, L, L). A NumPy picture gives (planes, offsets, L, L).
    """
    return _call("matrix", images, mask, volume, {**options, "window": None})


def _call(method: str, images: Any, mask: Any, volume: bool, keywords: Keywords) -> Any:
    if isinstance(images, Tensor):
        return getattr(_layer(keywords, 3 if volume or images.ndim == 5 else 2), method)(images, mask)
    if not isinstance(images, np.ndarray):
        raise ValueError(f"images must be a tensor or a NumPy array, got {type(images).__name__}: use np.asarray")
    layer = _layer({"mode": "hard", **keywords}, 3 if volume else 2)
    return getattr(layer, method)(*as_batch(images, mask, layer.options)).numpy()[0]


def _layer(keywords: Keywords, dimensions: int) -> GLCM:
    if torch.compiler.is_compiling():
        return _build(_parsed(dimensions, **keywords))
    try:
        options = _remembered_options(dimensions, **keywords)
    except TypeError:  # lists cannot be remembered
        options = None
    return _remembered_layer(options or _parsed(dimensions, **keywords))


def _parsed(dimensions: int, /, **keywords: Any) -> Options:
    options = parse_options(cast(Keywords, keywords), dimensions)
    if options.learns:
        raise ValueError("a function keeps no parameters: for learn_bins or planes='learned' use the GLCM layer")
    return options


def _build(options: Options) -> GLCM:
    keywords: Any = options.as_keywords()
    return (GLCM if options.dimensions == 2 else GLCM3d)(**keywords)


_remembered_options: Any = lru_cache(maxsize=32, typed=True)(_parsed)
_remembered_layer = lru_cache(maxsize=32)(_build)
