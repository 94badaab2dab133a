"""The Lightning data module."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from lightning import LightningDataModule
from lightning.pytorch.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset

from glcmnet.console import track
from glcmnet.data.classes import IGNORED
from glcmnet.data.prepare import Prepared
from glcmnet.data.samples import Sample, Samples, make_samples
from glcmnet.data.store import Store
from glcmnet.models.factory import build_layers
from glcmnet.models.texture import TextureMaps


class SegmentationData(LightningDataModule):
    """``next_round`` gives the steps to load next, and is set by whoever counts them."""

    next_round: Callable[[], range]

    def __init__(self, prepared: Prepared) -> None:
        super().__init__()
        config, channels = prepared.config, prepared.survey.channels
        self.config, self.split = config, prepared.split
        maps = (
            TextureMaps(build_layers(config.glcm, channels), channels) if config.glcm.source == "precomputed" else None
        )
        self.store = Store(config.data, channels, maps, config.glcm.keywords(channels))
        self.training_samples, self.validation_samples = make_samples(self.split, self.store, config)

    def prepare_data(self) -> None:
        for item in track([*self.split["train"], *self.split["val"]], "Caching"):
            self.store.fill(item)

    def train_dataloader(self) -> DataLoader[Sample]:
        assert self.trainer is not None
        batches = _Batches(
            self.next_round, self.config.train.batch_size, self.trainer.global_rank, self.trainer.world_size
        )
        return self._loader(self.training_samples, batch_sampler=batches)

    def val_dataloader(self) -> DataLoader[Sample]:
        assert self.trainer is not None
        rank, ranks = self.trainer.global_rank, self.trainer.world_size
        share = range(rank, -(-len(self.validation_samples) // ranks) * ranks, ranks)
        return self._loader(_Padded(self.validation_samples), sampler=share)

    def _loader(self, samples: Dataset[Sample], **sampling: Any) -> DataLoader[Sample]:
        assert self.trainer is not None
        device, workers = self.trainer.strategy.root_device.type, self.config.train.workers
        if workers is None:  # on a CPU, workers would only take cores from the network
            workers = 0 if device == "cpu" else min(8, suggested_max_num_workers(self.trainer.num_devices))
        return DataLoader(
            samples,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=device == "cuda",
            generator=torch.Generator(),  # leaves the model's random stream alone
            **sampling,
        )


class _Batches:
    """One rank's sample numbers for a round. Rounds differ in length, so it has no ``len``."""

    def __init__(self, next_round: Callable[[], range], size: int, rank: int, ranks: int) -> None:
        self.next_round, self.size, self.rank, self.ranks = next_round, size, rank, ranks

    def __iter__(self) -> Iterator[list[int]]:
        for step in self.next_round():
            first = (step * self.ranks + self.rank) * self.size
            yield list(range(first, first + self.size))


class _Padded(Dataset[Sample]):
    """Ranks must take equally many steps. Past the end, samples are wholly ignored, so none counts twice."""

    def __init__(self, samples: Samples) -> None:
        self.samples = samples

    def __getitem__(self, index: int) -> Sample:
        image, labels = self.samples[index % len(self.samples)]
        return image, labels if index < len(self.samples) else torch.full_like(labels, IGNORED)
