"""Checking every image and mask of a data set, to find its classes and everything that is wrong."""

from collections import Counter, defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from glcmnet.arrays import Array
from glcmnet.console import UserError, counted, some, track
from glcmnet.data import randen
from glcmnet.data.cache import cache_folder
from glcmnet.data.classes import IGNORED, Classes, ClassMap, Spelling
from glcmnet.data.copies import find_copies
from glcmnet.data.discovery import are_placeholders, settle_classes, texture_classes
from glcmnet.data.examples import Example, ExampleReader, count_labels
from glcmnet.data.inspection import Inspection, inspect
from glcmnet.data.layouts import Listing, apply_split_file, find_labelled_images
from glcmnet.data.layouts.listing import paths_of
from glcmnet.data.options import DataOptions
from glcmnet.data.painting import FEWEST_VALUES, unlisted_strokes
from glcmnet.io.masks import read_mask

_THREADS = 4


@dataclass
class Inventory:
    """All that the files of a data set hold, before it is split."""

    listing: Listing
    inspections: dict[str, Inspection]
    problems: list[str]
    channels: int
    classes: Classes
    ignore: list[Spelling]
    examples: list[Example] = field(default_factory=list)
    """Empty if there are problems."""

    def refuse_problems(self, *more: str) -> None:
        if problems := list(dict.fromkeys([*self.problems, *more])):
            alike = defaultdict(list)
            for problem in problems:
                alike[problem.partition(" has unknown value ")[2] or problem].append(problem)
            lines = [own[0] + f" (and {len(own) - 1:,} more masks likewise)" * (len(own) > 1) for own in alike.values()]
            raise UserError("\n  ".join([f"{counted(len(problems), 'problem')} in {self.listing.root}:", *lines]))

    @property
    def paths(self) -> list[Path | None]:
        return [path for files in self.listing.files for path in paths_of(files)]

    def originals(self) -> dict[str, str]:
        """Return, for each readable image, the first of those that are copies of one another."""
        readable = [found for found in self.inspections.values() if found.likeness]
        sets, first = DisjointSet(range(len(readable))), dict[str, int]()
        for index, found in enumerate(readable):
            sets.merge(index, first.setdefault(found.digest, index))
        distinct = list(first.values())
        for one, other in find_copies([likeness for index in distinct if (likeness := readable[index].likeness)]):
            sets.merge(distinct[one], distinct[other])
        return {readable[index].files.name: readable[min(own)].files.name for own in sets.subsets() for index in own}


def take_inventory(options: DataOptions, names: Collection[str] | None = None) -> Inventory:
    """Read all files, or only the images with these ``names``. What is wrong with them is left in ``problems``."""
    root = options.root and options.location()
    if root and root.is_file():
        root = randen.unpack(root, options.case, cache_folder(options.cache))
    listing = find_labelled_images(root, options.images, options.masks)
    if names is not None:
        known = {files.name: files for files in (listing.findings or listing).files}
        if lost := sorted(set(names) - known.keys()):
            raise UserError(
                "\n  ".join([f"{lost[0]} is not among the labelled images of {listing.root}", *listing.problems])
            )
        others = [files.name for files in listing.files if files.name not in names]
        skipped = [f"{some(others)}: not in the run's split"] if others else []
        listing = Listing(listing.root, [files for name, files in known.items() if name in names], skipped=skipped)
    elif options.split:
        listing = apply_split_file(listing, options.split_file(), options.fold, options.folds)
    with ThreadPoolExecutor(_THREADS) as pool:
        reading = pool.map(partial(inspect, bands=options.bands), listing.files)
        inspections = list(track(reading, "Checking", len(listing.files)))
    if names is None and not options.split:
        inspections = _without_placeholders(listing, inspections)
    problems = [*listing.problems, *(problem for found in inspections for problem in found.problems)]
    channels = _common_channels([found for found in inspections if found.shape], problems)

    classes, ignore = options.classes or {}, options.ignore
    try:
        classes, ignore = _classes_of(inspections, options)
    except UserError as error:
        problems.append(str(error))
    class_map, pixels = ClassMap(classes, ignore), []
    if class_map.rest is not None:
        _account_for_rest(inspections, class_map, problems, listing.skipped)
    for found in inspections if classes else []:
        try:
            labels = class_map.lookup(list(found.areas), found.files.mask or found.files.image)
            pixels.append(np.bincount(labels, list(found.areas.values()), IGNORED)[: len(classes)].astype(np.int64))
        except UserError as error:
            problems.append(found.smoothing_problem or str(error))
        found.areas = {}  # a mask that is painted over its picture has very many

    inventory = Inventory(
        listing, {found.files.name: found for found in inspections}, problems, channels, classes, ignore
    )
    if not problems:
        originals, reader = inventory.originals(), ExampleReader(class_map, channels, options.bands)
        for found, counts in zip(inspections, pixels, strict=True):
            inventory.examples.append(_example(found, originals[found.files.name], counts, reader))
    return inventory


def _without_placeholders(listing: Listing, inspections: list[Inspection]) -> list[Inspection]:
    """Leave out a test part whose true masks were withheld, as one without masks is."""
    tested = [found for found in inspections if found.files.split == "test"]
    others = [found for found in inspections if found.files.split != "test"]
    is_cityscapes = all(found.files.mask and "_gtFine_" in found.files.mask.name for found in tested)
    if not are_placeholders([found.areas for found in tested], [found.areas for found in others], is_cityscapes):
        return inspections
    listing.files = [found.files for found in others]
    listing.skipped.append(f"{some(found.files.name for found in tested)}: the test masks are blank placeholders")
    return others


def _account_for_rest(
    inspections: list[Inspection], class_map: ClassMap, problems: list[str], skipped: list[str]
) -> None:
    """``rest`` takes any value, so refuse the mistakes that it would hide, and name the values that it ignores."""
    unlisted: set[Spelling] = set()
    for found in inspections:
        files, values = found.files, list(found.areas)
        if found.problems or files.mask is None:
            continue
        if found.is_blurred:
            problems.append(str(found.smoothing_problem))
        elif len(values) < FEWEST_VALUES:
            unlisted.update(class_map.spelt(values, (not is_listed for is_listed in class_map.lists(values))))
        elif colours := unlisted_strokes(read_mask(files.mask, files.shapes), files.image, class_map.lists(values)):
            problems.append(f"{files.mask} has strokes of {some(colours)}: add each to data.classes or data.ignore")
    if unlisted and class_map.rest == IGNORED:
        skipped.append(f"the mask values {some(sorted(unlisted, key=str), 32)}: not listed, and `rest` is ignored")


def _example(found: Inspection, original: str, counts: Array, reader: ExampleReader) -> Example:
    digests = found.digest, found.missing_digest, found.mask_digest
    example = Example(found.files, found.shape, found.sample.dtype, *digests, original, counts)
    if not example.is_texture and (example.missing_digest or reader.class_map.rest is not None):
        return replace(example, class_pixels=count_labels(reader.labels(example), len(counts)))
    return example


def _common_channels(images: list[Inspection], problems: list[str]) -> int:
    if all(image.shape[2] == 1 for image in images):
        return 1
    channels = Counter(3 if image.shape[2] == 1 else image.shape[2] for image in images).most_common(1)[0][0]
    for image in images:
        if image.shape[2] != channels and (image.shape[2], channels) != (1, 3):
            problems.append(
                f"{image.files.image} has {image.shape[2]} channels, but most have {channels}: see data.bands"
            )
    return channels


def _classes_of(inspections: list[Inspection], options: DataOptions) -> tuple[Classes, list[Spelling]]:
    """Return the classes and ignored values, as far as they are open, from the sound masks."""
    with_mask = [found for found in inspections if found.files.mask and found.areas]
    masks = [found.areas for found in with_mask if not found.smoothing_problem]
    classes = options.classes
    if classes is None and (names := [found.files.image.stem for found in inspections if not found.files.mask]):
        classes = texture_classes(names, masks, options.ignore)
    if classes is None and with_mask and not masks:
        raise UserError("\n  ".join(str(found.smoothing_problem) for found in with_mask))
    return settle_classes(masks, classes, options.ignore)
