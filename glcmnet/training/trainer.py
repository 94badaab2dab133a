"""Lightning's trainer, set up from a config."""

import inspect
import logging
import warnings
from typing import Any

from lightning import Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.plugins.environments import SLURMEnvironment

from glcmnet.config.schema import Train, names_code
from glcmnet.console import UserError
from glcmnet.models.factory import import_named
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.precision import resolve_precision


def make_trainer(train: Train, folder: RunFolder) -> Trainer:
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    logging.getLogger("lightning.fabric").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)  # advice about choices made here on purpose
    warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
    precision: Any = resolve_precision(train.precision, train.accelerator)
    try:
        return Trainer(
            accelerator=train.accelerator,
            devices=train.devices,
            num_nodes=train.nodes,
            strategy=train.strategy,
            precision=precision,
            deterministic=train.deterministic or None,
            logger=_logger(train, folder),
            # A requeued job continues from the run's own checkpoint, not from one that Lightning would write.
            plugins=[SLURMEnvironment(auto_requeue=False)] if SLURMEnvironment.detect() else None,
            default_root_dir=folder.path,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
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
