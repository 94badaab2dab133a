"""Writing one image's prediction to files, block by block."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glcmnet.arrays import Array
from glcmnet.data.classes import ClassMap
from glcmnet.data.examples import count_labels
from glcmnet.data.pictures import Picture
from glcmnet.inference.maps import place_thinned
from glcmnet.inference.predictor import PredictedBlock
from glcmnet.io.outputs import Outputs
from glcmnet.io.writers import band_writer, mask_writer
from glcmnet.plots.overlays import overlay, preview, save_picture, thinned


class PredictionFiles(NamedTuple):
    mask: Path
    overlay: Path
    probabilities: Path | None


def write_prediction(
    picture: Picture,
    blocks: Iterable[PredictedBlock],
    class_map: ClassMap,
    files: PredictionFiles,
    outputs: Outputs,
    advance: Callable[[int], None],
) -> Array:
    """Write the files, and return how many pixels each class has. ``advance`` is told of each block's pixels."""
    names, grid, colours = class_map.names, picture.raster.grid, class_map.colours()
    step, pixels = thinned(picture.shape)[0].step, np.zeros(len(names), np.int64)
    small = np.empty([-(-size // step) for size in picture.shape], np.uint8)
    with ExitStack() as stack:
        mask = stack.enter_context(outputs.writing(files.mask))
        values = class_map.mask_values()
        write_labels = stack.enter_context(
            mask_writer(mask, picture.shape, values, colours[: len(names)], names, grid, class_map.void)
        )
        if files.probabilities:
            shares = stack.enter_context(outputs.writing(files.probabilities))
            write_shares = stack.enter_context(band_writer(shares, (len(names), *picture.shape), names, grid))
        for top, left, labels, probabilities in blocks:
            write_labels(top, left, labels)
            if probabilities is not None:
                write_shares(top, left, probabilities)
            pixels += count_labels(labels, len(names))
            place_thinned(small, labels, top, left, step)
            advance(labels.size)
    save_picture(overlay(preview(picture), small, colours), files.overlay, outputs)
    return pixels
