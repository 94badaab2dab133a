"""Where a file's pixels lie on the ground."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from glcmnet.io.quiet import without_warning

_TOLERANCE = 0.05
"""In pixels. Programs round coordinates, most of all in world files."""
_STRETCHED = ("merc", "webmerc", "eqc", "mill")
"""Projections whose metres are true on one parallel only."""


@dataclass(frozen=True)
class Grid:
    crs: Any = None
    """A rasterio CRS, or None if the file names none."""
    transform: Any = None
    """An Affine from (column, row) to coordinates, or None if there are only control points."""
    gcps: tuple[tuple[float, ...], ...] = ()
    """Ground control points, each (row, column, x, y, z)."""

    def scaled(self, stride: int) -> "Grid":
        """Return the grid of ``pixels[::stride, ::stride]``, with each new pixel centred on the one that it keeps."""
        shift = (1 - stride) / 2
        if self.transform is None:
            moved = [((row - shift) / stride, (column - shift) / stride, *place) for row, column, *place in self.gcps]
            return replace(self, gcps=tuple(moved))
        return replace(self, transform=self.transform @ type(self.transform)(stride, 0, shift, 0, stride, shift))

    @property
    def pixel_area_m2(self) -> float | None:
        """The ground area of a pixel, or None if it is unknown or changes with latitude."""
        if self.transform is None or not self.crs or not self.crs.is_projected:
            return None
        if self.crs.to_dict().get("proj") in _STRETCHED:
            return None
        return float(abs(self.transform.determinant) * self.crs.linear_units_factor[1] ** 2)

    def as_keywords(self) -> dict[str, Any]:
        """Return what ``rasterio.open`` needs to write this grid."""
        from rasterio.control import GroundControlPoint
        from rasterio.crs import CRS

        if self.transform is not None:
            return {"crs": self.crs, "transform": self.transform}
        return {"crs": self.crs or CRS(), "gcps": [GroundControlPoint(*point) for point in self.gcps]}


def open_geotiff(path: Path, mode: str = "r", **options: Any) -> Any:
    """Return a rasterio dataset. GDAL gets a local path and one driver, so it follows no address or virtual file."""
    import rasterio

    with without_warning(rasterio.errors.NotGeoreferencedWarning):
        return rasterio.open(path.absolute(), mode, driver="GTiff", **options)


def grid_of(dataset: Any) -> Grid | None:
    """Return the grid of an open rasterio dataset."""
    if not dataset.transform.is_identity and not dataset.transform.is_degenerate:
        return Grid(dataset.crs or None, dataset.transform)
    points, crs = dataset.gcps
    if points:
        return Grid(crs or None, gcps=tuple((p.row, p.col, p.x, p.y, p.z or 0.0) for p in points))
    return Grid(dataset.crs, dataset.transform) if dataset.crs else None


def grid_mismatch(image_grid: Grid | None, mask_grid: Grid | None, shape: tuple[int, ...]) -> str | None:
    """Return why a mask's pixels do not lie on those of its image, whose shape is (H, W)."""
    if image_grid is None or mask_grid is None:
        return None
    if image_grid.crs and mask_grid.crs and not _same_crs(image_grid.crs, mask_grid.crs):
        return f"the mask's CRS is {_name(mask_grid.crs)}, but the image's is {_name(image_grid.crs)}"
    image, mask = image_grid.transform, mask_grid.transform
    if image is None or mask is None:
        ours, theirs = ([value for point in grid.gcps for value in point[:4]] for grid in (image_grid, mask_grid))
        same = len(ours) == len(theirs) and all(map(math.isclose, ours, theirs))
        return None if same else "the mask and the image do not have the same ground control points"

    between = ~image @ mask  # from the mask's pixels to the image's
    height, width = shape[:2]
    if max(abs(between.a - 1) * width, abs(between.e - 1) * height) > _TOLERANCE:
        return f"the mask's pixel size is {_pair(mask.a, mask.e)}, but the image's is {_pair(image.a, image.e)}"
    if max(abs(between.b) * height, abs(between.d) * width) > _TOLERANCE:
        return "the mask's grid is rotated against the image's"
    if max(abs(between.c), abs(between.f)) > _TOLERANCE:
        return (
            f"the mask's origin is {_pair(mask.c, mask.f)}, but the image's is {_pair(image.c, image.f)}, "
            f"a shift of {between.c + 0:.3g} columns and {between.f + 0:.3g} rows"
        )
    return None


def _same_crs(first: Any, second: Any) -> bool:
    """Programs spell one CRS in many ways, so compare what it does too."""
    return bool(first == second or (first.to_dict() and first.to_dict() == second.to_dict()))


def _name(crs: Any) -> str:
    return ":".join(crs.to_authority() or ()) or crs.to_proj4() or str(crs)


def _pair(x: float, y: float) -> str:
    return f"({x:.12g}, {y:.12g})"
