"""The GLCM layer."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations, product
from typing import Any, Unpack, get_args

import torch
from torch import Tensor, nn

from glcmnet.kernels import portable
from glcmnet.kernels.statistics import INVALID, Request
from glcmnet.layer.blocks import block_side, in_blocks
from glcmnet.layer.checks import InputCheck
from glcmnet.layer.features import DEFINITIONS
from glcmnet.layer.operators import choose_backend, plan, window_statistics
from glcmnet.layer.options import Keywords, Mode, Options, check_channels, check_choice, parse_options
from glcmnet.layer.quantizer import Quantizer


class GLCM(nn.Module):
    """Grey-level co-occurrence feature maps: the texture of a window around every pixel.

    >>> layer = GLCM(levels=16, features=["contrast", "entropy"])
    >>> layer(torch.rand(2, 3, 40, 50)).shape
    torch.Size([2, 2, 40, 50])

    Args:
        levels: grey levels, 2..256 (32).
        window: odd side of the window, 3..63, or None for the whole image (7).
        offsets: (rows down, columns right) from a pixel to its partner ([(0, 1)]).
        features: names from ``FEATURES``, in output order (contrast, inverse_difference, asm,
            dissimilarity, correlation, entropy).
        mode: "hard" gives scikit-image's values and no gradient, "soft" is differentiable, and
            "straight_through" has hard values with soft gradients ("soft").
        softness: width of the blend around each bin edge, in bins, (0, 1] (1.0).
        value_range: (low, high) in the input's units. None takes uint8, uint16 or floats in 0..1.
        planes: "luma", "each" channel, "cross" pairs of channels, or a "learned" mix ("luma").
        in_channels: needed by "learned"; lets "each" and "cross" know their ``out_channels``.
        learn_bins: train the bin edges (False).
        symmetric: count each pair both ways (True).
        average_offsets: average each feature over the offsets (False).
        stride: compute only ``maps[..., ::stride, ::stride]`` (1).
        backend: "auto", "numba", "triton" or "torch"; all give the same values.

    Shape:
        (N, C, H, W), with an optional boolean mask (N, 1, H, W) that is True where valid, to
        (N, planes · offsets · features, ⌈H / stride⌉, ⌈W / stride⌉).
    """

    def __init__(self, **options: Unpack[Keywords]) -> None:
        super().__init__()
        self.options: Options = parse_options(options)
        self.quantizer = Quantizer(self.options)
        self._check = InputCheck()
        self._plan()

    def _plan(self) -> None:
        self._statistics, self._places = plan(self.options.features, self.options.counts_both_ways)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_statistics": None}  # tables are lambdas, which do not pickle

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._plan()

    @property
    def mode(self) -> Mode:
        """The mode. It can be set at any time, for example to score a trained layer hard."""
        return self.options.mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        check_choice("mode", mode, get_args(Mode))
        self.options = dataclasses.replace(self.options, mode=mode)

    @property
    def channel_names(self) -> list[str]:
        """Names of the output channels, such as ``contrast`` or ``c0/(1,-1)/contrast``."""
        options = self.options
        if options.in_channels is None and options.planes in ("each", "cross"):
            raise ValueError(f"with planes={options.planes!r} the channels depend on the input: pass in_channels")
        return self.names_for(options.in_channels or 1)

    def names_for(self, in_channels: int) -> list[str]:
        """Return the names of the output channels for input with this many channels."""
        options = self.options
        check_channels(options, in_channels, f"input with {in_channels} channels")
        planes = offsets = [""]
        if options.planes in ("each", "cross"):
            groups = combinations(range(in_channels), 1 if options.planes == "each" else 2)
            planes = ["-".join(f"c{channel}" for channel in group) + "/" for group in groups]
        if len(options.offsets) > 1 and not options.average_offsets:
            offsets = [f"({down},{right})/" for down, right in options.offsets]
        return ["".join(parts) for parts in product(planes, offsets, options.features)]

    @property
    def out_channels(self) -> int:
        return len(self.channel_names)

    def extra_repr(self) -> str:
        given = self.options.as_keywords().items()
        return ", ".join(f"{name}={value!r}" for name, value in given if value != getattr(Options, name))

    def forward(self, images: Tensor, mask: Tensor | None = None) -> Tensor:
        return self._in_mode(self._window_maps if self.options.window else self._whole_maps, images, mask)

    def quantize(self, images: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the levels (N, planes, H, W): int64 in hard mode, else soft. Invalid pixels get −1."""
        self._check(images, mask, self.options)
        levels: Tensor = self.quantizer(images, mask, soft=self.mode != "hard")
        return levels.long() if self.mode == "hard" else levels

    def matrix(self, images: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the normalised matrices of whole images, (N, planes, offsets, L, L)."""
        return self._in_mode(self._matrices, images, mask)

    def _tracks_gradient(self, images: Tensor) -> bool:
        return torch.is_grad_enabled() and (images.requires_grad or self.options.learns)

    def _in_mode(
        self, compute: Callable[[Tensor, Tensor | None, bool], Tensor], images: Tensor, mask: Tensor | None
    ) -> Tensor:
        self._check(images, mask, self.options)
        result = compute(images, mask, self.mode == "soft")
        if self.mode == "straight_through" and self._tracks_gradient(images):
            soft = compute(images, mask, True)
            return result + (soft - soft.detach())
        return result

    def _plane_pairs(self, levels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the planes (N, P, H, W) that pixels and their partners come from."""
        if self.options.planes != "cross":
            return levels, levels
        channels = levels.shape[1]
        first = torch.cat([levels[:, c : c + 1].expand(-1, channels - 1 - c, -1, -1) for c in range(channels - 1)], 1)
        return first, torch.cat([levels[:, c + 1 :] for c in range(channels - 1)], 1)

    def _request(self, soft: bool) -> Request:
        return Request(self._statistics, self.options.levels, self.options.counts_both_ways, soft)

    def _matrices(self, images: Tensor, mask: Tensor | None, soft: bool) -> Tensor:
        first, second = self._plane_pairs(self.quantizer(images, mask, soft))
        planes = first.flatten(0, 1), second.flatten(0, 1)
        matrices = [portable.count_pairs(*planes, offset, self._request(soft)) for offset in self.options.offsets]
        return torch.stack(matrices, dim=1).unflatten(0, first.shape[:2])

    def _whole_maps(self, images: Tensor, mask: Tensor | None, soft: bool) -> Tensor:
        matrices = self._matrices(images, mask, soft)
        statistics = portable.matrix_statistics(matrices.flatten(0, 2), self._request(soft))
        maps = self._features(statistics.unflatten(0, matrices.shape[:3])[..., None, None], soft)
        return torch.stack(maps, dim=3).flatten(1, 3)

    def _features(self, statistics: Tensor, soft: bool) -> list[Tensor]:
        """Turn statistics (N, P, O, S, h, w) into one map (N, P, O or 1, h, w) for each feature."""
        known = statistics.unbind(3)
        maps = []
        for name, places in zip(self.options.features, self._places, strict=True):
            formula, needs = DEFINITIONS[name].formula, [known[place] for place in places]
            value = formula(*needs, self.options.softness if soft else 0.0) if formula else needs[0]
            maps.append(value.mean(2, keepdim=True) if self.options.average_offsets else value)
        return maps

    def _block_maps(self, images: Tensor, mask: Tensor | None, padding: tuple[int, ...], soft: bool) -> list[Tensor]:
        """Return the maps of the windows that fit the images once they are padded."""
        backend = choose_backend(self.options, images)
        levels = nn.functional.pad(self.quantizer(images, mask, soft), padding, value=INVALID)
        dtype = levels.dtype
        if backend != "torch" and any(DEFINITIONS[name].delicate for name in self.options.features):
            levels = levels.double()
        first, second = self._plane_pairs(levels)
        statistics = window_statistics(
            first.flatten(0, 1), second.flatten(0, 1), self.options, self._statistics, soft, backend
        )
        return [value.to(dtype) for value in self._features(statistics.unflatten(0, first.shape[:2]), soft)]

    def _window_maps(self, images: Tensor, mask: Tensor | None, soft: bool) -> Tensor:
        radius = (self.options.window or 1) // 2
        if images.is_cpu and not torch.compiler.is_compiling() and not (soft and self._tracks_gradient(images)):
            side = block_side(self.options, images.shape[1], len(self._statistics))
            if images.numel() // images.shape[1] > side**2:
                return in_blocks(partial(self._block_maps, soft=soft), images, mask, side, radius, self.options.stride)
        return torch.stack(self._block_maps(images, mask, (radius,) * 4, soft), dim=3).flatten(1, 3)


def map_names(layers: Sequence[GLCM], in_channels: int) -> list[str]:
    """Return the names of several layers' maps, told apart by their windows."""
    prefixes = [f"w{layer.options.window}/" if len(layers) > 1 else "" for layer in layers]
    return [
        prefix + name for prefix, layer in zip(prefixes, layers, strict=True) for name in layer.names_for(in_channels)
    ]
