"""Reading every image and mask once, to find the classes and everything that is wrong."""

import hashlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from glcmnet.arrays import Array
from glcmnet.config.schema import Data
from glcmnet.console import UserError, track
from glcmnet.data.classes import IGNORED, Classes, ClassMap, find_classes
from glcmnet.data.images import JPEG_SUFFIXES, read_image, unit_range
from glcmnet.data.layout import Pair, find_pairs
from glcmnet.data.levels import sample_of
from glcmnet.data.masks import Value, read_mask

_THREADS = 4


@dataclass
class Item:
    """What one reading of a pair showed."""

    pair: Pair
    problems: list[str] = field(default_factory=list)
    digest: str = ""
    """Of the decoded pixels."""
    shape: tuple[int, ...] = ()
    sample: Array = field(default_factory=lambda: np.zeros((0, 1, 1)))
    """Pixels (n, 1, C) from all over the image."""
    mask_digest: str = ""
    areas: dict[Value, int] = field(default_factory=dict)
    solid: set[Value] = field(default_factory=set)
    """Values that fill a 2×2 block somewhere."""

    @property
    def fingerprint(self) -> str:
        return f"{self.digest[:16]}-{self.mask_digest[:16]}"

    @property
    def is_texture(self) -> bool:
        return self.pair.mask is None


@dataclass
class Survey:
    root: Path
    items: list[Item]
    problems: list[str]
    classes: Classes
    """Empty if they could not be found."""
    channels: int

    def refuse_problems(self) -> None:
        if self.problems:
            count = f"{len(self.problems)} problem{'s' * (len(self.problems) > 1)}"
            raise UserError("\n  ".join([f"{count} in {self.root}:", *self.problems]))

    def class_shares(self, class_map: ClassMap, items: list[Item]) -> Array:
        """Return each class's share of the labelled pixels of these items."""
        areas = np.zeros(IGNORED + 1)
        for item in items:
            np.add.at(areas, class_map.lookup(list(item.areas), item.pair.mask), list(item.areas.values()))
        shares: Array = areas[: len(class_map.names)] / max(areas[:IGNORED].sum(), 1)
        return shares


def digest_of(array: Array, *context: object) -> str:
    digest = hashlib.sha256(repr((array.shape, array.dtype, *context)).encode())
    digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]


def survey(root: Path, data: Data) -> Survey:
    layout = find_pairs(root)
    with ThreadPoolExecutor(_THREADS) as pool:
        items = list(track(pool.map(partial(_read, data=data), layout.pairs), "Checking", len(layout.pairs)))
    problems = [*layout.problems, *(problem for item in items for problem in item.problems)]

    counts = Counter(3 if item.shape[2] == 1 else item.shape[2] for item in items if item.shape)
    channels = 1 if all(item.shape[2:] in ((), (1,)) for item in items) else counts.most_common(1)[0][0]
    for item in items:
        if item.shape and item.shape[2] != channels and (item.shape[2], channels) != (1, 3):
            problems.append(f"{item.pair.image} has {item.shape[2]} channels, but most have {channels}: see data.bands")

    classes = data.classes or {}
    try:
        classes = classes or _discover(items, data)
    except UserError as error:
        problems.append(str(error))
    class_map = ClassMap(classes, data.ignore)
    for item in items if classes else []:
        try:
            class_map.lookup(list(item.areas), item.pair.image if item.is_texture else item.pair.mask)
        except UserError as error:
            problems.append(_smoothing_problem(item) or str(error))
    return Survey(root, items, list(dict.fromkeys(problems)), classes, channels)


def _read(pair: Pair, data: Data) -> Item:
    item = Item(pair)
    try:
        pixels = read_image(pair.image, data.bands)
        item.shape, item.digest = pixels.shape, digest_of(pixels)
        unit_range(pixels, data.value_range, pair.image)
        item.sample = sample_of(pixels)
    except UserError as error:
        item.problems.append(str(error))
    if pair.mask is None:
        item.areas = {Value(label=pair.image.stem): 1}
        return item
    try:
        indices, values = read_mask(pair.mask, pair.coco)
    except UserError as error:
        item.problems.append(str(error))
        return item

    item.mask_digest = digest_of(indices, values)
    item.areas = dict(zip(values, np.bincount(indices.ravel()).tolist(), strict=True))
    corner = indices[1:, 1:]
    solid = (corner == indices[:-1, 1:]) & (corner == indices[1:, :-1]) & (corner == indices[:-1, :-1])
    item.solid = {values[index] for index in np.flatnonzero(np.bincount(corner[solid]))}
    if item.shape and item.shape[:2] != indices.shape:
        (height, width), (rows, columns) = item.shape[:2], indices.shape
        turned = (height, width) == (columns, rows)
        fix = (
            "images are read upright, by their EXIF tag, so turn the mask" if turned else "export the mask at that size"
        )
        item.problems.append(f"{pair.mask} is {columns}×{rows}, but {pair.image} is {width}×{height}: {fix}")
    return item


def _smoothing_problem(item: Item) -> str | None:
    """Return the reason, if lossy saving or smoothing has given a mask stray values."""
    mask = item.pair.mask
    if mask is None or mask.suffix.lower() == ".json" or len(item.areas) < 3:
        return None
    if mask.suffix.lower() in JPEG_SUFFIXES:
        return f"{mask} has {len(item.areas)} values, because JPEG compression blurs labels: export masks as PNG"
    stray = [area for value, area in item.areas.items() if value not in item.solid]
    if len(stray) > max(2, len(item.solid)) and sum(stray) < sum(item.areas.values()) / 2:
        return (
            f"{mask} has {len(item.areas)} values, most only along edges, as after anti-aliasing, resizing or JPEG "
            "compression: export it without smoothing, or list the true values in data.classes"
        )
    return None


def _discover(items: list[Item], data: Data) -> Classes:
    """Return the classes that the sound masks hold."""
    masks = [item.areas for item in items if not item.is_texture and item.areas and not _smoothing_problem(item)]
    names = [item.pair.image.stem for item in items if item.is_texture]
    if not names:
        if not masks and (smoothed := [problem for item in items if (problem := _smoothing_problem(item))]):
            raise UserError("\n  ".join(smoothed))
        return find_classes(masks, data.ignore)

    if len(names) < 2 or len(set(names)) < len(names):
        raise UserError("textures/ needs one image for each of two or more classes, each with its own name")
    values = [found[0] for found in find_classes(masks, data.ignore).values()] if masks else []
    if all(name.isdecimal() for name in names):
        names.sort(key=int)
        if set(values) <= {int(name) for name in names}:
            return {name: [int(name)] for name in names}
    if masks and len(values) != len(names):
        raise UserError(f"mask.png holds {len(values)} values for {len(names)} textures: pair them in data.classes")
    return {name: [value] for name, value in zip(names, values or range(1, len(names) + 1), strict=True)}
