"""From a config to a model."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from glcmnet.config.schema import TRADITIONAL, Config, Layer, names_code
from glcmnet.console import UserError
from glcmnet.layer.module import GLCM
from glcmnet.models.network import GLCMNet, SegmentationModel
from glcmnet.models.patchnet import patchnet
from glcmnet.models.texture import IMAGENET_MEAN, IMAGENET_STD, Front, TextureMaps, per_channel
from glcmnet.models.traditional import load_method


def import_named(name: str, option: str) -> Any:
    """Return ``module.Class``, looking in the working folder too, as ``python -m`` would."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"{option}: cannot import {name!r} ({error}): write it as module.Class") from error


def build_layers(settings: Layer, channels: int) -> list[GLCM]:
    return [GLCM(**keywords) for keywords in settings.keywords(channels)]


def build_model(config: Config, channels: int, own: Callable[..., Any] | None = None) -> SegmentationModel:
    """Return the model of a config whose classes are known. ``own`` stands in for a named architecture."""
    try:
        model = _build(config, channels, own)
    except ValueError as error:
        raise UserError(str(error)) from error
    if config.glcm.shuffle and (texture := model.front.texture):
        texture.shuffled = range(len(texture.names))
    return model


def _build(config: Config, channels: int, own: Callable[..., Any] | None) -> SegmentationModel:
    settings, classes = config.model, len(config.data.classes or ())
    layers = None if config.glcm.source == "none" else build_layers(config.glcm, channels)
    precomputed = config.glcm.source == "precomputed"
    if settings.architecture == "glcmnet":
        options = settings.model_dump(exclude={"architecture", "arguments", "weights"})
        options["pretrained"] = settings.pretrained and (settings.weights or True)
        return GLCMNet(classes, layers, in_channels=channels, precomputed=precomputed, **options)

    make: Callable[..., Any]
    multiple = 32
    if settings.architecture in TRADITIONAL:
        make, multiple, mean, std = load_method(settings.architecture), 1, [0.0] * channels, [1.0] * channels
    elif names_code(settings.architecture):
        make = own or import_named(settings.architecture, "model.architecture")
        mean, std = per_channel(IMAGENET_MEAN, channels), per_channel(IMAGENET_STD, channels)
    else:
        make, mean, std = patchnet, [0.5] * channels, [1 / 255] * channels  # 0–255, centred
    front = Front(TextureMaps(layers, channels, settings.compress_maps) if layers else None, mean, std, precomputed)
    arguments = {"num_classes": classes, "in_channels": front.out_channels, **settings.arguments}
    try:
        inspect.signature(make).bind(**arguments)
    except TypeError as error:
        raise ValueError(f"{settings.architecture} must take {', '.join(arguments)} as keywords: {error}") from error
    return SegmentationModel(front, make(**arguments), multiple)
