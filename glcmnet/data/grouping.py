"""Which images are so closely related that they must not be both trained on and scored."""

import re
from collections import defaultdict
from collections.abc import Iterable

from scipy.cluster.hierarchy import DisjointSet

from glcmnet.arrays import Array
from glcmnet.console import UserError
from glcmnet.data.examples import Example
from glcmnet.data.layouts.groups import augmented_from
from glcmnet.data.layouts.names import CLASS_WORDS, KNOWN, folder_words


def class_folders(examples: Iterable[Example], classes: Iterable[str]) -> set[str]:
    """Return the groups that sort images by what they show, such as benign/ and malignant/, and so are no groups.

    Their names or their masks must say so, as dividing a patient's folder would leak. Numbered ones never count.
    """
    names, shown = {}, dict[str, Array]()
    for example in examples:
        group = example.files.group
        if group and group != augmented_from(example.files.image):
            name = folder_words(group.rpartition("/")[2])
            if not any(map(str.isdecimal, name)):
                names[group], shown[group] = set(name) - KNOWN, shown.get(group, False) | (example.class_pixels > 0)
    class_words = CLASS_WORDS.union(*((word, f"{word}s") for name in classes for word in folder_words(name)))
    has_one_folder = sum(shown.values()) == 1
    with_own_class = sum(bool((own & has_one_folder).any()) for own in shown.values())
    by_name = any(name and name <= class_words for name in names.values())
    return set(names) if by_name or with_own_class >= max(2, len(names) - 1) else set()


def groups_of(examples: list[Example], pattern: re.Pattern[str] | None, not_groups: set[str]) -> list[list[Example]]:
    """Join images of one folder, those whose names tie them, and copies of one image."""
    sets = DisjointSet(range(len(examples)))
    first: dict[tuple[str, object], int] = {}
    for index, example in enumerate(examples):
        files = example.files
        if pattern and not pattern.search(files.image.stem):
            raise UserError(f"data.groups does not match the name of {files.image}: widen the pattern")
        folder = files.inner_group if files.group in not_groups else files.group
        for tie in {("pixels", example.original), ("folder", folder), *_name_ties(example, pattern)}:
            if tie[1]:
                sets.merge(index, first.setdefault(tie, index))
    groups = defaultdict(list)
    for index, example in enumerate(examples):
        groups[sets[index]].append(example)
    return list(groups.values())


def related_to_scored(examples: list[Example], pattern: re.Pattern[str] | None) -> list[Example]:
    """Return the training images whose names tie them to an image that the data declares as val or test.

    Folders do not count here. They are only our guess at the groups, which a declared split overrules.
    """
    is_scored = [example.files.split in ("val", "test") for example in examples]
    ties = [_name_ties(example, pattern) for example in examples]
    scored = set().union(*(own for own, held_out in zip(ties, is_scored, strict=True) if held_out))
    return [one for one, own, held_out in zip(examples, ties, is_scored, strict=True) if own & scored and not held_out]


def divided_folders(examples: list[Example], classes: Iterable[str]) -> list[str]:
    """Return the groups that have both declared val or test images, and others."""
    scored = {example.files.group for example in examples if example.files.split in ("val", "test")}
    others = {example.files.group for example in examples if example.files.split not in ("val", "test")}
    return sorted(filter(None, (scored & others) - class_folders(examples, classes)))


def _name_ties(example: Example, pattern: re.Pattern[str] | None) -> set[tuple[str, object]]:
    match = pattern and pattern.search(example.files.image.stem)
    ties = {"name": match and (match.groups() or match[0]), "source": augmented_from(example.files.image)}
    return {tie for tie in ties.items() if tie[1]}
