"""Does GLCMLoss keep the texture that a denoiser smooths away? From the repository's root:

    python -m experiments.denoise.study data/uhcs/images

Validation images choose each method's strength, and test images then score it with new seeds. The comparison that
counts is the LBP distance with GLCMLoss minus that with the deviation loss. A stopped study continues where it was.
"""

import argparse
import hashlib
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage.util import img_as_float32, img_as_ubyte
from torch import Tensor

from experiments.denoise.denoiser import PATCH, Denoiser, add_noise, deviation_loss, train_denoiser
from experiments.denoise.measures import RINGS, measure
from glcmnet import GLCMLoss
from glcmnet.io.files import read_json, write_csv, write_json, write_text
from glcmnet.runs.summary import machine
from glcmnet.studies.intervals import mean_interval
from glcmnet.studies.tables import markdown

PLAIN, GLCM, DEVIATION, BLEND = "L1", "L1 + GLCMLoss", "L1 + deviation loss", "L1, some noise put back"
STRENGTHS = {PLAIN: [0], GLCM: [0.05, 0.1, 0.2, 0.4], DEVIATION: [0.5, 1, 2, 4, 8, 16, 32], BLEND: [0.1, 0.2, 0.3, 0.4]}
"""The weight of the second loss, or the share of the noisy image that is blended into the plain denoiser's result."""
SMALLEST = max(PATCH, 2 * RINGS)
MOST_PSNR_LOST = 1.0
"""In dB. Any method can keep texture by keeping the noise, so all get the same allowance."""

Scores = dict[str, float]


def read_split(folder: Path) -> dict[str, list[Tensor]]:
    """Return grey images (1, H, W). Of each four, in the order of their names, one tests and one validates."""
    split: dict[str, list[Tensor]] = {"test": [], "val": [], "train": []}
    files = sorted(file for file in folder.glob("*") if file.suffix.lower() in (".png", ".jpg", ".tif", ".tiff"))
    if len(files) < 3:
        raise SystemExit(f"{folder} must hold three or more PNG, JPEG or TIFF images")
    for place, file in enumerate(files):
        with Image.open(file) as image:
            if image.mode not in ("L", "P", "RGB", "RGBA") or min(image.size) < SMALLEST:
                raise SystemExit(f"{file} must be an 8-bit image of at least {SMALLEST} pixels a side")
            grey = torch.from_numpy(img_as_float32(np.asarray(image.convert("L"))))
        split[("test", "val", "train", "train")[place % 4]].append(grey[None])
    return split


@torch.no_grad()
def score(model: Denoiser, images: list[Tensor], seed: int, put_back: float) -> Scores:
    generator, rows = torch.Generator().manual_seed(seed), []
    for clean in images:
        noisy = add_noise(clean, generator)
        restored = model(noisy[None])[0].lerp(noisy, put_back).clamp(0, 1)
        rows.append(measure(img_as_ubyte(restored[0].numpy()), img_as_ubyte(clean[0].numpy())))
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def choose(tried: dict[float, Scores], plain: Scores) -> float:
    """Return the strength with the least LBP distance among those within the allowance, or else the weakest."""
    allowed = [strength for strength, own in tried.items() if own["psnr"] >= plain["psnr"] - MOST_PSNR_LOST]
    return min(allowed, key=lambda strength: tried[strength]["lbp_distance"], default=min(tried))


def table(chosen: dict[str, float], tested: dict[str, list[Scores]]) -> str:
    """Return each method's means over seeds, then paired differences with their 95% intervals."""
    digits = {"psnr": 2, "spectrum_error": 2, "lbp_distance": 3}
    values = {method: {name: np.array([run[name] for run in tested[method]]) for name in digits} for method in tested}
    lines = [["method", "strength", "PSNR, dB", "spectrum error, dB", "LBP distance"]]
    for method, own in values.items():
        lines.append([method, f"{chosen[method]:g}", *(f"{own[name].mean():.{digits[name]}f}" for name in digits)])
    for other in (PLAIN, DEVIATION, BLEND):
        lines.append([f"GLCMLoss minus {other}", ""])
        for name, places in digits.items():
            gaps = values[GLCM][name] - values[other][name]
            lines[-1].append("{} ({} to {})".format(*(f"{end:+.{places}f}" for end in mean_interval(gaps[:, None]))))
    return markdown(lines)


def run_study(folder: Path, out: Path, steps: int, seeds: int) -> str:
    split, rows = read_split(folder), []
    data = hashlib.sha256(b"".join(image.numpy().tobytes() for part in split.values() for image in part)).hexdigest()
    losses = {GLCM: GLCMLoss(), DEVIATION: deviation_loss}

    @cache
    def trained(method: str, weight: float, seed: int) -> Denoiser:
        return train_denoiser(split["train"], steps, seed, losses.get(method), weight)

    def run(part: str, method: str, strength: float, seed: int) -> Scores:
        kept = out / f"{data[:10]}-{steps}-steps" / f"{part} {method} {strength} {seed}.json"
        if not kept.exists():
            print(f"{part}: {method}, strength {strength}, seed {seed}", flush=True)
            model = trained(PLAIN, 0, seed) if method == BLEND else trained(method, strength, seed)
            write_json(kept, score(model, split[part], seed, put_back=strength if method == BLEND else 0))
        scores = read_json(kept)
        rows.append({"split": part, "method": method, "strength": strength, "seed": seed, "steps": steps} | scores)
        return scores

    tried = {method: {own: run("val", method, own, 0) for own in STRENGTHS[method]} for method in STRENGTHS}
    chosen = {method: choose(tried[method], tried[PLAIN][0]) for method in tried}
    tested = {method: [run("test", method, chosen[method], 1 + k) for k in range(seeds)] for method in chosen}
    write_csv(out / "runs.csv", rows)
    write_json(out / "machine.json", machine(torch.device("cpu")))
    write_text(out / "results.md", results := table(chosen, tested))
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", type=Path, help="a folder of clean 8-bit images")
    parser.add_argument("--out", type=Path, default=Path("runs/denoise"), help="where the results go")
    parser.add_argument("--steps", type=int, default=400, help="of each training")
    parser.add_argument("--seeds", type=int, default=5, help="how many are scored on the test images")
    given = parser.parse_args()
    if given.seeds < 2 or given.steps < 1:
        parser.error("give --seeds 2 or more, which an interval needs, and --steps 1 or more")
    print(run_study(given.images, given.out, given.steps, given.seeds))
