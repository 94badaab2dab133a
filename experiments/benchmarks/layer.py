"""Time the layer across its options, and measure its memory. Takes about a minute."""

import math
import subprocess
import sys
from functools import partial
from pathlib import Path

import torch
from timing import photograph, race, save, with_backward

from glcmnet import FEATURES, GLCM, polar_offsets

# Peak resident memory is read from Linux, in a process of its own.
MEMORY = """
import re, sys, torch
from pathlib import Path
from timing import photograph
from glcmnet import GLCM
def kilobytes(field): return int(re.search(field + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])
soft = sys.argv[1] == "soft"
layer, image = GLCM(mode=sys.argv[1]), photograph(2048).requires_grad_(soft)
def run(image):
    maps = layer(image)
    if soft: maps.sum().backward()
    return maps.nbytes
run(photograph(64).requires_grad_(soft))
Path("/proc/self/clear_refs").write_text("5")
before = kilobytes("VmRSS")
size = run(image)
print((kilobytes("VmHWM") - before) * 1024 / size - 1)
"""


def extra_memory(mode):
    done = subprocess.run(
        [sys.executable, "-c", MEMORY, mode], cwd=Path(__file__).parent, check=True, capture_output=True
    )
    return float(done.stdout)


def main():
    torch.manual_seed(0)
    grey = photograph()
    cases = {
        "8 levels": (grey, {"levels": 8}),
        "32 levels": (grey, {}),
        "256 levels": (grey, {"levels": 256}),
        "256 levels, noise": (torch.rand_like(grey), {"levels": 256}),
        "window 31": (grey, {"window": 31}),
        "RGB": (photograph(colour=True), {}),
        "all 26 features": (grey, {"features": FEATURES}),
        "four offsets": (grey, {"offsets": polar_offsets(1, [k * math.pi / 4 for k in range(4)])}),
        "stride 4": (grey, {"stride": 4}),
        "64 planes of 32²": (torch.rand(1, 64, 32, 32), {"planes": "each"}),
        "one 64² image": (photograph(64), {}),
    }
    hard = {name: partial(GLCM(mode="hard", **options), images) for name, (images, options) in cases.items()}
    soft = {name: with_backward(GLCM(**options), images) for name, (images, options) in cases.items()}
    mask = torch.rand_like(grey) < 0.8
    hard["mask"], soft["mask"] = partial(GLCM(mode="hard"), grey, mask), with_backward(partial(GLCM(), mask=mask), grey)
    soft["RGB, learned"] = with_backward(GLCM(planes="learned", in_channels=3, learn_bins=True), cases["RGB"][0])
    # Equally long jobs, since the median of many short calls would leave out the machine's pauses.
    layer, huge = GLCM(mode="hard"), photograph(8192)
    large = {"256 calls at 512²": lambda: [layer(grey).shape for _ in range(256)], "8192²": partial(layer, huge)}
    hard, soft = race(hard) | race(large, budget=12, rounds=4), race(soft)

    ratios = {
        "hard, 256 over 8 levels": hard["256 levels"] / hard["8 levels"],
        "soft, 256 over 8 levels": soft["256 levels"] / soft["8 levels"],
        "hard, window 31 over 7": hard["window 31"] / hard["32 levels"],
        "soft, window 31 over 7": soft["window 31"] / soft["32 levels"],
        "time per pixel, 8192² over 512²": hard["8192²"] / hard["256 calls at 512²"],
        **{f"{mode}, extra memory over the output": extra_memory(mode) for mode in ("hard", "soft")},
    }
    save("layer", {"hard seconds": hard, "soft forward and backward seconds": soft, "ratios": ratios})


if __name__ == "__main__":
    main()
