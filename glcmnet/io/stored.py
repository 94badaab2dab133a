"""A file's stored values and what it declares about them, whatever its format."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from glcmnet.arrays import Array
from glcmnet.console import UserError
from glcmnet.io.grids import Grid

PIXEL_LIMIT = 2**30
"""For whatever has to be decoded in one piece."""
RGB = ("red", "green", "blue")
BLACK_AND_WHITE = np.array([[0] * 3, [255] * 3], np.uint8)

Reader = Callable[[slice, slice, Sequence[int]], Array]
"""From rows, columns and bands to values (h, w, bands). The slices have a start and a stop within the image."""


@dataclass
class Stored:
    shape: tuple[int, int, int]
    dtype: np.dtype[Any]
    read: Reader
    bits: int | None = None
    """If fewer than the dtype's."""
    colours: dict[int, str] = field(default_factory=dict)
    """The bands that are declared red, green, blue or alpha."""
    names: dict[int, str] = field(default_factory=dict)
    palette: Array | None = None
    """(entries, 3), if the values are entries of a colour table."""
    palette_is_for_display: bool = False
    alpha_may_be_data: bool = False
    is_jpeg: bool = False
    transparent: Sequence[tuple[int, ...]] = ()
    """The stored values that do not show."""
    nodata: float | None = None
    read_valid: Reader | None = None
    """Reads the mask band, which is 0 where there is no data."""
    grid: Grid | None = None
    skipped: list[str] = field(default_factory=list)
    ambiguity: str | None = None
    """Why the bands make no single picture unless some are chosen."""

    @property
    def alpha(self) -> int | None:
        last = self.shape[2] - 1
        return last if last and self.colours.get(last) == "alpha" else None

    def is_nodata(self, values: Array) -> Array:
        """Return which pixels of values (..., bands) hold the declared no-data value, or no finite number."""
        floating, nodata = values.dtype.kind == "f", self.nodata
        found: Array = ~np.isfinite(values).all(-1) if floating else np.zeros(values.shape[:-1], bool)
        if nodata is None or not np.isfinite(nodata):
            return found
        if abs(nodata) > 1e30:  # the largest float, which writers round in several ways
            return found | (values * np.float64(np.sign(nodata)) > 1e30).any(-1)
        equal = values == nodata
        # One band of a true colour is often 0 or 255, while a value such as -9999 is never a measurement.
        found |= equal.all(-1) if nodata == 0 or values.itemsize == 1 else equal.any(-1)
        return found

    def upright(self, orientation: int) -> "Stored":
        """Apply an EXIF orientation."""
        if orientation not in range(2, 9):
            return self
        swapped, flips = orientation >= 5, (orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7))
        height, width = self.shape[1::-1] if swapped else self.shape[:2]

        def turned(read: Reader) -> Reader:
            def read_upright(rows: slice, columns: slice, bands: Sequence[int]) -> Array:
                rows = slice(height - rows.stop, height - rows.start) if flips[0] else rows
                columns = slice(width - columns.stop, width - columns.start) if flips[1] else columns
                values = read(columns, rows, bands).swapaxes(0, 1) if swapped else read(rows, columns, bands)
                return values[:: -1 if flips[0] else 1, :: -1 if flips[1] else 1]

            return read_upright

        valid = turned(self.read_valid) if self.read_valid else None
        return replace(self, shape=(height, width, self.shape[2]), read=turned(self.read), read_valid=valid)


def window_of(pixels: Array, rows: slice, columns: slice, bands: Sequence[int]) -> Array:
    """Cut a window from pixels (H, W, C), without a copy where the bands are the first ones."""
    window = pixels[rows, columns]
    return window[..., : len(bands)] if list(bands) == list(range(len(bands))) else window[..., list(bands)]


def check_size(path: Path, height: int, width: int) -> None:
    if height * width > PIXEL_LIMIT:
        raise _too_large(path)


def _too_large(path: Path) -> UserError:
    return UserError(
        f"{path} is past the limit of {PIXEL_LIMIT:,} pixels for what must be decoded in one piece: "
        "save it as a tiled TIFF, or cut it into parts"
    )


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Turn whatever reading a file raises into an error that names it."""
    try:
        yield
    except UserError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except FileNotFoundError:
        raise UserError(f"{path} does not exist: check its name") from None
    except Exception as error:  # each codec has its own errors
        raise UserError(f"{path} is unreadable ({error}): save it again, or remove it") from error


def numbered(noun: str, numbers: Sequence[int]) -> str:
    """Return the subject and verb of a sentence about these pages or bands.

    >>> numbered("band", [3]), numbered("page", [2, 3, 4, 9])
    ('band 3 is', 'pages 2-4, 9 are')
    """
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) != 1) + 1)
    listed = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"{noun}s {listed} are" if len(numbers) > 1 else f"{noun} {listed} is"
