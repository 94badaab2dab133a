"""What users see: errors, notes and progress bars."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.util import find_spec

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_PACKAGES = {"itk": "itk-texturefeatures", "nrrd": "pynrrd"}
"""Where a module's name is not its package's."""

# File and class names are users' text, so brackets in them are not markup.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
error_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


class UserError(ValueError):
    """A mistake in input. The message names the file or option, and the fix."""


def require_extra(extra: str, *modules: str) -> None:
    if missing := [_PACKAGES.get(module, module) for module in modules if find_spec(module) is None]:
        raise UserError(f"this needs glcmnet's {extra} extra: run `pip install {' '.join(missing)}`")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def joined(names: Iterable[object]) -> str:
    """Return "a, b and c"."""
    *others, last = map(str, names)
    return f"{', '.join(others)} and {last}" if others else last


def some(names: Iterable[object], most: int = 8) -> str:
    """As ``joined``, but with a count for the end of a long list.

    >>> some("abc"), some("abcdef", 3)
    ('a, b and c', 'a, b and 4 more')
    """
    names = list(names)
    return joined(names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1:,} more"])


def note(message: str) -> None:
    error_console.print(f"note: {message}", style="yellow")


def note_skipped(sentences: Iterable[str]) -> None:
    """Name what is not used. Sentences are "what: why", and many with one reason become one."""
    by_reason = defaultdict(list)
    for sentence in dict.fromkeys(sentences):
        what, _, why = sentence.rpartition(": ")
        by_reason[why].append(what)
    for why, named in by_reason.items():
        note(f"skipped {some(named, 12)}: {why}")


def progress_bar() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    return Progress(*columns, console=error_console, transient=True, disable=not error_console.is_terminal)


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)
