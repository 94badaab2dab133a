"""``glcmnet demo``: the main job, on mosaics of the textures that ship inside scikit-image."""

from pathlib import Path

import numpy as np
import skimage.data
import torch
from einops import rearrange

from glcmnet.cli.printing import print_scores
from glcmnet.console import UserError, console
from glcmnet.data.mosaics import mosaic
from glcmnet.data.options import NO_AUGMENTATION
from glcmnet.data.pictures import Picture
from glcmnet.io.images import array_raster, open_image
from glcmnet.io.outputs import Outputs
from glcmnet.plots.figures import contact_sheet, save_figure
from glcmnet.plots.overlays import overlay, preview, save_picture
from glcmnet.runs.config.loading import make_config, merged
from glcmnet.runs.config.reading import Settings
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.resuming import compose_config
from glcmnet.runs.segmenter import load_run
from glcmnet.runs.training import run_training

TEXTURES = ("brick", "grass", "gravel")
_PARTS = {"train": (slice(0, 256), 160), "val": (slice(256, 384), 12), "test": (slice(384, 512), 24)}
"""The rows of the textures that each split is cut from, and its number of mosaics."""
_LIGHT = NO_AUGMENTATION.model_copy(update={"flip": 0.5, "brightness": 0.12, "contrast": 0.3, "tint": 0.3})
_RECIPE: Settings = {
    "data": {"classes": {name: number for number, name in enumerate(TEXTURES)}, "crop": 96},
    "augment": {"perspective": 0, "tint": 0.1},
    "model": {"pretrained": False, "widths": [16, 32, 64]},
    "glcm": {"learn_bins": True},
    "train": {"steps": 500, "loss": "dice+ce", "lr": 3e-3, "schedule": "cosine", "devices": 1},
}


def run_demo(settings: Settings, overwrite: bool) -> None:
    out = make_config(settings).out or Path("runs/demo")
    root, folder = out / "demo-data", RunFolder(out)
    given = merged(_RECIPE, {"data.root": root, "data.cache": root / ".cache"}, settings, {"out": out})
    if folder.started and not overwrite and not root.is_dir():
        raise UserError(f"{out} holds another run: choose another --out")
    config, outputs = compose_config(None, given, resume=not overwrite), Outputs(overwrite, home=out)
    if folder.finished:  # 0.1.0 kept no ledger
        outputs.adopt([out / "demo.png", *root.glob("*/*/[0-9][0-9][0-9].png")], out / "demo.png")
    outputs.claim(out / "demo.png")
    folder.outputs(overwrite)
    write_mosaics(root, outputs)
    metrics = run_training(config, resume=not overwrite, overwrite=overwrite)
    assert metrics is not None
    print_scores("test", metrics["test"])
    _draw(out, root / "test", outputs)
    console.print(f"The picture is {out / 'demo.png'}")


def write_mosaics(root: Path, outputs: Outputs) -> None:
    """Write mosaics whose regions are tinted and lit at random, so that colour gives nothing away."""
    plates = [getattr(skimage.data, name)()[..., None] for name in TEXTURES]
    plates = [(plate - plate.mean()) / plate.std() * 0.12 + 0.5 for plate in plates]
    for number, (split, (rows, count)) in enumerate(_PARTS.items()):
        textures, random = (
            [Picture(array_raster(plate[rows]), (0, 1), 3) for plate in plates],
            np.random.default_rng(number),
        )
        for index in range(count):
            image, labels = mosaic(textures, 128, _LIGHT, random)
            pixels = {"images": rearrange(image * 255, "c h w -> h w c").round(), "masks": labels}
            for kind, values in pixels.items():
                save_picture(values.byte().numpy(), root / split / kind / f"{index:03}.png", outputs)


def _draw(out: Path, test: Path, outputs: Outputs) -> None:
    run, panels = load_run(out, "cpu"), []
    for name in ("000.png", "001.png", "002.png"):
        picture, truth = run.read(test / "images" / name), open_image(test / "masks" / name).read()[0][..., 0]
        panels.append(("image", preview(picture)))
        if texture := run.network.front.texture:
            with torch.no_grad():
                panels += zip(texture.names, texture(picture[:][None])[0].numpy(), strict=True)
        for title, labels in [("truth", truth), ("prediction", run.predict(picture))]:
            panels.append((title, overlay(preview(picture), labels, run.class_map.colours())))
    save_figure(contact_sheet(panels, columns=len(panels) // 3, inches=1.5), out / "demo.png", outputs)
