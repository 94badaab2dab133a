"""Importing the code that a user names."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from glcmnet.console import UserError


def import_named(name: str, option: str) -> Any:
    """Return ``module`` or ``module.Class``, looking in the working folder too, as ``python -m`` would."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"{option}: cannot import {name!r} ({error}): write it as module, or module.Class") from error
