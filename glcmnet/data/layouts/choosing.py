"""Which files may be images and which are masks, by their folders or by ``data.images`` and ``data.masks``."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from glcmnet.console import UserError
from glcmnet.data.layouts.folders import Folder, describe, is_picture
from glcmnet.data.layouts.names import DERIVED_WORDS
from glcmnet.data.layouts.pairing import mask_words_in


class Candidates(NamedTuple):
    folders: dict[Path, Folder]
    pictures: list[Path]
    """They may be images."""
    labels: list[Path]
    """Masks and JSON files."""
    marked: list[Path]
    """Pictures outside the masks' folders whose own names may make them masks."""


def resolve_option(root: Path | None, role: str, value: Path) -> list[Path]:
    """Return what an option names: one path, or else every match at any depth."""
    base, value = root or Path.cwd(), value.expanduser()
    if root and value.is_absolute() and value.resolve().is_relative_to(root.resolve()):
        value = value.resolve().relative_to(root.resolve())
    if (base / value).exists():
        is_inside = root and ".." not in value.parts
        return [base / value if is_inside else Path(os.path.normpath((base / value).absolute()))]
    if value.is_absolute():
        found = Path(value.anchor).glob(str(value.relative_to(value.anchor)))
    else:
        found = base.rglob(str(value)) if root else base.glob(str(value))
    if paths := sorted(path for path in found if not path.name.startswith(".")):
        return paths
    if root and value.exists():  # relative to the working folder
        return resolve_option(root, role, value.absolute())
    raise UserError(f"data.{role}s is {value}, but {base} holds nothing of that name: give a folder, file or pattern")


def sort_out(root: Path, paths: list[Path], named: Mapping[str, list[Path]]) -> Candidates:
    """``named`` holds the files and folders that the options name as "image" and as "mask"."""
    paths = [path for path in paths if is_picture(path) or path.suffix.lower() == ".json"]
    given = {path: role for role, places in named.items() for path in places}
    roles = {path: next((given[at] for at in (path, *path.parents) if at in given), None) for path in paths if given}
    if named and named.get("image") == named.get("mask"):  # they lie side by side, so their names must tell
        return sort_out(root, [path for path in paths if roles[path]], {})

    held = defaultdict(set)
    for path in filter(is_picture, roles):
        held[path.parent].add(given.get(path))
    whole = {folder: role for folder, (role, *others) in held.items() if role and not others}
    folders = describe(root, paths, whole | given)

    # A folder such as "tumour_segmentation" may hold the images too.
    marked = {path for path in paths if is_picture(path) and mask_words_in(path)}
    mixed = {path.parent for path in marked} & {
        path.parent for path in paths if is_picture(path) and path not in marked
    }
    mask_folders = {
        at for at, folder in folders.items() if folder.role == "mask" and (folder.is_certain or at not in mixed)
    }

    without_images = mask_folders | {at for at, folder in folders.items() if _is_derived(folder)}

    def is_label(path: Path) -> bool:
        if "mask" in named:
            return roles[path] == "mask"
        return not is_picture(path) or (path.parent in mask_folders and not roles.get(path))

    def may_be_image(path: Path) -> bool:
        return roles[path] == "image" if "image" in named else path.parent not in without_images

    others = [path for path in paths if is_picture(path) and not is_label(path)]
    beside = [path for path in others if path in marked and "mask" not in named]
    return Candidates(folders, list(filter(may_be_image, others)), list(filter(is_label, paths)), beside)


def _is_derived(folder: Folder) -> bool:
    return folder.role is None and any(name and DERIVED_WORDS.issuperset(name) for name in folder.own_words)
