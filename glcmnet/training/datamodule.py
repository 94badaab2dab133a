"""The Lightning data module."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any

import torch
from lightning import LightningDataModule
from lightning.pytorch.utilities import suggested_max_num_workers
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from glcmnet.console import note, note_skipped
from glcmnet.data.classes import IGNORED
from glcmnet.data.dataset import LabelledSet, load_dataset
from glcmnet.data.options import Augmentation, DataOptions
from glcmnet.data.samples import Samples, WholeImages, draw_sample
from glcmnet.data.sampling import make_cache, make_samples
from glcmnet.data.split import describe_split
from glcmnet.data.tailoring import tailor
from glcmnet.layer.module import GLCM
from glcmnet.settings import validate
from glcmnet.training.task import images_and_labels


class SegmentationData(LightningDataModule):
    """Batches from a folder, read as ``glcmnet train`` reads it, or from your own Datasets.

    Training sample n depends only on the seed and n, for any number of workers and ranks. Each
    validation image counts once, and is a batch of its own, so sizes may differ.

    Args:
        root: a data folder. It is checked and split at once, and ``classes`` and ``channels`` are then known.
        train: in place of a folder, a Dataset of ``(image, labels)``, or of dicts with ``image`` and ``mask``.
        val: likewise, for validation.
        test: likewise, for ``Trainer.test``.
        batch_size: training samples in a step, on each device.
        seed: of the order of samples, and of their augmentation.
        workers: loader processes; none on a CPU, and up to 8 on a GPU, if unset.
        epoch_steps: batches in an epoch; one pass over the training images if unset.
        steps: end the last epoch early, at this step of the Trainer, so that it is validated too.
        augment: for a folder, the ``augment`` keys of a config.
        glcm: for a folder, the model's layers. Crops then bring the context that their windows need.
        **options: for a folder, the ``data`` keys of a config, such as ``crop=128``.
    """

    def __init__(
        self,
        root: str | PathLike[str] | None = None,
        *,
        train: Dataset[Any] | None = None,
        val: Dataset[Any] | None = None,
        test: Dataset[Any] | None = None,
        batch_size: int = 8,
        seed: int = 0,
        workers: int | None = None,
        epoch_steps: int | None = None,
        steps: int | None = None,
        augment: Mapping[str, Any] | None = None,
        glcm: GLCM | Sequence[GLCM] = (),
        **options: Any,
    ) -> None:
        super().__init__()
        self.batch_size, self.seed, self.workers = batch_size, seed, workers
        self.epoch_steps, self.steps = epoch_steps, steps
        self.dataset: LabelledSet | None = None
        given = [part for part in (train, val, test) if part is not None]
        if not isinstance(root, str | PathLike | None) or bool(given) == bool(root or augment or options):
            raise ValueError("give SegmentationData either a folder and its options, or Datasets as train= and val=")
        if not all(isinstance(part, Sized) for part in given):
            raise ValueError("SegmentationData needs Datasets with a length: give other loaders to the Trainer itself")
        if not given:
            self.dataset = load_dataset(validate(DataOptions, {"root": root, **options}, "SegmentationData"), seed)
            note_skipped(self.dataset.skipped)
            for advice in self.dataset.notes:
                note(advice)
            cache, self.augment = make_cache(self.dataset), validate(Augmentation, augment or {}, "augment")
            tailor(self.dataset, self.augment)
            train, val = make_samples(
                self.dataset, cache, self.augment, seed, [glcm] if isinstance(glcm, GLCM) else glcm
            )
            test = WholeImages(self.dataset.split["test"], cache)
        self.training_samples = train if isinstance(train, Samples) else _Shuffled(train or [], seed)
        self._scored: dict[str, Any] = {"val": [] if val is None else val, "test": [] if test is None else test}

    @property
    def classes(self) -> list[str]:
        """The names of a folder's classes, in the order of their labels."""
        return list(self._folder().inventory.classes)

    @property
    def channels(self) -> int:
        return self._folder().channels

    def _folder(self) -> LabelledSet:
        if self.dataset is None:
            raise AttributeError("only a folder has classes and channels: your own Datasets do not name theirs")
        return self.dataset

    def state_dict(self) -> dict[str, Any]:
        """Return how a folder was read and split. Lightning keeps that in checkpoints, where ``save_run`` finds it."""
        if self.dataset is None:
            return {}
        options: dict[str, Any] = {
            "data": self.dataset.options.model_dump(mode="json"),
            "augment": self.augment.model_dump(),
        }
        return options | {"split": describe_split(self.dataset.split), "depths": self.dataset.depths}

    def prepare_data(self) -> None:
        for samples in (self.training_samples, self._scored["val"]):
            if isinstance(samples, Samples):
                samples.fill_cache()

    def train_dataloader(self) -> DataLoader[Any]:
        samples, (rank, ranks) = self.training_samples, self._place()
        if not len(samples):
            raise ValueError("SegmentationData has nothing to train on: give it a folder, or a Dataset as train=")
        epoch_steps = self.epoch_steps or math.ceil(len(samples) / (self.batch_size * ranks))
        numbers = _Stream(self.batch_size, rank, ranks, epoch_steps, self.steps, lambda: self.trainer)
        collate = samples.collate if self._device() != "cpu" else partial(_finished, samples)
        return self._loader(samples, numbers, self.batch_size, collate)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        on_accelerator = self.trainer is not None and self.trainer.training and self._device() != "cpu"
        return self.training_samples.finish(batch) if on_accelerator else batch

    def val_dataloader(self) -> Any:
        return self._scoring_loader(self._scored["val"])

    def test_dataloader(self) -> Any:
        return self._scoring_loader(self._scored["test"])

    def _scoring_loader(self, samples: Any) -> DataLoader[Any] | list[Any]:
        if not len(samples):
            return []
        rank, ranks = self._place()
        padded = _Padded(samples, -(-len(samples) // ranks) * ranks)
        return self._loader(padded, DistributedSampler(padded, ranks, rank, shuffle=False), 1, None)

    def _place(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def _device(self) -> str:
        return self.trainer.strategy.root_device.type if self.trainer else "cpu"

    def _loader(self, samples: Dataset[Any], sampler: Any, batch_size: int, collate: Any) -> DataLoader[Any]:
        workers = self.workers
        if workers is None:  # on a CPU, workers would only take cores from the network
            devices = self.trainer.num_devices if self.trainer else 1
            workers = 0 if self._device() == "cpu" else min(8, suggested_max_num_workers(devices))
        return DataLoader(
            samples,
            batch_size,
            sampler=sampler,
            collate_fn=collate,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=self._device() == "cuda",
            generator=torch.Generator(),  # leaves the model's random stream alone
        )


def _finished(samples: Samples, batch: list[Any]) -> Any:
    return samples.finish(samples.collate(batch))


@dataclass
class _Stream(DistributedSampler[int]):
    """One rank's sample numbers for an epoch. Lightning leaves a ``DistributedSampler`` as it is."""

    batch_size: int
    rank: int
    num_replicas: int
    epoch_steps: int
    last_step: int | None
    trainer: Callable[[], Any]
    epoch: int = -1

    def __len__(self) -> int:
        if self.last_step:  # Lightning then validates wherever an epoch ends
            raise TypeError("the last epoch may be shorter")
        return self.epoch_steps * self.batch_size

    def __iter__(self) -> Iterator[int]:
        trainer = self.trainer()
        self.epoch = trainer.current_epoch if trainer else self.epoch + 1
        start = trainer.global_step if trainer and self.last_step else self.epoch * self.epoch_steps
        stop = (start // self.epoch_steps + 1) * self.epoch_steps
        for step in range(start, min(stop, self.last_step or stop)):
            first = (step * self.num_replicas + self.rank) * self.batch_size
            yield from range(first, first + self.batch_size)


@dataclass
class _Shuffled(Samples):
    """A user's Dataset as a stream, in a new order for each pass."""

    dataset: Any
    seed: int

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, number: int) -> Any:
        return self.dataset[draw_sample(self.seed, number, len(self))[0]]


@dataclass
class _Padded(Dataset[Any]):
    """Ranks must take equally many steps. Past the end, samples are wholly ignored, so none counts twice."""

    samples: Any
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Any:
        image, labels = images_and_labels(self.samples[index % len(self.samples)])
        return image, labels if index < len(self.samples) else torch.full(labels.shape, IGNORED)
