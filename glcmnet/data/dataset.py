"""From options to a checked and split data set."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from glcmnet.arrays import Array
from glcmnet.console import UserError, some
from glcmnet.data.classes import ClassMap
from glcmnet.data.examples import Example, ExampleReader
from glcmnet.data.grouping import divided_folders, related_to_scored
from glcmnet.data.inventory import Inventory, take_inventory
from glcmnet.data.layouts import SPLITS, LabelledImage
from glcmnet.data.options import DataOptions
from glcmnet.data.ranges import AUTO_PIXELS, Ends, percentile_range, sample_image
from glcmnet.data.split import Split, make_split, restore_part, saved_names

_AUTO_IMAGES = 256


@dataclass
class LabelledSet:
    options: DataOptions
    """With all that the data decides filled in, and absolute paths."""
    inventory: Inventory
    reader: ExampleReader
    split: Split
    how_split: str
    skipped: list[str]
    notes: list[str]

    @property
    def channels(self) -> int:
        return self.inventory.channels

    @property
    def is_textures(self) -> bool:
        return self.split["train"][0].is_texture

    @property
    def is_sparse(self) -> bool:
        """Whether the training images are parts of scenes, or have labels on under half of their pixels."""
        train = self.split["train"]
        area = sum(example.shape[0] * example.shape[1] for example in train)
        return any(example.blocks for example in train) or 2 * int(self.class_pixels("train").sum()) < area

    @property
    def has_validation(self) -> bool:
        return bool(self.split["val"] or (self.is_textures and self.options.val_fraction))

    @property
    def depths(self) -> list[str]:
        """The bit depths of the images."""
        return sorted({found.depth for found in self.inventory.inspections.values()})

    @property
    def is_colour(self) -> bool:
        return any(found.is_colour for found in self.inventory.inspections.values())

    def class_pixels(self, name: str) -> Array:
        return sum((example.class_pixels for example in self.split[name]), np.zeros(len(self.inventory.classes), int))

    def training_samples(self) -> list[Array]:
        """Return some pixels (n, 1, C) of each training image."""
        return [self.inventory.inspections[example.name].sample for example in self.split["train"]]


def load_dataset(
    options: DataOptions,
    seed: int = 0,
    saved_split: Mapping[str, Any] | None = None,
    inventory: Inventory | None = None,
    seen: Mapping[str, object] | None = None,
) -> LabelledSet:
    """Check and split the data, or refuse it with all its problems.

    Args:
        options: where the data is and how to read it.
        seed: draws ``options.train_images``.
        saved_split: what ``describe_split`` gave for a run, which is kept as it is.
        inventory: of the same files and classes, if it has been taken already.
        seen: what the model was trained on before, as ``RunFolder.trained_images`` gives it. None of it is tested on.
    """
    inventory = inventory or take_inventory(options, saved_split and saved_names(saved_split))
    if options.classes is None:
        _refuse_strokes_on_zero(inventory)
    options = options.model_copy(update={"classes": inventory.classes, "ignore": inventory.ignore, **_places(options)})
    listing = inventory.listing
    inventory.refuse_problems(*[] if saved_split else [*_leaks(inventory), *_range_problems(inventory, options)])

    reader = ExampleReader(ClassMap(inventory.classes, inventory.ignore), inventory.channels, options.bands)
    left_out: dict[str, str] = {}
    if saved_split:
        split = {name: restore_part(inventory.examples, saved_split, name, reader) for name in SPLITS}
        how = ["as the run saved it"]
    else:
        related = related_to_scored(inventory.examples, options.groups)
        left_out |= {one.name: "of one group with a declared val or test image, so not trained on" for one in related}
        examples = [example for example in inventory.examples if example.name not in left_out]
        if related and not any(example.files.split in (None, "train") for example in examples):
            raise UserError(
                "every training image is of one group with a declared val or test image: correct data.groups, "
                "or give a data.split that keeps each group whole"
            )
        split, drawn = make_split(examples, options, reader, seed, seen or ())
        left_out |= dict.fromkeys(_drop_seen(split, seen or {}), "the earlier run learned from it, so it is no test")
        divided = divided_folders(examples, inventory.classes)
        within = f", which puts images of {some(divided)} in several splits" if divided else ""
        how = [f"declared by {listing.declared_by}{within}" if listing.declared_by else "", drawn]
    options.value_range = value_range = _value_range(
        options.value_range, split["train"], inventory, reader, bool(saved_split)
    )

    skipped = [*listing.skipped, *(part for found in inventory.inspections.values() for part in found.skipped)]
    skipped += [f"{name}: {reason}" for name, reason in left_out.items()]
    if unused := len(listing.files) - len({example.name for part in split.values() for example in part} | {*left_out}):
        skipped.append(f"{unused} of the labelled images: in no split")
    told = "; ".join(filter(None, how)) or "every label is trained on"
    dataset = LabelledSet(options, inventory, replace(reader, value_range=value_range), split, told, skipped, [])
    dataset.notes += [] if saved_split else _check_classes(dataset)
    return dataset


def _drop_seen(split: Split, seen: Mapping[str, object]) -> list[str]:
    """Take from the test split what an earlier run was trained on, and return those images' names."""
    known = [
        one.name
        for one in split["test"]
        if one.image_key in seen and not (one.blocks and one.blocks.described == seen[one.image_key])
    ]
    if known and len(known) == len(split["test"]):
        raise UserError(
            f"model.init was trained on all that would be tested on ({some(known)}), so the score would be too good: "
            "add new images, split as that run did (data.split takes its split.json), or set data.test_fraction to 0"
        )
    split["test"] = [example for example in split["test"] if example.name not in known]
    return known


def _refuse_strokes_on_zero(inventory: Inventory) -> None:
    """A few masks that are nearly all 0, beside several classes, are as likely strokes as small objects."""
    if 0 < len(inventory.examples) < 4 and len(inventory.classes) > 2 and [0] in inventory.classes.values():
        pixels = np.sum([example.class_pixels for example in inventory.examples], 0)
        if pixels[list(inventory.classes.values()).index([0])] > 0.9 * pixels.sum():
            raise UserError(
                "nearly all of the masks is 0, which may be a background to learn, or lie unlabelled between strokes: "
                "list 0 with the other classes in data.classes, or set data.ignore to 0"
            )


def _places(options: DataOptions) -> dict[str, Path | None]:
    """Return paths that hold from any working folder. Names within the root stay as they are, so that it can move."""

    def place(path: Path | None) -> Path | None:
        is_within = path and options.root and ((options.root / path).exists() or not path.exists())
        return path if is_within else path and path.resolve()

    places = {name: place(getattr(options, name)) for name in ("images", "masks")}
    return places | {
        "root": options.root and options.root.resolve(),
        "split": options.split and options.split_file().resolve(),
    }


def _leaks(inventory: Inventory) -> list[str]:
    """Return a problem for each image that the data declares in two splits."""
    if not any(files.split in ("val", "test") for files in inventory.listing.files):
        return []
    originals, first = inventory.originals(), dict[str, LabelledImage]()
    return [
        f"{files.image} is the same image as {twin.image}, perhaps flipped or turned, in another split: remove one"
        for files in inventory.listing.files
        if files.name in originals
        and ((twin := first.setdefault(originals[files.name], files)).split or "train") != (files.split or "train")
    ]


def _range_problems(inventory: Inventory, options: DataOptions) -> list[str]:
    images = [found for found in inventory.inspections.values() if found.shape]
    if options.value_range is None and not any(image.declared_range for image in images):
        problems = [image.range_problem for image in images if image.range_problem]
        return problems[:1] + [f"{len(problems) - 1} more images need data.value_range too"] * (len(problems) > 1)

    def kind(image: Any) -> str:
        return (
            f"{image.depth}, up to {image.declared_range[1]}"
            if image.declared_range and not options.value_range
            else image.depth
        )

    usual = Counter(map(kind, images)).most_common(1)
    return [
        f"{image.files.image} is {kind(image)}, but most images are {usual[0][0]}, and one value range cannot "
        "serve both: save them alike"
        for image in images
        if kind(image) != usual[0][0]
    ]


def _value_range(
    given: Ends | str | None, train: list[Example], inventory: Inventory, reader: ExampleReader, is_saved: bool
) -> Ends | None:
    if not isinstance(given, str):
        return given if given or is_saved else inventory.inspections[train[0].name].declared_range
    chosen, any_range = train[:: -(-len(train) // _AUTO_IMAGES)], replace(reader, value_range=(0, 1))
    samples = [sample_image(any_range.picture(example), AUTO_PIXELS // len(chosen)) for example in chosen]
    is_colour = any(found.is_colour for found in inventory.inspections.values())
    return percentile_range(samples, "data.value_range", is_colour)


def _check_classes(dataset: LabelledSet) -> list[str]:
    """Refuse a split that leaves a class without training pixels. Return notes on classes that go unscored."""
    names, trained = np.array(list(dataset.inventory.classes)), dataset.class_pixels("train") > 0
    shown = sum(example.class_pixels for example in dataset.inventory.examples) > 0
    if not np.any(shown):
        raise UserError("no pixel of the masks has a class: check data.classes, and shorten data.ignore")
    if lost := ", ".join(names[shown & ~trained]):
        raise UserError(
            f"the split leaves no training pixels of {lost}: label it in more places, choose another data.split_seed, "
            "or set data.val_fraction and data.test_fraction to 0"
        )
    if (absent := ", ".join(names[~trained])) and dataset.reader.class_map.rest is not None:
        raise UserError(f"no pixel has the value of {absent}: check it in data.classes against what was painted")
    notes = [f"no mask shows {absent}"] if absent else []
    effects = {"test": "the score cannot tell how well that is found", "val": "the checkpoint is chosen without it"}
    for part, effect in effects.items():
        if dataset.split[part] and (missing := ", ".join(names[trained & (dataset.class_pixels(part) == 0)])):
            notes.append(f"the {part} labels have no pixel of {missing}, so {effect}: another split may have some")
    return notes
