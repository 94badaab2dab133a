"""The GLCM layers, for pictures and for volumes."""

import dataclasses
from collections.abc import Callable
from functools import partial
from itertools import combinations, product
from typing import ClassVar, Unpack, get_args

import torch
from einops import rearrange
from torch import Tensor, nn

from glcmnet.kernels import portable
from glcmnet.kernels.transforms import under_transform
from glcmnet.layer.blocks import (
    Recomputed,
    block_sides,
    fits_one_block,
    in_blocks,
    join_maps,
    pad_levels,
    plane_count,
    whole_padding,
)
from glcmnet.layer.checks import InputCheck
from glcmnet.layer.direct import maps_with_gradient, write_maps
from glcmnet.layer.jobs import Job, job_for
from glcmnet.layer.matrices import whole_matrices
from glcmnet.layer.operators import choose_backend, window_statistics
from glcmnet.layer.options import Keywords, Mode, check_channels, check_choice, parse_options
from glcmnet.layer.quantizer import Quantizer, plane_pairs


class GLCM(nn.Module):
    """Grey-level co-occurrence feature maps: the texture of a window around every pixel.

    Examples:
        >>> layer = GLCM(levels=16, features=["contrast", "entropy"])
        >>> layer(torch.rand(2, 3, 40, 50)).shape
        torch.Size([2, 2, 40, 50])

    Args:
        levels: grey levels, 2..256 (32).
        window: odd side of the window, 3..63, or None for the whole image (7).
        offsets: (rows down, columns right) from a pixel to its partner ([(0, 1)]).
        features: names from ``FEATURES`` or ``register_feature``, in output order (contrast,
            inverse_difference, asm, dissimilarity, correlation, entropy).
        mode: "hard" gives scikit-image's values and no gradient, "soft" is differentiable, and
            "straight_through" has hard values with soft gradients ("soft").
        softness: width of the blend around each bin edge, in bins, (0, 1] (1.0).
        value_range: (low, high) in the input's units. None takes uint8, uint16 or floats in 0..1.
        planes: "luma", "each" channel, "cross" pairs of channels, or a "learned" mix ("luma").
        in_channels: needed by "learned"; lets "each" and "cross" know their ``out_channels``.
        learn_bins: train the bin edges (False).
        symmetric: count each pair both ways (True).
        average_offsets: average each feature over the offsets (False).
        merge_offsets: with ``window=None``, count the pairs of all offsets in one matrix (False).
        stride: compute only ``maps[..., ::stride, ::stride]`` (1).
        backend: "auto", "numba", "triton" or "torch"; all give the same values.

    Shape:
        (N, C, H, W), with an optional boolean mask (N, 1, H, W) that is True where valid, to
        (N, planes · offsets · features, ⌈H / stride⌉, ⌈W / stride⌉).
    """

    dimensions: ClassVar[int] = 2

    def __init__(self, **options: Unpack[Keywords]) -> None:
        super().__init__()
        self.options = parse_options(options, self.dimensions)
        self.quantizer = Quantizer(self.options)
        self._check = InputCheck()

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
        if options.offsets_kept > 1:
            offsets = [f"({','.join(map(str, offset))})/" for offset in options.offsets]
        return ["".join(parts) for parts in product(planes, offsets, options.features)]

    @property
    def out_channels(self) -> int:
        """The number of maps. For planes "each" and "cross", it needs ``in_channels``."""
        return len(self.channel_names)

    def extra_repr(self) -> str:
        given, usual = self.options.as_keywords().items(), parse_options({}, self.dimensions)
        return ", ".join(f"{name}={value!r}" for name, value in given if value != getattr(usual, name))

    def forward(self, images: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the maps of a batch. Pixels that are NaN, or False in ``mask``, belong to no pair."""
        return self._in_mode(self._window_maps if self.options.window else self._whole_maps, images, mask)

    def quantize(self, images: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the levels (N, planes, …): int64 in hard mode, else soft. Invalid pixels get −1."""
        self._check(images, mask, self.options)
        levels: Tensor = self.quantizer(images, mask, soft=self.mode != "hard")
        return levels.long() if self.mode == "hard" else levels

    def matrix(self, images: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the normalised matrices of whole images, (N, planes, offsets, L, L)."""
        return self._in_mode(self._matrices, images, mask)

    def _in_mode(
        self, compute: Callable[[Tensor, Tensor | None, bool], Tensor], images: Tensor, mask: Tensor | None
    ) -> Tensor:
        self._check(images, mask, self.options)
        result = compute(images, mask, self.mode == "soft")
        if self.mode == "straight_through" and (self.quantizer.tracks_gradient(images) or under_transform()):
            soft = compute(images, mask, True)
            return result + (soft - soft.detach())
        return result

    def _matrices(self, images: Tensor, mask: Tensor | None, soft: bool) -> Tensor:
        return whole_matrices(self.quantizer, images, mask, self.options, soft)

    def _whole_maps(self, images: Tensor, mask: Tensor | None, soft: bool) -> Tensor:
        job, matrices = job_for(self.options, soft), self._matrices(images, mask, soft)
        statistics = portable.matrix_statistics(rearrange(matrices, "n p offset i j -> (n p offset) i j"), job.request)
        statistics = rearrange(
            statistics, "(n p offset) s -> n p offset s", p=matrices.shape[1], offset=matrices.shape[2]
        )
        return join_maps(job.stacked_features(statistics))[..., *[None] * self.dimensions]

    def _level_maps(self, job: Job, backend: str, levels: Tensor) -> Tensor:
        """Return the maps (N, planes, offsets, features, …) of the windows that fit padded levels."""
        precise = levels.double() if backend != "torch" and any(job.precise) else levels
        first, second, planes = plane_pairs(precise, self.options)
        statistics = window_statistics(first, second, self.options, job.keys, job.request, backend)
        statistics = rearrange(statistics, "(n plane) ... -> n plane ...", plane=planes)
        return job.stacked_features(statistics).to(levels.dtype)

    def _window_maps(self, images: Tensor, mask: Tensor | None, soft: bool) -> Tensor:
        options, job, backend = self.options, job_for(self.options, soft), choose_backend(self.options, images)
        learning, compute = soft and self.quantizer.tracks_gradient(images), partial(self._level_maps, job, backend)
        eager = not (torch.compiler.is_compiling() or under_transform() or images.is_meta)
        # Fake tensors have no memory, a trace must see operators, and a user's formula may hold parameters.
        plain = eager and type(images) is Tensor and len(images) > 0 and not torch.jit.is_tracing()
        direct = plain and backend == "numba" and not job.has_users_formula

        def write(images: Tensor, mask: Tensor | None, padding: tuple[int, ...], out: Tensor) -> None:
            if direct:
                write_maps(self.quantizer, job, images, mask, padding, out)
            else:
                out.copy_(compute(pad_levels(self.quantizer(images, mask, soft), padding)))

        # A picture's statistics fit in memory, so its blocks serve only a CPU's cache. A volume's may not fit.
        if eager and (self.dimensions == 3 or (images.is_cpu and not learning)):
            sides = block_sides(options, images, len(job.request.statistics))
            settings, large = (sides, options, plane_count(options, images.shape[1])), not fits_one_block(images, sides)
            if not learning and (large or direct):
                return join_maps(in_blocks(write, images, mask, *settings))
            if large:
                return join_maps(Recomputed.apply(compute, self.quantizer(images, mask, soft), mask, *settings))
        if direct:
            return maps_with_gradient(self.quantizer, job, images, mask, whole_padding(options))
        return join_maps(compute(pad_levels(self.quantizer(images, mask, soft), whole_padding(options))))


class GLCM3d(GLCM):
    """``GLCM`` for volumes: the texture of a box around every voxel.

    It has ``GLCM``'s options, of which two differ.

    Examples:
        >>> GLCM3d(window=5, features=["contrast", "entropy"])(torch.rand(2, 1, 6, 10, 12)).shape
        torch.Size([2, 2, 6, 10, 12])

    Args:
        window: an odd side, or three as (slices, rows, columns), of which some may be 1 (7).
        offsets: (slices, rows, columns) from a voxel to its partner. Left out, they are those of the 13
            directions that fit the window, and ``average_offsets`` is on unless it is given.

    Shape:
        (N, C, D, H, W), with an optional boolean mask (N, 1, D, H, W), to (N, maps, D, H, W). A stride
        applies to all three axes.
    """

    dimensions = 3
