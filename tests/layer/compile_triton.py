"""Compile the kernels for some kinds of card, without the cards, and print what ``test_triton`` checks of them."""

import json
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).parents[2] / "experiments" / "benchmarks"))
from instructions import absent_card, count, launch_all

SMALL = 2, 40, 50
OTHER_LAYERS = [
    {"features": ["cluster_shade", "cluster_prominence", "joint_maximum"], "window": 3, "stride": 2},
    {"features": ["correlation", "information_correlation_1"], "window": 3, "dtype": torch.float64},
    {"features": ["homogeneity", "entropy"], "window": 13, "offsets": [(-1, 8)]},
]


def figures(capability):
    found = {mode: count(capability, mode=mode) for mode in ("hard", "soft")}
    with absent_card(capability) as launches:
        launch_all()
        known = {launch.compiled.hash for launch in launches}
        for shape, levels in [((1, 1, 1), 8), ((3, 26, 1000), 256), ((1, 5000, 4000), 32)]:
            launch_all(shape, levels=levels)
        found["compiled again"] = sorted({launch.name for launch in launches if launch.compiled.hash not in known})
        for options in OTHER_LAYERS:
            launch_all(SMALL, **options)
    kernels = {launch.compiled.hash: launch.compiled for launch in launches}.values()
    found["atomics"] = [kernel.name for kernel in kernels if "tt.atomic" in kernel.asm["ttir"]]
    found["shared bytes"] = max(kernel.metadata.shared for kernel in kernels)
    return found


if __name__ == "__main__":
    print(json.dumps({capability: figures(int(capability)) for capability in sys.argv[1:]}))
