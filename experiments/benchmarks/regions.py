"""Volumes, regions and whole matrices against ITK, scikit-image and pyradiomics, and the memory that they take.

python experiments/benchmarks/regions.py [PYTHON], where PYTHON is that of an environment with pyradiomics.
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import skimage.data
import torch
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops
from timing import race, save

from glcmnet import GLCM3d, glcm_features, glcm_matrix, region_features
from glcmnet.console import require_extra

PROPERTIES = ["contrast", "dissimilarity", "homogeneity", "ASM", "correlation", "entropy"]


def tissue(shape, spread):
    """Return smooth noise as int16, with this standard deviation."""
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1.5)
    return (noise * spread / noise.std()).astype(np.int16)


def compared(seconds):
    return {"seconds": seconds, "times faster": seconds["peer"] / seconds["glcmnet"]}


def maps():
    """ITK's filter takes so long that it runs once."""
    import itk

    itk.MultiThreaderBase.SetGlobalDefaultNumberOfThreads(torch.get_num_threads())
    volume = (tissue((128,) * 3, 25) + 128).clip(0, 255)
    texture = itk.CoocurrenceTextureFeaturesImageFilter.New(itk.image_from_array(volume))  # 13 directions by default
    texture.SetNumberOfBinsPerAxis(32)
    texture.SetHistogramMinimum(0)
    texture.SetHistogramMaximum(256)
    texture.SetNeighborhoodRadius([2] * 3)
    start = time.perf_counter()
    texture.Update()
    peer = time.perf_counter() - start
    ours = partial(GLCM3d(window=5, mode="hard"), torch.from_numpy(volume.astype(np.uint8))[None, None])
    return compared(race({"glcmnet": ours}) | {"peer": peer})


def table():
    """2,000 cells that fill a 1024² picture: 32 levels, four directions, six features."""
    picture, seeds = np.pad(skimage.data.camera(), 256, mode="symmetric"), np.zeros(1024**2, np.int32)
    seeds[np.random.default_rng(0).choice(seeds.size, 2000, replace=False)] = np.arange(1, 2001)
    seeds = seeds.reshape(picture.shape)
    labels = seeds[tuple(ndimage.distance_transform_edt(seeds == 0, return_distances=False, return_indices=True))]

    def loop():
        rows = []
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            inside, values = labels[box] == label, picture[box].astype(float)
            low, high = values[inside].min(), values[inside].max()
            levels = np.where(inside, np.minimum(32 * (values - low) / ((high - low) or 1), 31), 32).astype(np.uint8)
            matrices = graycomatrix(levels, [1], np.arange(4) * np.pi / 4, 33, symmetric=True)[:32, :32]
            rows.append([graycoprops(matrices, name).mean() for name in PROPERTIES])
        return rows

    ours = partial(region_features, picture, labels, features=PROPERTIES)
    np.testing.assert_allclose(ours().values, loop(), rtol=1e-6, atol=1e-9)
    return compared(race({"glcmnet": ours, "peer": loop, "all 27": partial(region_features, picture, labels)}))


def lesions(python):
    """A ball 48 voxels across in a 96³ image, from arrays in memory to all features."""
    image = tissue((96,) * 3, 100)
    mask = (np.linalg.norm(np.indices(image.shape) - 47.5, axis=0) < 24).astype(np.uint8)
    command, found = [python, Path(__file__).with_name("pyradiomics_peer.py")], {}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer,
    ):
        np.savez(arrays := str(Path(folder) / "lesion.npz"), image=image, mask=mask)
        for name, options, settings in [
            ("bin width 25", {"bin_width": 25}, {"binWidth": 25}),
            ("64 levels", {"levels": 64}, {"binCount": 64}),
        ]:
            ours, times = partial(region_features, image, mask, convention="pyradiomics", **options), []
            for _ in range(7):
                print(json.dumps({"arrays": arrays, "settings": settings, "crop": True}), file=peer.stdin, flush=True)
                answer = json.loads(peer.stdout.readline())
                times.append((race({"": ours}, budget=0.05, rounds=1)[""], answer["seconds"]))
            seconds = dict(zip(("glcmnet", "peer"), map(statistics.median, zip(*times, strict=True)), strict=True))
            found[f"lesion, {name}, pyradiomics {answer['version']}"] = compared(seconds)
    return found


def matrices():
    picture, found = skimage.data.camera(), {}
    for name, both in [("symmetric and normed", True), ("one way, counts only", False)]:
        peer = partial(graycomatrix, picture, [1], [0], 256, symmetric=both, normed=both)
        ours = partial(glcm_matrix, picture, levels=256, symmetric=both)
        found[f"matrix, graycomatrix {name}"] = compared(race({"glcmnet": ours, "peer": peer}))
    return found


def memory_of(name):
    """Return the peak memory of input, work and output together, over the size of input and output."""
    calls = {
        "region_features": lambda image, mask: region_features(image, mask).values,
        "glcm_matrix": partial(glcm_matrix, volume=True, value_range=(-400, 400)),
        "maps": partial(glcm_features, volume=True, value_range=(-400, 400), window=5),
    }
    lesion = tissue((30, 40, 40), 100)
    calls[name](lesion, lesion > -999)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    image, mask = np.full((300, 512, 512), 1, np.int16), np.full((300, 512, 512), False)
    image[100:130, 200:240, 300:340], mask[100:130, 200:240, 300:340] = lesion, True
    size = image.nbytes + mask.nbytes + calls[name](image, mask).nbytes
    return (
        (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * (1 if sys.platform == "darwin" else 1024) / size
    )


def main():
    require_extra("benchmarks", "itk")
    names = ["region_features", "glcm_matrix", "maps"]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        memory = dict(zip(names, fresh.map(memory_of, names), strict=True))
    results = {**matrices(), "2,000 regions, scikit-image": table(), **(lesions(sys.argv[1]) if sys.argv[1:] else {})}
    save("regions", {**results, "3-D maps, ITK": maps(), "memory over input and output, 512×512×300": memory})


if __name__ == "__main__":
    main()
