"""Pairing the images and masks of a region table. Unlike in training, an image may have several masks, or share one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from glcmnet.console import UserError
from glcmnet.data.layouts.folders import files_under
from glcmnet.data.layouts.listing import name_unused
from glcmnet.data.layouts.names import IMAGE_WORDS, MASK_WORDS, words
from glcmnet.data.layouts.written import WRITTEN, own_outputs
from glcmnet.io.files import folded
from glcmnet.io.images import IMAGE_SUFFIXES
from glcmnet.io.volumes import VOLUME_SUFFIXES

_SUFFIXES = (*VOLUME_SUFFIXES, *IMAGE_SUFFIXES)


class Case(NamedTuple):
    image: Path
    mask: Path


class Cases(NamedTuple):
    found: list[Case]
    problems: list[str]
    skipped: list[str]
    inputs: list[Path]


def find_cases(images: Sequence[Path], masks: Sequence[Path]) -> Cases:
    """Pair files by name. One mask that is given as a file serves every image."""
    skipped: list[str] = []
    image_files, mask_files = _listed(images, skipped), _listed(masks, skipped)
    resolved = [{path.resolve() for path in files} for files in (image_files, mask_files)]
    one_mask = len(masks) == 1 and masks[0].is_file()
    # A file that is on both sides is a mask if it was named as one, or lies in a folder for masks alone.
    only_masks = not resolved[1] >= resolved[0]
    for path in [path for path in mask_files if path.resolve() in resolved[0]]:
        if not (only_masks or path in masks or MASK_WORDS & set(words(mask_files[path]))):
            del mask_files[path]
    taken = {path.resolve() for path in mask_files}
    image_files = {path: name for path, name in image_files.items() if path.resolve() not in taken}
    for files, given in ((image_files, images), (mask_files, masks)):
        if not files:
            raise UserError(
                f"{', '.join(map(str, given))} holds no {'image' if files is image_files else 'mask'}: files end in "
                f"{', '.join(_SUFFIXES)}, and a mask beside its image has a name such as NAME_mask"
            )

    partners = {image: list(mask_files) for image in image_files} if one_mask else _partners(image_files, mask_files)
    problems = [f"{image} has no mask of its name: add one" for image, own in partners.items() if not own]
    used = {mask for own in partners.values() for mask in own}
    for mask in (mask for mask in mask_files if mask not in used):
        if any(path.is_dir() for path in images):
            problems.append(f"{mask} has no image of its name: add one, or move the mask")
        else:
            skipped.append(f"{mask}: it is the mask of no image that was given")
    found = [Case(image, mask) for image, own in partners.items() for mask in own]
    return Cases(found, problems, list(dict.fromkeys(skipped)), [*image_files, *mask_files])


def _listed(given: Sequence[Path], skipped: list[str]) -> dict[Path, str]:
    """Return each file with its name, which is its path below the given folder without the suffix."""
    files: dict[Path, str] = {}
    for place in given:
        if not place.exists():
            raise UserError(f"{place} does not exist: check its name")
        if place.is_dir():
            paths = files_under(place)
            reasons = {path: "no picture, NIfTI or NRRD file" for path in paths if not _stem(path.name)}
            reasons |= dict.fromkeys(own_outputs(place, paths)[0], WRITTEN)  # predicted masks and maps may be measured
            files |= {path: _stem(path.relative_to(place).as_posix()) for path in paths if path not in reasons}
            skipped += name_unused(Path(), paths, set(paths) - set(reasons), reasons)
        elif _stem(place.name):
            files[place] = _stem(place.name)
        else:
            raise UserError(f"{place} is of no known kind: convert it to one of {', '.join(_SUFFIXES)}")
    return files


def _stem(name: str) -> str:
    """Return a name without its suffix, or nothing if that is of no known kind."""
    return next((folded(name[: -len(suffix)]) for suffix in _SUFFIXES if name.lower().endswith(suffix)), "")


def _partners(images: dict[Path, str], masks: dict[Path, str]) -> dict[Path, list[Path]]:
    """Give each image the masks of its very name, or else of its name but for words such as "mask" and "image".

    A mask that is left serves the images whose names go on from its own with a channel: ``a_0000`` or ``a_flair``.
    """

    def bare(name: str) -> tuple[str, ...]:
        return tuple(word for word in words(name) if word not in MASK_WORDS and word not in IMAGE_WORDS)

    exact: dict[str, list[Path]] = defaultdict(list)
    similar: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    names = set(images.values())
    for mask, name in masks.items():
        (exact[name] if name in names else similar[bare(name)]).append(mask)
    claimed = set(map(bare, names))

    def of_other_channels(key: tuple[str, ...]) -> list[Path]:
        for end in range(len(key) - 1, 0, -1):
            if key[:end] in similar and key[:end] not in claimed and re.fullmatch(r"000\d|\D+", key[end]):
                return similar[key[:end]]
        return []

    return {
        image: [*exact.get(name, ()), *similar.get(bare(name), ())] or of_other_channels(bare(name))
        for image, name in images.items()
    }
