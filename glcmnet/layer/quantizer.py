"""From images to planes of grey levels. Everything learnable lives here."""

from typing import Any

import torch
from torch import Tensor, nn

from glcmnet.kernels.statistics import INVALID, Binning
from glcmnet.kernels.transforms import under_transform
from glcmnet.layer.options import Options

LUMA = (0.299, 0.587, 0.114)
WHITE = {torch.uint8: 255.0, torch.uint16: 65535.0}


def luma(red: Tensor, green: Tensor, blue: Tensor) -> Tensor:
    # Interpolating keeps the value of a grey pixel exactly.
    return red.lerp(green, LUMA[1] / (LUMA[0] + LUMA[1])).lerp_(blue, LUMA[2])


def soft_levels(position: Tensor, top: Any, softness: float) -> Tensor:
    """Return levels from 0 to ``top`` that rise smoothly around each whole position, where the hard ones step."""
    edge = position.detach().round().clamp(top * 0 + 1, top)  # both bounds are numbers, or both are tensors
    ramp = ((position - edge) / softness + 0.5).clamp(0, 1)
    return edge - 1 + ramp * ramp * (3 - 2 * ramp)


def plane_pairs(levels: Tensor, options: Options) -> tuple[Tensor, Tensor, int]:
    """Return the planes (N · planes, …) that pixels and their partners come from, and the planes of an image."""
    count = levels.shape[1]
    if options.planes != "cross":
        planes = levels.flatten(0, 1)
        return planes, planes, count
    partners = [levels[:, channel + 1 :] for channel in range(count - 1)]
    first = torch.cat([levels[:, channel : channel + 1].expand_as(later) for channel, later in enumerate(partners)], 1)
    return first.flatten(0, 1), torch.cat(partners, 1).flatten(0, 1), first.shape[1]


class Quantizer(nn.Module):
    """Maps images (N, C, …) to levels (N, planes, …), as floats, with −1 for invalid pixels."""

    mix: nn.Parameter | None
    log_widths: nn.Parameter | None

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options = options
        channels = options.in_channels or 1
        start = torch.tensor(LUMA if channels == 3 else [1 / channels] * channels)
        self.register_parameter("mix", nn.Parameter(start) if options.planes == "learned" else None)
        self.register_parameter("log_widths", nn.Parameter(torch.zeros(options.levels)) if options.learn_bins else None)

    def bin_edges(self) -> Tensor:
        """Return the L + 1 edges, in units of position: 0, 1, …, L until they are trained."""
        if self.log_widths is None:
            return torch.arange(self.options.levels + 1.0)
        logs = self.log_widths.to(torch.promote_types(self.log_widths.dtype, torch.float32))
        widths = (logs - logs.max()).exp() + 2.0**-10  # the floor keeps edges apart
        return nn.functional.pad((widths / widths.mean()).cumsum(0), (1, 0))

    def tracks_gradient(self, images: Tensor) -> bool:
        return torch.is_grad_enabled() and (images.requires_grad or self.options.learns)

    def passes_through(self, images: Tensor) -> bool:
        """Return whether the images' own values are their hard levels, as 8-bit grey ones are at 256 levels."""
        options = self.options
        unmixed = images.shape[1] == 1 or options.planes in ("each", "cross")
        full = options.levels == 256 and options.value_range in (None, (0, 255))
        return images.dtype == torch.uint8 and unmixed and full and not options.learns

    def forward(self, images: Tensor, mask: Tensor | None, soft: bool) -> Tensor:
        planes, mask, binning = self.prepare(images, mask, soft)
        levels, position = binning.levels, (planes + binning.before if binning.before else planes) * binning.factor
        position = position.add_(binning.after) if binning.divisor == 1 else position.div_(binning.divisor)
        if not soft:
            if self.log_widths is not None:
                position = self._warp(position.nan_to_num(0).clamp(0, levels)).where(~position.isnan(), position)
            if under_transform() or position.requires_grad:  # vmap has no rule for clamping in place
                position = position.detach().clamp(0, levels - 1)
            else:
                position.clamp_(0, levels - 1)
            result = position.floor_().nan_to_num_(INVALID)
            return result if mask is None else result.where(mask, INVALID)

        valid = ~position.isnan() if mask is None else ~position.isnan() & mask
        position = position.where(valid, 0).clamp(0, levels)
        if self.log_widths is not None:
            position = self._warp(position)
        return soft_levels(position, levels - 1, binning.softness).where(valid, INVALID)

    def prepare(self, images: Tensor, mask: Tensor | None, soft: bool) -> tuple[Tensor, Tensor | None, Binning]:
        """Return the planes, their mask, and how their values give positions, at which bin i is [i, i + 1)."""
        levels, softness = self.options.levels, self.options.softness if soft else 0.0
        dtype = torch.float64 if images.dtype == torch.float64 else torch.float32
        if not soft and images.requires_grad:
            images = images.detach()
        if soft and images.is_floating_point() and self.mix is not None:  # 0 × NaN would reach the mix's gradient
            known = ~images.isnan().any(1, keepdim=True)
            images, mask = images.nan_to_num(0), known if mask is None else known & mask
        if self.options.value_range is None:
            line = 0.0, 255 / WHITE.get(images.dtype, 1.0) * levels / 256, 1.0, 0.5005 * levels / 256
        elif images.is_floating_point():
            low, high = self.options.value_range
            line = -low, float(levels), high - low, 0.0
        else:
            low, high = self.options.value_range
            images = images.long() - int(low)  # large offsets would round away in float32
            line = int(low) - low + 0.5, float(levels), high - low + 1, 0.0
        return self._planes(images.to(dtype)), mask, Binning(*line, levels, softness)

    def _planes(self, images: Tensor) -> Tensor:
        # Elementwise throughout: a matrix product would lose bits to autocast or TF32.
        if self.mix is not None:
            return (images * self.mix.to(images.dtype).reshape(-1, *[1] * (images.ndim - 2))).sum(1, keepdim=True)
        if self.options.planes != "luma" or images.shape[1] == 1:
            return images
        if self.options.value_range is not None:  # inf − inf would turn a clamped value into NaN
            images = images.clamp(-1e30, 1e30)
        return luma(*images.split(1, dim=1))

    def _warp(self, position: Tensor) -> Tensor:
        """Stretch positions piecewise, so that the learned edges fall on whole numbers."""
        levels = self.options.levels
        # A copy for each row spreads the gradient's scatter, which one shared table would serialise.
        edges = self.bin_edges().to(position.dtype).expand(*position.shape[:-1], levels + 1)
        with torch.no_grad():  # a binary search, because bucketize does not export
            index = torch.zeros_like(position, dtype=torch.long)
            for bit in range((levels - 1).bit_length() - 1, -1, -1):
                trial = (index + (1 << bit)).clamp_max(levels - 1)
                index = trial.where(edges.gather(-1, trial) <= position, index)
        lower, upper = edges.gather(-1, index), edges.gather(-1, index + 1)
        return index + (position - lower) / (upper - lower)
