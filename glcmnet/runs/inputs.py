"""The images that a command was given."""

from collections.abc import Sequence
from pathlib import Path

from glcmnet.console import UserError, note, note_skipped
from glcmnet.data.layouts import find_images
from glcmnet.runs.naming import output_names


def gather_images(inputs: Sequence[Path], out: Path) -> dict[Path, str]:
    """Return each image among these files and folders, with the stem of its outputs. All else is named as skipped."""
    images, skipped = find_images(inputs, out)
    note_skipped(skipped)
    if out.resolve() in {path.parent.resolve() for path in images}:
        raise UserError(f"--out {out} holds the images themselves: name another folder")
    names = dict(zip(images, output_names(images), strict=True))
    for path, name in names.items():
        if name != path.stem:
            note(f"{path} shares its name with another image, so its outputs are named {name}")
    return names
