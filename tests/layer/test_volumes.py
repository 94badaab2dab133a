"""``GLCM3d``, and the functions and the loss on volumes."""

import numpy as np
import oracles
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from glcmnet import FEATURES, GLCM, GLCM3d, GLCMLoss, glcm_features, glcm_matrix, quantize
from glcmnet.layer import blocks

BACKENDS = ["numba", "torch"]


@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=15)
@given(data=st.data())
def test_maps_equal_the_dense_definition(backend, data):
    window = data.draw(st.sampled_from([(3, 3, 3), (5, 5, 5), (1, 3, 5), (5, 1, 3), (3, 5, 1)]))
    offset = data.draw(st.tuples(*(st.integers(1 - side, side - 1) for side in window)).filter(any))
    symmetric, mode = data.draw(st.booleans()), data.draw(st.sampled_from(["hard", "soft"]))
    generator = torch.Generator().manual_seed(data.draw(st.integers(0, 99)))
    volume = torch.rand(1, 1, 6, 5, 19, generator=generator, dtype=torch.float64 if mode == "soft" else torch.float32)
    mask, names = torch.rand(volume.shape, generator=generator) < 0.8, FEATURES[:-2]
    layer = GLCM3d(
        levels=7, window=window, offsets=[offset], symmetric=symmetric, mode=mode, features=names, backend=backend
    )
    voxels, levels = [(0, 0, 0), (2, 2, 15), (3, 2, 16), (5, 4, 18)], layer.quantize(volume, mask)[0, 0].numpy()
    wanted = oracles.feature_maps(levels, 7, window, offset, names, symmetric, float(mode == "soft"), voxels)
    at = slice(None), *np.transpose(voxels)
    np.testing.assert_allclose(layer(volume, mask)[0].numpy()[at], wanted[at], rtol=1e-4, atol=5e-5)


@pytest.mark.parametrize("levels", [2, 32, 256])
@pytest.mark.parametrize("window", [3, 5, 7])
def test_the_default_is_the_mean_over_13_directions(window, levels):
    volume = torch.rand(1, 1, 7, 8, 9) ** 3
    layer = GLCM3d(window=window, levels=levels, mode="hard")
    lines = {max(offset, tuple(-step for step in offset)) for offset in layer.options.offsets}
    assert len(lines) == 13
    assert {step for offset in lines for step in offset} == {-1, 0, 1}
    steps, voxels = layer.quantize(volume)[0, 0].numpy(), [(3, 4, 4), (0, 7, 1)]
    wanted = np.mean(
        [oracles.feature_maps(steps, levels, window, line, layer.channel_names, pixels=voxels) for line in lines], 0
    )
    at = slice(None), *np.transpose(voxels)
    np.testing.assert_allclose(layer(volume)[0].numpy()[at], wanted[at], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("spread", [0, 0.02, 0.2, 0.5])
def test_the_fullest_small_windows_do_not_overflow(spread):
    volume, window = 0.25 + 0.5 * (torch.rand(1, 1, 4, 9, 40) < spread), (3, 7, 7)  # of 126 pairs
    layer = GLCM3d(levels=2, window=window, offsets=[(0, 0, 1)], features=["asm", "entropy"], mode="hard")
    voxels, levels = [(1, 3, 3), (2, 5, 31), (2, 4, 33)], layer.quantize(volume)[0, 0].numpy()
    wanted = oracles.feature_maps(levels, 2, window, (0, 0, 1), ["asm", "entropy"], pixels=voxels)
    at = slice(None), *np.transpose(voxels)
    np.testing.assert_allclose(layer(volume)[0].numpy()[at], wanted[at], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("mode", ["hard", "soft"])
@pytest.mark.parametrize("planes", ["luma", "cross"])
def test_offsets_within_a_slice_give_the_maps_of_pictures(mode, planes):
    volume, shared = torch.rand(1, 3, 4, 9, 10), {"mode": mode, "planes": planes, "in_channels": 3}
    layer = GLCM3d(window=(1, 5, 5), offsets=[(0, 0, 1), (0, 2, -1)], **shared)
    wanted = GLCM(window=5, offsets=[(0, 1), (2, -1)], **shared)(volume[0].transpose(0, 1))
    torch.testing.assert_close(layer(volume)[0].transpose(0, 1), wanted)
    assert layer.channel_names[6].endswith("(0,2,-1)/contrast")


@pytest.mark.parametrize("backend", BACKENDS)
def test_gradcheck(backend):
    volume, mask = torch.rand(2, 1, 3, 3, 4, dtype=torch.float64, requires_grad=True), torch.rand(2, 1, 3, 3, 4) < 0.9
    layer = GLCM3d(levels=4, window=3, offsets=[(1, -1, 0), (-1, 0, 1), (0, 1, 1)], features=FEATURES, backend=backend)
    assert torch.autograd.gradcheck(lambda x: layer(x, mask), volume, fast_mode=True)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("stride", [1, 2])
def test_blocks_and_strides_change_neither_maps_nor_gradients(backend, stride, monkeypatch):
    volume, mask = torch.rand(2, 2, 9, 7, 6, dtype=torch.float64, requires_grad=True), torch.rand(2, 1, 9, 7, 6) < 0.9
    mask[:, :, 4:] = False
    options = {"window": 3, "offsets": [(1, 0, -1)], "planes": "learned", "in_channels": 2, "learn_bins": True}

    def results(layer, step):
        maps = layer(volume, mask)[..., ::step, ::step, ::step]
        with torch.no_grad():
            plain = layer(volume, mask)[..., ::step, ::step, ::step]
        return maps, plain, *torch.autograd.grad(maps.square().sum(), [volume, *layer.parameters()])

    wanted = results(GLCM3d(backend="torch", **options), stride)
    monkeypatch.setattr(blocks, "_STATISTICS", 1)
    monkeypatch.setattr(blocks, "_TILE", 4)
    torch.testing.assert_close(
        results(GLCM3d(backend=backend, stride=stride, **options), 1), wanted, rtol=1e-5, atol=1e-5
    )


def test_a_large_volume_keeps_no_statistics_for_its_gradient():
    volume, saved = torch.rand(1, 1, 12, 48, 48, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.nbytes) or x, lambda x: x):
        maps = GLCM3d(window=3)(volume)
    assert sum(saved) < 2 * maps.nbytes


@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_whole_volumes_and_merged_offsets(mode):
    volume, offsets = np.random.default_rng(0).random((3, 4, 5)), [(1, 0, -2), (0, 1, 1)]
    options = {"volume": True, "levels": 5, "offsets": offsets, "mode": mode}
    levels, oracle = quantize(volume, **options)[0], oracles.soft_matrix if mode == "soft" else oracles.hard_matrix
    wanted = np.array([oracle(levels, 5, offset, True) for offset in offsets])
    np.testing.assert_allclose(glcm_matrix(volume, **options)[0], wanted, atol=1e-12)
    merged = np.average(wanted, 0, weights=[2 * 4 * 3, 3 * 3 * 4])  # each offset's pairs
    np.testing.assert_allclose(glcm_matrix(volume, merge_offsets=True, **options), merged[None, None], atol=1e-12)
    names = ["maximal_correlation", "entropy"]
    features = glcm_features(volume, window=None, merge_offsets=True, features=names, **options)
    assert features.shape == (2, 1, 1, 1)
    np.testing.assert_allclose(features.ravel(), [oracles.feature(merged, name) for name in names], rtol=1e-8)


@pytest.mark.parametrize("options", [{}, {"window": (1, 3, 3)}, {"offsets": [(1, 0, 0)]}, {"window": None}])
def test_the_loss_takes_volumes(options):
    prediction, target = torch.rand(2, 1, 1, 3, 5, 6)
    layer = GLCM3d(features=["contrast"], **options)
    wanted = (layer(prediction) - layer(target)).abs().mean() / 16
    torch.testing.assert_close(GLCMLoss(features=["contrast"], **options)(prediction, target), wanted)


def test_compiles_exports_and_takes_an_empty_batch():
    torch.compiler.reset()
    layer, volume = GLCM3d(window=3, offsets=[(1, 0, 1)], features=["contrast", "asm"]), torch.rand(2, 1, 4, 5, 6)
    torch.testing.assert_close(torch.compile(layer, fullgraph=True, backend="aot_eager")(volume), layer(volume))
    sizes = dict.fromkeys((0, 2, 3, 4), torch.export.Dim.DYNAMIC)
    program = torch.export.export(layer, (torch.rand(3, 1, 7, 8, 9),), dynamic_shapes=(sizes,))
    torch.testing.assert_close(program.module()(volume), layer(volume), rtol=1e-4, atol=1e-4)
    empty = volume[:0].requires_grad_()
    assert torch.autograd.grad(layer(empty).sum(), empty)[0].shape == empty.shape


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": (3, 3)}, "slices, rows, columns"),
        ({"window": (3, 4, 3)}, "odd"),
        ({"window": (1, 1, 1)}, "3 or more"),
        ({"offsets": [(0, 1)]}, "slices, rows, columns"),
        ({"window": (1, 3, 3), "offsets": [(1, 0, 0)]}, "larger window"),
        ({"backend": "triton"}, "backend='auto'"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        GLCM3d(**options)(torch.rand(1, 1, 4, 4, 4))
