import csv
import importlib

import numpy as np
import pytest
import skimage.data
from PIL import Image
from toys import REPOSITORY


@pytest.fixture
def study(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY)
    return importlib.import_module("experiments.denoise.study")


def test_half_the_contrast_costs_six_decibels_and_no_patterns(study):
    faint = skimage.data.gravel()[:64, :96] // 2
    scores = study.measure(faint, faint * 2)
    assert scores["spectrum_error"] == pytest.approx(20 * np.log10(2))
    assert study.measure(faint + 1, faint)["lbp_distance"] == 0
    assert study.measure(np.full_like(faint, 9), faint)["lbp_distance"] > 0.5


def test_a_strength_may_cost_one_decibel(study):
    tried = {k: {"psnr": 30 - 0.4 * k, "lbp_distance": 1 / k} for k in (1, 2, 3)}
    assert study.choose(tried, {"psnr": 30}) == 2


def test_it_tests_only_what_it_chose_with_new_seeds_and_continues(study, here, monkeypatch):
    for k in range(3):
        Image.fromarray(skimage.data.gravel()[64 * k : 64 * k + 64, :70]).save(here / f"{k}.png")
    monkeypatch.setattr(study, "STRENGTHS", {method: own[:2] for method, own in study.STRENGTHS.items()})
    table = study.run_study(here, here / "out", steps=2, seeds=2)
    tested = [row for row in csv.DictReader((here / "out/runs.csv").read_text().splitlines()) if row["split"] == "test"]
    assert [row["seed"] for row in tested] == ["1", "2"] * 4
    assert len({row["psnr"] for row in tested}) == 8
    monkeypatch.delattr(study, "train_denoiser")
    assert study.run_study(here, here / "out", steps=2, seeds=2) == table
