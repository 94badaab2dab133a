"""Ours or theirs: the one check of what a command may replace or delete.

A hidden ledger in a command's output folder lists the digest of every file that glcmnet wrote in or
below it. A file that still has a listed digest is ours and unedited, wherever the folder has been moved.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from glcmnet.console import UserError
from glcmnet.io.files import atomic_write

LEDGER = ".glcmnet-written"
_DEPTH = 4
"""How many folders above a file its ledger may lie."""
_COPY_SECONDS = 2
"""How much later than the last file of a set its other files may seem to be, after the set was copied."""


class Outputs:
    """The files of one command.

    Args:
        overwrite: also replace other files at the very paths that are written.
        inputs: files that are never replaced, under any name.
        subject: what the outputs describe, such as the data that was scored. Outputs about another
            subject are not replaced unasked.
        home: the folder that holds the ledger; each file's own folder if unset.
    """

    def __init__(
        self, overwrite: bool = False, inputs: Iterable[Path | None] = (), subject: str = "", home: Path | None = None
    ) -> None:
        self.overwrite, self.home = overwrite, home
        self._subjects = defaultdict[Path, str](lambda: _shortened(subject))
        self._inputs = {_identity(path) for path in inputs if path and path.exists()}
        self._adopted: set[Path] = set()
        self._ledgers: dict[Path, dict[str, dict[str, str]]] = {}

    def describing(self, source: Path, *paths: Path | None) -> None:
        """Make an input the subject of these outputs, so that one of the same name elsewhere cannot replace them."""
        self._subjects |= dict.fromkeys(filter(None, paths), _shortened(str(source.resolve())))

    def adopt(self, paths: Iterable[Path], written_last: Path | None = None) -> None:
        """Count files as ours that no ledger lists, unless they have changed since ``written_last`` was written."""
        for path in paths:
            if written_last is None or (
                path.exists()
                and written_last.exists()
                and not self._versions(path)
                and path.stat().st_mtime <= written_last.stat().st_mtime + _COPY_SECONDS
            ):
                self._adopted.add(path)

    def obstacle(self, path: Path) -> str | None:
        """Return why a path may not be written."""
        if blocking := next((parent for parent in path.parents if parent.is_file()), None):
            return f"{blocking} is a file, where a folder is needed: choose another place"
        if path.is_dir():
            return f"{path} is a folder: give a file name"
        if not path.exists():
            return None
        if _identity(path) in self._inputs:
            return f"{path} is an input of this command, and would be replaced: choose another place"
        if self.overwrite or path in self._adopted or (subject := self._subject_of(path)) == self._subjects[path]:
            return None
        if subject is not None:
            reason = "holds another kind of result, or that of other data"
        elif self._versions(path):
            reason = "has been edited since glcmnet wrote it"
        else:
            reason = "exists, and glcmnet has no record of writing it"
        return f"{path} {reason}: choose another place, or replace it with --overwrite"

    def claim(self, *paths: Path) -> None:
        """Refuse before any work is done, if one of these paths may not be written."""
        if obstacles := list(dict.fromkeys(filter(None, map(self.obstacle, paths)))):
            more = [f"and {len(obstacles) - 5} more"] if len(obstacles) > 5 else []
            raise UserError("\n  ".join(obstacles[:5] + more))

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yield a hidden path to write to, which becomes ``path`` on success."""
        with atomic_write(path) as partial:
            yield partial
            if self.obstacle(path):  # it was edited during the work, or another process of ours wrote it
                self._ledgers.clear()
                self.claim(path)
            digest, home = _digest(partial), self.home or path.parent
            name = path.relative_to(home).as_posix()
            # Listed before the rename, so that the file is known as ours after a stop at any moment.
            with (home / LEDGER).open("a", encoding="ascii") as ledger:
                ledger.write("\n" + json.dumps([name, digest, self._subjects[path]]))
            self._ledger(home.resolve()).setdefault(name, {})[digest] = self._subjects[path]

    def is_ours(self, path: Path) -> bool:
        return path.is_file() and (path in self._adopted or self._subject_of(path) is not None)

    def remove(self, paths: Iterable[Path]) -> None:
        """Delete those of these files that are ours, unedited and no input."""
        for path in paths:
            if self.is_ours(path) and _identity(path) not in self._inputs:
                path.unlink()

    def _subject_of(self, path: Path) -> str | None:
        versions = self._versions(path)
        return versions.get(_digest(path)) if versions else None

    def _versions(self, path: Path) -> dict[str, str]:
        """Return the subject of each digest that a file has had, from the ledgers of the folders above it."""
        places = (
            (above.resolve(), path.absolute().relative_to(above).as_posix())
            for above in path.absolute().parents[:_DEPTH]
        )
        return {
            digest: subject for above, name in places for digest, subject in self._ledger(above).get(name, {}).items()
        }

    def _ledger(self, folder: Path) -> dict[str, dict[str, str]]:
        if folder not in self._ledgers:
            self._ledgers[folder] = {}
            for line in (folder / LEDGER).read_bytes().splitlines() if (folder / LEDGER).is_file() else []:
                with suppress(ValueError, TypeError):  # cut short by a stop
                    name, digest, subject = json.loads(line)
                    self._ledgers[folder].setdefault(name, {})[digest] = subject
        return self._ledgers[folder]


def written_in(folder: Path) -> set[Path]:
    """Return the paths that a folder's ledger lists, whether or not they have been edited since."""
    return {folder / name for name in Outputs()._ledger(folder)}


def _shortened(subject: str) -> str:
    return subject and hashlib.sha256(subject.encode(errors="replace")).hexdigest()[:16]


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
