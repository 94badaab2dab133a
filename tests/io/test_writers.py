import numpy as np
import pytest
import rasterio
import tifffile
from geotiffs import UTM
from PIL import Image

from glcmnet.io.grids import Grid
from glcmnet.io.images import open_image
from glcmnet.io.masks import read_mask
from glcmnet.io.writers import NO_LABEL, band_writer, mask_suffix, mask_writer

pytestmark = pytest.mark.filterwarnings("error")

GRID = Grid(**UTM)
COLOURS = np.uint8([[10, 20, 30], [40, 50, 60], [70, 80, 90]])


def in_windows(writer, array):
    with writer as write:
        for top, left in [(0, 0), (0, 200), (150, 200), (150, 0)]:
            write(top, left, array[..., top : top + 150, left : left + 200])


@pytest.mark.parametrize(("name", "grid"), [("a.npy", None), ("a.tif", None), ("a.tif", GRID)])
@pytest.mark.parametrize("count", [1, 3, 4])
def test_bands_are_written_by_windows(tmp_path, name, grid, count):
    bands, names = np.random.default_rng(0).random((count, 270, 300), np.float32), ["w3/é", "<b>", "c", "d"][:count]
    in_windows(band_writer(path := tmp_path / name, bands.shape, names, grid), bands)
    np.testing.assert_array_equal((np.load if name == "a.npy" else tifffile.imread)(path).reshape(bands.shape), bands)
    assert list(tmp_path.iterdir()) == [path]
    if grid:
        with rasterio.open(path) as file:
            assert (list(file.descriptions), np.isnan(file.nodata), file.block_shapes[0]) == (names, True, (256, 256))
        assert (open_image(path).grid, open_image(path).shape[2]) == (grid, count)


@pytest.mark.parametrize("grid", [None, GRID])
@pytest.mark.parametrize("nodata", [None, 0, -9999])
@pytest.mark.parametrize(
    "values", [[0, 255, 7], [3, 1000, 65535], [-1, 0, 1], [1, 70000, 2**40], ["#000000", "#FF0000", "#FFFFFF"]]
)
def test_masks_hold_the_very_values_and_mark_what_has_no_label(tmp_path, values, nodata, grid):
    labels = np.random.default_rng(0).choice(np.uint8([0, 1, 2, NO_LABEL]), (160, 210))
    path = tmp_path / f"a{mask_suffix(values, grid)}"
    in_windows(mask_writer(path, labels.shape, values, COLOURS, "abc", grid, nodata), labels)
    mask = read_mask(path)

    def label(value):
        spelt = value.colour if isinstance(values[0], str) else value.grey if value.entry is None else value.entry
        return NO_LABEL if value.nodata or value.transparent else values.index(spelt)

    np.testing.assert_array_equal(np.array(list(map(label, mask.values)))[mask.indices], labels)
    assert (mask.grid, list(tmp_path.iterdir())) == (grid, [path])


@pytest.mark.parametrize("is_mask", [True, False])
def test_a_full_disk_is_an_error(tmp_path, is_mask):
    resource, path = pytest.importorskip("resource"), tmp_path / "a.tif"
    labels = np.random.default_rng(0).integers(0, 3, (300, 400), np.uint8)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    if is_mask:
        writer = mask_writer(path, labels.shape, [0, 1, 2], COLOURS, "abc", GRID, None)
    else:
        writer, labels = band_writer(path, (1, *labels.shape), "a", GRID), labels[None]
    resource.setrlimit(resource.RLIMIT_FSIZE, (20000, limits[1]))
    try:
        with pytest.raises(OSError, match="disk has room"):
            in_windows(writer, labels)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_geotiff_mask_has_colours_names_and_the_given_no_data(tmp_path):
    with mask_writer(tmp_path / "a.tif", (2, 2), [1, 2, 5], COLOURS, ["sea", "town", "wood"], GRID, 0) as write:
        write(0, 0, np.uint8([[0, 1], [2, NO_LABEL]]))
    with rasterio.open(tmp_path / "a.tif") as file:
        assert (file.read(1).tolist(), file.nodata, file.colormap(1)[5]) == ([[1, 2], [5, 0]], 0, (70, 80, 90, 255))
        assert file.tags(1)["CLASS_2"] == "town"


@pytest.mark.parametrize(("values", "mode"), [([0, 255], "L"), ([0, 256], "I;16"), (["#000000", "#00FF00"], "RGB")])
def test_a_png_mask_is_plain(tmp_path, values, mode):
    with mask_writer(tmp_path / "a.png", (1, 2), values, COLOURS[:2], "ab", None, None) as write:
        write(0, 0, np.uint8([[0, 1]]))
    with Image.open(tmp_path / "a.png") as image:
        assert (image.mode, image.info) == (mode, {})
