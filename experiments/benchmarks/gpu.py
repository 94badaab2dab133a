"""Run the layer's tests on a CUDA card, then time the layer and training there, all within ten minutes.

Each result goes to ``results/gpu.json`` as it comes. Each stage has its own process and time limit, so one that
fails or hangs costs no other. ``--dry-run`` tries the stages at a tiny size on the CPU, and keeps nothing.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import redirect_stdout
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import torch
from dense import dense_maps
from lightning import Callback
from PIL import Image
from timing import photograph, race, save, training_steps, with_backward

import glcmnet
from glcmnet.training.losses import dice_loss

RESULT = "result: "


class Size(NamedTuple):
    device: str
    batch: int
    side: int
    encoder: str
    levels: tuple[int, ...]
    budget: float
    """Seconds for each timing."""
    steps: int

    @property
    def on_card(self):
        return self.device == "cuda"


FULL = Size("cuda", 16, 512, "resnet34", (8, 32, 256), 0.6, 60)
TINY = Size("cpu", 2, 32, "resnet18", (8,), 0, 3)


def now():
    """Return the time once the card has finished its work."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def pictures(size):
    photo = photograph(size.side).to(size.device).repeat(size.batch, 1, 1, 1)
    return {"photograph": photo, "noise": torch.rand_like(photo)}


def hard_maps(levels, images):
    return partial(glcmnet.GLCM(mode="hard", levels=levels, backend="triton"), images)


def tests(size):
    files = [f"tests/layer/test_{name}.py" for name in ("cuda", "triton", "conformance")]
    chosen = "not numba and not budgets" if size.on_card else "test_cuda or an_empty_batch"
    workers = ["-n", str(min(os.cpu_count(), 12))] if size.on_card and find_spec("xdist") else []
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *workers, *files, "-k", chosen]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True)
    print(done.stdout)
    lines = done.stdout.splitlines()
    yield "summary", [line for line in lines if line.startswith(("FAILED", "ERROR"))] + lines[-1:]
    done.check_returncode()


def layer(size):
    for name, images in pictures(size).items():
        for levels in size.levels:
            soft = with_backward(glcmnet.GLCM(levels=levels, backend="triton"), images)
            jobs = {"hard": hard_maps(levels, images), "soft with backward": soft}
            yield f"seconds, {name}, {levels} levels", race(jobs, size.budget)
    one = pictures(size)["photograph"][:1]
    ours, dense = glcmnet.GLCM(backend="triton"), partial(dense_maps, levels=32)
    seconds = race({"ours": with_backward(ours, one), "dense": with_backward(dense, one)}, size.budget)
    yield "dense over soft, one image", seconds["dense"] / seconds["ours"]


def step(size):
    jobs = training_steps(size.encoder, (size.batch, 3, size.side, size.side), size.device, bf16=size.on_card)
    yield "seconds", (seconds := race(jobs, 4 * size.budget))
    yield "over precomputed", {name: seconds[name] / seconds["precomputed"] for name in ("hard", "learned")}


def graph(size):
    """A whole step with a learning layer, as it is and captured as a CUDA graph."""
    images = photograph(size.side, colour=True).to(size.device).repeat(size.batch, 1, 1, 1)
    labels, texture = (images[:, 0] > 0.5).long(), glcmnet.GLCM(planes="learned", in_channels=3, learn_bins=True)
    model = glcmnet.GLCMNet(2, texture, encoder=size.encoder, pretrained=False)
    model.to(size.device, memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), fused=True, capturable=size.on_card)

    def one_step():
        optimizer.zero_grad()
        with torch.autocast(size.device, torch.bfloat16, enabled=size.on_card, cache_enabled=False):
            logits = model(images)
        dice_loss(logits.float(), labels).backward()
        optimizer.step()

    jobs = {"eager": one_step, "captured": one_step}
    now()
    with torch.cuda.stream(torch.cuda.Stream() if size.on_card else None):
        for _ in range(3):
            one_step()
    if size.on_card:
        with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
            one_step()
        jobs["captured"] = captured.replay
    before = texture.quantizer.mix.detach().clone()
    jobs["captured"]()
    yield "a replay trains the layer", bool((texture.quantizer.mix - before).abs().max() > 0)
    yield "seconds", race(jobs, 3 * size.budget)


class StepTimer(Callback):
    """Times a run's steps after a warm-up, then as many on its last batch, which is already on the device."""

    def __init__(self, steps):
        self.steps, self.warm_up, self.seconds = steps, steps // 3, {}

    def on_train_batch_end(self, trainer, task, outputs, batch, number):
        if trainer.global_step == self.warm_up:
            self.start = now()
        if trainer.global_step == self.warm_up + self.steps:
            fed, optimizer = now(), trainer.optimizers[0]
            for _ in range(self.steps):
                with trainer.precision_plugin.forward_context():
                    loss = task.training_step(batch, number)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            self.seconds = {"fed": (fed - self.start) / self.steps, "on the card": (now() - fed) / self.steps}


def train(size):
    """A step of ``glcmnet train``, with its loading and augmentation, against the step alone."""
    timer, scene = StepTimer(size.steps), photograph(2 * size.side, colour=True)[0].mul(255).byte().permute(1, 2, 0)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(12):
            image = scene.roll(5 * number, 1)
            for kind, pixels in [("images", image), ("masks", (image[..., 0] > image[..., 0].median()).byte())]:
                (path := Path(folder, "data", kind, f"{number}.png")).parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels.contiguous().numpy()).save(path, compress_level=1)
        steps = timer.warm_up + timer.steps
        settings = {"steps": steps, "validate_every": steps, "batch_size": size.batch, "devices": 1}
        glcmnet.train(
            callbacks=[timer],
            data={"root": f"{folder}/data", "cache": f"{folder}/cache", "crop": size.side},
            model={"encoder": size.encoder, "pretrained": False},
            train=settings | {"accelerator": size.device, "precision": "bf16-mixed" if size.on_card else "32"},
            out=f"{folder}/run",
        )
    yield "seconds", timer.seconds
    yield "fed over on the card", timer.seconds["fed"] / timer.seconds["on the card"]


def cupy(size):
    """glcm-cupy makes the four of the six maps that it has, with 49 pairs in a window where we have 42."""
    if not (size.on_card and find_spec("glcm_cupy")):
        yield "skipped", "it needs a card, and the packages glcm-cupy and cupy"
        return
    from cupy import asarray
    from glcm_cupy import GLCM, Direction, Features

    features = Features.CONTRAST, Features.ASM, Features.DISSIMILARITY, Features.CORRELATION
    for name, images in pictures(size).items():
        pixels = asarray(images.mul(255).round().byte().permute(0, 2, 3, 1).contiguous())
        for levels in size.levels:
            peer = GLCM(radius=3, bin_to=levels, directions=(Direction.EAST,), features=features, verbose=False)
            theirs = race({"theirs": partial(peer.run, pixels)}, budget=0, rounds=1)["theirs"]
            ours = race({"ours": hard_maps(levels, images)}, size.budget)["ours"]
            yield f"{name}, {levels} levels", {"seconds": theirs, "over hard": theirs / ours}


LIMITS = {tests: 200, layer: 70, step: 80, train: 90, graph: 60, cupy: 70}
"""Each stage's seconds."""
STAGES = {stage.__name__: stage for stage in LIMITS}


def results_of(name, dry_run):
    """Yield a stage's results from a process of its own, and then how that ended."""
    command = [sys.executable, __file__, "--inside", name, *["--dry-run"] * dry_run]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        stop = partial(os.killpg, process.pid, signal.SIGKILL)  # with its test or loader workers
        (alarm := threading.Timer(LIMITS[STAGES[name]], stop)).start()
        try:
            for line in process.stdout:
                print(line, end="", flush=True)
                if line.startswith(RESULT):
                    yield json.loads(line.removeprefix(RESULT))
            process.wait()
        finally:
            alarm.cancel()
            if process.poll() is None:
                stop()
    yield "status", {0: "done", -signal.SIGKILL: "out of time"}.get(process.returncode, "failed")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--only", nargs="+", choices=STAGES, default=list(STAGES), help="the stages to run")
    parser.add_argument("--inside", choices=STAGES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        torch.manual_seed(0)
        for result in STAGES[arguments.inside](TINY if arguments.dry_run else FULL):
            print(f"\n{RESULT}{json.dumps(result)}", flush=True)
        return 0
    if not (arguments.dry_run or torch.cuda.is_available()):
        return "this benchmark needs a CUDA card; --dry-run only tries its code"

    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))  # so that the running stage is stopped too
    results = {}
    with tempfile.TemporaryDirectory() as nowhere:
        if arguments.dry_run:
            os.environ.update(GLCMNET_RESULTS=nowhere, TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")
        for name in arguments.only:
            for key, value in results_of(name, arguments.dry_run):
                results.setdefault(name, {})[key] = value
                with redirect_stdout(None):
                    save("gpu", results)
        save("gpu", results)
    return int(any(stage["status"] != "done" for stage in results.values()))


if __name__ == "__main__":
    sys.exit(main())
