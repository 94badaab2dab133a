"""What each command does. Each imports its machinery once its arguments have passed."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from glcmnet.cli.printing import print_scores
from glcmnet.config.loading import flatten, load_config, make_config, validate
from glcmnet.config.reading import read_yaml
from glcmnet.config.schema import Config, Layer, Precision, names_code
from glcmnet.console import UserError, console, require_extra
from glcmnet.runs.folder import RunFolder

if TYPE_CHECKING:
    from glcmnet.runs.segmenter import Segmenter


def demo(arguments: Namespace) -> None:
    """Train on texture mosaics made on the spot, and draw the result."""
    make_config(arguments.settings)
    from glcmnet.cli.demo import run_demo

    run_demo(arguments.settings, arguments.overwrite)


def check(arguments: Namespace) -> None:
    """Read every image and mask, and report all problems at once."""
    config = load_config(arguments.config, arguments.settings)
    sheet = arguments.sheet or Path("runs") / f"check-{config.data.existing_root().resolve().stem}.png"
    if sheet.suffix.lower() != ".png":
        raise UserError(f"--sheet {sheet} must end in .png")
    from glcmnet.cli.check import run_check

    run_check(config, sheet)


def train(arguments: Namespace) -> None:
    """Train a model and write its run folder."""
    config = load_config(arguments.config, arguments.settings)
    if arguments.resume and (folder := RunFolder.of(config)).started and folder.config_file.exists():
        config = _continued(folder, arguments)
    config.data.existing_root()
    from glcmnet.training.run import train

    if metrics := train(config, arguments.resume, arguments.overwrite):
        for split in ("val", "test"):
            if split in metrics:
                print_scores(split, metrics[split])
        console.print(f"The run is in {RunFolder.of(config).path}")


def _continued(folder: RunFolder, arguments: Namespace) -> Config:
    """Return the run's own config under whatever is given again. Only the user may name code to import."""
    given = flatten(read_yaml(arguments.config) if arguments.config else {}) | arguments.settings
    stored = flatten(folder.config().model_dump(mode="json"))
    for name in ("model.architecture", "train.logger"):
        if name not in given and stored[name] and (name == "train.logger" or names_code(stored[name])):
            raise UserError(f"{folder.path} names the code {stored[name]!r}: to import it, give --{name} again")
    given = {name: value for name, value in given.items() if (name, value) != ("data.classes", None)}
    return make_config(stored, given, {"out": folder.path})


def _load(arguments: Namespace, device: str | None = None, precision: Precision = "32") -> "Segmenter":
    RunFolder(arguments.folder).config()
    from glcmnet.runs.segmenter import load_run

    return load_run(arguments.folder, device, arguments.architecture, precision)


def evaluate(arguments: Namespace) -> None:
    """Score a run, with per-image scores and right/wrong pictures."""
    segmenter = _load(arguments, precision=arguments.precision)
    from glcmnet.runs.evaluate import evaluate

    scores, out = evaluate(segmenter, RunFolder(arguments.folder), arguments.root, arguments.split, arguments.out)
    print_scores(str(arguments.split or arguments.root or "test"), scores)
    console.print(f"Per-image scores and pictures are in {out}")


def predict(arguments: Namespace) -> None:
    """Write a mask and an overlay for each image."""
    segmenter = _load(arguments, precision=arguments.precision)
    from glcmnet.runs.predict import plan_outputs, predict

    outputs = plan_outputs(arguments.inputs, arguments.out, arguments.overwrite)
    problems = predict(segmenter, outputs)
    for source, target in outputs.items():
        if target.stem != source.stem:
            console.print(f"{source} shares its name with another image, so its mask is {target.name}")
    console.print(f"Wrote {len(outputs) - len(problems)} of {len(outputs)} masks to {arguments.out}")
    if problems:
        raise UserError("\n  ".join(problems))


def maps(arguments: Namespace) -> None:
    """Write the hard GLCM maps of an image."""
    settings, out = validate(Layer, arguments.settings, "the flags"), arguments.out
    if out.suffix.lower() not in (".npy", ".tif", ".tiff", ".png"):
        raise UserError(f"--out {out} must end in .npy, .tif or .png")
    if not arguments.image.is_file():
        raise UserError(f"{arguments.image} is not a file: give one image")
    if out.exists() and out.samefile(arguments.image):
        raise UserError(f"--out {out} is the image itself: name another file")
    from glcmnet.runs.maps import write_maps

    console.print(f"Wrote {', '.join(write_maps(arguments.image, out, settings))} to {out}")


def compare(arguments: Namespace) -> None:
    """Run variants over seeds or folds, and report paired differences."""
    from glcmnet.studies.plan import load_study, parse_part

    plan, part = load_study(arguments.study, arguments.settings), parse_part(arguments.part)
    from glcmnet.studies.run import run_study

    run_study(plan, part)


def export(arguments: Namespace) -> None:
    """Write a run's model, GLCM included, as ONNX."""
    if arguments.out.suffix.lower() != ".onnx":
        raise UserError(f"--out {arguments.out} must end in .onnx")
    require_extra("onnx", "onnx", "onnxscript")
    segmenter = _load(arguments, "cpu")
    from glcmnet.runs.export import export

    export(segmenter, arguments.out)
    console.print(f"Wrote {arguments.out}: images (N, C, H, W) in 0..1 to logits of {', '.join(segmenter.classes)}")
