"""Windows of a TIFF's pages, decoded from only the strips or tiles that they touch."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from glcmnet.arrays import Array
from glcmnet.io.stored import check_size


class Planes:
    """Equal pages as one array (rows, columns, planes), with a plane for each sample of each page."""

    def __init__(self, path: Path, pages: Sequence[Any], count: int | None = None) -> None:
        """``count`` pages lie uncompressed one after another, if only the first is given."""
        key = pages[0].keyframe
        separate, depth, height, width, together = key.shaped
        self.path, self._layout = path, (separate * depth, height, width, together)
        self._per_page = separate * depth * together
        self.shape = height, width, (count or len(pages)) * self._per_page
        self.dtype = np.dtype(np.uint8 if key.dtype == bool else key.dtype)
        self._order = key.parent.byteorder
        self._pages: list[Any] = (
            [pages[0].dataoffsets[0] + number * key.nbytes for number in range(count)]
            if count
            else [page.dataoffsets[0] if page.is_final else _Segments(path, page) for page in pages]
        )

    def read(self, rows: slice, columns: slice, planes: Sequence[int]) -> Array:
        window = np.empty((rows.stop - rows.start, columns.stop - columns.start, len(planes)), self.dtype)
        wanted = defaultdict(list)
        for place, plane in enumerate(planes):
            page, within = divmod(plane, self._per_page)
            layer, sample = divmod(within, self._layout[3])
            wanted[page, layer].append((place, sample))
        for (page, layer), samples in wanted.items():
            places, chosen = (_as_index(list(numbers)) for numbers in zip(*samples, strict=True))
            source = self._pages[page]
            if isinstance(source, _Segments):
                for target, values in source.read(layer, rows, columns):
                    window[(*target, places)] = values[..., chosen]
            else:  # mapped anew each time, so that what was read does not stay resident
                mapped = np.memmap(self.path, self.dtype.newbyteorder(self._order), "r", source, self._layout)
                window[..., places] = mapped[layer, rows, columns][..., chosen]
        return window


def _as_index(numbers: list[int]) -> slice | list[int]:
    """A slice copies much faster than a list."""
    run = range(numbers[0], numbers[0] + len(numbers))
    return slice(run.start, run.stop) if numbers == list(run) else numbers


class _Segments:
    """The strips or tiles of one page."""

    def __init__(self, path: Path, page: Any) -> None:
        key = page.keyframe
        self.path, self.offsets, self.lengths = path, page.dataoffsets, page.databytecounts
        self.decode, self.tables = key.decode, {"jpegtables": page.jpegtables, "jpegheader": key.jpegheader}
        _, self.depth, height, width, self.samples = key.shaped
        self.size = (key.tiledepth, key.tilelength, key.tilewidth) if key.is_tiled else (1, key.rowsperstrip, width)
        self.counts = [-(-whole // part) for whole, part in zip((self.depth, height, width), self.size, strict=True)]
        self.width, self.fill = width, np.array(key.nodata or 0).astype(key.dtype)
        check_size(path, min(self.size[1], height), self.size[2])
        if len(self.offsets) < key.shaped[0] * math.prod(self.counts):
            raise ValueError("strips or tiles are missing")
        self._kept: dict[int, dict[int, Array]] = {}

    def read(self, layer: int, rows: slice, columns: slice) -> Iterator[tuple[tuple[slice, slice], Array]]:
        """Yield places in the window, and the values (h, w, samples) that belong there."""
        (deep, high, wide), (sample, level) = self.size, divmod(layer, self.depth)
        earlier, kept = self._kept.pop(layer, {}), {}
        downs, acrosses = (
            range(rows.start // high, -(-rows.stop // high)),
            range(columns.start // wide, -(-columns.stop // wide)),
        )
        first = (sample * self.counts[0] + level // deep) * self.counts[1]
        places = {
            (first + down) * self.counts[2] + across: (down * high, across * wide)
            for down, across in product(downs, acrosses)
        }
        earlier = {index: values for index, values in earlier.items() if index in places}
        with self.path.open("rb") as file:
            for index, (top, left) in places.items():
                values = earlier[index] if index in earlier else self._decode(file, index)
                # The next window to the right, or below a tall strip, would decode this again.
                if min(left + wide, self.width) > columns.stop or (
                    wide == self.width and top + values.shape[1] > rows.stop
                ):
                    kept[index] = values
                y, x = max(top, rows.start), max(left, columns.start)
                bottom, right = min(top + high, rows.stop), min(left + wide, columns.stop)
                target = slice(y - rows.start, bottom - rows.start), slice(x - columns.start, right - columns.start)
                yield target, values[level % deep, y - top : bottom - top, x - left : right - left]
        self._kept[layer] = kept

    def _decode(self, file: Any, index: int) -> Array:
        if not self.offsets[index] or not self.lengths[index]:  # a sparse file leaves out empty tiles
            return np.broadcast_to(self.fill, (*self.size, self.samples))
        file.seek(self.offsets[index])
        data = file.read(self.lengths[index])
        if len(data) < self.lengths[index]:
            raise ValueError("it is cut short")
        values: Array = self.decode(data, index, **self.tables)[0]
        return values
