"""Scoring a run."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from glcmnet.config.schema import FORMAT_VERSION
from glcmnet.console import UserError, note, track
from glcmnet.data.masks import read_mask
from glcmnet.data.pictures import Picture
from glcmnet.data.prepare import data_folder
from glcmnet.data.survey import Item, survey
from glcmnet.io.files import read_json, write_csv, write_json
from glcmnet.runs.drawing import comparison, right_and_wrong, save_picture
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.naming import output_names
from glcmnet.runs.scores import confusion, scores
from glcmnet.runs.segmenter import Segmenter

SAMPLE_OVERLAYS = 6


def score_items(
    segmenter: Segmenter,
    items: Sequence[Item],
    out: Path | None = None,
    details: bool = False,
    alter: Callable[[Picture], Picture] = lambda picture: picture,
) -> dict[str, Any]:
    """Return the pooled scores. ``out`` gets sample overlays, or with ``details`` everything for each image."""
    classes, rows = segmenter.classes, []
    pooled = np.zeros((len(classes), len(classes)), np.int64)
    names = output_names([item.pair.image for item in items])
    for number, item in enumerate(track(items, "Scoring")):
        assert item.pair.mask is not None
        picture = alter(segmenter.read(item.pair.image))
        truth = segmenter.class_map.labels(read_mask(item.pair.mask, item.pair.coco), item.pair.mask)
        predicted = segmenter.predict(picture)
        pooled += (matrix := confusion(torch.from_numpy(truth), torch.from_numpy(predicted), len(classes)))
        own = scores(matrix, classes)
        by_class = {f"iou_{name}": value for name, value in own.pop("iou").items()}
        rows.append({"image": item.pair.name, **own, **by_class})
        if out and (details or number % -(-len(items) // SAMPLE_OVERLAYS) == 0):
            panels = comparison(picture, truth, predicted, segmenter.class_map.colours())
            save_picture(panels, out / "overlays" / names[number])
        if out and details:
            save_picture(right_and_wrong(truth, predicted), out / "errors" / names[number])
    if out and details:
        write_csv(out / "scores.csv", rows)
    return scores(pooled, classes) | {"images": len(items), "confusion": pooled.tolist()}


def labelled_items(segmenter: Segmenter, root: Path | None = None) -> list[Item]:
    """Return every checked pair under ``root``, or under the run's own data folder."""
    data = segmenter.config.data.model_copy(update={"root": root} if root else {})
    found = survey(data_folder(data), data)
    found.refuse_problems()
    return [item for item in found.items if not item.is_texture]


def split_items(segmenter: Segmenter, folder: RunFolder, split: str, root: Path | None = None) -> list[Item]:
    """Return the images of one of a run's splits, which may have moved to ``root``."""
    stored = read_json(folder.split_file)[split]
    found = {item.pair.name: item for item in labelled_items(segmenter, root)}
    if not stored or not stored.keys() <= found.keys():
        missing = f"{min(stored.keys() - found.keys())} is not among its images" if stored else "it is empty"
        raise UserError(f"cannot score the {split} split of {folder.path}, as {missing}: give data with --data.root")
    if changed := [name for name, fingerprint in stored.items() if found[name].fingerprint != fingerprint]:
        note(f"{len(changed)} of these images or masks have changed since training, such as {changed[0]}")
    return [found[name] for name in stored]


def evaluate(
    segmenter: Segmenter, folder: RunFolder, root: Path | None = None, split: str | None = None, out: Path | None = None
) -> tuple[dict[str, Any], Path]:
    """Score all of ``root``, or a split of the run. Return the scores and the folder of details."""
    if root and not split:
        items = labelled_items(segmenter, root)
        if not items:
            raise UserError(f"{root} has no image with a mask: add composite.png and mask.png")
    else:
        items = split_items(segmenter, folder, split or "test", root)
    out = out or folder.path / "evaluation" / (f"on-{root.resolve().name}" if root and not split else split or "test")
    if RunFolder(out).started:
        raise UserError(f"{out} is a run folder, whose own scores would be replaced: choose another --out")
    result = score_items(segmenter, items, out, details=True)
    write_json(out / "metrics.json", {"format_version": FORMAT_VERSION, split or "test": result})
    return result, out
