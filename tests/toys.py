"""Tiny data sets and runs."""

import json
import multiprocessing
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from glcmnet.cli import main
from glcmnet.runs.config.loading import make_config

REPOSITORY = Path(__file__).parents[1]
TINY = {
    "data.crop": 32,
    "model.pretrained": False,
    "model.widths": [8, 8],
    "train.epochs": 2,
    "train.batch_size": 4,
    "train.accelerator": "cpu",
    "train.precision": "32",
}


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def blob(number, height=40, width=48):
    """Return an image with a rough box on a smooth ground of the same mean, and its 0/255 mask."""
    random = np.random.default_rng(number)
    top, left = random.integers(0, [height // 2, width // 2])
    mask = np.zeros((height, width), np.uint8)
    mask[top : top + height // 2, left : left + width // 2] = 255
    noise = random.normal(size=(height, width, 3)) * np.where(mask, 45, 6)[..., None]
    return (noise + 128).clip(0, 255).astype(np.uint8), mask


def write_blobs(root, numbers=range(10), **size):
    for number in numbers:
        image, mask = blob(number, **size)
        save(root / "images" / f"{number}.png", image)
        save(root / "masks" / f"{number}.png", mask)
    return root


def write_textures(root, classes=3, side=72):
    """Write stripes of a different period for each class, and a composite of them."""
    random = np.random.default_rng(0)

    def texture(k):
        stripes = np.sin(np.indices((side, side))[k % 2] * 2 * np.pi / (3 + 2 * k))
        return (128 + 70 * stripes + random.normal(0, 12, stripes.shape)).clip(0, 255).astype(np.uint8)

    for k in range(classes):
        save(root / "textures" / f"{k + 1:02}.png", texture(k))
    labels = np.broadcast_to(np.arange(side) * classes // side, (side, side))
    save(root / "composite.png", np.choose(labels, [texture(k) for k in range(classes)]))
    save(root / "mask.png", (labels + 1).astype(np.uint8))
    return root


def config(root, out=None, settings=None):
    return make_config(TINY, {"data.root": root, "out": out}, settings or {})


def run(root, out, settings=None, **options):
    from glcmnet.runs.training import run_training

    return run_training(config(root, out, settings), **options)


def dataset(root, settings=None):
    from glcmnet.data.dataset import load_dataset

    return load_dataset(config(root, settings=settings).data)


def split_names(root, settings=None):
    return {name: [example.name for example in part] for name, part in dataset(root, settings).split.items()}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def geotiff(path, pixels, nodata=None, left=500_000, crs="EPSG:32610"):
    """Write one band (H, W) or several (C, H, W), with pixels of ten metres."""
    import rasterio

    bands = pixels.reshape(-1, *pixels.shape[-2:])
    grid = {"crs": crs, "transform": rasterio.Affine(10, 0, left, 0, -10, 4_000_000), "nodata": nodata}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", "GTiff", *bands.shape[:0:-1], len(bands), dtype=bands.dtype, **grid) as file:
        file.write(bands)
    return Path(path)


def flags(settings=None):
    """Return the tiny settings as command-line words."""
    pairs = {**TINY, **(settings or {})}.items()
    return [word for name, v in pairs for word in (f"--{name}", str(v) if isinstance(v, str | Path) else json.dumps(v))]


def glcmnet(*words):
    return main([str(word) for word in words])


def process(*words, **options):
    return subprocess.Popen([sys.executable, *map(str, words)], **options)


def forked(*words, environment=None):
    """Start what ``python *words`` would, in a process that has the heavy libraries loaded already."""
    arguments = list(map(str, words)), os.environ | (environment or {})
    child = multiprocessing.get_context("forkserver").Process(target=_run_as_main, args=arguments)
    child.start()
    return child


def _run_as_main(words, environment):
    os.environ.update(environment)
    is_module = words[0] == "-m"
    sys.argv = words[is_module:]
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")


def status(child):
    child.join(200)
    child.kill()
    return child.exitcode


def weights(run_folder, name="last"):
    import torch

    return torch.load(run_folder / "checkpoints" / f"{name}.pt", weights_only=True)["model"]


def log(run_folder):
    """Return a run's log without its times."""
    lines = (run_folder / "log.csv").read_text().splitlines()
    return [line.rsplit(",", 1)[0] for line in lines]


def pointwise(num_classes, in_channels, dropout=0.0):
    """A user's own architecture."""
    from torch import nn

    return nn.Sequential(nn.Conv2d(in_channels, 8, 1), nn.Dropout(dropout), nn.Conv2d(8, num_classes, 1))
