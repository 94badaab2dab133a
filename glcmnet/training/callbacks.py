"""What happens around the steps: checkpoints, the log and progress."""

import time
from typing import Any

from lightning import Callback, LightningModule, Trainer

from glcmnet.console import error_console, progress_bar
from glcmnet.io.files import write_csv
from glcmnet.runs.checkpoints import save_checkpoint
from glcmnet.runs.folder import RunFolder
from glcmnet.training.module import SegmentationTask


def best_row(history: list[dict[str, Any]]) -> dict[str, Any]:
    """Return the round with the best validation score: the latest among equals, or without validation."""
    return max(reversed(history), key=lambda row: row.get("val_mean_iou", 0))


def record_round(task: SegmentationTask, folder: RunFolder) -> None:
    """Write the log, and the weights if the latest round is the best."""
    if best_row(task.history) is task.history[-1]:
        save_checkpoint(folder.best, task.model, step=task.step)
    write_csv(folder.log_file, task.history)


class Recorder(Callback):
    """Saves each round. ``last.pt`` holds all that resuming needs, so one rename commits a round."""

    def __init__(self, task: SegmentationTask, folder: RunFolder, resumed: dict[str, Any] | None) -> None:
        self.task, self.folder, self.resumed = task, folder, resumed
        if resumed:
            task.model.load_state_dict(resumed["model"])
            task.history, task.step = resumed["history"], resumed["history"][-1]["step"]

    def on_train_start(self, trainer: Trainer, _: LightningModule) -> None:
        if self.resumed:
            trainer.optimizers[0].load_state_dict(self.resumed["optimizer"])
            trainer.precision_plugin.load_state_dict(self.resumed["precision"])
        self.origin = time.perf_counter() - (self.task.history[-1]["seconds"] if self.task.history else 0)

    def on_train_epoch_end(self, trainer: Trainer, _: LightningModule) -> None:
        row, history = self.task.finish_round(), self.task.history
        row["seconds"] = round(time.perf_counter() - self.origin, 2)
        if not trainer.is_global_zero:
            return
        record_round(self.task, self.folder)
        optimizer, precision = trainer.optimizers[0].state_dict(), trainer.precision_plugin.state_dict()
        save_checkpoint(self.folder.last, self.task.model, history=history, optimizer=optimizer, precision=precision)
        for logger in trainer.loggers:
            logger.log_metrics({name: value for name, value in row.items() if name != "step"}, row["step"])
            logger.save()


class Reporter(Callback):
    """One bar for the whole run, and a line for each round."""

    def __init__(self, task: SegmentationTask) -> None:
        self.task, self.bar = task, progress_bar()
        self.steps = self.bar.add_task("Training", total=task.schedule.steps, completed=task.step)

    def on_train_start(self, *_: Any) -> None:
        self.bar.start()

    def on_train_batch_end(self, *_: Any) -> None:
        self.bar.update(self.steps, completed=self.task.step)

    def on_train_epoch_end(self, *_: Any) -> None:
        row = self.task.history[-1]
        score = f"  validation mean IoU {row['val_mean_iou']:.4f}" if "val_mean_iou" in row else ""
        error_console.print(f"step {row['step']}/{self.task.schedule.steps}  loss {row['loss']:.4f}{score}")

    def on_train_end(self, *_: Any) -> None:
        self.bar.stop()

    def on_exception(self, *_: Any) -> None:
        self.bar.stop()
