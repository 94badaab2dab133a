"""Ours or theirs, through every command that writes."""

import shutil
from pathlib import Path

import pytest
import toys
from toys import contents, flags, glcmnet, save

from glcmnet.console import UserError
from glcmnet.inference import export
from glcmnet.io.outputs import Outputs

COMMANDS = {
    "check --data.root data --sheet out/sheet.png": "out/sheet.png",
    "maps data/images/0.png --out out/maps.npy": "out/maps.npy",
    "maps data/images/0.png data/images/1.png --out out": "out/1.tif",
    "predict run data/images/0.png --out out": "out/0.png",
    "predict run data/images/1.png --out out": "out/areas.csv",
    "predict run data/images/2.png --out out --probabilities": "out/probabilities/2.tif",
    "evaluate run --out out": "out/scores.csv",
    "export run --out out/model.onnx": "out/model.onnx",
    "compare study.yaml --out out": "out/results.md",
}


@pytest.fixture
def work(here, blobs, trained):
    shutil.copytree(blobs, "data")
    shutil.copytree(trained, "run")
    return here


def write(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return Path(path)


@pytest.mark.parametrize("command", COMMANDS)
def test_only_our_unedited_outputs_are_replaced_unasked(work, fails, monkeypatch, command):
    monkeypatch.setattr(export, "export", lambda model, facts, path: path.write_text("a model"))  # the real one is slow
    write("study.yaml", "variants: {a: {model.architecture: p8, glcm.source: none, data.root: data}}")
    words, path = command.split(), write(COMMANDS[command])
    before = contents(work)
    assert f"{path} exists, and glcmnet has no record" in fails(*words)
    assert contents(work) == before
    assert glcmnet(*words, "--overwrite") == 0
    shutil.move("out", "moved"), shutil.copytree("moved", "out")
    assert glcmnet(*words) == 0
    write(path, "corrected")
    assert f"{path} has been edited" in fails(*words)
    assert path.read_text() == "corrected"


def test_no_input_is_replaced_under_any_name(work, fails):
    shutil.copytree("data/images", "site/overlays")
    Path("link").symlink_to("data")
    before = contents(work)
    for command in [
        "predict run site/overlays --out site",
        "predict run data/images --out link/images",
        "maps data/images/0.png --out link/images/0.png",
        "check --data.root data --sheet link/masks/0.png",
        "evaluate run --out run",
    ]:
        fails(*command.split(), "--overwrite")
    write("config.yaml", "seed: 1")
    assert "is an input" in fails("train", "config.yaml", "--data.root", "data", "--out", ".", "--overwrite", *flags())
    assert "model.init is the run" in fails(
        "train", "--data.root", "data", "--out", "run", "--model.init", "run", "--overwrite"
    )
    assert contents(work) == before | {work / "config.yaml": b"seed: 1"}


def test_overwriting_a_run_removes_its_own_files_and_no_others(work):
    assert glcmnet("evaluate", "run") == 0
    old = next(work.glob("run/overlays/*.png"))
    mine = [
        write(f"run/{name}")
        for name in ("overlays/figure.png", "evaluation/2026/report.docx", "evaluation/test/scores.csv")
    ]
    assert glcmnet("train", "--data.root", "data", "--out", "run", "--overwrite", *flags({"data.split_seed": 1})) == 0
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert not old.exists()
    assert not (work / "run/evaluation/test/metrics.json").exists()


@pytest.mark.parametrize("name", ["split.json", "log.csv", "checkpoints/best.pt"])
def test_a_users_files_are_not_taken_for_a_run(work, fails, name):
    mine = write(f"out/{name}", '{"train": [], "val": [], "test": []}')
    for words in ([], ["--resume"]):
        assert f"{mine} exists" in fails("train", "--data.root", "data", "--out", "out", *flags(), *words)


def test_predictions_do_not_replace_a_runs_overlays(work, fails):
    assert "another kind of result" in fails("predict", "run", "data/images", "--out", "run")


def test_the_scores_of_other_data_are_kept(work, fails):
    for site in "ab":
        toys.write_blobs(work / site / "new", [20 + ord(site)])
        assert glcmnet("evaluate", "run", "--data.root", f"{site}/new") == 0
    assert glcmnet("evaluate", "run", "--data.root", "b/new") == 0
    assert len(list(work.glob("run/evaluation/on-new*/metrics.json"))) == 2
    assert glcmnet("evaluate", "run", "--data.root", "a/new", "--out", "scores") == 0
    assert "that of other data" in fails("evaluate", "run", "--out", "scores")


def test_a_copy_of_a_run_is_resumed_in_its_own_folder(here, blobs, fails):
    toys.run(blobs, Path("run"))
    shutil.copytree("run", "copy")
    before = contents("run")
    assert "say which to replace" in fails("train", "copy/config.yaml", "--overwrite")
    assert glcmnet("train", "copy/config.yaml", "--resume", "--train.epochs", 3) == 0
    assert contents("run") == before
    assert len(toys.log(here / "copy")) == 1 + 3


def test_the_demo_keeps_a_picture_that_is_not_its_own(here, fails):
    save(here / "demo/demo.png", toys.blob(0)[0])
    assert "demo.png exists" in fails("demo", "--out", "demo")


def test_a_file_that_appears_during_the_work_is_kept(here):
    with pytest.raises(UserError, match="no record"), Outputs().writing(here / "a.txt") as partial:
        write(partial, "ours"), write("a.txt")
    assert contents(here) == {here / "a.txt": b"mine"}


@pytest.mark.parametrize("command", [("predict", "run"), ("maps",)])
def test_the_result_of_another_image_of_the_same_name_is_kept(work, fails, command):
    for day in (1, 2):
        save(Path(f"day{day}/a.png"), toys.blob(day)[0])
    assert glcmnet(*command, "day1", "--out", "out") == 0
    before = contents(Path("out"))
    assert "other data" in fails(*command, "day2", "--out", "out")
    assert contents(Path("out")) == before
    assert glcmnet(*command, "day1", "--out", "out") == 0
    assert glcmnet(*command, "day2", "--out", "out", "--overwrite") == 0
