"""Lightning's trainer, set up from a config."""

import inspect
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lightning
from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.plugins.environments import SLURMEnvironment
from lightning.pytorch.plugins.io import TorchCheckpointIO

from glcmnet.console import UserError
from glcmnet.inference.precision import resolve_precision
from glcmnet.runs.config.schema import Train, names_code
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.importing import import_named


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Hide Lightning's advice about choices that a run makes on purpose."""
    loggers = {own: own.level for own in map(logging.getLogger, ("lightning.pytorch", "lightning.fabric"))}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=PossibleUserWarning)
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # torch's, about Lightning's own code
        try:
            for logger in loggers:
                logger.setLevel(logging.WARNING)
            yield
        finally:
            for logger, level in loggers.items():
                logger.setLevel(level)


def make_trainer(train: Train, folder: RunFolder, callbacks: Sequence[Callback] = (), **more: Any) -> Trainer:
    precision: Any = resolve_precision(train.precision, train.accelerator)
    # A requeued job continues from the run's own checkpoint, not from one that Lightning would write.
    plugins = [SLURMEnvironment(auto_requeue=False)] if SLURMEnvironment.detect() else []
    try:
        return Trainer(
            accelerator=train.accelerator,
            devices=train.devices,
            num_nodes=train.nodes,
            strategy=train.strategy,
            precision=precision,
            deterministic=train.deterministic or None,
            callbacks=list(callbacks),
            logger=_logger(train, folder) if callbacks else False,
            plugins=[*plugins, *more.pop("plugins", [])],
            default_root_dir=folder.path,
            num_sanity_val_steps=0,
            enable_progress_bar=False,
            enable_model_summary=False,
            **more,
        )
    except (MisconfigurationException, ValueError) as error:
        raise UserError(f"train.accelerator, devices, nodes or strategy: {error}") from error


def _logger(train: Train, folder: RunFolder) -> Any:
    if train.logger is None:
        return False
    name = train.logger if names_code(train.logger) else f"lightning.pytorch.loggers.{train.logger}"
    kind = import_named(name, "train.logger")
    place = {"save_dir": str(folder.path)} if "save_dir" in inspect.signature(kind).parameters else {}
    try:
        return kind(**place | train.logger_arguments)
    except (ImportError, TypeError) as error:
        raise UserError(f"train.logger {train.logger}: {error}") from error


class Resumption(TorchCheckpointIO):
    """Hands Lightning a run's ``last.pt``, of any format, as a checkpoint of its own."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def prepare(self, trainer: Trainer, last: dict[str, Any], lr: float, factor: float) -> None:
        """The next step takes ``factor`` times the full learning rate, ``lr``."""
        step, rounds, loop = last["history"][-1]["step"], len(last["history"]), trainer.fit_loop.state_dict()
        loop["epoch_progress"] = {
            part: dict.fromkeys(counts, rounds) for part, counts in loop["epoch_progress"].items()
        }
        loop["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"]["total"] = {
            "ready": step,
            "completed": step,
        }
        loop["epoch_loop.state_dict"]["_batches_that_stepped"] = step
        groups = [group | {"lr": group.get("initial_lr", lr) * factor} for group in last["optimizer"]["param_groups"]]
        self.content = {
            "pytorch-lightning_version": lightning.__version__,
            "state_dict": {f"model.{name}": weight for name, weight in last["model"].items()},
            "optimizer_states": [last["optimizer"] | {"param_groups": groups}],
            "lr_schedulers": [{"last_epoch": step, "lr_lambdas": []}],
            "loops": {"fit_loop": loop},
            "callbacks": last.get("callbacks", {}),
            type(trainer.precision_plugin).__qualname__: last["precision"],
        }

    def load_checkpoint(self, path: Any, *more: Any, **options: Any) -> dict[str, Any]:
        return self.content if Path(path) == self.path else super().load_checkpoint(path, *more, **options)
