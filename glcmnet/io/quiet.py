"""Keeping libraries' harmless warnings from users."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_LOCK = threading.RLock()


@contextmanager
def without_warning(category: type[Warning]) -> Iterator[None]:
    """All threads share the filters, so they take turns."""
    with _LOCK, warnings.catch_warnings(action="ignore", category=category):
        yield
