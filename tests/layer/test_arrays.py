"""NumPy in, NumPy out."""

import numpy as np
import pytest
import skimage.data
import torch
from skimage.feature import graycomatrix

from glcmnet import glcm_features, glcm_matrix, quantize

COLOUR = skimage.data.astronaut()[100:120, 200:230]
GREY = COLOUR[..., 0]


@pytest.mark.parametrize("function", [glcm_features, glcm_matrix, quantize])
@pytest.mark.parametrize("picture", [GREY, COLOUR, COLOUR[..., :1]])
def test_an_array_is_one_hard_picture_unless_asked_otherwise(function, picture):
    batch = torch.from_numpy(np.atleast_3d(picture)).permute(2, 0, 1)[None]
    assert type(function(picture)) is np.ndarray
    np.testing.assert_array_equal(function(picture), function(batch, mode="hard")[0].numpy(), strict=True)
    np.testing.assert_array_equal(function(picture, mode="soft"), function(batch)[0].numpy(), strict=True)


def test_the_matrix_is_that_of_scikit_image():
    wanted = graycomatrix(GREY, [1], [0], 256, symmetric=True, normed=True)[..., 0, 0]
    np.testing.assert_allclose(glcm_matrix(GREY, levels=256)[0, 0], wanted, rtol=1e-6)


@pytest.mark.filterwarnings("error")
def test_how_an_array_is_stored_does_not_matter():
    deep = GREY.astype(np.uint16) * 257
    frozen = np.frombuffer(deep.tobytes(), np.uint16).reshape(deep.shape)
    packed = np.zeros(deep.shape, [("flag", "u1"), ("value", "u2")])
    packed["value"] = deep
    for stored in (frozen, deep.astype(">u2"), deep[::-1].copy()[::-1], np.asfortranarray(deep), packed["value"]):
        np.testing.assert_array_equal(glcm_features(stored), glcm_features(deep))
    for dtype in (np.float16, np.longdouble):
        np.testing.assert_array_equal(quantize((GREY / 255).astype(dtype), levels=4), GREY[None] // 64)


def test_booleans_are_black_and_white():
    bright = GREY.mean() < GREY
    np.testing.assert_array_equal(quantize(bright)[0], 31 * bright)
    np.testing.assert_array_equal(quantize(bright, levels=2, value_range=(0, 1))[0], bright)


def test_what_a_masked_array_hides_is_left_out():
    hidden, valid = np.zeros(COLOUR.shape, bool), GREY % 5 > 0
    hidden[3:9, 4, 1] = True
    wanted = np.where(valid & ~hidden.any(-1), quantize(COLOUR), -1)
    np.testing.assert_array_equal(quantize(np.ma.array(COLOUR, mask=hidden), valid), wanted)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((9, 9, 9)),), "volume=True"),
        ((np.zeros((9, 9, 4)),), "alpha"),
        ((np.zeros(9),), r"\(H, W\)"),
        ((np.zeros((9, 9), complex),), "real numbers"),
        (([[0, 1]],), "np.asarray"),
        ((GREY, GREY), "mask > 0"),
    ],
)
def test_bad_arrays_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        glcm_features(*arguments)


def test_twelve_bits_in_sixteen_are_told_their_range():
    with pytest.warns(UserWarning, match=r"value_range=\(0, 4095\)"):
        glcm_features(skimage.data.camera()[::16, ::16].astype(np.uint16) * 16)
