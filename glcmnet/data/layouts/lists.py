"""Splits that are written down: a file that ``data.split`` names, or lists such as ``train.txt`` among the data."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path, PurePosixPath

from glcmnet.console import UserError, joined, some
from glcmnet.data.layouts.folders import below, is_picture
from glcmnet.data.layouts.listing import Findings, Listing, listing_of, paths_of
from glcmnet.data.layouts.names import KNOWN, MASK_WORDS, folder_words, joins_train_and_val, split_of
from glcmnet.data.layouts.splitfiles import read_split_file
from glcmnet.io.files import folded, read_text


class _Names:
    """Images by any ending of their paths, with or without the suffix, and by their groups."""

    def __init__(self, findings: Findings) -> None:
        self._exact: dict[str, set[Path]] = defaultdict(set)
        self._loose: dict[str, set[Path]] = defaultdict(set)
        self._groups: dict[str, set[Path]] = defaultdict(set)
        self._splits = {file.image: file.split for file in findings.files}
        for image in [*(file.image for file in findings.files), *findings.unpaired]:
            for key in self._keys(below(image, findings.root)):
                self._exact[key].add(image)
        for file in findings.files:
            keys = list(self._keys(below(file.mask, findings.root))) if file.mask and not file.shapes else []
            keys += self._keys(Path(file.group or "", file.image.name))
            for key in [*keys, folded(file.image.stem).lstrip("0") or "0"]:  # spreadsheets drop leading zeros
                self._loose[key].add(file.image)
            for key in {file.group, file.group.rpartition("/")[2]} if file.group else ():
                self._groups[folded(key)].add(file.image)

    @staticmethod
    def _keys(path: Path) -> Iterator[str]:
        for parts in (path.parts, path.with_suffix("").parts):
            yield from (folded("/".join(parts[start:])) for start in range(len(parts)))

    def find(self, name: str) -> tuple[list[Path], bool]:
        """Return the images that a name may stand for, and whether it stands for all of them."""
        path = PurePosixPath(folded(name.strip().replace("\\", "/")) or "/")
        spellings = [path.parts, path.with_suffix("").parts] if is_picture(Path(path)) else [path.parts]
        # The list may come from another machine, but test/1.png is never train/1.png.
        split = split_of(folder_words(path.parent.name)) or split_of(folder_words(path.parent.parent.name))
        for start, index, parts in product(range(len(path.parts)), (self._exact, self._loose, self._groups), spellings):
            found = sorted(index.get("/".join(parts[start:]), ()))
            if found := [image for image in found if not (start and split) or self._splits.get(image) in (None, split)]:
                return found, len(found) == 1 or index is self._groups
        return [], False


def apply_split_file(listing: Listing, path: Path, fold: int = 0, fewest_folds: int | None = None) -> Listing:
    """Give the images the splits that a JSON or CSV file lists, or the lists such as ``train.txt`` in a folder.

    Of numbered folds, ``fold`` is the test split.
    """
    findings = listing.findings or Findings(listing.root, [], listing.files, listing.problems)
    if path.is_dir() and (listed := _apply_lists(findings, _lists_among(sorted(path.iterdir())), {})):
        return listed
    entries, has_folds = read_split_file(path, fold, fewest_folds)
    names, splits, unknown = _Names(findings), dict[Path, str](), []
    for name, split in entries:
        images, is_clear = names.find(name)
        if not images:
            unknown.append(name)
        elif not is_clear:
            raise UserError(f"{path} lists {name!r}, which may be {images[0]} or {images[1]}: add its folder or suffix")
        for image in images:
            if image in splits:
                raise UserError(f"{path} lists {image} twice: give each image one split or fold")
            splits[image] = split
    if unknown:
        raise UserError(
            f"{path} lists {some(map(repr, unknown))}, but no such image with a mask is in {listing.root}: "
            "correct the list, or add the files"
        )
    source = f"fold {fold} of {path.name}" if has_folds else f"the file {path.name}"
    own = [each for each in findings.paths if each.name == path.name and each.samefile(path)]
    return _with_splits(findings, splits, source, own, f"not listed in {path.name}")


def _with_splits(findings: Findings, splits: dict[Path, str], source: str, lists: list[Path], reason: str) -> Listing:
    """Leave out unlisted images for this ``reason``, unless they are all that is left to train on."""
    files = [replace(file, split=splits.get(file.image)) for file in findings.files]
    labelled = {"train", *(file.split for file in files)}
    left_out = {path: f"the {split} images have no masks" for path, split in splits.items() if split not in labelled}
    if "train" in splits.values():
        paths = [*findings.unpaired, *(path for file in files for path in paths_of(file))]
        left_out |= {path: reason for path in paths if path not in splits}
        files = [file for file in files if file.split]
    return listing_of(findings, files, source, lists, left_out)


def apply_own_lists(findings: Findings, in_folders: Collection[str | None]) -> Listing | None:
    """Apply the lists that come with the data, such as VOC's ``ImageSets``, where they add to what folders declare."""
    fixed = {file.image: file.split for file in findings.files if file.split and file.split != "train"}
    held_out = {*in_folders, *fixed.values()} - {"train", None}
    lists = [path for path in _lists_among(findings.paths) if _list_split(path) not in held_out]
    # VOC has lists for several tasks, and only those for segmentation name the images with masks.
    lists = [path for path in lists if not MASK_WORDS.isdisjoint(folder_words(path.parent.name))] or lists
    if not lists or (held_out and all(_list_split(path) == "train" for path in lists)):
        return None
    return _apply_lists(findings, lists, fixed)


def _apply_lists(findings: Findings, lists: list[Path], fixed: Mapping[Path, str]) -> Listing | None:
    """Return None if the lists name no image. The images in ``fixed`` keep their splits."""
    names, sources, absent = _Names(findings), dict[Path, Path](), defaultdict[Path, list[str]](list)
    homes = {above for file in findings.files for above in file.image.parents}
    for path in sorted(lists, key=_holds_val_too):
        home = next((above for above in path.parents if above in homes), None)
        for line in filter(None, map(str.strip, read_text(path).splitlines())):
            images = [image for image in _listed(names, line) if image not in fixed]
            match [image for image in images if home is None or image.is_relative_to(home)]:
                case []:
                    absent[path].append(line)
                case [image]:
                    earlier = _list_split(sources.setdefault(image, path))
                    if earlier != _list_split(path) and not (earlier == "val" and _holds_val_too(path)):
                        return _undecided(findings, f"{image} is in both {sources[image]} and {path}")
                case [first, second, *_]:
                    return _undecided(findings, f"{path} lists {line!r}, which may be {first} or {second}")
    if not (used := {path: below(path, findings.root).as_posix() for path in sources.values()}):
        return None
    split_in = {path: str(_list_split(path)) for path in used}
    splits = {image: split_in[path] for image, path in sources.items()} | dict(fixed)
    source = f"the list{'s' * (len(used) > 1)} {some(used.values())}"
    reason = f"not listed in {joined(dict.fromkeys(path.name for path in used))}"
    listing = _with_splits(findings, splits, source, list(used), reason)
    for path, name in used.items():
        if lines := absent[path][path.suffix.lower() == ".csv" :]:  # a table's first line is its heading
            listing.skipped.append(f"{some(lines)}: listed in {name}, but not among the images with masks")
    return listing


def _lists_among(paths: list[Path]) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in (".txt", ".lst", ".csv") and _list_split(path)]


@lru_cache(64)
def _list_split(path: Path) -> str | None:
    name = folder_words(path.stem)
    return split_of(name) if all(word in KNOWN or word in ("names", "filenames", "idx") for word in name) else None


def _holds_val_too(path: Path) -> bool:
    return joins_train_and_val(folder_words(path.stem))


def _listed(names: _Names, line: str) -> list[Path]:
    """Return the images that a line may name. Further fields, such as the mask, follow the image."""
    spellings = line, re.split(r"[,;\t]", line)[0].strip('"'), line.split()[0]
    return next((images for name in spellings if (images := names.find(name)[0])), [])


def _undecided(findings: Findings, cause: str) -> Listing:
    listing = listing_of(findings, findings.files, None)
    listing.problems.append(f"{cause}: correct the lists, or give data.split a file, or the folder of the right lists")
    return listing
