import csv
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
import toys
from toys import flags, glcmnet, log, run, weights

from glcmnet import load_run
from glcmnet.console import UserError
from glcmnet.runs.folder import RunFolder

OWN = {"model.architecture": "toys.pointwise", "model.arguments": {"dropout": 0.3}}


def assert_same_run(one, other):
    assert log(one) == log(other)
    for name in ("last", "best"):
        torch.testing.assert_close(weights(one, name), weights(other, name), rtol=0, atol=0)
    assert RunFolder(one).metrics()["test"] == RunFolder(other).metrics()["test"]


def test_a_run_learns_and_holds_what_it_should(trained):
    metrics = json.loads((trained / "metrics.json").read_text())
    assert metrics["test"]["mean_iou"] > 0.8
    assert list(metrics["test"]["iou"]) == ["background", "foreground"]
    assert {"format_version", "seed", "versions"} <= metrics.keys()
    assert metrics["val"]["mean_iou"] == max(float(line.split(",")[3]) for line in log(trained)[1:])
    assert (trained / "curves.png").exists()
    assert len(list(trained.glob("overlays/*.png"))) == 2
    assert weights(trained)["front.texture.layers.0.quantizer.log_widths"].abs().max() > 1e-3


@pytest.mark.parametrize("settings", [{}, {"data.crop": 44, "glcm.stride": 2, "glcm.window": [3, 9]}])
def test_precomputed_and_in_model_train_alike_step_for_step(blobs, tmp_path, settings):
    settings = settings | {"augment.enabled": False, "train.steps": 5, "train.validate_every": 1}
    for source in ("precomputed", "in_model", "none"):
        run(blobs, tmp_path / source, settings | {"glcm.source": source})
    assert_same_run(tmp_path / "precomputed", tmp_path / "in_model")
    losses = [[float(line.split(",")[2]) for line in log(tmp_path / source)[1:]] for source in ("none", "in_model")]
    assert losses[0][0] == pytest.approx(losses[1][0], abs=1e-6)
    assert losses[0][-1] != pytest.approx(losses[1][-1], abs=1e-6)


@pytest.mark.parametrize("settings", [{"glcm.learn_bins": True}, OWN | {"train.optimizer": "sgd"}])
def test_two_and_two_epochs_equal_four(blobs, tmp_path, settings):
    run(blobs, tmp_path / "whole", settings | {"train.epochs": 4})
    run(blobs, tmp_path / "parts", settings)
    run(blobs, tmp_path / "parts", settings | {"train.epochs": 4, "train.workers": 1}, resume=True)
    assert_same_run(tmp_path / "whole", tmp_path / "parts")


def test_resuming_after_a_stop_at_each_write(blobs, tmp_path, monkeypatch):
    settings = OWN | {
        "train.steps": 3,
        "train.validate_every": 2,
        "train.schedule": "cosine",
        "train.optimizer": "rmsprop",
    }
    run(blobs, tmp_path / "whole", settings)
    rename = Path.replace
    for allowed in range(99):
        renames = iter(range(allowed))

        def failing(path, target, renames=renames):
            if next(renames, None) is None:
                raise InterruptedError
            return rename(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing)
            try:
                run(blobs, tmp_path / str(allowed), settings)
                break
            except InterruptedError:
                pass
        run(blobs, tmp_path / str(allowed), settings, resume=True)
        assert_same_run(tmp_path / "whole", tmp_path / str(allowed))
    assert allowed > 8


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_a_killed_run_says_so_and_resumes_from_its_folder_alone(blobs, tmp_path, sent, status):
    settings = {"train.epochs": 12}
    child = toys.forked("-m", "glcmnet", "train", "--data.root", blobs, "--out", tmp_path / "killed", *flags(settings))
    while not (tmp_path / "killed/checkpoints/last.pt").exists() and child.is_alive():
        time.sleep(0.01)
    os.kill(child.pid, sent)
    assert toys.status(child) == status
    assert glcmnet("train", "--out", tmp_path / "killed", "--resume") == 0
    run(blobs, tmp_path / "whole", settings)
    assert_same_run(tmp_path / "whole", tmp_path / "killed")


def test_a_run_is_not_overwritten_or_changed_unasked(blobs, here, fails):
    shutil.copytree(blobs, "data")
    command = ["train", "--data.root", "data", *flags()]
    assert glcmnet(*command) == 0
    out = here / "runs/data-in_model-seed0"
    before = (out / "metrics.json").read_bytes()
    (out / "notes.txt").write_text("mine")
    assert "holds a finished run" in fails(*command)
    assert "glcm.levels was 32, not 8" in fails(*command, "--resume", "--glcm.levels", 8)
    assert "already taken 4 steps" in fails(*command, "--resume", "--train.epochs", 1)
    assert "Did you mean" in fails(*command, "--overwrite", "--model.encoder", "resnet81")
    with RunFolder(out).locked():
        assert "another process" in fails(*command, "--overwrite")
    assert glcmnet(*command, "--resume") == 0
    toys.save(here / "data/masks/3.png", toys.blob(4)[1])
    assert "data has changed, at images/3.png" in fails(*command, "--resume")
    assert (out / "metrics.json").read_bytes() == before
    assert glcmnet(*command, "--overwrite", "--train.epochs", 3) == 0
    assert (json.loads(before)["steps"], RunFolder(out).metrics()["steps"]) == (4, 6)
    assert (out / "notes.txt").exists()


def test_a_nan_loss_stops_the_run(blobs, tmp_path):
    with pytest.raises(UserError, match=r"NaN.*train\.lr"):
        run(blobs, tmp_path, OWN | {"train.lr": 1e30, "train.epochs": 9})
    assert not RunFolder(tmp_path).finished


def test_loading_a_run_imports_and_unpickles_nothing(blobs, tmp_path, fails):
    run(blobs, tmp_path, OWN)
    with pytest.raises(UserError, match="imports nothing"):
        load_run(tmp_path)
    assert "give --model.architecture again" in fails("train", "--out", tmp_path, "--resume")
    assert load_run(tmp_path, architecture=toys.pointwise).predict(toys.blob(0)[0]).shape == (40, 48)
    torch.save({"format_version": 1, "model": Path("an object")}, RunFolder(tmp_path).best)
    with pytest.raises(UserError, match="plain values"):
        load_run(tmp_path, architecture=toys.pointwise)


@pytest.fixture(scope="module")
def plain(blobs, tmp_path_factory):
    run(blobs, out := tmp_path_factory.mktemp("plain"), {"train.steps": 2, "train.validate_every": 2})
    return out


@pytest.mark.parametrize(
    "setting",
    [
        ("train.precision", "bf16-mixed"),
        ("train.optimizer", "sgd"),
        ("train.loss", "ce"),
        ("train.momentum", 0.5),
        ("train.weight_decay", 0.1),
        ("train.schedule", "constant"),
        ("train.encoder_share", 0.2),
        ("glcm.planes", "learned"),
        ("glcm.shuffle", True),
        ("glcm.window", None),
        ("glcm.distances", [2]),
        ("glcm.stages", [1]),
        ("data.resize", [32, 64]),
        ("data.crop", 64),
        ("data.crops", "anywhere"),
        ("augment.affine", 1),
        ("augment.sharpness", 0.5),
        ("augment.contrast", 0.5),
    ],
    ids=lambda setting: setting[0],
)
def test_each_option_changes_the_training_and_the_run_still_predicts(blobs, plain, tmp_path, setting):
    metrics = run(blobs, tmp_path, {"train.steps": 2, "train.validate_every": 2} | dict([setting]))
    assert np.sum(metrics["test"]["confusion"]) == 2 * 40 * 48
    assert not torch.equal(weights(tmp_path)["body.head.weight"], weights(plain)["body.head.weight"])


def test_batches_that_are_finished_after_their_transfer_train_alike(blobs, plain, tmp_path, monkeypatch):
    monkeypatch.setattr("glcmnet.training.datamodule.SegmentationData._device", lambda _: "an accelerator")
    run(blobs, tmp_path, {"train.steps": 2, "train.validate_every": 2, "train.workers": 0})
    assert_same_run(tmp_path, plain)


def test_a_logger_gets_the_scores_and_deep_supervision_trains_its_heads(blobs, tmp_path):
    settings = {"train.logger": "CSVLogger", "model.deep_supervision": True, "model.widths": [4] * 3, "train.epochs": 1}
    run(blobs, tmp_path, settings)
    before = weights(tmp_path)["body.side_heads.0.weight"]
    run(blobs, tmp_path, settings | {"train.epochs": 2}, resume=True)
    assert not torch.equal(weights(tmp_path)["body.side_heads.0.weight"], before)
    rows = [
        row for path in sorted(tmp_path.glob("lightning_logs/*/metrics.csv")) for row in csv.DictReader(path.open())
    ]
    logged = [(int(row["step"]), float(row["val_mean_iou"])) for row in rows if row["val_mean_iou"]]
    assert logged == [
        (int(line.split(",")[0]) - 1, pytest.approx(float(line.split(",")[3]))) for line in log(tmp_path)[1:]
    ]


def test_with_no_fractions_every_label_is_trained_on_and_the_run_says_so(blobs, here, capsys, fails):
    assert (
        glcmnet(
            "train", "--data.root", blobs, "--out", "run", *flags({"data.val_fraction": 0, "data.test_fraction": 0})
        )
        == 0
    )
    assert "no test score" in capsys.readouterr().out
    assert len(RunFolder(here / "run").split()["train"]) == 10
    assert not {"val", "test"} & RunFolder(here / "run").metrics().keys()
    assert "has no test images" in fails("evaluate", "run")


def test_a_batch_that_cannot_train_is_refused_before_anything_is_written(blobs, here, fails):
    settings = {"train.batch_size": 1, "model.widths": [4] * 5}
    assert "train.batch_size" in fails("train", "--data.root", blobs, "--out", "run", *flags(settings))
    assert not (here / "run").exists()


def test_a_command_that_succeeds_ends_with_its_own_last_line(blobs, here):
    code = "import sys, triton, warnings, glcmnet.cli as cli, glcmnet.runs.training as t; real = t.plan_run\n"
    code += "t.plan_run = lambda *a: warnings.warn('old', FutureWarning) or real(*a)\nsys.exit(cli.main())"
    words = "train", "--data.root", blobs, "--out", "run", *flags()
    child = toys.process("-c", code, *words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    shown = child.communicate()[0]
    assert (child.returncode, shown.splitlines()[-1]) == (0, "The run is in run")
    assert "note:" not in shown


@pytest.mark.parametrize("bands", [1, 5])
def test_deep_files_with_any_bands_train_and_keep_their_range(tmp_path, bands):
    root = toys.write_blobs(tmp_path / "data")
    for path in list(root.glob("images/*")):
        deep = np.tile(toys.blob(int(path.stem))[0], 2)[..., :bands].astype(np.int16) * 16 - 100
        tifffile.imwrite(path.with_suffix(".tif"), deep.squeeze())
        path.unlink()
    run(root, tmp_path / "run", {"data.value_range": [-100, 3980]})
    loaded = load_run(tmp_path / "run")
    assert loaded.model.front.out_channels == 7 * bands
    np.testing.assert_allclose(loaded.read(root / "images/0.tif")[:][0], toys.blob(0)[0][..., 0] / 255, atol=1e-6)


@pytest.mark.parametrize("source", ["precomputed", "in_model"])
def test_textures_train_on_mosaics(tmp_path, source):
    settings = {
        "glcm.source": source,
        "train.steps": 60,
        "train.validate_every": 60,
        "train.lr": 5e-3,
        "train.loss": "ce",
    }
    assert run(toys.write_textures(tmp_path / "data"), tmp_path / "run", settings)["test"]["misclassification"] < 15
