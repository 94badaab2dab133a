"""The options of a data set and of its augmentation. Nothing here imports torch."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from glcmnet.console import UserError
from glcmnet.layer.options import parse_range
from glcmnet.settings import Count, Fraction, Place, Section, Seed, Share, key, listed

MAX_CLASSES = 255


def _spelling(given: Any) -> int | str:
    if given is None:
        raise ValueError('a value is missing; colours need quotes, as in "#FF0000", or YAML reads a comment')
    given = given.item() if hasattr(given, "dtype") else given
    text = str(given).strip()
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return text.upper()
    if not isinstance(given, int | str) or text.startswith("#"):
        raise ValueError(f'{given!r} is neither a whole number, a colour such as "#FF0000", nor a label')
    return int(text) if re.fullmatch(r"-?\d+", text) else text


def _pairs(ends: tuple[float, ...]) -> tuple[float, ...]:
    for start in range(0, len(ends) or 1, 2):
        parse_range("the range", ends[start : start + 2])
    return ends


Spellings = Annotated[list[Annotated[int | str, BeforeValidator(_spelling)]], BeforeValidator(listed)]
Range = Annotated[tuple[float, float], AfterValidator(lambda ends: parse_range("the range", ends))]
RangeOrAuto = Annotated[tuple[float, ...], AfterValidator(_pairs)] | Literal["auto"] | None
Bands = Annotated[list[Annotated[int, Field(ge=0)]], BeforeValidator(listed), Field(min_length=1)]
Side = Annotated[int, Field(ge=16, le=8192)]


class DataOptions(Section):
    root: Place | None = key(None, "the data folder, or `randenData.mat`")
    images: Place | None = key(None, "the images' folder, file or pattern, where the layout is not recognised")
    masks: Place | None = key(None, "the masks' folder, file or pattern, likewise")
    case: Literal["a", "b", "c", "d", "e", "f", "g", "h", "i"] = key("a", "which composite of `randenData.mat`")
    classes: dict[str, Spellings] | None = key(
        None, "name: mask value, quoted colour, `rest` or a list of them; found from the masks if unset"
    )
    ignore: Spellings = key([], "mask values, colours, labels or `rest`, left out of loss and scores")
    value_range: RangeOrAuto = key(
        None, "what maps to 0..1 on loading, such as [0, 4095]; `auto` takes percentiles of the training pixels"
    )
    bands: Bands | None = key(None, "channels to keep, from 0; all but alpha if unset")
    resize: tuple[Side, Side] | None = key(None, "[height, width] to which images are scaled on loading")
    crop: Side = key(128, "side of a training sample; adapts")
    crops: Literal["on_labels", "anywhere"] = key(
        "on_labels", "where crops are drawn: around each class equally often, or evenly over the image"
    )
    boundary_share: Share = key(0.0, "share of crops that are redrawn until they hold two classes")
    sampling: Literal["mosaics", "patch_pairs"] = key("mosaics", "how samples are made from `textures/`")
    split: Place | None = key(None, "a JSON or CSV file that lists the images of each split, or of each fold")
    val_fraction: Fraction = key(
        0.15, "share that chooses the checkpoint, where the data declares none; 0 keeps the last"
    )
    test_fraction: Fraction = key(0.2, "share that is scored at the end, where the data declares none")
    split_seed: Seed = key(0, "seeds the split, so that `seed` can vary while the test images stay")
    groups: re.Pattern[str] | None = key(None, "regular expression; images whose names give one match stay together")
    blocks: bool | Annotated[int, Field(ge=16)] | None = key(
        None, "split by square blocks, of this side if it is a number; done for too few images if unset"
    )
    gap: Count | None = key(
        None, "unused pixels between blocks of different splits; 64 if unset, or less in small images"
    )
    folds: Annotated[int, Field(ge=2)] | None = key(None, "cross-validate: the test set is one of this many parts")
    fold: Annotated[int, Field(ge=0)] = key(0, "which part, from 0, or as `split` numbers it")
    train_images: Count | None = key(None, "train on only this many images, drawn by `seed`")
    cache: Place | None = key(None, "folder for decoded images and stored maps; `~/.cache/glcmnet` if unset")

    def location(self) -> Path:
        """Return the data's root, or its images where it has none, and refuse a place that does not exist."""
        if self.root is None and self.images is not None and self.masks is not None:
            if "*" in str(self.images):
                return Path()
            if not self.images.exists():
                raise UserError(
                    f"data.images: {self.images} does not exist; a relative path starts at the working folder"
                )
            return self.images
        if self.root is None:
            raise UserError("no data given: set data.root, in the config or as --data.root FOLDER")
        if not (self.root.is_dir() or (self.root.is_file() and self.root.suffix.lower() == ".mat")):
            raise UserError(f"data.root: {self.root} is not a folder; a relative path starts at the working folder")
        return self.root

    def split_file(self) -> Path:
        """Return ``split``, which may also be named from the root."""
        assert self.split is not None
        return (
            self.root / self.split
            if self.root and not self.split.exists() and (self.root / self.split).exists()
            else self.split
        )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.val_fraction + self.test_fraction >= 1:
            raise ValueError("val_fraction and test_fraction leave nothing to train on: lower them")
        if self.fold >= (self.folds or 1) and not self.split:
            raise ValueError(f"fold {self.fold} needs folds set to more than {self.fold}")
        if self.classes is not None:
            if not 2 <= len(self.classes) <= MAX_CLASSES or not all(self.classes.values()):
                raise ValueError(f"classes needs 2 to {MAX_CLASSES} names, the background included, each with a value")
            values = [value for group in (*self.classes.values(), self.ignore) for value in dict.fromkeys(group)]
            if twice := [value for value in values if values.count(value) > 1]:
                raise ValueError(f"mask value {twice[0]} is listed twice in classes and ignore: keep one")
        return self


class Augmentation(Section):
    enabled: bool = key(True, "false turns off everything below")
    flip: Share = key(0.5, "chance of a left-right flip; adapts")
    quarter_turns: bool = key(True, "turn by a random multiple of 90°; adapts")
    perspective: Share = key(0.0, "chance of a perspective warp")
    distortion: Share = key(0.5, "how far the warp moves corners, in half sides")
    affine: Share = key(0.3, "chance of a change of scale and angle")
    scale: Share = key(0.25, "its largest change of scale, as a natural logarithm")
    rotation: Annotated[float, Field(ge=0, le=180)] = key(20.0, "its largest angle, in degrees; adapts")
    brightness: Share = key(0.08, "largest shift of brightness; adapts")
    contrast: Share = key(0.2, "largest change of contrast, as a natural logarithm")
    tint: Share = key(0.05, "largest change of each channel's gain, as a natural logarithm")
    sharpness: Share = key(0.0, "largest blur or sharpening; 1 is a whole 3×3 blur")


NO_AUGMENTATION = Augmentation(flip=0, quarter_turns=False, affine=0, brightness=0, contrast=0, tint=0, sharpness=0)
