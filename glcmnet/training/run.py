"""One run, from a config to its scores."""

import platform
import signal
import sys
from contextlib import nullcontext
from importlib.metadata import version
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException

import glcmnet
from glcmnet.config.loading import dump_config
from glcmnet.config.schema import FORMAT_VERSION, TRADITIONAL, Config
from glcmnet.console import UserError, note, require_extra
from glcmnet.data.prepare import Prepared, prepare
from glcmnet.io.files import write_json, write_text
from glcmnet.models.factory import build_model
from glcmnet.runs.checkpoints import load_checkpoint
from glcmnet.runs.evaluate import score_items
from glcmnet.runs.figures import curves, save_figure
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.segmenter import load_run
from glcmnet.training.callbacks import Recorder, Reporter, best_row
from glcmnet.training.datamodule import SegmentationData
from glcmnet.training.fitting import fit_traditional
from glcmnet.training.module import SegmentationTask
from glcmnet.training.resume import check_same_run, describe_split
from glcmnet.training.schedule import Schedule
from glcmnet.training.trainer import make_trainer


def train(
    job: Config | Prepared, resume: bool = False, overwrite: bool = False, test: bool = True
) -> dict[str, Any] | None:
    """Train, write the run folder and return its metrics; None on ranks other than the first.

    ``resume`` continues the run there, or starts one. With ``test=False`` the test images stay unscored.
    """
    config = job if isinstance(job, Config) else job.config
    if one_pass := config.model.architecture in TRADITIONAL:
        require_extra("baselines", "sklearn")
    folder = RunFolder.of(config)
    trainer = make_trainer(config.train, folder)
    leads = trainer.is_global_zero
    if leads:
        folder.check_free(resume, overwrite)
    prepared = job if isinstance(job, Prepared) else prepare(config.model_copy(update={"out": folder.path}))
    prepared.survey.refuse_problems()
    config = prepared.config
    for advice in prepared.notes if leads else []:
        note(advice)

    with folder.locked() if leads else nullcontext():
        resumed = None
        if resume and folder.started and folder.config_file.exists():
            check_same_run(folder, config, prepared.split)
            resumed = load_checkpoint(folder.last) if folder.last.exists() else None
        data = SegmentationData(prepared)
        length = config.train.model_copy(update={"steps": 1}) if one_pass else config.train
        schedule = Schedule.of(length, len(data.training_samples), trainer.world_size)
        done = resumed["history"][-1]["step"] if resumed else 0
        if resume and folder.finished and (not resumed or done == schedule.steps):
            if folder.metrics()["steps"] != schedule.steps:
                raise UserError(f"{folder.last} is missing, so the run cannot grow: choose another --out")
            return folder.metrics() if leads else None
        if done > schedule.steps:
            raise UserError(f"{folder.path} has already taken {done} steps: raise train.epochs or train.steps")

        task = SegmentationTask(_first_model(prepared, resumed), config, schedule, data.training_samples.halo)
        if leads:
            _start(folder, prepared, fresh=resumed is None)
        if not one_pass:
            _fit(trainer, task, data, Recorder(task, folder, resumed))
        elif leads:
            fit_traditional(task, data, folder)
        return _finish(folder, prepared, trainer, task, data, test) if leads else None


def _first_model(prepared: Prepared, resumed: dict[str, Any] | None) -> Any:
    config = prepared.config.model_copy(deep=True)
    config.model.pretrained &= resumed is None
    torch.manual_seed(config.seed)
    return build_model(config, prepared.survey.channels)


def _start(folder: RunFolder, prepared: Prepared, fresh: bool) -> None:
    if fresh:
        folder.clear()
    folder.metrics_file.unlink(missing_ok=True)
    write_json(folder.split_file, {"format_version": FORMAT_VERSION, **describe_split(prepared.split)})
    write_text(folder.config_file, dump_config(prepared.config))


def _fit(trainer: Trainer, task: SegmentationTask, data: SegmentationData, recorder: Recorder) -> None:
    data.next_round = task.next_round
    trainer.callbacks += [recorder, Reporter(task)] if trainer.is_global_zero else [recorder]  # type: ignore[attr-defined]
    trainer.fit_loop.max_epochs = task.schedule.rounds_from(task.step)
    trainer.limit_val_batches = 1.0 if len(data.validation_samples) else 0
    for logger in trainer.loggers:
        logger.log_hyperparams(task.config.model_dump(mode="json"))
    try:
        trainer.fit(task, data)
    except SIGTERMException:  # whose exit status of 0 would tell a script that the run had finished
        note(f"stopped before the end: --resume continues {recorder.folder.path}")
        sys.exit(128 + signal.SIGTERM)


def _finish(
    folder: RunFolder,
    prepared: Prepared,
    trainer: Trainer,
    task: SegmentationTask,
    data: SegmentationData,
    test: bool,
) -> dict[str, Any]:
    config, split, device = prepared.config, prepared.split, trainer.strategy.root_device
    segmenter = load_run(folder.path, device, config.model.architecture)
    best = best_row(task.history)
    metrics: dict[str, Any] = {"format_version": FORMAT_VERSION}
    if test and split["test"]:
        metrics["test"] = score_items(segmenter, split["test"], folder.path)
    if "val_mean_iou" in best:
        metrics["val"] = {name.removeprefix("val_"): value for name, value in best.items() if name.startswith("val_")}
    stored = [data.store.path("maps", item) for item in split["train"] + split["val"] if data.store.compute_maps]
    metrics |= {
        "best_step": best["step"],
        "steps": task.step,
        "seconds": task.history[-1]["seconds"],
        "stored_map_bytes": sum(path.stat().st_size for path in stored if path.exists()),
        "seed": config.seed,
        "precision": trainer.precision,
        "hardware": {
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "cpu": f"{torch.cpu.get_capabilities().get('cpu_name')} ({torch.backends.cpu.get_cpu_capability()})",
            "threads": torch.get_num_threads(),
            "processes": trainer.world_size,
        },
        "versions": {"glcmnet": glcmnet.__version__, "python": platform.python_version()}
        | {name: version(name) for name in ("torch", "timm", "lightning", "numba", "numpy")},
    }
    save_figure(curves({"run": [task.history]}), folder.path / "curves.png")
    write_json(folder.metrics_file, metrics)
    return metrics
