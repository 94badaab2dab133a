"""Time ``glcmnet maps`` on a GeoTIFF against GRASS's r.texture, and measure its memory on a larger scene.

Both compute six features in a window of 7, at 32 levels, averaged over four directions. glcmnet is timed as a whole
command, from file to file, on 8192² pixels. GRASS takes a quarter of an hour for that, so by default it gets a 1024²
part of the scene, and the time of r.texture alone is scaled by the area, which leaves out its import and export.
``--grass_side 8192`` times it from file to file. ``--larger`` adds a scene with ten times the pixels, whose maps take
16 GB of disk for a few minutes, and measures ``predict`` on both. Needs GRASS (Debian's ``grass-core``).
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
import skimage.data
from commands import glcmnet
from timing import save

from glcmnet import GLCM, GLCMNet, SegmentationTask, save_run

SIDE = 8192
OPTIONS = ["--levels", "32", "--window", "7", "--offsets", "[[0,1],[1,1],[1,0],[1,-1]]", "--average_offsets", "true"]

GRASS_SCRIPT = """
import json, subprocess, time
def run(*commands):
    start = time.perf_counter()
    for command in commands:
        subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start
names = ",".join("t_" + name for name in ["Contr", "IDM", "ASM", "DV", "Corr", "Entr"])
print(json.dumps({
    "import": run("r.external -o input=part.tif output=i", "g.region raster=i", "r.mapcalc expression=levels=i/8"),
    "r.texture": run("r.texture input=levels output=t size=7 method=contrast,idm,asm,dv,corr,entr"),
    "export": run("i.group group=maps input=" + names, "r.out.gdal -c input=maps output=grass.tif type=Float32"),
}))
"""


def write_scene(path, side):
    """Write a tiled, compressed 8-bit GeoTIFF that repeats four of scikit-image's photographs."""
    data = skimage.data
    photographs = np.block([[data.grass(), data.gravel()], [data.camera(), data.brick()]])
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 300000, 0, -10, 5000000)}
    with rasterio.open(
        path, "w", "GTiff", side, side, 1, dtype="uint8", tiled=True, compress="deflate", **place
    ) as file:
        rows = np.tile(photographs, (1, -(-side // len(photographs))))[:, :side]
        for top in range(0, side, len(rows)):
            part = rows[: side - top]
            file.write(part, 1, window=((top, top + len(part)), (0, side)))
    return path


def run_maps(scene):
    with tempfile.TemporaryDirectory(dir=scene.parent) as folder:
        return glcmnet("maps", scene, "--out", Path(folder) / "maps.tif", *OPTIONS)


def run_predict(*scenes):
    """Label each scene with a tiny untrained network, since only the growth of memory is in question."""
    network = GLCMNet(2, GLCM(mode="hard"), encoder="ghostnet_050", pretrained=False, in_channels=1, widths=(4, 4))
    run = save_run(SegmentationTask(network, 2), scenes[0].parent / "run")
    return [glcmnet("predict", run, scene, "--out", scene.parent / "masks") for scene in scenes]


def run_grass(folder, side):
    write_scene(folder / "part.tif", side)
    command = ["grass", "--tmp-location", "EPSG:32633", "--exec", sys.executable, "-c", GRASS_SCRIPT]
    return json.loads(subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grass_side", type=int, default=1024, help="the side of GRASS's part; 0 leaves GRASS out")
    parser.add_argument("--larger", action="store_true", help="also map and label a scene with ten times the pixels")
    arguments = parser.parse_args()
    if arguments.grass_side and not shutil.which("grass"):
        sys.exit("this needs GRASS: install Debian's grass-core, or pass --grass_side 0")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run_maps(write_scene(folder / "small.tif", 512))  # compiles the kernels, which happens once for an install
        scene = write_scene(folder / "scene.tif", SIDE)
        ours = run_maps(scene)
        results = {f"glcmnet, {SIDE}²": ours}
        if arguments.larger:
            side = round(SIDE * math.sqrt(10))
            results[f"glcmnet, {side}²"] = run_maps(larger := write_scene(folder / "larger.tif", side))
            results[f"predict, {SIDE}²"], results[f"predict, {side}²"] = run_predict(scene, larger)
        if side := arguments.grass_side:
            steps = run_grass(folder, side)
            version = subprocess.run(["grass", "--config", "version"], check=True, capture_output=True, text=True)
            results[f"GRASS {version.stdout.strip()}, {side}², seconds"] = steps
            if side == SIDE:
                results["times faster, from file to file"] = sum(steps.values()) / ours["seconds"]
            else:
                scaled = steps["r.texture"] * (SIDE / side) ** 2
                results["times faster than r.texture alone, scaled by area"] = scaled / ours["seconds"]
    save("scenes", results)


if __name__ == "__main__":
    main()
