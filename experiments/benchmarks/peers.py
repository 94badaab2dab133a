"""Time the layer and other GLCM tools in one run: six maps, 512², window 7.

Needs the ``benchmarks`` extra and GRASS (Debian's ``grass-core``). Takes about three minutes.
"""

import json
import math
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from skimage.feature import graycomatrix, graycoprops
from timing import photograph, race, save

from glcmnet import GLCM, polar_offsets
from glcmnet.console import require_extra

LEVELS = (8, 32, 256)
SAMPLED = 1024
IMAGE = photograph()
PIXELS = (IMAGE[0, 0] * 255).round().byte().numpy()

# Run inside a GRASS session, so that only r.texture itself is timed.
GRASS_SCRIPT = """
import subprocess, sys, time
def run(command): subprocess.run(command.split(), check=True)
run("r.in.bin input=levels.bin output=image bytes=1 rows=512 cols=512 n=512 s=0 e=512 w=0")
run("g.region raster=image")
times = []
for _ in range(3):
    start = time.perf_counter()
    run("r.texture --o input=image output=t size=7 method=contrast,idm,asm,dv,corr,entr")
    times.append(time.perf_counter() - start)
print(sorted(times)[1])
"""


def itk_maps(itk, image, levels):
    texture = itk.CoocurrenceTextureFeaturesImageFilter.New(image)
    texture.SetNumberOfBinsPerAxis(levels)
    texture.SetHistogramMinimum(0)
    texture.SetHistogramMaximum(256)
    texture.SetNeighborhoodRadius([3, 3])
    texture.SetOffset([1, 0])
    texture.Update()


def skimage_windows(levels):
    """Compute the six features of ``SAMPLED`` windows spread over the picture."""
    quantised = (PIXELS.astype(int) * levels // 256).astype(np.uint8)
    for y, x in np.random.default_rng(0).integers(0, 512 - 7, (SAMPLED, 2)):
        matrix = graycomatrix(quantised[y : y + 7, x : x + 7], [1], [0], levels, symmetric=True, normed=True)
        for name in ("contrast", "homogeneity", "ASM", "dissimilarity", "correlation", "entropy"):
            graycoprops(matrix, name)


def grass_seconds(levels):
    with tempfile.TemporaryDirectory() as folder:
        (PIXELS.astype(int) * levels // 256).astype(np.uint8).tofile(Path(folder) / "levels.bin")
        command = ["grass", "--tmp-location", "XY", "--exec", sys.executable, "-c", GRASS_SCRIPT]
        return json.loads(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)


def plot(seconds):
    figure, axes = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    for tool in seconds[LEVELS[0]]:
        style = "-" if tool.startswith("glcmnet") else "--"
        axes.loglog(LEVELS, [seconds[levels][tool] for levels in LEVELS], style, marker="o", label=tool)
    axes.set_xticks(LEVELS, LEVELS)
    axes.set(xlabel="grey levels", ylabel="seconds for six hard maps, 512²")
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(Path(__file__).parents[2] / "docs" / "speed.png", dpi=110)


def main():
    require_extra("benchmarks", "itk")
    if not shutil.which("grass"):
        sys.exit("this needs GRASS: install Debian's grass-core")
    import itk

    itk.MultiThreaderBase.SetGlobalDefaultNumberOfThreads(torch.get_num_threads())
    itk_image = itk.image_from_array(PIXELS.astype(np.int16))
    angles = polar_offsets(1, [k * math.pi / 4 for k in range(4)])
    jobs = {}
    for levels in LEVELS:
        hard = partial(GLCM, levels=levels, mode="hard")
        jobs[levels, "glcmnet"] = partial(hard(), IMAGE)
        jobs[levels, "glcmnet, four angles"] = partial(hard(offsets=angles, average_offsets=True), IMAGE)
        jobs[levels, "ITK"] = partial(itk_maps, itk, itk_image, levels)
        jobs[levels, "scikit-image loop"] = partial(skimage_windows, levels)
    seconds = {levels: {} for levels in LEVELS}
    for (levels, tool), found in race(jobs, budget=2, rounds=5).items():
        seconds[levels][tool] = found * (PIXELS.size / SAMPLED if tool == "scikit-image loop" else 1)
    for levels in LEVELS:
        seconds[levels]["GRASS, four angles"] = grass_seconds(levels)
    ratios = {f"ITK, {levels} levels": seconds[levels]["ITK"] / seconds[levels]["glcmnet"] for levels in LEVELS}
    ratios["GRASS, 256 levels"] = seconds[256]["GRASS, four angles"] / seconds[256]["glcmnet, four angles"]
    save("peers", {"hard seconds": seconds, "times faster than": ratios})
    plot(seconds)


if __name__ == "__main__":
    main()
