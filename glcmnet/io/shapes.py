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
from glcmnet.io.files import read_json
from glcmnet.io.quiet import allowing_pixels, without_warning
from glcmnet.io.stored import check_size

UNLABELLED = "_background_"
"""The label of what no shape covers."""

_HIDDEN = 0.9
"""The share of a LabelMe shape that larger ones must cover for it to be drawn on top of them."""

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
    """Draw shapes in the file's order, as LabelMe does, and then bring back those that larger ones hide."""
    content = read_json(path)
    height, width = int(content["imageHeight"]), int(content["imageWidth"])
    check_size(path, height, width)
    scratch, numbers = Image.new("1", (width, height)), {UNLABELLED: 0}
    owners = np.zeros((height, width), np.min_scalar_type(len(content["shapes"])))
    patches, number_of, areas = [], [0], [0]
    for owner, shape in enumerate(content["shapes"], 1):
        _check_shape(path, shape["label"], shape["points"], max(height, width))
        left, top, right, bottom = box = _draw_shape(path, scratch, shape)
        with allowing_pixels(height * width):
            region, patch = np.s_[top:bottom, left:right], np.asarray(scratch.crop(box))
        scratch.paste(0, box)
        owners[region][patch] = owner
        patches.append((owner, region, np.packbits(patch)))
        number_of.append(numbers.setdefault(str(shape["label"]).strip(), len(numbers)))
        areas.append(int(np.count_nonzero(patch)))

    sizes = np.array(areas)
    for owner, region, packed in sorted(patches, key=lambda patch: -areas[patch[0]]):
        window = owners[region]
        patch = np.unpackbits(packed, count=window.size).reshape(window.shape).view(bool)
        covered = patch & (sizes > areas[owner])[window]
        if np.count_nonzero(covered) >= _HIDDEN * areas[owner]:
            window[covered] = owner
    return np.array(number_of, np.min_scalar_type(len(numbers)))[owners], list(numbers)


def _draw_shape(path: Path, canvas: Image.Image, shape: dict[str, Any]) -> tuple[int, int, int, int]:
    """Draw one LabelMe shape, and return a box (left, top, right, bottom) around it within the canvas."""
    draw, margin = ImageDraw.Draw(canvas), 12.0
    points, kind = [(x, y) for x, y in shape["points"]], shape.get("shape_type") or "polygon"
    if kind in ("polygon", "oriented_rectangle"):
        draw.polygon(points, 1, 1)
    elif kind == "rectangle":
        draw.rectangle([*np.min(points, 0), *np.max(points, 0)], 1)
    elif kind == "circle":
        draw.circle(points[0], math.dist(*points), 1)
        margin += math.dist(*points)
    elif kind in ("point", "points"):  # lines and points get the sizes that LabelMe exports
        for point in points:
            draw.circle(point, 5, 1)
    elif kind in ("line", "linestrip"):
        draw.line(points, 1, width=10)
    elif kind == "mask":
        patch = Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["png"])
        draw.bitmap(tuple(map(int, points[0])), Image.fromarray(np.asarray(patch) > 0), 1)
        margin += max(patch.size)
    else:
        raise UserError(f"{path} has a {shape['label']!r} of type {kind!r}, which has no area: redraw it as a polygon")
    corners = np.clip([np.min(points, 0) - margin, np.max(points, 0) + margin], 0, canvas.size)
    left, top, right, bottom = corners.astype(int).ravel().tolist()
    return left, top, right, bottom


def _draw_coco(path: Path, image: CocoImage) -> Drawn:
    """Draw the largest objects first, crowds among them, as a COCO file's order means nothing."""
    check_size(path, image.height, image.width)
    canvas, numbers, objects = np.zeros((image.height, image.width), np.uint16), {UNLABELLED: 0}, []
    for name, shape in image.shapes:
        if not shape:
            raise UserError(f"{path} has a {name!r} with only a box or key points: export segmentations")
        if isinstance(shape, list):
            polygons = [polygon for polygon in shape if len(polygon) >= 6]  # fewer points have no area
            if not polygons:
                continue
            _check_shape(path, name, polygons, max(canvas.shape))
            shape = coco_mask.merge(coco_mask.frPyObjects(polygons, *canvas.shape))
        elif tuple(shape["size"]) != canvas.shape:
            raise ValueError(f"a {name!r} has size {shape['size']} in an image of {list(canvas.shape)}")
        elif isinstance(shape["counts"], list):
            shape = coco_mask.frPyObjects(shape, *canvas.shape)
        objects.append((int(coco_mask.area(shape)), numbers.setdefault(name, len(numbers)), shape))
    for _, number, shape in sorted(objects, key=lambda each: -each[0]):
        with without_warning(DeprecationWarning):  # about the way that pycocotools hands NumPy its result
            covered = coco_mask.decode(shape)
        canvas[covered > 0] = number
    return canvas, list(numbers)
