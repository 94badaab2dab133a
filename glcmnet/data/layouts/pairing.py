"""Telling which mask belongs to which image, by their names and the nearness of their folders."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from glcmnet.console import UserError, joined
from glcmnet.data.layouts.folders import Folder
from glcmnet.data.layouts.names import IMAGE_WORDS, MASK_WORDS, SIDE_WORDS, SPLIT_WORDS, is_plain, words
from glcmnet.io.files import folded

_MASK_ENDING = re.compile(r"([_ .-](mask|label|gt|seg)|\.(jpe?g|png|tiff?|bmp|webp))$")
_IMAGE_MARKS = {*IMAGE_WORDS, *SPLIT_WORDS, "rgb", "raw"}

Key = str | tuple[str, ...]
Claims = dict[Path, list[Path]]
"""The masks that may belong to each image."""


def mask_words_in(path: Path) -> int:
    return sum(word in MASK_WORDS for word in words(path.stem))


def _image_keys(path: Path) -> list[Key]:
    name = words(path.stem)
    core = [word for word in (name[:-1] if name[1:][-1:] == ("0000",) else name) if word not in _IMAGE_MARKS]
    return [folded(path.stem), name, ("", *core)]


def _mask_keys(path: Path, is_mask: bool) -> Iterator[Key]:
    """Yield the keys that a mask's image may have, the most literal first."""
    stem, name = folded(path.stem), words(path.stem)
    yield stem
    yield _MASK_ENDING.sub("", stem)
    shorter = [tuple(word for word in name if word not in MASK_WORDS)]
    shorter += [name[:cut] for cut in range(len(name) - 1, 0, -1) if name[cut] in MASK_WORDS]
    if is_mask and (ending := re.search(r"[_ .-]+[^_ .-]*[^\W\d_][^_ .-]*$", stem)):  # any mark, such as _L
        shorter.append(words(stem[: ending.start()]))
    for each in shorter:
        yield each
        yield "", *each


class Images:
    """Pictures that can be looked up by a mask's name."""

    def __init__(self, paths: Iterable[Path], folders: Mapping[Path, Folder]) -> None:
        self.folders = folders
        self._index: dict[Key, dict[object, list[Path]]] = defaultdict(lambda: defaultdict(list))
        self._in_folder: dict[Path, list[Path]] = defaultdict(list)
        for path in paths:
            self._in_folder[path.parent].append(path)
            for key in _image_keys(path):
                self._index[key][folders[path.parent].place].append(path)

    def claims(self, masks: Iterable[Path], are_masks: bool = True) -> Claims:
        """Match masks to images. Unless they ``are_masks`` for sure, their own names must say so."""
        by_folder = defaultdict(list)
        for mask in masks:
            by_folder[mask.parent].append(mask)
        claims: Claims = defaultdict(list)
        for parent, own in by_folder.items():
            folder = self.folders[parent]
            found = self._match(own, are_masks, True) or self._match(own, are_masks, False)
            # A mask whose image is missing must not settle for a namesake in a folder further away.
            nearness = {
                path: folder.nearness(self.folders[path])
                for path in {image.parent for _, images in found for image in images}
            }
            nearest = max(nearness.values(), default=None)
            for mask, images in found:
                for image in self._likeliest(mask, [image for image in images if nearness[image.parent] == nearest]):
                    claims[image].append(mask)
        return claims

    def _match(self, masks: list[Path], are_masks: bool, strictly: bool) -> list[tuple[Path, list[Path]]]:
        return [(mask, images) for mask in masks if (images := self._images_of(mask, are_masks, strictly))]

    def _images_of(self, mask: Path, is_mask: bool, strictly: bool) -> list[Path]:
        folder, marks = self.folders[mask.parent], mask_words_in(mask)

        def fits(image: Path) -> bool:
            return folder.suits(self.folders[image.parent]) and (is_mask or mask_words_in(image) < marks)

        for key in _mask_keys(mask, is_mask):
            places = self._index.get(key, {})
            lists = [places.get(folder.place, [])] if strictly else places.values()
            if images := [image for images in lists for image in images if fits(image)]:
                return images
        if marks and is_plain(words(mask.stem)):  # such as labels.tif beside one scene
            beside = [image for image in self._in_folder.get(mask.parent, []) if not mask_words_in(image)]
            return beside if len(beside) == 1 else []
        return []

    def _likeliest(self, mask: Path, images: list[Path]) -> list[Path]:
        def rank(image: Path) -> tuple[bool, int]:
            return self.folders[image.parent].role == "image", -len(self.folders[image.parent].words)

        best = max(map(rank, images), default=None)
        images = [image for image in images if rank(image) == best]
        if len({image.parent for image in images}) > 1:
            raise UserError(
                f"{mask} may be the mask of {images[0]} or of {images[-1]}: "
                "name the images' folder in data.images, and the masks' in data.masks"
            )
        return images


@dataclass
class Pairs:
    masks: dict[Path, list[Path]] = field(default_factory=dict)
    """Each image's mask, and then any that add objects to it."""
    clashes: dict[Path, str] = field(default_factory=dict)
    passed_over: set[Path] = field(default_factory=set)


def settle(claims: Claims, folders: Mapping[Path, Folder]) -> Pairs:
    """Choose one mask for each image, or refuse where two kinds of mask are equally likely."""

    def kind(image: Path, mask: Path) -> frozenset[str]:
        name = words(mask.stem)
        marks = [word for word in name if not word.isdecimal() and word not in words(image.stem)]
        return folders[mask.parent].role_words.union(marks)

    kinds = {(image, mask): kind(image, mask) for image, masks in claims.items() for mask in masks}
    contests = {frozenset(kinds[image, mask] for mask in masks) for image, masks in claims.items()}
    beaten = {one for rivals in contests for one in rivals if any(_beats(other, one) for other in rivals)}
    pairs, owners = Pairs(), defaultdict(list)
    for image, masks in claims.items():
        pairs.passed_over |= {mask for mask in masks if kinds[image, mask] in beaten}
        if masks := sorted((mask for mask in masks if kinds[image, mask] not in beaten), key=lambda mask: mask.stem):
            _refuse_rivals(image, masks, {kinds[image, mask] - MASK_WORDS for mask in masks})
            owners[masks[0]].append(image)
            pairs.masks[image] = masks
    for first, images in owners.items():
        masks = pairs.masks[images[0]]
        numbered = re.compile(rf"{re.escape(first.stem)}[_ .-]*\d+")
        if len(images) > 1 or not all(numbered.fullmatch(mask.stem) for mask in masks[1:]):
            clash = f"{', '.join(map(str, images + masks))} share one name: keep one image and one mask"
            pairs.clashes |= dict.fromkeys(images + masks, clash)
    pairs.masks = {image: masks for image, masks in pairs.masks.items() if image not in pairs.clashes}
    return pairs


def _beats(kind: frozenset[str], other: frozenset[str]) -> bool:
    """Class masks beat instance masks and previews, and ``masks`` beats ``masks_old``."""
    if SIDE_WORDS.isdisjoint(kind) != SIDE_WORDS.isdisjoint(other):
        return SIDE_WORDS.isdisjoint(kind)
    return kind < other and not MASK_WORDS.issuperset(other - kind)


def _refuse_rivals(image: Path, masks: list[Path], kinds: Collection[object]) -> None:
    if len(kinds) > 1 or len({mask.parent for mask in masks}) > 1:
        first, last = masks[0], masks[-1]
        example = first.parent.name if first.parent != last.parent else "*" + first.name.removeprefix(image.stem)
        raise UserError(
            f"{joined(masks)} may each be the mask of {image}: choose with data.masks, such as {example!r}, "
            "and name the images in data.images if need be"
        )
