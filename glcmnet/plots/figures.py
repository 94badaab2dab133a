"""Plots, drawn without a display."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from glcmnet.arrays import Array
from glcmnet.io.outputs import Outputs

History = Sequence[Mapping[str, Any]]
_MOST_NAMED = 24


def literal(text: str) -> str:
    """Keep matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")


def save_figure(figure: Figure, path: Path, outputs: Outputs) -> None:
    with outputs.writing(path) as partial:
        figure.savefig(partial)


def contact_sheet(panels: Sequence[tuple[str, Array]], columns: int = 4, inches: float = 3) -> Figure:
    """Return titled pictures in a grid. Planes are coloured between their 1st and 99th percentiles."""
    columns = min(columns, len(panels))
    rows, aspect = -(-len(panels) // columns), np.clip(panels[0][1].shape[0] / panels[0][1].shape[1], 0.3, 2)
    figure = Figure((columns * inches, rows * (inches * aspect + 0.4)), layout="constrained")
    for number, (title, pixels) in enumerate(panels):
        axes = figure.add_subplot(rows, columns, number + 1)
        known = pixels[~np.isnan(pixels)]
        low, high = np.percentile(known if len(known) else 0, [1, 99]) if pixels.ndim == 2 else (None, None)
        axes.imshow(pixels, cmap="magma", vmin=low, vmax=high)
        axes.set_title(literal(title if pixels.ndim == 3 else f"{title}\n{low:.3g} to {high:.3g}"), fontsize=9)
        axes.set_axis_off()
    return figure


def name_colours(figure: Figure, names: Sequence[str], colours: Array) -> None:
    """Add a legend of the first classes, given their colours as uint8 RGB."""
    shown = names[:_MOST_NAMED]
    patches = [Patch(facecolor=colour / 255, edgecolor="0.5") for colour in colours[: len(shown)]]
    figure.legend(patches, map(literal, shown), loc="outside lower center", ncols=4, frameon=False)


def curves(histories: Mapping[str, Sequence[History]]) -> Figure:
    """Return training loss and validation mean IoU by step, in one colour for each name."""
    has_legend = len(histories) > 1  # fitting the layout to it takes as long as drawing
    figure = Figure((10, 3.6), layout="constrained" if has_legend else None)
    margins = {} if has_legend else {"left": 0.07, "right": 0.98, "bottom": 0.14, "top": 0.91}
    panels: list[Axes] = list(figure.subplots(1, 2, gridspec_kw=margins))
    for axes, (column, title) in zip(
        panels, [("loss", "training loss"), ("val_mean_iou", "validation mean IoU")], strict=True
    ):
        for number, runs in enumerate(histories.values()):
            for history in runs:
                points = np.array([(row["step"], row.get(column)) for row in history], float).reshape(-1, 2)
                axes.plot(*points.T, ".-", color=f"C{number}", alpha=0.7, linewidth=1, markersize=3)
        axes.set(xlabel="step", title=title)
        axes.locator_params(nbins=5)
        axes.locator_params("x", integer=True)
        axes.grid(alpha=0.3)
    if has_legend:
        handles = [panels[0].plot([], color=f"C{number}")[0] for number in range(len(histories))]
        figure.legend(handles, map(literal, histories), loc="outside right center", frameon=False)
    return figure
