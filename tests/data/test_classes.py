import base64
import io
import json
import re

import numpy as np
import pytest
import tifffile
from PIL import Image
from pycocotools import mask as coco_mask
from toys import blob, dataset, geotiff, save, write_blobs

from glcmnet.console import UserError
from glcmnet.data.classes import IGNORED, ClassMap
from glcmnet.io.masks import read_mask
from glcmnet.io.writers import mask_suffix, mask_writer

RED, BLUE = [255, 0, 0], [0, 0, 255]


def paletted(indices, *colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette([part for colour in colours for part in colour])
    return image


def labels_in(root, settings=None):
    """Return the classes, and each image's labels by its stem."""
    found = dataset(root, {"data.val_fraction": 0, "data.test_fraction": 0} | (settings or {}))
    return found.inventory.classes, {one.files.image.stem: found.reader.labels(one) for one in found.split["train"]}


def labels_of(class_map, mask):
    return class_map.lookup(mask.values, "")[mask.indices]


def bands(values, dtype=np.uint8):
    """Return a mask of 40 × 48 with these values side by side."""
    return np.broadcast_to(
        np.array(values, dtype)[np.arange(48) * len(values) // 48], (40, 48, *np.shape(values)[1:])
    ).copy()


def first_row(labels, count):
    return labels["0"][0, 48 // count // 2 :: 48 // count].tolist()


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


@pytest.mark.parametrize(("mode", "quality"), [("L", 75), ("RGB", 95)])
def test_black_and_white_masks_may_be_jpeg(tmp_path, mode, quality):
    for number in range(3):
        save(tmp_path / f"images/{number}.png", blob(number)[0])
        save(
            tmp_path / f"masks/{number}.jpg",
            Image.fromarray(blob(number)[1] * bool(number)).convert(mode),
            quality=quality,
        )
    classes, labels = labels_in(tmp_path)
    assert classes == {"background": [0], "foreground": [255]}
    for number in range(3):
        np.testing.assert_array_equal(labels[str(number)], blob(number)[1] * number > 0)


def test_rest_hides_no_blurred_mask_and_names_the_values_that_it_ignores(tmp_path):
    settings = {
        "data.classes": {"a": 0, "b": 255},
        "data.ignore": "rest",
        "data.val_fraction": 0,
        "data.test_fraction": 0,
    }
    save(write_blobs(tmp_path, [0]) / "masks/0.png", mask := bands([0, 60, 120, 255]))
    assert re.search("values 120 and 60: not listed", str(dataset(tmp_path, settings).skipped))
    save(tmp_path / "masks/0.png", mask, format="jpeg")
    with pytest.raises(UserError, match="JPEG compression"):
        dataset(tmp_path, settings)


def test_a_mask_that_is_nearly_all_0_may_be_strokes_so_the_user_decides(tmp_path):
    mask = np.zeros((40, 48), np.uint8)
    mask[3], mask[30] = 1, 2
    save(write_blobs(tmp_path, [0]) / "masks/0.png", mask)
    with pytest.raises(UserError, match=r"data\.classes, or set data\.ignore to 0"):
        labels_in(tmp_path)
    assert labels_in(tmp_path, {"data.ignore": 0})[1]["0"][0, 0] == IGNORED
    assert labels_in(tmp_path, {"data.classes": {"a": 0, "b": 1, "c": 2}})[1]["0"][0, 0] == 0


def test_savings_can_be_mixed(tmp_path):
    kinds = ["1-bit", "0/1", "0/255", "optimised palette", "white on black, RGB"]
    write_blobs(tmp_path, range(len(kinds)))
    for number, kind in enumerate(kinds):
        save(tmp_path / "masks" / f"{number}.png", SAVINGS[kind](blob(number)[1] > 0))
    for name, labels in labels_in(tmp_path)[1].items():
        np.testing.assert_array_equal(labels, blob(int(name))[1] > 0)


def test_palettes_give_indices_for_numbers_and_colours_for_colours(tmp_path):
    mask = read_mask(save(tmp_path / "a.png", paletted(np.array([[0, 1, 2]]), RED, BLUE, [9, 9, 9])))
    assert labels_of(ClassMap({"a": [1], "b": [0]}, [2]), mask).tolist() == [[1, 0, IGNORED]]
    assert labels_of(ClassMap({"a": ["#FF0000"], "b": ["#0000FF", "#090909"]}), mask).tolist() == [[0, 1, 1]]


def test_colours_carry_the_label_when_palettes_differ(tmp_path):
    write_blobs(tmp_path, range(2))
    save(tmp_path / "masks/0.png", paletted(blob(0)[1] > 0, BLUE, RED))
    save(tmp_path / "masks/1.png", paletted(blob(1)[1] == 0, RED, BLUE))
    classes, labels = labels_in(tmp_path)
    assert list(classes) == ["#0000FF", "#FF0000"]
    np.testing.assert_array_equal(labels["1"], blob(1)[1] > 0)


@pytest.mark.parametrize(
    "values",
    [
        [0, 255],
        [7, 3, 1000],
        [-1, 1],
        [0, 70000],
        ["#FF0000", "#00FF00"],
        [0, "#00FF00"],
        ["rest", "#000000"],
        ["rest", 0],
    ],
)
def test_predictions_are_written_in_the_masks_values(tmp_path, values):
    class_map = ClassMap({f"c{k}": [value] for k, value in enumerate(values)})
    labels, written = np.random.default_rng(0).integers(0, len(values), (5, 6), dtype=np.uint8), class_map.mask_values()
    path = tmp_path / f"a{mask_suffix(written, None)}"
    with mask_writer(
        path, labels.shape, written, class_map.colours()[: len(values)], class_map.names, None, None
    ) as write:
        write(0, 0, labels)
    np.testing.assert_array_equal(labels_of(class_map, read_mask(path)), labels)


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ([0, 1, 255], [0, 1, IGNORED]),
        ([0, 6, 15, 255], [0, 1, 2, IGNORED]),
        ([1, 2, 65535], [0, 1, IGNORED]),
        ([-1, 0, 1], [IGNORED, 0, 1]),
        ([-9999, 0, 255], [IGNORED, 0, 1]),
        ([-1, 1], [0, 1]),
        ([-2, -1, 0, 1], [0, 1, 2, 3]),
        ([0, 128, 255], [0, 1, 2]),
        ([0, 85, 170, 255], [0, 1, 2, 3]),
    ],
)
def test_void_is_told_from_classes(tmp_path, values, wanted, listed):
    save(tmp_path / "images/0.png", blob(0)[0])
    (tmp_path / "masks").mkdir()
    tifffile.imwrite(tmp_path / "masks/0.tif", bands(values, np.int32))
    classes = {f"c{label}": value for value, label in zip(values, wanted, strict=True) if label != IGNORED}
    assert first_row(labels_in(tmp_path, {"data.classes": classes if listed else None})[1], len(values)) == wanted


def test_white_that_may_be_either_is_left_to_the_user(tmp_path):
    write_blobs(tmp_path, [0])
    save(tmp_path / "masks/0.png", bands([0, 50, 255]))
    with pytest.raises(UserError, match=r"data\.classes, or in data\.ignore"):
        labels_in(tmp_path)
    assert first_row(labels_in(tmp_path, {"data.ignore": 255})[1], 3) == [0, 1, IGNORED]


def test_white_masks_are_not_void_beside_classes_0_and_1(tmp_path):
    labels = labels_in(write_blobs(tmp_path, range(2)), {"data.classes": {"ground": 0, "box": 1}})[1]
    np.testing.assert_array_equal(labels["1"], blob(1)[1] > 0)


@pytest.mark.parametrize(
    ("values", "nodata", "wanted"),
    [([0, 1, 2], 0, [IGNORED, 0, 1]), ([3, 7, 99], 99, [0, 1, IGNORED]), ([0, 1], 0, [0, 1]), ([0, 255], 255, [0, 1])],
)
def test_declared_nodata_is_no_class_unless_it_is_one_of_two(tmp_path, values, nodata, wanted):
    geotiff(tmp_path / "images/0.tif", blob(0)[0][..., 0])
    geotiff(tmp_path / "masks/0.tif", bands(values), nodata)
    assert first_row(labels_in(tmp_path)[1], len(values)) == wanted


def test_a_mask_on_another_grid_is_refused(tmp_path):
    geotiff(tmp_path / "images/0.tif", blob(0)[0][..., 0])
    geotiff(tmp_path / "masks/0.tif", blob(0)[1], left=500_020)
    with pytest.raises(UserError, match="not on the grid"):
        labels_in(tmp_path)


def test_a_white_palette_entry_is_not_void(tmp_path):
    mask = read_mask(save(tmp_path / "a.png", paletted(np.array([[0, 1]]), [0] * 3, [255] * 3, RED)))
    assert labels_of(ClassMap({"a": [0], "b": [1], "c": [2]}, [255]), mask).tolist() == [[0, 1]]


@pytest.mark.parametrize("first", [RED, [0, 0, 0]])
def test_strokes_on_a_transparent_layer_leave_the_rest_unlabelled(tmp_path, first):
    write_blobs(tmp_path, [0])
    save(tmp_path / "masks/0.png", bands([[*first, 255], [0, 0, 0, 0], [255, 255, 0, 255]]))
    assert first_row(labels_in(tmp_path)[1], 3) == [0, IGNORED, 1]
    classes = {"ground": "transparent", "a": "#{:02X}{:02X}{:02X}".format(*first), "b": "#FFFF00"}
    assert first_row(labels_in(tmp_path, {"data.classes": classes})[1], 3) == [1, 0, 2]


def test_colours_painted_over_the_picture(tmp_path):
    image = blob(0)[0]
    image[30:, :5] = RED  # the picture's own red is no stroke
    painted, wanted = image.copy(), np.full((40, 48), IGNORED)
    painted[:3], painted[5:8], wanted[:3], wanted[5:8] = RED, BLUE, 0, 1
    save(tmp_path / "images/0.png", image)
    save(tmp_path / "masks/0.png", painted)
    classes = {"a": "#FF0000", "b": "#0000FF"}
    with pytest.raises(UserError, match="`rest`"):
        labels_in(tmp_path, {"data.classes": classes})
    np.testing.assert_array_equal(labels_in(tmp_path, {"data.classes": classes, "data.ignore": "rest"})[1]["0"], wanted)
    np.testing.assert_array_equal(
        labels_in(tmp_path, {"data.classes": classes | {"c": "rest"}})[1]["0"], wanted.clip(0, 2)
    )
    with pytest.raises(UserError, match="no pixel has the value of c"):
        labels_in(tmp_path, {"data.classes": classes | {"c": "#0000FE"}, "data.ignore": "rest"})


def test_a_painted_colour_that_is_not_listed_is_refused_but_not_a_brushs_soft_edge(tmp_path):
    image = blob(0)[0]
    image[:12] = 200  # an even part of the picture is no stroke, and gives a soft edge one colour
    painted = image.copy()
    painted[4:7], painted[7], painted[20:23], painted[35, :30] = RED, [228, 100, 100], BLUE, [0, 255, 0]
    save(tmp_path / "images/0.png", image), save(tmp_path / "masks/0.png", painted)
    classes = {"data.classes": {"a": "#FF0000", "b": "#0000FF"}}
    with pytest.raises(UserError, match=r"0\.png has strokes of #00FF00: add"):
        labels_in(tmp_path, classes | {"data.ignore": "rest"})
    assert labels_in(tmp_path, classes | {"data.ignore": ["rest", "#00FF00"]})[1]["0"][35, 0] == IGNORED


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
