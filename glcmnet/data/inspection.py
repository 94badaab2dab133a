"""Reading one image and its mask once, for all that checking and splitting need to know."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from glcmnet.arrays import Array
from glcmnet.console import UserError
from glcmnet.data.copies import Likeness
from glcmnet.data.examples import count_labels
from glcmnet.data.layouts import LabelledImage
from glcmnet.data.mask_checks import check_fit, smoothing_problem
from glcmnet.data.ranges import Ends, declared_range, depth_of, sample_of, strips, unit_range
from glcmnet.io.grids import Grid
from glcmnet.io.images import JPEG_SUFFIXES, open_image
from glcmnet.io.masks import MaskValue, read_mask

_SAMPLE = 2048


@dataclass
class Inspection:
    files: LabelledImage
    problems: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    shape: tuple[int, ...] = ()
    """Empty if the image is unreadable."""
    depth: str = ""
    is_colour: bool = False
    grid: Grid | None = None
    declared_range: Ends | None = None
    range_problem: str | None = None
    """Why the image needs a value range."""
    digest: str = ""
    missing_digest: str = ""
    likeness: Likeness | None = None
    sample: Array = field(default_factory=lambda: np.zeros((0, 1, 1)))
    """Pixels (n, 1, C) from all over the image."""

    mask_digest: str = ""
    areas: dict[MaskValue, int] = field(default_factory=dict)
    smoothing_problem: str | None = None
    """The reason, if lossy saving or smoothing has given the mask stray values."""
    is_blurred: bool = False


def inspect(files: LabelledImage, bands: list[int] | None) -> Inspection:
    found = Inspection(files)
    for read in (lambda: _inspect_image(found, bands), lambda: _inspect_mask(found)):
        try:
            read()
        except UserError as error:
            found.problems.append(str(error))
    return found


def _inspect_image(found: Inspection, bands: list[int] | None) -> None:
    path = found.files.image
    raster = open_image(path, bands)
    height, width, _ = shape = tuple(raster.shape)
    pixels_hash, missing_hash = hashlib.sha256(repr((shape, raster.dtype)).encode()), hashlib.sha256()
    likeness, samples = Likeness(height, width, path.suffix.lower() in (*JPEG_SUFFIXES, ".webp")), []
    for rows, pixels, missing in strips(raster):
        pixels_hash.update(np.ascontiguousarray(pixels).data)
        if missing is not None and missing.any():
            missing_hash.update(repr(rows).encode() + np.packbits(missing).tobytes())
            found.missing_digest = missing_hash.hexdigest()[:32]
        likeness.add(rows, pixels, missing)
        samples.append(sample_of(pixels, missing, -(-_SAMPLE * len(pixels) // height)))
    found.shape, found.digest, found.likeness = shape, pixels_hash.hexdigest()[:32], likeness
    found.sample, found.skipped = np.concatenate(samples), list(raster.skipped)
    found.depth, found.declared_range = depth_of(raster), declared_range(raster)
    found.is_colour, found.grid = raster.is_colour, raster.grid
    try:
        unit_range(raster, None, path)
    except UserError as error:
        found.range_problem = str(error)


def _inspect_mask(found: Inspection) -> None:
    image, path = found.files.image, found.files.mask
    if path is None:
        found.areas = {MaskValue(label=image.stem): 1}
        return
    mask = read_mask(path, found.files.shapes)
    indices, values = mask.indices, mask.values
    found.mask_digest = _mask_digest(indices, values)
    found.areas = dict(zip(values, count_labels(indices, len(values)).tolist(), strict=True))
    found.smoothing_problem = smoothing_problem(path, mask, ", or list the true values in data.classes")
    found.is_blurred = mask.is_blurred
    if found.shape:
        check_fit(path, mask, image, found.shape, found.grid)


def _mask_digest(indices: Array, values: list[MaskValue]) -> str:
    # Saved runs hold these digests, so the spelling must never change.
    spelt = (
        f"Value(grey={value.grey!r}, entry={value.entry!r}, colour={value.colour!r}, label={value.label!r})"
        for value in values
    )
    digest = hashlib.sha256(f"({indices.shape!r}, {indices.dtype!r}, [{', '.join(spelt)}])".encode())
    digest.update(np.ascontiguousarray(indices).data)
    return digest.hexdigest()[:32]
