"""Which mask values mean which class, in both directions."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, count

import numpy as np
from PIL import ImageColor

from glcmnet.arrays import Array
from glcmnet.console import UserError, some
from glcmnet.io.masks import MaskValue
from glcmnet.io.shapes import UNLABELLED
from glcmnet.io.writers import NO_LABEL

IGNORED = NO_LABEL
"""The label of pixels that count in neither loss nor scores."""

REST = "rest"
"""Stands for every value that is not listed."""
TRANSPARENT = "transparent"
BACKGROUND_LABELS = (UNLABELLED, "background")
IGNORE_LABEL = "__ignore__"

Spelling = int | str
Classes = dict[str, list[Spelling]]

_DISPLAY = "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #8c564b #e377c2 #bcbd22 #17becf #ffffff #aec7e8 #ffbb78 #98df8a"


def _is_colour(spelling: object) -> bool:
    return str(spelling).startswith("#")


class ClassMap:
    """Turns the values of masks into labels 0..K−1, and labels back into values."""

    def __init__(self, classes: Mapping[str, Sequence[Spelling]], ignore: Sequence[Spelling] = ()) -> None:
        self.names, self.settings = list(classes), (dict(classes), list(ignore))
        self._first = [next((v for v in values if v not in (REST, TRANSPARENT)), None) for values in classes.values()]
        listed: dict[Spelling | None, int] = {v: label for label, values in enumerate(classes.values()) for v in values}
        listed |= dict.fromkeys(ignore, IGNORED)
        self.rest, self._transparent = listed.get(REST), listed.get(TRANSPARENT)
        self.void = next((value for value in ignore if isinstance(value, int)), None)
        """A number that means "no label" in the masks."""
        self._labels = {name: label for label, name in enumerate(classes)} | {IGNORE_LABEL: IGNORED} | listed
        background = [self._labels[name] for name in (*BACKGROUND_LABELS, 0, "#000000") if name in self._labels]
        if background:
            self._labels[UNLABELLED] = background[0]

    def find(self, values: Sequence[MaskValue]) -> list[int | None]:
        """Return the label of each of a mask's values, or None where it has none."""
        by_entry = self._reads_entries(values)
        labels = (self._find(value, by_entry) for value in values)
        return [self.rest if label is None else label for label in labels]

    def lists(self, values: Sequence[MaskValue]) -> list[bool]:
        """Tell of each of a mask's values whether it has a label without ``rest``."""
        by_entry = self._reads_entries(values)
        return [self._find(value, by_entry) is not None for value in values]

    def spelt(self, values: Sequence[MaskValue], chosen: Iterable[bool]) -> list[Spelling]:
        """Return some of a mask's values as the user would list them."""
        place, by_entry = 0 if any(map(_is_colour, self._first)) else -1, self._reads_entries(values)
        return [_spellings(value, by_entry)[place] for value in compress(values, chosen)]

    def lookup(self, values: Sequence[MaskValue], source: object) -> Array:
        """Return the label of each of a mask's values, or refuse one that has none."""
        labels = self.find(values)
        if unknown := self.spelt(values, (label is None for label in labels)):
            fix = ". If the labels are painted over the picture, add `rest` to data.ignore" * (len(unknown) > 8)
            raise UserError(f"{source} has unknown value {some(unknown)}: add it to data.classes or data.ignore{fix}")
        return np.array(labels, np.uint8)

    def _find(self, value: MaskValue, by_entry: bool) -> int | None:
        if value.transparent and self._transparent is not None:
            return self._transparent
        for spelling in _spellings(value, by_entry):
            if spelling in self._labels:
                return self._labels[spelling]
        return IGNORED if value.nodata else None

    def _reads_entries(self, values: Sequence[MaskValue]) -> bool:
        """Tell whether a palette's entries are the numbers, or its greys, as in a grey file that was optimised."""
        greys = {value.grey for value in values}
        if not greys <= self._labels.keys():
            return True
        white_would_be_void = greys <= {0, 255} and self._labels.get(255) == IGNORED
        return white_would_be_void and all(value.entry in self._labels for value in values)

    def colours(self) -> Array:
        """Return a colour (256, 3) for each label: the masks' own where they have any."""
        spare = _DISPLAY.split()
        colours = np.zeros((256, 3), np.uint8)
        for label, first in enumerate(self._first):
            if _is_colour(first):
                colours[label] = ImageColor.getrgb(str(first))
            else:  # darker on each round of the list
                colours[label] = np.array(ImageColor.getrgb(spare[label % len(spare)])) * 0.6 ** (label // len(spare))
        return colours

    def mask_values(self) -> list[int] | list[str]:
        """Return what a predicted mask holds for each class: what the training masks held."""
        if any(map(_is_colour, self._first)):
            free = (grey for grey in count() if not {grey, "#" + f"{grey:02X}" * 3} & self._labels.keys())
            values = [first if isinstance(first, int) or _is_colour(first) else next(free) for first in self._first]
            return ["#" + f"{value % 256:02X}" * 3 if isinstance(value, int) else str(value) for value in values]
        if any(isinstance(first, str) for first in self._first):  # label files have no values of their own
            return list(range(len(self.names)))
        free = (number for number in count() if number not in self._labels)
        return [next(free) if first is None else int(first) for first in self._first]


def _spellings(value: MaskValue, by_entry: bool) -> list[Spelling]:
    number = value.entry if by_entry and value.entry is not None else value.grey
    numeric = int(value.label) if value.label and value.label.isdecimal() else None
    return [spelling for spelling in (value.label, numeric, value.colour, number) if spelling is not None]
