"""Runs that a release saved open whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import toys
from PIL import Image
from toys import REPOSITORY, glcmnet, log

from glcmnet import load_run, train

FIXTURES = sorted((REPOSITORY / "tests/fixtures").glob("format*"))


@pytest.fixture(params=FIXTURES, ids=lambda path: path.name)
def saved(request, here):
    shutil.copytree(request.param, here, dirs_exist_ok=True, copy_function=shutil.copyfile)
    return here


def read(path):
    return json.loads(Path(path).read_text())


def test_it_gives_the_same_logits(saved):
    image = torch.from_numpy(np.array(Image.open("data/images/train/0.png"))).permute(2, 0, 1)
    torch.testing.assert_close(load_run("run", "cpu").model(image[None])[0], torch.from_numpy(np.load("logits.npy")))


def test_it_is_scored_again_on_the_split_that_it_saved_and_predicts(saved):
    assert glcmnet("evaluate", "run", "--data.root", "data", "--split", "test") == 0
    assert read("run/evaluation/test/metrics.json")["test"].items() >= read("run/metrics.json")["test"].items()
    assert glcmnet("predict", "run", "data/images/train/0.png", "--out", "out") == 0
    values = np.array([first for first, *_ in load_run("run").config.data.classes.values()])
    np.testing.assert_array_equal(np.asarray(Image.open("out/0.png")), values[np.load("logits.npy").argmax(0)])


def test_it_resumes_as_its_release_would_have(saved):
    split = read("run/split.json")
    assert glcmnet("train", "--out", "run", "--resume", "--data.root", "data", "--train.steps", 6) == 0
    assert read("run/split.json") | {"format_version": 0} == split | {"format_version": 0}
    wanted = np.loadtxt("log-of-six-steps.csv", delimiter=",", skiprows=1)[:, :3]
    np.testing.assert_allclose(np.loadtxt(log(saved / "run")[1:], delimiter=",")[:, :3], wanted, rtol=2e-3)


def test_it_is_ours_to_replace_and_to_start_from(saved):
    data = {"root": "data", "split": "run/split.json"}  # it was trained on what the folders now declare as test
    tuned = train(toys.TINY | {"model.widths": [4, 4]}, data=data, model={"init": "run"}, out="tuned")
    assert tuned.config.model.encoder == "ghostnet_050"
    Path("run/overlays/figure.png").write_text("mine")
    assert glcmnet("train", "--out", "run", "--overwrite", "--data.root", "data", *toys.flags()) == 0
    assert sorted(path.name for path in saved.glob("run/**/*.png")) == ["4.png", "5.png", "curves.png", "figure.png"]
