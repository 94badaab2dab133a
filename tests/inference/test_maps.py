from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
import tifffile
import torch
from geotiffs import UTM, geotiff

from glcmnet import GLCM
from glcmnet.inference import maps as module
from glcmnet.inference.maps import thumbnails, write_maps
from glcmnet.io.images import array_raster, open_image

PIXELS = np.random.default_rng(0).integers(1, 256, (70, 90, 2), dtype=np.uint8)


@pytest.fixture(autouse=True)
def _small_tiles(monkeypatch):
    monkeypatch.setattr(module, "_LONGEST", 32)


def layer(**options):
    return GLCM(**{"mode": "hard", "levels": 8, "planes": "each", "features": ["asm", "contrast"]} | options)


def whole(layers, pixels, valid=None):
    images = torch.from_numpy(pixels.transpose(2, 0, 1).copy())[None]
    mask = None if valid is None else torch.from_numpy(valid)[None, None]
    return torch.cat([each(images, mask)[0] for each in layers]).numpy()


@pytest.mark.parametrize("suffix", ["npy", "tif"])
@pytest.mark.parametrize("stride", [1, 3, 40])
def test_tiles_equal_the_whole_image(tmp_path, suffix, stride):
    layers = [layer(window=window, stride=stride, offsets=[(0, 1), (2, -1)]) for window in (3, 11)]
    write_maps(array_raster(PIXELS), layers, path := tmp_path / f"maps.{suffix}")
    np.testing.assert_allclose((np.load if suffix == "npy" else tifffile.imread)(path), whole(layers, PIXELS), 1e-6)


@pytest.mark.parametrize("holes", [0, 0.7])
@pytest.mark.parametrize(
    "options",
    [{}, {"offsets": [(0, 4), (3, -2), (-1, 0)]}, {"offsets": [(4, 0), (1, 3)], "average_offsets": True, "stride": 2}],
)
def test_a_geotiff_has_nan_at_missing_pixels_and_in_windows_without_a_pair(tmp_path, options, holes):
    valid = np.random.default_rng(1).random(PIXELS.shape[:2]) >= holes
    layers = [layer(window=5, **options)]
    write_maps(open_image(geotiff(tmp_path / "a.tif", PIXELS * valid[..., None], nodata=0)), layers, tmp_path / "b.tif")

    wanted, stride = whole(layers, PIXELS, valid), options.get("stride", 1)
    empty = np.repeat(wanted[::2] == 0, 2, axis=0)  # ASM is above 0 wherever there is a pair
    assert (empty & valid[::stride, ::stride]).any() or not (holes or len(options) == 1)
    with rasterio.open(tmp_path / "b.tif") as maps:
        np.testing.assert_allclose(maps.read(), np.where(empty | ~valid[::stride, ::stride], np.nan, wanted), 1e-6)
        assert (maps.crs, list(maps.descriptions)) == (UTM["crs"], layers[0].names_for(2))
        assert maps.xy(3, 4) == rasterio.transform.xy(UTM["transform"], 3 * stride, 4 * stride)


def test_missing_pixels_make_no_texture_and_plain_images_keep_zeros(tmp_path):
    pixels = np.full((40, 40), 0.8, np.float32)
    pixels[:, :10], pixels[20, 20] = np.nan, np.inf
    write_maps(array_raster(pixels), [layer(features=["contrast"])], tmp_path / "maps.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "maps.npy"), 0)


def test_workers_leave_torchs_thread_count_as_it_was():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        maps = thumbnails(array_raster(PIXELS), [layer()], 90)
        with ThreadPoolExecutor(1) as pool:
            assert torch.get_num_threads() == pool.submit(torch.get_num_threads).result() == 2
    finally:
        torch.set_num_threads(before)
    np.testing.assert_allclose(maps, whole([layer()], PIXELS))


def test_thumbnails_are_the_maps_thinned():
    np.testing.assert_allclose(thumbnails(array_raster(PIXELS), [layer()], 20), whole([layer()], PIXELS)[:, ::5, ::5])
