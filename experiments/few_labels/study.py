"""Score against the amount of labelling, for the forest and a pretrained network, with and without texture maps.

    python -m experiments.few_labels.study data --jobs 2

The folder holds polsf/ and uhcs/. Each score is kept as it comes, so the study can be stopped and started again.
The comparison that counts, set down before any run: maps minus the control, for the forest on radar at five dabs.
"""

import argparse
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from itertools import product
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.metrics import jaccard_score

import glcmnet
from experiments.few_labels import draws
from glcmnet.io.files import read_json, write_csv, write_json
from glcmnet.studies.intervals import mean_interval

SETS = {"radar": draws.radar, "steel": draws.steel}
AMOUNTS = {"5 dabs": 5, "20 dabs": 20, "80 dabs": 80, "full masks": None}
DRAWS = {"forest": range(30, 36), "network": range(30, 33)}
SIX = ["contrast", "inverse_difference", "asm", "dissimilarity", "correlation", "entropy"]
WINDOWS = {"window": [7, 15], "offsets": [[0, 1], [1, 0]], "average_offsets": True}
MODELS = {
    "forest": ({"model": {"architecture": "forest"}}, {}),
    "network": (
        {"data": {"crop": 64}, "train": {"steps": 250, "validate_every": 250, "devices": 1, "workers": 0}},
        WINDOWS | {"features": [*SIX, "mean", "std"]},
    ),
}
"""Each one's settings, and those of its maps."""
VARIANTS = {"none": {"source": "none"}, "control": {"features": ["mean", "std"]}, "maps": {}}
KEYS = "model", "data", "labels", "variant", "draw"


def measure(root, file, model, data, labels, variant, draw):
    training, tested = SETS[data](root, draw)
    images, masks = zip(*training, strict=True)
    masks = draws.dabbed(masks, AMOUNTS[labels], draw) if AMOUNTS[labels] else masks
    settings, maps = MODELS[model]
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        draws.write(folder := Path(scratch, "data"), images, masks)
        reading = {"root": folder, "cache": f"{scratch}/cache", "ignore": [0], "value_range": "auto"}
        run = glcmnet.train(
            settings,
            data=reading | {"val_fraction": 0, "test_fraction": 0},
            glcm=maps | VARIANTS[variant],
            seed=draw,
            out=f"{scratch}/run",
        )
        values = np.array([value for (value,) in run.config.data.classes.values()])
        predicted = np.concatenate([values[run.predict(image)][truth > 0] for image, truth in tested])
        machine = {name: run.folder.metrics()[name] for name in ("hardware", "versions")}
    truths = np.concatenate([truth[truth > 0] for _, truth in tested])
    score = 100 * jaccard_score(truths, predicted, labels=np.unique(truths), average="macro")
    write_json(file, {"mean_iou": score, "machine": machine})


def report(found, out):
    """Write the runs and the plot, and print the table."""
    rows = [dict(zip(KEYS, run, strict=True)) | {"mean_iou": round(own["mean_iou"], 2)} for run, own in found.items()]
    write_csv(out / "runs.csv", rows)
    write_json(out / "machine.json", {run[0]: own["machine"] for run, own in found.items()})
    models, amounts = (list(dict.fromkeys(row[name] for row in rows)) for name in ("model", "labels"))
    figure = Figure((9, 3.6), layout="constrained")
    for axes, data in zip(figure.subplots(1, len(SETS)), SETS, strict=True):
        for model, line in zip(models, ("--o", "-s"), strict=False):
            cells = product(amounts, VARIANTS, DRAWS[model])
            scores = np.array([found[model, data, *cell]["mean_iou"] for cell in cells])
            scores = scores.reshape(len(amounts), len(VARIANTS), -1)
            for number, (variant, colour) in enumerate(zip(VARIANTS, ("0.6", "C1", "C0"), strict=True)):
                axes.plot(amounts, scores[:, number].mean(1), line, color=colour, label=f"{model}, {variant}")
            for labels, (none, control, maps) in zip(amounts, scores, strict=True):
                gap = "{:+.1f} ({:+.1f} to {:+.1f})".format(*mean_interval((maps - control)[:, None]))
                means = " | ".join(f"{own.mean():.1f}" for own in (none, control, maps))
                print(f"| {data} | {model} | {labels} | {means} | {gap} |")
        axes.set(title=data, ylabel="mean IoU, %")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(out / "few-labels.png", dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/few-labels"))
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--labels", nargs="+", choices=AMOUNTS, default=list(AMOUNTS))
    parser.add_argument("--jobs", type=int, default=1, help="how many runs at once")
    given = parser.parse_args()
    runs = [
        (model, *rest, draw)
        for model in given.models
        for draw, *rest in product(DRAWS[model], SETS, given.labels, VARIANTS)
    ]
    files = {run: given.out / "scores" / f"{'-'.join(map(str, run))}.json" for run in runs}
    Parallel(given.jobs, batch_size=1)(
        delayed(measure)(given.root, file, *run) for run, file in files.items() if not file.exists()
    )
    report({run: read_json(file) for run, file in files.items()}, given.out)


if __name__ == "__main__":
    main()
