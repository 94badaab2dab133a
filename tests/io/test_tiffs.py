import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
import tifffile
from geotiffs import UTM, geotiff
from PIL import Image
from rasterio.enums import ColorInterp

from glcmnet.console import UserError
from glcmnet.io.images import open_image

CUBE = np.random.default_rng(0).integers(1, 65536, (40, 48, 70), dtype=np.uint16)
BYTES = (CUBE % 255 + 1).astype(np.uint8)
GREY = {"photometric": "minisblack"}
GREEN = np.outer([0, 1, 0], np.arange(256) * 257).astype(np.uint16)
MIXED = np.random.default_rng(1).integers(0, 256, (3, 256), dtype=np.uint16) * 257


def first(pixels):
    return pixels.transpose(2, 0, 1)


def page_by_page(path, pixels, **options):
    for page in first(pixels):
        tifffile.imwrite(path, page, append=True, **options)


def pillow_pages(path, pixels, **options):
    page, *others = map(Image.fromarray, first(pixels))
    page.save(path, save_all=True, append_images=others, **options)


def with_thumbnail(path, pixels):
    with tifffile.TiffWriter(path) as file:
        file.write(pixels[::4, ::4], subfiletype=1)
        file.write(pixels)


def array(arrange=np.asarray, axes=None, **options):
    options |= {"metadata": {"axes": axes}} if axes else {}
    return lambda path, pixels: tifffile.imwrite(path, arrange(pixels), **options)


WRITERS = {
    "samples, LZW": (5, array(planarconfig="contig", compression="lzw", predictor=True, rowsperstrip=7, **GREY)),
    "planes, tiled": (5, array(first, planarconfig="separate", tile=(16, 32), compression="zlib", **GREY)),
    "bands first": (5, array(first)),
    "bands last": (5, array()),
    "bands last, compressed, bare": (2, array(compression="zlib", metadata=None)),
    "bands last, as ImageJ": (3, array(imagej=True)),
    "bands last, as OME": (5, array(ome=True)),
    "three grey pages": (3, array(first, **GREY)),
    "more bands than rows": (70, array(first, "CYX")),
    "more bands than rows, unnamed": (70, array(first)),
    "many bands last": (70, array(axes="YXC")),
    "columns first": (5, array(np.transpose, "CXY")),
    "bands in the middle": (5, array(lambda pixels: pixels.transpose(0, 2, 1), "YCX")),
    "axes of length one": (5, array(lambda pixels: first(pixels)[None, :, None], "TCZYX")),
    "volume tiles": (5, array(first, volumetric=True, tile=(2, 16, 16), **GREY)),
    "big-endian": (1, array(byteorder=">")),
    "white is zero": (1, array(lambda pixels: ~pixels[..., 0], photometric="miniswhite")),
    "ImageJ channels": (3, array(first, "CYX", imagej=True)),
    "ImageJ past 4 GB, with one page listed": (6, array(first, "ZYX", imagej=True, truncate=True)),
    "OME": (70, array(first, "CYX", ome=True, compression="zlib")),
    "appended": (4, page_by_page),
    "appended, bare": (2, lambda *given: page_by_page(*given, metadata=None, compression="zlib")),
    "thumbnail first": (3, with_thumbnail),
    "Pillow pages": (70, pillow_pages),
    "Pillow pages, LZW": (3, lambda *given: pillow_pages(*given, compression="tiff_lzw")),
    "GDAL pixels": (70, geotiff),
    "GDAL bands": (4, lambda *given: geotiff(*given, interleave="band", tiled=True, blockxsize=16, blockysize=16)),
    "GDAL overviews": (1, lambda *given: geotiff(*given, lambda file: file.build_overviews([2, 4]), compress="zstd")),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_axes_come_from_the_file_and_windows_equal_the_whole(tmp_path, writer):
    count, write = WRITERS[writer]
    write(path := tmp_path / "a.tif", CUBE[..., :count])
    raster = open_image(path)
    assert (raster.shape, raster.dtype, raster.skipped) == ((40, 48, count), np.uint16, [])
    np.testing.assert_array_equal(raster.read()[0], CUBE[..., :count])
    chosen, corners = open_image(path, [count - 1, 0]), np.sort(np.random.default_rng(0).integers(0, 50, (12, 2, 2)))
    windows = [(slice(*rows), slice(*columns)) for rows, columns in corners.tolist()]
    with ThreadPoolExecutor(3) as pool:
        for window, (pixels, _) in zip(windows, pool.map(lambda window: chosen.read(*window), windows), strict=True):
            np.testing.assert_array_equal(pixels, CUBE[window][..., [count - 1, 0]])


@pytest.mark.parametrize("shape", [(70, 40, 24), (30, 30, 50)])
def test_a_cube_with_two_readings_is_refused(tmp_path, shape):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros(shape, np.uint8))
    with pytest.raises(UserError, match=f"{shape[0]} bands .* or {shape[2]} bands.*CYX"):
        open_image(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("shape", "write"),
    [
        ((5, 2), array(axes="TCYX", imagej=True)),
        ((2, 5), array(axes="ZCYX", ome=True)),
        ((5, 2), array()),
        ((5, 3), array(photometric="rgb", planarconfig="separate")),
    ],
)
def test_a_hyperstack_is_refused_unless_planes_are_chosen(tmp_path, shape, write):
    write(path := tmp_path / "movie.tif", first(CUBE)[: np.prod(shape)].reshape(*shape, 40, 48))
    with pytest.raises(UserError, match=r"movie.tif is a hyperstack.*--bands"):
        open_image(path)
    np.testing.assert_array_equal(open_image(path, [7, 2]).read()[0], CUBE[..., [7, 2]])


def test_pages_that_are_no_bands_are_named(tmp_path):
    page, *others = (Image.fromarray(BYTES[..., start : start + 3]) for start in range(3))
    page.save(tmp_path / "colour.tif", save_all=True, append_images=others)
    grey = page.convert("L")
    grey.save(tmp_path / "mixed.tif", save_all=True, append_images=[page, grey.crop((0, 0, 9, 30))])
    with tifffile.TiffWriter(tmp_path / "wells.tif", ome=True) as file:
        for band in range(3):
            file.write(BYTES[..., band])
    for name, wanted in {"colour": page, "mixed": grey, "wells": BYTES[..., 0]}.items():
        raster = open_image(tmp_path / f"{name}.tif")
        np.testing.assert_array_equal(raster.read()[0], np.atleast_3d(wanted))
        assert "pages 2-3 are not used" in raster.skipped[0]


ALPHA_WRITERS = [tifffile.imwrite, geotiff, lambda path, pixels: Image.fromarray(pixels).save(path)]


@pytest.mark.parametrize("write", ALPHA_WRITERS)
@pytest.mark.parametrize("collar", [0, 38])
def test_near_infrared_is_not_alpha(tmp_path, write, collar):
    pixels = BYTES[..., :4].copy()
    pixels[:collar] = 0
    write(tmp_path / "a.tif", pixels)
    raster = open_image(tmp_path / "a.tif")
    assert (raster.flags_last_band_as_alpha, raster.dropped_alpha, raster.is_colour) == (True, False, False)
    np.testing.assert_equal(raster.read(), (pixels, None))


@pytest.mark.parametrize("write", ALPHA_WRITERS)
@pytest.mark.parametrize("fade", [2, 30])
def test_true_alpha_is_dropped_and_marks_no_data_in_a_geotiff(tmp_path, write, fade):
    alpha = np.uint8(np.clip((np.indices((40, 48))[0] - 8) / fade, 0, 1) * 255)
    write(tmp_path / "a.tif", np.dstack([BYTES[..., :3], alpha]))
    raster = open_image(tmp_path / "a.tif")
    assert (raster.flags_last_band_as_alpha, raster.dropped_alpha, raster.is_colour) == (False, True, True)
    np.testing.assert_equal(raster.read(), (BYTES[..., :3], alpha == 0 if write is geotiff else None))


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "colormap": GREEN},
        {"imagej": True, "colormap": MIXED},
        {"description": "ImageJ=1.54f\n", "metadata": None, "photometric": "miniswhite"},
        {"photometric": "palette", "colormap": GREEN},
    ],
)
@pytest.mark.parametrize("count", [1, 2])
def test_a_look_up_table_only_colours_the_screen(tmp_path, options, count):
    tifffile.imwrite(tmp_path / "a.tif", first(BYTES)[:count], **options)
    np.testing.assert_array_equal(open_image(tmp_path / "a.tif").read()[0], BYTES[..., :count])


def test_a_palette_gives_its_colours(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", BYTES[..., 0], photometric="palette", colormap=MIXED)
    np.testing.assert_array_equal(open_image(tmp_path / "a.tif").read()[0], (MIXED.T >> 8)[BYTES[..., 0]])


def test_depth_names_and_colours_are_the_files(tmp_path):
    def describe(file):
        file.descriptions = "nir", "B2", "B3", None
        file.colorinterp = [ColorInterp[name] for name in ("gray", "blue", "green", "red")]

    raster = open_image(geotiff(tmp_path / "a.tif", CUBE[..., :4] >> 4, describe, nbits=12), [3, 2, 1])
    assert (raster.bits, raster.is_colour, raster.band_names) == (12, True, ["red", "B3", "B2"])
    np.testing.assert_array_equal(raster.read()[0], CUBE[..., [3, 2, 1]] >> 4)
    assert not open_image(geotiff(tmp_path / "b.tif", CUBE[..., :3])).is_colour
    metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite(tmp_path / "c.tif", first(CUBE)[:2], ome=True, metadata=metadata)
    assert open_image(tmp_path / "c.tif").band_names == ["DAPI", "GFP"]


@pytest.mark.parametrize("options", [{"photometric": "ycbcr"}, {"interleave": "band"}])
def test_jpeg_in_a_geotiff_is_rgb(tmp_path, options):
    pixels = np.broadcast_to(np.uint8([200, 90, 30]), (40, 48, 3))
    raster = open_image(geotiff(tmp_path / "a.tif", pixels, compress="jpeg", blockysize=16, **options))
    assert abs(raster.read(slice(10, 39))[0].astype(int) - pixels[10:39]).max() < 3


def test_lerc_keeps_its_missing_pixels(tmp_path):
    pixels = np.where(BYTES[..., :2] > 9, CUBE[..., :2], np.nan).astype(np.float32)
    raster = open_image(geotiff(tmp_path / "a.tif", pixels, compress="lerc", interleave="band"), [1])
    np.testing.assert_equal(raster.read(slice(3, 30)), (pixels[3:30, :, 1:], np.isnan(pixels[3:30, :, 1])))


def test_complex_values_are_refused(tmp_path):
    with pytest.raises(UserError, match="amplitude"):
        open_image(geotiff(tmp_path / "a.tif", CUBE[..., 0].astype(np.complex64)))


@pytest.mark.parametrize(
    ("dtype", "nodata", "text", "one_band_counts"),
    [
        ("u1", 0, "0", False),
        ("u2", 0, "0.0", False),
        ("i2", -9999, "-9999", True),
        ("f4", -9999.9, "-9999.9", True),
        ("f4", np.nan, "nan", True),
        ("f4", np.finfo("f4").min, "-3.40282e+38", True),
    ],
)
def test_declared_no_data_is_missing(tmp_path, dtype, nodata, text, one_band_counts):
    pixels, wanted = BYTES[..., :2].astype(dtype), np.zeros((40, 48), bool)
    pixels[:5], pixels[9, 9, 1], wanted[:5], wanted[9, 9] = nodata, nodata, True, one_band_counts
    geotiff(tmp_path / "a.tif", pixels, nodata=nodata)
    tifffile.imwrite(tmp_path / "b.tif", first(pixels), extratags=[(42113, "s", 0, text, True)])
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(open_image(path).read()[1], wanted)


@pytest.mark.parametrize("inside", [True, False])
def test_a_mask_band_marks_what_is_missing(tmp_path, monkeypatch, inside):
    monkeypatch.setenv("GDAL_TIFF_INTERNAL_MASK", str(inside))
    valid = BYTES[..., 9] > 50
    raster = open_image(geotiff(tmp_path / "a.tif", BYTES[..., 0], lambda file: file.write_mask(valid)))
    assert (raster.shape, raster.skipped, len(list(tmp_path.iterdir()))) == ((40, 48, 1), [], 2 - inside)
    np.testing.assert_array_equal(raster.read(slice(7, 30))[1], ~valid[7:30])


def test_sidecars_give_the_grid_and_no_data(tmp_path):
    Image.fromarray(BYTES[..., 0]).save(path := tmp_path / "a.tif")
    assert open_image(path).grid is None
    (tmp_path / "a.tfw").write_text("10\n0\n0\n-10\n500005\n3999995\n")
    band = '<PAMRasterBand band="1"><NoDataValue>7</NoDataValue></PAMRasterBand>'
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset><SRS>EPSG:32633</SRS>{band}</PAMDataset>")
    raster = open_image(path)
    assert (raster.grid.crs, raster.grid.transform) == (UTM["crs"], UTM["transform"])
    np.testing.assert_array_equal(raster.read()[1], BYTES[..., 0] == 7)


def test_a_reference_to_another_file_is_not_followed(tmp_path):
    other = geotiff(tmp_path / "other.tif", BYTES[..., 0])
    (tmp_path / "a.tif").write_text(
        '<VRTDataset rasterXSize="48" rasterYSize="40"><VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
        f"<SourceFilename>{other}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )
    with pytest.raises(UserError, match="unreadable"):
        open_image(tmp_path / "a.tif")


@pytest.mark.parametrize("layout", [{"tiled": True}, {"blockysize": 8}])
def test_a_window_of_a_huge_scene_needs_little_memory(tmp_path, layout):
    options = {"dtype": "uint8", "nodata": 0, "compress": "deflate", "sparse_ok": True, **UTM, **layout}
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 40000, 40000, 1, **options) as file:
        file.write(BYTES[..., 0], 1, window=((30000, 30040), (20000, 20048)))
    tracemalloc.start()
    pixels, missing = open_image(tmp_path / "a.tif").read(slice(29700, 30040), slice(20000, 20048))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(pixels[300:], BYTES[..., :1])
    assert (missing.sum(), peak < 20e6) == (300 * 48, True)
