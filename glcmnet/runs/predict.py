"""Writing masks for new images."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from glcmnet.arrays import Array
from glcmnet.console import UserError, note, note_skipped, progress_bar
from glcmnet.data.pictures import Picture
from glcmnet.data.ranges import Ends, lows_and_highs, sample_image, spelt_range
from glcmnet.inference.masks import PredictionFiles, write_prediction
from glcmnet.io.files import write_csv
from glcmnet.io.grids import Grid
from glcmnet.io.images import open_image
from glcmnet.io.outputs import Outputs
from glcmnet.io.writers import mask_suffix
from glcmnet.runs.inputs import gather_images
from glcmnet.runs.segmenter import Segmenter


def predict(
    run: Segmenter,
    inputs: Sequence[Path],
    out: Path,
    overwrite: bool = False,
    probabilities: bool = False,
    tta: bool = False,
    value_range: Ends | None = None,
) -> tuple[int, list[str]]:
    """Write each image's files and the table of areas. Return how many were done, and a problem for each other one."""
    images, problems, planned = gather_images(inputs, out), [], {}
    for source, name in images.items():
        try:
            grid = open_image(source, run.config.data.bands).grid
        except UserError as error:
            problems.append(str(error))
            continue
        mask = out / f"{name}{mask_suffix(run.class_map.mask_values(), grid)}"
        shares = out / "probabilities" / f"{name}.tif" if probabilities else None
        planned[source] = PredictionFiles(mask, out / "overlays" / f"{name}.png", shares)
    outputs, areas = Outputs(overwrite, [*images, *run.folder.own_files], home=out), out / "areas.csv"
    for source, files in planned.items():
        outputs.describing(source, *files)
    outputs.claim(areas, *(path for files in planned.values() for path in files if path))

    predictor, rows, skipped = run.predictor(), [], []
    with progress_bar() as bar:
        done, pixels = bar.add_task("Images", total=len(planned)), bar.add_task("Pixels")
        for source, files in planned.items():
            try:
                picture = run.read(source, value_range)
                if run.config.data.value_range and not value_range:
                    _check_clipping(picture, source)
                skipped += picture.raster.skipped
                bar.reset(pixels, total=picture.shape[0] * picture.shape[1])
                blocks = predictor.blocks(picture, run.symmetries(tta), probabilities)
                counts = write_prediction(
                    picture, blocks, run.class_map, files, outputs, lambda n: bar.advance(pixels, n)
                )
                rows += _area_rows(source, files.mask, run.classes, counts, picture.raster.grid)
                earlier = [] if probabilities else [out / "probabilities" / f"{images[source]}.tif"]
                outputs.remove(earlier)
                _note_stale(files.mask, earlier)
            except UserError as error:
                problems.append(str(error))
            bar.advance(done)
    note_skipped(skipped)
    if rows:
        kept = _earlier_rows(areas, {row["mask"] for row in rows}) if outputs.is_ours(areas) else []
        with outputs.writing(areas) as partial:
            write_csv(partial, kept + rows)
    return len(rows) // len(run.classes), problems


def _check_clipping(picture: Picture, source: Path) -> None:
    """Refuse floats that all lie past one end of the run's range, as linear power does after decibels."""
    sample, (low, high) = sample_image(picture, 4096), lows_and_highs(picture.ends)
    bands = sample.reshape(-1, len(low))
    outside = max((bands < low).mean(0).max(), (bands > high).mean(0).max()) if sample.size else 0
    found = f"{outside:.0%} of {source} lies outside the run's range of {spelt_range(picture.ends).rstrip(',')}"
    if outside > 0.99 and sample.dtype.kind == "f" and np.ptp(sample):
        raise UserError(f"{found}: convert it to the units of training, or give its own with --value_range LOW HIGH")
    if outside > 0.5:
        note(f"{found}, and is clipped")


def _note_stale(mask: Path, others: list[Path]) -> None:
    """Name the files that describe an earlier mask and are not ours to delete. GDAL shows such overviews for it."""
    for path in [Path(f"{mask}.ovr"), Path(f"{mask}.aux.xml"), *others]:
        if path.exists():
            note(f"{path} belongs to an earlier {mask.name}: delete it")


def _area_rows(image: Path, mask: Path, classes: list[str], counts: Array, grid: Grid | None) -> list[dict[str, Any]]:
    area, total = grid and grid.pixel_area_m2, max(int(counts.sum()), 1)
    return [
        {"image": str(image), "mask": mask.name, "class": name, "pixels": count, "share": count / total}
        | {"area_m2": count * area if area else None}
        for name, count in zip(classes, counts.tolist(), strict=True)
    ]


def _earlier_rows(areas: Path, replaced: set[str]) -> list[dict[str, Any]]:
    """Return the rows of those masks of earlier calls that are still in the folder."""
    with areas.open(encoding="utf-8", newline="") as file:
        rows = [(row, {row["mask"], row["mask"].removeprefix("'")}) for row in csv.DictReader(file)]
    return [row for row, names in rows if not names & replaced and any((areas.parent / own).is_file() for own in names)]
