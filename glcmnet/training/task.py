"""The Lightning module."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, get_args

import torch
from lightning import LightningModule
from torch import Tensor, nn

from glcmnet.data.classes import IGNORED
from glcmnet.data.options import MAX_CLASSES
from glcmnet.layer.options import check_choice
from glcmnet.models.network import GLCMNet
from glcmnet.models.segmentation import SegmentationModel
from glcmnet.training.losses import LOSSES
from glcmnet.training.metrics import PooledScores
from glcmnet.training.optimizers import OptimizerName, ScheduleName, make_optimizer, rate_factor


def images_and_labels(batch: Any) -> tuple[Tensor, Tensor]:
    if isinstance(batch, Mapping) and {"image", "mask"} <= batch.keys():
        return batch["image"], batch["mask"]
    if isinstance(batch, Sequence) and len(batch) >= 2:
        return batch[0], batch[1]
    raise ValueError(f"a batch must be (images, labels), or a dict with 'image' and 'mask', but got {type(batch)}")


class SegmentationTask(LightningModule):
    """Trains any module that turns images into logits.

    It logs ``train_loss``, and ``val_loss``, ``val_mean_iou``, ``val_dice`` and ``val_misclassification``;
    ``Trainer.test`` logs those four as ``test_…``. The scores come from one confusion matrix, pooled
    over all batches and ranks.

    Args:
        model: gives logits (N, K, H, W). A checkpoint describes a ``GLCMNet`` in plain values, so
            ``load_from_checkpoint`` needs ``model=`` only for other modules.
        classes: the names of labels 0..K−1, or their number.
        loss: "dice", "ce", "dice+ce", or a function of logits and labels.
        lr: the learning rate.
        optimizer: "adam", "adamw", "sgd" or "rmsprop".
        momentum: SGD's momentum, RMSprop's decay or Adam's first beta.
        weight_decay: not applied to GLCM layers.
        schedule: "constant", or "cosine", which warms up for 5% of the Trainer's steps and then falls to 0.
        ignore_index: the label of pixels that count in neither loss nor scores; 255 if unset.
        encoder_share: the share of the learning rate at which a ``GLCMNet``'s encoder learns.

    Shape:
        A batch is ``(images, labels)``, or a dict with ``image`` and ``mask``. Images are (N, C, H, W),
        and labels (N, H, W) or (N, 1, H, W).
    """

    _seen: Tensor

    def __init__(
        self,
        model: nn.Module | dict[str, Any],
        classes: Sequence[str] | int,
        loss: str | Callable[[Tensor, Tensor], Tensor] | None = "dice",
        lr: float = 1e-3,
        optimizer: OptimizerName = "adam",
        momentum: float = 0.9,
        weight_decay: float = 0.0,
        schedule: ScheduleName = "constant",
        ignore_index: int | None = None,
        encoder_share: float = 1.0,
    ) -> None:
        super().__init__()
        self.classes = [f"class_{k}" for k in range(classes)] if isinstance(classes, int) else list(map(str, classes))
        if not 2 <= len(set(self.classes)) == len(self.classes) <= MAX_CLASSES:
            raise ValueError(f"classes needs 2 to {MAX_CLASSES} different names, the background included")
        check_choice("optimizer", optimizer, get_args(OptimizerName))
        check_choice("schedule", schedule, get_args(ScheduleName))
        if isinstance(loss, str):
            check_choice("loss", loss, tuple(LOSSES))
        self.model: nn.Module = GLCMNet.from_description(model) if isinstance(model, dict) else model
        if isinstance(self.model, SegmentationModel):
            self.model.to(memory_format=torch.channels_last)
        self.loss = loss
        self.channels: int | None = None
        """Of the images, once a batch has been seen."""
        self.scores: dict[str, dict[str, Any]] = {}
        """The latest scores of ``val`` and ``test``, with each class's IoU."""
        self.data_state: dict[str, Any] = {}
        """What a loaded checkpoint says of the folder that it was trained on."""
        self._pooled = PooledScores(self.classes)
        self.register_buffer("_seen", torch.zeros(IGNORED + 2, dtype=torch.bool), persistent=False)

        # Plain values only, so that loading a checkpoint runs no code.
        plain = {"classes": self.classes, "loss": loss if isinstance(loss, str) else None, "lr": float(lr)}
        plain |= {"optimizer": optimizer, "momentum": float(momentum), "weight_decay": float(weight_decay)}
        plain |= {"schedule": schedule, "ignore_index": ignore_index, "encoder_share": float(encoder_share)}
        self.save_hyperparameters(plain | ({"model": self.model.description()} if type(self.model) is GLCMNet else {}))

    def forward(self, images: Tensor) -> Tensor:
        return self._heads(images)[0]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.data_state = checkpoint.get("SegmentationData", {})

    def configure_optimizers(self) -> Any:
        given, fused = self.hparams, not self.trainer.gradient_clip_val  # Lightning cannot clip for a fused step
        optimizer = make_optimizer(
            given["optimizer"],
            self,
            given["lr"],
            given["momentum"],
            given["weight_decay"],
            fused,
            given["encoder_share"],
        )
        steps: float = self.trainer.max_steps
        if given["schedule"] == "cosine" and self.trainer.max_epochs not in (None, -1):
            steps = self.trainer.estimated_stepping_batches
        if given["schedule"] == "cosine" and not 0 < steps < math.inf:
            raise ValueError("a cosine schedule needs to know its length: give the Trainer max_steps")
        rates = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(given["schedule"], step, steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": rates, "interval": "step"}}

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        loss, _, labels = self._step(batch)
        if not (isinstance(batch, Mapping) and "halo" in batch):  # our own data has been checked
            self._seen[labels.where((labels >= 0) & (labels <= IGNORED), IGNORED + 1).flatten()] = True
            if batch_idx == 0:  # reading stalls an accelerator, so the others wait for the epoch's end
                self._check_labels(self._seen.nonzero())
        self.log(
            "train_loss", loss, prog_bar=True, on_step=False, on_epoch=True, sync_dist=True, batch_size=len(labels)
        )
        return loss

    def on_train_epoch_end(self) -> None:
        seen = self._seen.nonzero().flatten()
        self._check_labels(seen)
        if seen.tolist() == [0, IGNORED] and self.hparams["ignore_index"] is None:
            raise ValueError(
                "the masks hold only 0 and 255, and 255 marks pixels to ignore: divide 0/255 masks by 255, "
                "or pass ignore_index=255 if that is meant"
            )

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        self._score(batch, "val")

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self._score(batch, "test")

    def predict_step(self, batch: Any, batch_idx: int) -> Tensor:
        """Return labels (N, H, W), for images alone or for a batch that has them."""
        images = batch if isinstance(batch, Tensor) else batch["image"] if isinstance(batch, Mapping) else batch[0]
        return self.forward(images).argmax(1)

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _heads(self, images: Tensor, halo: int = 0) -> list[Tensor]:
        """Return the logits, and those of any deep supervision, without the halo."""
        self.channels = images.shape[1]
        if isinstance(self.model, SegmentationModel):
            with self._quick_convolutions(images):
                return self.model.heads(images, halo)
        logits = self.model(images.nan_to_num(0) if images.is_floating_point() else images)  # NaN marks missing pixels
        heads = [logits] if isinstance(logits, Tensor) else logits
        return [head[..., halo : -halo or None, halo : -halo or None] for head in heads]

    def _quick_convolutions(self, images: Tensor) -> AbstractContextManager[None]:
        in_float32 = images.is_cpu and not torch.is_autocast_enabled("cpu")
        if torch.compiler.is_compiling() or not (in_float32 and self.training and type(self.model) is GLCMNet):
            return nullcontext()
        from glcmnet.models.winograd import training_with_winograd  # it loads Numba

        return training_with_winograd(self.model)

    def _step(self, batch: Any) -> tuple[Tensor, Tensor, Tensor]:
        """Return the loss, the logits, and the labels with 255 where they are ignored."""
        if self.loss is None:
            raise ValueError("this checkpoint was trained with a loss of your own: pass loss= to load_from_checkpoint")
        images, given = images_and_labels(batch)
        heads = self._heads(images, batch.get("halo", 0) if isinstance(batch, Mapping) else 0)
        if given.is_floating_point() and given.is_cpu and given.frac().any():
            raise ValueError("labels must be whole numbers: do not scale masks to 0..1, and resize them with 'nearest'")
        given = (given.squeeze(1) if given.ndim == 4 else given).long()
        if heads[0].shape != (wanted := (len(given), len(self.classes), *given.shape[1:])):
            raise ValueError(
                f"these labels and classes need logits {wanted}, but the model gave {tuple(heads[0].shape)}"
            )
        ignore = self.hparams["ignore_index"]
        labels = given if ignore in (None, IGNORED) else given.masked_fill(given == ignore, IGNORED)
        if labels.is_cpu and not (isinstance(batch, Mapping) and "halo" in batch):
            self._check_labels(labels)
        if isinstance(own_index := getattr(self.loss, "ignore_index", None), int):  # as torch's losses have
            given = given.masked_fill(labels == IGNORED, own_index)
        loss, targets = (LOSSES[self.loss], labels) if isinstance(self.loss, str) else (self.loss, given)
        main, *others = (loss(logits.float().contiguous(), targets) for logits in heads)
        return main + torch.stack(others).mean() if others else main, heads[0], labels

    def _check_labels(self, labels: Tensor) -> None:
        if ((labels < 0) | ((labels >= len(self.classes)) & (labels != IGNORED))).any():
            raise ValueError(
                f"with {len(self.classes)} classes, labels must be 0 to {len(self.classes) - 1}, but a mask holds "
                "another value: number the classes from 0, or name that value as ignore_index"
            )

    def _score(self, batch: Any, stage: str) -> None:
        with torch.autocast(self.device.type, enabled=False):  # as a loaded run predicts
            loss, logits, labels = self._step(batch)
        self._check_labels(labels)
        self._pooled.update(logits.max(1).indices, labels)
        # A batch counts by its labelled pixels, so the blank ones that even out the ranks count for nothing.
        self.log(f"{stage}_loss", loss, sync_dist=True, batch_size=int((labels != IGNORED).sum()))

    def _log_scores(self, stage: str) -> None:
        self.scores[stage] = found = self._pooled.compute()
        self._pooled.reset()
        for name, value in found.items():
            if isinstance(value, float):  # pooled already, so every rank logs the same
                self.log(f"{stage}_{name}", value, prog_bar=name == "mean_iou", sync_dist=True)
