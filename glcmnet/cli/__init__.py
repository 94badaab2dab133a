"""The ``glcmnet`` command. Torch loads only after the arguments and the config are known to be sound."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence

from glcmnet.console import UserError, error_console, note


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        _tune_process()
    from glcmnet.cli.parser import parse

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(str(message))
            arguments = parse(sys.argv[1:] if argv is None else argv)
            arguments.run(arguments)
    except (UserError, OSError) as error:
        error_console.print(f"error: {error}", style="red")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _tune_process() -> None:
    # Torch and timm import a great many lasting objects. Searching them for cycles, while importing
    # and again at exit, would take a third of a short command's time.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch then takes large tensors in huge pages
