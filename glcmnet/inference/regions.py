"""Region tables of files: which mask belongs to which image, and the rows of each such case."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from glcmnet.arrays import Array
from glcmnet.console import UserError
from glcmnet.data.inspection import is_smoothed
from glcmnet.data.layouts.names import IMAGE_WORDS, MASK_WORDS, folded, words
from glcmnet.io.grids import grid_mismatch
from glcmnet.io.images import IMAGE_SUFFIXES, JPEG_SUFFIXES, open_image
from glcmnet.io.masks import MaskValue, read_mask
from glcmnet.io.volumes import VOLUME_SUFFIXES, is_volume, lay_on, read_volume, spelt
from glcmnet.layer.region_options import RegionKeywords
from glcmnet.layer.regions import labelled_box, region_features

_SUFFIXES = (*VOLUME_SUFFIXES, *IMAGE_SUFFIXES)


class Case(NamedTuple):
    image: Path
    mask: Path


class Cases(NamedTuple):
    found: list[Case]
    problems: list[str]
    skipped: list[str]
    inputs: list[Path]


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


def find_cases(images: Sequence[Path], masks: Sequence[Path]) -> Cases:
    """Pair files by name. One mask that is given as a file serves every image."""
    skipped: list[str] = []
    image_files, mask_files = _listed(images, skipped), _listed(masks, skipped)
    resolved = [{path.resolve() for path in files} for files in (image_files, mask_files)]
    one_mask = len(masks) == 1 and masks[0].is_file()
    # A file that is on both sides is a mask if it was named as one, or lies in a folder for masks alone.
    only_masks = not resolved[1] >= resolved[0]
    for path in [path for path in mask_files if path.resolve() in resolved[0]]:
        if not (only_masks or path in masks or MASK_WORDS & set(words(mask_files[path]))):
            del mask_files[path]
    taken = {path.resolve() for path in mask_files}
    image_files = {path: name for path, name in image_files.items() if path.resolve() not in taken}
    for files, given in ((image_files, images), (mask_files, masks)):
        if not files:
            raise UserError(
                f"{', '.join(map(str, given))} holds no {'image' if files is image_files else 'mask'}: files end in "
                f"{', '.join(_SUFFIXES)}, and a mask beside its image has a name such as NAME_mask"
            )

    partners = {image: list(mask_files) for image in image_files} if one_mask else _partners(image_files, mask_files)
    problems = [f"{image} has no mask of its name: add one" for image, own in partners.items() if not own]
    used = {mask for own in partners.values() for mask in own}
    for mask in (mask for mask in mask_files if mask not in used):
        if any(path.is_dir() for path in images):
            problems.append(f"{mask} has no image of its name: add one, or move the mask")
        else:
            skipped.append(f"{mask}: it is the mask of no image that was given")
    found = [Case(image, mask) for image, own in partners.items() for mask in own]
    return Cases(found, problems, list(dict.fromkeys(skipped)), [*image_files, *mask_files])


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
    if case.mask.suffix.lower() in JPEG_SUFFIXES:
        raise UserError(f"{case.mask} is a JPEG, which blurs labels into false regions: save masks as PNG or TIFF")
    raster, mask = open_image(case.image, bands), read_mask(case.mask)
    if mask.indices.shape != raster.shape[:2]:
        sizes = spelt(mask.indices.shape[::-1]), spelt(raster.shape[1::-1])
        raise UserError(f"{case.mask} is {sizes[0]}, but {case.image} is {sizes[1]}: save the mask at the image's size")
    if cause := grid_mismatch(raster.grid, mask.grid, raster.shape):
        raise UserError(f"{case.mask} does not fit {case.image}, as {cause}: resample it by nearest neighbour")
    if is_smoothed(mask.indices, len(mask.values)):
        raise UserError(f"most values of {case.mask} lie only along edges, as after anti-aliasing: save it unsmoothed")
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


def _listed(paths: Sequence[Path], skipped: list[str]) -> dict[Path, str]:
    """Return each file with its name, which is its path below the given folder without the suffix."""
    files = {}
    for given in paths:
        if not given.exists():
            raise UserError(f"{given} does not exist: check its name")
        for path in _below(given) if given.is_dir() else [given]:
            name = path.relative_to(given).as_posix() if given.is_dir() else path.name
            if suffix := next((suffix for suffix in _SUFFIXES if name.lower().endswith(suffix)), None):
                files[path] = folded(name[: -len(suffix)])
            elif given.is_dir():
                skipped.append(f"{path}: it is no picture, NIfTI or NRRD file")
            else:
                raise UserError(f"{path} is of no known kind: convert it to one of {', '.join(_SUFFIXES)}")
    return files


def _below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield a folder's files, through links too, but not what systems and archivers hide there."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")):
            continue
        if not path.is_dir():
            yield path
        elif path.resolve() not in (*above, folder.resolve()):
            yield from _below(path, (*above, folder.resolve()))


def _partners(images: dict[Path, str], masks: dict[Path, str]) -> dict[Path, list[Path]]:
    """Give each image the masks of its very name, or else of its name but for words such as "mask" and "image".

    A mask that is left serves the images whose names go on from its own with a channel: ``a_0000`` or ``a_flair``.
    """

    def bare(name: str) -> tuple[str, ...]:
        return tuple(word for word in words(name) if word not in MASK_WORDS and word not in IMAGE_WORDS)

    exact: dict[str, list[Path]] = defaultdict(list)
    similar: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    names = set(images.values())
    for mask, name in masks.items():
        (exact[name] if name in names else similar[bare(name)]).append(mask)
    claimed = set(map(bare, names))

    def of_other_channels(key: tuple[str, ...]) -> list[Path]:
        for end in range(len(key) - 1, 0, -1):
            if key[:end] in similar and key[:end] not in claimed and re.fullmatch(r"000\d|\D+", key[end]):
                return similar[key[:end]]
        return []

    return {
        image: [*exact.get(name, ()), *similar.get(bare(name), ())] or of_other_channels(bare(name))
        for image, name in images.items()
    }
