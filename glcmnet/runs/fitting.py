"""Fitting a forest or a traditional method, in one pass over the training images."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from glcmnet.console import UserError
from glcmnet.data.mosaics import TextureSamples
from glcmnet.data.pictures import Picture
from glcmnet.data.sampling import make_cache, make_samples
from glcmnet.inference.predictor import Predictor, Symmetries
from glcmnet.inference.scores import confusion, scores
from glcmnet.models.baselines import fit_baseline
from glcmnet.models.segmentation import SegmentationModel
from glcmnet.runs.checkpoints import save_checkpoint
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.planning import RunPlan
from glcmnet.runs.summary import History, machine


class Fitting:
    """The counterpart of ``Stepping``. It needs no Lightning, and has no log."""

    leads, device = True, torch.device("cpu")

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.history: History = []

    def prepare(self, plan: RunPlan, model: SegmentationModel, last: dict[str, Any] | None) -> None:
        self.plan, self.model, self.cache = plan, model.eval(), make_cache(plan.dataset)
        self.training, self.validation = make_samples(plan.dataset, self.cache, plan.config.augment, plan.config.seed)

    def _examples(self) -> Iterator[tuple[Picture, Any]]:
        if isinstance(self.training, TextureSamples):
            return ((own, np.full(own.shape, label, np.uint8)) for label, own in enumerate(self.training.textures))
        return ((self.cache.picture(one), self.cache.labels(one)) for one in self.plan.dataset.split["train"])

    def fit(self) -> dict[str, Any]:
        """Fit and validate, and return what the metrics say of that."""
        start, config, dataset = time.perf_counter(), self.plan.config, self.plan.dataset
        try:
            fit_baseline(self.model, self._examples(), config.seed)
        except ValueError as error:
            raise UserError(f"cannot fit {config.model.architecture}: {error}") from error
        seconds = round(time.perf_counter() - start, 2)
        save_checkpoint(self.folder.best, self.model, dataset.channels, dataset.depths)

        metrics = {"seconds": seconds, "stored_map_bytes": 0, "precision": "32-true", **machine(self.device)}
        if count := len(self.validation):
            predictor, names = Predictor(self.model, self.device, "32"), list(dataset.inventory.classes)
            matrix = torch.zeros(len(names), len(names), dtype=torch.long)
            for image, truth in map(self.validation.__getitem__, range(count)):
                labels = predictor.labels(Picture.of_floats(image), Symmetries())
                matrix += confusion(truth, torch.from_numpy(labels), len(names))
            metrics["val"] = {name: value for name, value in scores(matrix.numpy(), names).items() if name != "iou"}
        return metrics
