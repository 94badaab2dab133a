"""The manual's snippets run, and its tables of keys and features are complete."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import toys
from toys import REPOSITORY

from glcmnet import FEATURES
from glcmnet.cli.parser import parse
from glcmnet.runs.config.loading import load_config
from glcmnet.runs.config.schema import Config
from glcmnet.settings import keys_of
from glcmnet.studies.plan import Study

PAGES = {path.stem: path for path in [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]}


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def write_scene():
    picture, strokes = toys.blob(0, 100, 120)[0], np.zeros((100, 120), np.uint8)
    strokes[5::10, :40], strokes[5::10, 80:] = 1, 2
    toys.geotiff("scene.tif", picture[..., 0] / np.float32(10) - 20)
    toys.geotiff("strokes.tif", strokes)
    toys.save(Path("scene.png"), picture)
    toys.save(Path("painted.png"), np.choose(strokes[..., None], [picture, (0, 0, 255), (255, 0, 0)]).astype(np.uint8))


def run_command(words, page):
    parse(words)
    # The demo has its own test, and these pages' commands need public data or several devices.
    if words[0] != "demo" and page not in ("results", "randen", "devices"):
        assert toys.glcmnet(*words, *toys.flags() * (words[0] in ("train", "compare"))) == 0


@pytest.mark.parametrize("page", PAGES)
def test_every_snippet_runs(page, blobs, here):
    shutil.copytree(blobs, "data/mine")
    Path("config.yaml").write_text("data: {root: data/mine}")
    write_scene()
    names = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text_of(page), re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "yaml":
            Path("study.yaml" if "variants:" in code else "config.yaml").write_text(code)
            load_config("config.yaml")
        else:
            for words in re.findall(r"\bglcmnet (.*)", code):
                run_command(shlex.split(words, comments=True), page)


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
