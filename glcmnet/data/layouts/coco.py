"""Finding the images that COCO files list."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from glcmnet.console import UserError
from glcmnet.data.layouts.folders import Folder, shared_length
from glcmnet.data.layouts.listing import Findings
from glcmnet.data.layouts.names import folder_words, split_of
from glcmnet.io.files import folded
from glcmnet.io.shapes import coco_images


def is_coco(content: Mapping[str, Any]) -> bool:
    return "annotations" in content and "images" in content


def without_side_files(files: list[Path]) -> list[Path]:
    """Leave out COCO's captions and key points where its instances, which cover the same images, are there."""
    if not any(folded(path.name).startswith("instances_") for path in files):
        return files
    return [path for path in files if not folded(path.name).startswith(("captions_", "person_keypoints_"))]


def add_coco(
    findings: Findings,
    contents: Mapping[Path, dict[str, Any]],
    pictures: Sequence[Path],
    folders: Mapping[Path, Folder],
) -> list[Path]:
    """Add the images of these COCO files. Return the files whose names declare a split."""
    drawn = {path: content for path, content in contents.items() if _has_outlines(content)} or contents
    findings.reasons |= {path: "a COCO file without segmentations" for path in contents if path not in drawn}
    by_name = defaultdict(list)
    for picture in pictures:
        by_name[folded(picture.name)].append(picture)
    listed_in: dict[Path, Path] = {}
    for path, content in drawn.items():
        try:
            entries = coco_images(path, content)
        except UserError as error:
            findings.problems.append(str(error))
            continue
        folder = folders[path.parent]
        split = split_of(folder_words(path.stem)) or folder.split
        found = [
            (name, _image(name, path, split, by_name[folded(name.name)], folders), shapes) for name, shapes in entries
        ]
        if len(drawn) > 1 and not any(image for _, image, _ in found):
            findings.reasons[path] = "none of its images is here"
            continue
        for name, image, shapes in found:
            if image is None:
                findings.problems.append(f"{path} names {name}, which has no image: add it, or remove the entry")
            elif listed_in.setdefault(image, path) != path:
                raise UserError(
                    f"{image} is in both {listed_in[image]} and {path}: remove it from one, "
                    "or name the COCO files to use in data.masks, and their images in data.images"
                )
            else:
                findings.add(
                    image, path, split or (folders[image.parent].split if image.parent in folders else None), shapes
                )
    if not listed_in and not findings.problems:
        findings.problems += [f"{path} lists no image that is here: name their folder in data.images" for path in drawn]
    findings.reasons |= {
        picture: "in no COCO file with segmentations" for picture in pictures if picture not in listed_in
    }
    return [path for path in dict.fromkeys(listed_in.values()) if split_of(folder_words(path.stem))]


def _has_outlines(content: Mapping[str, Any]) -> bool:
    annotations = content["annotations"] if isinstance(content["annotations"], list) else []
    return any(isinstance(each, dict) and each.get("segmentation") for each in annotations)


def _image(
    name: Path, file: Path, split: str | None, namesakes: list[Path], folders: Mapping[Path, Folder]
) -> Path | None:
    """Return the picture whose path ends most like ``name``, and lies nearest to the COCO file."""
    home, own_words = folders[file.parent], set(folder_words(file.stem))

    def rank(picture: Path) -> tuple[int, ...]:
        folder = folders[picture.parent]
        ending = shared_length([name.parent.parts[::-1], folder.parts[::-1]])
        return (
            ending,
            folder.split == split,
            *home.nearness(folder),
            len(own_words & folder.words),
            folder.role == "image",
        )

    namesakes = [picture for picture in namesakes if home.suits(folders[picture.parent])] or namesakes
    best = max(map(rank, namesakes), default=None)
    match [picture for picture in namesakes if rank(picture) == best]:
        case [picture]:
            return picture
        case [first, second, *_]:
            raise UserError(f"{file} names {name}, which may be {first} or {second}: name the folder in data.images")
    outside = file.parent / name
    return outside if (name.is_absolute() or ".." in name.parts) and outside.is_file() else None
