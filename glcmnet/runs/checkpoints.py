"""Checkpoints hold tensors and plain values only, so loading one runs no code."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from glcmnet.console import UserError
from glcmnet.io.files import atomic_write
from glcmnet.layer.features import is_built_in
from glcmnet.layer.module import GLCM
from glcmnet.layer.user_features import fingerprint
from glcmnet.runs.config.reading import check_format
from glcmnet.runs.config.schema import FORMAT_VERSION


def own_features(model: nn.Module) -> dict[str, str]:
    """Return a digest of the definition of each feature that the user has registered and the model uses."""
    layers = [module.options for module in model.modules() if isinstance(module, GLCM)]
    return {name: fingerprint(name, own.levels) for own in layers for name in own.features if not is_built_in(name)}


def save_checkpoint(path: Path, model: nn.Module, channels: int, depths: list[str] | None, **more: Any) -> None:
    """Write a model's weights, with the channels and bit depths of the images that it was trained on."""
    content = {"format_version": FORMAT_VERSION, "model": model.state_dict(), "features": own_features(model)}
    with atomic_write(path) as partial:
        torch.save(content | {"channels": channels, "depths": depths} | more, partial)


def load_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path} is missing: finish the run with `glcmnet train --resume`, or copy the whole folder")
    try:
        content: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        version = content["format_version"]
    except Exception as error:  # a damaged file fails in many ways
        raise UserError(f"{path} is damaged, or is not a checkpoint of plain values: copy it again") from error
    check_format(version, path)
    return {"depths": None, "features": {}} | content  # format 1 had neither


def restore_weights(model: nn.Module, checkpoint: dict[str, Any], path: Path) -> None:
    if changed := [name for name, digest in own_features(model).items() if checkpoint["features"].get(name) != digest]:
        raise UserError(f"{path} was trained with another definition of {changed[0]!r}: register the one that it had")
    try:
        model.load_state_dict(checkpoint["model"])
    except (RuntimeError, ValueError) as error:
        raise UserError(
            f"{path} does not fit the run's model: restore the run's own config and architecture"
        ) from error
