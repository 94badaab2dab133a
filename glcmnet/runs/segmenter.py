"""A trained run, ready to label images."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch

from glcmnet.arrays import Array
from glcmnet.config.schema import Config, Precision, names_code
from glcmnet.console import UserError
from glcmnet.data.classes import ClassMap
from glcmnet.data.images import read_image
from glcmnet.data.pictures import Picture, resize_labels
from glcmnet.layer.options import check_choice
from glcmnet.models.factory import build_model, import_named
from glcmnet.models.network import SegmentationModel
from glcmnet.runs.checkpoints import load_checkpoint
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.precision import computing_in
from glcmnet.runs.tiles import label_in_tiles


class Segmenter:
    """A run's ``model``, its ``config`` and its ``classes``, in label order."""

    def __init__(
        self, model: SegmentationModel, config: Config, device: str | torch.device | None, precision: Precision
    ) -> None:
        check_choice("precision", precision, get_args(Precision))
        self.device = torch.device(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        self.model = model.eval().to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.config, self.precision = config, precision
        self.class_map = ClassMap(config.data.classes or {}, config.data.ignore)
        self.classes = self.class_map.names

    def read(self, image: str | Path | Array) -> Picture:
        """Return a file, or an array (H, W) or (H, W, C), as training read its images."""
        data, channels = self.config.data, self.model.front.in_channels
        if isinstance(image, str | Path):
            return Picture.of(read_image(Path(image), data.bands), data, channels, image)
        pixels = np.atleast_3d(np.asarray(image))
        return Picture.of(pixels[..., data.bands or slice(None)], data, channels, f"an array of shape {pixels.shape}")

    def predict(self, image: str | Path | Array | Picture, on_tile: Callable[[int, int], None] | None = None) -> Array:
        """Return uint8 labels (H, W): indices into ``classes``."""
        original = image if isinstance(image, Picture) else self.read(image)
        picture = original.resized(self.config.data.resize)
        with torch.inference_mode(), computing_in(self.precision, self.device):
            labels = label_in_tiles(
                lambda *region: self.model(picture[region][None].to(self.device))[0], picture.shape, on_tile
            )
        return resize_labels(labels.numpy(), original.shape)


def load_run(
    path: str | Path,
    device: str | torch.device | None = None,
    architecture: str | Callable[..., Any] | None = None,
    precision: Precision = "32",
) -> Segmenter:
    """Load a run folder's best checkpoint. It downloads nothing and runs no code from the folder.

    ``load_run("runs/cracks").predict("road.jpg")`` gives labels, and ``.model`` is the torch module. It
    takes plain images, also for a ``precomputed`` run.

    Args:
        path: the run folder.
        device: where to run; an accelerator if there is one.
        architecture: for a run of your own model, its class or ``"module.Class"``.
        precision: of ``predict``, as in ``train.precision``. With bf16, a few labels may change.
    """
    folder = RunFolder(Path(path))
    config = folder.config()
    if not names_code(config.model.architecture):
        architecture = None
    elif architecture is None:
        raise UserError(
            f"{folder.path} uses the model {config.model.architecture!r}, and loading a run imports nothing by itself: "
            "if you trust that code, name it with --architecture, or as load_run's architecture"
        )
    checkpoint = load_checkpoint(folder.best)
    own = import_named(architecture, "architecture") if isinstance(architecture, str) else architecture
    offline = config.model_copy(deep=True)
    offline.model.pretrained = False
    if offline.glcm.source == "precomputed":  # the same values, with nothing to store
        offline.glcm.source = "in_model"
    offline.glcm.backend = "auto"  # the run may come from another kind of machine
    with torch.random.fork_rng(devices=[]):
        model = build_model(offline, checkpoint["channels"], own)
    try:
        model.load_state_dict(checkpoint["model"])
    except RuntimeError as error:
        raise UserError(f"{folder.best} does not fit {folder.config_file}: restore the run's own config") from error
    return Segmenter(model, config, device, precision)
