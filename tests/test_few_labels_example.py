import csv
import importlib
import sys

import numpy as np
import pytest
import toys
from scipy.ndimage import distance_transform_cdt


@pytest.fixture
def study(monkeypatch):
    monkeypatch.syspath_prepend(toys.REPOSITORY)
    return importlib.import_module("experiments.few_labels.study")


def test_more_dabs_add_to_fewer_and_all_are_true(study):
    mask = np.repeat(np.uint8([[1, 2, 0]]), 90, 0).repeat(60, 1)
    (few,), (many,) = (study.draws.dabbed([mask], dabs, draw=0) for dabs in (2, 8))
    assert all(0 < (few == value).sum() <= 2 * 81 < (many == value).sum() for value in (1, 2))
    assert (many[few > 0] == few[few > 0]).all()
    assert (many[many > 0] == mask[many > 0]).all()


def test_the_scored_radar_pixels_lie_apart_from_those_that_train(study, here):
    toys.save(here / "polsf/images/scene.png", np.zeros((400, 400, 3), np.uint8))
    toys.save(here / "polsf/masks/scene.png", np.ones((400, 400), np.uint8))
    [(_, trained)], [(_, scored)] = study.draws.radar(here, draw=1)
    assert trained.any()
    assert distance_transform_cdt(trained == 0)[scored > 0].min() > study.draws.GAP


def test_the_study_scores_both_models_and_keeps_its_scores(study, here, monkeypatch, capsys):
    def blobs(root, draw):
        pairs = [toys.blob(draw + number) for number in range(2)]
        return [[(image, mask // 255 + 1)] for image, mask in pairs]

    forest = {"model": {"architecture": "forest", "arguments": {"trees": 10}}}, {"window": 7}
    network = toys.TINY | {"train.steps": 1}, {}
    monkeypatch.setattr(study, "MODELS", {"forest": forest, "network": network})
    monkeypatch.setattr(study, "SETS", {"radar": blobs, "steel": blobs})
    monkeypatch.setattr(study, "DRAWS", {"forest": range(3), "network": range(2)})
    monkeypatch.setattr(sys, "argv", ["study", "data", "--out", "out", "--labels", "5 dabs"])
    study.main()
    printed = capsys.readouterr().out
    rows = list(csv.DictReader((here / "out/runs.csv").read_text().splitlines()))
    assert len(rows) == 30
    scores = {row["variant"]: float(row["mean_iou"]) for row in rows if (row["model"], row["draw"]) == ("forest", "0")}
    assert scores["maps"] > max(70, scores["none"] + 10)  # a blob differs from its ground only in roughness
    assert (here / "out/few-labels.png").exists()
    monkeypatch.setattr(study, "measure", None)
    study.main()
    assert capsys.readouterr().out == printed
