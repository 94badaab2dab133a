"""Whether the direction of a texture tells classes apart, in which case crops must not be turned or flipped."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glcmnet.arrays import Array
from glcmnet.data.classes import IGNORED
from glcmnet.data.examples import Example, ExampleReader

_IMAGES, _SIDE, _FEWEST_PAIRS = 16, 1024, 32
_OFFSETS = (0, 1), (1, 0), (1, 1), (1, -1)
_NOISE = 1e-5
"""A contrast of under one 8-bit grey level, which has no direction."""
_TELLING = np.log(1.5)


class Directions(NamedTuple):
    upright: bool
    """Rows against columns, which a quarter turn swaps."""
    slanted: bool
    """One diagonal against the other, which a flip swaps too."""


def telling_directions(examples: Sequence[Example], reader: ExampleReader) -> Directions:
    """Tell where one class is usually half as rough again along one direction, and another along the other."""
    pixels = np.array([example.class_pixels for example in examples])
    spread = range(0, len(examples), -(-len(examples) // _IMAGES))
    chosen = sorted({*spread, *pixels.argmax(0)[:_IMAGES]})  # with the best image of each class
    contrasts = np.log(np.array([_contrasts(examples[number], reader) for number in chosen]) + _NOISE)
    ratios = np.ma.masked_invalid(contrasts[:, ::2] - contrasts[:, 1::2]).mean(0).filled(0)
    return Directions(*map(bool, (ratios.max(1) > _TELLING) & (ratios.min(1) < -_TELLING)))


def _contrasts(example: Example, reader: ExampleReader) -> Array:
    """Return the mean squared difference [offset, class] of pairs within one class, or NaN where they are few."""
    labels, classes = reader.labels(example), len(example.class_pixels)
    labelled = labels != IGNORED
    centre = (row := _middle(labelled.any(1))), _middle(labelled[row])
    rows, columns = (slice(max(0, own - _SIDE // 2), own + _SIDE // 2) for own in centre)
    labels, grey = labels[rows, columns], reader.picture(example)[rows, columns].mean(0).numpy()
    inner, found = np.s_[:-1, 1:-1], []
    for down, right in _OFFSETS:
        partners = np.s_[down : len(grey) - 1 + down, 1 + right : grey.shape[1] - 1 + right]
        squares = (grey[inner] - grey[partners]) ** 2
        counted = (labels[inner] == labels[partners]) & ~np.isnan(squares)
        own = labels[inner][counted]
        pairs, sums = (np.bincount(own, weights, classes)[:classes] for weights in (None, squares[counted]))
        found.append(np.where(pairs < _FEWEST_PAIRS, np.nan, sums / pairs.clip(1)))
    return np.array(found)


def _middle(marks: Array) -> int:
    places = np.flatnonzero(marks)
    return int(places[len(places) // 2]) if len(places) else 0
