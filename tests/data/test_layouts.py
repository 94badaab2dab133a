import json
import re
import unicodedata
from itertools import product
from pathlib import Path

import pytest

from glcmnet.console import UserError
from glcmnet.data.layouts import apply_split_file, find_images, find_labelled_images
from glcmnet.io.outputs import Outputs

THREE = {"train": "train", "val": "val", "test": "test"}


def touch(root, *patterns):
    """Make empty files. ``{a,b}`` stands for both, and ``#`` for 1 and 2."""
    for pattern in patterns:
        parts = [part.split(",") if at % 2 else [part] for at, part in enumerate(re.split("[{}]", pattern))]
        for pieces, number in product(product(*parts), "12"):
            path = root / "".join(pieces).replace("#", number)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
    return root


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
    return path


def pairs(listing):
    assert not listing.problems
    return {file.name: (file.mask.relative_to(listing.root).as_posix(), file.split) for file in listing.files}


def splits(listing):
    assert not listing.problems
    return {file.image.stem: file.split for file in listing.files}


def groups(listing):
    return {file.group for file in listing.files}


def lay_out(root, image, mask, parts):
    """Make two pairs in each part, where ``@`` is the part's name, and return what should be found."""
    wanted = {}
    for (part, split), number in product(parts.items(), "12"):
        names = [name.replace("@", part).replace("#", number) for name in (image, mask)]
        touch(root, *names)
        wanted[names[0]] = names[1], split
    return wanted


NONE = {"": None}
LAYOUTS = {
    "plain": ("images/#.jpg", "masks/#.png", NONE),
    "split above": ("@/images/#.jpg", "@/labels/#.png", {"Training": "train", "valid": "val", "testing": "test"}),
    "split below": ("images/@/#.jpg", "masks/@/#.png", THREE),
    "split in a set's name": ("@_set/images/#.jpg", "@_set/masks/#.png", THREE),
    "split in the folders' names": ("@_images/#.jpg", "@_masks/#_mask.gif", THREE),
    "split after the role": ("images_prepped_@/#.png", "annotations_prepped_@/#.png", THREE),
    "split with a letter": ("@A/img/#.png", "@A/gt/#.png", THREE),
    "split with a year": ("images/@2017/#.jpg", "annotations/@2017/#_labelTrainIds.png", THREE),
    "split within a folder named for two": ("trainval/@2017/images/#.jpg", "trainval/@2017/masks/#.png", THREE),
    "split of the images alone": ("images/@/@#.jpg", "masks/@#.png", THREE),
    "split of the masks alone": ("images/@-#.jpg", "masks/@/@-#.png", THREE),
    "split in the files' names": ("@_#.bmp", "@_#_anno.bmp", THREE),
    "wrapped": ("set_with_GT/v1/images/#.png", "set_with_GT/v1/masks/#.png", NONE),
    "roles in the names": ("img_#.png", "mask_#.png", NONE),
    "one folder for each image": ("case #/img.png", "case #/label.png", NONE),
    "masks inside": ("photos/#.jpg", "photos/masks/#.jpg.png", NONE),
    "beside, in a folder named for masks": ("@/crack_segmentation/#.jpg", "@/crack_segmentation/#_mask.png", THREE),
    "groups named like masks": ("images/seg_@/#.png", "masks/seg_@/#.png", {"a": None, "b": None}),
    "names that hold split words": (
        "@/images/#.png",
        "@/masks/#.png",
        dict.fromkeys(["latest", "valley", "fatigue_test"]),
    ),
    "MMSegmentation": ("img_dir/@/#.png", "ann_dir/@/#.png", THREE),
    "MMSegmentation's CHASE": ("images/@/Image_0#L.png", "annotations/@/Image_0#L_1stHO.png", THREE),
    "ADE20K": ("ADE/images/@/ADE_@_#.jpg", "ADE/annotations/@/ADE_@_#.png", {"training": "train", "validation": "val"}),
    "Cityscapes": (
        "leftImg8bit_trainvaltest/leftImg8bit/@/ulm/ulm_0#_19_leftImg8bit.png",
        "gtFine_trainvaltest/gtFine/@/ulm/ulm_0#_19_gtFine_labelIds.png",
        THREE,
    ),
    "CamVid": ("@/#.png", "@annot/#.png", THREE),
    "CamVid in colour": ("@/0001TP_#.png", "@_labels/0001TP_#_L.png", THREE),
    "CVAT's CamVid": ("default/#.jpg", "defaultannot/#.png", NONE),
    "CVAT's Cityscapes": ("imgsFine/leftImg8bit/@/#_leftImg8bit.png", "gtFine/@/#_gtFine_labelIds.png", THREE),
    "Roboflow": ("@/#_jpg.rf.9f3a.jpg", "@/#_jpg.rf.9f3a_mask.png", THREE),
    "ISIC": ("ISIC2018_Task1-2_@_Input/ISIC_#.jpg", "ISIC2018_Task1_@_GroundTruth/ISIC_#_segmentation.png", THREE),
    "ISIC, unpacked twice": (
        "ISIC_@_Data/ISIC_@_Data/#.jpg",
        "ISIC_@_Part1_GroundTruth/ISIC_@_Part1_GroundTruth/#.png",
        THREE,
    ),
    "DeepGlobe": ("@/#_sat.jpg", "@/#_mask.png", THREE),
    "LoveDA": ("@/@/Rural/images_png/#.png", "@/@/Rural/masks_png/#.png", THREE),
    "Massachusetts": ("tiff/@/#.tiff", "tiff/@_labels/#.tif", THREE),
    "Potsdam": ("2_Ortho_RGB/top_potsdam_2_#_RGB.tif", "5_Labels_all/top_potsdam_2_#_label.tif", NONE),
    "CVC-ClinicDB": ("Original/#.tif", "Ground Truth/#.tif", NONE),
    "DeepCrack": ("@_img/#.jpg", "@_lab/#.png", THREE),
    "Crack500": ("@crop/#.jpg", "@crop/#.png", THREE),
    "nnU-Net": ("images@/case_#_0000.png", "labels@/case_#.png", {"Tr": "train", "Ts": "test"}),
    "KITTI": ("@/image_2/0#_10.png", "@/semantic/0#_10.png", {"training": "train"}),
    "Oxford Pets": ("images/pug_#.jpg", "annotations/trimaps/pug_#.png", NONE),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(tmp_path, name):
    wanted = lay_out(tmp_path, *LAYOUTS[name])
    listing = find_labelled_images(tmp_path)
    assert pairs(listing) == wanted
    assert (listing.skipped, bool(listing.declared_by)) == ([], "train" in LAYOUTS[name][2].values())
    assert (groups(listing) == {None}) == (
        name not in ("one folder for each image", "groups named like masks", "names that hold split words")
    )


def test_names_as_people_save_them(tmp_path):
    files = {
        "b_mask.png": "b_mask.png",
        "Béton.png": unicodedata.normalize("NFD", "béton.png"),
        "day 2/a.bmp": "day 2/a.tif",
    }
    files |= {"site 1.v2.JPG": "site 1.v2_mask.PNG", "t-1.png": "t-1_gt.png", "t_1.png": "t_1_gt.png"}
    touch(tmp_path, *(f"Images/{name}" for name in files), *(f"MASKS/{name}" for name in files.values()))
    touch(
        tmp_path,
        "Images/{Thumbs.db,._Béton.png,notes.txt}",
        "MASKS/day 2/{a.tfw,a.tif.aux.xml}",
        "__MACOSX/Images/a.png",
    )
    (tmp_path / "Images/loop").symlink_to(tmp_path)
    listing = find_labelled_images(tmp_path)
    assert list(pairs(listing).items()) == [
        (f"Images/{image}", (f"MASKS/{mask}", None)) for image, mask in files.items()
    ]
    assert [sentence.split(":")[0] for sentence in listing.skipped] == ["Images/notes.txt"]


@pytest.mark.parametrize(
    ("patterns", "wanted"),
    [
        (["Tile {1,2}/{images,masks}/#.png"], {"Tile 1", "Tile 2"}),
        (["{images,masks}/{eve,bob}/{may,june}/#.png"], {"eve", "bob"}),
        (["lgg/TCGA_{A,B}/#{,_mask}.tif"], {"lgg/TCGA_A", "lgg/TCGA_B"}),
        (["{north,south}_{images,masks}/#.png"], {"north_images", "south_images"}),
        (["{source,target}/{images,masks}/#.png"], {"source", "target"}),
        (["{raw,default}/{images,masks}/#.png"], {"raw", "default"}),
        (["train/{a,b}/{images,masks}/#.png", "test/{images,masks}/#.png"], {"train/a", "train/b", None}),
    ],
)
def test_other_folders_are_groups(tmp_path, patterns, wanted):
    listing = find_labelled_images(touch(tmp_path, *patterns))
    assert (groups(listing), listing.problems, listing.skipped) == (wanted, [], [])
    assert len({file.mask for file in listing.files}) == len(listing.files)


def test_a_second_copy_of_the_data_is_skipped(tmp_path):
    touch(tmp_path, "{,download/}scans/{eve,bob}/#{,_mask}.tif")
    for path in tmp_path.rglob("*.tif"):
        write(path, path.parent.name + path.name)
    listing = find_labelled_images(tmp_path)
    assert (groups(listing), listing.skipped) == ({"scans/eve", "scans/bob"}, ["download/ (8 files): a copy of scans/"])


def test_files_without_partners_are_problems_and_borrow_none(tmp_path):
    touch(tmp_path, "{north,south}_{images,masks}/1.png", "north_images/2.png", "south_masks/2.png")
    touch(tmp_path, "north_images/3.{png,jpg}", "north_masks/3.png", "east/images/4.png", "west/masks/4.png")
    touch(tmp_path, "mid/{images,masks}/5.png", "beside/6{,_mask}.png", "beside/7_mask.png")
    listing = find_labelled_images(tmp_path)
    assert len(listing.files) == 4
    for wanted in [
        "north_images/2.png has no mask",
        "south_masks/2.png has no image",
        "share one name",
        "east/images/4.png has no mask",
        "west/masks/4.png has no image",
        "7_mask.png has no image",
    ]:
        assert wanted in str(listing.problems)


def test_whatever_is_not_used_is_named_in_few_lines(tmp_path):
    touch(
        tmp_path, "train/{images,gt}/#.tif", "test/images/#.tif", "extra/{images,gt}/#.tif", "README.md", "docs/a/b.pdf"
    )
    touch(
        tmp_path, "train/images/#_superpixels.png", "train/gt_color/#.png", *(f"train/gt/{n}.xml" for n in range(300))
    )
    listing = find_labelled_images(tmp_path)
    assert (len(pairs(listing)), listing.declared_by) == (2, "the folder train")
    for wanted in [
        "test/ (2 files): the test images have no masks",
        "extra/",
        "README.md",
        "docs/",
        "superpixels",
        "gt_color/",
        "297 more .xml files",
    ]:
        assert wanted in str(listing.skipped)
    assert len(listing.skipped) < 8


@pytest.mark.parametrize(
    ("patterns", "choice", "wanted"),
    [
        (
            [
                "{training,test}/images/#_training.tif",
                "{training,test}/1st_manual/#_manual1.gif",
                "{training,test}/mask/#_training_mask.gif",
            ],
            {"masks": "1st_manual"},
            "test/1st_manual/1_manual1.gif",
        ),
        (["images/#.png", "{masks,labels}/#.png"], {"masks": "labels"}, "labels/1.png"),
        (["{images_rgb,images_raw,masks}/#.png"], {"images": "images_raw"}, "masks/1.png"),
        (["#.png", "#_mask_{eve,bob}.png"], {"masks": "*_bob.png"}, "1_mask_bob.png"),
        (["Image_#.jpg", "Image_#_{1st,2nd}HO.png"], {"images": "*.jpg", "masks": "*_1stHO.png"}, "Image_1_1stHO.png"),
        (["{train,test}{A,B}/#.png"], {"images": "*A", "masks": "*B"}, "testB/1.png"),
        (["{sem,drawn}/{train,test}/p#/1.png"], {"images": "sem", "masks": "drawn"}, "drawn/test/p1/1.png"),
        (["sem/#.png", "sem/drawn/#.png"], {"images": "sem", "masks": "sem/drawn"}, "sem/drawn/1.png"),
        (["drawn/#.png", "drawn/sem/#.png"], {"images": "drawn/sem", "masks": "drawn"}, "drawn/1.png"),
        (["scene.tif", "mine.png", "other.png"], {"images": "scene.tif", "masks": "mine.png"}, "mine.png"),
    ],
)
def test_two_readings_or_none_are_refused_and_options_decide(tmp_path, patterns, choice, wanted):
    with pytest.raises(UserError, match=r"(?=.*data\.images)(?=.*data\.masks)"):
        find_labelled_images(touch(tmp_path, *patterns))
    mask, split = next(iter(pairs(find_labelled_images(tmp_path, **choice)).values()))
    assert (mask, split) == (wanted, "test" if "test" in wanted else None)


def test_options_need_no_root(tmp_path, monkeypatch):
    monkeypatch.chdir(touch(tmp_path, "a/{sem,drawn}/{train,val}/#.png", "b/#{,_mask}.png", "c/#.png"))
    listing = find_labelled_images(None, Path("a/sem"), tmp_path / "a/drawn")
    assert (pairs(listing)["sem/val/2.png"], listing.skipped) == (("drawn/val/2.png", "val"), [])
    assert len(pairs(find_labelled_images(None, "b", "b"))) == 2
    assert find_labelled_images(Path("c"), masks="../a/drawn/val").files[0].mask.samefile("a/drawn/val/1.png")
    with pytest.raises(UserError, match=r"data\.masks is nowhere"):
        find_labelled_images(tmp_path, masks="nowhere")


def test_one_scene_and_its_strokes(tmp_path):
    listing = find_labelled_images(touch(tmp_path, "bay.tif", "strokes.png"))
    assert pairs(listing) == {"bay.tif": ("strokes.png", None)}


def test_class_masks_are_preferred_and_numbered_ones_add_objects(tmp_path):
    touch(tmp_path, "city/leftImg8bit/#_leftImg8bit.png", "city/gtFine/#_gtFine_{color,instanceIds,labelIds}.png")
    assert (
        pairs(find_labelled_images(tmp_path / "city"))["leftImg8bit/1_leftImg8bit.png"][0]
        == "gtFine/1_gtFine_labelIds.png"
    )
    listing = find_labelled_images(touch(tmp_path / "busi", "benign (#){,_mask}.png", "benign (2)_mask_1.png"))
    assert [file.shapes for file in listing.files] == [None, (tmp_path / "busi/benign (2)_mask_1.png",)]
    assert not listing.skipped


def test_instance_masks_and_overlays_are_no_images(tmp_path):
    listing = find_labelled_images(touch(tmp_path, "images/#.jpg", "v2/{labels,instances,overlays}/#.png"))
    assert pairs(listing)["images/1.jpg"] == ("v2/labels/1.png", None)


def output(home, *names):
    for name in names:
        with Outputs(home=home).writing(home / name) as partial:
            partial.touch()


def test_our_own_outputs_are_no_data_unless_they_are_the_only_masks(tmp_path):
    touch(tmp_path, "images/{a,b}.png", "old/{split.json,config.yaml,checkpoints/best.pt,overlays/a.png,curves.png}")
    output(tmp_path / "labels", "a.png", "b.png", "areas.csv", "overlays/a.png", "probabilities/a.tif")
    output(tmp_path / "images", "sheet.png")
    assert [mask for mask, _ in pairs(find_labelled_images(tmp_path)).values()] == ["labels/a.png", "labels/b.png"]
    listing = find_labelled_images(touch(tmp_path, "masks/{a,b}.png"))
    assert [mask for mask, _ in pairs(listing).values()] == ["masks/a.png", "masks/b.png"]
    assert "labels/ (5 files) and old/ (5 files): written by glcmnet" in listing.skipped
    assert pairs(find_labelled_images(tmp_path, masks="labels"))["images/a.png"][0] == "labels/a.png"
    output(tmp_path / "guesses", "a.png", "areas.csv")
    assert [path.name for path in find_images([tmp_path], tmp_path / "out")[0]] == ["a.png", "b.png"]
    output(tmp_path / "old", "data/images/a.png", "data/masks/a.png")
    assert len(pairs(find_labelled_images(tmp_path / "old/data"))) == 1


def test_roboflows_copies_of_a_picture_are_a_group(tmp_path):
    touch(tmp_path, "train/{a,b}_jpg.rf." + "f" * 31 + "#{.jpg,_mask.png}")
    assert [file.group for file in find_labelled_images(tmp_path).files] == ["a_jpg", "a_jpg", "b_jpg", "b_jpg"]


def test_voc(tmp_path):
    voc = touch(
        tmp_path / "VOCdevkit/VOC2012",
        "JPEGImages/{a,b,c}#.jpg",
        "Segmentation{Class,Object}/{a,b}#.png",
        "Annotations/a#.xml",
    )
    for name, text in {
        "Segmentation/train": "a1\na2\n\nb1",
        "Segmentation/val": "b2",
        "Segmentation/trainval": "a1\na2\nb1\nb2",
        "Segmentation/test": "z9",
        "Main/train": "b2\nc1",
        "Main/val": "a1",
        "Main/cat_val": "a2 -1",
    }.items():
        write(voc / f"ImageSets/{name}.txt", text)
    listing = find_labelled_images(tmp_path)
    assert splits(listing) == {"a1": "train", "a2": "train", "b1": "train", "b2": "val"}
    assert {file.mask.parent.name for file in listing.files} == {"SegmentationClass"}
    assert "Segmentation/val.txt" in listing.declared_by
    assert "c1.jpg and VOCdevkit/VOC2012/JPEGImages/c2.jpg: not listed" in str(listing.skipped)


@pytest.mark.parametrize(
    "line", ["{}", "{} 1 1 1", "/home/me/images/{0}.jpg /home/me/masks/{0}.png", "images\\{}.JPG\r", "{0}.png,{0}.png"]
)
@pytest.mark.parametrize(
    "names",
    [
        ("train.txt", "test.txt"),
        ("annotations/trainval.txt", "annotations/test.txt"),
        ("train_list.csv", "test_list.csv"),
    ],
)
def test_lists_among_the_data(tmp_path, line, names):
    touch(tmp_path, "images/{a,b,c}.jpg", "masks/{a,b,c}.png")
    for name, stem in zip(names, "ab", strict=True):
        write(tmp_path / name, line.format(stem))
    listing = find_labelled_images(tmp_path)
    assert splits(listing) == {"a": "train", "b": "test"}
    assert "images/c.jpg" in str(listing.skipped)


def test_lists_may_divide_a_folder_but_not_contradict_each_other(tmp_path):
    touch(tmp_path, "train/{images,masks}/{a,b}.png", "test/{images,masks}/{a,c}.png")
    write(tmp_path / "train/train.txt", "a"), write(tmp_path / "train/val.txt", "b")
    assert [file.split for file in find_labelled_images(tmp_path).files] == ["test", "test", "train", "val"]
    write(tmp_path / "train/val.txt", "a\nb")
    assert "data.split" in find_labelled_images(tmp_path).problems[0]


def test_lists_of_images_without_masks_take_no_others(tmp_path):
    touch(tmp_path, "a/{train,val}/{images,masks}/#.png", "a/test/images/#.png", "b/images/{x,y}.png", "b/masks/x.png")
    for split in THREE:
        write(tmp_path / f"a/{split}.txt", "1\n2")
    assert [file.split for file in find_labelled_images(tmp_path / "a").files] == ["train", "train", "val", "val"]
    with pytest.raises(UserError, match="no such image"):
        apply_split_file(find_labelled_images(tmp_path / "a"), write(tmp_path / "s.json", {"test": ["test/images/1"]}))
    write(tmp_path / "b/train.txt", "x"), write(tmp_path / "b/test.txt", "y")
    listing = find_labelled_images(tmp_path / "b")
    assert (splits(listing), listing.skipped) == ({"x": "train"}, ["images/y.png: the test images have no masks"])


def test_a_folder_of_lists_can_be_chosen(tmp_path):
    for name, text in {"one/train": "1", "one/val": "2", "two/train": "2", "two/val": "1"}.items():
        write(touch(tmp_path, "{images,masks}/#.png") / f"{name}.txt", text)
    assert "data.split" in (listing := find_labelled_images(tmp_path)).problems[0]
    assert splits(apply_split_file(listing, tmp_path / "two")) == {"1": "val", "2": "train"}


def coco(path, files, outlined=True):
    shapes = [
        {"image_id": n, "category_id": 1} | ({"segmentation": [[0, 0, 3, 0, 3, 3]]} if outlined else {})
        for n in range(len(files))
    ]
    images = [{"id": n, "file_name": file, "height": 4, "width": 4} for n, file in enumerate(files)]
    write(path, {"images": images, "annotations": shapes, "categories": [{"id": 1, "name": "thing"}]})


@pytest.mark.parametrize(
    ("image", "file", "listed"),
    [
        ("images/@#.jpg", "annotations/instances_@.json", "@#.jpg"),
        ("images/@/#.jpg", "annotations/instances_@.json", "#.jpg"),
        ("@2017/#.jpg", "annotations/instances_@2017.json", "#.jpg"),
        ("@/#.jpg", "@/_annotations.coco.json", "#.jpg"),
        ("@/data/#.jpg", "@/labels.json", "#.jpg"),
        ("all/@#.jpg", "@.json", "C:\\shots\\@#.jpg"),
        ("images/p#/@.jpg", "labels/my_@.json", "p#/@.jpg"),
    ],
)
def test_one_coco_file_for_each_part(tmp_path, image, file, listed):
    wanted = lay_out(tmp_path, image, file, THREE)
    for split in THREE:
        coco(tmp_path / file.replace("@", split), [listed.replace("@", split).replace("#", n) for n in "12"])
    listing = find_labelled_images(tmp_path)
    assert (pairs(listing), listing.skipped) == (wanted, [])
    assert "val" in listing.declared_by


def test_coco_files_that_are_not_used_or_clash(tmp_path):
    touch(tmp_path, "images/{a,b,c}.jpg")
    coco(tmp_path / "instances_train.json", ["a.jpg"]), coco(tmp_path / "person_keypoints_train.json", ["a.jpg"])
    coco(tmp_path / "test.json", ["b.jpg"], outlined=False), write(tmp_path / "info.json", [1])
    listing = find_labelled_images(tmp_path)
    assert splits(listing) == {"a": "train"}
    assert all(name in str(listing.skipped) for name in ["keypoints", "test.json", "info.json", "b.jpg", "c.jpg"])
    coco(tmp_path / "val.json", ["c.jpg", "d.jpg"])
    assert "val.json names d.jpg" in find_labelled_images(tmp_path).problems[0]
    coco(tmp_path / "val.json", ["a.jpg"])
    with pytest.raises(UserError, match=r"a\.jpg is in both"):
        find_labelled_images(tmp_path)
    assert splits(find_labelled_images(tmp_path, "images", "val.json")) == {"a": "val"}


@pytest.mark.parametrize(
    ("images", "labels"), [("", ""), ("images/", "masks/"), ("images/", "images/"), ("img/", "json/")]
)
def test_labelme(tmp_path, images, labels):
    touch(tmp_path, f"{images}{{a,b,c}}.jpg")
    write(tmp_path / f"{labels}a.json", {"shapes": []}), write(tmp_path / f"{labels}b.json", "{")
    listing = find_labelled_images(tmp_path)
    assert [file.mask for file in listing.files] == [tmp_path / f"{labels}a.json"]
    assert "b.json is not valid JSON" in listing.problems[0]
    assert "c.jpg has no mask" in listing.problems[-1]


def test_textures(tmp_path):
    listing = find_labelled_images(touch(tmp_path, "textures/#.png", "composite.png", "mask.png"))
    assert [(file.split, file.mask is None) for file in listing.files] == [("train", True)] * 2 + [("test", False)]


@pytest.fixture
def four(tmp_path):
    return find_labelled_images(touch(tmp_path / "data", "images/0{1,2,3,4,5}.jpg", "masks/0{1,2,3,4}.png"))


@pytest.mark.parametrize(
    ("suffix", "content", "fold"),
    [
        (
            "json",
            {"train": ["01"], "validation": ["images/02.jpg"], "Test": ["C:\\data\\images\\03.JPG"], "seed": 1},
            0,
        ),
        ("json", {"splits": {"train": {"images/01.jpg": "digest"}, "val": [2], "test": ["03.png"]}}, 0),
        ("json", {"01": "train", "02": "val", "03": "test"}, 0),
        (
            "json",
            [{"file": "01", "split": "train"}, {"file": "02", "split": "val"}, {"file": "03", "split": "test"}],
            0,
        ),
        ("json", [{"train": ["02"]}, {"train": ["01"], "val": ["02"], "test": ["03"]}], 1),
        ("json", {"fold_1": ["01"], "fold_2": ["02"], "test": ["03"]}, 2),
        ("csv", "image,split\n01.jpg,train\n02.jpg,val\n03.jpg,test\n04.jpg,\n", 0),
        ("csv", '\ufeffMy split;;\r\n\r\nSet;Mask;File name\r\n"Train";x; 1\r\nvalid;y;2\r\nTEST;z;3\r\n', 0),
        ("csv", ",image,split\n0,01,train\n1,02,val\n2,03,test", 0),
        ("csv", "01,train\n02,val\n03,test", 0),
        ("tsv", "train\tval\ttest\n01\t02\t03\n", 0),
        ("csv", "name,fold\n01,0\n02,1.0\n03,test", 1),
    ],
)
def test_split_files(tmp_path, four, suffix, content, fold):
    listing = apply_split_file(four, write(tmp_path / f"mine.{suffix}", content), fold)
    assert splits(listing) == {"01": "train", "02": "val", "03": "test"}
    assert f"mine.{suffix}" in listing.declared_by
    assert all(name in str(listing.skipped) for name in ["images/04.jpg", "masks/04.png", "images/05.jpg"])


@pytest.mark.parametrize("content", [{"0": ["01", "02"], "1": ["03", "04"]}, [["01", "02"], ["03", "04"]]])
def test_a_fold_is_the_test_split(tmp_path, four, content):
    listing = apply_split_file(four, write(tmp_path / "folds.json", content), 1)
    assert (list(splits(listing).values()), listing.declared_by) == (
        ["train", "train", "test", "test"],
        "fold 1 of folds.json",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"), [("s.csv", "béton,train\nb,test"), ("s.json", '{"train": ["béton"], "test": ["b"]}')]
)
def test_split_files_in_any_encoding_that_windows_saves(tmp_path, encoding, name, text):
    listing = find_labelled_images(touch(tmp_path / "data", "{images,masks}/{béton,b}.png"))
    (tmp_path / name).write_text(text, encoding=encoding)
    assert splits(apply_split_file(listing, tmp_path / name)) == {"béton": "train", "b": "test"}


def test_a_split_file_may_name_groups_but_no_namesakes(tmp_path):
    listing = find_labelled_images(touch(tmp_path, "{eve,bob}/{images,masks}/#.png"))
    listing = apply_split_file(listing, write(tmp_path / "split.json", {"train": ["eve"], "test": ["bob/2"]}))
    assert [file.split for file in listing.files] == ["test", "train", "train"]
    with pytest.raises(UserError, match="add its folder"):
        apply_split_file(listing, write(tmp_path / "split.json", {"train": ["1"]}))


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("json", {"train": ["01", "09"]}, "'09', but no such image"),
        ("json", {"train": ["01"], "test": ["images/01.jpg"]}, "twice"),
        ("json", '{"train": ["01"], "train": ["02"]}', "twice"),
        ("json", {"train": ["01"], "tset": ["02"]}, "'tset'"),
        ("json", {"1": ["01"], "2": ["02"]}, "folds 1 and 2, but data.fold is 0"),
        ("json", {"1": {"train": ["01"]}, "2": {"train": ["02"]}}, "folds 1 and 2, but data.fold is 0"),
        ("json", {"0": {"train": ["01"]}, "mine": {"train": ["02"]}}, "splits under names"),
        ("json", "3", "lists no images"),
        ("csv", "", "lists no images"),
        ("csv", "image,split\n01,train\n02,tset", "'02' in 'tset'"),
        ("csv", "image,split,fold\n01,train,0\n02,test,1", "both a split and a fold"),
    ],
)
def test_a_wrong_split_file_is_refused(tmp_path, four, suffix, content, message):
    with pytest.raises(UserError, match=message):
        apply_split_file(four, write(tmp_path / f"mine.{suffix}", content))


def test_images_to_work_on(tmp_path):
    touch(tmp_path, "new/{a.png,a_mask.png,b.HEIC,day/c.TIF,day/c.tfw,masks/a.png,out/a.png}", "masks/d.png")
    found, skipped = find_images(
        [tmp_path / "new", tmp_path / "new/a.png", tmp_path / "masks/d.png"], tmp_path / "new/out"
    )
    assert found == [tmp_path / name for name in ("new/a.png", "new/day/c.TIF", "masks/d.png")]
    assert [name in str(skipped) for name in ["a_mask.png", "b.HEIC", "masks/", "c.tfw"]] == [True, True, True, False]
    with pytest.raises(UserError, match="does not exist"):
        find_images([tmp_path / "old"], tmp_path)
