"""glcmnet's own outputs, where they lie among the data."""

from pathlib import Path

from glcmnet.io.images import TIFF_SUFFIXES
from glcmnet.io.outputs import written_in

WRITTEN = "written by glcmnet"

_RUN_MARKS = "split.json", "config.yaml", "checkpoints"
_RUN_ENTRIES = {*_RUN_MARKS, "overlays", "evaluation", "curves.png", "metrics.json", "log.csv"}
"""Runs of format 1 have no ledger."""


def own_outputs(top: Path, paths: list[Path]) -> tuple[set[Path], set[Path]]:
    """Return the outputs under ``top`` that are never data, and the predicted masks and maps, which may be."""
    parents = {path.parent for path in paths}
    folders = {above for parent in parents for above in (parent, *parent.parents) if above.is_relative_to(top)}
    never, perhaps, run_entries = set[Path](), set[Path](), set[Path]()
    for folder in folders:
        listed, is_run = written_in(folder), all((folder / mark).exists() for mark in _RUN_MARKS)
        run_entries |= {folder / name for name in _RUN_ENTRIES if is_run}
        has_masks = folder / "areas.csv" in listed
        for path in listed:
            suffix = path.suffix.lower()
            is_result = suffix in TIFF_SUFFIXES or (has_masks and suffix == ".png")
            (perhaps if is_result and path.parent == folder else never).add(path)
    if run_entries:
        never |= {path for path in paths if not run_entries.isdisjoint((path, *path.parents))}
    return never.intersection(paths), perhaps.intersection(paths)
