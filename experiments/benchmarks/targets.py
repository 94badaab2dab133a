"""Time the layer side by side with release 0.1.0, ITK and the dense layer, on smooth and rough pictures.

    python experiments/benchmarks/targets.py CHECKOUT_OF_0.1.0 [--avx2] [--part maps|step|start]

Each part takes a few minutes. ``maps`` needs the ``benchmarks`` extra.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from timing import save

from glcmnet.console import require_extra

HERE = Path(__file__).resolve().parent
SAMPLES = ("moon", "camera", "brick", "grass")
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+popcnt,+lzcnt",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}

# Each version runs in a process of its own. It reads an expression that gives a job, and answers with the job's time.
WORKER = """
import statistics, sys, warnings
from functools import cache, partial
import skimage.data, torch
from dense import dense_maps
from timing import repeat_for, training_steps, with_backward
from glcmnet import FEATURES, GLCM
warnings.simplefilter("ignore")  # that 8-bit pictures get little gradient at 256 levels
def picture(name): return torch.from_numpy(getattr(skimage.data, name)())[None, None] / 255
def hard(name, **options): return partial(GLCM(mode="hard", **options), picture(name))
def soft(name, **options): return with_backward(GLCM(**options), picture(name))
def itk(name):
    import itk, peers
    itk.MultiThreaderBase.SetGlobalDefaultNumberOfThreads(torch.get_num_threads())
    return partial(peers.itk_maps, itk, itk.image_from_array(getattr(skimage.data, name)().astype("int16")), 8)
steps = cache(lambda bf16: training_steps("resnet18", (8, 3, 128, 128), "cpu", bf16))
jobs = {}
for line in sys.stdin:
    if line not in jobs:
        jobs[line] = eval(line)
        jobs[line]()
    print(statistics.median(repeat_for(jobs[line], 0.05)), flush=True)
"""
START = """
import time, torch
from glcmnet import GLCM
for mode in ("hard", "soft"):
    start = time.perf_counter()
    maps = GLCM(mode=mode)(torch.rand(1, 3, 64, 64, requires_grad=mode == "soft"))
    if mode == "soft": maps.sum().backward()
    print(time.perf_counter() - start)
"""
BOTH = {
    "hard, 8 levels": "hard({!r}, levels=8)",
    "hard": "hard({!r})",
    "hard, stride 4": "hard({!r}, stride=4)",
    "hard, all 26 features": "hard({!r}, features=FEATURES)",
    "hard, plain torch": "hard({!r}, backend='torch')",
    "soft, 8 levels": "soft({!r}, levels=8)",
    "soft": "soft({!r})",
    "soft, 256 levels": "soft({!r}, levels=256)",
    "soft, stride 4": "soft({!r}, stride=4)",
}
PEERS = {"ITK": "itk({!r})", "dense": "with_backward(dense_maps, picture({!r}))"}
RATIOS = {
    "ITK over hard, 8 levels": ("ITK", "hard, 8 levels"),
    "dense over soft, 8 levels": ("dense", "soft, 8 levels"),
    "soft, 256 over 8 levels": ("soft, 256 levels", "soft, 8 levels"),
    "hard, stride 4 over 1": ("hard, stride 4", "hard"),
    "soft, stride 4 over 1": ("soft, stride 4", "soft"),
}


def python(code, checkout, **environment):
    environment = os.environ | {"PYTHONPATH": str(checkout)} | environment
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", code], cwd=HERE, env=environment, **pipes)


def in_turns(workers, jobs, rounds):
    """Return the median seconds of jobs {(version, name): expression}, which take turns."""
    times = {key: [] for key in jobs}
    for _ in range(rounds):
        for (version, name), expression in jobs.items():
            print(expression, file=workers[version].stdin, flush=True)
            times[version, name].append(float(workers[version].stdout.readline()))
    return {key: statistics.median(found) for key, found in times.items()}


def time_maps(workers):
    require_extra("benchmarks", "itk")
    rows = {}
    for sample in SAMPLES:
        jobs = {(version, name): job.format(sample) for name, job in BOTH.items() for version in workers}
        found = in_turns(workers, jobs | {("now", name): job.format(sample) for name, job in PEERS.items()}, 5)
        found |= {("0.1.0", name): found["now", name] for name in PEERS}
        new = {f"ms: {name}": 1000 * found["now", name] for name in BOTH | PEERS}
        new |= {f"times as fast as 0.1.0: {name}": found["0.1.0", name] / found["now", name] for name in BOTH}
        for name, (above, below) in RATIOS.items():
            new |= {f"{name}: {version}": found[version, above] / found[version, below] for version in workers}
        for name, value in new.items():
            rows.setdefault(name, {})[sample] = value
    return rows


def time_step(workers):
    rows = {}
    for precision in ("bf16", "float32"):
        sources = "precomputed", "learned"
        jobs = {(version, name): f"steps({precision == 'bf16'})[{name!r}]" for version in workers for name in sources}
        found = in_turns(workers, jobs, 25)
        for name in sources:
            rows[f"ms: {name}, {precision}"] = {version: 1000 * found[version, name] for version in workers}
        ratios = {version: found[version, "learned"] / found[version, "precomputed"] for version in workers}
        rows[f"learned over precomputed, {precision}"] = ratios
    return rows


def time_start(checkouts):
    rows = {}
    for version, checkout in checkouts.items():
        with tempfile.TemporaryDirectory() as cache:
            for state in ("new machine", "cached"):
                with python(START, checkout, NUMBA_CACHE_DIR=cache) as process:
                    for call in ("first hard call", "then soft with backward"):
                        rows.setdefault(f"seconds, {state}: {call}", {})[version] = float(process.stdout.readline())
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("released", type=Path, help="a checkout of version 0.1.0")
    parser.add_argument("--part", choices=["maps", "step", "start"], default="maps")
    parser.add_argument("--avx2", action="store_true", help="keep our kernels and torch's to AVX2, as on most laptops")
    given = parser.parse_args()
    if not (given.released / "glcmnet").is_dir():
        parser.error(f"{given.released} is not a checkout of glcmnet")
    checkouts = {"0.1.0": given.released.resolve(), "now": HERE.parents[1]}
    os.environ.update(AVX2 if given.avx2 else {})
    if given.part == "start":
        rows = time_start(checkouts)
    else:
        with ExitStack() as stack:
            workers = {version: stack.enter_context(python(WORKER, path)) for version, path in checkouts.items()}
            rows = time_maps(workers) if given.part == "maps" else time_step(workers)
    save(f"targets-{given.part}{'-avx2' * given.avx2}", {"kept to AVX2": given.avx2, "rows": rows})
    print(f"{'':48}", *(f"{column:>8}" for column in next(iter(rows.values()))))
    for name, row in rows.items():
        print(f"{name:48}", *(f"{value:8.2f}" for value in row.values()))


if __name__ == "__main__":
    main()
