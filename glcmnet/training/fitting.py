"""Fitting a traditional method: one pass over the training images, in place of Lightning's steps."""

import time
from typing import Any

import numpy as np
import torch

from glcmnet.console import UserError
from glcmnet.data.samples import FromTextures, WholeImages
from glcmnet.models.traditional import Traditional
from glcmnet.runs.folder import RunFolder
from glcmnet.training.callbacks import record_round
from glcmnet.training.datamodule import SegmentationData
from glcmnet.training.module import SegmentationTask


@torch.no_grad()
def fit_traditional(task: SegmentationTask, data: SegmentationData, folder: RunFolder) -> None:
    """Fit and validate the task's model, and record that as a run of one step."""
    start, model, samples = time.perf_counter(), task.model.eval(), data.training_samples
    assert isinstance(model.body, Traditional)
    pairs: Any
    if isinstance(samples, FromTextures):
        pairs = ((texture[:], np.full(texture.shape, label)) for label, texture in enumerate(samples.textures))
    else:
        whole = WholeImages(data.split["train"], data.store)
        pairs = (whole[index] for index in range(len(whole)))
    try:
        model.body.fit([(model.front(image[None])[0].numpy(), np.asarray(labels)) for image, labels in pairs])
    except ValueError as error:
        raise UserError(f"cannot fit {task.config.model.architecture}: {error}") from error
    seconds = round(time.perf_counter() - start, 2)

    for index in range(len(data.validation_samples)):
        image, labels = data.validation_samples[index]
        task.validation_step((image[None], labels[None]), index)
    task.step = 1
    task.history = [{"step": 1, **task.validation_scores(task.matrix), "seconds": seconds}]
    record_round(task, folder)
