"""The manual's examples run, and its lists of keys, features and names are complete."""

import json
import re
import shlex
import shutil
import tomllib
from functools import partial
from pathlib import Path

import lightning
import numpy as np
import pytest
import timm
import toys
import yaml
from toys import REPOSITORY

import glcmnet
from glcmnet import FEATURES
from glcmnet.cli.parser import parse
from glcmnet.runs.config.loading import load_config
from glcmnet.runs.config.schema import Config
from glcmnet.settings import keys_of
from glcmnet.studies.plan import Study, load_study

PAGES = {path.stem: path for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]}
NEED_DATA_OR_DEVICES = "results", "randen", "performance", "devices"
EXTRAS = set(tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["optional-dependencies"])
SHORT = {"train.steps": 1}


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def write_scene():
    picture, strokes = toys.blob(0, 100, 120)[0], np.zeros((100, 120), np.uint8)
    strokes[5::10, :40], strokes[5::10, 80:] = 1, 2
    toys.geotiff("scene.tif", picture[..., 0] / np.float32(10) - 20)
    toys.geotiff("strokes.tif", strokes)
    toys.geotiff("truth.tif", np.where(np.indices(strokes.shape)[1] < 60, 1, 2).astype(np.uint8))
    toys.save(Path("scene.png"), picture)
    toys.save(Path("painted.png"), np.choose(strokes[..., None], [picture, (0, 0, 255), (255, 0, 0)]).astype(np.uint8))


def forcing(call, **forced):
    return lambda *arguments, **keywords: call(*arguments, **keywords | forced)


def run_python(code, names):
    """Run an example with small networks and short training, and without downloading weights."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timm, "create_model", forcing(timm.create_model, pretrained=False))
        patch.setattr(glcmnet, "GLCMNet", partial(glcmnet.GLCMNet, widths=(8, 8, 8)))
        patch.setattr(glcmnet, "train", partial(glcmnet.train, toys.TINY | SHORT))
        patch.setattr(lightning, "Trainer", forcing(lightning.Trainer, max_epochs=1, limit_train_batches=2))
        exec(code, names)


def run_shell(code, page):
    for line in code.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["make"]:
            assert f"\n{words[1]}:" in (REPOSITORY / "Makefile").read_text()
        elif words[:2] == ["pip", "install"]:
            assert set(re.findall(r"\w+", words[2].partition("[")[2])) <= EXTRAS
        elif "glcmnet" in words:
            run_command(words[words.index("glcmnet") + 1 :], page)


def run_command(words, page):
    if "--help" in words:
        with pytest.raises(SystemExit, match="0"):
            parse(words)
    elif words[0] == "demo" or page in NEED_DATA_OR_DEVICES:  # the demo has its own test
        parse(words)
    else:
        assert toys.glcmnet(*words, *toys.flags(SHORT) * (words[0] in ("train", "compare"))) == 0


@pytest.mark.parametrize("page", PAGES)
def test_every_example_runs(page, blobs, here):
    shutil.copytree(blobs, "data/mine")
    Path("config.yaml").write_text("data: {root: data/mine}")
    write_scene()
    names = {}
    for language, code in re.findall(r"```(\w*)\n(.*?)```", text_of(page), re.DOTALL):
        if language == "python":
            run_python(code, names)
        elif language == "sh":
            run_shell(code, page)
        elif language == "yaml":
            named = re.match(r"# (\S+\.yaml)\n", code)
            (path := Path(named[1] if named else "config.yaml")).write_text(code)
            (load_study if "variants:" in code else load_config)(path)
        elif language == "json":
            json.loads(code)
        else:
            assert language == "text", "name the language of each block, so that no example goes unrun"


@pytest.mark.parametrize("page", PAGES)
def test_links_and_named_files_exist(page):
    for link in re.findall(r"\]\(([^)#:]+)[)#]", text_of(page)):
        assert (PAGES[page].parent / link).exists()
    for name in re.findall(r"experiments/[\w/]+\.(?:py|yaml)", text_of(page)):
        assert (REPOSITORY / name).exists()


@pytest.mark.parametrize(("page", "schema"), [("configs", Config), ("studies", Study)])
def test_every_key_is_described(page, schema):
    rows = dict(re.findall(r"^\| `([\w.]+)` \|.*?\| (.*) \|$", text_of(page), re.MULTILINE))
    assert rows.keys() == dict(keys_of(schema)).keys()
    assert all(rows[name].startswith(field.description) for name, field in keys_of(schema))


def test_every_feature_has_its_formula():
    table = text_of("layer").partition("## Features")[2].partition("## ")[0]
    assert all(f"`{name}`" in table for name in FEATURES)


def test_every_public_name_is_in_the_api_reference():
    assert set(re.findall(r"^::: glcmnet\.(\w+)$", text_of("api"), re.MULTILINE)) == set(glcmnet.__all__)


def test_every_extra_is_described():
    assert set(re.findall(r"^\| `(\w+)` \|", text_of("install"), re.MULTILINE)) == EXTRAS


def test_every_page_is_in_the_sites_menu():
    menu = re.findall(r'"([\w/]+\.md)"', (REPOSITORY / "zensical.toml").read_text())
    assert {REPOSITORY / name for name in menu} == {*PAGES.values(), REPOSITORY / "CHANGELOG.md"}


def test_the_citation_names_this_version():
    assert yaml.safe_load((REPOSITORY / "CITATION.cff").read_text(encoding="utf-8"))["version"] == glcmnet.__version__
