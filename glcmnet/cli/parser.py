"""The commands and their arguments."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

from glcmnet import __version__
from glcmnet.cli import commands, features
from glcmnet.cli.flags import add_flags
from glcmnet.console import UserError
from glcmnet.layer.options import parse_range
from glcmnet.runs.config.schema import Config, MapSettings, Precision
from glcmnet.runs.importing import import_named
from glcmnet.settings import keys_of, unknown_key

_OVERWRITE = "also replace files that glcmnet did not write, or that were edited since"


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Return the arguments, having imported any module that they name."""
    parser = argparse.ArgumentParser("glcmnet", description="GLCM texture maps inside a segmentation network.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")

    def command(run: Callable[[argparse.Namespace], None], overwrite: str = _OVERWRITE) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(run.__name__, help=run.__doc__, description=run.__doc__, allow_abbrev=False)
        sub.set_defaults(run=run, keys=[])
        either = sub.add_mutually_exclusive_group()
        either.add_argument("--overwrite", action="store_true", help=overwrite)
        if run is commands.train:
            either.add_argument("--resume", action="store_true", help="continue the run at `out`, or start it")
        meaning = "a module of yours that registers features"
        sub.add_argument("--import", dest="modules", action="append", default=[], metavar="MODULE", help=meaning)
        return sub

    demo = _configured(command(commands.demo, "train again, although the demo has finished"), listed=False)
    demo.epilog = "--out DIR names its folder (default: runs/demo). It takes the other flags of `train` too."

    check, train = command(commands.check), command(commands.train, "replace the run at `out`")
    check.add_argument("--sheet", type=Path, metavar="FILE.png", help="where to write the contact sheet")
    for sub in (check, train):
        _configured(sub).add_argument("config", type=Path, nargs="?", help="a YAML file; flags override it")

    evaluate = _labelling(_with_run(command(commands.evaluate)))
    meaning = "score this folder, without what the run was trained on"
    evaluate.add_argument("--data.root", dest="root", type=Path, metavar="DIR", help=meaning)
    evaluate.add_argument("--data.images", dest="images", type=Path, metavar="PATH", help="its images, as in `train`")
    evaluate.add_argument("--data.masks", dest="masks", type=Path, metavar="PATH", help="its masks, likewise")
    evaluate.add_argument("--split", choices=["train", "val", "test"], help="score this split of the run (test)")
    evaluate.add_argument("--out", type=Path, metavar="DIR", help="where the details go (RUN/evaluation/…)")

    predict = _labelling(_with_run(command(commands.predict)))
    predict.add_argument("inputs", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
    predict.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the masks")
    predict.add_argument("--probabilities", action="store_true", help="also write each class's probability")

    maps = command(commands.maps)
    maps.add_argument("inputs", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
    meaning = "a folder, or for one image a file: .npy, .tif, or .png for a contact sheet"
    maps.add_argument("--out", type=Path, required=True, metavar="PATH", help=meaning)
    maps.add_argument("--format", choices=["tif", "npy", "png"], help="the type of the files in a folder (tif)")
    add_flags(maps, MapSettings)
    maps.set_defaults(keys=list(MapSettings.model_fields))

    features.add_arguments(command(features.features))

    compare = _configured(command(commands.compare), listed=False)
    compare.add_argument("study", type=Path, metavar="STUDY.yaml")
    compare.add_argument("--part", metavar="I/N", help="run only part I of N, counted from 0, as in a job array")
    compare.add_argument("--jobs", type=int, default=1, metavar="N", help="train N runs at once, to fill a GPU")
    compare.add_argument("--baseline", metavar="VARIANT", help="compare the other variants with this one")
    compare.epilog = "--out DIR names the study's folder. The other flags of `train` override every variant."

    export = _with_run(command(commands.export))
    export.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")

    arguments, unknown = parser.parse_known_args(argv)
    if unknown and unknown[0].startswith("--") and arguments.keys:
        raise UserError(unknown_key(unknown[0][2:].partition("=")[0], arguments.keys))
    if unknown:
        raise UserError(f"unexpected {unknown[0]!r}: see `glcmnet {arguments.command} --help`")
    for module in arguments.modules:
        import_named(module.removesuffix(".py"), "--import")
    return arguments


def _configured(sub: argparse.ArgumentParser, listed: bool = True) -> argparse.ArgumentParser:
    add_flags(sub, Config, listed)
    sub.set_defaults(keys=[name for name, _ in keys_of(Config)])
    return sub


def _with_run(sub: argparse.ArgumentParser) -> argparse.ArgumentParser:
    sub.add_argument("folder", type=Path, metavar="RUN", help="a run folder")
    sub.add_argument("--architecture", metavar="module.Class", help="your own model, for a run that uses one")
    return sub


def _labelling(sub: argparse.ArgumentParser) -> argparse.ArgumentParser:
    meaning = "auto takes bf16 where the hardware has it: faster, but a few labels may change (32)"
    sub.add_argument("--precision", choices=get_args(Precision), default="32", help=meaning)
    sub.add_argument("--tta", action="store_true", help="average over the flips and turns that training used")
    sub.add_argument(
        *("--value_range", "--value-range", "--data.value_range"),
        action=_Range,
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="the values that stand for 0 and 1, for images of another bit depth than training's",
    )
    return sub


class _Range(argparse.Action):
    def __call__(self, parser: object, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        try:
            setattr(namespace, self.dest, parse_range(str(flag), values))
        except ValueError as error:
            raise UserError(str(error)) from None
