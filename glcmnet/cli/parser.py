"""The commands and their arguments."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

from glcmnet import __version__
from glcmnet.cli import commands
from glcmnet.cli.flags import add_flags
from glcmnet.config.loading import keys_of, unknown_key
from glcmnet.config.schema import Config, Layer, Precision
from glcmnet.console import UserError


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("glcmnet", description="GLCM texture maps inside a segmentation network.")
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[[argparse.Namespace], None], uses_run: bool = False) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(run.__name__, help=run.__doc__, description=run.__doc__, allow_abbrev=False)
        sub.set_defaults(run=run, keys=[])
        if uses_run:
            sub.add_argument("folder", type=Path, metavar="RUN", help="a run folder")
            sub.add_argument("--architecture", metavar="module.Class", help="your own model, for a run that uses one")
        return sub

    def configured(sub: argparse.ArgumentParser, listed: bool = True) -> argparse.ArgumentParser:
        add_flags(sub, Config, listed)
        sub.set_defaults(keys=[name for name, _ in keys_of(Config)])
        return sub

    demo = configured(command(commands.demo), listed=False)
    demo.epilog = "--out DIR names its folder (default: runs/demo). It takes the other flags of `train` too."

    check, train = command(commands.check), command(commands.train)
    check.add_argument("--sheet", type=Path, metavar="FILE.png", help="where to write the contact sheet")
    either = train.add_mutually_exclusive_group()
    either.add_argument("--resume", action="store_true", help="continue the run at `out`, or start it")
    either.add_argument("--overwrite", action="store_true", help="replace the run at `out`")
    demo.add_argument("--overwrite", action="store_true", help="train again, although the demo has finished")
    for sub in (check, train):
        configured(sub).add_argument("config", type=Path, nargs="?", help="a YAML file; flags override it")

    evaluate = command(commands.evaluate, uses_run=True)
    evaluate.add_argument("--data.root", dest="root", type=Path, metavar="DIR", help="score all of this folder")
    evaluate.add_argument("--split", choices=["train", "val", "test"], help="score this split of the run (test)")
    evaluate.add_argument("--out", type=Path, metavar="DIR", help="where the details go (RUN/evaluation/…)")

    predict = command(commands.predict, uses_run=True)
    predict.add_argument("inputs", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
    predict.add_argument("--out", type=Path, required=True, metavar="DIR", help="the folder for the masks")
    predict.add_argument("--overwrite", action="store_true", help="replace files that are not earlier predictions")

    for sub in (evaluate, predict):
        meaning = "auto takes bf16 where the hardware has it: faster, but a few labels may change (32)"
        sub.add_argument("--precision", choices=get_args(Precision), default="32", help=meaning)

    maps = command(commands.maps)
    maps.add_argument("image", type=Path, metavar="IMAGE")
    maps.add_argument("--out", type=Path, required=True, metavar="FILE", help=".npy, .tif, or .png for a contact sheet")
    add_flags(maps, Layer)
    maps.set_defaults(keys=list(Layer.model_fields))

    compare = configured(command(commands.compare), listed=False)
    compare.add_argument("study", type=Path, metavar="STUDY.yaml")
    compare.add_argument("--part", metavar="I/N", help="run only part I of N, counted from 0, as in a job array")
    compare.epilog = "--out DIR names the study's folder. The other flags of `train` override every variant."

    export = command(commands.export, uses_run=True)
    export.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")

    arguments, unknown = parser.parse_known_args(argv)
    if unknown and unknown[0].startswith("--") and arguments.keys:
        raise UserError(unknown_key(unknown[0][2:].partition("=")[0], arguments.keys))
    if unknown:
        raise UserError(f"unexpected {unknown[0]!r}: see `glcmnet {arguments.run.__name__} --help`")
    return arguments
