"""What every CPU kernel uses: compiling, aligned scratch and a vector logarithm."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.extending import overload
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy.polynomial import Chebyshev, Polynomial

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.lanes import Lanes, convert, fma, reinterpret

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
    """Compile a helper of inner loops. It counts no references, so it must not allocate."""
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


def log2(values: Lanes) -> Lanes:
    """Return base-2 logarithms, exact at powers of two and finite at 0. For compiled code."""
    raise TypeError("log2 takes vectors, which exist in compiled code only")


@overload(log2, jit_options={"forceinline": True, "_nrt": False, **_INTERNAL}, strict=False)
def _log2(values: Any) -> Callable[[Lanes], Lanes]:
    mantissa_bits, degree = {32: (23, 7), 64: (52, 19)}[values.dtype.bitwidth]
    low = np.sqrt(0.5)
    fit = Chebyshev.interpolate(lambda x: np.log1p(x) / (x * np.log(2)), degree, [low - 1, 2 * low - 1])
    coefficients = tuple(fit.convert(kind=Polynomial).coef[::-1].astype(values.dtype.name))
    low_bits = int(low.astype(values.dtype.name).view(f"int{values.dtype.bitwidth}"))
    exponent_mask = -1 << mantissa_bits

    def implementation(values: Lanes) -> Lanes:
        bits = reinterpret(values)
        exponent = (bits - low_bits) & exponent_mask
        x = reinterpret(bits - exponent) - 1
        square = x * x  # terms go in twos, which halves the chain of steps that wait for each other
        series = fma(x, coefficients[0], coefficients[1])
        for k in range(2, len(coefficients), 2):
            series = fma(series, square, fma(x, coefficients[k], coefficients[k + 1]))
        return fma(series, x, convert(exponent >> mantissa_bits, values))

    return implementation
