import pickle

import numpy as np
import pytest
from geotiffs import UTM, geotiff
from rasterio import CRS, Affine
from rasterio.control import GroundControlPoint

from glcmnet.io.grids import Grid, grid_mismatch
from glcmnet.io.images import open_image
from glcmnet.io.writers import band_writer

GRID = Grid(**UTM)


@pytest.mark.parametrize(
    ("crs", "change", "cause"),
    [
        ("EPSG:32633", Affine.translation(1e-4, 0), None),
        ("+proj=utm +zone=33 +datum=WGS84", Affine.identity(), None),
        (None, Affine.identity(), None),
        ("EPSG:32634", Affine.identity(), "CRS is EPSG:32634"),
        ("EPSG:32633", Affine.translation(0.5, 0), "origin"),
        ("EPSG:32633", Affine.scale(1.001), "pixel size"),
        ("EPSG:32633", Affine.scale(1, -1), "pixel size"),
        ("EPSG:32633", Affine.rotation(0.1), "rotated"),
    ],
)
def test_a_mismatch_names_its_cause(crs, change, cause):
    found = grid_mismatch(GRID, Grid(crs and CRS.from_string(crs), GRID.transform @ change), (500, 500))
    assert cause in found if cause else found is None
    assert grid_mismatch(GRID, None, (500, 500)) is None


@pytest.mark.parametrize(("code", "area"), [(32633, 100), (2263, 100 * 0.3048**2), (4326, None), (3857, None)])
def test_ground_area_is_given_only_where_it_is_known(code, area):
    assert Grid(CRS.from_epsg(code), GRID.transform).pixel_area_m2 == (area and pytest.approx(area, rel=1e-4))


def test_control_points_are_kept_scaled_and_pickled(tmp_path):
    points = [GroundControlPoint(y, x, 15 + x, 36 - y) for y, x in [(0.5, 0.5), (4.5, 0.5), (0.5, 8.5)]]
    path = geotiff(tmp_path / "a.tif", np.ones((9, 9), "u1"), crs="EPSG:4326", transform=None, gcps=points)
    grid = open_image(path).grid
    assert pickle.loads(pickle.dumps([grid, GRID])) == [grid, GRID]
    with band_writer(tmp_path / "b.tif", (1, 3, 3), ["a"], grid.scaled(4)):
        pass
    scaled = open_image(tmp_path / "b.tif").grid
    assert scaled.gcps == ((0.5, 0.5, 15.5, 35.5, 0), (1.5, 0.5, 15.5, 31.5, 0), (0.5, 2.5, 23.5, 35.5, 0))
    assert (scaled.crs, grid_mismatch(grid, grid, (9, 9))) == (grid.crs, None)
    assert "control points" in grid_mismatch(grid, scaled, (9, 9))
