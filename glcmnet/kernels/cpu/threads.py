"""Run serial kernels on torch's own threads.

A second pool would fight torch's workers, which spin between operators, and Numba's parallel layer
is unsafe in forked loader workers. ``torch_parallel_for`` is part of torch's stable C interface.
"""

import ctypes
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p)
_LIBRARY = {"win32": "torch_cpu.dll", "darwin": "libtorch_cpu.dylib"}.get(sys.platform, "libtorch_cpu.so")
_parallel_for = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / _LIBRARY)).torch_parallel_for
_parallel_for.argtypes = [ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p]


def parallel_for(count: int, callback: Any, context: Any = None) -> None:
    """Have each thread call the C function ``callback(begin, end, context)`` for its part of ``range(count)``."""
    if _parallel_for(0, count, 1, callback, context):
        raise RuntimeError("torch could not run the GLCM kernel on its threads")


def share_out(count: int, work: Callable[[int, int], None]) -> None:
    """Call ``work(begin, end)`` on parts of ``range(count)``.

    A thread starts on the stretch that torch's own operators give it too, whose data is in its cache.
    It then takes what is left of the others', so a slow core does not hold up the rest.
    """
    if count <= 1 or torch.get_num_threads() == 1:
        return work(0, count) if count else None
    errors: list[BaseException] = []
    size = max(1, count // (8 * torch.get_num_threads()))
    starts = range(0, count, size)
    waiting = dict.fromkeys(starts, True)

    def guarded(own_begin: int, own_end: int, _: object) -> None:
        try:
            for begin in (*starts[own_begin // size : own_end // size], *reversed(starts)):
                if waiting.pop(begin, False):
                    work(begin, min(begin + size, count))
        except BaseException as error:  # ctypes would print it and carry on with unwritten output
            errors.append(error)

    parallel_for(count, _Callback(guarded))
    if errors:
        raise errors[0]
