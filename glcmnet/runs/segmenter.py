"""A trained run, ready to label images."""

import inspect
from collections.abc import Callable
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from torch import nn

from glcmnet.arrays import Array
from glcmnet.console import UserError
from glcmnet.data.classes import ClassMap
from glcmnet.data.pictures import Picture
from glcmnet.data.ranges import Ends, depth_of, unit_range
from glcmnet.inference.predictor import Predictor, Symmetries
from glcmnet.io.images import Raster, array_raster, open_image
from glcmnet.layer.options import check_choice, parse_range
from glcmnet.models.network import GLCMNet
from glcmnet.models.segmentation import SegmentationModel
from glcmnet.models.texture import Front
from glcmnet.runs.building import build_model
from glcmnet.runs.checkpoints import load_checkpoint, restore_weights
from glcmnet.runs.config.schema import Config, Precision, names_code
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.importing import import_named

Image = str | PathLike[str] | Array
Architecture = str | Callable[..., Any] | None


class Segmenter:
    """A trained run, as ``load_run`` and ``train`` return it.

    Attributes:
        model: the torch module. It takes plain images, also for a ``precomputed`` run.
        classes: the names of the classes, in the order of their labels.
        config: the run's settings.
        path: the run folder.
    """

    def __init__(
        self,
        folder: RunFolder,
        model: nn.Module,
        config: Config,
        checkpoint: dict[str, Any],
        device: str | torch.device | None,
        precision: Precision,
    ) -> None:
        check_choice("precision", precision, get_args(Precision))
        self.device = torch.device(device or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        self.model = model.eval().to(self.device)
        self.folder, self.path, self.config, self.precision = folder, folder.path, config, precision
        self.channels: int = checkpoint["channels"]
        self.depths: list[str] | None = checkpoint["depths"]
        self._clips_floats = checkpoint["format_version"] == 1  # as its training did
        self.class_map = ClassMap(config.data.classes or {}, config.data.ignore)
        self.classes = self.class_map.names
        self._copy: tuple[object, Predictor] | None = None

    @property
    def metrics(self) -> dict[str, Any]:
        """What ``metrics.json`` holds."""
        return self.folder.metrics()

    @property
    def network(self) -> SegmentationModel:
        """The model, with a front that pads its input and blanks missing pixels if it has none of its own."""
        if isinstance(self.model, SegmentationModel):
            return self.model
        front = Front(None, [0.0] * self.channels, [1.0] * self.channels)
        return SegmentationModel(front.to(self.device), self.model).eval()

    def predictor(self) -> Predictor:
        """Return a fast copy of the model, which is made again whenever the model has been changed."""
        texture = self.network.front.texture
        state = [(id(value), value._version) for value in chain(self.model.parameters(), self.model.buffers())]
        hooks = [(*module._forward_pre_hooks, *module._forward_hooks) for module in self.model.modules()]
        now = state, hooks, texture and list(texture.shuffled), self.precision
        if self._copy is None or self._copy[0] != now:
            self._copy = now, Predictor(self.network, self.device, self.precision, self.config.data.resize)
        return self._copy[1]

    def symmetries(self, tta: bool) -> Symmetries:
        """Return the flips and turns that training used, or none."""
        augment = self.config.augment
        return Symmetries(augment.flip > 0, augment.quarter_turns) if tta and augment.enabled else Symmetries()

    def predict(self, image: Image | Picture, *, value_range: Ends | None = None, tta: bool = False) -> Array:
        """Label each pixel of an image of any size.

        Args:
            image: a file, or an array (H, W) or (H, W, C).
            value_range: the values that stand for 0 and 1, for an image of another bit depth than training's.
            tta: average over the flips and turns that training used.

        Returns:
            uint8 labels (H, W), which are indices into ``classes``, and 255 where the image has no data.
        """
        picture = self.read(image, value_range)
        return self.predictor().labels(picture, self.symmetries(tta))

    def probabilities(self, image: Image | Picture, *, value_range: Ends | None = None, tta: bool = False) -> Array:
        """Give each class's probability at each pixel. It takes the arguments of ``predict``.

        Returns:
            float32 (K, H, W) that sum to 1 over the K classes, and NaN where the image has no data.
        """
        picture = self.read(image, value_range)
        shares = np.empty((len(self.classes), *picture.shape), np.float32)
        for block in self.predictor().blocks(picture, self.symmetries(tta), probabilities=True):
            shares[:, *block.region] = block.probabilities
        return shares

    def read(self, image: Image | Picture, value_range: Ends | None = None) -> Picture:
        """Return an image as training read its own."""
        if isinstance(image, Picture):
            return image
        bands = self.config.data.bands
        if isinstance(image, str | PathLike):
            raster, name = open_image(Path(image), bands), str(image)
            if raster.flags_last_band_as_alpha and not bands and raster.shape[2] == self.channels + 1:
                raster = open_image(Path(image), list(range(self.channels)))
        else:
            raster, name = array_raster(np.asanyarray(image), bands), f"an array of shape {np.shape(image)}"
        ends = parse_range("value_range", value_range) or self._range_of(raster, name, image)
        return Picture.of(raster, ends, self.channels, name)

    def _range_of(self, raster: Raster, name: str, image: Image) -> Ends:
        trained: Any = self.config.data.value_range
        option = "--value_range LOW HIGH" if isinstance(image, str | PathLike) else "value_range=(low, high)"
        depth, is_float = depth_of(raster), raster.dtype.kind == "f"
        if self.depths is not None:
            # An array of floats in 0..1 is no other depth: it is what any standard depth becomes.
            fits = depth in self.depths or (is_float and not trained and not isinstance(image, str | PathLike))
        else:  # the run does not say, but its range may
            fits = not trained or depth != "8-bit" or 1 < trained[1] <= 256
        if not fits:
            raise UserError(
                f"{name} is {depth}, but the run was trained on {' and '.join(self.depths or ['other'])} images: "
                f"save it likewise, or give the values that stand for 0 and 1 with {option}"
            )
        return unit_range(raster, trained, name, f"give one with {option}", self._clips_floats)


def load_run(
    path: str | PathLike[str],
    device: str | torch.device | None = None,
    architecture: Architecture = None,
    precision: Precision = "32",
) -> Segmenter:
    """Load a run folder's best checkpoint. It downloads nothing and runs no code from the folder.

    For example, ``load_run("runs/cracks").predict("road.jpg")`` labels an image.

    Args:
        path: the run folder.
        device: where to run; an accelerator if there is one.
        architecture: for a run of your own model, its class or ``"module.Class"``. For a run that
            ``save_run`` wrote, it may also be the module itself, which then gets the saved weights.
        precision: of ``predict``, as in ``train.precision``. With bf16, a few labels may change.

    Returns:
        The run, whose ``predict`` labels images and whose ``model`` is the torch module.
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
    with torch.random.fork_rng(devices=[]):
        model = _untrained(config, checkpoint, own)
    restore_weights(model, checkpoint, folder.best)
    return Segmenter(folder, model, config, checkpoint, device, precision)


def _untrained(config: Config, checkpoint: dict[str, Any], own: Any) -> nn.Module:
    """Return the model that a checkpoint's weights go into. ``save_run`` says in ``network`` what it was given."""
    if isinstance(checkpoint.get("network"), dict):
        return GLCMNet.from_description(checkpoint["network"] | {"precomputed": False})
    if "network" in checkpoint and not isinstance(own, nn.Module):
        known = {"num_classes": len(config.data.classes or ()), "in_channels": checkpoint["channels"]}
        taken = {name: value for name, value in known.items() if name in inspect.signature(own).parameters}
        try:
            own = own(**taken | config.model.arguments)
        except TypeError as error:
            raise UserError(f"cannot build {config.model.architecture} ({error}): name a function that does") from error
    if "network" in checkpoint:
        model: nn.Module = own
        return model
    offline = config.model_copy(deep=True)
    offline.model.pretrained = False
    if offline.glcm.source == "precomputed":  # the same values, with nothing to store
        offline.glcm.source = "in_model"
    offline.glcm.backend = "auto"  # the run may come from another kind of machine
    return build_model(offline, checkpoint["channels"], own)
