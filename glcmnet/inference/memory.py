"""Keeping the memory that one tile frees for the next."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
"""Parameters of ``mallopt``, from glibc's ``malloc.h``."""


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Stop glibc from returning each large tensor to the system, whose new pages cost a third of a network's time."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, 2**31 - 1)
    try:
        yield
    finally:
        # The earlier values cannot be read. These are where glibc itself arrives once large blocks have been freed.
        for parameter, value in [(_MMAP_MAX, 65536), (_MMAP_THRESHOLD, 32 << 20), (_TRIM_THRESHOLD, 64 << 20)]:
            libc.mallopt(parameter, value)
        libc.malloc_trim(0)
