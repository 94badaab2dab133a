import subprocess
import sys
from pathlib import Path

import pytest

from glcmnet.cli.parser import parse
from glcmnet.console import UserError
from glcmnet.runs.config.loading import dump_config, load_config, make_config

TEXT = """\
out: 2027-01-03
data:
  root: data\\béton
  classes: {no: 0, 7: 010, wall: "#ff00aa"}
model:
train: {lr: 1e-3, precision: 32}
glcm.source: None
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_saved_on_windows_reads_as_meant(tmp_path, encoding):
    (tmp_path / "a.yaml").write_text(TEXT, encoding=encoding, newline="\r\n")
    config = load_config(tmp_path / "a.yaml")
    assert (config.out, config.data.root) == (Path("2027-01-03"), Path("data/béton"))
    assert config.data.classes == {"no": [0], "7": [10], "wall": ["#FF00AA"]}
    assert (config.train.lr, config.train.precision, config.glcm.source) == (0.001, "32", "none")
    (tmp_path / "b.yaml").write_text(dump_config(config), encoding="utf-8")
    assert load_config(tmp_path / "b.yaml") == config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("glcm: {level: 8}", "unknown key 'glcm.level'. Did you mean 'glcm.levels'"),
        ("epochs: 3", "Did you mean 'train.epochs'"),
        ("trian: {lr: 1}", "Did you mean 'train"),
        ("train: {lr: fast}", "train.lr: .*number.*'fast'"),
        ("train: {lr: .nan}", "train.lr"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is given twice"),
        ("data:\n\troot: x", "line 2"),
        ("data:\n  classes:\n    a: #FF0000\n    b: 0", "colours need quotes"),
        ("data: {classes: {a: 0, b: 1}, ignore: 1}", "listed twice"),
        ("glcm: {window: 8}", "must be odd"),
        ("glcm: {source: precomputed, learn_bins: true}", "precomputed maps are hard"),
        ("glcm: {source: precomputed, mode: soft}", "precomputed maps are hard"),
        ("format_version: 99", "upgrade"),
        ("seed: !!python/object/apply:os.getpid []", "constructor"),
        ("- a list", "key: value"),
    ],
)
def test_mistakes_name_the_file_and_the_fix(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UserError, match=f"a.yaml.*{message}"):
        load_config(tmp_path / "a.yaml")


def test_mode_follows_whether_the_layer_learns():
    modes = [
        make_config({"glcm": given}).glcm.keywords(3)["mode"]
        for given in ({}, {"learn_bins": True}, {"planes": "learned"})
    ]
    assert modes == ["hard", "soft", "soft"]


def test_flags():
    words = "--out 007 --glcm.learn-bins --train.lr=3e-4 --glcm.features asm,entropy mean --glcm.offsets 0 1 1 -1"
    more = "--data.ignore #9b9b9b 255 --data.value_range -5 4095 --glcm.window 5"
    more += " --train.devices 2 --model.pretrained false"
    config = make_config(parse(["train", *words.split(), *more.split(), "--data.root", "Tile: #1"]).settings)
    assert (config.out, config.data.root, config.train.lr, config.train.devices) == (
        Path("007"),
        Path("Tile: #1"),
        3e-4,
        2,
    )
    assert (config.glcm.learn_bins, config.model.pretrained, config.glcm.window) == (True, False, [5])
    assert (config.glcm.features, config.glcm.offsets) == (["asm", "entropy", "mean"], [(0, 1), (1, -1)])
    assert (config.data.ignore, config.data.value_range) == (["#9B9B9B", 255], (-5, 4095))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train --glcm.sorce none", "Did you mean 'glcm.source'"),
        ("train --model.architecture lpb", "Did you mean 'lbp'"),
        ("train --model.architecture lbp", "glcm.source set to none"),
        ("train --model.arguments {layers:15}", "for other architectures"),
        ("train", "--data.root"),
        ("check --data.root nowhere", "nowhere is not a folder"),
        ("maps a.png --out a.jpg", ".npy"),
        ("compare nothing.yaml", "nothing.yaml is not a file"),
        ("predict nowhere a.png --out b", "not a run folder"),
    ],
)
def test_a_mistake_ends_in_one_message_before_torch_loads(here, words, message):
    code = "import sys; from glcmnet.cli import main; status = main(); print('torch' in sys.modules); sys.exit(status)"
    done = subprocess.run([sys.executable, "-c", code, *words.split()], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "False\n", 1)
    assert message in done.stderr
