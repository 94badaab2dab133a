import json
import re
import shutil
import unicodedata
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import skimage.data
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toys import blob, dataset, glcmnet, save, split_names, write_blobs, write_textures

from glcmnet.console import UserError
from glcmnet.data.examples import Example
from glcmnet.data.layouts import LabelledImage
from glcmnet.data.options import DataOptions
from glcmnet.data.split import make_split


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
    assert sorted(name for part in split_names(tmp_path).values() for name in part) == sorted(
        f"Images/{name}" for name in files
    )


def test_given_splits_are_kept_and_validation_comes_from_training(tmp_path):
    write_blobs(tmp_path / "Train", range(6))
    write_blobs(tmp_path / "test", range(6, 8))
    split = split_names(tmp_path)
    assert split["test"] == ["test/images/6.png", "test/images/7.png"]
    assert (len(split["train"]), split["val"][0][:5]) == (5, "Train")
    write_blobs(tmp_path / "val", [8])
    assert [len(part) for part in split_names(tmp_path).values()] == [6, 1, 2]


def test_folders_and_patterns_make_groups(tmp_path):
    for tile in range(4):
        write_blobs(tmp_path / "tiles" / f"Tile {tile}", range(3 * tile, 3 * tile + 3))
    assert [len(part) for part in split_names(tmp_path / "tiles").values()] == [6, 3, 3]
    split = split_names(write_blobs(tmp_path / "flat", [10, 11, 12, 20, 21, 30, 31]), {"data.groups": r"^\d"})
    assert [len({name[7] for name in part}) for part in split.values()] == [1, 1, 1]


@given(st.lists(st.integers(0, 12), min_size=6, max_size=60).filter(lambda g: len(set(g)) > 5), st.integers(0, 9))
def test_splits_are_whole_apart_and_keep_groups(groups, seed):
    files = [
        LabelledImage(str(k), Path("image"), Path("mask"), None, f"g{group}", None) for k, group in enumerate(groups)
    ]
    examples = [Example(own, (8, 8, 1), np.uint8, "", "", "", own.name, np.ones(2)) for own in files]
    folds = [make_split(examples, DataOptions(split_seed=seed, folds=3, fold=fold), None, 0)[0] for fold in range(3)]
    for split in [*folds, make_split(examples, DataOptions(split_seed=seed), None, 0)[0]]:
        parts = [{example.files.group for example in part} for part in split.values()]
        assert all(parts)
        assert sum(map(len, parts)) == len(set(groups))
        assert sum(map(len, split.values())) == len(examples)
    assert sorted(one.name for split in folds for one in split["test"]) == sorted(one.name for one in examples)


@pytest.mark.parametrize("suffix", ["bmp", "jpg"])
def test_copies_stay_with_their_original_however_they_are_turned(tmp_path, suffix):
    photograph, turns = (
        skimage.data.astronaut(),
        [np.asarray, np.fliplr, np.rot90, lambda a: a.swapaxes(0, 1)[::-1, ::-1]],
    )
    for number in range(8):
        image, mask = photograph[50 * number :, 40 * number :][:45, :70], blob(number, 45, 70)[1]
        for name, turn in [(f"{number}", np.asarray), (f"{number} copy", turns[number % 4])]:
            save(tmp_path / f"images/{name}.{suffix}", turn(image))
            save(tmp_path / f"masks/{name}.png", turn(mask))
    found = dataset(tmp_path)
    assert all(len(part) == 2 * len({example.name[7] for example in part}) for part in found.split.values())
    assert "in 8 groups" in found.how_split


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_images_that_differ_in_a_detail_are_no_copies(tmp_path, suffix):
    for number in range(6):
        image = blob(0)[0]
        image[0, number] += 60
        save(tmp_path / f"images/{number}.{suffix}", image)
        save(tmp_path / f"masks/{number}.png", blob(0)[1])
    assert "groups" not in dataset(tmp_path).how_split


def test_a_flipped_copy_in_another_declared_split_is_refused(tmp_path):
    write_blobs(tmp_path / "train", range(4))
    for folder, pixels in zip(("images", "masks"), blob(2), strict=True):
        save(tmp_path / "test" / folder / "new.png", pixels[::-1])
    with pytest.raises(UserError, match="flipped or turned, in another split"):
        dataset(tmp_path)


def test_a_split_file_gives_the_folds_and_the_commands_say_so(here, capsys):
    write_blobs(here / "data", range(6))
    (here / "data/folds.json").write_text(json.dumps({"train": ["0", "1", "2"], "val": ["5"], "test": ["3", "4"]}))
    split = split_names("data", {"data.split": "folds.json"})
    assert [[name[7] for name in part] for part in split.values()] == [["0", "1", "2"], ["5"], ["3", "4"]]
    assert glcmnet("check", "--data.root", "data", "--data.split", "data/folds.json") == 0
    assert re.search("Split: declared by .*folds.json", capsys.readouterr().out)
    assert glcmnet("check", "--data.root", "data") == 0
    shown = capsys.readouterr()
    assert "val and test drawn with split_seed 0 from 6 images" in shown.out
    assert re.search("skipped .*folds.json", shown.err)


@pytest.mark.parametrize(("ending", "pattern"), [("", r"^\d"), (f"_jpg.rf.{'f' * 31}", None)])
def test_no_image_trains_whose_group_the_data_declares_for_testing(tmp_path, ending, pattern):
    for split, numbers in {"train": [10, 20, 30, 40], "test": [11, 50]}.items():
        for number, kind in product(numbers, (0, 1)):
            name = f"{number // 10}{ending}{number % 10}.png"
            save(tmp_path / split / ("images", "masks")[kind] / name, blob(number)[kind])
    found = dataset(tmp_path, {"data.groups": pattern, "data.val_fraction": 0})
    assert ["".join(one.files.image.name[0] for one in part) for part in found.split.values()] == ["234", "", "15"]
    assert [sentence[:14] for sentence in found.skipped] == ["train/images/1"]
    with pytest.raises(UserError, match="every training image is of one group"):
        dataset(tmp_path, {"data.groups": r"(a)?"})


def test_a_split_file_may_divide_a_folder_and_the_split_says_so(tmp_path):
    write_blobs(tmp_path / "eve", range(3)), write_blobs(tmp_path / "bob", range(3, 6))
    (tmp_path / "split.csv").write_text("0,test\n1,train\n2,train\nbob,val")
    found = dataset(tmp_path, {"data.split": "split.csv"})
    assert [len(part) for part in found.split.values()] == [2, 3, 1]
    assert "puts images of eve in several splits" in found.how_split


@pytest.mark.parametrize(
    ("folders", "values", "groups"),
    [
        ("benign malignant normal", [255, 255, 0], 12),
        ("glioma meningioma no_tumor", [255] * 3, 12),
        ("oak ash elm", [1, 2, 3], 12),
        ("benign/{} malignant/{} normal/{}", [255] * 3, 6),
        ("eve bob joe", [255] * 3, 3),
        ("normal_1 normal_2 tumour_1", [255] * 3, 3),
    ],
)
def test_folders_of_classes_are_no_groups_but_those_within_them_are(tmp_path, folders, values, groups):
    for number in range(12):
        folder, (image, mask) = folders.split()[number // 4].format(f"case {number // 2}"), blob(number)
        save(tmp_path / folder / f"{number}.png", image)
        save(tmp_path / folder / f"{number}_mask.png", np.minimum(mask, values[number // 4]))
    found = dataset(tmp_path)
    assert re.search(r"(\d+) (groups|images(?!, in))", found.how_split)[1] == str(groups)
    assert len({one.files.group for one in found.split["train"]}) == (3 if groups > 3 else 1)
    if groups == 12:
        for settings in ({"data.test_fraction": 0.25}, {"data.folds": 3, "data.fold": 1}):
            assert len({one.files.group for one in dataset(tmp_path, settings).split["test"]}) == 3


@pytest.mark.parametrize(
    ("ending", "real", "withheld", "is_kept"),
    [
        ("_gtFine_labelIds", [1, 3, 7, 11, 21], [0, 1, 3], False),
        ("_gtFine_labelTrainIds", [0, 1, 2, 255], [255], False),
        ("", [0, 255], [0], False),
        ("", [1, 3, 7, 11, 21], [1, 3], True),
        ("_gtFine_labelIds", [0, 1, 2], [0, 1], True),
    ],
)
def test_placeholders_for_withheld_test_masks_are_not_scored(tmp_path, ending, real, withheld, is_kept):
    for number in range(7):
        split, values = ("train", real) if number < 5 else ("test", withheld)
        save(tmp_path / f"images/{split}/{number}.png", blob(number)[0])
        save(
            tmp_path / f"masks/{split}/{number}{ending}.png",
            np.uint8(values)[np.indices((40, 48))[1] * len(values) // 48],
        )
    found = dataset(tmp_path)
    assert {one.files.split for one in found.split["test"]} == {"test" if is_kept else "train"}
    assert ("placeholders" in str(found.skipped)) != is_kept


def test_a_class_that_the_split_keeps_from_training_is_named(tmp_path):
    write_blobs(tmp_path / "train", range(4))
    write_blobs(tmp_path / "test", [4])
    save(tmp_path / "test/masks/4.png", blob(4)[1] // 2)
    with pytest.raises(UserError, match="no training pixels of rare"):
        dataset(tmp_path, {"data.classes": {"ground": 0, "box": 255, "rare": 127}})


def test_one_range_cannot_serve_two_depths(tmp_path):
    write_blobs(tmp_path, range(4))
    save(tmp_path / "images/2.png", blob(2)[0][..., 0] * np.uint16(257))
    assert dataset(tmp_path).depths == ["16-bit", "8-bit"]
    with pytest.raises(UserError, match=r"2\.png is 16-bit, but most images are 8-bit"):
        dataset(tmp_path, {"data.value_range": [0, 255]})


def test_floats_outside_the_unit_range_are_not_clamped_unasked(tmp_path):
    write_blobs(tmp_path, range(4))
    for number in range(4):
        (tmp_path / f"images/{number}.png").unlink()
        tifffile.imwrite(tmp_path / f"images/{number}.tif", blob(number)[0][..., 0] / np.float32(255) - 0.3)
    with pytest.raises(UserError, match=r"data\.value_range"):
        dataset(tmp_path)
    found = dataset(tmp_path, {"data.value_range": "auto"})
    pixels = [tifffile.imread(example.files.image) for example in found.split["train"]]
    assert found.options.value_range == pytest.approx(np.percentile(pixels, [1, 99]), abs=0.01)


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
    save(train / "masks/6.jpg", blob(6)[1] // 2)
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
        save(here / f"masks/{number}.jpg", blob(number)[1] // 2)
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
    folder, packed = (dataset(path, {"data.case": "b"}).inventory for path in (root, tmp_path / "randenData.mat"))
    assert packed.classes == folder.classes == {"01": [1], "02": [2], "03": [3]}
    assert [one.fingerprint for one in packed.examples] == [one.fingerprint for one in folder.examples]
