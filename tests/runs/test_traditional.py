import numpy as np
import pytest
import toys
from PIL import Image
from toys import flags, glcmnet, run

from glcmnet import load_run
from glcmnet.models.baselines import BASELINES

TRADITIONAL = [name for name, baseline in BASELINES.items() if baseline.fitted and name != "forest"]


def settings_of(method):
    small = {"lbp": {"radius": 5}, "p8": {"radius": 5, "size": 32}}.get(method, {"sigma": 1.5})
    small |= {"vote": 1} if method in ("cooccurrence", "gabor", "watershed") else {}
    small |= {"merge": 300} if method == "watershed" else {}
    source = "in_model" if method == "cooccurrence" else "none"
    return {
        "model.architecture": method,
        "model.arguments": small,
        "glcm.source": source,
        "glcm.offsets": [[0, 1], [1, 0]],
    }


@pytest.mark.parametrize("method", TRADITIONAL)
def test_each_method_separates_textures_and_loads_again(tmp_path, method):
    root = toys.write_textures(tmp_path / "data")
    error = run(root, tmp_path / "run", settings_of(method))["test"]["misclassification"]
    assert error < 12
    predicted = load_run(tmp_path / "run").predict(root / "composite.png")
    assert 100 * np.mean(predicted + 1 != np.asarray(Image.open(root / "mask.png"))) == pytest.approx(error)


@pytest.mark.parametrize("method", ["cooccurrence", "p8"])
def test_two_classes_of_labelled_images(blobs, tmp_path, method):
    metrics = run(blobs, tmp_path, settings_of(method))
    assert min(metrics[split]["mean_iou"] for split in ("val", "test")) > 0.7
    assert run(blobs, tmp_path, settings_of(method), resume=True) == metrics


def test_mistakes_name_their_fix(blobs, here, fails):
    command = ["train", "--data.root", blobs, "--out", "run"]
    assert glcmnet(*command, *flags(settings_of("lbp"))) == 0
    assert "only networks" in fails("export", "run", "--out", "run.onnx")
