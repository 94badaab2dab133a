"""The Lightning module."""

from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor

from glcmnet.arrays import Array
from glcmnet.config.schema import Config
from glcmnet.console import UserError
from glcmnet.data.samples import Sample
from glcmnet.models.network import SegmentationModel
from glcmnet.runs.scores import confusion, scores
from glcmnet.runs.tiles import label_in_tiles
from glcmnet.training.losses import LOSSES
from glcmnet.training.schedule import Schedule


class SegmentationTask(LightningModule):
    """Trains a model. Lightning's epochs are the schedule's rounds, and each adds a row to ``history``."""

    def __init__(self, model: SegmentationModel, config: Config, schedule: Schedule, halo: int = 0) -> None:
        super().__init__()
        self.model = model.to(memory_format=torch.channels_last)
        self.config, self.schedule, self.halo = config, schedule, halo
        self.classes = list(config.data.classes or ())
        self.step = 0
        """Steps taken, those before a resume included."""
        self.history: list[dict[str, Any]] = []
        self.losses: list[Tensor] = []
        self.matrix = np.zeros((len(self.classes),) * 2, np.int64)

    def next_round(self) -> range:
        return self.schedule.round_from(self.history[-1]["step"] if self.history else 0)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        train, front = self.config.train, set(self.model.front.parameters())
        groups = [
            {
                "params": [weight for weight in self.parameters() if weight not in front],
                "weight_decay": train.weight_decay,
            },
            {"params": list(self.model.front.parameters()), "weight_decay": 0.0},
        ]
        if train.optimizer == "sgd":
            return torch.optim.SGD(groups, train.lr, train.momentum)
        if train.optimizer == "rmsprop":
            return torch.optim.RMSprop(groups, train.lr, alpha=train.momentum)
        kind = torch.optim.AdamW if train.optimizer == "adamw" else torch.optim.Adam
        return kind(groups, train.lr, (train.momentum, 0.999), fused=True)

    def on_train_epoch_start(self) -> None:
        # Dropout then depends on the step alone, as the samples do.
        torch.manual_seed(np.random.SeedSequence([self.config.seed, self.step, self.global_rank]).generate_state(1)[0])
        self.losses.clear()
        self.matrix[:] = 0

    def training_step(self, batch: Sample, _: int) -> Tensor:
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.schedule.rate(self.step)
        images, labels = batch
        main, *others = (
            LOSSES[self.config.train.loss](logits.float().contiguous(), labels)
            for logits in self.model.heads(images, self.halo)
        )
        loss = main + torch.stack(others).mean() if others else main
        self.step += 1
        self.losses.append(loss.detach())
        if loss.is_cpu or self.step % 50 == 0:  # reading a value stalls an accelerator
            self._check_finite(loss)
        return loss

    def validation_step(self, batch: Sample, _: int) -> None:
        image, truth = batch
        with torch.autocast(self.device.type, enabled=False):  # as a loaded run predicts
            predicted = label_in_tiles(
                lambda *region: self.model(image[..., *region])[0], (image.shape[2], image.shape[3])
            )
        self.matrix += confusion(truth, predicted, len(self.classes))

    def finish_round(self) -> dict[str, Any]:
        """Add the round's row, pooled over all ranks, to the history."""
        pool = self.trainer.strategy.reduce
        loss = pool(torch.stack(self.losses).mean())
        self._check_finite(loss + 0 * sum(weight.detach().sum() for weight in self.parameters()))
        row = {"step": self.step, "lr": self.schedule.rate(self.step - 1), "loss": float(loss)}
        matrix = pool(torch.tensor(self.matrix, device=self.device), reduce_op="sum").cpu().numpy()
        self.history.append(row | self.validation_scores(matrix))
        return self.history[-1]

    def validation_scores(self, matrix: Array) -> dict[str, Any]:
        found = scores(matrix, self.classes) if matrix.any() else {}
        return {f"val_{name}": value for name, value in found.items() if name != "iou"}

    def _check_finite(self, loss: Tensor) -> None:
        if not loss.isfinite():
            raise UserError(
                f"the loss turned NaN or infinite by step {self.step}, so training stopped; earlier checkpoints are "
                "intact. Lower train.lr, or set train.precision to 32"
            )
