"""The report of ``glcmnet check``."""

from pathlib import Path

from rich.table import Table

from glcmnet.arrays import Array
from glcmnet.config.schema import Config
from glcmnet.console import console, note
from glcmnet.data.images import read_image
from glcmnet.data.masks import read_mask
from glcmnet.data.pictures import Picture
from glcmnet.data.prepare import Prepared, prepare
from glcmnet.data.survey import Item
from glcmnet.runs.drawing import overlay, preview
from glcmnet.runs.figures import contact_sheet, save_figure

_SHOWN = 12
_SIDE = 400


def run_check(config: Config, sheet: Path) -> None:
    prepared = prepare(config)
    found = prepared.survey
    found.refuse_problems()
    sizes = sorted({item.shape[:2] for item in found.items}, key=lambda size: size[0] * size[1])
    span = " to ".join(dict.fromkeys(f"{width}×{height}" for height, width in (sizes[0], sizes[-1])))
    console.print(f"{found.root}: {len(found.items)} images, {span}, {found.channels} channels")

    splits = {name: items for name, items in prepared.split.items() if items}
    table = Table("class", "mask values", *(f"{name} ({len(items)})" for name, items in splits.items()), box=None)
    shares = [found.class_shares(prepared.class_map, items) for items in splits.values()]
    for label, (name, values) in enumerate(found.classes.items()):
        table.add_row(name, ", ".join(map(str, values)), *(f"{share[label]:.2%}" for share in shares))
    console.print(table)

    levels = prepared.level_shares
    assert levels is not None
    bars = "".join(" ▁▂▃▄▅▆▇█"[-int(-8 * share // levels.max())] for share in levels) if levels.any() else ""
    console.print(f"Grey levels in use: {(levels > 0).sum()} of {len(levels)}  |{bars}|")
    for advice in prepared.notes:
        note(advice)
    shown = found.items[:: -(-len(found.items) // _SHOWN)]
    save_figure(contact_sheet([(item.pair.name, _panel(prepared, item)) for item in shown]), sheet)
    console.print(f"No problems. The contact sheet is {sheet}")


def _panel(prepared: Prepared, item: Item) -> Array:
    data, pair = prepared.config.data, item.pair
    picture = Picture.of(read_image(pair.image, data.bands), data, prepared.survey.channels, pair.image)
    if pair.mask is None:
        return preview(picture, _SIDE)
    labels = prepared.class_map.labels(read_mask(pair.mask, pair.coco), pair.mask)
    return overlay(picture, labels, prepared.class_map.colours(), _SIDE)
