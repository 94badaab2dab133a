import csv
import json
import shutil
from importlib.util import find_spec

import numpy as np
import onnxruntime
import pytest
import tifffile
import torch
import toys
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toys import blob, glcmnet, save

from glcmnet import GLCM, console, load_run
from glcmnet.runs import maps
from glcmnet.runs.tiles import label_in_tiles


@given(st.integers(1, 70), st.integers(1, 70))
def test_tiles_cover_any_size(height, width):
    logits = torch.randn(3, height, width)
    labels = label_in_tiles(lambda *region: logits[:, *region].clone(), (height, width), tile=24, overlap=8)
    assert torch.equal(labels.long(), logits.argmax(0))


def test_tiles_that_disagree_are_blended_without_a_step():
    def logits_of(rows, columns):  # a slanted boundary, which each tile puts elsewhere and spoils at its own edge
        y, x = torch.meshgrid(torch.arange(200)[rows], torch.arange(60)[columns], indexing="ij")
        score = x - 20.0 - rows.start / 6
        score[(y == rows.start) & (y > 0)] = 99
        return torch.stack([0 * score, score])

    boundary = (label_in_tiles(logits_of, (200, 60), tile=96, overlap=48) == 0).sum(1)
    assert boundary.diff().abs().max() == 1


def test_tiled_predictions_equal_whole_ones(trained):
    run, image = load_run(trained), blob(50, 1100, 90)[0]
    with torch.no_grad():
        whole = run.model(torch.from_numpy(image).permute(2, 0, 1)[None].to(run.device))[0].argmax(0)
    assert (run.predict(image) != whole.cpu().numpy()).mean() < 1e-4


def test_bf16_is_used_only_when_asked_for(trained, here):
    image, types, labels = blob(50)[0], [], []
    for options in ({}, {"precision": "bf16-mixed"}):
        run = load_run(trained, "cpu", **options)
        run.model.register_forward_hook(lambda _, __, logits: types.append(logits.dtype))
        labels.append(run.predict(image))
    assert types == [torch.float32, torch.bfloat16]
    assert np.mean(labels[0] != labels[1]) < 0.01
    save(here / "a.png", image)
    assert glcmnet("predict", trained, "a.png", "--out", "out", "--precision", "bf16-mixed") == 0
    assert np.mean((np.asarray(Image.open("out/a.png")) > 0) != labels[1]) < 0.01
    with pytest.raises(ValueError, match="bf16-mixed"):
        load_run(trained, precision="bf16")


@pytest.mark.parametrize(
    ("module", "words", "advice"),
    [
        ("onnxscript", "export run --out run.onnx", "pip install onnxscript"),
        ("sklearn", "train --data.root . --out run --model.architecture cooccurrence", "pip install scikit-learn"),
    ],
)
def test_a_missing_extra_says_what_to_install(here, fails, monkeypatch, module, words, advice):
    monkeypatch.setattr(console, "find_spec", lambda name: None if name == module else find_spec(name))
    assert advice in fails(*words.split())
    assert not (here / "run").exists()


def test_predict_needs_only_the_run_and_carries_on_past_a_bad_file(trained, here, fails):
    shutil.copytree(trained, "moved")
    text = (here / "moved/config.yaml").read_text()
    (here / "moved/config.yaml").write_text(
        text.replace("pretrained: false", "pretrained: true").replace("root: ", "root: gone")
    )
    image, mask = blob(50)
    for name in ("a.png", "b.png", "B.bmp", "deep/b.png"):
        save(here / "new" / name, image)
    save(here / "new/grey.png", image[..., 0])
    (here / "new/bad.jpg").write_text("junk")
    assert "bad.jpg is unreadable" in fails("predict", "moved", "new", "new/a.png", "--out", "out")
    assert len(list(here.glob("out/*.png"))) == len(list(here.glob("out/overlays/*.png"))) == 5
    predicted = np.asarray(Image.open("out/a.png"))
    assert set(np.unique(predicted)) == {0, 255}
    assert (predicted == mask).mean() > 0.85
    assert glcmnet("predict", "moved", "new/a.png", "--out", "out") == 0


def test_predict_does_not_write_over_images_or_masks(trained, here, fails):
    toys.write_blobs(here, [0])
    assert "holds the images" in fails("predict", trained, "images", "--out", "images", "--overwrite")
    assert "is not a prediction" in fails("predict", trained, "images", "--out", "masks")
    assert "not a run folder" in fails("predict", "images", "images", "--out", "out")


def test_evaluate_repeats_the_runs_scores_and_scores_other_data(trained, here):
    assert glcmnet("evaluate", trained, "--out", "own") == 0
    assert (
        json.loads((here / "own/metrics.json").read_text())["test"]
        == json.loads((trained / "metrics.json").read_text())["test"]
    )

    toys.write_blobs(here / "data/=1+1", [20, 21])
    toys.write_blobs(here / "data/b", [20])
    assert glcmnet("evaluate", trained, "--data.root", "data", "--out", "other") == 0
    rows = list(csv.DictReader((here / "other/scores.csv").open()))
    assert [row["image"] for row in rows] == ["'=1+1/images/20.png", "'=1+1/images/21.png", "b/images/20.png"]
    red = (np.asarray(Image.open("other/errors/21.png"))[..., 1] == 0).mean()
    assert 100 * red == pytest.approx(float(rows[1]["misclassification"]))


@pytest.mark.parametrize("suffix", ["npy", "tif"])
@pytest.mark.parametrize(
    ("words", "options"),
    [
        ([], {}),
        (
            ["--stride", 3, "--window", 9, "--offsets", "[[-2, 1], [0, 1]]"],
            {"stride": 3, "window": 9, "offsets": [(-2, 1), (0, 1)]},
        ),
        (["--levels", 256, "--features", "ASM"], {"levels": 256, "features": ["asm"]}),
    ],
)
def test_banded_maps_equal_the_whole_images(here, monkeypatch, suffix, words, options):
    monkeypatch.setattr(maps, "_BAND", 1)
    image = blob(0, 131, 50)[0]
    assert glcmnet("maps", save(here / "a.png", image), "--out", f"m.{suffix}", *words) == 0
    written = (np.load if suffix == "npy" else tifffile.imread)(f"m.{suffix}")
    assert written.dtype == np.float32
    np.testing.assert_array_equal(
        written, GLCM(mode="hard", **options)(torch.from_numpy(image).permute(2, 0, 1)[None])[0]
    )


def test_maps_draws_a_sheet_and_leaves_no_partial_file(here, monkeypatch, fails):
    image = save(here / "a.png", blob(0)[0])
    assert glcmnet("maps", image, "--out", "sheet.png") == 0
    assert "the image itself" in fails("maps", image, "--out", image)
    monkeypatch.setattr(GLCM, "forward", lambda *_: (_ for _ in ()).throw(OSError("disk full")))
    assert "disk full" in fails("maps", image, "--out", "m.npy")
    assert sorted(path.name for path in here.iterdir()) == ["a.png", "sheet.png"]


@pytest.mark.parametrize(
    "settings", [None, {"glcm.source": "precomputed", "glcm.stride": 2, "model.new_filters": "random"}]
)
def test_the_onnx_export_runs_at_other_sizes(trained, blobs, here, settings):
    if settings:
        toys.run(blobs, trained := here / "run", settings)
    assert glcmnet("export", trained, "--out", "model.onnx") == 0
    session, model = onnxruntime.InferenceSession("model.onnx"), load_run(trained, "cpu").model
    for size in [(33, 90), (64, 32)]:
        images = torch.from_numpy(blob(30, *size)[0]).permute(2, 0, 1)[None] / 255
        logits, wanted = session.run(None, {"images": images.numpy()})[0], model(images).detach().numpy()
        np.testing.assert_allclose(logits, wanted, atol=2e-3)
        np.testing.assert_array_equal(logits.argmax(1), wanted.argmax(1))
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"])["foreground"] == [255]
