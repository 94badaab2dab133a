"""Finding the labelled images under a root, in the layouts that people and programs use."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from glcmnet.console import UserError
from glcmnet.data.layouts.coco import add_coco, is_coco
from glcmnet.data.layouts.folders import Folder, below, describe, files_under, is_picture, shared_length
from glcmnet.data.layouts.listing import Findings, LabelledImage, Listing, listing_of, some
from glcmnet.data.layouts.lists import apply_own_lists
from glcmnet.data.layouts.names import SPLITS, folded, folder_words, is_plain, role_of, split_of, words
from glcmnet.data.layouts.pairing import Claims, Images, Pairs, mask_words_in, settle
from glcmnet.io.files import read_json
from glcmnet.io.images import JPEG_SUFFIXES

Folders = Mapping[Path, Folder]


def find_labelled_images(
    root: Path | None, images: Path | str | None = None, masks: Path | str | None = None
) -> Listing:
    """Return the images under a root with their masks, splits and groups.

    ``images`` and ``masks`` are the options that name them: each a folder, a file, or a pattern such as ``*_L.png``.
    """
    if root is None and (images is None or masks is None):
        raise UserError("the data is not named: set data.root, or both data.images and data.masks")
    named = {role: _resolve(root, role, Path(value)) for role, value in [("image", images), ("mask", masks)] if value}
    chosen = {
        role: [file for path in paths for file in (files_under(path) if path.is_dir() else [path])]
        for role, paths in named.items()
    }
    inside = files_under(root) if root else []
    root = root or Path(os.path.commonpath([path.parent for paths in named.values() for path in paths]))
    findings = Findings(root, list(dict.fromkeys([*inside, *(file for files in chosen.values() for file in files)])))
    if not named and _add_textures(findings):
        return listing_of(findings, findings.files, "the folder textures, to train on, and the composite, to test on")

    if named.get("image") == named.get("mask"):  # they lie side by side
        named = {}
    elif "image" in named and any(path in set(chosen.get("mask", ())) for path in named["image"] if path.is_dir()):
        del named["mask"]
    given = {path if path.is_dir() else path.parent: role for role, paths in named.items() for path in paths}
    folders = describe(root, findings.paths, given)
    pictures, labels, beside = _sort_out(
        findings.paths, folders, chosen if named else {}, set(chosen.get("image", ()) if not named else ())
    )
    if (
        len(named) == 2
        and len(pictures) == len(labels) == 1
        and named["mask"] == labels
        and not is_coco(_content(labels[0], findings))
    ):
        findings.add(pictures[0], labels[0], None)
        return listing_of(findings, findings.files, None)

    declaring = _add_labelled(findings, folders, pictures, labels, beside)
    if not findings.files and not findings.problems and not findings.unpaired:
        raise UserError(
            f"{root} holds no labelled images: put masks with the images' names in masks/ beside images/, or LabelMe "
            "or COCO JSON files with the images, or name the two folders in data.images and data.masks"
        )
    findings.files = _with_groups(findings.files, folders)
    return apply_own_lists(findings) or _as_declared(findings, folders, declaring)


def _resolve(root: Path | None, role: str, value: Path) -> list[Path]:
    """Return what an option names: one path, or else every match at any depth."""
    base, value = root or Path.cwd(), value.expanduser()
    if root and value.is_absolute() and value.resolve().is_relative_to(root.resolve()):
        value = value.resolve().relative_to(root.resolve())
    if (base / value).exists():
        return [base / value if root else Path(os.path.normpath(base / value))]
    if value.is_absolute():
        found = Path(value.anchor).glob(str(value.relative_to(value.anchor)))
    else:
        found = base.rglob(str(value)) if root else base.glob(str(value))
    if paths := sorted(path for path in found if not any(part[0] == "." for part in below(path, base).parts)):
        return paths
    if root and value.exists():  # relative to the working folder
        return _resolve(root, role, value.absolute())
    raise UserError(
        f"data.{role}s is {value}, but {base} holds nothing of that name: give a folder, a file or a pattern"
    )


def _sort_out(
    paths: list[Path], folders: Folders, chosen: Mapping[str, list[Path]], within: set[Path]
) -> tuple[list[Path], list[Path], list[Path]]:
    """Return what may be images, what are masks or label files, and the images that may be masks by their names."""
    paths = [
        path
        for path in paths
        if (is_picture(path) or path.suffix.lower() == ".json") and (not within or path in within)
    ]
    usable = set(paths)
    # A folder such as "tumour_segmentation" may hold images too.
    mixed = {path.parent for path in paths if mask_words_in(path)} & {
        path.parent for path in paths if is_picture(path) and not mask_words_in(path)
    }
    mixed = {parent for parent in mixed if not folders[parent].is_certain}
    in_masks = {path for path in paths if folders[path.parent].role == "mask" and path.parent not in mixed}
    images = usable.intersection(chosen["image"]) if "image" in chosen else usable - in_masks
    if "mask" in chosen:
        labels = usable.intersection(chosen["mask"])
        labels -= images if images < labels else set()  # the images' folder lies in the masks'
        if "image" not in chosen:
            images |= (
                {
                    path
                    for path in in_masks
                    if not mask_words_in(path) and any(label.parent == path.parent for label in labels - {path})
                }
                if labels != {path for path in usable if path.parent in {label.parent for label in labels}}
                else set()
            )
    else:
        labels = (in_masks - images) | {path for path in paths if not is_picture(path)}
    pictures = [path for path in paths if is_picture(path) and path in images and path not in labels]
    beside = (
        []
        if "mask" in chosen
        else [path for path in paths if is_picture(path) and path not in labels and mask_words_in(path)]
    )
    return pictures, [path for path in paths if path in labels], beside


def _add_labelled(
    findings: Findings, folders: Folders, pictures: list[Path], labels: list[Path], beside: list[Path]
) -> list[Path]:
    """Pair pictures with masks, or else with label files. Return the COCO files whose names declare a split."""
    masks = [path for path in labels if is_picture(path)]
    images = Images(pictures, folders)
    claims = images.claims(masks)
    for image, found in images.claims([path for path in beside if path not in claims], are_masks=False).items():
        claims[image] += found
    taken = {mask for found in claims.values() for mask in found}
    claims = {image: found for image, found in claims.items() if image not in taken}

    served = {image.parent for image in claims} | {mask.parent for mask in taken}
    unserved = [path for path in pictures if path.parent not in served]
    files = [path for path in labels if not is_picture(path)] if unserved else []
    contents = {
        path: _content(path, findings if not claims else None) for path in files if not _is_side_file(path, files)
    }
    labelme = [path for path, content in contents.items() if "shapes" in content]
    coco = {path: content for path, content in contents.items() if is_coco(content)}
    if not coco:
        claims |= Images(unserved, folders).claims(labelme)
        masks += [path for path in labelme if folders[path.parent].role == "mask" or path.parent not in served]
        claims = claims or _by_format(pictures)

    pairs = settle(claims, folders)
    for image in sorted(pairs.masks, key=lambda image: _order(image, folders[image.parent])):
        mask, *further = pairs.masks[image]
        findings.add(image, mask, folders[image.parent].split or folders[mask.parent].split, tuple(further) or None)
    declaring = add_coco(findings, coco, unserved, folders) if coco else []
    _explain_the_rest(findings, folders, pairs, [path for path in pictures if not coco or path.parent in served], masks)
    return declaring


def _is_side_file(path: Path, files: list[Path]) -> bool:
    """COCO's captions and key points are large, and its instances cover the same images."""
    is_side = folded(path.name).startswith(("captions_", "person_keypoints_"))
    return is_side and any(folded(other.name).startswith("instances_") for other in files)


def _content(path: Path, findings: Findings | None) -> dict[str, Any]:
    """Return a label file's content, without the picture that LabelMe embeds. ``findings`` learns of a broken file."""
    try:
        content = {} if is_picture(path) else read_json(path)
    except UserError as error:
        if findings:
            findings.problems.append(str(error))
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
    outer = max(folder.role_depth, 0)
    return folder.parts[:outer], folded("/".join([*folder.parts[outer:], image.stem]))


def _explain_the_rest(
    findings: Findings, folders: Folders, pairs: Pairs, pictures: list[Path], masks: list[Path]
) -> None:
    """A file without a partner is a problem where others like it have one. The rest are skipped."""
    findings.unpaired |= pairs.clashes
    findings.reasons |= dict.fromkeys(pairs.passed_over, "another kind of mask is used (data.masks chooses)")
    used_masks = {mask for found in pairs.masks.values() for mask in found}
    settled = {*pairs.masks, *used_masks, *pairs.clashes, *pairs.passed_over}
    homes = {image.parent: found[0].parent for image, found in pairs.masks.items()}
    mask_homes, rival_homes = {mask.parent for mask in used_masks}, {mask.parent for mask in pairs.passed_over}
    labelled_splits = {file.split for file in findings.files}

    def pattern(parent: Path) -> object:
        folder = folders[parent]
        return folder.role and (folder.role, folder.role_depth, folder.role_words)

    patterns = {pattern(parent) for parent in (*homes, *mask_homes)} - {None}
    stems = {(image.parent, image.stem) for image in pairs.masks}
    left = [path for path in pictures if path not in settled]
    endings = {
        path: ending
        for path in left
        for stem, _, ending in [path.stem.rpartition("_")]
        if (path.parent, stem) in stems and ending.isalpha()
    }
    counts = Counter(endings.values())
    for path in left:
        folder = folders[path.parent]
        if folder.split in ("val", "test") and folder.split not in labelled_splits and labelled_splits:
            findings.reasons[path] = f"the {folder.split} images have no masks"
        elif 2 * counts[endings.get(path, "")] > max(len(pairs.masks), 2):
            findings.reasons[path] = "they accompany the images, but are not their masks"
        elif path.parent in mask_homes and mask_words_in(path):
            findings.unpaired[path] = f"{path} has no image: add one of the same name, or remove it"
        elif (
            path.parent in homes
            or pattern(path.parent) in patterns
            or (folder.split == "train" and "train" not in labelled_splits and labelled_splits)
            or (not findings.files and masks and folder.role)
        ):
            place = f" in {homes[path.parent]}" if path.parent in homes else ""
            findings.unpaired[path] = f"{path} has no mask{place}: add one of the same name, or remove it"
    for path in masks:
        is_rival = path.parent in rival_homes - mask_homes
        if (
            path not in settled
            and not is_rival
            and (
                path.parent in mask_homes
                or pattern(path.parent) in patterns
                or (not findings.files and findings.unpaired)
            )
        ):
            findings.unpaired[path] = f"{path} has no image: add one of the same name, or remove it"


def _with_groups(files: list[LabelledImage], folders: Folders) -> list[LabelledImage]:
    """Within each split, the outermost sub-folders that differ by more than a role are the groups."""
    by_split: dict[str | None, set[Folder]] = defaultdict(set)
    for file in files:
        if file.image.parent in folders:
            by_split[file.split].add(folders[file.image.parent])
    groups = {}
    for split, members in by_split.items():
        start = shared_length([tuple(filter(None, folder.own_words)) for folder in members])
        for folder in members:
            depths = [depth for depth, name in enumerate(folder.own_words) if name][start:]
            groups[split, folder] = (
                "/".join(
                    part
                    for depth, part in enumerate(folder.parts[: depths[0] + 1])
                    if folder.own_words[depth] or depth == folder.split_depth
                )
                if depths
                else None
            )
    return [replace(file, group=groups.get((file.split, folders.get(file.image.parent)))) for file in files]


def _as_declared(findings: Findings, folders: Folders, coco_files: list[Path]) -> Listing:
    """Keep the split that folders, COCO files or the images' own names declare."""
    files = findings.files
    if not any(file.split for file in files):
        splits = [split_of(words(file.image.stem)) for file in files]
        if None in splits or "train" not in splits or len(set(splits)) < 2:
            return listing_of(findings, files, None)
        return listing_of(
            findings,
            [replace(file, split=split) for file, split in zip(files, splits, strict=True)],
            "the images' names",
        )

    declaring: dict[str, int] = {}
    for file in files:
        if file.split and file.mask in coco_files:
            declaring[below(file.mask, findings.root).as_posix()] = SPLITS.index(file.split)
        elif file.split and file.mask:
            folder = next(
                folders[path.parent]
                for path in (file.image, file.mask)
                if path.parent in folders and folders[path.parent].split
            )
            declaring["/".join(folder.parts[: folder.split_depth + 1])] = SPLITS.index(file.split)
    source = f"the {'file' if coco_files else 'folder'}{'s' * (len(declaring) > 1)} {some(sorted(declaring, key=declaring.__getitem__))}"
    if not any(file.split == "train" for file in files):
        return listing_of(findings, files, source)
    outside = {
        path: "outside the declared split"
        for file in files
        if not file.split
        for path in (file.image, file.mask)
        if path
    }
    return listing_of(findings, [file for file in files if file.split], source, left_out=outside)


def _add_textures(findings: Findings) -> bool:
    """Add ``textures/``, with one image of each class, and the composite to test on, if that is the layout."""
    root, paths = findings.root, [path for path in findings.paths if is_picture(path)]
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
