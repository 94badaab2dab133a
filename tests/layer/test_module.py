import math

import numpy as np
import oracles
import pytest
import skimage.data
import torch
from skimage.feature import graycomatrix

from glcmnet import FEATURES, GLCM, GLCMLoss, glcm_features, glcm_matrix, polar_offsets, quantize
from glcmnet.kernels import portable
from glcmnet.layer import matrices

CAMERA = torch.from_numpy(skimage.data.camera())[None, None]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["contrst"]}, "Did you mean 'contrast'"),
        ({"level": 8}, "Did you mean 'levels'"),
        ({"features": ["mine"]}, "register_feature"),
        ({"features": {"contrast", "asm"}}, "pass a list"),
        ({"features": ["maximal_correlation"]}, "window=None"),
        ({"merge_offsets": True}, "window=None"),
        ({"symmetric": "false"}, "True or False"),
        ({"value_range": "01"}, "low < high"),
        ({"offsets": [(0, 0, 1)]}, "rows, columns"),
        ({"features": []}, "at least one"),
        ({"offsets": [(0, 0)]}, "planes='cross'"),
        ({"offsets": [(0, 7)]}, "larger window"),
        ({"offsets": (0, 1)}, "list of whole"),
        ({"window": 8}, "odd"),
        ({"window": 10**9 + 1}, "3 to 63"),
        ({"levels": 257}, "2 to 256"),
        ({"softness": 0}, "mode='hard'"),
        ({"stride": 0}, "stride"),
        ({"value_range": (1, 1)}, "low < high"),
        ({"planes": "learned"}, "in_channels"),
        ({"in_channels": 4}, "planes='each'"),
        ({"learn_bins": True, "mode": "hard"}, "straight_through"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        GLCM(**options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.rand(1, 8, 8, 3),), "channels first"),
        ((torch.rand(1, 1, 8, 8, 8),), "GLCM3d"),
        ((torch.rand(1, 1, 8, 8, dtype=torch.complex64),), "complex"),
        ((torch.rand(8, 8),), r"\(N, C, H, W\)"),
        ((np.zeros((1, 1, 8, 8)),), "tensor"),
        ((torch.ones(1, 1, 8, 8, dtype=torch.int32),), "value_range"),
        ((torch.rand(1, 3, 8, 8) * 255,), "divide by 255"),
        ((torch.tensor([[[[torch.nan, -2.0]]]]),), "before normalisation"),
        ((torch.rand(1, 1, 8, 8), torch.ones(1, 1, 8, 8)), "boolean"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        GLCM()(*arguments)


def test_masked_pixels_may_hold_anything():
    image, mask = torch.rand(1, 3, 9, 9), torch.rand(1, 1, 9, 9) < 0.7
    assert torch.equal(GLCM()(image.where(mask, -9999), mask), GLCM()(image.where(mask, torch.nan)))


def test_polar_offsets_are_those_of_scikit_image():
    image = np.random.default_rng(0).integers(0, 4, (12, 12), dtype=np.uint8)
    distances, angles = [1, 3, 5], np.arange(8) * math.pi / 4 + [0, 0, 0, 0, 0, 0, 0, 0.1]
    wanted = graycomatrix(image, distances, angles, 4, normed=True).reshape(4, 4, -1).transpose(2, 0, 1)
    options = {"levels": 4, "value_range": (0, 3), "mode": "hard", "symmetric": False}
    got = glcm_matrix(torch.from_numpy(image)[None, None], offsets=polar_offsets(distances, angles), **options)
    np.testing.assert_allclose(got[0, 0], wanted, rtol=1e-6)
    with pytest.warns(UserWarning, match="duplicate"):
        polar_offsets([1, 2], [math.pi / 4])


def test_degrees_are_refused():
    with pytest.raises(ValueError, match=r"np\.radians"):
        polar_offsets([1], [0, 45, 90, 135])
    assert polar_offsets(1, [np.float32(2 * math.pi), -math.pi]) == [(0, 1), (0, -1)]


def test_vmap_of_a_large_picture_is_still_checked():
    images, layer = torch.rand(2, 1, 1, 600, 600), GLCM(mode="hard", features=["contrast"])
    assert torch.equal(torch.func.vmap(layer)(images)[:, 0], layer(images[:, 0]))
    with pytest.raises(ValueError, match="divide by 255"):
        torch.func.vmap(layer)(images * 255)


def test_channels_run_plane_then_offset_then_feature():
    image, offsets = torch.rand(2, 2, 8, 8), [(0, 1), (1, -1)]
    layer = GLCM(planes="each", in_channels=2, offsets=offsets, features=["ASM", "Contrast"])
    assert layer.out_channels == 8
    assert layer.channel_names[5] == "c1/(0,1)/contrast"
    single = [
        glcm_features(image[:, [c]], offsets=[o], features=[f])
        for c in (0, 1)
        for o in offsets
        for f in ("asm", "contrast")
    ]
    torch.testing.assert_close(layer(image), torch.cat(single, dim=1))
    averaged = GLCM(planes="each", offsets=offsets, features=["asm", "contrast"], average_offsets=True)
    torch.testing.assert_close(averaged(image), layer(image).reshape(2, 2, 2, 2, 8, 8).mean(2).flatten(1, 2))


@pytest.mark.parametrize("mode", ["hard", "soft"])
@pytest.mark.parametrize("symmetric", [True, False])
def test_whole_image_matrices_and_features(mode, symmetric):
    image, mask = CAMERA[..., 100:120, 200:230], torch.rand(1, 1, 20, 30) < 0.9
    options = {"levels": 16, "offsets": [(9, -2)], "mode": mode, "symmetric": symmetric}
    oracle = oracles.soft_matrix if mode == "soft" else oracles.hard_matrix
    wanted = oracle(quantize(image, mask, window=None, **options)[0, 0].numpy(), 16, (9, -2), symmetric)
    np.testing.assert_allclose(glcm_matrix(image, mask, **options)[0, 0, 0], wanted, atol=1e-7)
    features = glcm_features(image, mask, window=None, features=FEATURES, **options)
    assert features.shape == (1, 26, 1, 1)
    expected = [oracles.feature(wanted, name, float(mode == "soft")) for name in FEATURES]
    np.testing.assert_allclose(features.flatten(), expected, rtol=1e-4, atol=1e-5)


def test_whole_image_gradients():
    image = torch.rand(1, 1, 6, 6, dtype=torch.float64, requires_grad=True)
    layer = GLCM(window=None, levels=4, features=FEATURES)
    assert torch.autograd.gradcheck(layer, image)
    wanted, got = (torch.autograd.grad(layer(x).sum(), image)[0] for x in (image, image.float()))
    torch.testing.assert_close(got, wanted, rtol=1e-3, atol=1e-3)


def test_soft_maps_approach_the_hard_ones():
    image = CAMERA[..., 100:140, 200:240]
    torch.testing.assert_close(GLCM(softness=1e-4)(image), GLCM(mode="hard")(image), atol=2e-4, rtol=0)


def test_straight_through_has_hard_values_and_soft_gradients():
    image = torch.rand(1, 3, 12, 12, requires_grad=True)
    layer = GLCM(mode="straight_through", learn_bins=True)
    layer.quantizer.log_widths.data.normal_()
    maps = layer(image)
    layer.mode = "hard"
    assert torch.equal(maps, layer(image))
    assert not layer(image).requires_grad
    layer.mode = "soft"
    assert torch.equal(*(torch.autograd.grad(result.sum(), image)[0] for result in (maps, layer(image))))


@pytest.mark.parametrize("stride", [1, 3])
def test_large_images_equal_their_tiles(stride):
    image = torch.randint(0, 256, (2, 1, 600, 1100), dtype=torch.uint8)
    mask = image > 5
    whole = GLCM(mode="hard", stride=stride)(image, mask)
    piece = ..., slice(480 - 3, 570 + 3), slice(990 - 3, None)
    tile = GLCM(mode="hard")(image[piece], mask[piece])[..., 3:-3:stride, 3::stride]
    torch.testing.assert_close(
        whole[..., 480 // stride : 570 // stride, 990 // stride :], tile, rtol=0, atol=1e-5 * (stride > 1)
    )


@pytest.mark.parametrize("window", [7, 15, 35])
def test_hard_maps_in_plain_torch_do_not_depend_on_its_chunks(window, monkeypatch):
    image = torch.rand(2, 1, 19, 23)
    options = {"mode": "hard", "levels": 4, "window": window, "stride": 2, "features": FEATURES[:-2]}
    monkeypatch.setattr(portable, "_CHUNK", 160 * window**2)
    wanted = GLCM(**options, backend="torch")(image.double())
    torch.testing.assert_close(GLCM(**options)(image), wanted.float(), rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(GLCM(**options, backend="torch")(image), wanted.float(), rtol=1e-4, atol=1e-5)


def test_back_ends_agree_on_gradients_across_tiles_and_chunks():
    image = torch.rand(2, 1, 270, 140, dtype=torch.float64, requires_grad=True)
    upstream = torch.randn(2, 12, 270, 140, dtype=torch.float64)
    layers = (GLCM(window=3, offsets=[(0, 1), (-1, 1)], backend=backend) for backend in ("numba", "torch"))
    torch.testing.assert_close(
        *(torch.autograd.grad(layer(image), image, upstream)[0] for layer in layers), rtol=1e-5, atol=1e-5
    )


def test_a_map_value_depends_only_on_its_window():
    image = (0.1 + 0.8 * torch.rand(1, 1, 40, 40)).requires_grad_()  # the outer half bins pass no gradient
    GLCM(features=FEATURES)(image)[..., 20, 20].sum().backward()
    assert image.grad[..., 17:24, 17:24].all()
    assert image.grad.count_nonzero() == 49


def test_training_moves_the_mix_the_edges_and_an_earlier_convolution():
    layer = GLCM(planes="learned", in_channels=3, learn_bins=True, levels=8, features=["contrast"])
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 3, 3), torch.nn.Sigmoid(), layer)
    before = [value.detach().clone() for value in model.parameters()]
    optimizer, image, losses = torch.optim.Adam(model.parameters(), 0.02), torch.rand(2, 3, 16, 16), []
    for _ in range(40):
        optimizer.zero_grad()
        losses.append((model(image).mean() - 1) ** 2)
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] / 10
    assert all((new - old).abs().max() > 0.01 for new, old in zip(model.parameters(), before, strict=True))


def test_loss_is_the_scaled_mean_absolute_difference():
    prediction, target = torch.rand(2, 1, 9, 9), torch.rand(2, 1, 9, 9)
    options = {"levels": 16, "features": ["contrast", "entropy"], "offsets": [(0, 1), (1, 0)]}
    gap = (glcm_features(prediction, **options) - glcm_features(target, **options)).abs()
    wanted = (gap / torch.tensor([4, math.log(16)] * 2)[:, None, None]).mean()
    torch.testing.assert_close(GLCMLoss(**options)(prediction, target), wanted)
    for refused in ({"mode": "hard"}, {"learn_bins": True}):
        with pytest.raises(ValueError, match="loss"):
            GLCMLoss(**refused)


def test_a_matrix_of_many_bands_equals_scikit_image():
    images = torch.randint(0, 16, (2, 1, 500, 301), dtype=torch.uint8)
    got = glcm_matrix(images, levels=16, value_range=(0, 15), offsets=[(1, -1)], mode="hard", symmetric=False)
    for image, matrix in zip(images.numpy(), got, strict=True):
        wanted = graycomatrix(image[0], [1], [3 * np.pi / 4], 16, normed=True)
        np.testing.assert_allclose(matrix[0, 0], wanted[..., 0, 0], rtol=1e-6)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("symmetric", [True, False])
def test_the_matrix_kernel_equals_scikit_image_on_any_number_of_threads(threads, symmetric):
    before, picture = torch.get_num_threads(), skimage.data.camera()[:, :509]
    torch.set_num_threads(threads)
    try:
        for levels in (256, 64):
            got = glcm_matrix(picture, levels=levels, offsets=[(-2, 3)], symmetric=symmetric)[0, 0]
            wanted = oracles.hard_matrix(picture.astype(int) * levels // 256, levels, (-2, 3), symmetric)
            np.testing.assert_allclose(got, wanted, rtol=1e-6)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("mode", ["hard", "soft"])
@pytest.mark.parametrize("offsets", [[(0, 1), (-1, 2), (30, 0)], [(1, 0, -1), (-1, 1, 0)], [(0, 0), (1, -1)]])
@pytest.mark.parametrize("merge", [False, True])
def test_matrices_do_not_depend_on_slabs_or_back_end(mode, offsets, merge, monkeypatch):
    images = torch.rand(2, 3, 21, *[5] * (len(offsets[0]) - 1))
    mask = images[:, :1] < 0.9
    mask[:, :, 8:] = len(offsets[0]) == 2
    options = {"levels": 9, "offsets": offsets, "planes": "cross", "mode": mode, "merge_offsets": merge}
    wanted = glcm_matrix(images, mask, backend="torch", **options)
    monkeypatch.setattr(matrices, "_SLAB", 1)
    torch.testing.assert_close(glcm_matrix(images, mask, **options), wanted)


@pytest.mark.parametrize("symmetric", [True, False])
def test_maximal_correlation_of_whole_images(symmetric):
    options = {"window": None, "levels": 16, "features": ["maximal_correlation"], "symmetric": symmetric}
    for picture in (skimage.data.camera()[100:140, 200:240], np.full((4, 4), 9, np.uint8)):
        wanted = oracles.maximal_correlation(oracles.hard_matrix(picture // 16, 16, (0, 1), symmetric))
        assert glcm_features(picture, **options).item() == pytest.approx(wanted, rel=1e-5)
    image = torch.rand(1, 1, 6, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(GLCM(**{**options, "levels": 4}), image)


def test_a_soft_matrix_has_the_right_gradient_across_bands(monkeypatch):
    monkeypatch.setattr(portable, "_BAND", 8)
    image = torch.rand(1, 1, 7, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: glcm_matrix(x, levels=4, offsets=[(1, 1)]), image)


def test_the_loss_lets_a_prediction_overshoot_but_not_a_target():
    target = torch.rand(1, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    wild = 4 * target - 2
    torch.testing.assert_close(GLCMLoss()(wild, target), GLCMLoss()(wild.clamp(0, 1), target))
    with pytest.raises(ValueError, match="value_range"):
        GLCMLoss()(target, wild)
