"""One scene, split by blocks."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_cdt
from toys import dataset, glcmnet, run, save, weights

from glcmnet.console import UserError
from glcmnet.data.blocks import BlockPart, block_counts, count_in_cells, draw_layouts
from glcmnet.data.classes import IGNORED


def write_scene(root, image=None, labels=None):
    random = np.random.default_rng(0)
    save(root / "images/scene.png", random.integers(0, 256, (130, 160), np.uint8) if image is None else image)
    save(root / "masks/scene.png", (np.indices((130, 160))[1] // 10 % 2).astype(np.uint8) if labels is None else labels)
    return root


def owned(found):
    return {name: found.reader.labels(part[0]) != IGNORED for name, part in found.split.items()}


@settings(max_examples=15)
@given(st.integers(60, 120), st.integers(60, 120), st.integers(1, 9), st.integers(0, 9))
def test_labels_of_different_splits_lie_a_gap_apart(height, width, gap, seed):
    labels = np.random.default_rng(seed).choice(np.uint8([0, 1, IGNORED]), (height, width), p=[0.003, 0.003, 0.994])
    counts = count_in_cells(labels, block_counts(labels.shape, None, gap), gap, 2)
    assert counts.sum() == (labels != IGNORED).sum()
    [layout] = draw_layouts([counts], {"val": 0.2, "test": 0.2}, seed)
    train, val, test = (
        BlockPart(labels.shape, layout, gap, name).own(slice(None), slice(None)) for name in ("train", "val", "test")
    )
    for one, other in [(train, val), (train, test), (val, test)]:
        assert distance_transform_cdt(~one)[other].min() > gap


def test_folds_of_blocks_never_share_a_test_pixel(tmp_path):
    tests = [owned(dataset(write_scene(tmp_path), {"data.folds": 3, "data.fold": fold}))["test"] for fold in range(3)]
    assert np.sum(tests, axis=0).max() == 1
    assert min(map(np.sum, tests)) > 1000


def test_scored_pixels_cannot_change_the_model(tmp_path):
    options = {"data.value_range": "auto", "train.steps": 4, "train.validate_every": 4, "data.crop": 96}
    found = dataset(write_scene(tmp_path / "one"))
    parts, image = owned(found), np.random.default_rng(0).integers(0, 256, (130, 160), np.uint8)
    assert "blocks, with a gap of 16" in found.how_split
    write_scene(tmp_path / "other", np.where(parts["val"] | parts["test"], 0, image))
    metrics = [run(tmp_path / name, tmp_path / f"{name}-run", options) for name in ("one", "other")]
    torch.testing.assert_close(weights(tmp_path / "one-run"), weights(tmp_path / "other-run"), rtol=0, atol=0)
    assert np.sum(metrics[0]["test"]["confusion"]) == parts["test"].sum()

    assert glcmnet("evaluate", tmp_path / "one-run", "--split", "val", "--out", tmp_path / "val") == 0
    assert f"{metrics[0]['val']['mean_iou']}" in (tmp_path / "val/metrics.json").read_text()


def test_strokes_too_few_to_divide_are_refused_with_the_way_out(tmp_path):
    labels = np.full((130, 160), 255, np.uint8)
    labels[5:9, 5:9], labels[5:9, 10:14] = 0, 1
    with pytest.raises(UserError, match=r"data\.val_fraction and data\.test_fraction to 0"):
        dataset(write_scene(tmp_path, labels=labels))
    assert dataset(tmp_path, {"data.val_fraction": 0, "data.test_fraction": 0}).class_pixels("train").tolist() == [
        16,
        16,
    ]


def test_labels_that_are_lost_in_the_gap_or_go_untested_are_named(tmp_path):
    labels = np.zeros((130, 160), np.uint8)
    labels[:3, :3] = 1
    found = dataset(write_scene(tmp_path, labels=labels))
    assert (
        f"{1 - np.sum(list(owned(found).values())) / labels.size:.0%} of the labels lie in that gap" in found.how_split
    )
    assert "the test labels have no pixel of" in found.notes[0]
