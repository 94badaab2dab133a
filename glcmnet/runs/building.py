"""From a config to a model."""

from collections.abc import Callable
from typing import Any

from glcmnet.console import UserError
from glcmnet.layer.module import GLCM
from glcmnet.models.bank import build_bank
from glcmnet.models.baselines import BASELINES, build_baseline
from glcmnet.models.network import GLCMNet
from glcmnet.models.segmentation import SegmentationModel, make_body
from glcmnet.models.texture import IMAGENET_MEAN, IMAGENET_STD, Front, TextureMaps, per_channel
from glcmnet.runs.config.schema import Config, Layer
from glcmnet.runs.importing import import_named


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
        options |= {"stages": glcm.stages, "stage_options": glcm.stage_options or None}
        return GLCMNet(classes, layers, in_channels=channels, precomputed=precomputed, **options)

    gain = settings.map_gain or (1.0 if settings.architecture in BASELINES else None)  # they scale their own input
    texture = TextureMaps(layers, channels, settings.compress_maps, gain) if layers else None
    if settings.architecture in BASELINES:
        return build_baseline(settings.architecture, classes, channels, texture, precomputed, settings.arguments)
    front = Front(texture, per_channel(IMAGENET_MEAN, channels), per_channel(IMAGENET_STD, channels), precomputed)
    make = own or import_named(settings.architecture, "model.architecture")
    arguments = {"num_classes": classes, "in_channels": front.out_channels, **settings.arguments}
    return SegmentationModel(front, make_body(settings.architecture, make, **arguments))
