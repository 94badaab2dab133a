"""Writing the texture maps of images, from the settings of the ``maps`` command."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from einops import rearrange

from glcmnet.console import UserError, note, note_skipped
from glcmnet.data.levels import flatness_note, level_shares
from glcmnet.data.pictures import Picture
from glcmnet.data.ranges import (
    AUTO_PIXELS,
    Ends,
    Rescaled,
    declared_range,
    percentile_range,
    sample_image,
    sample_of,
    unit_range,
)
from glcmnet.inference.maps import names_of, thumbnails, write_maps
from glcmnet.io.images import Raster, open_image
from glcmnet.io.outputs import Outputs
from glcmnet.layer.module import GLCM
from glcmnet.plots.overlays import preview
from glcmnet.runs.building import build_layers
from glcmnet.runs.config.schema import MapSettings
from glcmnet.runs.inputs import gather_images

_PANEL = 768
_MOST_PANELS = 64


def map_images(
    inputs: Sequence[Path], out: Path, suffix: str | None, settings: MapSettings, overwrite: bool
) -> tuple[list[str], int, list[str]]:
    """Write one image's maps to the file ``out``, or with a ``suffix`` each image's into that folder.

    Return the maps' names, how many images were done, and a problem for each of the others.
    """
    targets = {inputs[0]: out}
    if suffix:
        targets = {path: out / f"{name}{suffix}" for path, name in gather_images(inputs, out).items()}
    outputs, names, skipped, problems = Outputs(overwrite, targets), list[str](), list[str](), []
    for source, target in targets.items() if suffix else ():  # the user did not choose these names
        outputs.describing(source, target)
    outputs.claim(*targets.values())
    for advice in settings.notes():
        note(advice)
    if settings.value_range == "auto":  # one range for all, so that their maps can be compared
        count = max(AUTO_PIXELS // len(targets), 2048)
        samples, is_colour = [], False
        for path in targets:
            with suppress(*[UserError] * (len(targets) > 1)):  # it is reported below, and the others are done
                samples.append(sample_image(raster := open_image(path, settings.bands), count))
                is_colour |= raster.is_colour
        ends = percentile_range(samples, "--value_range", is_colour)
        settings = settings.model_copy(update={"value_range": ends})
        note(f"the levels span --value_range {' '.join(map(repr, ends))}" + ", a pair for each band" * (len(ends) > 2))
    for source, target in targets.items():
        try:
            raster = open_image(source, settings.bands)
            skipped += raster.skipped
            raster, layers, ends = _prepared(raster, settings)
            names += (own := names_of(raster, layers))
            with outputs.writing(target) as partial:
                if target.suffix.lower() == ".png":
                    _write_sheet(Picture(raster, ends, raster.shape[2]), layers, own, partial)
                else:
                    write_maps(raster, layers, partial)
        except UserError as error:
            problems.append(str(error))
    note_skipped(skipped)
    return list(dict.fromkeys(names)), len(targets) - len(problems), problems


def _prepared(raster: Raster, settings: MapSettings) -> tuple[Raster, list[GLCM], Ends]:
    """Return the image as its layers take it, those layers, and the values that their levels span."""
    assert not isinstance(settings.value_range, str)
    given, channels = settings.value_range or declared_range(raster), raster.shape[2]
    ends = unit_range(raster, given, raster.path, "set --value_range to auto, or to LOW HIGH")
    if len(ends) > 2:
        raster, given, ends = Rescaled(raster, ends), (0, 1), (0, 1)
    planes = settings.planes or ("luma" if channels == 1 or raster.is_colour else "each")
    given = given or (ends if raster.dtype.kind == "f" else None)
    try:
        layers = build_layers(settings.model_copy(update={"planes": planes, "value_range": given}), channels)
    except UserError as error:
        raise UserError(f"{raster.path}: {error}") from error
    middle = (slice(max(size // 2 - 512, 0), size // 2 + 512) for size in raster.shape[:2])  # a scene is read once only
    if len(sample := sample_of(*raster.read(*middle), 2048)):
        shares = level_shares(layers[0], [torch.from_numpy(np.ascontiguousarray(rearrange(sample, "n w c -> c n w")))])
        if advice := flatness_note(shares, [sample], "--value_range"):
            note(f"in {raster.path}, {advice}")
    return raster, layers, ends


def _write_sheet(picture: Picture, layers: list[GLCM], names: list[str], path: Path) -> None:
    from glcmnet.plots.figures import contact_sheet  # matplotlib is slow to load

    if len(names) > _MOST_PANELS:
        raise UserError(f"a contact sheet shows at most {_MOST_PANELS} maps, not {len(names)}: write .npy or .tif")
    panels = zip(names, thumbnails(picture.raster, layers, _PANEL), strict=True)
    contact_sheet([("image", preview(picture, _PANEL)), *panels]).savefig(path)
