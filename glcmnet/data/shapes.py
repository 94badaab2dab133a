"""Drawing the shapes of LabelMe and COCO files."""

import base64
import io
import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask

from glcmnet.arrays import Array
from glcmnet.console import UserError
from glcmnet.data.images import check_size
from glcmnet.io.files import read_json

UNLABELLED = "_background_"
"""The label of what no shape covers."""

Drawn = tuple[Array, list[str]]
"""Numbers (H, W), and the label of each."""


class CocoImage(NamedTuple):
    height: int
    width: int
    shapes: list[tuple[str, Any]]
    """Category name and segmentation."""


def coco_images(path: Path, content: dict[str, Any]) -> list[tuple[Path, CocoImage]]:
    """Return the file name and shapes of each image that a COCO file lists."""
    try:
        names = {category["id"]: str(category["name"]).strip() for category in content["categories"]}
        images = {entry["id"]: CocoImage(int(entry["height"]), int(entry["width"]), []) for entry in content["images"]}
        for annotation in content["annotations"]:
            shape = names[annotation["category_id"]], annotation.get("segmentation")
            images[annotation["image_id"]].shapes.append(shape)
        files = {entry["id"]: Path(entry["file_name"].replace("\\", "/")) for entry in content["images"]}
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{path} is not a valid COCO file (missing or wrong: {error}): export it again") from error
    return [(files[identity], images[identity]) for identity in sorted(files, key=files.__getitem__)]


def draw_labels(path: Path, coco: CocoImage | None) -> Drawn:
    """Draw a LabelMe file, or one image of a COCO file."""
    try:
        return _draw_coco(path, coco) if coco else _draw_labelme(path)
    except UserError:
        raise
    except Exception as error:  # any field may be missing or misshapen
        kind = "COCO" if coco else "LabelMe"
        raise UserError(
            f"{path} is not a valid {kind} file ({type(error).__name__}: {error}): export it again"
        ) from error


def _check_shape(path: Path, label: object, coordinates: list[Any], side: int) -> None:
    """Refuse what would be drawn wrongly, or for ever."""
    if label is None or not str(label).strip():
        raise UserError(f"{path} has a shape without a label: name it, or remove it")
    if not all((abs(np.array(part, float)) < 100 * side).all() for part in coordinates):
        raise UserError(f"{path} has a {label!r} with a point that is missing or far outside the image: redraw it")


def _draw_labelme(path: Path) -> Drawn:
    content = read_json(path)
    height, width = int(content["imageHeight"]), int(content["imageWidth"])
    check_size(path, height, width)
    canvas, numbers = Image.new("I", (width, height)), {UNLABELLED: 0}
    draw = ImageDraw.Draw(canvas)
    for shape in content["shapes"]:
        _check_shape(path, shape["label"], shape["points"], max(height, width))
        number = numbers.setdefault(str(shape["label"]).strip(), len(numbers))
        points, kind = [(x, y) for x, y in shape["points"]], shape.get("shape_type") or "polygon"
        if kind in ("polygon", "oriented_rectangle"):
            draw.polygon(points, number, number)
        elif kind == "rectangle":
            draw.rectangle([*np.min(points, 0), *np.max(points, 0)], number)
        elif kind in ("circle", "point"):  # lines and points get the sizes that LabelMe exports
            draw.circle(points[0], math.dist(*points) if kind == "circle" else 5, number)
        elif kind in ("line", "linestrip"):
            draw.line(points, number, width=10)
        elif kind == "mask":
            patch = Image.open(io.BytesIO(base64.b64decode(shape["mask"])))
            draw.bitmap(tuple(map(int, points[0])), Image.fromarray(np.asarray(patch) > 0), number)
        else:
            raise UserError(f"{path} has a shape of type {kind!r}: redraw it as a polygon")
    return np.asarray(canvas), list(numbers)


def _draw_coco(path: Path, image: CocoImage) -> Drawn:
    check_size(path, image.height, image.width)
    canvas, numbers = np.zeros((image.height, image.width), np.uint16), {UNLABELLED: 0}
    for name, shape in image.shapes:
        if not shape:
            raise UserError(f"{path} has a {name!r} with only a box: export segmentations")
        if isinstance(shape, list):
            polygons = [polygon for polygon in shape if len(polygon) >= 6]  # fewer points have no area
            if not polygons:
                continue
            _check_shape(path, name, polygons, max(canvas.shape))
            shape = coco_mask.merge(coco_mask.frPyObjects(polygons, *canvas.shape))
        elif isinstance(shape["counts"], list):
            shape = coco_mask.frPyObjects(shape, *canvas.shape)
        canvas[coco_mask.decode(shape) > 0] = numbers.setdefault(name, len(numbers))
    return canvas, list(numbers)
