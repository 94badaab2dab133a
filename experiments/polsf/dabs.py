"""Score the forest on one-band radar, from five 9×9 dabs of each class, with and without texture maps.

    python experiments/polsf/dabs.py data/polsf

The folder holds one Pauli picture in images/ and its mask in masks/, where 0 is unlabelled. The mean of
the picture's bands stands in for one-band radar. Only pixels at least 32 from every dab are scored.
Draws 0 to 9 are the test. The forest's settings were chosen on draws from 100 up (--first 100).
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy.ndimage import distance_transform_edt, minimum_filter
from sklearn.metrics import jaccard_score

import glcmnet

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from timing import save

DABS, SIDE, GAP = 5, 9, 32
DATA = {"val_fraction": 0, "test_fraction": 0, "value_range": "auto", "ignore": [0]}


def draw_dabs(truth, seed):
    """Return a mask with squares that each lie wholly inside their class, and 0 elsewhere."""
    random, dabs, radius = np.random.default_rng(seed), np.zeros_like(truth), SIDE // 2
    for value in np.unique(truth[truth > 0]):
        centres = np.argwhere(minimum_filter(truth == value, SIDE, mode="constant"))
        for y, x in random.choice(centres, DABS, replace=False):
            dabs[y - radius : y + radius + 1, x - radius : x + radius + 1] = value
    return dabs


def score(image, truth, seed, source, folder):
    """Return the mean IoU, in percent, of a forest that is fitted on one draw."""
    dabs, strokes = draw_dabs(truth, seed), folder / f"dabs{seed}.png"
    Image.fromarray(dabs).save(strokes)
    run = glcmnet.train(
        data={"images": image, "masks": strokes, "cache": folder / "cache", **DATA},
        model={"architecture": "forest"},
        glcm={"source": source},
        out=folder / f"{source}{seed}",
    )
    predicted = np.unique(dabs[dabs > 0])[run.predict(image)]
    scored = (truth > 0) & (distance_transform_edt(dabs == 0) >= GAP)
    return 100 * jaccard_score(truth[scored], predicted[scored], average="macro")


def time_commands(image, strokes, folder):
    """Return the seconds from typing ``glcmnet train`` to the map that ``glcmnet predict`` writes."""
    data = {"images": image, "masks": strokes, "cache": folder / "timed-cache", **DATA, "ignore": 0}
    flags = [word for key, value in data.items() for word in (f"--data.{key}", value)]
    lines = [
        ["train", *flags, "--model.architecture", "forest", "--out", folder / "timed"],
        ["predict", folder / "timed", image, "--out", folder / "map"],
    ]
    seconds = {}
    for words in lines:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "glcmnet", *map(str, words)], check=True, capture_output=True)
        seconds[words[0]] = time.perf_counter() - start
    return seconds | {"both": sum(seconds.values())}


def main(root, first, draws, folder):
    (picture,), (mask,) = (root / "images").iterdir(), (root / "masks").iterdir()
    image, truth = folder / "radar.tif", np.asarray(Image.open(mask))
    tifffile.imwrite(image, np.asarray(Image.open(picture).convert("RGB")).mean(2, dtype=np.float32))
    found = {"draws": list(range(first, first + draws))}
    for name, source in [("with maps", "in_model"), ("without maps", "none")]:
        scores = [score(image, truth, seed, source, folder) for seed in found["draws"]]
        found[name] = {"mean IoU": np.mean(scores), "standard deviation": np.std(scores, ddof=1), "each": scores}
    return found | {"seconds": time_commands(image, folder / f"dabs{first}.png", folder)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("--first", type=int, default=0, help="the first draw's seed")
    parser.add_argument("--draws", type=int, default=10)
    with tempfile.TemporaryDirectory() as scratch:
        save("polsf-dabs", main(**vars(parser.parse_args()), folder=Path(scratch)))
