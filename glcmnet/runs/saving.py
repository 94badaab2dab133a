"""Saving a model that was trained elsewhere as a run."""

from collections.abc import Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from glcmnet.console import UserError
from glcmnet.io.files import write_json
from glcmnet.models.network import GLCMNet
from glcmnet.models.segmentation import SegmentationModel
from glcmnet.runs.checkpoints import save_checkpoint
from glcmnet.runs.config.loading import make_config
from glcmnet.runs.config.reading import Settings
from glcmnet.runs.config.schema import FORMAT_VERSION, Glcm, Model, Train
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.summary import machine
from glcmnet.training.datamodule import SegmentationData
from glcmnet.training.task import SegmentationTask


def save_run(
    task: SegmentationTask,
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

    Examples:
        ```python
        save_run(task, "runs/mine", data={"classes": {"road": 0, "crack": 255}})
        labels = load_run("runs/mine").predict("road.jpg")
        ```

    Args:
        task: the trained task.
        path: the run folder to write.
        data: ``data`` keys of a config, such as ``value_range``, or ``classes`` with their mask values.
            If the task was trained on a ``SegmentationData`` of a folder, they are known already.
        arguments: the keyword arguments that build a module of your own.
        channels: the number of channels in an image, needed only for a module of your own that has seen no batch.
        overwrite: replace a run that is there.

    Returns:
        The run folder.
    """
    model, folder, trainer = task.model, RunFolder(Path(path)), task._trainer
    channels = model.front.in_channels if isinstance(model, SegmentationModel) else channels or task.channels
    if channels is None:
        raise UserError("save_run cannot tell how many channels the model takes: pass channels=")
    module, network = getattr(trainer, "datamodule", None), model.description() if type(model) is GLCMNet else None
    source = (module.state_dict() if isinstance(module, SegmentationData) else None) or task.data_state
    reading = source.get("data", {"classes": {name: label for label, name in enumerate(task.classes)}}) | dict(
        data or {}
    )
    settings = {
        "out": folder.path,
        "data": reading | {"classes": _in_order(reading["classes"], task.classes)},
        "augment": source.get("augment", {"enabled": False}),
        "train": {
            name: value for name, value in task.hparams.items() if name in Train.model_fields and value is not None
        },
    }
    kind = type(model)
    own = {"model": {"architecture": f"{kind.__module__}.{kind.__qualname__}", "arguments": dict(arguments or {})}}
    config = make_config(
        settings, _settings_of(network) if network else own | {"glcm": {"source": "none"}}, source="save_run"
    )
    if config.data.value_range == "auto":
        raise UserError("save_run needs the two numbers that the model was trained with as value_range, not auto")
    if trainer and not trainer.is_global_zero:
        return folder.path

    if not overwrite:
        folder.refuse_existing("choose another path, or pass overwrite=True")
    outputs = folder.outputs(overwrite)
    with folder.locked():
        folder.start(config, source.get("split", {"train": {}, "val": {}, "test": {}}), outputs, fresh=True)
        save_checkpoint(folder.best, model, channels, source.get("depths"), network=network)
        write_json(folder.metrics_file, {"format_version": FORMAT_VERSION, **machine(task.device)})
    return folder.path


def _in_order(classes: Mapping[str, Any] | None, names: list[str]) -> Mapping[str, Any]:
    """Return the classes in the order of the task's labels: by name, or as they come if they have other names."""
    if classes and classes.keys() == set(names):
        return {name: classes[name] for name in names}
    moved = [own for own, name in zip(classes or (), names, strict=False) if own in names and own != name]
    if not classes or len(classes) != len(names) or moved:
        raise UserError(f"save_run's classes must be the task's: {', '.join(names)}")
    return classes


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
