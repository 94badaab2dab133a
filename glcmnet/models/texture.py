"""The front of a model: from a picture to its normalised channels and standardised texture maps."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn

from glcmnet.kernels.transforms import under_transform
from glcmnet.layer.checks import RangeCheck
from glcmnet.layer.module import GLCM
from glcmnet.layer.quantizer import WHITE
from glcmnet.models.bank import map_names

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def is_plain_prediction() -> bool:
    """Tell whether nothing is differentiated, traced or transformed, so that a short cut may depend on values."""
    traced = torch.compiler.is_compiling() or torch.jit.is_tracing() or under_transform()
    return not (traced or torch.is_grad_enabled())


class TextureMaps(nn.Module):
    """The maps of one or more GLCM layers, at the image's size, and their standardisation.

    Standardised maps are multiplied by ``gain``. None is 1 / their number, for maps that share a convolution with
    the image: they are smooth and alike, so Adam moves all their weights one way, and at full size they drown it.
    """

    gain: Tensor

    def __init__(
        self, glcm: GLCM | Sequence[GLCM], in_channels: int, compress: bool = True, gain: float | None = 1.0
    ) -> None:
        super().__init__()
        if gain is not None and not 0 < gain < math.inf:
            raise ValueError(f"map_gain must be a positive number, or None for 1 / the number of maps, got {gain!r}")
        layers = [glcm] if isinstance(glcm, GLCM) else list(glcm)
        self.layers = nn.ModuleList(layers)
        self.names = map_names(layers, in_channels)
        self.compress = compress
        if len({layer.dimensions for layer in layers}) != 1:
            raise ValueError("give one or more layers, either all GLCM or all GLCM3d")
        self.dimensions = layers[0].dimensions
        self.norm = (nn.BatchNorm3d if self.dimensions == 3 else nn.BatchNorm2d)(len(self.names), affine=False)
        self.register_buffer("gain", torch.tensor(float(gain or 1 / len(self.names))))
        self.shuffled: Sequence[int] = ()
        """Maps whose pixels are scrambled, for controls and to see what a model relies on."""

    def forward(self, images: Tensor) -> Tensor:
        """Return the raw maps."""
        parts = self.of_each_layer(images)
        return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)

    def of_each_layer(self, images: Tensor) -> list[Tensor]:
        parts = []
        for layer in self.layers:
            assert isinstance(layer, GLCM)
            maps = layer(images)
            if layer.options.window is None:
                maps = maps.expand(-1, -1, *images.shape[2:])
            elif (stride := layer.options.stride) > 1:
                for axis in range(2, images.ndim):
                    maps = maps.index_select(axis, torch.arange(images.shape[axis], device=maps.device) // stride)
            parts.append(maps)
        return parts

    def scramble(self, maps: Tensor) -> Tensor:
        """Return the maps, with the pixels of those that are ``shuffled`` in a fixed random order."""
        if not self.shuffled:
            return maps
        chosen, maps = list(self.shuffled), maps.clone()
        pixels = rearrange(maps[:, chosen], "n c h w -> n c (h w)")
        order = torch.randperm(pixels.shape[2], generator=torch.Generator().manual_seed(0))
        maps[:, chosen] = rearrange(pixels[..., order], "n c (h w) -> n c h w", h=maps.shape[2])
        return maps

    def standardise(self, maps: Tensor) -> Tensor:
        maps = self.scramble(maps)
        if self.compress and is_plain_prediction():
            maps = maps.abs().add_(1).log_().copysign_(maps)  # the same values as below, in a third of the time
        elif self.compress:
            sign = 1 - 2 * (maps < 0).to(maps.dtype)  # not maps.sign(), which would pass no gradient at 0
            maps = (maps * sign + 1).log() * sign
        assert self.norm.running_mean is not None
        # One layout for both sources, or their sums would round differently.
        standardised: Tensor = self.norm(maps.to(self.norm.running_mean.dtype).contiguous())
        return standardised * self.gain

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        if f"{prefix}norm.running_mean" in state_dict:  # weights saved without a gain were trained with 1
            state_dict.setdefault(f"{prefix}gain", torch.tensor(1.0))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class Front(nn.Module):
    """Turns pictures in 0..1 into a network's input: the normalised channels, then any maps.

    NaN pixels count as missing: no pair includes them, and the network sees 0 there.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, texture: TextureMaps | None, mean: Sequence[float], std: Sequence[float], precomputed: bool = False
    ) -> None:
        super().__init__()
        if precomputed and texture is None:
            raise ValueError("precomputed=True needs the glcm layer that describes the maps")
        if texture is not None and texture.dimensions != 2:
            raise ValueError("this model takes pictures: use GLCM, or give GLCM3d to a model of volumes with add_glcm")
        self.texture = texture
        self.precomputed = precomputed
        self.in_channels = len(mean)
        self.out_channels = len(mean) + (len(texture.names) if texture else 0)
        self.register_buffer("mean", torch.tensor(mean)[:, None, None])
        self.register_buffer("std", torch.tensor(std)[:, None, None])
        self.range_check = RangeCheck(
            "the model takes pictures in 0..1, or uint8, and normalises them itself, but got floats from "
            "{low:.4g} to {high:.4g}: divide by 255, and leave out any normalisation"
        )

    def checked(self, images: Tensor) -> Tensor:
        """Return the input as floats, or refuse it."""
        wanted = self.out_channels if self.precomputed else self.in_channels
        if images.ndim != 4 or images.shape[1] != wanted:
            why = ", the image with its raw maps appended" if self.precomputed else ", as its in_channels says"
            raise ValueError(f"the model takes (N, {wanted}, H, W){why}, but got shape {tuple(images.shape)}")
        if not images.is_floating_point():
            if images.dtype not in WHITE:
                raise ValueError(f"the model takes uint8, uint16 or floats in 0..1, but got {images.dtype}")
            images = images.to(self.mean.dtype) / WHITE[images.dtype]
        self.range_check(images[:, : self.in_channels])
        return images

    def forward(self, images: Tensor, halo: int = 0) -> Tensor:
        """``halo`` pixels on each side only give the maps their context, and are dropped."""
        images = self.checked(images)
        pictures = images[:, : self.in_channels]
        inner = ..., slice(halo, -halo or None), slice(halo, -halo or None)
        channels = ((pictures[inner] - self.mean) / self.std).to(self.mean.dtype)
        missing = channels.sum(1, keepdim=True).isnan()
        has_gaps = not (is_plain_prediction() and missing.is_cpu) or missing.any()
        if self.texture is not None:
            maps = images[:, self.in_channels :] if self.precomputed else self.texture(pictures)
            channels = torch.cat(
                [channels, self.texture.standardise(maps[inner].masked_fill(missing, 0) if has_gaps else maps[inner])],
                dim=1,
            )
        return channels.masked_fill_(missing, 0) if has_gaps else channels


def per_channel(rgb: Sequence[float], channels: int) -> list[float]:
    """Extend an RGB statistic: channels that are not red, green or blue get the average."""
    average = sum(rgb) / len(rgb)
    return [*rgb, *[average] * (channels - len(rgb))] if channels >= len(rgb) else [average] * channels
