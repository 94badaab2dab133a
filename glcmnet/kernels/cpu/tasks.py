"""Run a kernel's tasks on torch's threads, with no Python between them.

A kernel is a function ``kernel(number, job)``. ``job[0]`` is the tuple of arguments that it was started with, in which
each array or tensor has become a pointer. Threads that took turns at Python's lock would lose a good part of a call
that lasts a millisecond.
"""

import struct
from array import array
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from llvmlite import ir
from numba import types
from torch import Tensor

from glcmnet.kernels.cpu.compiling import KernelCompiler
from glcmnet.kernels.cpu.lanes import intrinsic
from glcmnet.kernels.cpu.memory import Pointer
from glcmnet.kernels.cpu.support import name_after_sources
from glcmnet.kernels.cpu.threads import parallel_for

_HEADER, _QUEUE = 4, 8
"""A schedule starts with four words. Each thread's queue then takes a cache line: its next task, and its end."""


class Rows(NamedTuple):
    """A table of int64, which a kernel sees as a pointer to named tuples of the class ``columns``."""

    values: Any
    columns: Any


class Packed:
    """An argument that many calls share, and that is turned into a kernel's words only once."""

    def __init__(self, value: Any) -> None:
        self.value, self.words = value, list[int]()  # the value keeps alive what the words point to
        self.key = _short_key(_pack(value, self.words))


_LONG_KEYS: dict[object, Any] = {}


@cache
def _short_key(key: Any) -> object:
    _LONG_KEYS[short := object()] = key
    return short


class Kernel:
    """A function that is compiled for each mix of argument types, and cached on disk."""

    def __init__(self, function: Callable[[int, Pointer], None]) -> None:
        name_after_sources(function)
        self.function = function

    def run(self, count: int, *arguments: Any, together: int = 1) -> None:
        """Call the function for each number below ``count``. One thread takes each run of ``together`` in order."""
        words: list[int] = []
        kernel = _compile(self.function, _pack(arguments, words))
        runs = count // together
        threads = min(runs, torch.get_num_threads())
        schedule = [kernel.address, together, threads, _HEADER + _QUEUE * threads]
        for thread in range(threads):
            schedule += runs * thread // threads, runs * (thread + 1) // threads, *[0] * (_QUEUE - 2)
        packed = array("q", schedule + words)
        parallel_for(threads, _worker().address, packed.buffer_info()[0])


def _pack(value: Any, words: list[int]) -> Any:
    """Append a value as the 64-bit words that a kernel reads, and return a key to its type."""
    kind = type(value)
    if kind is Packed:
        words += value.words
        return value.key
    if kind is int or kind is bool or value is None:
        words.append(value or 0)
        return None if value is None else int
    if kind is float:
        words.append(struct.unpack("q", struct.pack("d", value))[0])
        return float
    if kind is Rows:
        words.append(value.values.buffer_info()[0] if type(value.values) is array else value.values.ctypes.data)
        return Rows, value.columns
    if isinstance(value, tuple):
        return kind, *[_pack(field, words) for field in value]
    words.append(value.data_ptr() if isinstance(value, Tensor) else value.ctypes.data)
    return value.dtype


def _numba_type(key: Any) -> Any:
    key = _LONG_KEYS.get(key, key)
    if isinstance(key, (torch.dtype, np.dtype)):
        return types.CPointer(numba.from_dtype(np.dtype(str(key).removeprefix("torch."))))
    if not isinstance(key, tuple):
        return {None: types.none, int: types.int64, float: types.float64}[key]
    if key[0] is Rows:
        return types.CPointer(types.NamedUniTuple(types.int64, len(key[1]._fields), key[1]))
    return types.BaseTuple.from_types([_numba_type(field) for field in key[1:]], key[0])


@cache
def _compile(function: Callable[..., None], key: Any) -> Any:
    return _c_function(function, types.int64, types.CPointer(_numba_type(key)))


def _c_function(function: Callable[..., None], *arguments: Any) -> Any:
    options: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "pipeline_class": KernelCompiler}
    try:
        return numba.cfunc(types.void(*arguments), cache=True, **options)(function)
    except RuntimeError:  # a read-only install and home: compile in each process instead
        return numba.cfunc(types.void(*arguments), **options)(function)


@intrinsic
def _take(_: Any, counter: Any) -> Any:
    """Return a counter and add 1 to it, in one step that other threads cannot interrupt."""
    one = ir.IntType(64)(1)
    return types.int64(counter), lambda c, builder, s, values: builder.atomic_rmw("add", values[0], one, "monotonic")


@intrinsic
def _call(_: Any, address: Any, number: Any, job: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values[1:]])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return types.void(address, number, job), emit


def _work(thread: int, _: int, schedule: Pointer) -> None:
    """Empty a thread's own queue, whose data torch's operators left in its cache, and then help with the others."""
    kernel, together, threads, job = schedule[0], schedule[1], schedule[2], schedule + schedule[3]
    for turn in range(threads):
        queue = schedule + _HEADER + _QUEUE * ((thread + turn) % threads)
        run = _take(queue)
        while run < queue[1]:
            for number in range(run * together, (run + 1) * together):
                _call(kernel, number, job)
            run = _take(queue)


name_after_sources(_work)


@cache
def _worker() -> Any:
    return _c_function(_work, types.int64, types.int64, types.CPointer(types.int64))
