"""The matrices of whole planes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.counting.lines import Counter, list_cells
from glcmnet.kernels.cpu.lanes import transpose8
from glcmnet.kernels.cpu.support import entry_point, inlined
from glcmnet.kernels.cpu.threads import share_out

_PAIRS_FOR_A_THREAD = 1 << 18
"""Fewer are counted sooner than a thread starts and hands its counts back."""
_BLOCK = 8
"""The side of the blocks that ``transpose8`` turns."""


class MatrixCounts:
    """Counts the pairs of planes of levels, which may come a slab at a time. A plane holds under 2³² pixels."""

    def __init__(self, planes: int, pixels: int, offsets: tuple[tuple[int, ...], ...], levels: int) -> None:
        self.offsets, self.levels = in_volume(offsets), levels
        matrices = max(1, planes * len(offsets))
        self.threads = min(torch.get_num_threads(), max(1, pixels * matrices // _PAIRS_FOR_A_THREAD))
        # An odd number of blocks keeps a column's cells from competing for the same few lines of the cache.
        pitch = _BLOCK * (levels // _BLOCK + 1 | 1)
        # Where there are too few matrices to share out, each thread counts some rows in a copy of its own.
        self.counts = np.zeros((planes, len(offsets), -(-self.threads // matrices), pitch, pitch), np.uint32)

    def add(self, first: Array, second: Array, own: slice) -> None:
        """Count contiguous planes (planes, [slices,] rows, columns). Own pixels lie in ``own`` of the first axis."""
        shape = np.array((1, *first.shape[1:])[-3:])
        rows = first.shape[2] if first.ndim == 4 else 1
        flat = (planes.reshape(len(planes), first.size // max(1, len(planes))) for planes in (first, second))
        arguments: Any = *flat, shape, own.start * rows, own.stop * rows, self.offsets, self.levels, self.counts
        jobs = self.counts.size // self.counts.shape[-1] ** 2
        if self.threads == 1:
            _count(0, jobs, *arguments)
        else:
            share_out(jobs, lambda begin, end: _count(begin, end, *arguments))

    def normalised(self, symmetric: bool, merge: bool, dtype: type) -> Array:
        """Return matrices (planes, offsets or 1, L, L) that sum to 1, or to 0 without a pair."""
        planes, offsets, copies, pitch, _ = self.counts.shape
        kept = 1 if merge else offsets
        out: Array = np.empty((planes, kept, self.levels, self.levels), dtype)
        counts = self.counts.reshape(planes * kept, offsets // kept * copies, pitch, pitch)
        _normalise(counts, symmetric, out.reshape(-1, self.levels, self.levels))
        return out


@lru_cache(maxsize=64)
def in_volume(offsets: Sequence[Sequence[int]]) -> Array:
    """Return offsets as (slices, rows, columns): a picture is a volume of one slice."""
    return np.array([(0, *offset)[-3:] for offset in offsets], np.int64)


@entry_point
def _count(
    begin: int,
    end: int,
    first: Array,
    second: Array,
    shape: Array,
    top: int,
    bottom: int,
    offsets: Array,
    levels: int,
    counts: Array,
) -> None:
    copies, cells = counts.shape[2], np.empty(shape[2], np.uint32)
    counter = Counter(0, levels, counts.shape[-1], False)
    for job in range(begin, end):
        plane, offset, copy = job // copies // len(offsets), job // copies % len(offsets), job % copies
        own, partners, steps, matrix = first[plane], second[plane], offsets[offset], counts[plane, offset, copy].ravel()
        for row in range(top + (bottom - top) * copy // copies, top + (bottom - top) * (copy + 1) // copies):
            _tally(cells, list_cells(own, partners, (row, 0, shape[2]), shape, steps, counter, cells), matrix)


@inlined
def _tally(cells: Array, count: int, matrix: Array) -> None:
    """Add the cells up. Neighbours often share a cell and would wait for each other, so four stretches take turns."""
    quarter = np.uint64(count // 4)
    for x in range(quarter):
        for stretch in range(4):
            matrix[cells[x + np.uint64(stretch) * quarter]] += np.uint32(1)
    for x in range(count - count % 4, count):
        matrix[cells[x]] += np.uint32(1)


@entry_point
def _normalise(counts: Array, symmetric: bool, out: Array) -> None:
    """Add up each matrix's copies (matrices, copies, pitch, pitch), and divide by their sum."""
    levels, pitch = out.shape[-1], counts.shape[-1]
    summed, turned = np.empty(pitch * pitch, out.dtype), np.empty(pitch * _BLOCK, out.dtype)
    for number in range(len(out)):
        pairs = 0
        for copy in range(counts.shape[1]):
            cells, own_pairs = counts[number, copy].ravel(), np.uint32(0)
            for cell in range(np.uint64(levels * pitch)):
                summed[cell] = out.dtype.type(cells[cell]) + (summed[cell] if copy else out.dtype.type(0))
                own_pairs = np.uint32(own_pairs + cells[cell])
            pairs += int(own_pairs)
        total = out.dtype.type(max(pairs, 1) * (2 if symmetric else 1))
        for i in range(levels):
            if symmetric and i % _BLOCK == 0:
                for j in range(0, levels, _BLOCK):
                    transpose8(summed, j * pitch + i, pitch, turned, j, pitch)
            row, column, target = summed[i * pitch :], turned[i % _BLOCK * pitch :], out[number, i]
            for j in range(levels):
                target[j] = (row[j] + column[j] if symmetric else row[j]) / total
