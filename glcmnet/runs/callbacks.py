"""What a run adds to Lightning's loop: checkpoints, the log, progress and guards.

A run is trained in rounds, which are Lightning's epochs. Each ends with a validation and a checkpoint.
"""

import time
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from torch import Tensor

from glcmnet.console import UserError, error_console, progress_bar
from glcmnet.io.files import write_csv
from glcmnet.runs.checkpoints import save_checkpoint
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.summary import History, best_row


class Recorder(Checkpoint):
    """Saves each round. ``last.pt`` holds all that resuming needs, so one rename commits a round."""

    def __init__(self, folder: RunFolder, history: History, channels: int, depths: list[str]) -> None:
        self.folder, self.history, self.images = folder, history, (channels, depths)

    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        self.origin = time.perf_counter() - (self.history[-1]["seconds"] if self.history else 0)

    def on_before_optimizer_step(self, trainer: Trainer, _: LightningModule, optimizer: Any) -> None:
        self.rate = optimizer.param_groups[0]["lr"]

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        step, loss = trainer.global_step, trainer.callback_metrics["train_loss"]
        check_finite(loss + 0 * sum(weight.detach().sum() for weight in task.parameters()), step)
        scores = {
            f"val_{name}": value for name, value in task.scores.get("val", {}).items() if isinstance(value, float)
        }
        seconds = round(time.perf_counter() - self.origin, 2)
        self.history.append({"step": step, "lr": self.rate, "loss": float(loss), **scores, "seconds": seconds})
        if not trainer.is_global_zero:
            return
        if best_row(self.history) is self.history[-1]:
            save_checkpoint(self.folder.best, task.model, *self.images, step=step)
        write_csv(self.folder.log_file, self.history)
        state: dict[str, Any] = {
            "optimizer": trainer.optimizers[0].state_dict(),
            "precision": trainer.precision_plugin.state_dict(),
        }
        state["callbacks"] = {own.state_key: kept for own in trainer.callbacks if (kept := own.state_dict())}  # type: ignore[attr-defined]
        save_checkpoint(self.folder.last, task.model, *self.images, history=self.history, **state)
        for logger in trainer.loggers:
            logger.log_metrics({name: self.history[-1][name] for name in ("lr", "loss", "seconds")}, step - 1)
            logger.save()
        score = f"  validation mean IoU {scores['val_mean_iou']:.4f}" if scores else ""
        error_console.print(f"step {step}/{trainer.max_steps}  loss {float(loss):.4f}{score}")


def check_finite(loss: Tensor, step: int) -> None:
    if not loss.isfinite():
        raise UserError(
            f"the loss turned NaN or infinite by step {step}, so training stopped; earlier checkpoints are "
            "intact. Lower train.lr, or set train.precision to 32"
        )


class StopAtNaN(Callback):
    def on_train_batch_end(self, trainer: Trainer, _: LightningModule, outputs: Any, *__: Any) -> None:
        if outputs["loss"].is_cpu or trainer.global_step % 50 == 0:  # reading a value stalls an accelerator
            check_finite(outputs["loss"], trainer.global_step)


class Reseed(Callback):
    """Makes dropout depend on the step alone, as the samples do, so that a resumed run equals an unbroken one."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, _: LightningModule) -> None:
        entropy = [self.seed, trainer.global_step, trainer.global_rank]
        torch.manual_seed(np.random.SeedSequence(entropy).generate_state(1)[0])


class StepBar(Callback):
    """One progress bar for the whole run."""

    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        self.bar = progress_bar()
        self.bar.disable |= not trainer.is_global_zero
        self.steps = self.bar.add_task("Training", total=trainer.max_steps, completed=trainer.global_step)
        self.bar.start()

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.bar.update(self.steps, completed=trainer.global_step)

    def on_train_end(self, *_: Any) -> None:
        self.bar.stop()

    def on_exception(self, *_: Any) -> None:
        if hasattr(self, "bar"):
            self.bar.stop()
