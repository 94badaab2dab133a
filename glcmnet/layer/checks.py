"""Refusing images that would give plausible nonsense."""

import warnings

import torch
from torch import Tensor

from glcmnet.kernels.transforms import under_transform
from glcmnet.layer.options import Options, check_channels, shape_name
from glcmnet.layer.quantizer import WHITE


class RangeCheck:
    """Refuses floats far outside 0..1.

    Reading a value from an accelerator stalls it, so there only calls 1, 2, 4, 8, … are checked.
    """

    def __init__(self, message: str) -> None:
        self.message = message
        self.accelerator_calls = 0

    def __call__(self, images: Tensor, mask: Tensor | None = None) -> None:
        if torch.compiler.is_compiling() or images.is_meta or not images.numel():
            return
        if not images.is_cpu:
            self.accelerator_calls += 1
            if self.accelerator_calls.bit_count() != 1 or (images.is_cuda and torch.cuda.is_current_stream_capturing()):
                return
        images = images.detach()
        low, high = _extremes(images)
        if not -0.5 <= low <= high <= 1.5:  # perhaps only because of NaN or masked pixels
            counted = images.where(~images.isnan() if mask is None else ~images.isnan() & mask, 0)
            low, high = _extremes(counted)
        if not -0.5 <= low <= high <= 1.5:
            self.accelerator_calls = 0
            raise ValueError(self.message.format(low=low, high=high))


def _extremes(images: Tensor) -> tuple[float, float]:
    images = torch.func.debug_unwrap(images)  # under vmap, the whole batch: only that can be read
    return float(images.amin()), float(images.amax())


class InputCheck:
    """Checks a layer's images and mask against its options."""

    def __init__(self) -> None:
        self.range_check = RangeCheck(
            "GLCM got floats from {low:.4g} to {high:.4g}, but without value_range it takes a picture in 0..1: "
            "pass the image before normalisation, divide by 255, or set value_range=(low, high)"
        )

    def __call__(self, images: Tensor, mask: Tensor | None, options: Options) -> None:
        if not isinstance(images, Tensor):
            raise ValueError(
                f"images must be a tensor {shape_name(options)}, got {type(images).__name__}; "
                "glcm_features takes NumPy arrays"
            )
        if images.ndim != options.dimensions + 2 or 0 in images.shape[1:]:
            other = {4: "GLCM takes pictures", 5: "GLCM3d takes volumes"}.get(images.ndim)
            hint = other if other and 0 not in images.shape[1:] else "for one grey image use image[None, None]"
            raise ValueError(f"images must be a tensor {shape_name(options)}, got shape {tuple(images.shape)}; {hint}")
        if images.is_complex():
            raise ValueError("complex values have no order: pass images.abs(), or their real part")
        if not torch.compiler.is_compiling():
            check_channels(options, images.shape[1], f"shape {tuple(images.shape)}")
        wanted = images.shape[0], 1, *images.shape[2:]
        if mask is not None and not isinstance(mask, Tensor):
            raise ValueError(f"the mask of a tensor must be a boolean tensor too, got {type(mask).__name__}")
        if mask is not None and (mask.dtype != torch.bool or mask.shape != wanted):
            raise ValueError(f"mask must be boolean with shape {wanted}, got {mask.dtype} {tuple(mask.shape)}")
        if options.value_range is not None:
            return
        if images.is_floating_point():
            self.range_check(images, mask)
        elif images.dtype not in WHITE:
            raise ValueError(f"{images.dtype} has no standard range: set value_range=(low, high), ends included")
        if (
            options.mode != "hard"
            and options.levels == 256
            and not (torch.compiler.is_compiling() or under_transform())
        ):
            _warn_if_between_ramps(images, options)


def _warn_if_between_ramps(images: Tensor, options: Options) -> None:
    grey = images.shape[1] == 1 or options.planes in ("each", "cross")
    if grey and images.is_cpu and torch.is_grad_enabled() and (images.requires_grad or options.learns):
        steps = images.detach()[..., :32, :32] * (255 / WHITE.get(images.dtype, 1.0))
        if steps.numel() and (steps - steps.round()).abs().max() < 1e-3:
            message = "at levels=256, 8-bit grey pixels sit at bin centres and get almost no gradient: use 128 or fewer"
            warnings.warn(message, stacklevel=2)
