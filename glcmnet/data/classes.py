"""Which mask values mean which class, in both directions."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor

from glcmnet.arrays import Array
from glcmnet.config.schema import MAX_CLASSES
from glcmnet.console import UserError
from glcmnet.data.masks import Mask, Value
from glcmnet.data.shapes import UNLABELLED

IGNORED = 255
"""The label of pixels that count in neither loss nor scores."""

Spelling = int | str
Classes = dict[str, list[Spelling]]

_BACKGROUND = (UNLABELLED, "background")
_IGNORE_LABEL = "__ignore__"
_DISPLAY = "#1f77b4 #ff7f0e #2ca02c #d62728 #9467bd #8c564b #e377c2 #bcbd22 #17becf #ffffff #aec7e8 #ffbb78 #98df8a"


class ClassMap:
    """Turns masks into labels 0..K−1, and labels back into masks."""

    def __init__(self, classes: Mapping[str, Sequence[Spelling]], ignore: Sequence[Spelling] = ()) -> None:
        self.names = list(classes)
        self._written = [values[0] for values in classes.values()]
        self._labels: dict[Spelling | None, int] = {name: label for label, name in enumerate(classes)}
        self._labels |= {value: label for label, values in enumerate(classes.values()) for value in values}
        self._labels |= dict.fromkeys([_IGNORE_LABEL, *ignore], IGNORED)
        background = [self._labels[name] for name in (*_BACKGROUND, 0, "#000000") if name in self._labels]
        if background:
            self._labels[UNLABELLED] = background[0]

    def lookup(self, values: Sequence[Value], source: object) -> Array:
        """Return the label of each of a mask's values, or refuse one that has none."""
        # A grey palette is usually an optimised grey file; otherwise its entries are the numbers.
        greys = [value.grey for value in values]
        by_entry = any(grey not in self._labels for grey in greys)
        labels, unknown = [], []
        for value in values:
            number = value.entry if by_entry and value.entry is not None else value.grey
            numeric = int(value.label) if value.label and value.label.isdecimal() else None
            spellings = [spelling for spelling in (value.label, numeric, value.colour, number) if spelling is not None]
            if found := [self._labels[spelling] for spelling in spellings if spelling in self._labels]:
                labels.append(found[0])
            else:
                in_colours = any(str(written).startswith("#") for written in self._written)
                unknown.append(spellings[0] if in_colours else spellings[-1])
        if unknown:
            listed = ", ".join(map(str, unknown[:8])) + (f" and {len(unknown) - 8} more" if len(unknown) > 8 else "")
            raise UserError(f"{source} has unknown value {listed}: add it to data.classes or data.ignore")
        return np.array(labels, np.uint8)

    def labels(self, mask: Mask, source: object) -> Array:
        labels: Array = self.lookup(mask.values, source)[mask.indices]
        return labels

    def colours(self) -> Array:
        """Return a colour (256, 3) for each label: the masks' own where they have any."""
        spare = _DISPLAY.split()
        colours = np.zeros((256, 3), np.uint8)
        for label, written in enumerate(self._written):
            if str(written).startswith("#"):
                colours[label] = ImageColor.getrgb(str(written))
            else:  # darker on each round of the list
                colours[label] = np.array(ImageColor.getrgb(spare[label % len(spare)])) * 0.6 ** (label // len(spare))
        return colours

    def save(self, labels: Array, path: Path) -> None:
        """Write labels as a PNG in the training masks' values."""
        numbers = [written for written in self._written if isinstance(written, int)]
        if len(numbers) == len(self._written):
            Image.fromarray(np.array(numbers).astype(np.uint8 if max(numbers) < 256 else np.uint16)[labels]).save(path)
        elif any(str(written).startswith("#") for written in self._written):
            colours = self.colours()
            for label, written in enumerate(self._written):
                if isinstance(written, int):
                    colours[label] = written % 256
            Image.fromarray(colours[labels]).save(path, compress_level=3)
        else:  # label files have no values of their own
            Image.fromarray(labels).save(path)


def find_classes(masks: Sequence[Collection[Value]], ignore: Collection[Spelling]) -> Classes:
    """Return the classes of masks that hold these values."""
    values = {value for mask in masks for value in mask if not set(ignore) & {value.colour, value.label}}
    if labels := {value.label for value in values if value.label is not None}:
        names = sorted(labels - {*_BACKGROUND, _IGNORE_LABEL})
        return _checked({name: [number] for number, name in enumerate(["background", *names])})

    coloured = [value for value in values if value.grey is None]
    entries = {(value.entry, value.colour) for value in values if value.entry is not None}
    one_palette = len(entries) == len(dict(entries)) == len({colour for _, colour in entries})
    if coloured and not (one_palette and all(value.entry is not None for value in coloured)):
        colours = sorted({str(value.colour) for value in values if value.grey not in ignore})
        return _checked({colour: [colour] for colour in colours})

    def number(value: Value) -> int:
        return (value.entry if coloured and value.entry is not None else value.grey) or 0

    numbers = sorted({number(value) for value in values} - set(ignore))
    either = numbers == [0, 1, 255] and not any({1, 255} <= {number(value) for value in mask} for mask in masks)
    if either and len(masks) > 1:  # some saved as 0/1, some as 0/255
        return {"background": [0], "foreground": [255, 1]}
    if len(numbers) == 2 and numbers[0] == 0:
        return {"background": [0], "foreground": [numbers[1]]}
    return _checked({f"class_{found}": [found] for found in numbers})


def _checked(classes: Classes) -> Classes:
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise UserError(
            f"the masks hold {len(classes)} distinct values, but training needs 2 to {MAX_CLASSES} classes: "
            "check that they are label masks, or set data.classes"
        )
    return classes
