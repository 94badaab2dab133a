"""``register_feature``. Its values on each back end are checked in test_conformance."""

import math
import pickle

import numpy as np
import pytest
import torch

from glcmnet import FEATURES, GLCM, GLCMLoss, Histogram, Mean, Moment, glcm_features, register_feature
from glcmnet.layer.features import is_built_in
from glcmnet.layer.user_features import fingerprint

IMAGE = torch.rand(1, 1, 8, 9, generator=torch.Generator().manual_seed(0))
ENTROPY = Histogram("joint", "entropy")


@pytest.mark.parametrize(
    "table",
    [
        lambda i, j, levels: np.abs(i - j),
        lambda i, j, levels: torch.abs(i - j),
        lambda i, j, levels: (i - j).abs(),
        lambda i, j, levels: i - j if i > j else math.fabs(i - j),
    ],
)
@pytest.mark.parametrize("options", [{}, {"backend": "torch"}, {"window": None}])
def test_a_table_may_be_written_with_any_library(table, options):
    register_feature("Gap", table=table)
    ours, built_in = glcm_features(IMAGE, features=["gap", "dissimilarity"], **options)[0]
    torch.testing.assert_close(ours, built_in)
    assert len(FEATURES) == 26


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_registering_again_replaces_the_feature_everywhere(backend):
    torch.compiler.reset()
    options = {"features": ["again"], "backend": backend, "window": 3}
    contrast, entropy = glcm_features(IMAGE, window=3, features=["contrast", "entropy"]).split(1, dim=1)
    register_feature("again", table=lambda i, j, levels: np.square(i - j))
    layer = GLCM(**options)
    calls = layer, torch.compile(layer, fullgraph=True, backend="aot_eager"), lambda x: glcm_features(x, **options)
    for call in calls:
        torch.testing.assert_close(call(IMAGE), contrast)
    register_feature("again", table=lambda i, j, levels: -np.square(i - j))
    for call in calls:
        torch.testing.assert_close(call(IMAGE), -contrast)
    register_feature("again", statistics=[ENTROPY], formula=lambda value, softness: value + softness)
    for call in (*calls, pickle.loads(pickle.dumps(layer))):
        torch.testing.assert_close(call(IMAGE), entropy + 1)


def test_a_users_feature_exports():
    register_feature("share", statistics=[Mean(lambda i, j, levels: np.exp(-i)), ENTROPY], formula=torch.div)
    layer, free = GLCM(features=["share"], window=3, levels=8), torch.export.Dim.DYNAMIC
    program = torch.export.export(layer, (IMAGE,), dynamic_shapes=({2: free, 3: free},))
    image = torch.rand(1, 1, 11, 7)
    torch.testing.assert_close(program.module()(image), layer(image), rtol=1e-3, atol=1e-4)


def test_the_loss_divides_by_the_scale():
    register_feature("loud", table=lambda i, j, levels: 100 * abs(i - j), scale=lambda levels: 100 * levels / 8)
    torch.testing.assert_close(*(GLCMLoss(features=[name])(IMAGE, IMAGE**2) for name in ("loud", "dissimilarity")))


def test_the_fingerprint_follows_the_values():
    def of(**definition):
        register_feature("marked", **definition)
        return fingerprint("marked", 16)

    different = [
        of(table=lambda i, j, levels: i * j),
        of(table=lambda i, j, levels: i * j + (i + j == 30)),
        of(statistics=[ENTROPY]),
        of(statistics=[ENTROPY], formula=lambda value: value * 2),
        of(statistics=[ENTROPY], formula=lambda value: value * 2.01),
        of(statistics=[ENTROPY], formula=lambda value, softness: value * 2 + softness),
    ]
    assert len(set(different)) == len(different)
    assert of(table=lambda a, b, _: np.multiply(b, a)) == different[0]
    assert is_built_in("ASM")
    assert not is_built_in("marked")


@pytest.mark.parametrize(
    ("name", "definition", "message"),
    [
        ("Contrast", {"table": max}, "built-in"),
        ("a,b", {"table": max}, "letters"),
        ("bad", {}, "either a table"),
        ("bad", {"table": np.ones((4, 4))}, r"Mean\(function\)"),
        ("bad", {"statistics": [ENTROPY, ENTROPY]}, "formula"),
        ("bad", {"statistics": [ENTROPY], "formula": lambda a, b, c: a}, "must take"),
        ("bad", {"statistics": [Moment(("i", "j", "j"))]}, "three or four times"),
        ("bad", {"statistics": [Histogram("sum", "entropi")]}, "Did you mean 'entropy'"),
    ],
)
def test_bad_definitions_are_refused(name, definition, message):
    with pytest.raises(ValueError, match=message):
        register_feature(name, **definition)


def test_a_table_that_is_not_finite_is_refused():
    register_feature("pole", table=lambda i, j, levels: 1 / (i - j))
    with pytest.raises(ValueError, match="'pole' gives inf at i=0, j=0"):
        glcm_features(IMAGE, features=["pole"])
