"""Finding the regions of a volume of labels, and binning each region's values."""

from typing import Any, NamedTuple

import numpy as np

from glcmnet.arrays import Array
from glcmnet.kernels.cpu.support import entry_point, inlined, row_reader
from glcmnet.kernels.cpu.threads import share_out


class Line(NamedTuple):
    """A stretch of a row that holds one label, and perhaps gaps of background."""

    row: int
    """Counted through all the slices."""
    begin: int
    end: int


class Bins(NamedTuple):
    """A region's bins. A value's level is ⌊gain · (value − origin) / span⌋, within 0..top."""

    origin: Any
    gain: Any
    span: Any
    top: Any
    step: Any = 0.0
    """If not 0, the rounded edges origin + k · step decide for a value that lies within rounding of one."""
    float32_edges: Any = False


class Regions(NamedTuple):
    labels: Array
    """In rising order."""
    lines: Array
    """A ``Line`` in each row, region after region."""
    bounds: Array
    """Region r has ``lines[bounds[r] : bounds[r + 1]]``."""


read_line, _bins = row_reader(Line), row_reader(Bins)


def find_regions(labels: Array) -> Regions:
    """Return the regions of a contiguous volume of whole numbers. 0 is the background."""
    rows, count = labels.reshape(labels.shape[0] * labels.shape[1], labels.shape[2]), labels.size // 16
    lines = np.empty((0, len(Line._fields)), np.int64)
    while count > len(lines) or not len(lines):  # a second time only if the first guess was too low
        lines, owners = np.empty((count + 1, len(Line._fields)), np.int64), np.empty(count + 1, labels.dtype)
        count = _find_lines(rows, lines, owners)
    order = owners[:count].argsort(kind="stable")
    owners = owners[order]
    starts = np.flatnonzero(np.concatenate([np.ones(min(count, 1), bool), owners[1:] != owners[:-1]]))
    return Regions(owners[starts], lines.take(order, axis=0), np.append(starts, count))


def extremes(image: Array, labels: Array, regions: Regions) -> tuple[Array, Array, Array]:
    """Return each region's lowest and highest value, and its number of values that are not NaN."""
    count = len(regions.labels)
    found = np.empty(count), np.empty(count), np.empty(count, np.int64)
    arguments: Any = image.ravel(), labels.ravel(), labels.shape[2], regions.lines, regions.bounds, *found
    share_out(count, lambda begin, end: _extremes(begin, end, *arguments))
    return found


def encode(image: Array, labels: Array, regions: Regions, bins: Array, bases: Array) -> Array:
    """Return a volume with each voxel's level plus its region's base, and 0 for the background and for NaN."""
    highest = (bases + bins[:, Bins._fields.index("top")]).max(initial=0)
    codes = np.zeros(image.shape, np.uint16 if highest < 2**16 else np.uint32)
    arguments: Any = image.ravel(), labels.ravel(), labels.shape[2], regions.lines, regions.bounds, bins, bases
    arguments += (codes.ravel(),)
    share_out(len(bases), lambda begin, end: _encode(begin, end, *arguments))
    return codes


@entry_point
def levels_of(values: Array, bins: Array) -> Array:
    """Return the level of one value for each row of ``Bins``."""
    levels = np.empty(len(values))
    for region in range(len(values)):
        levels[region] = _level(values[region], _bins(bins[region]))
    return levels


@inlined
def _edge(level: float, bins: Bins) -> float:
    edge = level * bins.step + bins.origin
    return np.float64(np.float32(edge)) if bins.float32_edges else edge


@inlined
def _level(value: float, bins: Bins) -> float:
    level = np.floor(bins.gain * (value - bins.origin) / bins.span)
    if bins.step:
        level += np.float64(value >= _edge(level + 1, bins)) - np.float64(value < _edge(level, bins))
    return min(max(level, 0.0), bins.top)


@entry_point
def _find_lines(rows: Array, lines: Array, owners: Array) -> int:
    """Fill in as many lines as fit, and return how many there are."""
    count, width = 0, rows.shape[1]
    for row in range(len(rows)):
        labels, x = rows[row], 0
        while x < width:
            label, begin, end = labels[np.uint64(x)], x, x + 1
            x += 1
            if label == 0:
                continue
            while x < width and (labels[np.uint64(x)] == label or labels[np.uint64(x)] == 0):
                x += 1
                end = x if labels[np.uint64(x - 1)] else end
            if count < len(lines):
                owners[count] = label
                for column, value in enumerate(Line(row, begin, end)):
                    lines[count, column] = value
            count += 1
    return count


@entry_point
def _extremes(
    begin: int,
    end: int,
    image: Array,
    labels: Array,
    width: int,
    lines: Array,
    bounds: Array,
    lows: Array,
    highs: Array,
    sizes: Array,
) -> None:
    for region in range(begin, end):
        low, high, size = np.inf, -np.inf, 0
        for number in range(bounds[region], bounds[region + 1]):
            line = read_line(lines[number])
            for at in range(np.uint64(line.row * width + line.begin), np.uint64(line.row * width + line.end)):
                value = np.float64(image[at])
                if labels[at] and value == value:
                    low, high, size = min(low, value), max(high, value), size + 1
        lows[region], highs[region], sizes[region] = low, high, size


@entry_point
def _encode(
    begin: int,
    end: int,
    image: Array,
    labels: Array,
    width: int,
    lines: Array,
    bounds: Array,
    bins: Array,
    bases: Array,
    codes: Array,
) -> None:
    for region in range(begin, end):
        own, base = _bins(bins[region]), bases[region]
        for number in range(bounds[region], bounds[region + 1]):
            line = read_line(lines[number])
            for at in range(np.uint64(line.row * width + line.begin), np.uint64(line.row * width + line.end)):
                value = np.float64(image[at])
                counts = (labels[at] != 0) & (value == value)
                codes[at] = base + np.int32(_level(value, own)) if counts else 0
