"""Time ``glcmnet predict`` of one large image against release 0.1.0, and count the labels that differ.

    python experiments/benchmarks/predict.py CHECKOUT_OF_0.1.0 RUN IMAGES

RUN must have been trained by 0.1.0, so that both versions read it. The large image is a mosaic of the
JPEG files under IMAGES, which should be of the kind that the run knows. Takes about three minutes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, product
from pathlib import Path

import numpy as np
from PIL import Image
from timing import save

PIECE = 512


def write_mosaic(folder, side, path):
    mosaic, files = Image.new("RGB", (side, side)), sorted(folder.rglob("*.jpg"))
    if not files:
        sys.exit(f"no JPEG file under {folder}")
    for corner, file in zip(product(range(0, side, PIECE), repeat=2), cycle(files)):
        pixels = np.asarray(Image.open(file).convert("RGB"))
        mosaic.paste(
            Image.fromarray(np.pad(pixels, [(0, PIECE), (0, PIECE), (0, 0)], "symmetric")[:PIECE, :PIECE]), corner
        )
    mosaic.save(path, quality=95)


def predict(checkout, run, image, out):
    """Return the whole command's seconds, and its processor time."""
    command = [sys.executable, "-m", "glcmnet", "predict", run, image, "--out", out]
    start, before = time.perf_counter(), os.times()
    done = subprocess.run(command, cwd=checkout, env=os.environ | {"PYTHONPATH": str(checkout)}, capture_output=True)
    assert not done.returncode, done.stderr.decode()
    return {"seconds": time.perf_counter() - start, "CPU seconds": sum(os.times()[2:4]) - sum(before[2:4])}


def main(released, run, images, side, folder):
    write_mosaic(images, side, folder / "scene.jpg")
    write_mosaic(images, 1024, folder / "small.jpg")
    found, masks = {"side": side}, []
    for name, checkout in [("0.1.0", released), ("now", Path(__file__).resolve().parents[2])]:
        predict(checkout, run, folder / "small.jpg", folder / f"warm-{name}")  # fills the caches of compiled code
        found[name] = predict(checkout, run, folder / "scene.jpg", folder / name)
        masks.append(np.asarray(Image.open(folder / name / "scene.png").convert("RGB")))
    found["times as fast"] = found["0.1.0"]["seconds"] / found["now"]["seconds"]
    found["labels changed, %"] = 100 * float((masks[0] != masks[1]).any(2).mean())
    found["classes predicted"] = len(Image.fromarray(masks[0]).getcolors())
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for argument in ("released", "run", "images"):
        parser.add_argument(argument, type=lambda text: Path(text).resolve())
    parser.add_argument("--side", type=int, default=8192)
    with tempfile.TemporaryDirectory() as scratch:
        save("predict", main(**vars(parser.parse_args()), folder=Path(scratch)))
