"""Every back end against scikit-image and the definitions."""

from importlib.util import find_spec

import numpy as np
import oracles
import pytest
import skimage.data
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.autograd import forward_ad

from glcmnet import FEATURES, GLCM, Histogram, Moment, quantize, register_feature

BACKENDS = ["numba", "torch", *["triton"] * (find_spec("triton") is not None)]
SKIMAGE = list(oracles.SKIMAGE_NAMES)
FLOAT32_FEATURES = FEATURES[:-2]  # the last two switch the compiled back ends to float64
DIRECTIONS = [(0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (2, -3)]
CAMERA = torch.from_numpy(skimage.data.camera())[None, None]
ASTRONAUT = torch.from_numpy(skimage.data.astronaut()).permute(2, 0, 1)[None]

pytestmark = pytest.mark.parametrize("backend", BACKENDS)


def run(backend, images, mask=None, **options):
    """Call the layer on the back end's own device."""
    device = "cuda" if backend != "numba" and torch.cuda.is_available() else "cpu"
    layer = GLCM(backend=backend, **options).to(device)
    return layer(images.to(device), None if mask is None else mask.to(device)).cpu()


def gradient(backend, images, mask=None, **options):
    images = images.clone().requires_grad_()
    maps = run(backend, images, mask, **options)
    upstream = torch.randn(maps.shape, generator=torch.Generator().manual_seed(1))
    return torch.autograd.grad(maps, images, upstream.to(maps.dtype))[0]


def assert_matches_oracle(backend, images, mask=None, pixels=None, rtol=1e-4, atol=1e-5, **options):
    options = {"levels": 32, "window": 7, "offsets": [(0, 1)], "symmetric": True, "mode": "hard", **options}
    maps = run(backend, images, mask, **options)[0].numpy()
    levels = quantize(images, mask, **options)[0, 0].numpy()
    softness = options.get("softness", 1.0) if options["mode"] == "soft" else 0
    names = options["features"]
    shared = options["levels"], options["window"]
    by_offset = maps.reshape(-1, len(names), *levels.shape)
    for offset, got in zip(options["offsets"], by_offset, strict=True):
        wanted = oracles.feature_maps(levels, *shared, offset, names, options["symmetric"], softness, pixels)
        asked = ~np.isnan(wanted[0])
        for name, ours, theirs in zip(names, got, wanted, strict=True):
            loose = backend == "torch" and images.dtype != torch.float64
            # In float32, a square root magnifies rounding near 0, and a third moment is a small difference.
            extra = {"information_correlation_2": 1e-3, "cluster_shade": 1e-6 * abs(theirs[asked]).max()}
            slack = extra.get(name, 0) if loose else 0
            np.testing.assert_allclose(
                ours[asked], theirs[asked], rtol=rtol, atol=atol + slack, err_msg=f"{name} {offset}"
            )


@pytest.mark.parametrize("levels", [2, 3, 8, 32, 100, 256])
@pytest.mark.parametrize("symmetric", [True, False])
def test_hard_maps_equal_scikit_image_on_a_photograph(backend, levels, symmetric):
    crop = ASTRONAUT[..., 96:105, 196:207] if levels > 32 else ASTRONAUT[..., 90:108, 190:211]
    assert_matches_oracle(backend, crop, levels=levels, symmetric=symmetric, features=FLOAT32_FEATURES)
    assert_matches_oracle(backend, crop[..., :6, :8], levels=levels, symmetric=symmetric, features=SKIMAGE)


@pytest.mark.parametrize("symmetric", [True, False])
def test_every_direction(backend, symmetric):
    crop = CAMERA[..., 120:131, 240:253]
    assert_matches_oracle(backend, crop, levels=8, offsets=DIRECTIONS, symmetric=symmetric, features=SKIMAGE)


@pytest.mark.parametrize("features", [FLOAT32_FEATURES, FEATURES[-2:]])
@pytest.mark.parametrize("symmetric", [True, False])
def test_bright_nearly_flat_picture_at_256_levels(backend, symmetric, features):
    image = 255 - (torch.rand(1, 1, 8, 10) < 0.05).to(torch.uint8)
    assert_matches_oracle(backend, image, levels=256, symmetric=symmetric, features=features)


@pytest.mark.parametrize("window", [11, 21, 23])
def test_the_largest_sums_do_not_overflow(backend, window):
    image = torch.full((1, 1, window, window), 255, dtype=torch.uint8)
    image[..., 0, 0] = 0
    options = {"levels": 256, "window": window, "pixels": [(window // 2,) * 2]}
    assert_matches_oracle(backend, image, features=["autocorrelation", "cluster_tendency", "homogeneity"], **options)


def test_jumps_between_black_and_white(backend):
    image = 255 * (torch.rand(1, 1, 6, 7) < 0.5).to(torch.uint8)
    image[..., 2, 2] = 3
    assert_matches_oracle(backend, image, image != 3, levels=256, symmetric=False, features=["asm", "entropy"])


@pytest.mark.parametrize(("window", "offset"), [(3, (2, -2)), (9, (0, 2)), (15, (1, 1)), (47, (0, 1)), (63, (62, 0))])
def test_windows_small_and_large(backend, window, offset):
    image = CAMERA[..., 100:166, 200:212] if window > 15 else CAMERA[..., 100:118, 200:220]
    pixels = [(0, 0), (3, 11), (9, 5), (17, 0), (image.shape[2] // 2, 6)]
    assert_matches_oracle(backend, image, pixels=pixels, window=window, offsets=[offset], features=SKIMAGE)


@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_across_tile_borders(backend, mode):
    pixels = [(y, x) for y in (0, 68, 69, 70, 138) for x in (15, 16, 127, 128, 132)]
    image = CAMERA[..., 100:239, 200:333]
    assert_matches_oracle(backend, image, pixels=pixels, levels=8, window=3, mode=mode, features=SKIMAGE)


@pytest.mark.parametrize("softness", [1.0, 0.3])
@pytest.mark.parametrize("symmetric", [True, False])
def test_soft_maps_are_those_of_the_averaged_hard_matrix(backend, symmetric, softness):
    options = {"levels": 12, "window": 5, "offsets": [(1, -1)], "mode": "soft", "softness": softness}
    for features in (FLOAT32_FEATURES, FEATURES[-2:]):
        assert_matches_oracle(
            backend, ASTRONAUT[..., 100:108, 200:210], symmetric=symmetric, features=features, **options
        )


@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_float64_is_exact(backend, mode):
    image = torch.rand(1, 1, 6, 7, dtype=torch.float64)
    assert_matches_oracle(
        backend, image, levels=6, window=5, mode=mode, features=FLOAT32_FEATURES, rtol=1e-8, atol=1e-8
    )


@settings(max_examples=20)
@given(data=st.data())
def test_random_options_with_masks(backend, data):
    window = data.draw(st.sampled_from([3, 5, 7]))
    steps = st.integers(1 - window, window - 1)
    generator = torch.Generator().manual_seed(data.draw(st.integers(0, 99)))
    shape = 1, 1, data.draw(st.integers(1, 6)), data.draw(st.integers(1, 18))
    assert_matches_oracle(
        backend,
        torch.rand(shape, generator=generator),
        torch.rand(shape, generator=generator) < data.draw(st.sampled_from([0.2, 0.8, 1])),
        levels=data.draw(st.integers(2, 20)),
        window=window,
        offsets=[data.draw(st.tuples(steps, steps).filter(any))],
        symmetric=data.draw(st.booleans()),
        mode=data.draw(st.sampled_from(["hard", "soft"])),
        features=data.draw(st.lists(st.sampled_from(FEATURES), min_size=1, max_size=4, unique=True)),
    )


@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_windows_without_a_pair_are_zero(backend, mode):
    image = torch.rand(1, 1, 8, 16)
    image[..., 8:] = torch.nan
    maps = run(backend, image, mode=mode, window=3, features=FEATURES)
    assert maps[..., :8].abs().sum((0, 2, 3)).all()
    assert (maps[..., 8:] == 0).all()


@pytest.mark.parametrize("symmetric", [True, False])
def test_gradcheck(backend, symmetric):
    image = torch.rand(1, 1, 4, 5, dtype=torch.float64, requires_grad=True)
    mask = torch.ones(1, 1, 4, 5, dtype=torch.bool)
    mask[..., 1, 2] = False
    options = {"levels": 5, "window": 5, "offsets": [(1, -1)], "features": FEATURES, "symmetric": symmetric}
    assert torch.autograd.gradcheck(
        lambda x: run(backend, x, mask, **options).sum((2, 3)), image, fast_mode=backend == "triton"
    )


@pytest.mark.parametrize(
    "options",
    [
        {"features": FLOAT32_FEATURES, "levels": 8, "window": 5},
        {"offsets": [(0, 1), (-2, 1)], "stride": 3, "levels": 256, "window": 3},
        {"planes": "cross", "offsets": [(0, 0)], "window": 3, "stride": 5},
    ],
)
def test_float32_gradients_equal_autograd_in_float64(backend, options):
    image = torch.rand(1, 3, 9, 20)
    wanted = gradient("torch", image.double(), **options)
    got = gradient(backend, image, **options)
    assert (got - wanted).norm() < 2e-3 * wanted.norm()


def test_equal_shares_split_their_gradient_evenly(backend):
    """A pair with equal shares moves as one, from its lower cell to its upper one, by the mean of the two shares."""
    image = torch.tensor([[[[1.75, 2.75, 1.75, 0.75]] * 3]], dtype=torch.float64)
    options = {"levels": 4, "value_range": (0, 4), "window": 3, "features": FEATURES[:14], "symmetric": False}
    upstream = torch.randn((14, 3, 4), generator=torch.Generator().manual_seed(1)).numpy()

    def objective(pixels):
        lower, share = np.divmod(quantize(pixels, **options)[0, 0].numpy(), 1)
        total = 0
        for y, x in np.ndindex(3, 4):
            rows, columns = slice(max(y - 1, 0), y + 2), slice(max(x - 1, 0), x + 2)
            levels, shares, matrix = lower[rows, columns].astype(int), share[rows, columns], np.zeros((4, 4))
            i, j, moved = levels[:, :-1], levels[:, 1:], (shares[:, :-1] + shares[:, 1:]) / 2
            np.add.at(matrix, (i, j), (1 - moved) / i.size)
            np.add.at(matrix, (i + 1, j + 1), moved / i.size)
            total += upstream[:, y, x] @ [oracles.feature(matrix, name, 1.0) for name in options["features"]]
        return total

    steps = 1e-6 * torch.eye(12, dtype=torch.float64).reshape(12, 3, 4)
    slopes = [(objective(image + step) - objective(image - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(gradient(backend, image, **options).flatten(), slopes, rtol=1e-6, atol=1e-7)
    assert not gradient(backend, image, **{**options, "features": ["contrast"]}).abs().max() > 1e-9


@pytest.mark.parametrize("value", [0.0, 0.5, 127.5 / 255, 1.0, 1.4])
def test_flat_images_have_no_texture_and_finite_gradients(backend, value):
    image = torch.full((1, 1, 6, 6), value)
    image[..., 0, 0] = torch.nan
    maps = run(backend, image, window=3, features=["contrast", "correlation"])[0, :, 2:]
    torch.testing.assert_close(maps, torch.tensor([0.0, 1.0])[:, None, None].expand_as(maps))
    for symmetric in (True, False):
        grad = gradient(backend, image, window=3, features=FEATURES, symmetric=symmetric)
        assert grad.isfinite().all()
        assert grad[0, 0, 0, 0] == 0


@pytest.mark.parametrize("stride", [2, 3, 9])
@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_stride_equals_slicing(backend, stride, mode):
    image = CAMERA[..., 100:120, 200:237]
    options = {"mode": mode, "window": 5, "offsets": [(-1, 2)]}
    wanted = run(backend, image, **options)[..., ::stride, ::stride]
    torch.testing.assert_close(run(backend, image, stride=stride, **options), wanted, rtol=1e-4, atol=1e-5)


def test_cross_planes_take_the_partner_from_the_later_channel(backend):
    image = torch.randint(0, 4, (1, 3, 5, 6))
    options = {"levels": 4, "value_range": (0, 3), "window": 3, "mode": "hard", "features": ["mean", "contrast", "asm"]}
    maps = run(backend, image, planes="cross", offsets=[(0, 0), (0, 1)], **options).reshape(3, 2, 3, 5, 6)
    for plane, (own, partner) in enumerate([(0, 1), (0, 2), (1, 2)]):
        for right in (0, 1):
            matrix = np.zeros((4, 4))
            i, j = image[0, own, 1:4, 1 : 4 - right], image[0, partner, 1:4, 1 + right : 4]
            np.add.at(matrix, (i.numpy(), j.numpy()), 1 / i.numel())
            wanted = [oracles.feature(matrix, name) for name in options["features"]]
            np.testing.assert_allclose(maps[plane, right, :, 2, 2], wanted, rtol=1e-5)


def test_function_transforms_equal_autograd(backend):
    mode = "straight_through"  # which runs the hard path and the soft one
    images, masks = torch.rand(2, 1, 1, 4, 5, dtype=torch.float64), torch.rand(2, 1, 1, 4, 5) < 0.9

    def sums(image, mask=masks[0]):
        return run(backend, image, mask, levels=6, window=3, mode=mode, features=["contrast", "entropy"]).sum((0, 2, 3))

    wanted = [torch.autograd.functional.jacobian(sums, image) for image in images]
    assert wanted[0].abs().max() > 0.1
    func, close = torch.func, torch.testing.assert_close
    close(func.vmap(sums)(images, masks), torch.stack([sums(*both) for both in zip(images, masks, strict=True)]))
    close(func.grad(lambda x: sums(x)[1])(images[0]), wanted[0][1])
    close(func.vmap(func.jacrev(sums))(images), torch.stack(wanted))
    close(func.grad(lambda x: func.vmap(sums)(x).sum())(images), torch.stack(wanted).sum(1))

    def with_dual_tensors():
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(sums(forward_ad.make_dual(images[0], images[1]))).tangent

    along = (wanted[0] * images[1]).flatten(1).sum(1)
    for forward_mode, result in [
        (with_dual_tensors, along),
        (lambda: func.jvp(sums, (images[0],), (images[1],))[1], along),
        (lambda: func.jacfwd(sums)(images[0]), wanted[0]),
    ]:
        if backend == "torch":
            close(forward_mode(), result)
        else:
            with pytest.raises(NotImplementedError, match="backend='torch'"):
                forward_mode()


@pytest.mark.parametrize("mode", ["hard", "soft"])
@pytest.mark.parametrize("symmetric", [True, False])
def test_users_features_equal_their_definitions(backend, mode, symmetric):
    register_feature("slope", table=lambda i, j, levels: np.tanh(i - 2 * j) * 1e-7)
    statistics = [
        Moment(("i", "difference")),
        Moment(("j",) * 3),
        Histogram("sum", "maximum"),
        Histogram("j", "squares"),
    ]
    register_feature("blend", statistics=statistics, formula=lambda a, b, c, d: a + b + c / d)
    image, mask = torch.rand(1, 1, 4, 7), torch.arange(7).expand(1, 1, 4, 7) < 4
    options = {"levels": 6, "window": 3, "mode": mode, "symmetric": symmetric}
    maps = run(backend, image, mask, features=["slope", "blend"], **options)[0]
    assert (maps[..., 5:] == 0).all()
    patch, (i, j) = quantize(image, **options)[0, 0, 1:4, :3].numpy(), np.indices((6, 6))
    p = (oracles.soft_matrix if mode == "soft" else oracles.hard_matrix)(patch, 6, (0, 1), symmetric)
    di, dj, gap = (x - (p * x).sum() for x in (i, j, abs(i - j)))
    blend = (p * (di * gap + dj**3)).sum() + np.bincount((i + j).ravel(), p.ravel()).max() / (p.sum(0) ** 2).sum()
    np.testing.assert_allclose(maps[:, 2, 1], [(p * np.tanh(i - 2 * j)).sum() * 1e-7, blend], rtol=1e-4)
    if mode == "soft":
        learning = {**options, "features": ["blend"]}
        wanted = gradient("torch", image.double(), mask, **learning)
        assert (gradient(backend, image, mask, **learning) - wanted).norm() < 2e-3 * wanted.norm()
