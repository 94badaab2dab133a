"""From a config to a model."""

import inspect
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from glcmnet.console import UserError
from glcmnet.layer.module import GLCM
from glcmnet.models.bank import build_bank
from glcmnet.models.baselines import BASELINES, build_baseline
from glcmnet.models.network import GLCMNet, SegmentationModel
from glcmnet.models.texture import IMAGENET_MEAN, IMAGENET_STD, Front, TextureMaps, per_channel
from glcmnet.runs.config.schema import Config, Layer


def import_named(name: str, option: str) -> Any:
    """Return ``module.Class``, looking in the working folder too, as ``python -m`` would."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"{option}: cannot import {name!r} ({error}): write it as module.Class") from error


def build_layers(settings: Layer, channels: int) -> list[GLCM]:
    try:
        return build_bank(settings.keywords(channels), settings.window, settings.distances)
    except ValueError as error:
        raise UserError(str(error)) from error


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
    settings, glcm, classes = config.model, config.glcm, len(config.data.classes or ())
    layers = None if glcm.source == "none" else build_layers(glcm, channels)
    precomputed = glcm.source == "precomputed"
    if settings.architecture == "glcmnet":
        options = settings.model_dump(exclude={"architecture", "arguments", "weights", "init"})
        options["pretrained"] = settings.pretrained and (settings.weights or True)
        options |= {"stages": glcm.stages, "stage_options": glcm.stage_options}
        return GLCMNet(classes, layers, in_channels=channels, precomputed=precomputed, **options)

    texture = TextureMaps(layers, channels, settings.compress_maps) if layers else None
    if settings.architecture in BASELINES:
        return build_baseline(settings.architecture, classes, channels, texture, precomputed, settings.arguments)
    front = Front(texture, per_channel(IMAGENET_MEAN, channels), per_channel(IMAGENET_STD, channels), precomputed)
    make = own or import_named(settings.architecture, "model.architecture")
    arguments = {"num_classes": classes, "in_channels": front.out_channels, **settings.arguments}
    try:
        inspect.signature(make).bind(**arguments)
    except TypeError as error:
        raise ValueError(f"{settings.architecture} must take {', '.join(arguments)} as keywords: {error}") from error
    return SegmentationModel(front, make(**arguments))
