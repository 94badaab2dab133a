"""Time each command, start-up included, on a small and a ten times larger input. Takes about three minutes.

``--using`` times ``export`` instead, and then a loaded run against its exported model. That needs the ``onnx`` extra.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image
from timing import race, save

from glcmnet import load_run
from glcmnet.cli import main

COUNTS = (4, 40)
TRAIN = "--train.epochs 1 --model.pretrained false --data.cache cache"
STROKES = (
    "--data.images scene.png --data.masks strokes.png --data.ignore 0 --data.val_fraction 0 --data.test_fraction 0"
)

# A child's peak memory starts at its parent's, so a small process starts the command.
PEAK = (
    "import resource as r, subprocess as s, sys; status = s.run(sys.argv[1:], stdout=sys.stderr).returncode;"
    "print(status, r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
)


def measure(*words):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", PEAK, sys.executable, *words], capture_output=True, text=True)
    status, peak = map(int, done.stdout.split())
    assert not status, done.stderr
    return {"seconds": time.perf_counter() - start, "peak GB": peak * (1 if sys.platform == "darwin" else 1024) / 1e9}


def glcmnet(*words):
    return measure("-m", "glcmnet", *words)


def write_inputs():
    """Write two data sets of 480×320 photographs, and a scene of three textures with a few strokes on each."""
    pixels = np.pad(skimage.data.coffee(), [(0, 400), (0, 400), (0, 0)], "symmetric")
    for count in COUNTS:
        for number in range(count):
            crop = pixels[11 * number :, 13 * number :][:320, :480]
            for name, content in [("images/{}.jpg", crop), ("masks/{}.png", (crop[..., 0] > 128) * np.uint8(255))]:
                path = Path(str(count), name.format(number))
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(content).save(path)
    Path("study.yaml").write_text("variants: {RGB: {glcm.source: none}, in-model: {}}")
    textures = [np.tile(getattr(skimage.data, name)(), 2)[:300] for name in ("brick", "grass", "gravel")]
    scene, strokes = np.concatenate(textures), np.zeros((3, 300, 1024), np.uint8)
    for dab in range(8):
        strokes[:, 30 + 30 * dab :, 40 + 125 * dab :][:, :12, :16] = np.arange(1, 4)[:, None, None]
    Image.fromarray(np.dstack([scene, scene[:, ::-1], 255 - scene])).save("scene.png")
    Image.fromarray(np.concatenate(strokes)).save("strokes.png")


def lines_for(count):
    lines = [
        f"check --data.root {count}",
        f"train --data.root {count} --out run{count} {TRAIN}",
        f"evaluate run{COUNTS[0]} --data.root {count}",
        f"predict run{COUNTS[0]} {count}/images --out masks{count}",
        f"maps {count}/images --out maps{count}",
        f"features {count}/images --masks {count}/masks --out table{count}.csv",
    ]
    return {f"{line.split()[0]}, {count} images": line for line in lines}


def commands():
    lines = lines_for(COUNTS[0]) | {
        "forest, train": f"train {STROKES} --model.architecture forest --out forest",
        "forest, predict": "predict forest scene.png --out map",
        "demo, 10 steps": "demo --train.steps 10",
    }
    # A first pass, in this process and in another folder, compiles the kernels. That happens once for an install.
    with tempfile.TemporaryDirectory() as other, contextlib.chdir(other), contextlib.redirect_stdout(io.StringIO()):
        write_inputs()
        assert not any(main(line.split()) for line in lines.values())
    lines |= lines_for(COUNTS[1]) | {"--help": "--help"}
    lines[f"compare, {COUNTS[0]} images"] = f"compare study.yaml --data.root {COUNTS[0]} --out study {TRAIN}"
    found = {name: glcmnet(*line.split()) for name, line in lines.items()}
    return found | {"import torch": measure("-c", "import torch")}


def using_a_run():
    import onnxruntime

    glcmnet(*f"train --data.root {COUNTS[0]} --out run {TRAIN}".split())
    found = {"export": glcmnet("export", "run", "--out", "model.onnx")}
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # idle threads would slow torch's turn
    run, session = load_run("run", "cpu"), onnxruntime.InferenceSession("model.onnx", options)
    for name in (f"{COUNTS[0]}/images/0.jpg", "scene.png"):
        picture = run.read(name)
        exported = partial(session.run, None, {"images": picture[:][None].numpy()})
        seconds = race({"predict": partial(run.predict, picture), "onnxruntime": exported}, budget=3)
        found["{1}×{0}".format(*picture.shape)] = seconds | {"ratio": seconds["onnxruntime"] / seconds["predict"]}
    return found | {"seconds": race({"load_run": partial(load_run, "run", "cpu")})}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--using", action="store_true", help="time export, load_run, predict and onnxruntime")
    using = parser.parse_args().using
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs()
        results = using_a_run() if using else commands()
    save("using" if using else "commands", results)
