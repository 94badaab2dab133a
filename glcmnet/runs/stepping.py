"""Training a network in steps, from the same task and data module that users get."""

import math
import signal
import sys
from collections.abc import Sequence
from typing import Any

from lightning import Callback
from lightning.pytorch.utilities.exceptions import SIGTERMException

from glcmnet.console import UserError, note
from glcmnet.data.sampling import make_cache, make_samples
from glcmnet.models.segmentation import SegmentationModel, check_batch
from glcmnet.runs.building import build_layers
from glcmnet.runs.callbacks import Recorder, Reseed, StepBar, StopAtNaN
from glcmnet.runs.checkpoints import load_checkpoint
from glcmnet.runs.config.schema import Config
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.planning import RunPlan
from glcmnet.runs.summary import History, best_row, machine
from glcmnet.runs.trainer import Resumption, make_trainer, quiet_lightning
from glcmnet.training.datamodule import SegmentationData
from glcmnet.training.optimizers import rate_factor
from glcmnet.training.task import SegmentationTask


class Stepping:
    """Checks all that it can when it is made, and writes nothing until ``fit``."""

    def __init__(self, config: Config, folder: RunFolder, callbacks: Sequence[Callback]) -> None:
        self.folder, self.callbacks = folder, callbacks
        with quiet_lightning():
            trainer = make_trainer(config.train, folder, enable_checkpointing=False)
        self.leads, self.processes, self.device = (
            trainer.is_global_zero,
            trainer.world_size,
            trainer.strategy.root_device,
        )

    def prepare(self, plan: RunPlan, model: SegmentationModel, last: dict[str, Any] | None) -> None:
        config, dataset, train = plan.config, plan.dataset, plan.config.train
        layers = {config.glcm.source: build_layers(config.glcm, dataset.channels)}
        self.cache = make_cache(dataset, layers.get("precomputed", ()))
        samples = make_samples(
            dataset, self.cache, config.augment, config.seed, layers.get("in_model", ()), config.glcm.stride
        )
        epoch = math.ceil(len(samples[0]) / (train.batch_size * self.processes))
        steps = train.steps or (train.epochs or 0) * epoch
        self.history: History = last["history"] if last else []
        self.done = self.history[-1]["step"] if last else 0
        if self.done > steps:
            raise UserError(
                f"{self.folder.path} has already taken {self.done} steps: raise train.epochs or train.steps"
            )
        try:
            check_batch(
                model,
                train.batch_size,
                32 if dataset.is_textures and config.data.sampling == "patch_pairs" else config.data.crop,
            )
        except ValueError as error:
            raise UserError(str(error)) from error

        self.plan, self.resumption = plan, Resumption(self.folder.last)
        self.data = SegmentationData(
            train=samples[0],
            val=samples[1],
            batch_size=train.batch_size,
            workers=train.workers,
            epoch_steps=train.validate_every or (math.ceil(train.steps / 10) if train.steps else epoch),
            steps=steps,
        )
        settings = train.model_dump(
            include={"loss", "lr", "encoder_share", "optimizer", "momentum", "weight_decay", "schedule"}
        )
        self.task = SegmentationTask(model, list(dataset.inventory.classes), **settings)
        recorder = Recorder(self.folder, self.history, dataset.channels, dataset.depths)
        callbacks = [Reseed(config.seed), StopAtNaN(), StepBar(), *self.callbacks, recorder]
        with quiet_lightning():
            limits = {"max_steps": steps, "limit_val_batches": 1.0 if dataset.has_validation else 0}
            self.trainer = make_trainer(train, self.folder, callbacks, plugins=[self.resumption] * bool(last), **limits)
        if last:
            self.resumption.prepare(self.trainer, last, train.lr, rate_factor(train.schedule, self.done, steps))

    def fit(self) -> dict[str, Any]:
        """Train, and return what the metrics say of that."""
        trainer = self.trainer
        for logger in trainer.loggers:
            logger.log_hyperparams(self.plan.config.model_dump(mode="json"))
        try:
            with quiet_lightning():
                if self.done < trainer.max_steps:
                    trainer.fit(self.task, self.data, ckpt_path=self.folder.last if self.done else None)
        except SystemExit as stop:  # Lightning's status after SIGTERM is 0, as if the run had finished
            note(f"stopped before the end: --resume continues {self.folder.path}")
            if isinstance(stop, SIGTERMException):
                sys.exit(128 + signal.SIGTERM)
            raise

        if self.leads and (not self.history or self.history[-1]["step"] == self.done):
            self.history = load_checkpoint(self.folder.last)["history"]  # spawned processes trained, as in a notebook
        best, split = best_row(self.history), self.plan.dataset.split
        validation = {name.removeprefix("val_"): value for name, value in best.items() if name.startswith("val_")}
        stored = [self.cache.path("maps", one) for one in split["train"] + split["val"] if self.cache.compute_maps]
        return ({"val": validation} if validation else {}) | {
            "best_step": best["step"],
            "steps": self.history[-1]["step"],
            "seconds": self.history[-1]["seconds"],
            "stored_map_bytes": sum(path.stat().st_size for path in stored if path.exists()),
            "precision": trainer.precision,
            **machine(self.device, self.processes),
        }
