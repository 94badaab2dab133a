"""Time a training step of each source of maps, and of segmentation_models.pytorch's UNet++.

Needs the ``benchmarks`` extra. Takes about two minutes.
"""

import torch
from timing import race, save, training_steps

from glcmnet.console import require_extra
from glcmnet.inference.precision import resolve_precision


def main():
    require_extra("benchmarks", "segmentation_models_pytorch")
    import segmentation_models_pytorch as smp

    torch.manual_seed(0)
    seconds, ratios = {}, {}
    for precision in dict.fromkeys([resolve_precision("auto", "cpu"), "32"]):
        peer = {"smp": smp.UnetPlusPlus("resnet18", encoder_weights=None, classes=2)}
        jobs = training_steps("resnet18", (8, 3, 128, 128), "cpu", precision != "32", peer)
        seconds[precision] = found = race(jobs, budget=0, rounds=30)
        ratios[precision] = {
            "smp over none": found["smp"] / found["none"],
            "smp over hard": found["smp"] / found["hard"],
            "hard over precomputed": found["hard"] / found["precomputed"],
            "learned over precomputed": found["learned"] / found["precomputed"],
        }
    save("step", {"seconds": seconds, "ratios": ratios})


if __name__ == "__main__":
    main()
