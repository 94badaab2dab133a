"""Splits that are written down: a file that ``data.split`` names, or lists such as ``train.txt`` among the data."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from glcmnet.console import UserError
from glcmnet.data.layouts.folders import below, is_picture
from glcmnet.data.layouts.listing import Findings, Listing, joined, listing_of, paths_of, some
from glcmnet.data.layouts.names import KNOWN, MASK_WORDS, folded, folder_words, joins_train_and_val, split_of
from glcmnet.data.layouts.splitfiles import read_lines, read_split_file


class _Names:
    """Images by any ending of their paths, with or without the suffix, and by their groups."""

    def __init__(self, findings: Findings) -> None:
        self._exact: dict[str, set[Path]] = defaultdict(set)
        self._loose: dict[str, set[Path]] = defaultdict(set)
        self._groups: dict[str, set[Path]] = defaultdict(set)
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
        for start in range(len(path.parts)):  # the list may come from another machine
            for index in (self._exact, self._loose, self._groups):
                for parts in spellings:
                    if found := index.get("/".join(parts[start:])):
                        return sorted(found), len(found) == 1 or index is self._groups
        return [], False


def apply_split_file(listing: Listing, path: Path, fold: int = 0) -> Listing:
    """Give the images the splits that a JSON or CSV file lists. Of numbered folds, ``fold`` is the test split."""
    findings = listing.findings or Findings(listing.root, [], listing.files, listing.problems)
    entries, has_folds = read_split_file(path, fold)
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
    if "train" not in splits.values():
        return listing_of(findings, files, source, lists)
    paths = [*findings.unpaired, *(path for file in files for path in paths_of(file))]
    left_out = {path: reason for path in paths if path not in splits}
    return listing_of(findings, [file for file in files if file.split], source, lists, left_out)


def apply_own_lists(findings: Findings) -> Listing | None:
    """Apply the lists that come with the data, such as ``train.txt`` or VOC's ``ImageSets``, if there are any."""
    lists = [path for path in findings.paths if path.suffix.lower() in (".txt", ".lst", ".csv") and _list_split(path)]
    if not lists or {file.split for file in findings.files} >= {"train", "val", "test"}:
        return None
    # VOC has lists for several tasks, and only those for segmentation name the images with masks.
    lists = [path for path in lists if not MASK_WORDS.isdisjoint(folder_words(path.parent.name))] or lists
    names, splits, sources, absent = _Names(findings), dict[Path, str](), dict[Path, Path](), defaultdict(list)
    homes = {above for file in findings.files for above in file.image.parents}
    for path in sorted(lists, key=_holds_val_too):
        home = next((above for above in path.parents if above in homes), findings.root)
        for line in filter(str.strip, read_lines(path)):
            images = _listed(names, line, home)
            absent[path] += [line.strip()] * (not images)
            if len(images) > 1:
                return _undecided(findings, f"{path} lists {line.strip()!r}, which may be {images[0]} or {images[1]}")
            for image in images:
                if splits.setdefault(image, str(_list_split(path))) == _list_split(path):
                    sources.setdefault(image, path)
                elif not (_holds_val_too(path) and splits[image] == "val"):
                    return _undecided(findings, f"{image} is in both {sources[image]} and {path}")
    used = [path for path in lists if path in set(sources.values())]
    in_folders = {file.image: file.split for file in findings.files if file.split in ("val", "test")}
    if not used or (in_folders and all(split == "train" or image in in_folders for image, split in splits.items())):
        return None
    shown = [below(path, findings.root).as_posix() for path in used]
    source = f"the list{'s' * (len(used) > 1)} {some(shown)}"
    listing = _with_splits(
        findings, splits | in_folders, source, used, f"not listed in {joined(sorted({path.name for path in used}))}"
    )
    for path, name in zip(used, shown, strict=True):
        if lines := absent[path][path.suffix.lower() == ".csv" :]:  # a table's first line is its heading
            listing.skipped.append(f"{some(lines)}: listed in {name}, but not among the images with masks")
    return listing


def _list_split(path: Path) -> str | None:
    name = folder_words(path.stem)
    return split_of(name) if all(word in KNOWN or word in ("names", "filenames", "idx") for word in name) else None


def _holds_val_too(path: Path) -> bool:
    return joins_train_and_val(folder_words(path.stem))


def _listed(names: _Names, line: str, home: Path) -> list[Path]:
    """Return the images under ``home`` that a line may name. Further fields, such as the mask, follow the image."""
    for name in (line, re.split(r"[,;\t]", line)[0].strip('"'), line.split()[0]):
        if images := [image for image in names.find(name)[0] if image.is_relative_to(home)]:
            return images
    return []


def _undecided(findings: Findings, cause: str) -> Listing:
    listing = listing_of(findings, findings.files, None)
    listing.problems.append(f"{cause}: correct the lists, or give the split in data.split")
    return listing
