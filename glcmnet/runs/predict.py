"""Writing masks for new images."""

from collections.abc import Sequence
from pathlib import Path

from glcmnet.console import UserError, progress_bar
from glcmnet.data.layout import MASK_FOLDERS, files_in
from glcmnet.io.files import atomic_write
from glcmnet.runs.drawing import overlay, save_picture
from glcmnet.runs.naming import output_names
from glcmnet.runs.segmenter import Segmenter


def plan_outputs(inputs: Sequence[Path], out: Path, overwrite: bool = False) -> dict[Path, Path]:
    """Return the mask file for each image among these files and folders."""
    found: dict[Path, Path] = {}
    for given in inputs:
        if not given.exists():
            raise UserError(f"{given} does not exist: give image files or folders")
        for path in files_in(given) if given.is_dir() else [given]:
            below = [given / parent for parent in path.relative_to(given).parents[:-1]]
            if not any(parent.name.lower() in MASK_FOLDERS or parent.resolve() == out.resolve() for parent in below):
                found.setdefault(path.parent.resolve() / path.name, path)
    if not found:
        raise UserError(f"no JPEG, PNG, TIFF, BMP or WebP image in {', '.join(map(str, inputs))}")
    if out.is_file() or out.resolve() in {path.parent for path in found}:
        raise UserError(f"--out {out} is a file, or holds the images themselves: name another folder")
    targets = [out / name for name in output_names(list(found))]
    for target in targets:  # an overlay beside it marks a file as an earlier prediction
        if target.exists() and not overwrite and not (out / "overlays" / target.name).exists():
            raise UserError(f"{target} exists and is not a prediction: choose another --out, or pass --overwrite")
    return dict(zip(found.values(), targets, strict=True))


def predict(segmenter: Segmenter, outputs: dict[Path, Path]) -> list[str]:
    """Write each mask and its overlay. Return a problem for each image that could not be read."""
    problems = []
    with progress_bar() as bar:
        images, tiles = bar.add_task("Images", total=len(outputs)), bar.add_task("Tiles")
        for source, target in outputs.items():
            try:
                picture = segmenter.read(source)
            except UserError as error:
                problems.append(str(error))
            else:
                labels = segmenter.predict(picture, lambda done, total: bar.update(tiles, completed=done, total=total))
                shown = overlay(picture, labels, segmenter.class_map.colours())
                save_picture(shown, target.parent / "overlays" / target.name)
                with atomic_write(target) as partial:
                    segmenter.class_map.save(labels, partial)
            bar.advance(images)
    return problems
