"""The ``glcmnet`` command. Torch loads only after the arguments and the config are known to be sound."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from glcmnet.console import UserError, error_console, note

_FOR_DEVELOPERS = DeprecationWarning, PendingDeprecationWarning, FutureWarning, ResourceWarning


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _tune_process()
    from glcmnet.cli.parser import parse

    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            arguments = parse(sys.argv[1:] if argv is None else argv)
            arguments.run(arguments)
            return 0
    except (UserError, OSError) as error:
        error_console.print(f"error: {error}", style="red")
        return 1
    except KeyboardInterrupt:
        return 130


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    # Not by a filter, as libraries put their own filters in front of ours when they are imported.
    if not issubclass(category, _FOR_DEVELOPERS) and "deprecat" not in f"{category.__name__} {message}".lower():
        note(str(message))


def _tune_process() -> None:
    # Torch and timm import a great many lasting objects, and searching them for cycles would slow every command.
    gc.set_threshold(20_000)
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then takes large tensors in huge pages
