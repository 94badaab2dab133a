"""What each command does. Each imports its machinery once its arguments have passed."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from glcmnet.cli.printing import print_importances, print_scores
from glcmnet.console import UserError, console, require_extra
from glcmnet.io.outputs import Outputs
from glcmnet.runs.config.loading import load_config, make_config
from glcmnet.runs.config.schema import MapSettings, Precision
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.resuming import compose_config
from glcmnet.settings import validate

if TYPE_CHECKING:
    from glcmnet.runs.segmenter import Segmenter

MAP_SUFFIXES = (".tif", ".npy", ".png", ".tiff")


def demo(arguments: Namespace) -> None:
    """Train on texture mosaics made on the spot, and draw the result."""
    make_config(arguments.settings)
    from glcmnet.cli.demo import run_demo

    run_demo(arguments.settings, arguments.overwrite)


def check(arguments: Namespace) -> None:
    """Read every image and mask, and report all problems at once."""
    config = load_config(arguments.config, arguments.settings)
    name = config.data.location().resolve().stem
    sheet = arguments.sheet or Path("runs") / f"check-{name}.png"
    if sheet.suffix.lower() != ".png":
        raise UserError(f"--sheet {sheet} must end in .png")
    Outputs(arguments.overwrite).claim(sheet)
    from glcmnet.cli.check import run_check

    run_check(config, sheet, arguments.overwrite)


def train(arguments: Namespace) -> None:
    """Train a model and write its run folder."""
    config = compose_config(arguments.config, arguments.settings, arguments.resume, arguments.overwrite)
    config.data.location()
    from glcmnet.runs.training import run_training

    if metrics := run_training(config, arguments.resume, arguments.overwrite, config_file=arguments.config):
        for split in ("val", "test"):
            if split in metrics:
                print_scores(split, metrics[split])
        if "test" not in metrics:
            console.print("This run has no test score, as no labels were held out for one.")
        print_importances(metrics.get("importances", {}))
        console.print(f"The run is in {RunFolder.of(config).path}")


def _load(arguments: Namespace, device: str | None = None, precision: Precision = "32") -> "Segmenter":
    RunFolder(arguments.folder).config()
    from glcmnet.runs.segmenter import load_run

    return load_run(arguments.folder, device, arguments.architecture, precision)


def evaluate(arguments: Namespace) -> None:
    """Score a run, with per-image scores and right/wrong pictures."""
    run = _load(arguments, precision=arguments.precision)
    from glcmnet.runs.evaluate import evaluate

    places = {name: getattr(arguments, name) for name in ("root", "images", "masks")}
    reading = {"value_range": arguments.value_range, "tta": arguments.tta}
    scores, out = evaluate(run, places, arguments.split, arguments.out, arguments.overwrite, **reading)
    print_scores(str(arguments.split or arguments.root or arguments.images or "test"), scores)
    console.print(f"Per-image scores and pictures are in {out}")


def predict(arguments: Namespace) -> None:
    """Write a mask and an overlay for each image, and the area of each class."""
    if arguments.out.suffix.lower() in MAP_SUFFIXES and not arguments.out.is_dir():
        raise UserError(f"--out {arguments.out} names a file: name a folder, which gets a mask for each image")
    run = _load(arguments, precision=arguments.precision)
    from glcmnet.runs.predict import predict

    options = {name: getattr(arguments, name) for name in ("overwrite", "probabilities", "tta", "value_range")}
    done, problems = predict(run, arguments.inputs, arguments.out, **options)
    console.print(f"Wrote {done} of {done + len(problems)} masks to {arguments.out}")
    if problems:
        raise UserError("\n  ".join(problems))


def maps(arguments: Namespace) -> None:
    """Write the hard GLCM maps of images."""
    settings, inputs, out = validate(MapSettings, arguments.settings, "the flags"), arguments.inputs, arguments.out
    if settings.planes == "learned" or None in settings.window:
        raise UserError("maps are hard and local: drop planes 'learned' and window null")
    is_file = bool(out.suffix) and not out.is_dir()
    if is_file and out.suffix.lower() not in MAP_SUFFIXES:
        raise UserError(f"--out {out} must end in .npy, .tif or .png, or be a folder")
    if is_file and arguments.format not in (None, out.suffix.lower()[1:4]):
        raise UserError(f"--format is for a folder, and --out {out} names its own: drop one")
    if absent := [path for path in inputs if not path.exists()]:
        raise UserError(f"{absent[0]} does not exist: give image files or folders")
    if is_file and (len(inputs) > 1 or inputs[0].is_dir()):
        raise UserError(f"--out {out} is one file, for one image: name a folder, and choose the type with --format")
    from glcmnet.runs.mapping import map_images

    suffix = None if is_file else f".{arguments.format or 'tif'}"
    names, done, problems = map_images(inputs, out, suffix, settings, arguments.overwrite)
    if done:
        listed = ", ".join(names) if len(names) <= 64 else f"{len(names)} maps"
        console.print(f"Wrote {listed}{'' if is_file else f' of {done} images'} to {out}")
    if problems:
        raise UserError("\n  ".join(problems))


def compare(arguments: Namespace) -> None:
    """Run variants over seeds or folds, and report paired differences."""
    from glcmnet.studies.plan import load_study, parse_part

    plan, part = load_study(arguments.study, arguments.settings, arguments.baseline), parse_part(arguments.part)
    if arguments.jobs < 1:
        raise UserError(f"--jobs {arguments.jobs} must be 1 or more")
    from glcmnet.studies.run import run_study

    run_study(plan, part, arguments.overwrite, arguments.jobs, arguments.modules)


def export(arguments: Namespace) -> None:
    """Write a run's model, GLCM included, as ONNX."""
    if arguments.out.suffix.lower() != ".onnx":
        raise UserError(f"--out {arguments.out} must end in .onnx")
    require_extra("onnx", "onnx", "onnxscript")
    outputs = Outputs(arguments.overwrite, RunFolder(arguments.folder).own_files)
    outputs.claim(arguments.out)
    run = _load(arguments, "cpu")
    from glcmnet.inference.export import export

    with outputs.writing(arguments.out) as partial:
        export(run.network, run.config.data.model_dump(include={"classes", "value_range", "bands", "resize"}), partial)
    console.print(f"Wrote {arguments.out}: images (N, C, H, W) in 0..1 to logits of {', '.join(run.classes)}")
