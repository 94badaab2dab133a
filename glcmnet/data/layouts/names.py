"""What the words in a file's or a folder's name say: whether it holds images or masks, and of which split."""

import re
from functools import lru_cache

from glcmnet.io.files import folded

SPLITS = ("train", "val", "test")

SPLIT_WORDS = (
    dict.fromkeys(["train", "training", "trainval"], "train")
    | dict.fromkeys(["val", "valid", "validation", "validate", "eval", "dev"], "val")
    | dict.fromkeys(["test", "testing", "holdout"], "test")
)


def _with_plurals(text: str) -> frozenset[str]:
    return frozenset(word + ending for word in text.split() for ending in ("", "s"))


MASK_WORDS = _with_plurals(
    "mask msk label lbl annotation annot anno ann gt truth groundtruth seg segmentation segmap trimap manual target "
    "semantic stroke scribble"
)
IMAGE_WORDS = _with_plurals("image img picture photo frame input original sat")
DERIVED_WORDS = _with_plurals(
    "instance inst panoptic viz visualization visualisation overlay preview pred prediction predicted"
)
"""They mark pictures that were made from images or masks."""
SIDE_WORDS = DERIVED_WORDS | _with_plurals("object color colour colored coloured vis coarse edge boundary")
"""They mark masks that come with the class masks, and are used only where there are no others."""
_FILLERS = _with_plurals(
    "data dataset set dir folder split part list file class id fine ground raw rgb png jpg jpeg tif tiff json and "
    "default prepped crop st nd rd"
)
CLASS_WORDS = _with_plurals(
    "benign malignant normal abnormal healthy diseased infected positive negative pos neg good bad ok defect defective "
    "damaged undamaged cracked uncracked non no tumor tumour notumor cancer lesion covid pneumonia empty background"
)
"""They name what a folder's images show, as in ``benign`` or ``no_defect``, and not where those come from."""
KNOWN = frozenset({*SPLIT_WORDS, *MASK_WORDS, *IMAGE_WORDS, *SIDE_WORDS, *_FILLERS})

_RESPELT = [
    (re.compile(r"left ?img8bit"), "img"),
    (re.compile(r"^(images|labels) ?tr$"), r"\1 train"),
    (re.compile(r"^(images|labels) ?ts$"), r"\1 test"),
    (re.compile(r"^(train|val|test)[ _-]?labs?$"), r"\1 label"),
]


def words(name: str) -> tuple[str, ...]:
    """Return the words and numbers of a name, with known words that are run together taken apart.

    >>> words("trainannot"), words("aachen_019_gtFine_labelIds"), words("latest")
    (('train', 'annot'), ('aachen', '019', 'gt', 'fine', 'label', 'ids'), ('latest',))
    """
    name = folded(name)
    for pattern, spelling in _RESPELT:
        name = pattern.sub(spelling, name)
    return tuple(word for run in re.findall(r"[^\W\d_]+|\d+", name) for word in _known_parts(run) or [run])


def folder_words(name: str) -> tuple[str, ...]:
    """As ``words``, where a capital also starts a word, as in ``trainA``."""
    return words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


@lru_cache(4096)
def _known_parts(run: str) -> tuple[str, ...] | None:
    if run in KNOWN:
        return (run,)
    for cut in range(min(len(run) - 2, 16), 1, -1):
        if run[:cut] in KNOWN and (rest := _known_parts(run[cut:])):
            return run[:cut], *rest
    return None


def role_of(name: tuple[str, ...]) -> str | None:
    """Return "mask" or "image", if a folder's name says that it holds those."""
    has_masks, has_images = not MASK_WORDS.isdisjoint(name), not IMAGE_WORDS.isdisjoint(name)
    if "with" in name or (has_masks and has_images and "and" in name):
        return None
    return "mask" if has_masks else "image" if has_images else None


def split_of(name: tuple[str, ...]) -> str | None:
    """Return the split that a name stands for. One that names both train and val is train."""
    found = {SPLIT_WORDS[word] for word in name if word in SPLIT_WORDS}
    return "train" if found == {"train", "val"} else found.pop() if len(found) == 1 else None


def joins_train_and_val(name: tuple[str, ...]) -> bool:
    return "trainval" in name or {SPLIT_WORDS.get(word) for word in name} >= {"train", "val"}


def is_plain(name: tuple[str, ...]) -> bool:
    """Tell whether a name has only known words, as ``train_masks`` has and ``fatigue_test`` has not."""
    return bool(name) and KNOWN.issuperset(name)
