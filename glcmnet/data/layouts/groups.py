"""Sub-folders that belong together, such as a patient's or a site's."""

import filecmp
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from pathlib import Path

from glcmnet.data.layouts.folders import Folder, shared_length
from glcmnet.data.layouts.listing import Findings, LabelledImage, paths_of


def with_groups(files: list[LabelledImage], folders: Mapping[Path, Folder]) -> list[LabelledImage]:
    """Within each split, the outermost sub-folders that differ by more than a role are the groups."""
    by_split: dict[str | None, set[Path]] = defaultdict(set)
    for file in files:
        if file.image.parent in folders:
            by_split[file.split].add(file.image.parent)
    nested: dict[tuple[str | None, Path], list[str]] = {}
    for split, parents in by_split.items():
        shared = shared_length(tuple(filter(None, folders[parent].own_words)) for parent in parents)
        nested |= {(split, parent): _groups(folders[parent])[shared:] for parent in parents}

    def grouped(file: LabelledImage) -> LabelledImage:
        group, inner, *_ = *nested.get((file.split, file.image.parent), []), augmented_from(file.image), None
        return replace(file, group=group, inner_group=inner)

    return list(map(grouped, files))


def augmented_from(image: Path) -> str | None:
    """Return the picture that an augmented copy was made from, as Roboflow names it."""
    match = re.fullmatch(r"(.+)\.rf\.[0-9a-f]{32}", image.stem)
    return match[1] if match else None


def _groups(folder: Folder) -> list[str]:
    """Return a folder's path down to each part that says more than a role, outermost first."""
    telling = [depth for depth, name in enumerate(folder.own_words) if name]
    depths = sorted({*telling, folder.split_depth} - {-1})
    return ["/".join(folder.parts[depth] for depth in depths if depth <= last) for last in telling]


def skip_second_copies(findings: Findings) -> None:
    """Some archives hold their data twice, once in a further folder. The two would be the only groups."""
    tops: dict[str, list[LabelledImage]] = defaultdict(list)
    for file in findings.files:
        tops[file.name.partition("/")[0]].append(file)
    for (top, files), (other, copies) in permutations(tops.items(), 2) if len(tops) == 2 else ():
        if len(files) == len(copies) and all(
            (copy.name, copy.split) == (f"{other}/{file.name}", file.split) and _are_equal(file, copy)
            for file, copy in zip(files, copies, strict=True)
        ):
            findings.files = files
            findings.reasons |= {path: f"a copy of {top}/" for copy in copies for path in paths_of(copy)}


def _are_equal(file: LabelledImage, copy: LabelledImage) -> bool:
    return all(filecmp.cmp(*both, shallow=False) for both in zip(paths_of(file), paths_of(copy), strict=False))
