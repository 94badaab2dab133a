"""Giving any model's first convolution texture maps of its input."""

import copy
from collections.abc import Sequence

import torch
from einops import rearrange
from torch import Tensor, nn

from glcmnet.layer.module import GLCM
from glcmnet.models.texture import IMAGENET_MEAN, IMAGENET_STD, TextureMaps
from glcmnet.models.widen import first_convolution, widen_convolution

Statistic = float | Sequence[float] | Tensor | None


def add_glcm[Network: nn.Module](
    model: Network,
    glcm: GLCM | Sequence[GLCM],
    mean: Statistic = None,
    std: Statistic = None,
    map_gain: float | None = None,
) -> Network:
    """Return a copy of a model whose first convolution also sees texture maps of its input.

    The copy has the model's class and takes the same input. Its filters for the maps start at zero, so it
    gives the original's output until it is trained.

    Examples:
        >>> model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU())
        >>> image = torch.rand(1, 3, 16, 16)
        >>> torch.allclose(add_glcm(model, GLCM())(image), model(image), atol=1e-6)
        True

    Args:
        model: a timm, torchvision, segmentation_models.pytorch or other model. It is not changed.
        glcm: the layer, or several. With ``GLCM3d``, the model's first ``Conv3d`` sees the maps of volumes.
        mean: what was subtracted from the model's inputs, as one number or one for each channel. It is added
            back for the GLCM, which needs pictures in 0..1.
        std: the deviation by which the inputs were then divided, which is undone too.
        map_gain: the factor on the standardised maps. By default it is 1 / their number, so that many maps
            do not drown the image.

    Raises:
        ValueError: if the model has no convolution of that kind, or has texture maps already.
    """
    if any(isinstance(module, TextureMaps) for module in model.modules()):
        raise ValueError("this model already has texture maps: pass several layers to one add_glcm call")
    model = copy.deepcopy(model)
    layers = [glcm] if isinstance(glcm, GLCM) else list(glcm)
    volumes = any(layer.dimensions == 3 for layer in layers)
    name, convolution = first_convolution(model, nn.Conv3d if volumes else nn.Conv2d)
    channels, weight = convolution.in_channels, convolution.weight
    shift, scale = _statistic("mean", mean, 0.0, channels), _statistic("std", std, 1.0, channels)
    if getattr(model, "transform_input", False):  # torchvision's Inception family renormalises inside
        inner_mean, inner_std = (torch.tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD))
        shift, scale = shift + scale * (0.5 - inner_mean) / inner_std, scale * 0.5 / inner_std
    if volumes:
        shift, scale = (rearrange(values, "c 1 1 -> c 1 1 1") for values in (shift, scale))
    maps = TextureMaps(layers, channels, gain=map_gain)
    appender = _AppendMaps(maps, shift, scale).to(weight.device).train(convolution.training)

    widen_convolution(model, name, len(maps.names))
    widened = model.get_submodule(name)
    widened.add_module("texture", appender)
    widened.register_forward_pre_hook(_append_maps)
    return model


class _AppendMaps(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, maps: TextureMaps, mean: Tensor, std: Tensor) -> None:
        super().__init__()
        self.maps = maps
        self.register_buffer("mean", mean)
        self.register_buffer("std", std)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.maps.standardise(self.maps(images * self.std + self.mean))
        return torch.cat([images, maps.to(images.dtype)], dim=1)


def _append_maps(convolution: nn.Module, inputs: tuple[Tensor]) -> tuple[Tensor]:
    return (convolution.get_submodule("texture")(inputs[0]),)


def _statistic(name: str, given: Statistic, default: float, channels: int) -> Tensor:
    values = torch.as_tensor(default if given is None else given, dtype=torch.float32, device="cpu").reshape(-1, 1, 1)
    if len(values) not in (1, channels):
        raise ValueError(f"{name} has {len(values)} values, but the first convolution takes {channels} channels")
    return values.clone()
