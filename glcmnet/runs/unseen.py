"""Keeping what a run has learned from out of its scores on other data."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from glcmnet.arrays import Array
from glcmnet.console import UserError, note_skipped, some
from glcmnet.data.classes import IGNORED
from glcmnet.data.examples import Example, ExampleReader
from glcmnet.data.inventory import take_inventory
from glcmnet.runs.folder import RunFolder


@dataclass(frozen=True)
class _WithoutStrokes(ExampleReader):
    strokes: Mapping[str, Example] = field(default_factory=dict)
    """The training example of an image, by its ``image_key``."""

    def labels(self, example: Example) -> Array:
        labels = super().labels(example)
        if example.image_key in self.strokes:
            labels[super().labels(self.strokes[example.image_key]) != IGNORED] = IGNORED
        return labels


def unseen_part(
    folder: RunFolder, examples: list[Example], reader: ExampleReader
) -> tuple[list[Example], ExampleReader]:
    """Return the examples that a run was not trained on, and the reader of their labels.

    A scene that it learned from a few strokes can be scored against fuller labels, outside those strokes.
    """
    trained = folder.trained_images()
    seen = [example for example in examples if example.image_key in trained]
    own = _training_examples(folder, seen)
    strokes = {
        example.image_key: own[example.image_key]
        for example in seen
        if example.image_key in own and 2 * own[example.image_key].class_pixels.sum() < example.class_pixels.sum()
    }
    dropped = [example.name for example in seen if example.image_key not in strokes]
    if len(dropped) == len(examples):
        raise UserError(
            f"{folder.path} was trained on {some(dropped)}, so a score there says nothing of new images: "
            "give other data, or ask for that score with --split train"
        )
    parts = [*dropped, *(f"the strokes in {example.name}" for example in seen if example.image_key in strokes)]
    note_skipped(f"{part}: the run was trained on that" for part in parts)
    kept = [example for example in examples if example.image_key not in trained or example.image_key in strokes]
    return kept, _WithoutStrokes(**vars(reader), strokes=strokes)


def _training_examples(folder: RunFolder, seen: list[Example]) -> dict[str, Example]:
    """Return those of these images that had other masks in training, as far as those masks are still there."""
    saved = folder.split()["train"]
    keys = {example.image_key for example in seen if example.fingerprint not in saved.values()}
    if names := [name for name, fingerprint in saved.items() if fingerprint.partition("-")[0] in keys]:
        with suppress(UserError):
            found = take_inventory(folder.config().data, names).examples
            return {example.image_key: example for example in found if example.fingerprint == saved[example.name]}
    return {}
