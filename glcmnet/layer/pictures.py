"""From a NumPy picture or volume, as image libraries give it, to the layer's batch of one."""

import warnings
from typing import Any

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.layer.options import Options


def native(array: Array) -> Array:
    """Return real numbers in a type that torch and Numba both take, copying only if need be."""
    if array.dtype.kind not in "biuf":
        raise ValueError(f"an image must hold real numbers, got an array of {array.dtype}")
    if array.dtype.kind == "f":
        return np.asarray(array, np.float64 if array.itemsize > 4 else np.float32)
    return np.asarray(array, array.dtype.newbyteorder("="))


def as_tensor(array: Array) -> Tensor:
    """Return a tensor of any real array. It shares the array's memory where torch allows."""
    array = native(array)
    shareable = array.flags.writeable and all(step >= 0 and step % array.itemsize == 0 for step in array.strides)
    return torch.from_numpy(array if shareable else array.copy())


def as_batch(image: Array, mask: Array | None, options: Options) -> tuple[Tensor, Tensor | None]:
    """Return images (1, C, …) and their mask (1, 1, …), which leaves out what a masked array masks."""
    dimensions = options.dimensions
    _check_shape(image.shape, options)
    valid: Any = None
    if mask is not None:
        valid = np.ma.filled(mask.cpu().numpy() if isinstance(mask, Tensor) else mask, False)
        if valid.dtype != bool or valid.shape != image.shape[:dimensions]:
            raise ValueError(
                f"mask must be boolean with shape {image.shape[:dimensions]}, got {valid.dtype} {valid.shape}; "
                "for a mask of numbers pass mask > 0"
            )
    if (hidden := np.ma.getmask(image)) is not np.ma.nomask:
        shown = ~(hidden.any(-1) if image.ndim > dimensions else hidden)
        valid = shown if valid is None else valid & shown
    if image.dtype == bool:  # black and white, unless a range says that these are the numbers 0 and 1
        image = np.asarray(image, np.uint8) * np.uint8(255 if options.value_range is None else 1)
    if image.dtype == np.uint16 and options.value_range is None and 0 < (top := np.asarray(image).max()) < 2**13:
        advice = f"the levels span 0 to 65535, but this image ends at {top}, so its maps are almost flat"
        warnings.warn(f"{advice}: pass value_range=(0, {2 ** int(top).bit_length() - 1})", stacklevel=4)
    images = as_tensor(image)
    images = rearrange(images, "... c -> 1 c ...") if image.ndim > dimensions else images[None, None]
    return images, None if valid is None else as_tensor(valid)[None, None]


def _check_shape(shape: tuple[int, ...], options: Options) -> None:
    dimensions = options.dimensions
    luma_fits = len(shape) == dimensions or options.planes != "luma" or shape[-1:] in ((1,), (3,))
    if len(shape) not in (dimensions, dimensions + 1) or 0 in shape or not luma_fits:
        wanted = "picture is (H, W) or (H, W, C)" if dimensions == 2 else "volume is (D, H, W) or (D, H, W, C)"
        raise ValueError(
            f"a NumPy {wanted}, with 1 or 3 channels unless planes='each' or 'cross', but got shape {shape}. "
            + "For a volume pass volume=True, and for a batch pass a tensor. " * (dimensions == 2)
            + "To drop an alpha channel use image[..., :3]"
        )
