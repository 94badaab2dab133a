"""Time each command, start-up included, on a small and a ten times larger input.

Needs the ``onnx`` extra. Takes about seven minutes.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from timing import photograph, race, save

from glcmnet import load_run

SIDES = (2590, 8192)  # ten times the pixels
STUDY = """
base: {train.epochs: 1, model.pretrained: false, data.cache: cache}
variants: {RGB: {glcm.source: none}, in-model: {}}
"""

# A process that measures stays small itself, since a child's peak memory starts at its parent's.
PEAK = (
    "import resource as r, subprocess as s, sys; status = s.run(sys.argv[1:], stdout=sys.stderr).returncode;"
    "print(status, r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
)


def measure(*words, status=0):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", PEAK, sys.executable, *words], capture_output=True, text=True)
    ended, kilobytes = map(int, done.stdout.split())
    assert ended == status, done.stderr
    return {"seconds": time.perf_counter() - start, "peak GB": kilobytes * 1024 / 1e9}


def glcmnet(line, status=0):
    return measure("-m", "glcmnet", *line.split(), status=status)


def write_inputs():
    Path("study.yaml").write_text(STUDY)
    pixels = (photograph(SIDES[1], colour=True)[0].permute(1, 2, 0) * 255).byte().numpy()
    for side in SIDES:
        Image.fromarray(pixels[:side, :side]).save(f"{side}.jpg")
    for count in (8, 80):
        for number in range(count):
            crop = pixels[7 * number :, 11 * number :][:320, :480]
            for name, content in [("images/{}.jpg", crop), ("masks/{}.png", (crop[..., 0] > 128) * np.uint8(255))]:
                path = Path(str(count), name.format(number))
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(content).save(path)


def main():
    write_inputs()
    found = {"import torch": measure("-c", "import torch"), "--help": glcmnet("--help")}
    found["a config mistake"] = glcmnet("train --glcm.levls 8", status=1)
    for count in (8, 80):
        lines = [
            f"check --data.root {count}",
            f"train --data.root {count} --out run{count} --train.epochs 1 --model.pretrained false --data.cache cache",
            f"evaluate run8 --data.root {count}",
            f"predict run8 {count} --out masks{count}",
            f"compare study.yaml --data.root {count} --out study{count}",
        ]
        found |= {f"{line.split()[0]}, {count} images": glcmnet(line) for line in lines}
    for side in SIDES:
        found[f"maps, {side}²"] = glcmnet(f"maps {side}.jpg --out maps.npy")
        found[f"predict, {side}²"] = glcmnet(f"predict run8 {side}.jpg --out masks")
        found[f"predict, {side}², auto"] = glcmnet(f"predict run8 {side}.jpg --out masks --precision auto")
    found["export"] = glcmnet("export run8 --out model.onnx")
    return found | {"seconds in Python, 480×320": using_a_run()}


def using_a_run():
    import onnxruntime

    run, session = load_run("run8"), onnxruntime.InferenceSession("model.onnx")
    picture = run.read("8/images/0.jpg")
    feed = {"images": picture[:][None].numpy()}
    jobs = {"load_run": lambda: load_run("run8"), "predict": lambda: run.predict(picture)}
    return race(jobs) | race({"onnxruntime": lambda: session.run(None, feed)})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        results = main()
    save("commands", results)
