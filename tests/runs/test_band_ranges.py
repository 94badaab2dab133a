"""A stack of bands in different units."""

import numpy as np
import pytest
import rasterio
import toys
from toys import glcmnet

from glcmnet import glcm_features, load_run, train

PICTURE, MASK = toys.blob(0, 64, 80)
RADAR = PICTURE[..., 0] / np.float32(10) - 25
HEIGHTS = np.random.default_rng(0).uniform(300, 2000, MASK.shape).astype(np.float32)
STACK = np.stack([RADAR, HEIGHTS])


def read(path):
    with rasterio.open(path) as file:
        return dict(zip(file.descriptions, file.read(), strict=True))


def test_each_band_gets_the_maps_that_it_has_alone_under_its_own_number(here, capsys, fails):
    toys.geotiff("stack.tif", np.stack([HEIGHTS, HEIGHTS, RADAR]))
    words = "maps", "stack.tif", "--bands", 2, 0, "--features", "contrast", "--value_range"
    assert glcmnet(*words, "auto", "--out", "auto.tif") == 0
    printed = capsys.readouterr().err.partition("--value_range ")[2].partition(",")[0].split()
    maps, ends = read("auto.tif"), np.reshape([float(end) for end in printed], (2, 2))
    for name, band, own in [("c2/contrast", RADAR, ends[0]), ("c0/contrast", HEIGHTS, ends[1])]:
        np.testing.assert_allclose(own, np.percentile(band, [1, 99]), rtol=0.05)
        wanted = glcm_features(band, value_range=own, features=["contrast"])[0]
        assert np.isclose(maps[name], wanted).mean() > 0.95  # a value on the edge of a bin may round either way
    assert glcmnet(*words, *printed, "--out", "again.tif") == 0
    np.testing.assert_equal(read("again.tif"), maps)
    assert "a pair for each band" in fails(*words, 0, 1, 0, 1, 0, 1, "--out", "wrong.tif")
    assert "low < high" in fails(*words, 0, 1, 2, "--out", "wrong.tif")


@pytest.mark.parametrize(
    "settings", [toys.TINY | {"train.epochs": 1}, {"model.architecture": "forest", "glcm.window": 7}]
)
def test_a_run_does_not_depend_on_the_units_of_a_band(here, settings):
    runs = []
    for name, stack in [("metres", STACK), ("feet", STACK * np.float32([1, 4])[:, None, None])]:
        places = {"images": toys.geotiff(f"{name}.tif", stack), "masks": toys.geotiff("mask.tif", MASK)}
        train(settings, data=places | {"value_range": "auto", "val_fraction": 0, "test_fraction": 0}, out=name)
        assert glcmnet("predict", name, f"{name}.tif", "--out", "out") == 0
        runs.append(load_run(name).probabilities(f"{name}.tif"))
    np.testing.assert_allclose(*runs, atol=1e-5)
    assert runs[0].std((1, 2)).min() > 1e-4
