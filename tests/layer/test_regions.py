"""``region_features`` against dense matrices, one region at a time."""

import math
import tracemalloc

import numpy as np
import oracles
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from glcmnet import FEATURES, Histogram, Moment, glcm_features, region_features, register_feature
from glcmnet.kernels import sparse
from glcmnet.kernels.cpu.counting import regions as counting

NAMES = (*FEATURES, "maximal_correlation")
IN_PLANE = [(0, 0, 1), (0, 1, 1), (0, 1, 0), (0, 1, -1)]
IN_SPACE = IN_PLANE + [(1, y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)]
AGGREGATES = [
    "2D, averaged",
    "2D, slice-merged",
    "2.5D, direction-merged",
    "2.5D, merged",
    "3D, averaged",
    "3D, merged",
]


def scene(seed, shape=(3, 5, 6), labels=(0, 3, 3, 3, 700, 700, -2)):
    random = np.random.default_rng(seed)
    return random.integers(-40, 90, shape).astype(np.int16), random.choice(labels, shape)


def binned(values, levels=None, bin_width=None):
    """IBSI's two formulas, less 1, and the number of levels."""
    values = values.astype(float) - values.min()
    if bin_width:
        return np.floor(values / bin_width), int(values.max() / bin_width) + 1
    return np.where(values == values.max(), levels - 1, np.floor(levels * values / (values.max() or 1))), levels


def dense_row(inside, steps, count, aggregate="3D, averaged", symmetric=True):
    volume = np.full(inside.shape, -1)
    volume[inside] = steps
    parts = volume[:, None] if aggregate.startswith("2D") else [volume]
    offsets = IN_SPACE if aggregate.startswith("3D") else IN_PLANE
    counts = np.array([[oracles.pair_counts(part, count, offset, symmetric) for offset in offsets] for part in parts])
    if aggregate.endswith((" merged", "slice-merged")):
        counts = counts.sum(1)
    rows = [[oracles.feature(p / p.sum(), name) for name in NAMES] for p in counts.reshape(-1, count, count) if p.any()]
    return np.mean(rows, 0) if rows else np.full(len(NAMES), np.nan)


@pytest.mark.parametrize("aggregate", AGGREGATES)
@settings(max_examples=4)
@given(
    seed=st.integers(0, 99),
    binning=st.sampled_from([{"levels": 5}, {"levels": 70}, {"bin_width": 25}, {"bin_width": 1.5}]),
    symmetric=st.booleans(),
)
def test_rows_equal_the_dense_definition(aggregate, seed, binning, symmetric):
    image, labels = scene(seed)
    table = region_features(image, labels, aggregate=aggregate, symmetric=symmetric, **binning)
    assert table.labels.tolist() == [-2, 3, 700]
    assert table.names == NAMES
    for label, size, row in zip(table.labels, table.sizes, table.values, strict=True):
        inside = labels == label
        assert size == inside.sum()
        wanted = dense_row(inside, *binned(image[inside], **binning), aggregate, symmetric)
        np.testing.assert_allclose(row, wanted, rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize(
    ("convention", "binning"),
    [("ibsi", {"bin_width": 25}), ("pyradiomics", {}), ("pyradiomics", {"levels": 49})],
)
def test_conventions_count_from_1_in_bits_and_have_their_own_edges(convention, binning):
    image, inside = scene(1, labels=(False, True, True))
    image[inside] = np.linspace(-36, 90, inside.sum()).round()  # with 49 levels, some lie on a rounded edge
    values = image[inside]
    if convention == "ibsi":
        steps, count = binned(values, **binning)
    else:
        edges = np.histogram_bin_edges(values, 49)[:-1] if binning else np.arange(-50, 91, 25)
        steps, count = np.digitize(values, edges) - 1, len(edges)
    plain = dict(zip(NAMES, dense_row(inside, steps, count, "3D, merged"), strict=True))
    wanted = plain | {name: plain[name] / math.log(2) for name in NAMES if name.endswith("entropy")}
    wanted["mean"] += 1
    wanted["sum_average"] += 2
    wanted["autocorrelation"] += plain["sum_average"] + 1
    wanted["information_correlation_2"] = math.sqrt(
        1 - (1 - plain["information_correlation_2"] ** 2) ** (1 / math.log(2))
    )
    table = region_features(image, inside, convention=convention, merge_offsets=True, **binning)
    np.testing.assert_allclose(table.values[0], list(wanted.values()), rtol=1e-9)


def test_flat_regions_and_flat_directions():
    image, labels = np.array([[7, 7, 0, 0], [7, 7, 0, 90]]), np.array([[1, 1, 2, 2], [1, 1, 0, 2]])
    along = {"offsets": [(0, 1)], "levels": 8}
    ibsi, theirs = (region_features(image, labels, convention=name, **along) for name in ("ibsi", "pyradiomics"))
    assert ibsi["mean"].tolist() == [8, 1]
    assert theirs["mean"].tolist() == [5, 1]
    assert ibsi["maximal_correlation"].tolist() == ibsi["correlation"].tolist() == [1, 1]
    assert theirs["maximal_correlation"].tolist() == [1, 0]
    assert not ibsi["entropy"].any()


@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_a_region_without_a_pair_gives_nan(mode):
    image, labels = np.array([[1, 2, 3, np.nan, np.nan, 4]]), np.array([[5, 5, 6, 7, 7, 0]])
    table = region_features(image, labels, [7, 9, 5, 6], mode=mode)
    assert table.sizes.tolist() == [0, 0, 2, 1]
    assert np.isnan(table.values).all(1).tolist() == [True, True, False, True]
    assert table.rows()[2]["contrast"] == 31**2
    assert region_features(image, 0 * labels, mode=mode).values.shape == (0, 27)
    assert np.isnan(region_features(image, labels == 6, mode=mode).values).all()


@pytest.mark.parametrize("mode", ["hard", "soft"])
@pytest.mark.parametrize("kind", [np.int16, np.float64])
def test_with_a_range_a_region_is_a_masked_whole_image(mode, kind):
    image, labels = scene(2, (9, 11))
    options = {"levels": 6, "value_range": (-20, 70), "offsets": [(0, 1), (1, -1)], "features": NAMES, "mode": mode}
    wanted = glcm_features(image.astype(kind), labels == 3, window=None, average_offsets=True, **options).ravel()
    got = region_features(image.astype(kind), labels, [3], **options).values[0]
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("aggregate", AGGREGATES)
def test_soft_rows_approach_the_hard_ones(aggregate):
    image, labels = np.random.default_rng(0).normal(size=(3, 5, 6)), scene(3)[1]
    options = {"aggregate": aggregate, "bin_width": 0.7, "convention": "ibsi"}
    if aggregate == "3D, merged":  # some of these reach past the volume, and must not wrap round into it
        options["offsets"] = [(0, 0, 7), (0, -6, 1), (1, 4, -5), (-2, 0, 3)]
    soft = region_features(image, labels, mode="soft", softness=1e-7, **options)
    np.testing.assert_allclose(soft.values, region_features(image, labels, **options).values, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    "options", [{"levels": 4}, {"bin_width": 0.3, "symmetric": False}, {"bin_width": 0.3, "convention": "pyradiomics"}]
)
def test_gradcheck(options):
    image, labels = torch.rand(3, 5, 6, dtype=torch.float64, requires_grad=True), scene(4, labels=(0, 1, 1, 2, 2))[1]

    def values(image, mode="soft"):
        return region_features(image, labels, mode=mode, merge_offsets=True, **options).values

    assert torch.autograd.gradcheck(values, image, fast_mode=True)
    assert torch.equal(values(image, "straight_through"), values(image, "hard"))
    through, soft = (torch.autograd.grad(values(image, mode).sum(), image)[0] for mode in ("straight_through", "soft"))
    assert torch.equal(through, soft)
    assert not soft[labels == 0].any()


@pytest.mark.parametrize("binning", [{"levels": 8}, {"bin_width": 2}])
def test_nan_never_reaches_a_gradient(binning):
    image = torch.tensor([[0.5, 0.5, 0.5, 0.1, 9.0, 4.0, torch.nan, 3.0]], requires_grad=True)
    table = region_features(image, torch.tensor([[1, 1, 1, 2, 2, 2, 2, 3]]), mode="soft", **binning)
    table.values.nansum().backward()
    assert table.values.dtype == torch.float32
    assert image.grad.isfinite().all()
    assert image.grad[0, 5] != 0


@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_many_regions_in_small_pieces_equal_each_alone(mode, monkeypatch):
    image, labels = scene(5, (18, 24))[0], np.arange(1, 109).reshape(9, 12).repeat(2, 0).repeat(2, 1)
    labels[:6, :8] = 1
    options = {"levels": 1024, "mode": mode}
    wanted = [region_features(image, labels == label, **options).values[0] for label in (1, 50, 108)]
    monkeypatch.setattr(counting, "_CELLS", 500)
    monkeypatch.setattr(sparse, "_CELLS", 2000)
    np.testing.assert_allclose(
        region_features(image, labels, [1, 50, 108], **options).values, wanted, rtol=1e-9, atol=1e-7
    )


@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_users_features(mode):
    register_feature("reach", table=lambda i, j, levels: np.log(i) / (levels + 1 - j))  # finite for levels from 1
    statistics = [Moment(("sum", "i")), Histogram("i", "squares")]
    register_feature("tilt", statistics=statistics, formula=lambda covariance, squares: covariance * squares)
    options = {"bin_width": 2, "offsets": [(0, 1)], "convention": "ibsi", "mode": mode}
    table = region_features(
        np.array([[0.0, 3, 5.5]]), np.ones((1, 3), int), features=["reach", "tilt"], softness=0.1, **options
    )
    i, j = np.array([1, 2, 2, 3]), np.array([2, 1, 3, 2])
    np.testing.assert_allclose(
        table.values[0], [np.mean(np.log(i) / (4 - j)), np.cov(i + j, i, bias=True)[0, 1] * 6 / 16]
    )


@pytest.mark.filterwarnings("error")
def test_how_arrays_are_stored_does_not_matter():
    image, labels = scene(6, (7, 8))
    options = {"levels": 9, "value_range": (-40, 50)}
    wanted = region_features(image, labels, **options).values
    frozen = np.frombuffer(image.tobytes(), image.dtype).reshape(image.shape)
    for pair in [
        (image.astype(">i2"), labels.astype(">f4")),
        (np.asfortranarray(image), labels[::-1].copy()[::-1]),
        (frozen, labels.tolist()),
        (np.dstack([image] * 3), labels),
        (np.ma.array(image, mask=labels == 0), np.where(labels == 0, 3, labels)),
    ]:
        np.testing.assert_allclose(region_features(*pair, **options).values, wanted, rtol=1e-12, atol=1e-12)


def test_a_small_mask_costs_no_memory_by_the_volume():
    image, labels = np.zeros((60, 256, 256), np.int16), np.zeros((60, 256, 256), bool)
    image[20:25, 90:99, 70:80], labels[20:25, 90:99, 70:80] = scene(7, (5, 9, 10))[0], True
    region_features(image, labels)
    tracemalloc.start()
    region_features(image, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < labels.nbytes / 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bin_width": 1}, r"1,025 levels.*1,024.*bin_width of 1\.01"),
        ({"levels": 1025}, "2 to 1024"),
        ({"levels": 8, "bin_width": 1}, "one of them"),
        ({"bin_width": 0}, "above 0"),
        ({"convention": "isbi"}, "Did you mean 'ibsi'"),
        ({"convention": "pyradiomics", "value_range": (0, 1)}, "drop value_range"),
        ({"aggregate": "3d_averaged", "merge_offsets": True}, "drop merge_offsets"),
        ({"aggregate": "2d_averaged", "offsets": [(1, 0, 0)]}, "within slices"),
        ({"offsets": [(0, 0, 1)]}, "for a picture"),
        ({"window": 5}, "unknown option"),
        ({"labels": np.array([[0.5, 1]])}, "whole numbers"),
        ({"labels": np.ones((2, 1))}, "one shape"),
        ({"image": np.array([[0, np.inf]])}, "infinite"),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        region_features(**{"image": np.array([[0.0, 1024]]), "labels": np.ones((1, 2), bool), **change})
