import shutil
import unicodedata

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toys import blob, config, glcmnet, save, write_blobs, write_textures

from glcmnet.runs.config.schema import Data
from glcmnet.data.layout import Pair
from glcmnet.data.prepare import prepare
from glcmnet.data.split import make_split
from glcmnet.data.survey import Item


def names(root, settings=None):
    prepared = prepare(config(root, settings=settings))
    prepared.survey.refuse_problems()
    return {split: [item.pair.name for item in items] for split, items in prepared.split.items()}


def test_names_as_people_save_them(tmp_path):
    files = {
        "site 1.v2.JPG": "site 1.v2_mask.PNG",
        "Béton.png": unicodedata.normalize("NFD", "béton.png"),
        "day 2/a.bmp": "day 2/a.tif",
        "b_mask.png": "b_mask.png",
    }
    for number, (image, mask) in enumerate(files.items()):
        save(tmp_path / "Images" / image, blob(number, 30 + number)[0])
        save(tmp_path / "MASKS" / mask, blob(number, 30 + number)[1])
    for clutter in ("Images/Thumbs.db", "Images/._Béton.png", "MASKS/.DS_Store", "Images/notes.txt"):
        (tmp_path / clutter).write_text("not a picture")
    assert sorted(name for part in names(tmp_path).values() for name in part) == sorted(
        f"Images/{name}" for name in files
    )


def test_given_splits_are_kept_and_validation_comes_from_training(tmp_path):
    write_blobs(tmp_path / "Train", range(6))
    write_blobs(tmp_path / "test", range(6, 8))
    split = names(tmp_path)
    assert split["test"] == ["test/images/6.png", "test/images/7.png"]
    assert (len(split["train"]), split["val"][0][:5]) == (5, "Train")
    write_blobs(tmp_path / "val", [8])
    assert [len(part) for part in names(tmp_path).values()] == [6, 1, 2]


def test_folders_and_patterns_make_groups(tmp_path):
    for tile in range(4):
        write_blobs(tmp_path / "tiles" / f"Tile {tile}", range(3 * tile, 3 * tile + 3))
    assert [len(part) for part in names(tmp_path / "tiles").values()] == [6, 3, 3]
    split = names(write_blobs(tmp_path / "flat", [10, 11, 12, 20, 21, 30, 31]), {"data.groups": r"^\d"})
    assert [len({name[7] for name in part}) for part in split.values()] == [1, 1, 1]


@given(st.lists(st.integers(0, 12), min_size=6, max_size=60).filter(lambda g: len(set(g)) > 5), st.integers(0, 9))
def test_splits_are_whole_apart_and_keep_groups(groups, seed):
    items = [Item(Pair(str(k), "image", "mask", group=f"g{group}"), digest=str(k)) for k, group in enumerate(groups)]
    folds = [make_split(items, Data(split_seed=seed, folds=3, fold=fold), 0) for fold in range(3)]
    for split in [*folds, make_split(items, Data(split_seed=seed), 0)]:
        parts = [{item.pair.group for item in part} for part in split.values()]
        assert all(parts)
        assert sum(map(len, parts)) == len(set(groups))
        assert sum(map(len, split.values())) == len(items)
    assert sorted(item.pair.name for split in folds for item in split["test"]) == sorted(
        item.pair.name for item in items
    )


def test_copies_of_an_image_stay_in_one_split(tmp_path):
    write_blobs(tmp_path, range(6))
    for number in range(6):
        for folder in ("images", "masks"):
            save(tmp_path / folder / f"{number} copy.bmp", Image.open(tmp_path / folder / f"{number}.png"))
    assert all(len(part) == 2 * len({name[7] for name in part}) for part in names(tmp_path).values())


@pytest.mark.parametrize("command", ["check", "train"])
def test_every_problem_is_listed_at_once(here, fails, command):
    train = write_blobs(here / "data/train", range(8))
    shutil.copytree(write_blobs(here / "copy", [7]), here / "data/test")
    (train / "masks/0.png").unlink()
    (train / "images/1.png").unlink()
    save(train / "masks/2.png", blob(2)[1].T)
    save(train / "masks/3.png", blob(3)[1] // 2)
    (train / "images/4.png").write_bytes(b"junk")
    save(train / "masks/5.png", Image.fromarray(blob(5)[1]).rotate(10, Image.Resampling.BILINEAR))
    (train / "masks/6.png").unlink()
    save(train / "masks/6.jpg", blob(6)[1])
    message = fails(command, "--data.root", "data", "--data.classes", "{ground: 0, box: 255}")
    for wanted in [
        "8 problems",
        "images/0.png has no mask",
        "masks/1.png has no image",
        "masks/2.png is 40×48, but data/train/images/2.png is 48×40: images are read upright",
        "masks/3.png has unknown value 127",
        "images/4.png is unreadable",
        "anti-aliasing",
        "JPEG compression blurs",
        "is the same image as",
    ]:
        assert wanted in message
    assert not (here / "runs").exists()


def test_jpeg_masks_do_not_become_dozens_of_classes(here, fails):
    for number in range(3):
        save(here / f"images/{number}.png", blob(number)[0])
        save(here / f"masks/{number}.jpg", blob(number)[1])
    assert fails("check", "--data.root", ".").count("JPEG compression") == 3


def test_check_shows_shares_levels_and_a_sheet(here, blobs, capsys):
    assert glcmnet("check", "--data.root", blobs, "--sheet", "sheet.png") == 0
    shown = capsys.readouterr()
    assert "25.00%" in shown.out
    assert "Grey levels in use" in shown.out
    assert "value_range" not in shown.err
    assert Image.open("sheet.png").width > 500


def test_12_bit_data_in_16_bit_files_names_value_range(here, capsys):
    write_blobs(here / "data", range(3))
    for number in range(3):
        save(here / f"data/images/{number}.png", blob(number)[0][..., 0] * np.uint16(16))
    for command, flag in [
        (["check", "--data.root", "data"], "--data.value_range"),
        (["maps", "data/images/0.png", "--out", "m.npy"], "--value_range"),
    ]:
        assert glcmnet(*command) == 0
        assert flag[2:] in capsys.readouterr().err
        assert glcmnet(*command, flag, 0, 4095) == 0
        assert "flat" not in capsys.readouterr().err


def test_too_few_images_and_unknown_layouts(here, fails):
    assert "holds no labelled images" in fails("check", "--data.root", ".")
    assert "data.val_fraction" in fails("check", "--data.root", write_blobs(here / "two", range(2)))


def test_the_authors_mat_file_reads_as_the_folder_does(tmp_path):
    root = write_textures(tmp_path / "folder")
    textures = np.dstack([Image.open(path) for path in sorted(root.glob("textures/*"))])
    content = {}
    for name, pixels in {
        "dataRanden": Image.open(root / "composite.png"),
        "maskRanden": Image.open(root / "mask.png"),
        "trainRanden": textures,
    }.items():
        content[name] = np.full((1, 9), 0, object)
        content[name][0, 1] = np.asarray(pixels, float)
    scipy.io.savemat(tmp_path / "randenData.mat", content)
    folder, packed = (
        prepare(config(path, settings={"data.case": "b"})) for path in (root, tmp_path / "randenData.mat")
    )
    assert packed.survey.classes == folder.survey.classes == {"01": [1], "02": [2], "03": [3]}
    assert [item.fingerprint for item in packed.survey.items] == [item.fingerprint for item in folder.survey.items]
