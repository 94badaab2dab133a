"""Time the plain-torch back end against that of release 0.1.0, on smooth and rough pictures. Takes a minute.

python experiments/benchmarks/portable.py CHECKOUT_OF_0.1.0
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from timing import save

# Each version runs in a process of its own, and times the job that it is told to.
WORKER = """
import json, sys, time, skimage.data, torch
from glcmnet import GLCM
for line in sys.stdin:
    mode, sample, levels = json.loads(line)
    image = (torch.from_numpy(getattr(skimage.data, sample)())[None, None] / 255).requires_grad_(mode == "soft")
    layer, start = GLCM(mode=mode, levels=levels, backend="torch"), time.perf_counter()
    maps = layer(image)
    if mode == "soft": maps.sum().backward()
    print(time.perf_counter() - start, flush=True)
"""
JOBS = [
    *(("hard", sample, 32) for sample in ("camera", "moon", "brick", "grass")),
    *(("hard", "grass", levels) for levels in (8, 256)),
    ("soft", "camera", 32),
]


def start(checkout):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return subprocess.Popen([sys.executable, "-c", WORKER], cwd=checkout, env=environment, **pipes)


def ask(worker, job):
    print(json.dumps(job), file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


def main(released):
    found = {}
    with start(released) as old, start(Path(__file__).resolve().parents[2]) as new:
        for job in JOBS:
            turns = [(ask(old, job), ask(new, job)) for _ in range(8 if job[0] == "hard" else 4)][1:]
            before, now = map(statistics.median, zip(*turns, strict=True))
            found["{}, {}, {} levels".format(*job)] = {"0.1.0": before, "now": now, "times as fast": before / now}
    return found


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    save("portable", main(Path(sys.argv[1]).resolve()))
