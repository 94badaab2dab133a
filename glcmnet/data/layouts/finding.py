"""Finding the labelled images under a root, in the layouts that people and programs use."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from glcmnet.console import UserError, some
from glcmnet.data.layouts.choosing import Candidates, resolve_option, sort_out
from glcmnet.data.layouts.coco import add_coco, is_coco, without_side_files
from glcmnet.data.layouts.folders import Folder, below, files_under, is_picture
from glcmnet.data.layouts.groups import skip_second_copies, with_groups
from glcmnet.data.layouts.leftovers import explain_leftovers
from glcmnet.data.layouts.listing import Findings, Listing, listing_of, paths_of
from glcmnet.data.layouts.lists import apply_own_lists
from glcmnet.data.layouts.names import SPLITS, folder_words, is_plain, role_of, split_of, words
from glcmnet.data.layouts.pairing import Claims, Images, settle
from glcmnet.data.layouts.written import WRITTEN, own_outputs
from glcmnet.io.files import folded, read_json
from glcmnet.io.images import JPEG_SUFFIXES
from glcmnet.io.volumes import is_volume, only_for_tables


def find_labelled_images(
    root: Path | None, images: Path | str | None = None, masks: Path | str | None = None
) -> Listing:
    """Return the images under a root with their masks, splits and groups.

    ``images`` and ``masks`` are the options that name them: each a folder, a file, or a pattern such as ``*_L.png``.
    """
    if root is None and (images is None or masks is None):
        raise UserError("the data is not named: set data.root, or both data.images and data.masks")
    options = {"image": images, "mask": masks}
    named = {role: resolve_option(root, role, Path(value)) for role, value in options.items() if value}
    places = [*([root] if root else []), *(path for paths in named.values() for path in paths)]
    paths = dict.fromkeys(file for place in places for file in (files_under(place) if place.is_dir() else [place]))
    root = root or Path(os.path.commonpath([place.parent for place in places]))
    never, perhaps = (outputs - set(places) for outputs in own_outputs(root, list(paths)))

    def without(outputs: set[Path]) -> Listing:
        return _find(Findings(root, list(paths), reasons=dict.fromkeys(outputs, WRITTEN)), named)

    if not perhaps:
        return without(never)
    # Predicted masks count only where the user's own leave images without a mask.
    listings = []
    for outputs in (never | perhaps, never):
        with suppress(UserError):
            listings.append(without(outputs))
            if not listings[-1].problems:
                break
    return min(listings, key=lambda listing: len(listing.problems)) if listings else without(never)


def _find(findings: Findings, named: Mapping[str, list[Path]]) -> Listing:
    """Pair the files for which ``findings`` has no reason yet to leave them out."""
    paths = [path for path in findings.paths if path not in findings.reasons]
    if not named and _add_textures(findings, paths):
        return listing_of(findings, findings.files, "the folder textures, and the composite to test on")

    found = sort_out(findings.root, paths, named)
    is_one_pair = len(found.pictures) == len(found.labels) == 1 and named == {
        "image": found.pictures,
        "mask": found.labels,
    }
    if is_one_pair and not is_coco(_content(found.labels[0], [])):
        findings.add(found.pictures[0], found.labels[0], None)
        return listing_of(findings, findings.files, None)

    coco_files = _add_labelled(findings, found)
    if not findings.files and not findings.problems and not findings.unpaired:
        if volume := next(filter(is_volume, paths), None):
            raise only_for_tables(volume)
        raise UserError(
            f"{findings.root} holds no labelled images: put masks with the images' names in masks/ beside images/, or "
            "LabelMe or COCO JSON files with the images, or name the two folders in data.images and data.masks"
        )
    skip_second_copies(findings)
    findings.files = with_groups(findings.files, found.folders)
    in_folders = {found.folders[path.parent].split for path in found.pictures}
    return apply_own_lists(findings, in_folders) or _as_declared(findings, found.folders, coco_files)


def _add_labelled(findings: Findings, found: Candidates) -> list[Path]:
    """Pair pictures with masks, or else with label files. Return the COCO files whose names declare a split."""
    folders, pictures, masks = found.folders, found.pictures, list(filter(is_picture, found.labels))
    images = Images(pictures, folders)
    claims = images.claims(masks)
    for image, beside in images.claims([path for path in found.marked if path not in claims], are_masks=False).items():
        claims[image] += beside
    taken = {mask for own in claims.values() for mask in own}
    claims = {image: own for image, own in claims.items() if image not in taken}

    # Label files can be many or large, so they are read only if some folder's images have no masks.
    served = {path.parent for path in (*claims, *taken)}
    unserved = [path for path in pictures if path.parent not in served]
    files = without_side_files([path for path in found.labels if not is_picture(path)]) if unserved else []
    contents = {path: _content(path, [] if claims else findings.problems) for path in files}
    coco = {path: content for path, content in contents.items() if is_coco(content)}
    if not coco:
        labelme = [path for path, content in contents.items() if "shapes" in content]
        claims = (claims | Images(unserved, folders).claims(labelme)) or _by_format(pictures)
        masks += [path for path in labelme if path.parent not in served]

    pairs = settle(claims, folders)
    for image in sorted(pairs.masks, key=lambda image: _order(image, folders[image.parent])):
        mask, *further = pairs.masks[image]
        findings.add(image, mask, folders[image.parent].split or folders[mask.parent].split, tuple(further) or None)
    declaring = add_coco(findings, coco, unserved, folders) if coco else []
    explain_leftovers(findings, folders, pairs, [path for path in pictures if not coco or path.parent in served], masks)
    return declaring


def _content(path: Path, problems: list[str]) -> dict[str, Any]:
    """Return a COCO file's content, and only the keys of any other, as LabelMe embeds its picture."""
    try:
        content = {} if is_picture(path) else read_json(path)
    except UserError as error:
        problems.append(str(error))
        return {}
    if not isinstance(content, dict):
        return {}
    return content if is_coco(content) else dict.fromkeys(content)


def _by_format(pictures: list[Path]) -> Claims:
    """Pair ``a.jpg`` with ``a.png`` beside it."""
    masks = {path.with_suffix(""): path for path in pictures if path.suffix.lower() == ".png"}
    photos = [path for path in pictures if path.suffix.lower() in JPEG_SUFFIXES]
    return {path: [masks[path.with_suffix("")]] for path in photos if path.with_suffix("") in masks}


def _order(image: Path, folder: Folder) -> tuple[tuple[str, ...], str]:
    """A split that is drawn with a given seed depends on this order."""
    outer = max(folder.role_depth, 0)
    return folder.parts[:outer], folded("/".join([*folder.parts[outer:], image.stem]))


def _as_declared(findings: Findings, folders: Mapping[Path, Folder], coco_files: list[Path]) -> Listing:
    """Keep the split that folders, COCO files or the images' own names declare."""
    files = findings.files
    if not any(file.split for file in files):
        by_name = [replace(file, split=split_of(words(file.image.stem))) for file in files]
        splits = {file.split for file in by_name}
        is_declared = "train" in splits and None not in splits and len(splits) > 1
        return listing_of(findings, *((by_name, "the images' names") if is_declared else (files, None)))

    declaring: dict[str, int] = {}
    for file in files:
        if file.split and file.mask and file.mask in coco_files:
            declaring[below(file.mask, findings.root).as_posix()] = SPLITS.index(file.split)
        elif file.split:
            folder = next(each for path in paths_of(file) if (each := folders.get(path.parent)) and each.split)
            declaring[Path(*folder.parts[: folder.split_depth + 1]).as_posix()] = SPLITS.index(file.split)
    noun = ("file" if coco_files else "folder") + "s" * (len(declaring) > 1)
    source = f"the {noun} {some(sorted(declaring, key=declaring.__getitem__))}"
    if not any(file.split == "train" for file in files):
        return listing_of(findings, files, source)
    outside = {path: "outside the declared split" for file in files if not file.split for path in paths_of(file)}
    return listing_of(findings, [file for file in files if file.split], source, left_out=outside)


def _add_textures(findings: Findings, paths: list[Path]) -> bool:
    """Add ``textures/``, with one image of each class, and the composite to test on, if that is the layout."""
    root, paths = findings.root, list(filter(is_picture, paths))
    tops = {path: folder_words(below(path, root).parts[0]) for path in paths if path.parent != root}
    textures = [path for path, name in tops.items() if name == ("textures",)]
    if not textures or any(is_plain(name) and role_of(name) for name in tops.values()):
        return False
    for texture in textures:
        findings.add(texture, None, "train")
    files = {path.stem.lower(): path for path in paths if path.parent == root}
    if "composite" in files and "mask" in files:
        findings.add(files["composite"], files["mask"], "test")
    elif "composite" in files or "mask" in files:
        findings.problems.append(f"{root} needs both composite.png and mask.png to test on, or neither")
    return True
