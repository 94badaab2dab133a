"""The rows of a region table, from the files of an image and its mask."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from glcmnet.arrays import Array
from glcmnet.console import UserError
from glcmnet.data.layouts.cases import Case
from glcmnet.data.mask_checks import check_fit, smoothing_problem
from glcmnet.io.images import open_image
from glcmnet.io.masks import MaskValue, read_mask
from glcmnet.io.volumes import is_volume, lay_on, read_volume, spelt
from glcmnet.layer.region_options import RegionKeywords
from glcmnet.layer.regions import labelled_box, region_features


class Measured(NamedTuple):
    rows: list[dict[str, Any]]
    spacing: tuple[float, ...] | None
    notes: list[str]


class _Regions(NamedTuple):
    """A case as arrays."""

    bands: dict[str | None, Array]
    """By name, or under None for the only one."""
    labels: Array
    in_colours: bool
    """Whether the labels are colours, as 0xRRGGBB."""
    spacing: tuple[float, ...] | None
    notes: list[str]


def measure(case: Case, options: RegionKeywords, index: Sequence[int] | None, bands: Sequence[int] | None) -> Measured:
    """Return a case's rows, or raise a ``UserError`` that names its files."""
    if is_volume(case.image) != is_volume(case.mask):
        raise UserError(f"only one of {case.image} and {case.mask} is NIfTI or NRRD: save both as one kind of file")
    regions = _read_volumes(case, bands) if is_volume(case.image) else _read_pictures(case, bands)
    rows = []
    for band, pixels in regions.bands.items():
        try:
            table = region_features(pixels, regions.labels, index, **options)
        except ValueError as error:
            raise UserError(f"{case.image} with {case.mask}: {error}") from None
        if not len(table):
            raise UserError(f"{case.mask} has no region, only background: draw one, or move the mask")
        where = {"image": case.image.as_posix(), "mask": case.mask.as_posix()} | (
            {} if band is None else {"band": band}
        )
        where |= {"spacing": spelt(regions.spacing)} if regions.spacing else {}
        for row in table.rows():
            values = {name: "NaN" if math.isnan(value) else value for name, value in row.items()}
            rows.append(where | values | ({"label": f"#{row['label']:06X}"} if regions.in_colours else {}))
    return Measured(rows, regions.spacing, regions.notes)


def _read_volumes(case: Case, bands: Sequence[int] | None) -> _Regions:
    if bands not in (None, [0]):
        raise UserError(f"{case.image} has one band, so bands {bands} cannot be read: drop --bands")
    mask, notes = read_volume(case.mask).as_labels(), []
    shape, box = mask.stored.shape, labelled_box(mask.values())
    mask = mask.cropped(box)  # so that the two are never in memory whole together
    image = read_volume(case.image)
    if not mask.values().any():
        labels, box = mask.values(), (slice(0, 1),) * 3
    elif mask.affine is not None and image.affine is not None:
        try:
            labels, box = lay_on(mask, image)
        except UserError as error:
            raise UserError(
                f"{case.mask} does not fit {case.image}, as {error}: "
                "resample the mask onto the image's grid by nearest neighbour, or repair its header"
            ) from None
    elif shape != image.stored.shape:
        raise UserError(
            f"{case.mask} has {spelt(shape[::-1])} voxels and {case.image} {spelt(image.stored.shape[::-1])}, and "
            "they do not both say where they lie: save the mask with the image's header"
        )
    else:
        labels = mask.values()
        if mask.affine is not None or image.affine is not None:
            silent = case.mask if mask.affine is None else case.image
            notes.append(f"{silent} does not say where it lies, so the mask is matched to the image voxel by voxel")
    return _Regions({None: image.values(box)}, labels, False, image.spacing, notes)


def _read_pictures(case: Case, bands: Sequence[int] | None) -> _Regions:
    raster, mask = open_image(case.image, bands), read_mask(case.mask)
    check_fit(case.mask, mask, case.image, raster.shape, raster.grid)
    if problem := smoothing_problem(case.mask, mask, ". If it is the image, swap it with --masks"):
        raise UserError(problem)
    in_colours = any(map(_is_colour, mask.values))
    numbers = np.array([_label_of(value, in_colours) for value in mask.values])
    labels = numbers.astype(np.int32 if abs(numbers).max() < 2**31 else np.int64)[mask.indices]
    box = labelled_box(labels)
    pixels, missing = raster.read(*box)
    if missing is not None:
        pixels = np.ma.array(pixels, mask=np.broadcast_to(missing[..., None], pixels.shape))
    planes: dict[str | None, Array] = {None: pixels if raster.is_colour else pixels[..., 0]}
    if raster.shape[2] > 1 and not raster.is_colour:
        distinct = len(set(raster.band_names)) == raster.shape[2]
        planes = {name if distinct else f"{name} ({k})": pixels[..., k] for k, name in enumerate(raster.band_names)}
    step = raster.grid and raster.grid.transform
    spacing = (math.hypot(step.a, step.d), math.hypot(step.b, step.e)) if step else None
    return _Regions(planes, labels[box], in_colours, spacing, [f"skipped {sentence}" for sentence in raster.skipped])


def _is_colour(value: MaskValue) -> bool:
    """Tell whether labels are colours. In a palette that numbers them, entry 0 is a black or clear background."""
    if value.nodata or value.transparent or value.colour is None:
        return False
    return value.grey is None if value.entry is None else value.entry == 0 and value.grey != 0


def _label_of(value: MaskValue, in_colours: bool) -> int:
    if value.nodata or value.transparent:
        return 0
    if in_colours and value.colour:
        return int(value.colour[1:], 16)
    return value.entry if value.entry is not None else value.grey or 0
