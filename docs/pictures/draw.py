"""Draw the manual's pictures from scikit-image's samples: ``python docs/pictures/draw.py``."""

import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image
from skimage import data, draw, morphology

from glcmnet import FEATURES, glcm_features, glcm_matrix, train

HERE = Path(__file__).parent
COLOURS = np.array([(230, 159, 0), (0, 158, 115), (86, 150, 233)])
DEFAULTS = ["contrast", "inverse_difference", "asm", "dissimilarity", "correlation", "entropy"]


def sheet(name, panels, columns, inches=2.2):
    """Save (title, picture) panels. A float picture is a map, coloured between its 1st and 99th percentiles."""
    rows = -(-len(panels) // columns)
    figure = Figure((columns * inches, rows * (inches + 0.25)), layout="constrained")
    for number, (title, picture) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        is_map = picture.dtype.kind == "f"
        low, high = np.percentile(picture, [1, 99]) if is_map else (0, 255)
        axes.imshow(picture, cmap="inferno" if is_map else "gray", vmin=low, vmax=high)
        axes.set_title(title, fontsize=11 if len(title) < 22 else 8)
        axes.set_axis_off()
    figure.savefig(HERE / name, dpi=110, pil_kwargs={"quality": 75})


def one_map(picture, feature, **options):
    return glcm_features(picture, features=[feature], **options)[0]


def mosaic():
    """Return brick, grass and gravel in one picture, and each pixel's class."""
    rows, columns = np.indices((512, 512))
    labels = (columns > 230 + 45 * np.sin(rows / 70)).astype(int)
    labels[np.hypot(rows - 410, columns - 330) < 175] = 2
    return np.choose(labels, [data.brick(), data.grass(), data.gravel()]), labels


def from_strokes():
    picture, strokes = mosaic()[0], np.zeros((512, 512), np.uint8)
    lines = [(1, 50, 40, 200, 190), (1, 300, 130, 460, 40), (2, 50, 310, 180, 470), (2, 190, 300, 215, 400)]
    for label, *ends in [*lines, (3, 300, 290, 380, 450), (3, 400, 210, 480, 380)]:
        strokes[draw.line(*ends)] = label
    strokes = morphology.dilation(strokes, morphology.disk(5))
    with tempfile.TemporaryDirectory() as folder:
        files = {"images": Path(folder, "scene.png"), "masks": Path(folder, "strokes.png")}
        Image.fromarray(picture).save(files["images"])
        Image.fromarray(strokes).save(files["masks"])
        settings = {"ignore": [0], "val_fraction": 0, "test_fraction": 0, "cache": Path(folder, "cache")}
        run = train(data=files | settings, model={"architecture": "forest"}, out=Path(folder, "run"))
        labels = run.predict(picture)
    painted = np.where(strokes[..., None], COLOURS[strokes.astype(int) - 1], picture[..., None]).astype(np.uint8)
    labelled = (0.45 * picture[..., None] + 0.55 * COLOURS[labels]).astype(np.uint8)
    maps = [(f"its {name}", one_map(picture, name, window=15)) for name in ("contrast", "entropy")]
    sheet("overview.jpg", [("an image", picture), *maps, ("its segmentation", labelled)], 4)
    sheet("strokes.jpg", [("the scene", picture), ("six strokes", painted), ("the forest's map", labelled)], 3, 2.6)


def counting():
    picture = np.array([[0, 0, 1, 1], [0, 0, 1, 2], [1, 1, 2, 3], [1, 2, 3, 3]])
    pairs = picture[:, :-1], picture[:, 1:]
    counts = np.zeros((4, 4), int)
    np.add.at(counts, pairs, 1)
    both = (glcm_matrix(picture, levels=4, value_range=(0, 3))[0, 0] * 24).round().astype(int)
    panels = [
        ("the image", picture, "gray", [(1, 2, 2), (2, 1, 2), (3, 0, 2)]),
        ("pairs, left to right", counts, "Blues", [(1, 2, 1)]),
        ("pairs, both ways", both, "Blues", [(1, 2, 1), (2, 1, 1)]),
    ]
    figure = Figure((8, 2.8), layout="constrained")
    for axes, (title, values, colours, marked) in zip(figure.subplots(1, 3), panels, strict=True):
        axes.imshow(values, cmap=colours, vmin=-2 if colours == "gray" else 0, vmax=3 if colours == "gray" else 8)
        for (row, column), value in np.ndenumerate(values):
            axes.text(column, row, value, ha="center", va="center", fontsize=14)
        for row, column, width in marked:
            axes.add_patch(Rectangle((column - 0.44, row - 0.44), width - 0.12, 0.88, fill=False, ec="#d55e00", lw=2.5))
        ticks = [] if colours == "gray" else range(4)
        axes.set(title=title, xticks=ticks, yticks=ticks)
        if ticks:
            axes.set(xlabel="level j of the partner", ylabel="level i of the pixel")
    figure.savefig(HERE / "counting.png", dpi=100)


def features():
    picture = data.camera()[60:, 30:482]
    maps = dict(zip(FEATURES, glcm_features(picture, features=FEATURES), strict=True))
    sheet("six-maps.jpg", [("the image", picture), *((name, maps[name]) for name in DEFAULTS)], 4)
    sheet("other-maps.jpg", [(name, maps[name]) for name in FEATURES if name not in DEFAULTS], 4)


def choices():
    picture = mosaic()[0]
    by_levels = [(f"{levels} levels", one_map(picture, "entropy", levels=levels)) for levels in (4, 32, 256)]
    sheet("levels.jpg", [("the image", picture), *by_levels], 4)
    by_window = [(f"window {window}", one_map(picture, "entropy", window=window)) for window in (5, 15, 45)]
    sheet("windows.jpg", [("the image", picture), *by_window], 4)
    wall = data.brick()[:256, :256]
    steps = {"offset (0, 1)": [(0, 1)], "offset (1, 0)": [(1, 0)], "both, averaged": [(0, 1), (1, 0)]}
    by_offset = [(name, one_map(wall, "contrast", offsets=own, average_offsets=True)) for name, own in steps.items()]
    sheet("offsets.jpg", [("the image", wall), *by_offset], 4)


if __name__ == "__main__":
    from_strokes()
    counting()
    features()
    choices()
