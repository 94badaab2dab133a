"""The defaults adapt to the data, and never to what the user has given."""

import numpy as np
import pytest
import torch
import toys
from toys import REPOSITORY, glcmnet

from glcmnet import GLCMNet, SegmentationData
from glcmnet.runs.config.loading import flatten, load_config, make_config
from glcmnet.runs.folder import RunFolder
from glcmnet.runs.planning import plan_run
from glcmnet.training.optimizers import make_optimizer


def planned(root, settings=None):
    return plan_run(make_config({"data.root": root}, settings or {})).config


def write_stripes(root, first, second):
    """Write images whose two halves have stripes along these directions."""
    random, places = np.random.default_rng(0), np.indices((40, 40))
    mask = (places[1] >= 20).astype(np.uint8)
    for number in range(6):
        waves = [np.sin(np.tensordot(across, places, 1) + number) for across in (first, second)]
        image = 128 + 60 * np.choose(mask, waves) + random.normal(0, 5, mask.shape)
        toys.save(root / "images" / f"{number}.png", image.astype(np.uint8))
        toys.save(root / "masks" / f"{number}.png", mask)
    return root


def test_the_budget_follows_the_images(blobs):
    small, large = planned(blobs), planned(blobs, {"data.resize": [600, 600]})
    assert (small.data.crop, small.train.batch_size, small.train.steps) == (48, 32, 400)
    assert (large.data.crop, large.train.batch_size, large.train.steps) == (128, 8, 2000)
    assert large.train.validate_every == 400


def write_noise(root, sides, rare=()):
    """Write images of two classes. Those whose numbers are in ``rare`` have a third."""
    random = np.random.default_rng(0)
    for number, side in enumerate(sides):
        mask = np.tri(side, dtype=np.uint8)
        mask[:8, :8] = 2 * (number in rare)
        toys.save(root / "images" / f"{number}.png", random.integers(0, 256, mask.shape, np.uint8))
        toys.save(root / "masks" / f"{number}.png", mask)
    return root


def test_the_crop_follows_the_images_that_hold_most_pixels(tmp_path):
    root = write_noise(tmp_path, [32] * 5 + [200] * 2)
    assert planned(root, {"data.val_fraction": 0, "data.test_fraction": 0}).data.crop == 128


def test_a_class_that_validation_lacks_is_noted(tmp_path):
    root = write_noise(tmp_path / "data", [32] * 3, rare=(0, 2))
    (tmp_path / "split.json").write_text('{"train": ["0"], "val": ["1"], "test": ["2"]}')
    notes = plan_run(make_config({"data.root": root, "data.split": tmp_path / "split.json"})).notes
    assert [note.split(",")[0] for note in notes] == ["the val labels have no pixel of class_2"]


@pytest.mark.parametrize(
    ("first", "second", "flips", "turns"),
    [((1, 0), (0, 1), True, False), ((0.7, 0.7), (0.7, -0.7), False, False), ((1, 0), (2, 0), True, True)],
)
def test_crops_are_not_turned_into_another_class(tmp_path, first, second, flips, turns):
    root = write_stripes(tmp_path, first, second)
    for augment in (planned(root).augment, SegmentationData(root).augment):
        assert (augment.flip > 0, augment.quarter_turns) == (flips, turns)
    assert ("augment.quarter_turns false" in str(plan_run(make_config({"data.root": root})).notes)) != turns
    assert planned(root, {"augment.quarter_turns": True}).augment.quarter_turns


def test_given_epochs_win_over_the_budget_and_over_earlier_steps(blobs):
    for config in (planned(blobs, {"train.epochs": 7}), make_config({"train.steps": 9}, {"train.epochs": 7})):
        assert (config.train.epochs, config.train.steps) == (7, None)


def test_check_prints_the_plan_and_a_run_records_it(blobs, here, capsys):
    assert glcmnet("check", "--data.root", blobs) == 0
    assert "Plan: 400 steps of 32 crops of 48×48" in capsys.readouterr().out
    command = ["train", "--data.root", blobs, "--out", "run", "--train.accelerator", "cpu"]
    assert glcmnet(*command, "--model.pretrained", "false", "--model.widths", 4, 4, "--train.steps", 1) == 0
    saved = RunFolder(here / "run").config()
    assert (saved.data.crop, saved.train.batch_size, saved.train.encoder_share) == (48, 32, 1)
    assert glcmnet(*command, "--resume", "--train.epochs", 2) == 0
    assert RunFolder(here / "run").metrics()["steps"] == 2


def test_format_1_and_the_papers_recipe_do_not_adapt(blobs, tmp_path):
    (tmp_path / "old.yaml").write_text("format_version: 1")
    for file in (tmp_path / "old.yaml", REPOSITORY / "experiments/paper/recipe.yaml"):
        config = load_config(file, {"data.root": blobs})
        before, after = (flatten(own.model_dump()) for own in (config, plan_run(config).config))
        assert {name for name in before if before[name] != after[name]} <= {"data.classes", "data.root"}
        assert (config.train.epochs, config.train.loss, config.augment.perspective) == (120, "dice", 0.5)


def test_the_encoder_takes_its_share_of_the_rate():
    model = GLCMNet(2, None, pretrained=False, widths=[4, 4])
    before = {name: weight.detach().clone() for name, weight in model.named_parameters()}
    sum(weight.sum() for weight in model.parameters()).backward()
    make_optimizer("sgd", model, 0.1, 0, 0, False, encoder_share=0.25).step()
    for name, weight in model.named_parameters():
        torch.testing.assert_close(weight, before[name] - (0.025 if name.startswith("body.encoder") else 0.1))
