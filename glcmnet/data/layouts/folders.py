"""The files under a folder, and what each sub-folder's path says about those in it."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from glcmnet.console import UserError
from glcmnet.data.layouts.names import (
    KNOWN,
    SPLIT_WORDS,
    folder_words,
    is_plain,
    joins_train_and_val,
    role_of,
    split_of,
)
from glcmnet.io.images import IMAGE_SUFFIXES

_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "@eadir")


def files_under(folder: Path, avoid: Collection[Path] = ()) -> list[Path]:
    """Return the visible files in a folder and below it, in order, without entering the resolved paths in ``avoid``."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise UserError(f"{folder} cannot be listed ({error.strerror}): check its name and permissions") from error
    files, avoid = [], {*avoid, folder.resolve()}  # a link may lead back to a folder above it
    for entry in entries:
        if entry.name[0] == "." or entry.name.lower() in _CLUTTER:
            continue
        if not entry.is_dir():
            files.append(folder / entry.name)
        elif (folder / entry.name).resolve() not in avoid:
            files += files_under(folder / entry.name, avoid)
    return files


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def below(path: Path, root: Path) -> Path:
    return path.relative_to(root) if path.is_relative_to(root) else path


def shared_length(paths: Iterable[tuple[object, ...]]) -> int:
    """Return how many leading parts all paths have in common."""
    columns = list(zip(*paths, strict=False))
    return next((depth for depth, column in enumerate(columns) if len(set(column)) > 1), len(columns))


@dataclass(frozen=True, eq=False)
class Folder:
    parts: tuple[str, ...]
    """Its path below the root."""
    role: str | None
    """"image" or "mask"."""
    role_depth: int
    """The part that gives the role, or the number of parts."""
    is_certain: bool
    """The role comes from an option, or from a name that says nothing else."""
    split: str | None
    split_depth: int
    place: tuple[tuple[str, ...], ...]
    """The words that remain of each part without role and split, such as a patient's name. Its masks share them."""
    own_words: tuple[tuple[str, ...], ...]
    """The same for every part, with those of the parts that give the role."""
    role_words: frozenset[str]

    @property
    def words(self) -> set[str]:
        return {word for part in self.own_words for word in part}

    def suits(self, other: "Folder") -> bool:
        """Tell whether one of the two could hold the masks of the other's images."""
        shorter, longer = sorted((self.place, other.place), key=len)
        remaining = iter(longer)
        return self.shares_split(other) and all(part in remaining for part in shorter)

    def shares_split(self, other: "Folder") -> bool:
        return self.split == other.split or None in (self.split, other.split)

    def nearness(self, other: "Folder") -> tuple[int, ...]:
        return shared_length([self.parts, other.parts]), self.split == other.split, len(self.words & other.words)


def describe(root: Path, files: Iterable[Path], given: Mapping[Path, str]) -> dict[Path, Folder]:
    """Describe the folders of these files. ``given`` holds the roles of folders that options name."""
    files = list(files)
    parts = {folder: below(folder, root).parts for folder in dict.fromkeys(file.parent for file in files)}
    pictured = [parts[folder] for folder in {file.parent for file in files if is_picture(file)}]
    wrappers = shared_length([*pictured, *filter(None, parts.values())])
    # A name such as "fatigue_test" or "val2017" declares a split only beside the name of another.
    named = {split_of(folder_words(part)) for path in pictured for part in path} - {None}
    trusting = len(named) > 1
    described = {}
    for folder, path in parts.items():
        anchor = next((above for above in (folder, *folder.parents) if above in given), None)
        forced = None if anchor is None else (given[anchor], len(below(anchor, root).parts) - 1)
        described[folder] = _describe(path, wrappers, trusting, forced)
    return described


def _describe(parts: tuple[str, ...], wrappers: int, trusting: bool, forced: tuple[str, int] | None) -> Folder:
    names = [folder_words(part) for part in parts]
    roles = [(is_plain(name), depth) for depth, name in enumerate(names) if depth >= wrappers and role_of(name)]
    is_certain, depth = max(roles, default=(False, len(names)))
    role = role_of(names[depth]) if roles else None
    if forced:
        is_certain, (role, depth) = True, forced

    # A part that wraps all the data, or that stands for train and val alike, yields to any other.
    splits = [
        (at >= wrappers and not joins_train_and_val(name), is_plain(name), at)
        for at, name in enumerate(names)
        if split_of(name) and (trusting or is_plain(name))
    ]
    split_depth = max(splits)[-1] if splits else -1
    own, place, role_words = [], [], set()
    for at, name in enumerate(names):
        gives_role = at == depth or (role is not None and role_of(name) == role and (is_plain(name) or not is_certain))
        if gives_role:
            role_words |= {word for word in name if word not in SPLIT_WORDS and not word.isdecimal()}
        rest = tuple(word for word in name if word not in KNOWN)
        is_label = gives_role or split_of(name)
        if not is_label and (role_of(name) or not name):
            rest = name or (parts[at],)  # such as target/images beside source/images
        own.append(rest if is_label else rest or name)
        if rest and not gives_role and not (forced and at < depth):
            place.append(rest)
    split = split_of(names[split_depth]) if splits else None
    return Folder(parts, role, depth, is_certain, split, split_depth, tuple(place), tuple(own), frozenset(role_words))
