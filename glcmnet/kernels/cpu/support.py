"""Compiling and caching kernels that work on arrays. Those that work on pointers start from ``tasks.py``."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.np.unsafe.ndarray import to_fixed_tuple

from glcmnet.arrays import Array

_njit: Any = numba.njit  # its annotations leave out the options used here
_INTERNAL: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_HERE = Path(__file__).parent

# glibc returns freed memory to the system, to be faulted in again by the next call, until it has seen
# a large block freed. Showing it one, untouched, makes calls in a fresh process twice as fast.
np.empty(31 << 20, np.uint8)


def name_after_sources(function: Callable[..., Any]) -> None:
    """Make the name of a function's cache cover the files that it calls: Numba notices edits to its own only."""
    function.__qualname__ += f"_{_checksum(Path(inspect.getfile(function)).parent):08x}"


@cache
def _checksum(folder: Path) -> int:
    sources = {*folder.glob("*.py"), *_HERE.glob("*.py"), _HERE.parent / "tables.py"}
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted(sources)))


def entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that Python calls, cached on disk where there is a writable folder."""
    name_after_sources(function)
    kernel = _njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    with suppress(RuntimeError):  # a read-only install and home: compile in each process instead
        kernel.enable_caching()
    return cast(Function, kernel)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, _njit(function, **_INTERNAL))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper of inner loops over arrays. It counts no references, so it must not allocate."""
    return cast(Function, _njit(function, forceinline=True, _nrt=False, **_INTERNAL))


def row_reader(columns: Any) -> Callable[[Array], Any]:
    """Return a compiled function that reads a row of a table as the named tuple ``columns``."""
    count, as_tuple = len(columns._fields), cast(Any, to_fixed_tuple)
    return compiled(lambda row: columns(*as_tuple(row, count)))


@compiled
def aligned(size: int, dtype: Any) -> Array:
    """Return uninitialised scratch that starts on a cache line, so no vector straddles two."""
    memory = np.empty(size + 16, dtype)
    skip = (-np.int64(memory.ctypes.data) & 63) // memory.itemsize
    return memory[skip : skip + size]
