"""Saving a model that was trained elsewhere as a run."""

from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glcmnet.console import UserError
from glcmnet.data.split import describe_split
from glcmnet.io.files import write_json
from glcmnet.models.network import GLCMNet
from glcmnet.models.segmentation import SegmentationModel
from glcmnet.runs.checkpoints import save_checkpoint
from glcmnet.runs.config.loading import make_config
from glcmnet.runs.config.reading import Settings
from glcmnet.runs.config.schema import FORMAT_VERSION, Glcm, Model, Train
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.summary import machine

if TYPE_CHECKING:
    from glcmnet.training.task import SegmentationTask


def save_run(
    task: "SegmentationTask",
    path: str | PathLike[str],
    *,
    data: Mapping[str, Any] | None = None,
    arguments: Mapping[str, Any] | None = None,
    channels: int | None = None,
    overwrite: bool = False,
) -> Path:
    """Save a task's present weights as a run, for ``load_run``, ``predict``, ``evaluate`` and ``export``.

    The run gives its model floats in 0..1. A ``GLCMNet`` loads by itself. Any other module must be
    named again on loading, and is built with ``arguments``.

    Args:
        task: a ``SegmentationTask``.
        path: the run folder to write.
        data: ``data`` keys of a config, such as ``value_range``, or ``classes`` with their mask values.
            They are taken from the Trainer's ``SegmentationData``, if that read a folder.
        arguments: the keyword arguments that build a module of your own.
        channels: of the images, for a module of your own that has seen no batch.
        overwrite: replace a run that is there.
    """
    model, folder, trainer = task.model, RunFolder(Path(path)), task._trainer
    channels = model.front.in_channels if isinstance(model, SegmentationModel) else channels or task.channels
    if channels is None:
        raise UserError("save_run cannot tell how many channels the model takes: pass channels=")
    module = getattr(trainer, "datamodule", None)
    dataset, network = getattr(module, "dataset", None), model.description() if type(model) is GLCMNet else None
    known = dataset.options.model_dump() if dataset else {"classes": {name: k for k, name in enumerate(task.classes)}}
    settings = {
        "out": folder.path,
        "data": known | dict(data or {}),
        "augment": module.augment.model_dump() if module and dataset else {"enabled": False},
        "train": {
            name: value for name, value in task.hparams.items() if name in Train.model_fields and value is not None
        },
    }
    kind = type(model)
    own = {"model": {"architecture": f"{kind.__module__}.{kind.__qualname__}", "arguments": dict(arguments or {})}}
    config = make_config(
        settings, _settings_of(network) if network else own | {"glcm": {"source": "none"}}, source="save_run"
    )
    if len(config.data.classes or ()) != len(task.classes) or config.data.value_range == "auto":
        raise UserError(f"save_run's data needs {len(task.classes)} classes, and numbers as its value_range")
    if trainer and not trainer.is_global_zero:
        return folder.path

    if not overwrite:
        folder.refuse_existing("choose another path, or pass overwrite=True")
    outputs = folder.outputs(overwrite)
    split = describe_split(dataset.split if dataset else {"train": [], "val": [], "test": []})
    with folder.locked():
        folder.start(config, split, outputs, fresh=True)
        save_checkpoint(folder.best, model, channels, dataset.depths if dataset else None, network=network)
        write_json(folder.metrics_file, {"format_version": FORMAT_VERSION, **machine(task.device)})
    return folder.path


def _settings_of(network: dict[str, Any]) -> Settings:
    """Return a network's settings as far as a config can say them. The checkpoint's own description is what loads."""
    model = {name: value for name, value in network.items() if name in Model.model_fields}
    glcm = {name: network[name] for name in ("stages", "stage_options") if network[name]}
    if not (layers := network["glcm"]):
        return {"model": model, "glcm": glcm | {"source": "none"}}
    first = {name: value for name, value in layers[0].items() if name in Glcm.model_fields}
    with suppress(ValueError):
        glcm = Glcm.model_validate(glcm | first | {"window": [layer["window"] for layer in layers]}).model_dump()
    return {"model": model, "glcm": glcm}
