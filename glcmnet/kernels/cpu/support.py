"""What every CPU kernel uses: compiling, aligned scratch, partial vectors and a vector logarithm."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.extending import overload
from numba.np.unsafe.ndarray import to_fixed_tuple
from numpy.polynomial import Chebyshev, Polynomial

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.lanes import WIDE, Lanes, convert, fma, lane, load, prefetch, reinterpret, store

_njit: Any = numba.njit  # its annotations leave out the options used here
_INTERNAL: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_SHARED_SOURCES = Path(__file__), Path(__file__).parents[1] / "tables.py"

# glibc returns freed memory to the system, to be faulted in again by the next call, until it has seen
# a large block freed. Showing it one, untouched, makes calls in a fresh process twice as fast.
np.empty(31 << 20, np.uint8)


def entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that Python calls, cached on disk where there is a writable folder."""
    # Numba notices edits to this function's own file only, so the cache's name covers the files it calls.
    neighbours = sorted(Path(inspect.getfile(function)).parent.glob("*.py"))
    sources = b"".join(path.read_bytes() for path in (*neighbours, *_SHARED_SOURCES))
    function.__qualname__ += f"_{zlib.crc32(sources):08x}"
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


@inlined
def clear(array: Array, size: int) -> None:
    for index in range(size):
        array[index] = 0


@inlined
def store_some(array: Array, index: int, vector: Lanes, count: int, pitch: int) -> None:
    """Write the first ``count`` lanes to a flat array, whose next row, ``pitch`` further on, is written soon."""
    prefetch(array, index + pitch)
    if count >= WIDE:
        store(array, index, vector)
    else:
        for k in range(count):
            array[index + k] = lane(vector, k)


@inlined
def load_some(array: Array, index: int, count: int, spare: Array) -> Lanes:
    """Read the first ``count`` lanes as the type of ``spare``; the rest are 0."""
    if count >= WIDE:
        return convert(load(array, index), spare)
    for k in range(WIDE):
        spare[k] = array[index + k] if k < count else 0
    return load(spare, 0)


def log2(values: Lanes) -> Lanes:
    """Return base-2 logarithms, exact at powers of two and finite at 0. For compiled code."""
    raise TypeError("log2 takes vectors, which exist in compiled code only")


@overload(log2, jit_options={"forceinline": True}, strict=False)
def _log2(values: Any) -> Callable[[Lanes], Lanes]:
    mantissa_bits, degree = {32: (23, 7), 64: (52, 19)}[values.dtype.bitwidth]
    low = np.sqrt(0.5)
    fit = Chebyshev.interpolate(lambda x: np.log1p(x) / (x * np.log(2)), degree, [low - 1, 2 * low - 1])
    highest, *rest = fit.convert(kind=Polynomial).coef[::-1].astype(values.dtype.name)
    coefficients = tuple(rest)
    low_bits = int(low.astype(values.dtype.name).view(f"int{values.dtype.bitwidth}"))
    exponent_mask = -1 << mantissa_bits

    def implementation(values: Lanes) -> Lanes:
        bits = reinterpret(values)
        exponent = (bits - low_bits) & exponent_mask
        x = reinterpret(bits - exponent) - 1
        series = fma(x, highest, coefficients[0])
        for coefficient in coefficients[1:]:
            series = fma(series, x, coefficient)
        return fma(series, x, convert(exponent >> mantissa_bits, values))

    return implementation
