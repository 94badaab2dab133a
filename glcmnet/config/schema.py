"""Every key of a config, with its type, default and meaning."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from glcmnet.console import UserError
from glcmnet.layer.options import Backend, Keywords, Mode, Options, PlaneChoice, check_choice, parse_options, parse_range

FORMAT_VERSION = 1
"""Of configs, run folders and checkpoints."""

MAX_CLASSES = 255
TRADITIONAL = ("cooccurrence", "gabor", "lbp", "p8", "watershed", "msbf")


def names_code(name: str) -> bool:
    """Tell whether a setting names the user's own ``module.Class``, which has to be imported."""
    return "." in name or ":" in name


def _path(given: Any) -> Any:
    """Accept a path as Windows writes it, or one that YAML took for a number."""
    return Path(str(given).replace("\\", "/")).expanduser() if isinstance(given, str | int | float) else given


def _mask_value(given: Any) -> int | str:
    if given is None:
        raise ValueError('a value is missing; colours need quotes, as in "#FF0000", or YAML reads a comment')
    text = str(given).strip()
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return text.upper()
    if not isinstance(given, int | str) or text.startswith("#"):
        raise ValueError(f'{given!r} is neither a whole number, a colour such as "#FF0000", nor a label')
    return int(text) if re.fullmatch(r"-?\d+", text) else text


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _pairs(given: Any) -> Any:
    """Accept offsets as one flat list, the way flags give them."""
    flat = isinstance(given, list) and len(given) % 2 == 0 and all(isinstance(step, int) for step in given)
    return list(zip(given[::2], given[1::2], strict=True)) if flat else given


Folder = Annotated[Path, BeforeValidator(_path)]
MaskValue = Annotated[int | str, BeforeValidator(_mask_value)]
MaskValues = Annotated[list[MaskValue], BeforeValidator(_listed)]
Range = Annotated[tuple[float, float], AfterValidator(lambda ends: parse_range("the range", ends))]
Side = Annotated[int, Field(ge=16, le=8192)]
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Precision = Literal["auto", "32", "bf16-mixed", "16-mixed"]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def key(default: Any, meaning: str) -> Any:
    return Field(default, description=meaning)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, given: Any) -> Any:
        return {} if given is None else given


class Data(Section):
    root: Folder | None = key(None, "the data folder, or `randenData.mat`")
    case: Literal["a", "b", "c", "d", "e", "f", "g", "h", "i"] = key("a", "which composite of `randenData.mat`")
    classes: dict[str, MaskValues] | None = key(
        None, "name: mask value, quoted colour or a list of them; found from the masks if unset"
    )
    ignore: MaskValues = key([], "mask values, colours or labels left out of loss and scores")
    value_range: Range | None = key(None, "what maps to 0..1 on loading, such as [0, 4095] for 12-bit files")
    bands: list[Annotated[int, Field(ge=0)]] | None = key(None, "channels to keep, from 0; all but alpha if unset")
    resize: tuple[Side, Side] | None = key(None, "[height, width] to which images are scaled on loading")
    crop: Side = key(256, "side of a training sample")
    boundary_share: Share = key(0.0, "share of crops that are redrawn until they hold two classes")
    sampling: Literal["mosaics", "patch_pairs"] = key("mosaics", "how samples are made from `textures/`")
    val_fraction: Fraction = key(0.15, "share that chooses the checkpoint, where there is no `val/`; 0 keeps the last")
    test_fraction: Fraction = key(0.2, "share that is scored at the end, where there is no `test/`")
    split_seed: Seed = key(0, "seeds the split, so that `seed` can vary while the test images stay")
    groups: re.Pattern[str] | None = key(None, "regular expression; images whose names give one match stay together")
    folds: Annotated[int, Field(ge=2)] | None = key(None, "cross-validate: the test set is one of this many parts")
    fold: Annotated[int, Field(ge=0)] = key(0, "which part, from 0")
    train_images: Count | None = key(None, "train on only this many images, drawn by `seed`")
    cache: Folder | None = key(None, "folder for decoded images and stored maps; `~/.cache/glcmnet` if unset")

    def existing_root(self) -> Path:
        if self.root is None:
            raise UserError("no data given: set data.root, in the config or as --data.root FOLDER")
        if not (self.root.is_dir() or (self.root.is_file() and self.root.suffix.lower() == ".mat")):
            raise UserError(f"data.root: {self.root} is not a folder; a relative path starts at the working folder")
        return self.root

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.val_fraction + self.test_fraction >= 1:
            raise ValueError("val_fraction and test_fraction leave nothing to train on: lower them")
        if self.fold >= (self.folds or 1):
            raise ValueError(f"fold {self.fold} needs folds set to more than {self.fold}")
        if self.classes is not None:
            if not 2 <= len(self.classes) <= MAX_CLASSES or not all(self.classes.values()):
                raise ValueError(f"classes needs 2 to {MAX_CLASSES} names, the background included, each with a value")
            values = [value for group in (*self.classes.values(), self.ignore) for value in dict.fromkeys(group)]
            if twice := [value for value in values if values.count(value) > 1]:
                raise ValueError(f"mask value {twice[0]} is listed twice in classes and ignore: keep one")
        return self


class Augment(Section):
    enabled: bool = key(True, "false turns off everything below")
    flip: Share = key(0.5, "chance of a left-right flip")
    quarter_turns: bool = key(False, "turn by a random multiple of 90°")
    perspective: Share = key(0.5, "chance of a perspective warp")
    distortion: Share = key(0.5, "how far the warp moves corners, in half sides")
    affine: Share = key(0.0, "chance of a change of scale and angle")
    scale: Share = key(0.2, "its largest change of scale, as a natural logarithm")
    rotation: Annotated[float, Field(ge=0, le=180)] = key(10.0, "its largest angle, in degrees")
    brightness: Share = key(0.0, "largest shift of brightness")
    contrast: Share = key(0.0, "largest change of contrast, as a natural logarithm")
    tint: Share = key(0.0, "largest change of each channel's gain, as a natural logarithm")
    sharpness: Share = key(0.0, "largest blur or sharpening; 1 is a whole 3×3 blur")


class Model(Section):
    architecture: str = key(
        "glcmnet", "`glcmnet`, `patchnet`, a traditional method such as `lbp`, or your `module.Class`"
    )
    arguments: dict[str, Any] = key({}, "keyword arguments for an architecture other than `glcmnet`")
    encoder: str = key("resnet18", "a timm model with feature maps")
    pretrained: bool = key(True, "start from timm's pretrained weights")
    weights: Folder | None = key(None, "a local file of those weights, for machines without a network")
    decoder: Literal["unet++", "unet"] = key("unet++", "nested dense skips, or plain ones")
    widths: Annotated[list[Count], Field(min_length=2)] = key(
        [16, 32, 64, 128, 256], "decoder channels for each encoder stage, finest first; fewer widths drop deep stages"
    )
    deep_supervision: bool = key(False, "also train a head on each finest decoder node")
    new_filters: Literal["zero", "random"] = key("zero", "how the first convolution's filters for the maps start")
    compress_maps: bool = key(True, "take ln(1 + x) of the maps before standardising them, against long tails")
    maps_to_decoder: bool = key(False, "also feed the maps to the decoder's full-size block")

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        if not names_code(self.architecture):
            check_choice("architecture", self.architecture, ("glcmnet", "patchnet", *TRADITIONAL))
        if self.architecture == "glcmnet" and self.arguments:
            raise ValueError("arguments is for other architectures: give glcmnet's settings as model keys")
        return self


class Layer(Section):
    """The options that the `maps` command shares with training."""

    levels: int = key(Options.levels, "grey levels, 2..256")
    window: Annotated[list[int | None], BeforeValidator(_listed), Field(min_length=1)] = key(
        [Options.window], "odd side of the window, 3..63; a list gives maps for each"
    )
    offsets: Annotated[list[tuple[int, int]], BeforeValidator(_pairs)] = key(
        list(Options.offsets), "[rows down, columns right] from a pixel to its partner"
    )
    features: Annotated[list[str], BeforeValidator(_listed)] = key(list(Options.features), "feature names, in order")
    value_range: Range | None = key(None, "[low, high] of the values that the levels span")
    planes: PlaneChoice | None = key(None, "`luma` for grey and RGB images, and `each` for others, if unset")
    symmetric: bool = key(True, "count each pair both ways")
    average_offsets: bool = key(False, "average each feature over the offsets")
    stride: int = key(1, "compute maps at every n-th pixel only")
    backend: Backend = key("auto", "the kernels to use")

    def keywords(self, channels: int) -> list[Keywords]:
        """Return the options of one ``GLCM`` for each window."""
        given: Any = self.model_dump(include=set(Keywords.__annotations__))
        given["planes"] = self.planes or ("luma" if channels in (1, 3) else "each")
        learns = given.get("learn_bins") or self.planes == "learned"
        given["mode"] = given.get("mode") or ("soft" if learns else "hard")
        return [given | {"window": window, "in_channels": channels} for window in self.window]

    @model_validator(mode="after")
    def _fits_the_layer(self) -> Self:
        for keywords in self.keywords(3):
            parse_options(keywords)
        return self


class Glcm(Layer):
    source: Annotated[Literal["none", "precomputed", "in_model"], BeforeValidator(lambda given: str(given).lower())] = (
        key("in_model", "where the maps come from")
    )
    mode: Mode | None = key(None, "`soft` when the layer learns something and `hard` otherwise, if unset")
    softness: float = key(Options.softness, "width of the blend around each bin edge, in bins")
    learn_bins: bool = key(False, "train the bin edges")
    shuffle: bool = key(False, "scramble the maps' pixels: a control with the same weights and no local texture")

    @model_validator(mode="after")
    def _can_be_stored(self) -> Self:
        if self.source == "precomputed" and (self.keywords(3)[0]["mode"] != "hard" or None in self.window):
            raise ValueError(
                "precomputed maps are hard, fixed and local: use source in_model, "
                "or drop the soft mode, learn_bins, planes 'learned' and window null"
            )
        return self


class Train(Section):
    epochs: Count = key(120, "passes over the training images, with one crop of each")
    steps: Count | None = key(None, "optimiser steps; replaces `epochs`")
    validate_every: Count | None = key(
        None, "steps between validations and checkpoints; an epoch, or a tenth of `steps`, if unset"
    )
    batch_size: Count = key(8, "samples in a step, on each device")
    loss: Literal["dice", "ce", "dice+ce"] = key("dice", "Dice, cross-entropy or their sum")
    optimizer: Literal["adam", "adamw", "sgd", "rmsprop"] = key("adam", "the optimiser")
    lr: Annotated[float, Field(gt=0)] = key(1e-3, "learning rate")
    momentum: Fraction = key(0.9, "SGD's momentum, RMSprop's decay or Adam's first beta")
    weight_decay: Annotated[float, Field(ge=0)] = key(0.0, "weight decay, not applied to the GLCM layer")
    schedule: Literal["constant", "cosine"] = key("constant", "`cosine` warms up for 5% of the steps, then falls to 0")
    precision: Precision = key("auto", "`auto` takes bf16 where the hardware has it, and 32 elsewhere")
    accelerator: Literal["auto", "cpu", "cuda", "mps"] = key("auto", "the kind of device")
    devices: Count | list[int] | Literal["auto"] = key("auto", "how many devices on each node, or which")
    nodes: Count = key(1, "machines")
    strategy: str = key("auto", "a Lightning strategy, such as `ddp`")
    deterministic: bool = key(False, "make GPU runs repeat exactly, at some cost; CPU runs always do")
    workers: Annotated[int, Field(ge=0)] | None = key(
        None, "loader processes; 0 on a CPU and up to 8 on a GPU if unset"
    )
    logger: str | None = key(None, "a Lightning logger beside `log.csv`: `TensorBoardLogger`, or `module.Class`")
    logger_arguments: dict[str, Any] = key({}, "its keyword arguments")

    @model_validator(mode="before")
    @classmethod
    def _precision_is_text(cls, given: Any) -> Any:
        return given | {"precision": "32"} if isinstance(given, dict) and given.get("precision") == 32 else given


class Config(Section):
    """One experiment."""

    format_version: Literal[1] = key(FORMAT_VERSION, "the version of this format")
    seed: Seed = key(0, "seeds the weights, batches and augmentation")
    out: Folder | None = key(None, "the run folder; `runs/<data>-<source>-seed<seed>` if unset")
    data: Data = Field(default_factory=Data)
    augment: Augment = Field(default_factory=Augment)
    model: Model = Field(default_factory=Model)
    glcm: Glcm = Field(default_factory=Glcm)
    train: Train = Field(default_factory=Train)

    @model_validator(mode="after")
    def _method_gets_its_input(self) -> Self:
        wanted = "in_model" if self.model.architecture == "cooccurrence" else "none"
        if self.model.architecture in TRADITIONAL and self.glcm.source != wanted:
            raise ValueError(f"{self.model.architecture} needs glcm.source set to {wanted}")
        return self
