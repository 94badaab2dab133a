"""Warps and changes of light for a whole batch, on whichever device holds it.

Loaders send regions in their stored type. Nothing here reads from the device or draws a random number.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from einops import rearrange
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample

from glcmnet.arrays import Array
from glcmnet.data.crops import Cut
from glcmnet.data.options import Augmentation
from glcmnet.data.pictures import to_unit

Stack = dict[str, Tensor]
"""The fields of cuts that are alike, stacked, and their ``places`` in the batch."""


def stack_cuts(cuts: Sequence[Cut]) -> list[Stack]:
    places = defaultdict(list)
    for place, cut in enumerate(cuts):
        places[tuple(None if field is None else (field.shape, field.dtype) for field in cut)].append(place)
    stacks = []
    for own in places.values():
        fields = zip(Cut._fields, zip(*(cuts[place] for place in own), strict=True), strict=True)
        arrays = {name: np.stack(parts) for name, parts in fields if parts[0] is not None}
        if arrays["region"].itemsize > 2:  # not every device has these types, and floats are as small
            arrays["region"] = arrays["region"].astype(np.float32, copy=False)
        stacks.append({name: torch.from_numpy(array) for name, array in arrays.items()} | {"places": torch.tensor(own)})
    return stacks


def render(stacks: Sequence[Stack], size: int, mode: str, fill: float, channels: int | None = None) -> Tensor:
    """Return the samples as floats (N, C, size, size), with ``fill`` where they are missing.

    With ``channels``, they are pictures, and are brought to 0..1.
    """
    first = stacks[0]["region"]
    count = sum(len(stack["places"]) for stack in stacks)
    batch = torch.empty(count, channels or first.shape[3], size, size, dtype=torch.float32, device=first.device)
    for stack in stacks:
        values = rearrange(stack["region"], "n h w c -> n c h w")
        values = values.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        if "missing" in stack:
            values.masked_fill_(stack["missing"][:, None], fill)
        if channels:
            low, high = rearrange(stack["ends"], "n (band end) -> end n band 1 1", end=2)
            values = to_unit(values, low, high, channels)
        if "warp" in stack:
            values = _warp(values, stack["warp"], stack.get("inside"), size, mode, fill)
        batch[stack["places"]] = values
    return batch


def _warp(regions: Tensor, warps: Tensor, inside: Tensor | None, size: int, mode: str, fill: float) -> Tensor:
    steps = torch.arange(size, dtype=torch.float32, device=regions.device) + (0.5 - size / 2)
    by_x, by_y, constant = rearrange(warps, "n row column -> column row n 1 1")
    x, y, depth = by_x * steps + (by_y * steps[:, None] + constant)
    x, y = x / depth, y / depth
    samples = grid_sample(regions, torch.stack([x, y], dim=-1), mode, align_corners=False)
    if inside is None:
        return samples
    left, top, right, bottom = rearrange(inside, "n side -> side n 1 1")
    return samples.masked_fill_(((x < left) | (y < top) | (x >= right) | (y >= bottom))[:, None], fill)


def draw_light(random: Generator, channels: int) -> Array:
    """Return a sample's sharpness, contrast, brightness and the tint of each channel, each in −1..1."""
    return random.uniform(-1, 1, 3 + channels).astype(np.float32)


def relight(images: Tensor, lights: Tensor, augment: Augmentation, halo: int = 0) -> Tensor:
    """Return images (N, C, H, W) in the light that ``draw_light`` drew for each, whatever their ``halo`` shows."""
    sharpness, contrast, brightness, tints = lights[..., None, None].split([1, 1, 1, images.shape[1]], dim=1)
    if augment.sharpness:
        blurred = avg_pool2d(images, 3, 1, 1, count_include_pad=False)
        images = images.lerp(blurred.where(~blurred.isnan(), images), sharpness * augment.sharpness)
    if augment.contrast or augment.brightness:
        # Row by row first, so that a sample's mean is rounded alike in a batch of any size.
        inner = images[..., halo : -halo or None, halo : -halo or None]
        mean = inner.nansum(3).sum((1, 2)) / (~inner.isnan()).sum((1, 2, 3))
        mean = mean[:, None, None, None]
        images = (images - mean) * (contrast * augment.contrast).exp() + (mean + brightness * augment.brightness)
    if augment.tint:
        images = images * (tints * augment.tint).exp()
    return images.clamp_(0, 1)
