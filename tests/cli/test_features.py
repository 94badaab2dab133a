"""The ``features`` command."""

import csv
from itertools import permutations, product
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pytest
import tifffile
import toys
from PIL import Image

from glcmnet import console, region_features

RANDOM = np.random.default_rng(0)
VOXELS = RANDOM.integers(-100, 400, (7, 6, 5)).astype(np.int16)
"""As a file has them: columns, rows, slices."""
LABELS = np.pad(RANDOM.choice([0, 1, 1, 4], (4, 4, 3)).astype(np.uint8), [(1, 2), (2, 0), (1, 1)])
AFFINE = np.array([[0.6, -0.8, 0, 10], [0.8, 0.6, 0, -20], [0, 0, 1, 5], [0, 0, 0, 1]])


def save(path, voxels, affine=AFFINE):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if not path.endswith(".nrrd"):
        return nibabel.save(nibabel.Nifti1Image(voxels, affine), path)
    lps = affine[:3] * [[-1], [-1], [1]]
    nrrd.write(
        path, voxels, {"space": "left-posterior-superior", "space directions": lps[:, :3].T, "space origin": lps[:, 3]}
    )


def table(*words, status=0):
    assert toys.glcmnet("features", *words, "--out", "table.csv", "--overwrite") == status
    with Path("table.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def assert_rows(rows, image=VOXELS.T, labels=LABELS.T, **options):
    wanted = region_features(image, labels, **options)
    assert [int(row["size"]) for row in rows] == wanted.sizes.tolist()
    np.testing.assert_allclose([[float(row[name]) for name in wanted.names] for row in rows], wanted.values, atol=1e-9)


@pytest.mark.parametrize(("image", "mask"), [("a.nii.gz", "m.nrrd"), ("a.nrrd", "m.nii")])
def test_flags_are_the_options_and_slices_the_third_axis(here, image, mask):
    save(image, VOXELS), save(mask, LABELS)
    rows = table(image, "--masks", mask, "--bin_width", 25, "--convention", "ibsi", "--aggregate", "2d_averaged")
    assert_rows(rows, bin_width=25, convention="ibsi", aggregate="2d_averaged")
    assert list(rows[0])[:5] == ["image", "mask", "spacing", "label", "size"]
    flags = "--levels", 8, "--features", "mean,asm", "--offsets", "[[1,0,-1]]", "--symmetric", "false", "--labels", 4, 9
    rows = table(image, "--masks", mask, *flags)
    assert_rows(rows, levels=8, features=["mean", "asm"], offsets=[(1, 0, -1)], symmetric=False, index=[4, 9])
    assert rows[1]["mean"] == "NaN"


@pytest.mark.parametrize(("slope", "intercept"), [(0.25, -3.5), (-300, 1024)])
def test_slope_and_intercept_apply(here, slope, intercept):
    file = nibabel.Nifti1Image(VOXELS[..., None], AFFINE)
    file.header.set_slope_inter(slope, intercept)
    nibabel.save(file, "a.nii"), save("m.nii", LABELS.astype(np.float32))
    rows = table("a.nii", "--masks", "m.nii", "--bin_width", 30 * abs(slope), "--convention", "pyradiomics")
    assert_rows(rows, VOXELS.T * float(slope) + intercept, bin_width=30 * abs(slope), convention="pyradiomics")


def test_a_mask_in_any_orientation_or_cropped_is_aligned(here):
    save("a.nii", VOXELS)
    cropped = nibabel.Nifti1Image(LABELS, AFFINE).slicer[1:, 1:, :4]
    for number, (order, signs) in enumerate(product(permutations(range(3)), [(1, 1, 1), (-1, 1, 1), (1, -1, -1)])):
        turned = cropped.as_reoriented(np.transpose([order, signs]))
        save(f"a_mask{number}.{'nrrd' if number % 2 else 'nii'}", np.asarray(turned.dataobj), turned.affine)
        assert_rows(
            table("a.nii", "--masks", next(here.glob(f"a_mask{number}.*")), "--features", "asm"), features=["asm"]
        )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (np.diag([1, 1, 2, 1]), "spacing is 1 x 1 x 2, but the image's is 1 x 1 x 1"),
        (nibabel.affines.from_matvec(np.eye(3), [0.5, 0, 0]), "shifted by 0.5 of a voxel"),
        (nibabel.affines.from_matvec(np.eye(3), [0, 1, 0]), "outside the image"),
        (nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(0.05)), "rotated"),
    ],
)
def test_a_mask_that_cannot_be_aligned_exactly_is_refused(here, fails, change, cause):
    save("a.nii", VOXELS), save("m.nii", LABELS, AFFINE @ change)
    assert cause in fails("features", "a.nii", "--masks", "m.nii", "--out", "table.csv")
    assert not Path("table.csv").exists()


def test_bad_cases_are_named_and_the_rest_are_done(here, capsys):
    for name in ("=good_0000", "=good_0001", "alone", "empty", "cut", "wide"):
        save(f"{name}.nii.gz", VOXELS * (80 if name == "wide" else 1), AFFINE @ np.diag([1, 1, 3, 1]))
    save("times.nii", np.stack([VOXELS] * 2, axis=-1))
    for name in ("=good", "empty", "cut", "wide", "times", "orphan"):
        save(f"masks/{name}.nrrd", LABELS * (name != "empty"), AFFINE @ np.diag([1, 1, 3, 1]))
    Path("cut.nii.gz").write_bytes(Path("cut.nii.gz").read_bytes()[:300])
    Path("notes.txt").write_text("")
    rows = table(".", "--masks", "masks", "--bin_width", 25, status=1)
    assert [row["image"] for row in rows] == ["'=good_0000.nii.gz"] * 2 + ["'=good_0001.nii.gz"] * 2
    assert_rows(rows[:2], bin_width=25)
    said = capsys.readouterr().err
    for words in (
        "alone.nii.gz has no mask",
        "empty.nrrd has no region",
        "cut.nii.gz is unreadable",
        "wide.nii.gz with",
    ):
        assert words in said
    for words in ("times.nii holds 2 times", "orphan.nrrd has no image", "skipped notes.txt", "unequal voxel spacing"):
        assert words in said


@pytest.mark.parametrize(
    "pairs",
    [
        {"a1.nii": "a1_mask.nii", "a10.nii": "a10-Seg.nii"},
        {"p1/image.nii": "p1/mask.nii", "p2/t1.nii": "p2/seg.nii"},
    ],
)
def test_masks_may_lie_beside_their_images(here, pairs):
    for image, mask in pairs.items():
        save(f"data/{image}", VOXELS), save(f"data/{mask}", LABELS)
    assert {row["image"][5:]: row["mask"][5:] for row in table("data", "--masks", "data")} == pairs


def test_pictures_with_numbered_and_coloured_masks(here):
    colour = RANDOM.integers(0, 256, (40, 60, 3), dtype=np.uint8)
    cells = np.arange(600, dtype=np.uint16).reshape(20, 30).repeat(2, 0).repeat(2, 1) * 100
    Image.fromarray(colour).save("a.png"), Image.fromarray(cells).save("cells.png")
    rows = table("a.png", "--masks", "cells.png", "--features", "contrast")
    assert [int(row["label"]) for row in rows] == list(range(100, 60000, 100))
    assert_rows(rows, colour @ [0.299, 0.587, 0.114], cells, features=["contrast"])

    Image.fromarray(((cells > 30000)[..., None] * [255, 0, 16]).astype(np.uint8)).save("painted.png")
    tifffile.imwrite("two.tif", colour[..., :2].transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"})
    rows = table("two.tif", "--masks", "painted.png")
    assert [(row["band"], row["label"]) for row in rows] == [("band 0", "#FF0010"), ("band 1", "#FF0010")]
    assert_rows(rows[1:], colour[..., 1], cells > 30000)


@pytest.mark.parametrize(("first", "labels"), [([0, 0, 0], ["1"]), ([9, 0, 200], ["#0900C8", "#800000"])])
def test_a_palettes_first_entry_is_background_only_if_it_is_black(here, first, labels):
    Image.fromarray(np.arange(64, dtype=np.uint8).reshape(8, 8)).save("a.png")
    mask = Image.fromarray(np.tri(8, dtype=np.uint8))
    mask.putpalette([*first, 128, 0, 0])
    mask.save("m.png")
    assert [row["label"] for row in table("a.png", "--masks", "m.png")] == labels


def test_a_users_table_is_kept_and_mistakes_are_named(here, fails, monkeypatch):
    save("a.nii", VOXELS), save("m.nrrd", LABELS)
    command = "features", "a.nii", "--masks", "m.nrrd", "--out", "table.csv"
    assert toys.glcmnet(*command) == toys.glcmnet(*command) == 0
    Path("table.csv").write_text("edited")
    assert "--overwrite" in fails(*command)
    assert Path("table.csv").read_text() == "edited"
    assert "one of them" in fails(*command, "--levels", 8, "--bin_width", 2)
    monkeypatch.setattr(console, "find_spec", lambda name: None)
    assert "volumes extra: run `pip install nibabel pynrrd`" in fails(*command)


def test_a_mask_that_nibabel_scaled_into_the_images_type_keeps_its_labels(here):
    save("a.nii", VOXELS)
    nibabel.save(nibabel.Nifti1Image(LABELS.astype(float), AFFINE, dtype=np.int16), "m.nii")
    assert nibabel.load("m.nii").dataobj.slope != 1
    assert_rows(table("a.nii", "--masks", "m.nii"))


def test_a_smoothed_mask_gives_no_false_regions(here, fails):
    image, mask = toys.blob(0)
    toys.save(here / "a.png", image)
    toys.save(here / "m.png", Image.fromarray(mask).rotate(10, Image.Resampling.BILINEAR))
    assert "anti-aliasing" in fails("features", "a.png", "--masks", "m.png", "--out", "table.csv")


def test_predicted_masks_are_measured_without_their_overlays_and_jpeg_masks_too(here, trained):
    image, mask = toys.blob(50)
    toys.save(here / "images/a.png", image), toys.save(here / "a.jpg", mask)
    (here / "images/Thumbs.db").touch()
    assert toys.glcmnet("predict", trained, "images", "--out", "guesses", "--probabilities") == 0
    assert [row["mask"] for row in table("images", "--masks", "guesses")] == ["guesses/a.png"]
    assert_rows(table("images", "--masks", "a.jpg"), image, mask)


def test_other_commands_say_which_one_reads_volumes(here, fails):
    save("images/a.nii.gz", VOXELS), save("masks/a.nrrd", LABELS)
    assert "only `glcmnet features`" in fails("maps", "images/a.nii.gz", "--out", "maps.npy")
    assert "only `glcmnet features`" in fails("check", "--data.root", ".")
