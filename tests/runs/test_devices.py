"""Two CPU processes, launched in each of the ways that users launch them."""

import socket

import numpy as np
import pytest
import torch
import toys
from toys import flags, log, weights

from glcmnet import load_run
from glcmnet.runs.evaluate import score_examples
from glcmnet.runs.folder import RunFolder

TWO = {"train.devices": 2, "train.strategy": "ddp", "data.val_fraction": 0.3, "train.batch_size": 2}
LEARNED = TWO | {"glcm.learn_bins": True, "glcm.planes": "learned"}

# The command, with each rank leaving its last weights and the files that it wrote.
WATCHED = """
import os, pathlib, sys, torch
from glcmnet.cli import main
from glcmnet.training.task import SegmentationTask
written, rename = [], pathlib.Path.replace
pathlib.Path.replace = lambda path, target: written.append(str(target)) or rename(path, target)
tasks = []
SegmentationTask.on_train_end = lambda task: tasks.append(task)
status = main()
for task in tasks:
    torch.save((dict(task.model.named_parameters()), written), f"rank{task.global_rank}.pt")
sys.exit(status)
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def launch(launcher, root, out, settings, *more):
    with open("watched.py", "w") as script:  # noqa: PTH123
        script.write(WATCHED)
    words = ["watched.py", "train", "--data.root", root, "--out", out, *flags(settings), *more]
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    environments = [{}]
    if launcher == "torchrun":
        options = "--nproc-per-node=2", f"--master-port={meeting['MASTER_PORT']}", "--run-path", "--start-method=fork"
        words = ["-m", "torch.distributed.run", *options, *words]
    elif launcher == "slurm":  # two nodes of one task each
        job = {"SLURM_NTASKS": "2", "SLURM_NTASKS_PER_NODE": "1", "SLURM_JOB_NAME": "test", "SLURM_LOCALID": "0"}
        environments = [job | {"SLURM_PROCID": rank, "SLURM_NODEID": rank} for rank in "01"]
        words += ["--train.devices", 1, "--train.nodes", 2]
    children = [toys.forked(*words, environment=meeting | own) for own in environments]
    assert list(map(toys.status, children)) == [0] * len(children)


def test_ranks_stay_in_step_and_resume(blobs, here):
    launch("lightning", blobs, "whole", LEARNED)
    (first, _), (second, written) = (torch.load(f"rank{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert first["front.texture.layers.0.quantizer.log_widths"].abs().max() > 0
    assert not [path for path in written if "whole" in path]

    launch("torchrun", blobs, "parts", LEARNED | {"train.epochs": 1})
    launch("torchrun", blobs, "parts", LEARNED, "--resume")
    assert log(here / "whole") == log(here / "parts")
    torch.testing.assert_close(weights(here / "whole"), weights(here / "parts"), rtol=0, atol=0)


def test_three_images_on_two_nodes_score_as_on_one_and_share_a_cache(blobs, here):
    settings = TWO | {"glcm.source": "precomputed", "data.cache": "cache", "train.lr": 0.01, "train.epochs": 6}
    launch("slurm", blobs, "run", settings)
    metrics = RunFolder(here / "run").metrics()
    found = toys.dataset(blobs, settings)
    assert (len(found.split["val"]), metrics["hardware"]["processes"]) == (3, 2)
    alone = score_examples(load_run("run"), found.split["val"], found.reader)
    assert np.all(np.sum(alone["confusion"], axis=0))  # both classes are predicted, so a repeat would show
    assert metrics["val"]["misclassification"] == pytest.approx(alone["misclassification"], abs=1e-9)

    toys.run(blobs, "single", settings | {"train.devices": 1, "train.strategy": "auto", "data.cache": "other"})
    shared, own = ({path.name: path.read_bytes() for path in here.glob(f"{name}/*/*")} for name in ("cache", "other"))
    assert shared == own
