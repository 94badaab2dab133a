"""Check the conventions against IBSI's digital phantom and pyradiomics' baseline, and against pyradiomics itself.

python experiments/radiomics.py FOLDER [PYTHON]. docs/radiomics.md says what FOLDER holds. PYTHON is that of an
environment with pyradiomics, which then gets 300 random regions too.
"""

import csv
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

from glcmnet import region_features
from glcmnet.io.volumes import read_volume

MANUAL = (Path(__file__).parents[1] / "docs/radiomics.md").read_text(encoding="utf-8")
NAMES = re.findall(
    r"^\| `(\w+)` \| ([A-Za-z 12]*?) ?\| (\w*) ?\|$", MANUAL.partition("## Feature names")[2], re.MULTILINE
)
"""Ours, IBSI's and pyradiomics', read from the manual so that its table is checked too."""
FROM_IBSI = {theirs: ours for ours, both, _ in NAMES for theirs in both.lower().split(" and ")}
FROM_PYRADIOMICS = {theirs: ours for ours, _, theirs in NAMES}


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def phantom(folder):
    image, mask = (read_volume(folder / name).values() for name in ("phantom.nii.gz", "phantom_mask.nii.gz"))
    rows, matched = rows_of(folder / "phantom_values.csv"), 0
    for row in rows:
        table = region_features(image, mask, bin_width=1, convention="ibsi", aggregate=row["method"])
        matched += float(f"{table[FROM_IBSI[row['feature'].lower()]].item():.3g}") == float(row["value"])
    print(f"IBSI's phantom: {matched} of {len(rows)} values match to three figures")
    return matched == len(rows)


def breast(folder):
    image, mask = (read_volume(folder / name).values() for name in ("breast1.nrrd", "breast1_mask.nrrd"))
    errors = []
    for column, options in {"bin_width_25": {"bin_width": 25}, "64_levels": {"levels": 64}}.items():
        table = region_features(image, mask, convention="pyradiomics", **options)
        for row in rows_of(folder / "breast1_values.csv"):
            errors.append(abs(table[FROM_PYRADIOMICS[row["feature"]]].item() / float(row[column]) - 1))
    print(f"breast1: the largest relative error of {len(errors)} values is {np.max(errors):.1e}")
    return np.max(errors) < 1e-3


def random_case(random):
    """Return a picture or volume of any type, from flat to noisy, and settings as we and as pyradiomics spell them."""
    shape = random.integers(2, 12, random.integers(2, 4))
    image = ndimage.gaussian_filter(random.normal(size=shape), random.random()) * random.choice([0, 2, 40, 150])
    image = (image + random.normal() * 300) if random.random() < 0.4 else (image + random.integers(-300, 300)).round()
    mask = random.random(shape) < random.choice([0.3, 0.8, 1])
    mask.flat[:2] = True
    image, symmetric = image.astype(random.choice([np.int16, np.float32, np.float64])), bool(random.random() < 0.8)
    if random.random() < 0.5:
        ours, theirs, value = "levels", "binCount", int(random.choice([2, 10, 32, 49, 100]))
    else:
        ours, theirs, value = (
            "bin_width",
            "binWidth",
            float(random.choice([25, 10, 7.5, 3.3] + [0.1] * int(np.ptp(image) < 9))),
        )
    return (
        image,
        mask.astype(np.uint8),
        {ours: value, "symmetric": symmetric},
        {theirs: value, "symmetricalGLCM": symmetric},
    )


def against_the_tool(python, count=300):
    random, differing = np.random.default_rng(0), 0
    command = [python, Path(__file__).parent / "benchmarks/pyradiomics_peer.py"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer,
    ):
        for number in range(count):
            image, mask, options, settings = random_case(random)
            np.savez(arrays := str(Path(folder) / "case.npz"), image=image, mask=mask)
            print(json.dumps({"arrays": arrays, "settings": settings}), file=peer.stdin, flush=True)
            theirs = json.loads(peer.stdout.readline())["features"]
            table = region_features(image, mask, convention="pyradiomics", **options)
            ours = {name: table[FROM_PYRADIOMICS[name]].item() for name in theirs}
            if wrong := {
                name: (ours[name], value)
                for name, value in theirs.items()
                if not np.isclose(ours[name], value, 1e-6, 1e-6)
            }:
                differing += 1
                print(f"case {number}, {image.dtype} {image.shape}, {options}: ours and theirs are {wrong}")
    print(f"pyradiomics: {count - differing} of {count} random regions match in all features to 1e-6")


if __name__ == "__main__":
    passed = [phantom(Path(sys.argv[1])), breast(Path(sys.argv[1]))]
    if sys.argv[2:]:
        against_the_tool(sys.argv[2])
    sys.exit(not all(passed))
