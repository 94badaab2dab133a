"""Scoring a run."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from glcmnet.console import UserError, note, note_skipped, track
from glcmnet.data.classes import ClassMap
from glcmnet.data.examples import Example, ExampleReader
from glcmnet.data.inventory import take_inventory
from glcmnet.data.pictures import Picture
from glcmnet.data.ranges import Ends
from glcmnet.data.split import restore_part
from glcmnet.inference.scores import confusion, scores
from glcmnet.io.files import write_csv, write_json
from glcmnet.io.outputs import Outputs
from glcmnet.plots.overlays import comparison, right_and_wrong, save_picture
from glcmnet.runs.config.schema import FORMAT_VERSION
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.naming import output_names
from glcmnet.runs.segmenter import Segmenter
from glcmnet.runs.unseen import unseen_part

_SAMPLE_OVERLAYS = 6


def _pictures(examples: Sequence[Example], folder: Path) -> list[Path]:
    return [folder / f"{name}.png" for name in output_names([example.files.image for example in examples])]


def sample_overlays(examples: Sequence[Example], out: Path) -> dict[int, Path]:
    """Return the file of each of the few examples that are drawn, by its number."""
    return dict(list(enumerate(_pictures(examples, out / "overlays")))[:: -(-len(examples) // _SAMPLE_OVERLAYS) or 1])


def score_examples(
    run: Segmenter,
    examples: Sequence[Example],
    reader: ExampleReader,
    out: tuple[Path, Outputs] | None = None,
    details: bool = False,
    alter: Callable[[Picture], Picture] = lambda picture: picture,
    value_range: Ends | None = None,
    tta: bool = False,
) -> dict[str, Any]:
    """Return the scores. ``out`` gets sample overlays, or with ``details`` everything for each image."""
    classes, predictor, rows = run.classes, run.predictor(), []
    pooled, (folder, outputs) = np.zeros((len(classes), len(classes)), np.int64), out or (Path(), Outputs())
    overlays = (
        dict(enumerate(_pictures(examples, folder / "overlays"))) if details else sample_overlays(examples, folder)
    )
    for number, example in enumerate(track(examples, "Scoring")):
        picture, truth = alter(run.read(example.files.image, value_range)), reader.labels(example)
        predicted = predictor.labels(picture, run.symmetries(tta))
        pooled += (matrix := confusion(torch.from_numpy(truth), torch.from_numpy(predicted), len(classes)).numpy())
        own = scores(matrix, classes)
        by_class = {f"iou_{name}": value for name, value in own.pop("iou").items()}
        rows.append({"image": example.name, **own, **by_class})
        if out and number in overlays:
            save_picture(comparison(picture, truth, predicted, run.class_map.colours()), overlays[number], outputs)
        if details:
            save_picture(right_and_wrong(truth, predicted), folder / "errors" / overlays[number].name, outputs)
    if details:
        with outputs.writing(folder / "scores.csv") as partial:
            write_csv(partial, rows)
    each = [row["mean_iou"] for row in rows if row["mean_iou"] is not None]
    by_image = {"mean_iou_by_image": float(np.mean(each)) if each else None}
    return scores(pooled, classes) | by_image | {"images": len(examples), "confusion": pooled.tolist()}


def evaluate(
    run: Segmenter,
    places: dict[str, Path | None],
    split: str | None = None,
    out: Path | None = None,
    overwrite: bool = False,
    **reading: Any,
) -> tuple[dict[str, Any], Path]:
    """Score a split of the run, or what is new to it at ``places``. Return the scores and the folder of details.

    ``places`` has the ``root``, ``images`` and ``masks`` of other data, or of the run's own if it has moved.
    """
    folder, options, elsewhere = run.folder, run.config.data, any(places.values())
    if elsewhere:
        moved = {name: place for name, place in places.items() if place or not split}
        options = options.model_copy(update=moved)
    split = split or (None if elsewhere else "test")
    described = folder.split()
    if split and not described[split]:
        raise UserError(f"{folder.path} has no {split} images: give labelled data to score with --data.root")
    try:
        inventory = take_inventory(options.model_copy(update={"split": None}), described[split] if split else None)
    except UserError as error:
        moved_advice = "\n  If the run's data has moved, give --data.root with --split" * bool(split)
        raise UserError(f"cannot score {folder.path}: {error}{moved_advice}") from None
    inventory.refuse_problems()
    note_skipped(
        [
            *([] if split else inventory.listing.skipped),
            *(part for found in inventory.inspections.values() for part in found.skipped),
        ]
    )
    reader = ExampleReader(ClassMap(inventory.classes, inventory.ignore), run.channels, options.bands)
    examples = [example for example in inventory.examples if not example.is_texture]
    if split:
        examples = restore_part(examples, described, split, reader)
        if changed := [example.name for example in examples if example.fingerprint != described[split][example.name]]:
            note(f"{len(changed)} of these images or masks have changed since training, such as {changed[0]}")
            if split != "train" and not any(example.blocks for example in examples):  # names may have been swapped
                examples, reader = unseen_part(folder, examples, reader)
    elif not examples:
        raise UserError(f"{options.location()} has no image with a mask: add composite.png and mask.png")
    else:
        examples, reader = unseen_part(folder, examples, reader)

    content = {example.name: example.fingerprint for example in examples}
    subject = json.dumps([split, content] if split else [str(options.location().resolve()), options.case])
    if out is None:
        out = (
            folder.path
            / "evaluation"
            / ((split or f"on-{options.location().resolve().name}") + "-tta" * reading["tta"])
        )
        if not split and Outputs(subject=subject).obstacle(out / "metrics.json"):  # other data of the same name
            out = out.with_name(f"{out.name}-{hashlib.sha256(subject.encode()).hexdigest()[:6]}")
    if RunFolder(out).started:
        raise UserError(f"{out} is a run folder, whose own scores would be replaced: choose another --out")
    outputs = Outputs(overwrite, [*inventory.paths, *folder.own_files], subject, out)
    folder.adopt_unlisted(outputs)
    pictures = [path for kind in ("overlays", "errors") for path in _pictures(examples, out / kind)]
    outputs.claim(out / "metrics.json", out / "scores.csv", *pictures)
    result = score_examples(run, examples, reader, (out, outputs), details=True, **reading)
    with outputs.writing(out / "metrics.json") as partial:
        write_json(partial, {"format_version": FORMAT_VERSION, split or "test": result})
    return result, out
