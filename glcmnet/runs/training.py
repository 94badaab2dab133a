"""One run, from a config to its scores."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from glcmnet.console import UserError, note
from glcmnet.data.split import describe_split
from glcmnet.io.files import write_csv, write_json
from glcmnet.io.outputs import Outputs
from glcmnet.models.segmentation import SegmentationModel
from glcmnet.models.transfer import start_from
from glcmnet.runs.building import build_model
from glcmnet.runs.checkpoints import load_checkpoint, restore_weights
from glcmnet.runs.config.loading import merged
from glcmnet.runs.config.schema import FORMAT_VERSION, Config
from glcmnet.runs.evaluate import sample_overlays, score_examples
from glcmnet.runs.fitting import Fitting
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.planning import RunPlan, plan_run
from glcmnet.runs.resuming import changed_settings, check_same_run, compose_config
from glcmnet.runs.segmenter import Segmenter, load_run

if TYPE_CHECKING:
    from lightning import Callback

    from glcmnet.runs.stepping import Stepping

_ADVICE = "choose another --out, or replace it with --overwrite"
_WHAT_MAPS_MEAN = {"levels", "window", "distances", "offsets", "features", "planes", "average_offsets", "value_range"}


def train(
    config: str | PathLike[str] | Mapping[str, Any] | Config | None = None,
    *,
    callbacks: Sequence["Callback"] = (),
    resume: bool = False,
    overwrite: bool = False,
    **sections: Any,
) -> Segmenter:
    """Do what ``glcmnet train`` does, and return the loaded run.

    ``train(data={"root": "data/mine"}, glcm={"source": "none"}, out="runs/plain")`` is a whole call.

    Args:
        config: a YAML file, or its content.
        callbacks: further Lightning callbacks, such as ``EarlyStopping("val_mean_iou", mode="max")``.
        resume: continue the run at ``out``, or start it.
        overwrite: replace the run at ``out``.
        **sections: keys and sections of a config. They win over ``config``.

    Returns:
        The run with its best checkpoint, as ``load_run`` gives it.
    """
    if resume and overwrite:
        raise UserError("resume continues a run and overwrite replaces it: choose one")
    file = Path(config) if isinstance(config, str | PathLike) else None
    content = config.given() if isinstance(config, Config) else config if isinstance(config, Mapping) else {}
    composed = compose_config(file, merged(content, sections), resume, overwrite)
    folder = RunFolder.of(composed)
    metrics = run_training(composed, resume, overwrite, callbacks=callbacks, config_file=file)
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        torch.distributed.barrier()  # the first rank writes what the others load
    device = "cpu" if metrics and metrics["hardware"]["device"] == "cpu" else None
    return load_run(folder.path, device, composed.model.architecture)


def run_training(
    job: Config | RunPlan,
    resume: bool = False,
    overwrite: bool = False,
    test: bool = True,
    callbacks: Sequence["Callback"] = (),
    config_file: Path | None = None,
) -> dict[str, Any] | None:
    """Train, write the run folder and return its metrics; None on ranks other than the first.

    ``resume`` continues the run there, or starts one. With ``test=False`` the test images stay unscored.
    """
    config = job if isinstance(job, Config) else job.config
    folder = RunFolder.of(config)
    method = _method(config, folder, callbacks)
    if method.leads and not (resume or overwrite):
        folder.refuse_existing(_ADVICE)
    continues = resume and folder.started and folder.config_file.exists()
    earlier = RunFolder(config.model.init) if config.model.init and not continues else None
    if earlier and earlier.path.resolve() == folder.path.resolve():
        raise UserError(f"model.init is the run that would be replaced, {folder.path}: choose another --out")
    if isinstance(job, Config):
        job = plan_run(config.model_copy(update={"out": folder.path}), folder if continues else None)
    config, dataset = job.config, job.dataset
    if method.leads:
        job.announce()
        inputs = [config_file, config.model.weights, config.data.split, *dataset.inventory.paths]
        outputs = folder.outputs(overwrite, inputs)
        outputs.claim(*sample_overlays(dataset.split["test"] * test, folder.path).values())
        outputs.claim(*[folder.importances_file] * (config.model.architecture == "forest"))

    if continues:
        check_same_run(folder, config, dataset.split)
        if folder.finished and (config.is_fitted or not changed_settings(folder, config)):
            return folder.metrics() if method.leads else None
        if folder.finished and not folder.last.exists():
            raise UserError(f"{folder.last} is missing, so the run cannot grow: choose another --out")
    last = load_checkpoint(folder.last) if continues and folder.last.exists() else None
    model = _first_model(job, last, folder)
    method.prepare(job, model, last)
    if not method.leads:
        method.fit()
        return None
    with folder.locked():
        if not (resume or overwrite):  # again, as another process may have been quicker
            folder.refuse_existing(_ADVICE)
        folder.start(config, describe_split(dataset.split), outputs, fresh=last is None)
        metrics = method.fit() | {"seed": config.seed}
        return _finish(folder, job, method, metrics, outputs, test)


def _method(config: Config, folder: RunFolder, callbacks: Sequence["Callback"]) -> "Fitting | Stepping":
    if config.is_fitted and callbacks:
        raise UserError(f"{config.model.architecture} is fitted without Lightning: drop the callbacks")
    if config.is_fitted:
        return Fitting(folder)
    from glcmnet.runs.stepping import Stepping  # Lightning is slow to load

    return Stepping(config, folder, callbacks)


def _first_model(plan: RunPlan, last: dict[str, Any] | None, folder: RunFolder) -> SegmentationModel:
    config = plan.config.model_copy(deep=True)
    config.model.pretrained &= last is None and config.model.init is None
    torch.manual_seed(config.seed)
    model = build_model(config, plan.dataset.channels)
    if last:
        restore_weights(model, last, folder.last)
    elif config.model.init:
        earlier = RunFolder(config.model.init)
        before, checkpoint = earlier.config(), load_checkpoint(earlier.best)
        if checkpoint.get("network", {}) is None:
            raise UserError(
                f"model.init {earlier.path} holds a module of your own: train its load_run(...).model yourself"
            )
        same_classes = list(before.data.classes or ()) == list(config.data.classes or ())
        same_maps = before.glcm.model_dump(include=_WHAT_MAPS_MEAN) == config.glcm.model_dump(include=_WHAT_MAPS_MEAN)
        try:
            for advice in start_from(model, checkpoint["model"], same_classes, same_maps):
                note(advice)
        except ValueError as error:
            raise UserError(f"model.init {earlier.path}: {error}") from error
    return model


def _finish(
    folder: RunFolder, plan: RunPlan, method: "Fitting | Stepping", facts: dict[str, Any], outputs: Outputs, test: bool
) -> dict[str, Any]:
    metrics: dict[str, Any] = {"format_version": FORMAT_VERSION}
    architecture, examples = plan.config.model.architecture, plan.dataset.split["test"]
    if (test and examples) or architecture == "forest":
        run = load_run(folder.path, method.device, architecture)
    if test and examples:
        metrics["test"] = score_examples(run, examples, plan.dataset.reader, (folder.path, outputs))
    if architecture == "forest":
        metrics["importances"] = shares = run.network.importances()  # type: ignore[operator]
        with outputs.writing(folder.importances_file) as partial:
            write_csv(partial, [{"feature": name, "share": share} for name, share in shares.items()])
    if method.history:
        from glcmnet.plots.figures import curves, save_figure  # matplotlib is slow to load

        save_figure(curves({"run": [method.history]}), folder.curves_file, outputs)
    write_json(folder.metrics_file, metrics := metrics | facts)
    return metrics
