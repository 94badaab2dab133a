"""Finding out, from the values that masks hold, which are classes and which mean "no label"."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from glcmnet.console import UserError
from glcmnet.data.classes import BACKGROUND_LABELS, IGNORE_LABEL, REST, TRANSPARENT, Classes, ClassMap, Spelling
from glcmnet.data.options import MAX_CLASSES
from glcmnet.io.masks import MaskValue

Masks = Sequence[Collection[MaskValue]]

_BLACK = "#000000"
_WHITES = (255, 65535)


def settle_classes(masks: Masks, classes: Classes | None, ignore: Sequence[Spelling]) -> tuple[Classes, list[Spelling]]:
    """Return the classes and the ignored values, with whatever the user has left open taken from the masks."""
    classes, ignore = _settle(masks, classes, list(ignore))
    taken = {*ignore, *(value for values in classes.values() for value in values)}
    declared = {value for mask in masks for value in mask if value.nodata and value.colour not in taken}
    numbers = {value.grey if value.entry is None else value.entry for value in declared} - taken
    return classes, ignore + sorted(number for number in numbers if number is not None and abs(number) < 2**31)


def _settle(masks: Masks, classes: Classes | None, ignore: list[Spelling]) -> tuple[Classes, list[Spelling]]:
    listed = {value for values in (classes or {}).values() for value in values}
    if not {TRANSPARENT, REST} & {*listed, *ignore} and _transparent_is_unlabelled(masks, listed):
        ignore.append(TRANSPARENT)
    if classes is None:
        if REST in ignore:
            raise UserError("data.ignore has `rest`, which is everything but the classes: list those in data.classes")
        return _discover(masks, ignore)

    class_map, numbers = ClassMap(classes, ignore), {value for value in listed if isinstance(value, int)}
    labels = [dict(zip(mask, class_map.find(list(mask)), strict=True)) for mask in masks]
    unknown = [{_number(value) for value, label in mask.items() if label is None} for mask in labels]
    strays = set().union(*unknown) - {None}
    if list(classes.values()) == [[0], [1]] and strays == {255}:
        both = [255 in own for own, mask in zip(unknown, labels, strict=True) if 1 in mask.values()]
        if not any(both):  # 0/255 masks, or a mix that only the user can explain
            return (classes if both else dict(zip(classes, [[0], [255, 1]], strict=True))), ignore
    void = _void(sorted(numbers | {int(stray or 0) for stray in strays}), can_ask=False)
    return classes, ignore + [number for number in void if number in strays]


def _number(value: MaskValue) -> int | None:
    return value.entry if value.grey is None else value.grey


def _transparent_is_unlabelled(masks: Masks, listed: Collection[Spelling]) -> bool:
    """Tell strokes of several classes on an empty layer from one class on a background that does not show."""
    layers = [mask for mask in masks if any(value.transparent for value in mask)]
    if not layers or any(value.colour == _BLACK and not value.transparent for mask in layers for value in mask):
        return bool(layers) and len({value for mask in layers for value in mask}) > 2
    if listed:
        return 0 not in listed and _BLACK not in listed
    opaque = {value.colour or value.grey for mask in masks for value in mask if not value.transparent}
    return len(opaque) > 1 and _BLACK not in opaque


def _void(numbers: Sequence[int], can_ask: bool = True) -> list[int]:
    """Return those of these sorted values that stand beside class indices by convention: negative ones, and white."""
    negative = [number for number in numbers if number < 0]
    if any(second - first == 1 for first, second in pairwise(negative)):
        negative = []  # they count on, so they are classes
    others = [number for number in numbers if number not in negative]
    if len(others) < 2:
        return []
    if len(others) == 2 or others[-1] not in _WHITES:
        return negative
    *indices, white = others
    if indices[-1] < white // 8 or any(b - a == 1 and b < 100 for a, b in pairwise(indices)):
        return [*negative, white]
    if can_ask and indices[-1] < 0.4 * white:
        raise UserError(
            f"the masks hold {', '.join(map(str, others))}, and {white} may be a class or mark unlabelled pixels: "
            "list it in data.classes, or in data.ignore"
        )
    return negative  # greys that were spread out to be seen


def _discover(masks: Masks, ignore: list[Spelling]) -> tuple[Classes, list[Spelling]]:
    def is_ignored(value: MaskValue) -> bool:
        return value.colour in ignore or value.label in ignore or (value.transparent and TRANSPARENT in ignore)

    values = {value for mask in masks for value in mask if not is_ignored(value)}
    if labels := {value.label for value in values if value.label is not None}:
        names = sorted(labels - {*BACKGROUND_LABELS, IGNORE_LABEL})
        return _checked({name: [number] for number, name in enumerate(["background", *names])}), ignore

    # Writers often declare the background of a two-valued mask as no-data.
    with_data = {value for value in values if not value.nodata}
    values = with_data if len({value.colour or value.grey for value in with_data}) > 1 else values
    values = {value for value in values if value.colour is not None or value.grey is not None}
    coloured = [value for value in values if value.grey is None]
    entries = {(value.entry, value.colour) for value in values if value.entry is not None}
    one_palette = len(entries) == len(dict(entries)) == len({colour for _, colour in entries})
    if coloured and not (one_palette and all(value.entry is not None for value in coloured)):
        colours = sorted({str(value.colour) for value in values if value.grey not in ignore})
        return _checked({colour: [colour] for colour in colours}), ignore

    def number(value: MaskValue) -> int:
        return (value.entry if coloured and value.entry is not None else value.grey) or 0

    numbers = sorted({number(value) for value in values} - set(ignore))
    either = numbers == [0, 1, 255] and not any({1, 255} <= {number(value) for value in mask} for mask in masks)
    if either and len(masks) > 1:  # some saved as 0/1, some as 0/255
        return {"background": [0], "foreground": [255, 1]}, ignore
    void = _void(numbers)
    numbers = [found for found in numbers if found not in void]
    if len(numbers) == 2 and numbers[0] == 0:
        return {"background": [0], "foreground": [numbers[1]]}, [*ignore, *void]
    return _checked({f"class_{found}": [found] for found in numbers}), [*ignore, *void]


def _checked(classes: Classes) -> Classes:
    if not 2 <= len(classes) <= MAX_CLASSES:
        painted = ". If the labels are painted over the picture, also set data.ignore to `rest`" * (len(classes) > 2)
        raise UserError(
            f"the masks hold {len(classes)} distinct values, but training needs 2 to {MAX_CLASSES} classes: "
            f"check that they are label masks, or set data.classes{painted}"
        )
    return classes


def are_placeholders(tested: Masks, others: Masks, is_cityscapes: bool) -> bool:
    """Tell whether test masks only stand in for withheld ones: all black, all void, or Cityscapes' own.

    Those of Cityscapes mark only the car and the picture's border, with the numbers 0 to 3 of its 34.
    """
    if len(tested) < 2 or not all(tested):
        return False
    shown, usual = ({_number(value) for mask in masks for value in mask} for masks in (tested, others))
    if is_cityscapes and shown <= {0, 1, 2, 3} and {7, 11, 21} <= usual:  # road, building and vegetation
        return True
    return (shown == {0} and len(usual) > 1) or (shown == {255} and len(usual - shown) > 1)


def texture_classes(names: list[str], masks: Masks, ignore: Sequence[Spelling]) -> Classes:
    """Return a class for each training texture, paired in order with the values of the composite's mask."""
    if len(names) < 2 or len(set(names)) < len(names):
        raise UserError("textures/ needs one image for each of two or more classes, each with its own name")
    values = [found[0] for found in settle_classes(masks, None, ignore)[0].values()] if masks else []
    if all(name.isdecimal() for name in names):
        names = sorted(names, key=int)
        if set(values) <= {int(name) for name in names}:
            return {name: [int(name)] for name in names}
    if masks and len(values) != len(names):
        raise UserError(f"mask.png holds {len(values)} values for {len(names)} textures: pair them in data.classes")
    return {name: [value] for name, value in zip(names, values or range(1, len(names) + 1), strict=True)}
