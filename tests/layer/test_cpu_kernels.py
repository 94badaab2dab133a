"""What only the Numba back end has: its own binning, a choice of kernels, tiles and threads."""

import pytest
import torch

from glcmnet import GLCM, GLCM3d
from glcmnet.kernels.cpu import binning
from glcmnet.layer.blocks import pad_levels


def results(layer, images, mask=None):
    images = images.clone().requires_grad_(layer.mode == "soft")
    maps = layer(images, mask)
    if layer.mode == "hard":
        return [maps]
    upstream = torch.randn(maps.shape, generator=torch.Generator().manual_seed(1))
    return [maps, *torch.autograd.grad(maps, [images, *layer.parameters()], upstream)]


def assert_back_ends_agree(images, mask=None, **options):
    kind = GLCM if images.ndim == 4 else GLCM3d
    got, wanted = (results(kind(backend=backend, **options), images, mask) for backend in ("numba", "torch"))
    torch.testing.assert_close(got[0], wanted[0], rtol=1e-4, atol=1e-5)
    for ours, theirs in zip(got[1:], wanted[1:], strict=True):
        assert (ours - theirs).norm() < 1e-4 * theirs.norm()


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize(
    ("scale", "options"),
    [
        (1.0, {"levels": 256}),
        (1.0, {"levels": 7, "learn_bins": True, "softness": 0.3}),
        (900.0, {"levels": 100, "value_range": (-3.3, 700.1)}),
        (900, {"levels": 33, "value_range": (5, 800)}),
    ],
)
def test_the_binning_kernel_equals_the_quantizer_bit_for_bit(soft, scale, options):
    quantizer, images = GLCM(planes="each", **options).quantizer, torch.rand(2, 2, 3, 9, 37) * scale
    if isinstance(scale, int):
        images = images.long()
    else:
        images[0, 0, 0, 0, :3] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    padding = 19, 2, 0, 3, 1, 1
    with torch.no_grad():
        for parameter in quantizer.parameters():
            parameter.normal_()
        planes, _, settings = quantizer.prepare(images, None, soft)
        got = binning.forward(planes, quantizer.bin_edges() if "learn_bins" in options else None, settings, padding)
        assert torch.equal(got, pad_levels(quantizer(images, None, soft), padding))


def test_learned_options_get_the_gradients_of_plain_torch():
    images = torch.rand(2, 3, 11, 21)
    images[0, 1, 4, 4] = torch.nan
    assert_back_ends_agree(images, torch.rand(2, 1, 11, 21) < 0.9, planes="learned", in_channels=3, learn_bins=True)


@pytest.mark.parametrize(("levels", "symmetric"), [(15, False), (16, False), (16, True), (128, True), (255, True)])
def test_the_highest_codes_that_fit_a_byte_differ_from_a_missing_pair(levels, symmetric):
    images = torch.randint(levels - 2, levels, (1, 1, 9, 70))
    features = ["asm", "entropy", "sum_entropy", "difference_entropy"]
    options = {"levels": levels, "value_range": (0, levels - 1), "symmetric": symmetric, "features": features}
    assert_back_ends_agree(images, torch.rand(images.shape) < 0.8, mode="hard", **options)


@pytest.mark.parametrize("shape", [(256, 256), (3, 128, 256)])
def test_planes_that_hold_every_cell_of_256_levels(shape):
    cells = torch.arange(torch.Size(shape).numel()).flip(0).reshape(shape) % 65536
    images = torch.stack([cells // 256, cells % 256]).to(torch.uint8)[None]
    options = {"levels": 256, "planes": "cross", "offsets": [(0,) * len(shape)], "window": 3, "features": ["asm"]}
    assert_back_ends_agree(images, mode="hard", **options)


@pytest.mark.parametrize("mode", ["hard", "soft"])
@pytest.mark.parametrize(("window", "stride"), [(7, 1), (7, 4), (3, 5), (13, 2), (13, 17)])
def test_tiles_strides_and_threads(mode, window, stride):
    images, before = torch.rand(1, 1, 70, 150 if stride == 1 else 290), torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        options = {"mode": mode, "window": window, "stride": stride, "offsets": [(0, 1), (-1, 0)], "levels": 12}
        assert_back_ends_agree(images, images < 0.95, **options)
    finally:
        torch.set_num_threads(before)


def test_maps_may_be_changed_in_place_before_the_backward_pass():
    image, layer = torch.rand(1, 1, 8, 8, requires_grad=True), GLCM(features=["asm", "energy", "contrast"])
    doubled, plain = (torch.autograd.grad(maps.sum(), image)[0] for maps in (layer(image).mul_(2), layer(image)))
    torch.testing.assert_close(doubled, 2 * plain)
