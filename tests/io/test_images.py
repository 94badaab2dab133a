import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from glcmnet.console import UserError
from glcmnet.io.images import array_raster, open_image

RGB = np.random.default_rng(0).integers(0, 256, (40, 48, 3), dtype=np.uint8)
DEEP = np.random.default_rng(0).integers(0, 65536, (40, 48, 4), dtype=np.uint16)


def read(path, bands=None):
    raster = open_image(path, bands)
    pixels, _ = raster.read()
    assert (pixels.shape, pixels.dtype) == (raster.shape, raster.dtype)
    return pixels


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif", "webp", "PNG"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L", "1"])
def test_formats_and_modes(tmp_path, suffix, mode):
    image = Image.fromarray(RGB).convert(mode)
    image.save(path := tmp_path / f"a.{suffix}", lossless=True)
    np.testing.assert_array_equal(np.broadcast_to(read(path), RGB.shape), image.convert("RGB"))
    assert open_image(path).is_colour == (read(path).shape[2] == 3)


@pytest.mark.parametrize(("suffix", "mode"), [("jpg", "CMYK"), ("tif", "CMYK"), ("tif", "YCbCr")])
def test_inks_and_chroma_become_rgb(tmp_path, suffix, mode):
    options = {"quality": 100} if suffix == "jpg" else {}
    Image.fromarray(RGB).convert(mode).save(path := tmp_path / f"a.{suffix}", **options)
    assert abs(read(path).astype(int) - RGB).max() <= 3


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_16_bit_png_keeps_its_depth_and_drops_alpha(tmp_path, channels):
    (path := tmp_path / "a.png").write_bytes(imagecodecs.png_encode(DEEP[..., :channels].copy()))
    np.testing.assert_array_equal(read(path), DEEP[..., : 1 if channels < 3 else 3])
    assert open_image(path).dropped_alpha == ("alpha band" in str(open_image(path).skipped)) == (channels % 2 == 0)


def test_bands_can_be_chosen_and_the_others_are_named(tmp_path):
    Image.fromarray(np.dstack([RGB, RGB[..., 0]])).save(path := tmp_path / "a.png")
    np.testing.assert_array_equal(read(path, [3, 1]), RGB[..., :2])
    assert open_image(path, [3, 1]).skipped == [f"part of {path}: bands 0, 2 are not among the chosen bands"]
    assert not open_image(path, [2, 1, 0]).is_colour
    with pytest.raises(UserError, match="has 4 bands"):
        open_image(path, [4])


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_further_frames_are_named(tmp_path, suffix):
    first, *others = (Image.fromarray(RGB[..., band]) for band in range(3))
    first.save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=others, lossless=True)
    np.testing.assert_array_equal(read(path)[..., 0], RGB[..., 0])
    assert "frames 2-3 are not used" in open_image(path).skipped[0]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_images_are_read_upright(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RGB).save(path := tmp_path / f"a.{suffix}", exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    if suffix == "png":
        tifffile.imwrite(tmp_path / "a.tif", RGB, extratags=[(274, "H", 1, orientation)])
    for file in tmp_path.iterdir():
        np.testing.assert_array_equal(read(file), upright)
        np.testing.assert_array_equal(open_image(file).read(slice(3, 17), slice(20, 99))[0], upright[3:17, 20:])


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def test_a_pngs_orientation_may_follow_its_pixels(tmp_path):
    exif, data = Image.Exif(), imagecodecs.png_encode(RGB)
    exif[0x0112] = 3
    (tmp_path / "a.png").write_bytes(data[:-12] + chunk(b"eXIf", exif.tobytes()[6:]) + data[-12:])
    np.testing.assert_array_equal(read(tmp_path / "a.png"), RGB[::-1, ::-1])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("kept", [0, 10, 900])
def test_a_file_cut_short_is_named(tmp_path, suffix, kept):
    Image.fromarray(RGB).save(path := tmp_path / f"a.{suffix}")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match=f"a.{suffix} is unreadable"):
        read(path)


@pytest.mark.parametrize("side", [40_000, 1_000_000])
def test_the_pixel_limit_is_checked_before_decoding(tmp_path, side):
    data = imagecodecs.png_encode(RGB)
    (tmp_path / "a.png").write_bytes(
        data[:8] + chunk(b"IHDR", struct.pack(">II", side, side) + data[24:29]) + data[33:]
    )
    with pytest.raises(UserError, match="past the limit"):
        open_image(tmp_path / "a.png")


def test_arrays_and_masked_arrays():
    assert array_raster(RGB[..., 0]).shape == (40, 48, 1)
    assert array_raster(RGB).read()[1] is None
    pixels, missing = array_raster(np.ma.masked_less(RGB, 9), [2, 0]).read(slice(5, None, 2))
    np.testing.assert_array_equal(pixels, RGB[5::2, :, [2, 0]])
    np.testing.assert_array_equal(missing, (pixels < 9).any(-1))
    with pytest.raises(UserError, match=r"\(H, W\) or \(H, W, C\)"):
        array_raster(RGB[None])
