"""Choosing the labelled pixels to fit on, so that the work is bounded however many there are."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from glcmnet.arrays import Array
from glcmnet.tiling import tiles

_CELL = 192
_AREA = 6_000_000
"""Pixels whose features are computed, halos included."""


class Patch(NamedTuple):
    """The smallest box around the labels in one cell of an image."""

    image: int
    rows: slice
    columns: slice
    counts: Array
    """Pixels of each class."""


def draw_pixels(
    masks: Sequence[Array], classes: int, most: int, halo: int, random: Generator
) -> Iterator[tuple[int, Array, Array]]:
    """Yield an image's number, and the rows and columns of pixels that lie close together in it.

    All labelled pixels are taken if there are few. Otherwise about ``most`` are, shared among the
    classes by the square roots of their areas, so that a rare class is neither lost nor overrated.
    """
    patches = [patch for number, mask in enumerate(masks) for patch in _patches(number, mask, classes)]
    if not patches:
        return
    totals = np.sum([patch.counts for patch in patches], axis=0)
    patches = _affordable(patches, halo, random)
    counts = np.stack([patch.counts for patch in patches])
    wanted = totals if totals.sum() <= most else np.ceil(most * np.sqrt(totals) / np.sqrt(totals).sum()).astype(int)
    chances = wanted / np.maximum(counts.sum(0), 1)
    for patch in patches:
        labels = np.asarray(masks[patch.image][patch.rows, patch.columns])
        rows, columns = np.nonzero(labels < classes)
        taken = random.random(len(rows)) < chances[labels[rows, columns]]
        if taken.any():
            yield patch.image, rows[taken] + patch.rows.start, columns[taken] + patch.columns.start


def _patches(number: int, mask: Array, classes: int) -> Iterator[Patch]:
    for rows, columns in tiles(mask.shape, _CELL, 0):
        labels = np.asarray(mask[rows.read, columns.read])
        if (labelled := labels < classes).any():
            downs = np.flatnonzero(labelled.any(1)) + rows.read.start
            rights = np.flatnonzero(labelled.any(0)) + columns.read.start
            box = slice(downs[0], downs[-1] + 1), slice(rights[0], rights[-1] + 1)
            yield Patch(number, *box, np.bincount(labels[labelled], minlength=classes))


def _affordable(patches: list[Patch], halo: int, random: Generator) -> list[Patch]:
    """Let the classes take turns to pick a patch, likelier one that has much of them, until the area is spent."""
    counts, queues = np.stack([patch.counts for patch in patches]), []
    for own in counts.T:
        holders = np.flatnonzero(own)
        queues.append(holders[np.argsort(random.exponential(size=len(holders)) / own[holders])])
    areas: dict[int, int] = {}
    for turn in zip_longest(*queues):
        for index in (index for index in turn if index is not None):
            _, rows, columns, _ = patches[index]
            areas[index] = (rows.stop - rows.start + 2 * halo) * (columns.stop - columns.start + 2 * halo)
        if sum(areas.values()) >= _AREA:
            break
    return [patches[index] for index in sorted(areas)]
