"""Changing libraries' process-wide settings for a moment. All threads share those, so they take turns."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

_LOCK = threading.RLock()


@contextmanager
def without_warning(category: type[Warning]) -> Iterator[None]:
    with _LOCK, warnings.catch_warnings(action="ignore", category=category):
        yield


@contextmanager
def allowing_pixels(count: int) -> Iterator[None]:
    """Raise Pillow's limit, which lies below the size of ordinary aerial pictures."""
    with without_warning(Image.DecompressionBombWarning):
        limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = limit and max(limit, count)
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit
