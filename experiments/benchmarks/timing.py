"""What the benchmarks share: a timer, test pictures and the results file."""

import json
import os
import platform
import statistics
import time
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import skimage.data
import torch

import glcmnet
from glcmnet.training.losses import dice_loss

RESULTS = Path(__file__).parents[1] / "results"
PACKAGES = {"torch", "numba", "triton", "timm", "scikit-image", "itk-texturefeatures", "segmentation-models-pytorch"}


def race(jobs, budget=1.0, rounds=3):
    """Return each job's median seconds. Jobs take turns, so a drifting machine treats them alike."""
    times = {name: [] for name in jobs}
    for turn in range(rounds):
        for name, job in jobs.items():
            if turn == 0 and (first := _once(job)) > 20:  # too slow to need a warm-up or a repeat
                times[name] = [first]
            if times[name] and times[name][0] > 20:
                continue
            times[name] += repeat_for(job, budget / rounds)
    return {name: statistics.median(found) for name, found in times.items()}


def repeat_for(job, seconds):
    """Return the times of at least one run, and of as many more as start within ``seconds``."""
    deadline = time.perf_counter() + seconds
    times = [_once(job)]
    while time.perf_counter() < deadline:
        times.append(_once(job))
    return times


def _once(job):
    start = time.perf_counter()
    job()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def photograph(side=512, colour=False):
    """Return scikit-image's camera or astronaut, mirrored out to (1, C, side, side) floats."""
    pixels = skimage.data.astronaut().transpose(2, 0, 1) if colour else skimage.data.camera()[None]
    more = max(side - 512, 0)
    pixels = np.pad(pixels, [(0, 0), (0, more), (0, more)], mode="symmetric")[:, :side, :side]
    return torch.from_numpy(np.ascontiguousarray(pixels))[None] / 255


def with_backward(layer, images):
    """Return a job that runs the layer forward and backward."""
    images = images.clone().requires_grad_()
    upstream = torch.rand_like(layer(images))
    return lambda: torch.autograd.grad(layer(images), images, upstream)


def training_steps(encoder, shape, device, bf16):
    """Return a job for each source of maps: one Adam step on crops of a photograph."""
    images = photograph(shape[2], colour=True).to(device).repeat(shape[0], 1, 1, 1)
    labels = (images[:, 0] > 0.5).long()
    network = partial(glcmnet.GLCMNet, 2, encoder=encoder, pretrained=False)
    hard, learned = glcmnet.GLCM(mode="hard"), glcmnet.GLCM(planes="learned", in_channels=3, learn_bins=True)
    models = {"none": network(None), "precomputed": network(hard, precomputed=True), "hard": network(hard)}
    models["learned"] = network(learned)

    def job(model, with_maps):
        model.to(device, memory_format=torch.channels_last)
        batch = torch.cat([images, hard(images)], dim=1) if with_maps else images
        optimizer = torch.optim.Adam(model.parameters(), fused=True)

        def step():
            with torch.autocast(device, torch.bfloat16, enabled=bf16):
                logits = model(batch)
            optimizer.zero_grad()
            dice_loss(logits.float().contiguous(), labels).backward()
            optimizer.step()

        return step

    return {name: job(model, name == "precomputed") for name, model in models.items()}


def save(name, results):
    """Print the results and write them, with the hardware and versions, to ``results/NAME.json``."""
    capabilities = torch.cpu.get_capabilities()
    machine = {
        "cpu": f"{capabilities.get('cpu_name', platform.machine())} ({torch.backends.cpu.get_cpu_capability()})",
        "cores": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "python": platform.python_version(),
        **{d.name: d.version for d in distributions() if d.name.lower().replace("_", "-") in PACKAGES},
    }
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.4g}"))
    text = json.dumps({"machine": machine, **rounded}, indent=1, ensure_ascii=False)
    print(text)
    folder = Path(os.environ.get("GLCMNET_RESULTS", RESULTS))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.json").write_text(text + "\n", encoding="utf-8")
