"""Dividing images into training, validation and test sets."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import Any

import numpy as np

from glcmnet.console import UserError, some
from glcmnet.data.blocks import BlockPart, block_counts, count_in_cells, draw_layouts, usual_gap
from glcmnet.data.examples import Example, ExampleReader, count_labels
from glcmnet.data.grouping import class_folders, groups_of
from glcmnet.data.layouts import SPLITS
from glcmnet.data.layouts.splitfiles import fold_numbers
from glcmnet.data.options import DataOptions

Split = dict[str, list[Example]]

_SMALLEST_SCENE = 96
"""The side below which an image is not split by blocks unasked."""


def make_split(
    examples: list[Example], options: DataOptions, reader: ExampleReader, seed: int, seen: Collection[str] = ()
) -> tuple[Split, str]:
    """Keep the splits that the data declares, and draw the others. Also return how they were drawn.

    Images that a model has ``seen`` in training, by their ``image_key``, are drawn last.
    """
    split = {name: [example for example in examples if example.files.split == name] for name in SPLITS}
    if any(example.is_texture for example in examples):
        return split, "validation takes the bottom rows of the textures" if options.val_fraction else ""
    pool = [example for example in examples if example.files.split in (None, "train")]
    if not pool:
        raise UserError("there are no training images: add train/, with images/ and masks/")
    if options.folds and split["test"] and not (options.split and fold_numbers(options.split_file())):
        raise UserError("data.folds draws the test images, but the data declares its own: drop data.folds")
    folds = None if split["test"] else options.folds
    if folds and options.fold >= folds:
        raise UserError(f"data.fold {options.fold} needs data.folds set to more than {options.fold}")
    fractions = {"test": 0 if folds else options.test_fraction, "val": options.val_fraction}
    fractions = {name: 0 if split[name] else fraction for name, fraction in fractions.items()}
    drawn = [name for name in ("val", "test") if fractions[name] or (name == "test" and folds)]
    fold = slice(options.fold, None, folds) if folds else None
    kinds = class_folders(pool, options.classes or ())
    groups = groups_of(pool, options.groups, kinds)

    too_few = len(groups) < max(len(drawn) + 1, folds or 0) or (
        fold is not None and len(groups) - len(groups[fold]) < len(drawn)
    )
    are_scenes = len(groups) == len(pool) and min(min(example.shape[:2]) for example in pool) >= _SMALLEST_SCENE
    if drawn and (options.blocks or (too_few and are_scenes and options.blocks is None)):
        parts, how = _by_blocks(pool, fractions, fold, options, reader)
    elif too_few:
        folders = sorted({example.files.group for example in pool if example.files.group} - kinds)
        whole = folders and f" Each of the folders {some(folders)} stays whole, unless a data.split file divides it."
        raise UserError(
            f"{len(groups)} images or groups are too few to train, validate and test on: add more, "
            f"{'lower data.folds' if folds else 'set data.val_fraction or data.test_fraction to 0'}, "
            f"or divide each image with data.blocks.{whole or ''}"
        )
    else:
        parts = _by_groups(groups, fractions, fold, options.split_seed, seen, kinds)
        how = f"{len(pool)} images" + f", in {len(groups)} groups that stay whole" * (len(groups) < len(pool))
        how += f", across the folders {some(sorted(kinds))}, which are classes" if kinds else ""
    if empty := [name for name in ("train", *drawn) if not parts[name]]:
        raise UserError(
            f"the labels are too few or too close together to leave any for {empty[0]}: label more places, "
            "lower data.blocks or data.gap, or set data.val_fraction and data.test_fraction to 0"
        )
    order = np.random.default_rng(seed).permutation(len(parts["train"]))[: options.train_images]
    split |= {name: parts[name] for name in drawn} | {"train": [parts["train"][index] for index in order]}
    names = " and ".join(name + f" (fold {options.fold} of {folds})" * bool(name == "test" and folds) for name in drawn)
    how = f"{names} drawn with split_seed {options.split_seed} from {how}" if drawn else ""
    return {name: sorted(part, key=lambda example: example.name) for name, part in split.items()}, how


def _by_groups(
    groups: list[list[Example]],
    fractions: Mapping[str, float],
    fold: slice | None,
    seed: int,
    seen: Collection[str],
    kinds: Collection[str],
) -> Split:
    """Each split gets its share of the class folders that ``kinds`` names."""

    def kind(group: list[Example]) -> str:
        return str(group[0].files.group) if group[0].files.group in kinds else ""

    def evenly_mixed(groups: list[list[Example]]) -> list[list[Example]]:
        by_kind = [list(own) for _, own in groupby(sorted(groups, key=kind), kind)]
        placed = [((rank + 0.5) / len(own), group) for own in by_kind for rank, group in enumerate(own)]
        return [group for _, group in sorted(placed, key=lambda pair: pair[0])]

    groups = sorted((groups[index] for index in np.random.default_rng(seed).permutation(len(groups))), key=kind)
    total = sum(map(len, groups))

    def take(fraction: float, spare: int) -> list[Example]:
        """Take groups for as long as that brings their share nearer to the fraction."""
        taken: list[Example] = []
        while fraction and len(groups) > spare and (not taken or len(taken) + len(groups[0]) / 2 <= fraction * total):
            taken += groups.pop(0)
        return taken

    if fold:
        test = [example for group in groups[fold] for example in group]
        del groups[fold]
        groups = evenly_mixed(groups[fold.start :] + groups[: fold.start])  # each fold validates on other groups
    else:
        groups = sorted(evenly_mixed(groups), key=lambda group: any(example.image_key in seen for example in group))
        test = take(fractions["test"], spare=1 + bool(fractions["val"]))
    return {"test": test, "val": take(fractions["val"], spare=1), "train": [one for group in groups for one in group]}


def _by_blocks(
    scenes: list[Example],
    fractions: Mapping[str, float],
    fold: slice | None,
    options: DataOptions,
    reader: ExampleReader,
) -> tuple[Split, str]:
    if copy := next((scene for scene in scenes if scene.original != scene.name), None):
        raise UserError(f"{copy.files.image} is a copy of {copy.original}, so their blocks would leak: remove it")
    gap = options.gap or max(2, usual_gap([scene.shape[:2] for scene in scenes]))
    side, classes = None if isinstance(options.blocks, bool) else options.blocks, len(reader.class_map.names)
    counts = [count_in_cells(reader.labels(s), block_counts(s.shape, side, gap), gap, classes) for s in scenes]
    layouts = draw_layouts(counts, fractions, options.split_seed, fold)
    parts = {
        name: [_part(scene, layout, gap, name, reader) for scene, layout in zip(scenes, layouts, strict=True)]
        for name in SPLITS
    }
    blocks = sum(mark != "." for layout in layouts for row in layout for mark in row)
    split = {name: [part for part in own if part.class_pixels.any()] for name, own in parts.items()}
    kept, given = (sum(int(one.class_pixels.sum()) for one in own) for own in (chain(*split.values()), scenes))
    lost = f"{1 - kept / given:.0%} of the labels lie in that gap and are not used"
    return split, f"{blocks} labelled blocks, with a gap of {gap} pixels between the splits; {lost}"


def _part(scene: Example, layout: Sequence[str], gap: int, name: str, reader: ExampleReader) -> Example:
    part = replace(scene, blocks=BlockPart((scene.shape[0], scene.shape[1]), tuple(layout), gap, name))
    return replace(part, class_pixels=count_labels(reader.labels(part), len(scene.class_pixels)))


def describe_split(split: Split) -> dict[str, Any]:
    """Return each split's images with a digest of their content, and the layout of any blocks."""
    described: dict[str, Any] = {name: {one.name: one.fingerprint for one in part} for name, part in split.items()}
    parts = {one.name: one.blocks for part in split.values() for one in part if one.blocks}
    blocks = {name: part.described for name, part in parts.items()}
    return described | {"blocks": blocks} if blocks else described


def saved_names(described: Mapping[str, Any]) -> set[str]:
    return {image for name in SPLITS for image in described[name]}


def restore_part(
    examples: list[Example], described: Mapping[str, Any], name: str, reader: ExampleReader
) -> list[Example]:
    """Return one split of ``describe_split`` again."""
    by_name, blocks = {example.name: example for example in examples}, described.get("blocks", {})
    return [
        _part(by_name[image], blocks[image]["layout"], blocks[image]["gap"], name, reader)
        if image in blocks
        else by_name[image]
        for image in described[name]
    ]
