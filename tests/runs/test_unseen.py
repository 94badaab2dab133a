"""No score counts what a run, or the one that it started from, was trained on."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import toys
from toys import blob, glcmnet, save

from glcmnet.console import UserError
from glcmnet.data.dataset import load_dataset
from glcmnet.runs.folder import RunFolder


def scored(folder):
    return {row["image"] for row in csv.DictReader(Path(folder, "scores.csv").read_text().splitlines())}


def test_evaluate_leaves_out_the_training_images_under_any_name(trained, blobs, here, capsys, fails):
    split = RunFolder(trained).split()
    assert glcmnet("evaluate", trained, "--data.root", blobs, "--out", "all") == 0
    assert scored("all") == {*split["val"], *split["test"]}
    said = capsys.readouterr().err
    assert all(name in said for name in split["train"])

    number = int(Path(next(iter(split["train"]))).stem)
    save(here / "new/images/a.png", blob(number)[0]), save(here / "new/masks/a.png", blob(99)[1])
    assert "--split train" in fails("evaluate", trained, "--data.root", "new", "--out", "new scores")


def test_changed_test_data_replaces_no_scores_and_brings_in_no_training_image(trained, blobs, here, fails):
    split, command = RunFolder(trained).split(), ("evaluate", trained, "--data.root", "data", "--split", "test")
    shutil.copytree(blobs, "data")
    assert glcmnet(*command, "--out", "out") == 0
    swapped, kept = split["test"]
    shutil.copy(here / "data" / next(iter(split["train"])), here / "data" / swapped)
    assert "that of other data" in fails(*command, "--out", "out")
    assert glcmnet(*command, "--out", "later") == 0
    assert scored("later") == {kept}


def test_a_scene_learned_from_strokes_is_scored_outside_them(here):
    image, truth = blob(0)
    strokes = np.where(np.indices(truth.shape)[0] % 8 == 0, truth // 2 + 1, 0).astype(np.uint8)
    for name, pixels in {"scene": image, "strokes": strokes, "truth": truth // 2 + 1}.items():
        save(here / f"{name}.png", pixels)
    settings = {"data.images": "scene.png", "data.masks": "strokes.png", "data.ignore": 0, "train.epochs": 1}
    toys.run(None, "run", settings | {"data.val_fraction": 0, "data.test_fraction": 0})
    assert glcmnet("evaluate", "run", "--data.images", "scene.png", "--data.masks", "truth.png", "--out", "out") == 0
    assert np.sum(json.loads(Path("out/metrics.json").read_text())["test"]["confusion"]) == np.sum(strokes == 0)


def test_fine_tuning_tests_on_nothing_that_any_earlier_run_learned(trained, blobs, here):
    toys.run(toys.write_blobs(here / "more", range(20, 23)), "tuned", {"model.init": trained, "train.epochs": 1})
    seen, learned = RunFolder(here / "tuned").trained_images(), RunFolder(trained).split()["train"]
    found = load_dataset(toys.config(blobs, settings={"data.test_fraction": 0.7}).data, seen=seen)
    assert {one.name for one in found.split["test"]} == {f"images/{n}.png" for n in range(10)} - learned.keys()
    assert "the earlier run learned from it" in str(found.skipped)
    toys.write_blobs(here / "old", [int(Path(name).stem) for name in learned])
    with pytest.raises(UserError, match=r"data\.test_fraction to 0"):
        load_dataset(toys.config("old").data, seen=seen)


def test_a_scene_is_tested_on_again_only_if_it_is_divided_as_before(here):
    root = toys.write_blobs(here / "data", [0], height=160, width=160)
    toys.run(root, "run", {"train.steps": 1})
    seen = RunFolder(here / "run").trained_images()
    assert load_dataset(toys.config(root).data, seen=seen).split["test"]
    with pytest.raises(UserError, match="split as that run did"):
        load_dataset(toys.config(root, settings={"data.split_seed": 1}).data, seen=seen)
