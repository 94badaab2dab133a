"""Checkpoints hold tensors and plain values only, so loading one runs no code."""

from pathlib import Path
from typing import Any

import torch

from glcmnet.config.reading import check_format
from glcmnet.config.schema import FORMAT_VERSION
from glcmnet.console import UserError
from glcmnet.io.files import atomic_write
from glcmnet.models.network import SegmentationModel


def save_checkpoint(path: Path, model: SegmentationModel, **more: Any) -> None:
    content = {"format_version": FORMAT_VERSION, "model": model.state_dict(), "channels": model.front.in_channels}
    with atomic_write(path) as partial:
        torch.save(content | more, partial)


def load_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path} is missing: finish the run with `glcmnet train --resume`, or copy the whole folder")
    try:
        content: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        version = content["format_version"]
    except Exception as error:  # a damaged file fails in many ways
        raise UserError(f"{path} is damaged, or is not a checkpoint of plain values: copy it again") from error
    check_format(version, path)
    return content
