"""timm encoders: making one, loading its weights, and finding out by trial what input it takes."""

import difflib
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from glcmnet.console import UserError
from glcmnet.models.probing import watching
from glcmnet.models.widen import first_convolution, widen_convolution


@dataclass(frozen=True)
class Pyramid:
    """How to get channels-first features, finest first, from an encoder."""

    multiple: int
    """Each side of its input must be a multiple of this,"""
    smallest: int
    """and at least this."""
    channels_last: bool
    in_pieces: bool = False
    """It takes one size only, ``multiple``, so a larger image goes through as a batch of such squares."""

    def __call__(self, encoder: nn.Module, images: Tensor) -> list[Tensor]:
        if self.in_pieces:
            grid = {"down": images.shape[2] // self.multiple, "across": images.shape[3] // self.multiple}
            images = rearrange(images, "n c (down h) (across w) -> (n down across) c h w", **grid)
        features = list(encoder(images))
        if self.channels_last:
            features = [rearrange(feature, "n h w c -> n c h w") for feature in features]
        if self.in_pieces:
            features = [rearrange(own, "(n down across) c h w -> n c (down h) (across w)", **grid) for own in features]
        return features


class Encoder:
    """A timm ``module`` that gives its first ``stages`` feature maps, or as many as it has, and its ``pyramid``."""

    def __init__(self, name: str, pretrained: bool | str | Path, in_channels: int, stages: int) -> None:
        self.name, self.in_channels = name, min(in_channels, 3)
        self.module = _create(name, pretrained, self.in_channels, stages)
        self.pyramid = self._find_pyramid()
        with watching(self.module, nn.Conv2d) as calls:
            image = torch.zeros(1, self.in_channels, self.pyramid.smallest, self.pyramid.smallest)
            self.module(image)
        self.stems = list(dict.fromkeys(call.name for call in calls if call.input is image))
        """The convolutions that read the image."""
        self.channels: list[int] = self.module.feature_info.channels()
        if in_channels > 3:  # timm would repeat and rescale the RGB filters
            self.widen(in_channels - 3, random=not pretrained)

    def widen(self, extra: int, random: bool) -> None:
        """Take ``extra`` more channels after the present ones, whose filters stay as they are."""
        self.stems = self.stems or [first_convolution(self.module)[0]]
        for stem in self.stems:
            widen_convolution(self.module, stem, extra, random)
        self.in_channels += extra
        if self._failure(self.pyramid, [(self.pyramid.smallest,) * 2]):
            raise UserError(
                f"encoder {self.name!r} does not start with a convolution, so it takes neither texture maps "
                "nor more than three bands: choose another, such as 'resnet18'"
            )

    def _find_pyramid(self) -> Pyramid:
        settings, step = self.module.pretrained_cfg, max(self.module.feature_info.reduction())
        free = Pyramid(step, step, getattr(self.module, "output_fmt", None) == "NHWC")
        # Unpadded convolutions and pooling use up a small image.
        for side in range(step, 7 * step, step):
            if not self._failure(free, [(side, side), (side + 2 * step, side + 4 * step)]):
                return replace(free, smallest=side)
        side = settings["input_size"][1]
        for in_pieces in (True,) if settings.get("fixed_input_size") else (False, True):
            own = Pyramid(side, side, free.channels_last, in_pieces)
            if not (failure := self._failure(own, [(side, side if in_pieces else 2 * side)])):
                return own
        raise UserError(f"encoder {self.name!r} gives no usable feature maps ({failure}): try 'resnet18'")

    def _failure(self, pyramid: Pyramid, sizes: Iterable[tuple[int, int]]) -> str | None:
        """Return what goes wrong on images of these sizes, if anything."""
        try:
            with watching(self.module, ()), warnings.catch_warnings(action="ignore"):
                for size in sizes:
                    features = pyramid(self.module, torch.zeros(1, self.in_channels, *size))
                    found = [feature.shape[1] if feature.ndim == 4 else None for feature in features]
                    if found != self.module.feature_info.channels():
                        return "they have other shapes than it declares"
        except (RuntimeError, AssertionError, ValueError, IndexError) as error:
            return _first_line(error)
        return None


def _create(name: str, pretrained: bool | str | Path, in_channels: int, stages: int) -> Any:
    import timm  # it takes seconds, which a run of another architecture need not wait

    if not timm.is_model(name):  # also keeps a loaded run from naming a hub repository
        nearest = difflib.get_close_matches(name, timm.list_models(), n=1, cutoff=0)
        raise UserError(f"timm has no encoder {name!r}. Did you mean {nearest[0]!r}?")
    options: dict[str, Any] = {"features_only": True, "in_chans": in_channels}
    if name.startswith(("swin_", "swinv2_")):  # their windows then follow the image
        options["strict_img_size"] = False
    options["out_indices"] = _stages_of(name, **options)[:stages]
    if pretrained and pretrained is not True:
        return _from_file(name, Path(pretrained), options)
    try:
        return timm.create_model(name, pretrained=bool(pretrained), **options)
    except Exception as error:  # the hub, its HTTP client and the file formats each have their own errors
        if not pretrained:
            raise
        raise UserError(
            f"could not get pretrained weights for {name!r} ({_first_line(error)}). Connect to the network, give a "
            "local file as model.weights, or set model.pretrained to false to start from random weights"
        ) from error


@cache
def _stages_of(name: str, **options: Any) -> Any:
    """Return timm's indices of an encoder's feature maps, having checked that they make a pyramid."""
    import timm

    try:
        with torch.device("meta"):
            outline: Any = timm.create_model(name, **options)
        indices, strides = outline.feature_info.out_indices, outline.feature_info.reduction()
    except (RuntimeError, AttributeError, AssertionError, TypeError, IndexError) as error:
        raise UserError(f"encoder {name!r} gives no feature maps ({_first_line(error)}): try 'resnet18'") from error
    if len(strides) < 2 or (len(set(strides)) < 2 and outline.pretrained_cfg.get("fixed_input_size")):
        raise UserError(
            f"encoder {name!r} has features of one scale only, and the decoder needs a pyramid: "
            "try 'swin_tiny_patch4_window7_224', 'pvt_v2_b0' or 'resnet18'"
        )
    return indices


def _from_file(name: str, file: Path, options: dict[str, Any]) -> Any:
    import timm

    fix = f"give a file of timm's weights for {name!r}, or start from an earlier run with model.init"
    if not file.is_file():
        raise UserError(f"the weights {file} are not a file: {fix}")
    try:
        with _Filled() as filled:
            encoder = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": str(file)}, **options)
    except Exception as error:
        misfit = "size mismatch" in str(error) or isinstance(error, KeyError)
        problem = f"do not fit {name!r}" if misfit else "cannot be read as plain tensors"
        raise UserError(f"the weights in {file} {problem}: {fix}") from None  # torch's own advice would run its code
    # timm passes over whatever a file lacks, which would leave those weights random.
    weights = dict(encoder.named_parameters())
    if missing := [key for key, weight in weights.items() if weight.data_ptr() not in filled.addresses]:
        share = f"{len(weights) - len(missing)} of the {len(weights)} tensors of {name!r}"
        raise UserError(f"the weights in {file} fit only {share}, and lack {missing[0]}: {fix}")
    return encoder


class _Filled(TorchFunctionMode):
    """Records which tensors are copied into, which is how weights are loaded whatever their names in the file."""

    def __init__(self) -> None:
        super().__init__()
        self.addresses: set[int] = set()

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is Tensor.copy_:
            self.addresses.add(args[0].data_ptr())
        return func(*args, **kwargs or {})


def _first_line(error: Exception) -> str:
    line = str(error).partition("\n")[0]
    return line if line and "weights_only" not in line.lower().replace(" ", "_") else type(error).__name__
