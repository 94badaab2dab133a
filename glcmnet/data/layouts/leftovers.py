"""Files without a partner. They are a problem where others like them have one, and are skipped otherwise."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from glcmnet.data.layouts.folders import Folder
from glcmnet.data.layouts.listing import Findings
from glcmnet.data.layouts.pairing import Pairs, mask_words_in


def explain_leftovers(
    findings: Findings, folders: Mapping[Path, Folder], pairs: Pairs, pictures: list[Path], masks: list[Path]
) -> None:
    findings.unpaired |= pairs.clashes
    findings.reasons |= dict.fromkeys(pairs.passed_over, "another kind of mask is used (data.masks chooses)")
    used_masks = {mask for found in pairs.masks.values() for mask in found}
    settled = {*pairs.masks, *used_masks, *pairs.clashes, *pairs.passed_over}
    homes = {image.parent: found[0].parent for image, found in pairs.masks.items()}
    mask_homes = {mask.parent for mask in used_masks}
    labelled_splits = {file.split for file in findings.files}

    def pattern(parent: Path) -> object:
        folder = folders[parent]
        return (folder.role, folder.role_depth, folder.role_words) if folder.role else parent

    patterns = {pattern(parent) for parent in (*homes, *mask_homes)}
    left = [path for path in pictures if path not in settled]
    companions, orphans = _companions(left, pairs), []
    for path in left:
        folder = folders[path.parent]
        is_unlabelled_split = folder.split and labelled_splits and folder.split not in labelled_splits
        if is_unlabelled_split and folder.split != "train":
            findings.reasons[path] = f"the {folder.split} images have no masks"
        elif path in companions:
            findings.reasons[path] = "named after images, but not their masks"
        elif path.parent in mask_homes and mask_words_in(path):
            orphans.append(path)
        elif is_unlabelled_split or pattern(path.parent) in patterns or (masks and folder.role and not findings.files):
            place = f" in {homes[path.parent]}" if path.parent in homes else ""
            findings.unpaired[path] = f"{path} has no mask{place}: add one of the same name, or remove it"

    rivals = {mask.parent for mask in pairs.passed_over} - mask_homes
    none_match = bool(findings.unpaired) and not findings.files
    if none_match and masks:
        findings.problems.append("no mask matches an image: if the names do, give data.images and data.masks")
    left = [path for path in masks if path not in settled and path.parent not in rivals]
    orphans += [path for path in left if none_match or pattern(path.parent) in patterns]
    findings.unpaired |= {path: f"{path} has no image: add one of the same name, or remove it" for path in orphans}


def _companions(pictures: list[Path], pairs: Pairs) -> set[Path]:
    """Return the pictures such as ``a_superpixels.png``, where most images in the folder have one."""
    stems = {(image.parent, image.stem) for image in pairs.masks}
    endings = {
        path: (path.parent, path.stem[cut.start() :])
        for path in pictures
        for cut in re.finditer(r"[_ .-](?=.*[^\W\d_])", path.stem)
        if (path.parent, path.stem[: cut.start()]) in stems
    }
    counts, images = Counter(endings.values()), Counter(parent for parent, _ in stems)
    return {path for path, ending in endings.items() if 2 * counts[ending] > max(images[path.parent], 2)}
