"""Finding images, and the mask of each, in the folder layouts that people use."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from glcmnet.console import UserError
from glcmnet.data.images import IMAGE_SUFFIXES
from glcmnet.data.shapes import CocoImage, coco_images
from glcmnet.io.files import read_json

SPLITS = ("train", "val", "test")
MASK_FOLDERS = ("masks", "mask", "labels", "segmentationclass", "annotations")
_IMAGE_FOLDERS = ("images", "image", "imgs", "jpegimages")
_SPLIT_FOLDERS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"} | {s: s for s in SPLITS}
_MASK_ENDING = re.compile(r"([_ .-](mask|label|gt|seg)|\.(jpe?g|png|tiff?|bmp|webp))$")
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "@eadir")


@dataclass(frozen=True)
class Pair:
    """An image and its mask. A training texture has no mask, as it shows one class."""

    name: str
    """The image's path below the root."""
    image: Path
    mask: Path | None
    split: str | None = None
    group: str | None = None
    coco: CocoImage | None = None


@dataclass
class Layout:
    root: Path
    pairs: list[Pair] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def add(self, image: Path, mask: Path | None, **known: Any) -> None:
        name = image.relative_to(self.root) if image.is_relative_to(self.root) else image
        self.pairs.append(Pair(name.as_posix(), image, mask, **known))


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name[0] != "." and path.name.lower() not in _CLUTTER)


def files_in(folder: Path, suffixes: Iterable[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Return the visible files with these suffixes, in subfolders too."""
    found = []
    for path in visible(folder):
        if path.is_dir():
            found += files_in(path, suffixes)
        elif path.suffix.lower() in suffixes:
            found.append(path)
    return found


def find_pairs(root: Path) -> Layout:
    """Return the pairs under a root, and the files that have no partner."""
    layout = Layout(root)
    if (textures := _child(root, ["textures"])) and not _child(root, _IMAGE_FOLDERS):
        _add_textures(layout, textures)
    elif not _add_folder(layout, root):
        folders = [path for path in visible(root) if path.is_dir()]
        splits = {path: _SPLIT_FOLDERS[path.name.lower()] for path in folders if path.name.lower() in _SPLIT_FOLDERS}
        for folder in splits or folders:
            split = splits.get(folder)
            if _add_folder(layout, folder, split=split, group=None if split else folder.name):
                continue
            groups = [path for path in visible(folder) if path.is_dir()] if split else []
            added = [_add_folder(layout, path, split=split, group=f"{folder.name}/{path.name}") for path in groups]
            if not any(added) and (split or _child(folder, (*_IMAGE_FOLDERS, *MASK_FOLDERS))):
                layout.problems.append(f"{folder} needs both images/ and masks/: add what is missing, or move it away")
    if not layout.pairs and not layout.problems:
        raise UserError(
            f"{root} holds no labelled images: give it images/ beside masks/, folders that each hold those two "
            "(such as train/ and test/), LabelMe or COCO JSON files, or textures/ beside composite.png and mask.png"
        )
    return layout


def _child(folder: Path, names: Iterable[str]) -> Path | None:
    children = {path.name.lower(): path for path in visible(folder) if path.is_dir()}
    return next((children[name] for name in names if name in children), None)


def _key(path: Path, folder: Path) -> str:
    return unicodedata.normalize("NFC", path.relative_to(folder).with_suffix("").as_posix()).casefold()


def _add_folder(layout: Layout, folder: Path, **known: Any) -> bool:
    """Add the pairs of one folder, and tell whether it has a known layout."""
    images, masks = _child(folder, _IMAGE_FOLDERS), _child(folder, MASK_FOLDERS)
    in_masks = files_in(masks, (*IMAGE_SUFFIXES, ".json")) if images and masks else []
    labels = [path for path in in_masks if path.suffix.lower() != ".json"]
    if not labels:
        masks = masks if in_masks else images or folder
        assert masks is not None
        beside = [path for path in visible(folder) if path.suffix.lower() == ".json"]
        candidates = list(dict.fromkeys([*in_masks, *beside, *(files_in(images, [".json"]) if images else [])]))
        contents = {path: _json_object(layout, path) for path in candidates}
        if coco := [path for path in candidates if "annotations" in contents[path]]:
            for path in coco:
                _add_coco(layout, path, contents[path], [folder, path.parent, images or folder], known)
            return True
        labels = [path for path in candidates if "shapes" in contents[path] and path.is_relative_to(masks)]
    if masks is None or not (labels or (images and _child(folder, MASK_FOLDERS))):
        return False
    pictures = files_in(images) if images else [p for p in visible(folder) if p.suffix.lower() in IMAGE_SUFFIXES]
    if not pictures and not images:
        return False
    _match(layout, {path: _key(path, images or folder) for path in pictures}, labels, masks, known)
    return True


def _json_object(layout: Layout, path: Path) -> dict[str, Any]:
    """Return a label file's content, without the pictures that LabelMe embeds."""
    try:
        content = read_json(path)
    except UserError as error:
        layout.problems.append(str(error))
        return {}
    return content | {"imageData": None} if isinstance(content, dict) else {}


def _match(layout: Layout, images: dict[Path, str], labels: list[Path], masks: Path, known: dict[str, Any]) -> None:
    images_of: dict[str, list[Path]] = defaultdict(list)
    for image, key in images.items():
        images_of[key].append(image)
    masks_of: dict[str, list[Path]] = defaultdict(list)
    for mask in labels:
        key = _key(mask, masks)
        masks_of[key if key in images_of else _MASK_ENDING.sub("", key)].append(mask)
    for key in sorted(images_of.keys() | masks_of.keys()):
        own, partners = images_of[key], masks_of[key]
        if not partners:
            layout.problems += [
                f"{path} has no mask in {masks}: add one of the same name, or remove it" for path in own
            ]
        elif not own:
            layout.problems += [f"{path} has no image: add one of the same name, or remove it" for path in partners]
        elif len(own) + len(partners) > 2:
            layout.problems.append(f"{', '.join(map(str, own + partners))} share one name: keep one image and one mask")
        else:
            layout.add(own[0], partners[0], **known)


def _add_coco(layout: Layout, path: Path, content: dict[str, Any], homes: list[Path], known: dict[str, Any]) -> None:
    try:
        listed = coco_images(path, content)
    except UserError as error:
        layout.problems.append(str(error))
        return
    for file, shapes in listed:
        places = [home / name for name in (file, file.name) for home in homes]
        if image := next((place for place in places if place.is_file()), None):
            layout.add(image, path, coco=shapes, **known)
        else:
            layout.problems.append(
                f"{path} names {file}, which has no image in {homes[-1]}: add it, or remove the entry"
            )


def _add_textures(layout: Layout, textures: Path) -> None:
    for texture in files_in(textures):
        layout.add(texture, None, split="train")
    files = {path.stem.lower(): path for path in visible(layout.root) if path.suffix.lower() in IMAGE_SUFFIXES}
    if "composite" in files and "mask" in files:
        layout.add(files["composite"], files["mask"], split="test")
    elif "composite" in files or "mask" in files:
        layout.problems.append(f"{layout.root} needs both composite.png and mask.png to test on, or neither")
