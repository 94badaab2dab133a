"""Reading NIfTI and NRRD volumes, and laying a mask on its image's grid."""

from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from glcmnet.arrays import Array
from glcmnet.console import UserError, require_extra
from glcmnet.io.stored import naming

NRRD_SUFFIXES = (".nrrd", ".nhdr")
VOLUME_SUFFIXES = (".nii.gz", ".nii", *NRRD_SUFFIXES)

_TOLERANCE = 0.02
"""In voxels. Headers round their coordinates."""
_MILLIMETRES = {"meter": 1000.0, "m": 1000.0, "cm": 10.0, "micron": 1e-3, "microns": 1e-3, "um": 1e-3}
_SPATIAL_KINDS = ("domain", "space", "none", "???")


@dataclass(frozen=True)
class Volume:
    stored: Array
    """(slices, rows, columns), which are the file's third, second and first axis, before slope and intercept."""
    affine: Array | None
    """From (slice, row, column, 1) to millimetres right, forward and up; None if the file does not say."""
    spacing: tuple[float, ...] | None
    """Along the file's own axes, in its order."""
    slope: float = 1.0
    intercept: float = 0.0

    def cropped(self, box: tuple[slice, ...]) -> "Volume":
        """Return a copy of a part, in the same place."""
        shift = np.eye(4)
        shift[:3, 3] = [part.start for part in box]
        return replace(
            self, stored=self.stored[box].copy(), affine=None if self.affine is None else self.affine @ shift
        )

    def as_labels(self) -> "Volume":
        """Return a mask without the rounding errors of a slope that its writer chose, as nibabel does for floats."""
        if self.stored.dtype.kind == "f" or (self.slope.is_integer() and self.intercept.is_integer()):
            return self
        codes = np.unique(self.stored)
        values = codes * self.slope + self.intercept
        if abs(values - np.rint(values)).max() > min(abs(self.slope) + 1e-6, 0.1):
            return self
        labels = np.rint(values).astype(np.int16 if abs(values).max() < 2**15 - 1 else np.int64)
        stored = np.stack([labels[np.searchsorted(codes, plane)] for plane in self.stored])
        return replace(self, stored=stored, slope=1.0, intercept=0.0)

    def values(self, box: tuple[slice, ...] = ()) -> Array:
        """Return what the stored numbers stand for. Whole numbers stay whole where slope and intercept are."""
        stored = self.stored[box]
        if (self.slope, self.intercept) == (1, 0):
            return stored
        dtype: Any = np.float64
        if stored.dtype.kind != "f" and self.slope.is_integer() and self.intercept.is_integer():
            largest = 2.0 ** (8 * stored.itemsize) * abs(self.slope) + abs(self.intercept)
            dtype = np.int32 if largest < 2**31 else np.int64 if largest < 2**63 else dtype
        values = stored.astype(dtype)
        values *= dtype(self.slope)
        values += dtype(self.intercept)
        return values


def is_volume(path: Path) -> bool:
    return path.name.lower().endswith(VOLUME_SUFFIXES)


def only_for_tables(path: Path) -> UserError:
    return UserError(f"{path} is NIfTI or NRRD, which only `glcmnet features` reads: save its slices as TIFF or PNG")


def require_readers(paths: list[Path]) -> None:
    """Refuse at once if a library that these files need is missing."""
    require_extra("volumes", *sorted({"nrrd" if _is_nrrd(path) else "nibabel" for path in paths if is_volume(path)}))


def read_volume(path: Path) -> Volume:
    """Read a file with two or three axes in space. A picture becomes one slice."""
    require_readers([path])
    with naming(path):
        volume = _read_nrrd(path) if _is_nrrd(path) else _read_nifti(path)
    if volume.stored.dtype.kind not in "iuf" or not volume.stored.size:
        raise UserError(f"{path} does not hold one real number for each voxel: save one channel, or its magnitude")
    if volume.affine is not None and not abs(np.linalg.det(volume.affine)) > 0:
        raise UserError(f"{path} declares voxels without a size: repair its header")
    return volume


def lay_on(mask: Volume, image: Volume) -> tuple[Array, tuple[slice, ...]]:
    """Return a mask's labels along the image's axes, and the box of the image that they cover.

    Both have an affine. Axes may be swapped or flipped and the mask shifted by whole voxels, as that is exact.
    Anything else raises a ``UserError`` that gives the cause.
    """
    assert mask.affine is not None and image.affine is not None
    between = np.linalg.solve(image.affine, mask.affine)  # from the mask's voxels to the image's
    turn, shift, sizes = between[:3, :3], between[:3, 3], np.array(mask.stored.shape)
    whole_turn, whole_shift = np.rint(turn), np.rint(shift)
    is_swap = np.array_equal(abs(whole_turn) @ abs(whole_turn).T, np.eye(3))
    if not is_swap or (abs(turn - whole_turn) @ sizes).max() > _TOLERANCE:
        if (abs(np.linalg.norm(turn, axis=0) - abs(turn).max(0)) < 1e-9 + (_TOLERANCE / sizes) ** 2 / 8).all():
            raise UserError(f"the mask's spacing is {spelt(mask.spacing)}, but the image's is {spelt(image.spacing)}")
        raise UserError("the mask's grid is rotated against the image's")
    if abs(shift - whole_shift).max() > _TOLERANCE:
        raise UserError(f"the mask's grid is shifted by {abs(shift - whole_shift).max():.2g} of a voxel")

    corners = np.array(list(product(*((0, size - 1) for size in sizes)))) @ whole_turn.T + whole_shift
    first, last = corners.min(0).astype(int), corners.max(0).astype(int)
    if (first < 0).any() or (last >= image.stored.shape).any():
        raise UserError("some of the mask's labels lie outside the image")
    labels = mask.values().transpose(abs(whole_turn).argmax(1))
    return np.flip(labels, tuple(np.flatnonzero(whole_turn.sum(1) < 0))), tuple(map(slice, first, last + 1))


def spelt(spacing: tuple[float, ...] | None) -> str:
    return " x ".join(f"{step:.5g}" for step in spacing or ())


def _is_nrrd(path: Path) -> bool:
    return path.suffix.lower() in NRRD_SUFFIXES


def _read_nifti(path: Path) -> Volume:
    import nibabel

    file: Any = nibabel.load(path)
    _check_axes(path, file.shape[:3], file.shape[3:])
    header, stored = file.header, np.asarray(file.dataobj.get_unscaled())
    stored = stored.reshape((*file.shape, 1)[:3], order="F").T
    unit = _MILLIMETRES.get(header.get_xyzt_units()[0], 1.0)
    if header["sform_code"] or header["qform_code"]:
        steps = file.affine[:3, :3].T * unit
        volume = _placed(stored, steps, file.affine[:3, 3] * unit, min(file.ndim, 3))
    else:  # nibabel would make an orientation up
        volume = Volume(stored, None, tuple(float(step) * unit for step in header.get_zooms()[:3]))
    return replace(volume, slope=float(file.dataobj.slope), intercept=float(file.dataobj.inter))


def _read_nrrd(path: Path) -> Volume:
    import nrrd

    stored, header = nrrd.read(str(path), index_order="C")
    sizes, directions = stored.shape[::-1], header.get("space directions")
    if directions is not None:
        spatial = [step is not None and not np.isnan(step).any() for step in directions]
    else:
        spatial = [kind.lower() in _SPATIAL_KINDS for kind in header.get("kinds", ["domain"] * len(sizes))]
    axes = np.flatnonzero(spatial)[:3]
    _check_axes(path, tuple(np.take(sizes, axes)), tuple(np.delete(sizes, axes)))
    stored = stored.reshape((1, *np.take(sizes, axes)[::-1])[-3:])
    if directions is None:
        spacing = np.take(header.get("spacings", [np.nan] * len(sizes)), axes)
        return Volume(stored, None, None if np.isnan(spacing).any() else tuple(abs(spacing).tolist()))

    space = header.get("space", "LPS").lower()  # as ITK takes a file that names none
    towards = "".join(word[0] for word in space.split("-")) if "-" in space else space
    signs = (1, 1, 1) if towards.startswith("ras") else (-1, 1, 1) if towards.startswith("las") else (-1, -1, 1)
    scale = np.multiply(signs, _MILLIMETRES.get(str(header.get("space units", [""])[0]).strip('"'), 1.0))
    origin, *steps = (
        np.append(vector, 0)[:3] * scale
        for vector in (header.get("space origin", [0, 0, 0]), *(directions[axis] for axis in axes))
    )
    if len(steps) == 2:
        normal = np.cross(*steps)
        steps.append(normal / np.linalg.norm(normal))
    return _placed(stored, np.array(steps), origin, len(axes))


def _placed(stored: Array, steps: Array, origin: Array, dimensions: int) -> Volume:
    """``steps`` holds, for each of the file's axes, the move from one voxel to the next."""
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = steps[::-1].T, origin
    return Volume(stored, affine, tuple(np.linalg.norm(steps, axis=1)[:dimensions].tolist()))


def _check_axes(path: Path, spatial: tuple[int, ...], others: tuple[int, ...]) -> None:
    if len(spatial) < 2:
        raise UserError(f"{path} has fewer than two axes in space, so it is no picture or volume")
    if (count := int(np.prod(others))) > 1:
        raise UserError(f"{path} holds {count} times, channels or layers: save each as a file of its own")
