"""The ``features`` command: images and masks to one table."""

import argparse
import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

from glcmnet.console import UserError, console, counted, note, note_skipped, some, track
from glcmnet.layer.region_options import AGGREGATES, CONVENTIONS, MOST_LEVELS, RegionKeywords, parse_region_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def flag(name: str, meaning: str, **keywords: Any) -> None:
        parser.add_argument(*dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"]), help=meaning, **keywords)

    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGES", help="pictures, NIfTI or NRRD, or folders")
    flag("masks", "their masks, or folders; 0 is the background", type=Path, nargs="+", required=True)
    flag("out", "the table", type=Path, required=True, metavar="FILE.csv")
    flag("levels", f"bins between each region's lowest and highest value, 2..{MOST_LEVELS} (32)", type=int)
    flag("bin_width", "instead of --levels, bins of this width", type=float)
    flag("value_range", "bin between these, not each region's own values", type=float, nargs=2, metavar=("LOW", "HIGH"))
    flag("convention", f"give the values of {' or '.join(CONVENTIONS)}")
    flag("aggregate", f"how directions and slices are combined: {', '.join(AGGREGATES)} (3d_averaged)")
    flag("merge_offsets", "count all directions in one matrix", type=_truth, nargs="?", const=True, metavar="BOOL")
    flag("symmetric", "count each pair both ways (true)", type=_truth, nargs="?", const=True, metavar="BOOL")
    flag("features", "feature names, in order (all 27)", nargs="+", metavar="NAME")
    flag("offsets", "a list such as '[[0, 1], [1, 0]]' (all directions)", type=_listed, metavar="LIST")
    flag("labels", "report these labels, present or not (all that occur)", type=int, nargs="+", metavar="N")
    flag("bands", "the bands of pictures to read, from 0 (all)", type=int, nargs="+", metavar="N")


def features(arguments: argparse.Namespace) -> None:
    """Write a table of the texture features of each region of each image."""
    options, out = _options(arguments), arguments.out
    if out.suffix.lower() != ".csv":
        raise UserError(f"--out {out} must end in .csv")

    from glcmnet.data.layouts.cases import find_cases
    from glcmnet.io.files import write_csv
    from glcmnet.io.outputs import Outputs
    from glcmnet.io.volumes import require_readers

    cases = find_cases(arguments.images, arguments.masks)
    require_readers(cases.inputs)
    subject = str([sorted(str(path.resolve()) for path in given) for given in (arguments.images, arguments.masks)])
    outputs = Outputs(overwrite=arguments.overwrite, inputs=cases.inputs, subject=subject)
    outputs.claim(out)
    note_skipped(cases.skipped)
    from glcmnet.inference.regions import measure

    rows, problems, done, spacings = [], list(cases.problems), 0, defaultdict(list)
    for case in track(cases.found, "measuring"):
        try:
            measured = measure(case, options, arguments.labels, arguments.bands)
        except UserError as error:
            problems.append(str(error))
            continue
        rows += measured.rows
        done += 1
        for sentence in measured.notes:
            note(sentence)
        if measured.spacing:
            spacings[tuple(float(f"{step:.3g}") for step in measured.spacing)].append(case.image)
    _note_spacings(spacings)
    if rows:
        with outputs.writing(out) as partial:
            write_csv(partial, rows)
        console.print(f"Wrote {counted(len(rows), 'row')} from {counted(done, 'case')} to {out}")
    if problems:
        raise UserError("\n  ".join(problems))


def _options(arguments: argparse.Namespace) -> RegionKeywords:
    given: Any = {name: getattr(arguments, name, None) for name in RegionKeywords.__annotations__}
    given = {name: value for name, value in given.items() if value is not None}
    if "features" in given:
        given["features"] = [name for word in given["features"] for name in word.split(",") if name]
    try:
        parse_region_options(given)
    except ValueError as error:
        raise UserError(str(error)) from None
    return given


def _note_spacings(spacings: dict[tuple[float, ...], list[Path]]) -> None:
    unequal = [
        f"{image} ({' x '.join(f'{step:g}' for step in spacing)})"
        for spacing, images in spacings.items()
        if not math.isclose(min(spacing), max(spacing), rel_tol=0.01)
        for image in dict.fromkeys(images)
    ]
    if unequal:
        note(
            f"unequal voxel spacing in {some(unequal, 4)}. Offsets count voxels, so they reach "
            "further along some axes: resample to equal spacing, or stay within slices with --aggregate 2d_averaged"
        )
    if len(spacings) > 1:
        note("the cases differ in spacing, so their features are not alike in scale: see the table's spacing column")


def _truth(word: str) -> bool:
    if word.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"give true or false, not {word!r}")
    return word.lower() == "true"


def _listed(text: str) -> Any:
    try:
        return json.loads(text.replace("(", "[").replace(")", "]"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"give a list such as '[[0, 1], [1, 0]]', not {text!r}") from None
