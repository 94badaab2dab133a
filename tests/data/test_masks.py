import base64
import io
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from toys import blob, config, save, write_blobs

from glcmnet.console import UserError
from glcmnet.data.classes import IGNORED, ClassMap
from glcmnet.data.masks import read_mask
from glcmnet.data.prepare import prepare
from glcmnet.data.shapes import CocoImage

RED, BLUE = [255, 0, 0], [0, 0, 255]


def paletted(indices, *colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette([part for colour in colours for part in colour])
    return image


def labels_in(root, settings=None):
    """Return the classes, and each image's labels by its stem."""
    prepared = prepare(config(root, settings={"data.val_fraction": 0, "data.test_fraction": 0} | (settings or {})))
    prepared.survey.refuse_problems()
    pairs = [item.pair for item in prepared.survey.items]
    return prepared.survey.classes, {
        p.image.stem: prepared.class_map.labels(read_mask(p.mask, p.coco), "") for p in pairs
    }


SAVINGS = {
    "1-bit": lambda on: on,
    "0/1": lambda on: on.astype(np.uint8),
    "0/255": lambda on: on * np.uint8(255),
    "16-bit": lambda on: on * np.uint16(1000),
    "white on black, RGB": lambda on: Image.fromarray(on).convert("RGB"),
    "white on black, RGBA": lambda on: Image.fromarray(on).convert("RGBA"),
    "optimised palette": lambda on: paletted(~on, [255] * 3, [0] * 3),
    "coloured palette": lambda on: paletted(on, RED, BLUE),
    "colours": lambda on: np.uint8([BLUE, RED])[on.astype(int)],
    "on a transparent layer": lambda on: np.uint8([[255, 255, 255, 0], [255] * 4])[on.astype(int)],
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_two_valued_masks_just_work(tmp_path, saving):
    write_blobs(tmp_path, range(2))
    for number in range(2):
        save(tmp_path / "masks" / f"{number}.png", SAVINGS[saving](blob(number)[1] > 0))
    np.testing.assert_array_equal(labels_in(tmp_path)[1]["1"], blob(1)[1] > 0)


def test_savings_can_be_mixed(tmp_path):
    kinds = ["1-bit", "0/1", "0/255", "optimised palette", "white on black, RGB"]
    write_blobs(tmp_path, range(len(kinds)))
    for number, kind in enumerate(kinds):
        save(tmp_path / "masks" / f"{number}.png", SAVINGS[kind](blob(number)[1] > 0))
    for name, labels in labels_in(tmp_path)[1].items():
        np.testing.assert_array_equal(labels, blob(int(name))[1] > 0)


def test_palettes_give_indices_for_numbers_and_colours_for_colours(tmp_path):
    mask = read_mask(save(tmp_path / "a.png", paletted(np.array([[0, 1, 2]]), RED, BLUE, [9, 9, 9])))
    assert ClassMap({"a": [1], "b": [0]}, [2]).labels(mask, "").tolist() == [[1, 0, IGNORED]]
    assert ClassMap({"a": ["#FF0000"], "b": ["#0000FF", "#090909"]}).labels(mask, "").tolist() == [[0, 1, 1]]


def test_colours_carry_the_label_when_palettes_differ(tmp_path):
    write_blobs(tmp_path, range(2))
    save(tmp_path / "masks/0.png", paletted(blob(0)[1] > 0, BLUE, RED))
    save(tmp_path / "masks/1.png", paletted(blob(1)[1] == 0, RED, BLUE))
    classes, labels = labels_in(tmp_path)
    assert list(classes) == ["#0000FF", "#FF0000"]
    np.testing.assert_array_equal(labels["1"], blob(1)[1] > 0)


@pytest.mark.parametrize("values", [[0, 255], [7, 3, 1000], ["#FF0000", "#00FF00"], [0, "#00FF00"]])
def test_predictions_are_written_in_the_masks_values(tmp_path, values):
    class_map = ClassMap({f"c{k}": [value] for k, value in enumerate(values)})
    labels = np.random.default_rng(0).integers(0, len(values), (5, 6), dtype=np.uint8)
    class_map.save(labels, tmp_path / "a.png")
    np.testing.assert_array_equal(class_map.labels(read_mask(tmp_path / "a.png"), ""), labels)


@pytest.mark.parametrize("folders", [("", ""), ("images", "masks"), ("images", "images")])
def test_labelme(tmp_path, folders):
    patch = io.BytesIO()
    Image.fromarray(np.uint8([[1, 0], [0, 1]])).save(patch, "png")
    shapes = [
        {"label": "wall", "points": [[2, 2], [12, 2], [12, 9], [2, 9]]},
        {"label": "béton", "points": [[30, 20], [20, 10]], "shape_type": "rectangle"},
        {"label": "__ignore__", "points": [[40, 30], [43, 34]], "shape_type": "circle"},
        {
            "label": "wall",
            "points": [[5, 30], [6, 31]],
            "shape_type": "mask",
            "mask": base64.b64encode(patch.getvalue()).decode(),
        },
    ]
    save(tmp_path / folders[0] / "a.png", blob(0)[0])
    (tmp_path / folders[1]).mkdir(exist_ok=True)
    content = json.dumps({"shapes": shapes, "imageHeight": 40, "imageWidth": 48}, ensure_ascii=False)
    (tmp_path / folders[1] / "a.json").write_text(content, encoding="utf-8-sig")
    classes, labels = labels_in(tmp_path)
    assert list(classes) == ["background", "béton", "wall"]
    assert np.bincount(labels["a"].ravel())[1:3].tolist() == [11 * 11, 11 * 8 + 2]
    assert labels["a"][30, 44] == IGNORED
    named = {"data.classes": {"other": 0, "wall": 255}, "data.ignore": ["béton"]}
    assert labels_in(tmp_path, named)[1]["a"][[0, 5, 15], [0, 5, 25]].tolist() == [0, 1, IGNORED]


@pytest.mark.parametrize("file", ["annotations.json", "annotations/instances.json"])
def test_coco(tmp_path, file):
    wanted = blob(1)[1] > 0
    packed = coco_mask.encode(np.asfortranarray(wanted))
    shapes = [
        [[4, 4, 14, 4, 14, 9, 4, 9]],
        packed | {"counts": packed["counts"].decode()},
        {"size": [40, 48], "counts": [40, 80, 1800]},
    ]
    content = {
        "images": [{"id": k, "file_name": f"C:\\shots\\{k}.png", "height": 40, "width": 48} for k in range(4)],
        "categories": [{"id": 0, "name": "crack"}],
        "annotations": [{"image_id": k, "category_id": 0, "segmentation": shape} for k, shape in enumerate(shapes)],
    }
    for k in range(4):
        save(tmp_path / "images" / f"{k}.png", blob(k)[0])
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(json.dumps(content))
    classes, labels = labels_in(tmp_path)
    assert list(classes) == ["background", "crack"]
    assert [labels[name].sum() for name in "023"] == [50, 80, 0]
    np.testing.assert_array_equal(labels["1"], wanted)


@pytest.mark.parametrize("coordinate", [None, float("nan"), float("inf"), 1e12])
def test_a_broken_point_is_refused(tmp_path, coordinate):
    path, points = tmp_path / "a.json", [[coordinate, 2], [12, 2], [12, 9]]
    path.write_text(json.dumps({"shapes": [{"label": "wall", "points": points}], "imageHeight": 40, "imageWidth": 48}))
    for coco in (None, CocoImage(40, 48, [("wall", [np.ravel(points).tolist()])])):
        with pytest.raises(UserError, match=r"a\.json has a 'wall' with a point"):
            read_mask(path, coco)
