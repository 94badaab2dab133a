"""Reading text as people save it, and writing files whole: a partial file never has the final name."""

import codecs
import csv
import json
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from glcmnet.console import UserError

PARTIAL = ".partial-"
PARTIAL_FILES = f"{PARTIAL}{'[0-9a-f]' * 32}*"


def folded(name: str) -> str:
    """Return a name as it is compared. Some file systems ignore case, and some split accents from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def read_text(path: Path) -> str:
    """Read UTF-8, UTF-16, or else what Windows calls ANSI, in which Excel saves CSV."""
    raw = path.read_bytes()
    try:
        return raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")


def read_json(path: Path, **options: Any) -> Any:
    try:
        return json.loads(read_text(path), **options)
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not valid JSON ({error}): save it again") from None


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, and rename it to ``path`` on success."""
    if path.is_dir():
        raise UserError(f"{path} is a folder: give a file name")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{uuid4().hex}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write rows under the union of their keys. Text that a spreadsheet would run gets a leading quote."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    columns = list(dict.fromkeys(key for row in rows for key in row))
    with atomic_write(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="replace") as file:
        lines: list[list[Any]] = [columns, *([row.get(column) for column in columns] for row in rows)]
        csv.writer(file, lineterminator="\n").writerows(map(inert, line) for line in lines)
