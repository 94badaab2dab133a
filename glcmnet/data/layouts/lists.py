"""Splits that are written down: a file that ``data.split`` names, or lists such as ``train.txt`` among the data."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from glcmnet.console import UserError
from glcmnet.data.layouts.folders import below, is_picture
from glcmnet.data.layouts.listing import Findings, Listing, joined, listing_of, paths_of, some
from glcmnet.data.layouts.names import KNOWN, MASK_WORDS, folded, folder_words, is_plain, split_of
from glcmnet.io.files import read_json

Part = str | int
"""A split, or the number of a fold."""
Entries = list[tuple[str, Part]]

_FORMS = (
    'JSON such as {"train": ["a.png"], "test": ["b.png"]}, or a CSV file with the columns image and split (or fold)'
)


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


def apply_split_file(listing: Listing, path: Path, fold: int | None = 0) -> Listing:
    """Give the images the splits that a JSON or CSV file lists. Of numbered folds, ``fold`` is the test split."""
    findings = listing.findings or Findings(listing.root, [], listing.files, listing.problems)
    if not path.is_file():
        raise UserError(f"data.split is {path}, which is not a file: give {_FORMS}")
    fold = fold or 0
    entries, has_folds = _json_entries(path, fold) if path.suffix.lower() == ".json" else (_table_entries(path), False)
    if not entries:
        raise UserError(f"{path} lists no images with their splits: give {_FORMS}")
    folds = sorted({part for _, part in entries if isinstance(part, int)})
    if folds and fold not in folds:
        raise UserError(f"{path} has the folds {some(folds)}, but data.fold is {fold}: choose one of those")
    held_out = "val" if any(part == "test" for _, part in entries) else "test"

    names, splits, unknown = _Names(findings), dict[Path, str](), []
    for name, part in entries:
        images, is_clear = names.find(name)
        if not images:
            unknown.append(name)
        elif not is_clear:
            raise UserError(f"{path} lists {name!r}, which may be {images[0]} or {images[1]}: add its folder or suffix")
        for image in images:
            if image in splits:
                raise UserError(f"{path} lists {image} twice: give each image one split or fold")
            splits[image] = part if isinstance(part, str) else held_out if part == fold else "train"
    if unknown:
        raise UserError(
            f"{path} lists {some(map(repr, unknown))}, but no such image with a mask is in {listing.root}: correct the list, or add the files"
        )
    source = f"fold {fold} of {path.name}" if folds or has_folds else f"the file {path.name}"
    own = [each for each in findings.paths if each.name == path.name and each.samefile(path)]
    return _with_splits(findings, splits, source, own, f"not listed in {path.name}")


def _with_splits(
    findings: Findings, splits: dict[Path, str], source: str, lists: list[Path], unlisted: str | None
) -> Listing:
    """Unlisted images are left out for the reason ``unlisted``, unless that is None or no training image is listed."""
    if unlisted is None or "train" not in splits.values():
        return listing_of(
            findings, [replace(file, split=splits.get(file.image)) for file in findings.files], source, lists
        )
    files = [replace(file, split=splits[file.image]) for file in findings.files if file.image in splits]
    others = [*findings.unpaired, *(path for file in findings.files for path in paths_of(file))]
    return listing_of(findings, files, source, lists, {path: unlisted for path in others if path not in splits})


def _part(label: object) -> Part | None:
    """Return the split or fold that a key, a heading or a cell names."""
    if match := re.fullmatch(r"(?:fold)?[ _-]*(\d+)(?:[.,]0+)?", folded(str(label)).strip()):
        return int(match[1])
    name = folder_words(str(label))
    return split_of(name) if is_plain(name) else None


def _json_entries(path: Path, fold: int) -> tuple[Entries, bool]:
    """Return the entries, and whether they were chosen from several whole splits."""
    content = read_json(path)
    if isinstance(content, dict) and len(content) == 1 and _part(next(iter(content))) is None:
        content = next((inner for inner in content.values() if isinstance(inner, dict | list)), content)
    if isinstance(content, list):
        if all(isinstance(row, dict) and not any(isinstance(v, list) for v in row.values()) for row in content):
            columns = list(dict.fromkeys(key for row in content for key in row))
            return _rows_entries(
                path, [columns, *([str(row.get(key, "")) for key in columns] for row in content)]
            ), False
        content = dict(enumerate(content))
    if not isinstance(content, dict):
        return [], False
    if not any(isinstance(value, dict | list) for value in content.values()):
        return _rows_entries(
            path, [["image", "split"], *([str(name), str(part)] for name, part in content.items())]
        ), False

    def is_whole_split(value: Any) -> bool:
        return isinstance(value, dict) and any(
            isinstance(_part(key), str) and isinstance(value[key], list) for key in value
        )

    wholes = {_part(key): value for key, value in content.items() if is_whole_split(value)}
    if wholes and fold not in wholes:
        raise UserError(f"{path} has the folds {some(wholes)}, but data.fold is {fold}: choose one of those")
    entries: Entries = []
    for key, names in (wholes[fold] if wholes else content).items():
        if (part := _part(key)) is not None and isinstance(names, list | dict | str):
            entries += [(str(name), part) for name in ([names] if isinstance(names, str) else names)]
        elif isinstance(names, list) and "class" not in folded(str(key)):
            raise UserError(f"{path} has a list {key!r}: call it train, val or test, or give it a fold's number")
    return entries, bool(wholes)


def _lines(path: Path) -> list[str]:
    data = path.read_bytes()
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").splitlines()
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text: save it as that") from None


def _table_entries(path: Path) -> Entries:
    lines = [line for line in _lines(path) if not line.startswith(("#", "sep="))]
    delimiter = max(",;\t|", key=lambda each: sum(each in line for line in lines))
    try:
        return _rows_entries(path, list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))
    except csv.Error as error:
        raise UserError(f"{path} is not a table ({error}): give {_FORMS}") from None


def _rows_entries(path: Path, table: Iterable[list[str]]) -> Entries:
    """Read a column of names beside one of splits or folds, or a column of names for each split."""
    rows = [row for row in ([cell.strip() for cell in row] for row in table) if any(row)]
    while rows and sum(map(bool, rows[0])) < 2 and _part(rows[0][0]) is None:  # a title
        del rows[0]
    if not rows:
        return []
    rows = [row + [""] * (max(map(len, rows)) - len(row)) for row in rows]
    heading = [set(folder_words(cell)) for cell in rows[0]]

    def column(*choices: str) -> int | None:
        return next(
            (
                at
                for choice in choices
                for at, name in enumerate(heading)
                if choice in name and name.isdisjoint(MASK_WORDS)
            ),
            None,
        )

    parts = column("split", "subset", "set", "partition", "phase", "fold", "kfold", "part", "stage", "usage")
    columns = [(at, part) for at, cell in enumerate(rows[0]) if (part := _part(cell)) is not None]
    if (
        len(columns) == sum(map(bool, rows[0]))
        and (len(columns) > 2 or len({type(part) for _, part in columns}) == 1)
        and not all(cell.isdecimal() for cell in rows[0])
    ):
        return [(row[at], part) for at, part in columns for row in rows[1:] if row[at]]
    if parts is not None and not any(is_picture(Path(cell)) for cell in rows[0]) and not columns:
        folds, heading[parts] = column("fold", "kfold"), set()
        names = column("path", "file", "filename", "image", "images", "img", "name", "id")
        rows = rows[1:]
        if folds is not None and all(isinstance(_part(row[parts]), str) for row in rows):
            for row in rows:  # a held-out test set beside folds of the rest
                row[parts] = row[parts] if _part(row[parts]) == "test" or _part(row[folds]) is None else row[folds]
    else:
        names = None
        parts = max(
            range(len(heading)),
            key=lambda at: (
                sum(isinstance(_part(row[at]), str) for row in rows),
                sum(_part(row[at]) is not None for row in rows),
                at,
            ),
        )
        rows = rows[_part(rows[0][parts]) is None :]
    if names is None:
        names = next((at for at in range(len(heading)) if at != parts and any(row[at] for row in rows)), parts)
    entries: Entries = []
    for row in rows:
        if (part := _part(row[parts])) is not None:
            entries.append((row[names], part))
        elif row[parts]:
            raise UserError(
                f"{path} puts {row[names]!r} in {row[parts]!r}: write train, val, test or a fold's number, in {_FORMS}"
            )
    return entries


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
        for line in filter(str.strip, _lines(path)):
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
    return _list_split(path) == "train" and "val" in folded(path.stem)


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
