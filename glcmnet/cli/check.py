"""The report of ``glcmnet check``."""

from pathlib import Path

from rich.table import Table

from glcmnet.arrays import Array
from glcmnet.console import console, counted
from glcmnet.data.classes import IGNORED
from glcmnet.data.examples import Example, ExampleReader
from glcmnet.io.outputs import Outputs
from glcmnet.plots.figures import contact_sheet, name_colours, save_figure
from glcmnet.plots.overlays import overlay, preview, thinned
from glcmnet.runs.config.schema import Config
from glcmnet.runs.planning import plan_run

_SHOWN = 12
_SIDE = 400


def run_check(config: Config, sheet: Path, overwrite: bool) -> None:
    plan = plan_run(config)
    dataset, inventory = plan.dataset, plan.dataset.inventory
    outputs = Outputs(overwrite, inventory.paths)
    outputs.claim(sheet)
    sizes = sorted({example.shape[:2] for example in inventory.examples}, key=lambda size: size[0] * size[1])
    span = " to ".join(dict.fromkeys(f"{width}×{height}" for height, width in (sizes[0], sizes[-1])))
    images, channels = counted(len(inventory.examples), "image"), counted(dataset.channels, "channel")
    console.print(f"{config.data.location()}: {images}, {span}, {channels}")
    plan.announce()

    splits = {name: part for name, part in dataset.split.items() if part}
    table = Table("class", "mask values", *(f"{name} ({len(part)})" for name, part in splits.items()), box=None)
    shares = [(pixels := dataset.class_pixels(name)) / max(pixels.sum(), 1) for name in splits]
    for label, (name, values) in enumerate(inventory.classes.items()):
        table.add_row(name, ", ".join(map(str, values)), *(f"{share[label]:.2%}" for share in shares))
    console.print(table)

    levels = plan.level_shares
    bars = "".join(" ▁▂▃▄▅▆▇█"[-int(-8 * share // levels.max())] for share in levels) if levels.any() else ""
    console.print(f"Grey levels in use: {(levels > 0).sum()} of {len(levels)}  |{bars}|")
    parts = [example for part in splits.values() for example in part]
    shown = parts[:: -(-len(parts) // _SHOWN)]
    zoom = 2 if len(shown) < 4 else 1  # a scene's strokes are small
    panels = [(_title(example), _panel(example, dataset.reader, zoom * _SIDE)) for example in shown]
    figure = contact_sheet(panels, inches=3 * zoom)
    name_colours(figure, list(inventory.classes), dataset.reader.class_map.colours())
    save_figure(figure, sheet, outputs)
    console.print(f"No problems. The contact sheet is {sheet}")


def _title(example: Example) -> str:
    return f"{example.name}, {example.blocks.split} blocks" if example.blocks else example.name


def _panel(example: Example, reader: ExampleReader, side: int) -> Array:
    rgb = preview(reader.picture(example), side)
    if example.is_texture:
        return rgb
    labels, colours = reader.labels(example)[thinned(example.shape, side)], reader.class_map.colours()
    panel, labelled = overlay(rgb, labels, colours, side), labels != IGNORED
    if labelled.mean() < 0.1:  # strokes would hardly show through
        panel[labelled] = colours[labels[labelled]]
    return panel
