import csv
import json
import re
import shutil
from importlib.util import find_spec

import numpy as np
import onnxruntime
import pytest
import rasterio
import tifffile
import torch
import toys
from PIL import Image
from toys import blob, glcmnet, save

from glcmnet import GLCM, console, load_run
from glcmnet.inference import predictor


def test_tiled_predictions_equal_whole_ones(trained):
    run, image = load_run(trained), blob(50, 1100, 90)[0]
    with torch.no_grad():
        whole = run.model(torch.from_numpy(image).permute(2, 0, 1)[None].to(run.device))[0].argmax(0)
    assert (run.predict(image) != whole.cpu().numpy()).mean() < 1e-4


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_bf16_is_used_only_when_asked_for(trained, blobs, here, monkeypatch, command):
    types, make = [], predictor.for_inference

    def watched(*arguments):
        quick = make(*arguments)
        quick.register_forward_hook(lambda _, __, logits: types.append(logits.dtype))
        return quick

    monkeypatch.setattr(predictor, "for_inference", watched)
    for words, wanted in [([], torch.float32), (["--precision", "bf16-mixed"], torch.bfloat16)]:
        types.clear()
        assert (
            glcmnet(command, trained, *[blobs / "images/0.png"] * (command == "predict"), "--out", "out", *words) == 0
        )
        assert set(types) == {wanted}


def test_predict_follows_changes_to_the_model(trained):
    run, image = load_run(trained, "cpu"), blob(50)[0]
    assert run.predictor() is run.predictor()
    assert run.predict(image).any()
    with torch.no_grad():
        run.model.body.head.bias[0] += 1000
    assert not run.predict(image).any()


def test_bf16_changes_few_labels(trained):
    exact, quick = (load_run(trained, "cpu", precision=name).predict(blob(50)[0]) for name in ("32", "bf16-mixed"))
    assert np.mean(exact != quick) < 0.01
    with pytest.raises(ValueError, match="bf16-mixed"):
        load_run(trained, precision="bf16")


def test_a_missing_extra_says_what_to_install(here, fails, monkeypatch):
    monkeypatch.setattr(console, "find_spec", lambda name: None if name == "onnxscript" else find_spec(name))
    assert "pip install onnxscript" in fails("export", "run", "--out", "run.onnx")


def test_probabilities_and_their_average_over_flips(trained, here):
    run, image = load_run(trained, "cpu"), blob(50, 32, 48)[0]
    with torch.no_grad():
        wanted = run.model(torch.from_numpy(image).permute(2, 0, 1)[None])[0].softmax(0).numpy()
    np.testing.assert_allclose(run.probabilities(image), wanted, atol=1e-4)
    averaged = (wanted + run.probabilities(image[:, ::-1])[..., ::-1]) / 2  # its training flipped, and did not turn
    assert np.abs(averaged - wanted).max() > 0.01
    assert glcmnet("predict", trained, save(here / "a.png", image), "--out", "out", "--probabilities", "--tta") == 0
    np.testing.assert_allclose(tifffile.imread("out/probabilities/a.tif"), averaged, atol=1e-4)
    np.testing.assert_array_equal(np.asarray(Image.open("out/a.png")), averaged.argmax(0) * 255)
    assert glcmnet("predict", trained, "a.png", "--out", "out") == 0
    assert not (here / "out/probabilities/a.tif").exists()  # it described the mask that has been replaced


def test_a_geotiff_keeps_its_place_and_its_gaps_and_gives_ground_areas(trained, here):
    image = blob(50)[0].clip(1).transpose(2, 0, 1)
    image[:, :, :7] = 0
    toys.geotiff("scene.tif", image, nodata=0)
    assert glcmnet("predict", trained, "scene.tif", "--out", "out", "--probabilities") == 0
    with rasterio.open("scene.tif") as scene, rasterio.open("out/scene.tif") as mask:
        assert (mask.crs, mask.transform) == (scene.crs, scene.transform)
        values = mask.read(1, masked=True)
        assert mask.colormap(1)[0] != mask.colormap(1)[255]
    np.testing.assert_array_equal(values.mask, image[0] == 0)
    with rasterio.open("out/probabilities/scene.tif") as shares:
        assert shares.descriptions == ("background", "foreground")
        np.testing.assert_array_equal(np.isnan(shares.read(1)), values.mask)

    assert glcmnet("predict", trained, save(here / "=b.png", blob(51)[0]), "--out", "out") == 0
    assert glcmnet("predict", trained, "=b.png", "--out", "out") == 0
    rows = [
        (row["image"], int(row["pixels"]), row["area_m2"]) for row in csv.DictReader((here / "out/areas.csv").open())
    ]
    assert rows[:2] == [
        ("scene.tif", count, f"{100.0 * count}") for count in ((values == 0).sum(), (values == 255).sum())
    ]
    assert [(row[0], row[2]) for row in rows[2:]] == [("'=b.png", "")] * 2


def test_a_forest_maps_a_radar_scene_from_a_few_strokes(here, capsys, fails):
    rough = np.indices((200, 240))[1] >= 120
    scene = np.random.default_rng(0).normal(-15, np.where(rough, 4, 1)).astype(np.float32)
    scene[:20], scene[50, 50] = -9999, -np.inf
    strokes = np.zeros(rough.shape, np.uint8)
    strokes[10::20, 10:70], strokes[10::20, 170:230] = 3, 7
    files = (
        "--data.images",
        toys.geotiff("scene.tif", scene, -9999),
        "--data.masks",
        toys.geotiff("strokes.tif", strokes, 0),
    )
    assert (
        glcmnet("train", *files, "--model.architecture", "forest", "--model.arguments", "{trees: 10}", "--out", "run")
        == 0
    )
    assert re.search("labelled blocks.*without a label: 0.*leans most on", capsys.readouterr().out, re.DOTALL)
    assert load_run("run").metrics["test"]["mean_iou"] > 0.9
    assert glcmnet("evaluate", "run") == glcmnet("predict", "run", "scene.tif", "--out", "map") == 0
    with rasterio.open("map/scene.tif") as mask:
        values = mask.read(1)
        np.testing.assert_array_equal(values == mask.nodata, scene < -9000)
    assert np.mean(values[20:] == np.where(rough, 7, 3)[20:]) > 0.9
    linear = toys.geotiff("linear.tif", 10 ** (scene[60:] / 10))
    assert "outside the run's range" in fails("predict", "run", linear, "--out", "map")


def test_another_bit_depth_needs_its_range(trained, here, fails):
    image = blob(50)[0]
    tifffile.imwrite("deep.tif", image * np.uint16(16))
    assert "deep.tif is 16-bit, but the run was trained on 8-bit" in fails(
        "predict", trained, "deep.tif", "--out", "out"
    )
    assert glcmnet("predict", trained, "deep.tif", "--out", "out", "--value_range", 0, 255 * 16) == 0
    wanted = load_run(trained).predict(image)
    np.testing.assert_array_equal(np.asarray(Image.open("out/deep.png")), wanted * 255)
    np.testing.assert_array_equal(load_run(trained).predict(image / np.float32(255)), wanted)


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
def test_the_maps_command_gives_the_layers_values(here, suffix):
    image, words = blob(0, 131, 50)[0], ["--stride", 3, "--window", 9, "--offsets", "[[-2, 1], [0, 1]]"]
    assert glcmnet("maps", save(here / "a.png", image), "--out", f"m.{suffix}", *words) == 0
    written = (np.load if suffix == "npy" else tifffile.imread)(f"m.{suffix}")
    layer = GLCM(mode="hard", stride=3, window=9, offsets=[(-2, 1), (0, 1)])
    assert written.dtype == np.float32
    np.testing.assert_array_equal(written, layer(torch.from_numpy(image).permute(2, 0, 1)[None])[0])


def test_maps_of_a_folder_share_one_automatic_range_and_take_bands_and_banks(here):
    scenes = np.random.default_rng(0).normal(-20, [[[[3]]], [[[9]]]], (2, 3, 40, 48)).astype(np.float32)
    for name, scene in zip("ab", scenes, strict=True):
        toys.geotiff(f"scenes/{name}.tif", scene)
    words = [
        "--bands",
        "1",
        "--value_range",
        "auto",
        "--features",
        "contrast",
        "--window",
        "5",
        "9",
        "--distances",
        "1",
        "2",
    ]
    assert glcmnet("maps", "scenes", "--out", "maps", *words) == 0
    layer = GLCM(
        mode="hard", window=9, offsets=[(0, 2)], features=["contrast"], value_range=np.percentile(scenes[:, 1], [1, 99])
    )
    for name, wanted in zip("ab", layer(torch.from_numpy(scenes[:, 1:2])), strict=True):
        with rasterio.open(f"maps/{name}.tif") as maps:
            assert (maps.count, maps.descriptions[3]) == (4, "w9/d2/contrast")
            assert maps.read(4).mean() == pytest.approx(wanted.mean().item(), rel=0.05)


def test_maps_draws_a_sheet_and_leaves_no_partial_file(here, monkeypatch, fails):
    image = save(here / "a.png", blob(0)[0])
    assert glcmnet("maps", image, "--out", "sheet.png") == 0
    assert "is an input" in fails("maps", image, "--out", image, "--overwrite")
    monkeypatch.setattr(GLCM, "forward", lambda *_: (_ for _ in ()).throw(OSError("disk full")))
    assert "disk full" in fails("maps", image, "--out", "m.npy")
    assert sorted(path.name for path in here.iterdir()) == [".glcmnet-written", "a.png", "sheet.png"]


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
