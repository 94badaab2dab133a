import multiprocessing
import os

import pytest
import torch
import toys
from hypothesis import settings

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"
# Inductor would start a pool of compilers, and try each instruction set in a process of its own.
os.environ |= {"TORCHINDUCTOR_COMPILE_THREADS": "1", "TORCHINDUCTOR_VEC_ISA_OK": "1"}
if "PYTEST_XDIST_WORKER" in os.environ:  # the workers already fill the cores
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)

# Importing these takes ten seconds, so the server that loaders' workers and ``toys.forked`` start from does it once.
SLOW_IMPORTS = "glcmnet.runs.stepping glcmnet.runs.training glcmnet.plots.figures numba timm torch._dynamo"
multiprocessing.set_forkserver_preload(SLOW_IMPORTS.split())

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def blobs(tmp_path_factory):
    return toys.write_blobs(tmp_path_factory.mktemp("data") / "blobs")


@pytest.fixture(scope="session")
def trained(blobs, tmp_path_factory):
    """A finished run that has learned the blobs. Tests must not change it."""
    out = tmp_path_factory.mktemp("trained") / "run"
    length = {"train.steps": 60, "train.validate_every": 20, "train.lr": 5e-3}
    toys.run(blobs, out, length | {"glcm.learn_bins": True, "augment.quarter_turns": False})
    return out


@pytest.fixture
def fails(capsys):
    """Run a command that must fail, and return its message."""

    def run(*words):
        assert toys.glcmnet(*words) == 1
        return capsys.readouterr().err

    return run
