"""Reading a JSON or CSV file that lists images with their splits or folds."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from glcmnet.console import UserError, some
from glcmnet.data.layouts.folders import is_picture
from glcmnet.data.layouts.names import MASK_WORDS, folder_words, is_plain, split_of
from glcmnet.io.files import folded, read_json, read_text

Part = str | int
"""A split, or the number of a fold."""
Entries = list[tuple[str, Part]]

_FORMS = 'JSON such as {"train": ["a.png"], "test": ["b.png"]}, or CSV with the columns image and split (or fold)'
_SPLIT_HEADINGS = "split", "subset", "set", "partition", "phase", "part", "stage", "usage"
_NAME_HEADINGS = "path", "file", "filename", "image", "images", "img", "name", "id"


def read_split_file(path: Path, fold: int, fewest_folds: int | None = None) -> tuple[list[tuple[str, str]], bool]:
    """Return each name with its split, and whether the file has folds.

    The chosen fold is the test split, or the validation split if the file has a test split besides.
    """
    if not path.is_file():
        raise UserError(f"data.split is {path}, which is not a file: give {_FORMS}")
    entries, folds = _read(path, fold)
    if 0 < len(folds) < (fewest_folds or 0):
        raise UserError(f"{path} has only {len(folds)} of the {fewest_folds} folds that are asked for: lower `folds`")
    if folds and fold not in folds:
        raise UserError(f"{path} has the folds {some(folds)}, but data.fold is {fold}: choose one of those")
    if not entries:
        raise UserError(f"{path} lists no images with their splits: give {_FORMS}")
    held_out = "val" if any(part == "test" for _, part in entries) else "test"
    splits = [
        (name, part if isinstance(part, str) else held_out if part == fold else "train") for name, part in entries
    ]
    return splits, bool(folds)


def fold_numbers(path: Path) -> list[int]:
    """Return the numbers that a file gives its folds, in order."""
    return _read(path, 0)[1] if path.is_file() else []


def _read(path: Path, fold: int) -> tuple[Entries, list[int]]:
    entries, wholes = _json_entries(path, fold) if path.suffix.lower() == ".json" else (_csv_entries(path), [])
    return entries, sorted({part for part in wholes or (part for _, part in entries) if isinstance(part, int)})


def _part(label: object) -> Part | None:
    """Return the split or fold that a key, a heading or a cell names."""
    if match := re.fullmatch(r"(?:fold[ _-]*)?(\d+)(?:[.,]0+)?", folded(str(label)).strip()):
        return int(match[1])
    name = folder_words(str(label))
    return split_of(name) if is_plain(name) else None


def _json_entries(path: Path, fold: int) -> tuple[Entries, list[Part | None]]:
    """Return the entries, and the keys of any whole splits, of which they are one."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise UserError(f"{path} lists {repeated[0]!r} twice: keep one")
        return dict(pairs)

    content = read_json(path, object_pairs_hook=unique)
    if isinstance(content, dict) and all(_part(key) is None for key in content):  # such as {"splits": {...}}
        content = next((inner for inner in content.values() if isinstance(inner, dict | list)), content)
    if isinstance(content, list) and all(isinstance(row, dict) and not _is_whole_split(row) for row in content):
        keys = list(dict.fromkeys(key for row in content for key in row))
        rows = (["" if row.get(key) is None else str(row[key]) for key in keys] for row in content)
        return _table_entries(path, [keys, *rows]), []
    content = dict(enumerate(content)) if isinstance(content, list) else content
    if not isinstance(content, dict):
        return [], []
    if not any(isinstance(value, dict | list) for value in content.values()):
        return _table_entries(path, [["image", "split"], *([str(k), str(v)] for k, v in content.items())]), []

    wholes = {_part(key): value for key, value in content.items() if _is_whole_split(value)}
    if not all(isinstance(key, int) for key in wholes):
        raise UserError(f"{path} holds splits under names: give each a fold's number, or keep one, as in {_FORMS}")
    parts = [(key, value) for key, value in content.items() if not _is_whole_split(value)]
    entries: Entries = []
    for key, names in [*wholes.get(fold, {}).items(), *parts]:
        if (part := _part(key)) is not None and isinstance(names, list | dict | str):
            entries += [(str(name), part) for name in ([names] if isinstance(names, str) else names)]
        elif isinstance(names, list) and "class" not in folded(str(key)):
            raise UserError(f"{path} has a list {key!r}: call it train, val or test, or give it a fold's number")
    return entries, list(wholes)


def _is_whole_split(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(_part(k), str) and isinstance(v, list) for k, v in value.items())


def _csv_entries(path: Path) -> Entries:
    lines = [line for line in read_text(path).splitlines() if not line.startswith(("#", "sep="))]
    delimiter = max(",;\t|", key=lambda each: sum(each in line for line in lines))
    try:
        return _table_entries(path, list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))
    except csv.Error as error:
        raise UserError(f"{path} is not a table ({error}): give {_FORMS}") from None


def _table_entries(path: Path, table: Iterable[list[str]]) -> Entries:
    """Read a column of names for each split, or a column of names beside one of splits or folds."""
    rows = [row for row in ([cell.strip() for cell in row] for row in table) if any(row)]
    while rows and sum(map(bool, rows[0])) < 2 and _part(rows[0][0]) is None:  # a title
        del rows[0]
    if not rows:
        return []
    width = max(map(len, rows))
    heading, *body = rows = [row + [""] * (width - len(row)) for row in rows]
    columns = {at: part for at, cell in enumerate(heading) if (part := _part(cell)) is not None}
    has_names_below = not any(_part(cell) is not None for row in body for cell in row)
    if len(columns) == sum(map(bool, heading)) and ((body and has_names_below) or not any(map(str.isdecimal, heading))):
        return [(row[at], part) for at, part in columns.items() for row in body if row[at]]

    def column(*choices: str) -> int | None:
        names = [] if columns or any(is_picture(Path(cell)) for cell in heading) else list(map(folder_words, heading))
        plain = {at: name for at, name in enumerate(names) if MASK_WORDS.isdisjoint(name)}
        return next((at for choice in choices for at, name in plain.items() if choice in name), None)

    parts = [at for at in dict.fromkeys([column(*_SPLIT_HEADINGS), column("fold", "kfold")]) if at is not None]
    if not parts:  # the headings are missing or unknown, so the cells must tell
        kinds = [Counter(type(_part(row[at])) for row in rows) for at in range(width)]
        parts = [max(range(width), key=lambda at: (kinds[at][str], kinds[at][int], at))]
        body = body if _part(heading[parts[0]]) is None else rows
    names = column(*_NAME_HEADINGS)
    if names is None or names in parts:
        names = next((at for at in range(width) if at not in parts and heading[at]), 0)
    return [entry for row in body for entry in _row_entry(path, row[names], [row[at] for at in parts])]


def _row_entry(path: Path, name: str, cells: list[str]) -> Entries:
    found = [part for part in map(_part, cells) if part is not None]
    if len(found) > 1 and found[0] != "train":
        raise UserError(f"{path} gives {name!r} both a split and a fold: keep one of the two columns")
    if not found and any(cells):
        raise UserError(
            f"{path} puts {name!r} in {max(cells)!r}: write train, val, test or a fold's number, in {_FORMS}"
        )
    return [(name, part) for part in found[-1:]]
