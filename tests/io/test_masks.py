import base64
import io
import json
import warnings

import imagecodecs
import numpy as np
import pytest
import tifffile
from geotiffs import UTM, geotiff
from PIL import Image
from pycocotools import mask as coco_mask

from glcmnet.console import UserError
from glcmnet.io import masks
from glcmnet.io.masks import MaskValue, read_mask
from glcmnet.io.shapes import CocoImage

NUMBERS = np.uint8([[0, 1, 2], [2, 2, 0]])


def saved(path, pixels, palette=None, **options):
    image = Image.fromarray(pixels)
    if palette:
        image.putpalette(palette)
    image.save(path, **options)
    return read_mask(path)


def field(mask, name):
    return np.array([getattr(value, name) for value in mask.values], object)[mask.indices]


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "gif"])
def test_a_palette_gives_entries_and_colours(tmp_path, suffix):
    mask = saved(tmp_path / f"a.{suffix}", NUMBERS, [0, 0, 0, 255, 255, 255, 255, 0, 9])
    assert mask.values == [MaskValue(0, 0, "#000000"), MaskValue(255, 1, "#FFFFFF"), MaskValue(None, 2, "#FF0009")]
    np.testing.assert_array_equal(mask.indices, NUMBERS)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i1", "i4", "u8", "f2", "f8"])
@pytest.mark.parametrize("bands", [1, 3])
def test_numbers_of_any_type_in_one_band_or_three_equal_ones(tmp_path, dtype, bands):
    numbers = NUMBERS.astype(int) * (60 if dtype[1] == "1" else 500) - (dtype[0] != "u")
    kind = "rgb" if bands == 3 else "minisblack"
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([numbers] * bands).astype(dtype).squeeze(), photometric=kind)
    np.testing.assert_array_equal(field(read_mask(tmp_path / "a.tif"), "grey"), numbers)


def test_colours_painted_over_a_photograph_are_read_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(masks, "_PIECE", 500)
    pixels = np.random.default_rng(0).integers(0, 256, (60, 50, 3), dtype=np.uint8)
    pixels[5:40] = 255, 0, 0
    mask = saved(tmp_path / "a.png", pixels)
    colours, indices = np.unique(pixels.reshape(-1, 3), axis=0, return_inverse=True)
    assert [value.colour for value in mask.values] == [f"#{bytes(colour).hex().upper()}" for colour in colours]
    np.testing.assert_array_equal(mask.indices, indices.reshape(60, 50).astype(np.uint16), strict=True)


RADIUS = np.hypot(*np.indices((90, 120)) - 40.0)


@pytest.mark.parametrize("quality", [50, 75, 100])
@pytest.mark.parametrize("white", [RADIUS < 25, abs(RADIUS - 30) < 0.6, RADIUS > 2, RADIUS < 0], ids=range(4))
def test_a_black_and_white_jpeg_gives_the_mask_that_was_saved(tmp_path, white, quality):
    mask = saved(tmp_path / "a.jpg", white * np.uint8(255), quality=quality)
    np.testing.assert_array_equal(field(mask, "grey"), white * 255)
    assert not mask.is_blurred


@pytest.mark.parametrize(
    ("value", "place"),
    [(128, RADIUS < 27), (30, RADIUS < 33), (1, np.indices(RADIUS.shape)[1] > 96), ((255, 255, 0), RADIUS < 33)],
    ids=["thin outline", "dark ring", "class index", "colour"],
)
def test_a_third_value_in_a_jpeg_is_not_lost_to_a_threshold(tmp_path, value, place):
    pixels = np.zeros((*RADIUS.shape, 3), np.uint8)
    pixels[place], pixels[RADIUS < 25] = value, 255
    assert saved(tmp_path / "a.jpg", pixels, quality=90).is_blurred


def test_pillows_limit_on_size_neither_stops_a_read_nor_is_changed(tmp_path, monkeypatch):
    assert Image.MAX_IMAGE_PIXELS < 10**8
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1)
    np.testing.assert_array_equal(saved(tmp_path / "a.png", NUMBERS).indices, NUMBERS)
    assert Image.MAX_IMAGE_PIXELS == 1


def test_deep_colours_are_named_by_their_upper_bits(tmp_path):
    pixels = np.uint16([[[65535, 0, 0], [65534, 1, 0], [0, 0, 65535]]])
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    mask = read_mask(tmp_path / "a.png")
    assert ([value.colour for value in mask.values], mask.indices.tolist()) == (["#0000FF", "#FF0000"], [[1, 1, 0]])


@pytest.mark.parametrize(
    ("name", "pixels", "options"),
    [
        ("a.png", np.uint8([[9, 9, 9, 0], [0, 0, 0, 255], [255, 0, 0, 90]])[NUMBERS], {}),
        ("a.tif", np.uint8([[9, 9, 9, 0], [0, 0, 0, 255], [255, 0, 0, 90]])[NUMBERS], {}),
        ("a.png", np.uint8([[9, 0], [0, 255], [50, 255]])[NUMBERS], {}),
        ("a.png", np.uint8([[0, 0, 0, 0], [0, 0, 0, 128], [0, 0, 0, 255]])[NUMBERS], {}),
        ("a.png", NUMBERS, {"transparency": 0}),
        ("a.png", np.dstack([NUMBERS] * 3), {"transparency": (0, 0, 0)}),
        ("a.png", NUMBERS, {"palette": [0] * 6 + [255] * 3, "transparency": 0}),
        ("a.png", NUMBERS, {"palette": [0] * 6 + [255] * 3, "transparency": b"\0\x80\xff"}),
    ],
)
def test_what_does_not_show_is_a_value_of_its_own(tmp_path, name, pixels, options):
    mask = saved(tmp_path / name, pixels, **options)
    np.testing.assert_array_equal(mask.indices, NUMBERS)
    assert [value.transparent for value in mask.values] == [True, False, False]
    assert mask.values[0].colour == "#000000"


@pytest.mark.parametrize(("dtype", "nodata"), [("u1", 255), ("i2", -9999), ("f4", np.nan), ("f4", np.finfo("f4").min)])
def test_declared_no_data_is_marked(tmp_path, dtype, nodata):
    mask = read_mask(geotiff(tmp_path / "a.tif", np.array([0, 1, nodata], dtype)[NUMBERS], nodata=nodata))
    np.testing.assert_array_equal(field(mask, "nodata"), NUMBERS == 2)
    assert {value.grey for value in mask.values} == {0, 1, None if np.isnan(nodata) else int(nodata)}
    assert mask.grid.transform == UTM["transform"]


def test_a_mask_band_marks_no_data(tmp_path):
    valid = np.array([[True, False, True], [False, True, True]])
    mask = read_mask(geotiff(tmp_path / "a.tif", NUMBERS, lambda file: file.write_mask(valid)))
    np.testing.assert_array_equal(field(mask, "nodata"), ~valid)


@pytest.mark.parametrize("pixels", [NUMBERS / 2, np.stack([NUMBERS] * 2), np.zeros((2, 5, 5, 3), "u1")])
def test_what_is_no_mask_is_refused(tmp_path, pixels):
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="rgb" if pixels.ndim == 4 else "minisblack")
    with pytest.raises(UserError, match=r"a\.tif is not a mask"):
        read_mask(tmp_path / "a.tif")


def test_further_masks_add_objects_but_may_not_draw_the_same_ones(tmp_path):
    saved(tmp_path / "a.png", NUMBERS == 1), saved(tmp_path / "b.png", np.uint8(NUMBERS == 2) * 255)
    np.testing.assert_array_equal(read_mask(tmp_path / "a.png", (tmp_path / "b.png",)).indices, NUMBERS > 0)
    with pytest.raises(UserError, match="draws the same ones"):
        read_mask(tmp_path / "a.png", (tmp_path / "a.png",))


def labelme(path, *shapes):
    shapes = [dict(zip(["label", "shape_type", "points", "mask"], shape, strict=False)) for shape in shapes]
    content = json.dumps({"shapes": shapes, "imageHeight": 40, "imageWidth": 48}, ensure_ascii=False)
    path.write_text(content, encoding="utf-8-sig")
    return field(read_mask(path), "label")


def test_labelme_shapes(tmp_path):
    patch = io.BytesIO()
    Image.fromarray(np.uint8([[1, 0], [0, 1]])).save(patch, "png")
    labels = labelme(
        tmp_path / "a.json",
        ("wall", None, [[2, 2], [12, 2], [12, 9], [2, 9]]),
        ("béton", "rectangle", [[30, 20], [20, 10]]),
        ("ball", "circle", [[60, 45], [40, 45]]),
        ("gone", "rectangle", [[90, 90], [99, 99]]),
        ("wall", "mask", [[5, 30], [6, 31]], base64.b64encode(patch.getvalue()).decode()),
    )
    assert [(labels == name).sum() for name in ("béton", "wall", "gone")] == [11 * 11, 11 * 8 + 2, 0]
    assert (labels[39, 42], labels[0, 0]) == ("ball", "_background_")
    with pytest.raises(UserError, match="'box' of type 'cuboid'"):
        labelme(tmp_path / "a.json", ("box", "cuboid", [[1, 1], [5, 5]]))


def test_labelme_keeps_its_order_unless_that_hides_a_shape(tmp_path):
    boxes = {"cup": [[12, 12], [15, 15]], "chair": [[0, 0], [14, 9]], "table": [[8, 5], [30, 30]]}
    labels = labelme(tmp_path / "a.json", *((name, "rectangle", box) for name, box in boxes.items()))
    assert ((labels == "cup").sum(), labels[7, 10], labels[2, 2]) == (16, "table", "chair")


def square(left, top, side):
    return [[left, top, left + side, top, left + side, top + side, left, top + side]]


@pytest.mark.parametrize("order", [1, -1])
def test_a_small_coco_object_is_not_hidden_by_a_large_one(tmp_path, order):
    packed = coco_mask.encode(np.ones((40, 48), np.uint8, order="F"))
    shapes = [("cup", square(16, 16, 12)), ("crowd", {"size": [40, 48], "counts": [400, 80, 1440]})]
    shapes += [("table", square(4, 4, 30)), ("floor", packed | {"counts": packed["counts"].decode()})]
    labels = field(read_mask(tmp_path / "a.json", CocoImage(40, 48, shapes[::order])), "label")
    assert [(labels == name).sum() for name in ("cup", "crowd", "table")] == [144, 80, 900 - 144 - 60]


def test_drawing_coco_shapes_warns_of_nothing(tmp_path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        read_mask(tmp_path / "a.json", CocoImage(40, 48, [("cup", square(16, 16, 12))]))
    assert not caught


@pytest.mark.parametrize("coordinate", [None, float("nan"), float("inf"), 1e12])
def test_a_broken_point_is_refused(tmp_path, coordinate):
    path, points = tmp_path / "a.json", [[coordinate, 2], [12, 2], [12, 9]]
    with pytest.raises(UserError, match=r"a\.json has a 'wall' with a point"):
        labelme(path, ("wall", "polygon", points))
    with pytest.raises(UserError, match=r"a\.json has a 'wall' with a point"):
        read_mask(path, CocoImage(40, 48, [("wall", [np.ravel(points).tolist()])]))
