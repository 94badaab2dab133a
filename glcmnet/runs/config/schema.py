"""Every key of a config, with its type, default and meaning. The data package defines its own two sections."""

from typing import Annotated, Any, Literal, Self, cast

from pydantic import BeforeValidator, Field, model_validator

from glcmnet.data.options import Augmentation, Bands, DataOptions, Range, RangeOrAuto
from glcmnet.layer.options import Backend, Keywords, Mode, Options, PlaneChoice, check_choice
from glcmnet.models.baselines import BASELINES
from glcmnet.models.scales import plan_scales
from glcmnet.settings import Count, Fraction, Place, Section, Seed, key, listed

FORMAT_VERSION = 2
"""Of configs, run folders and checkpoints."""

Precision = Literal["auto", "32", "bf16-mixed", "16-mixed"]


def names_code(name: str) -> bool:
    """Tell whether a setting names the user's own ``module.Class``, which has to be imported."""
    return "." in name or ":" in name


def _pairs(given: Any) -> Any:
    """Accept offsets as one flat list, the way flags give them."""
    flat = isinstance(given, list) and len(given) % 2 == 0 and all(isinstance(step, int) for step in given)
    return list(zip(given[::2], given[1::2], strict=True)) if flat else given


class Model(Section):
    architecture: str = key("glcmnet", "`glcmnet`, `forest`, another baseline such as `lbp`, or your `module.Class`")
    arguments: dict[str, Any] = key({}, "keyword arguments for an architecture other than `glcmnet`")
    encoder: str = key("resnet18", "a timm model with feature maps")
    pretrained: bool = key(True, "start from timm's pretrained weights")
    weights: Place | None = key(None, "a local file of those weights, for machines without a network")
    init: Place | None = key(None, "an earlier run whose weights to start from, with its `model` and `glcm` settings")
    decoder: Literal["unet++", "unet"] = key("unet++", "nested dense skips, or plain ones")
    widths: Annotated[list[Count], Field(min_length=2)] = key(
        [16, 32, 64, 128], "decoder channels for each encoder stage, finest first; fewer widths drop deep stages"
    )
    deep_supervision: bool = key(False, "also train a head on each finest decoder node")
    new_filters: Literal["zero", "random"] = key("zero", "how the first convolution's filters for the maps start")
    compress_maps: bool = key(True, "take ln(1 + x) of the maps before standardising them, against long tails")
    map_gain: Annotated[float, Field(gt=0)] | None = key(
        None, "what the standardised maps are multiplied by; if unset, 1 / their number, or 1 for a baseline"
    )
    maps_to_decoder: bool = key(False, "also feed the maps to the decoder's full-size block")

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        if not names_code(self.architecture):
            check_choice("architecture", self.architecture, ("glcmnet", *BASELINES))
        if self.architecture == "glcmnet" and self.arguments:
            raise ValueError("arguments is for other architectures: give glcmnet's settings as model keys")
        return self


class Layer(Section):
    """The options that the `maps` command shares with training."""

    levels: int = key(Options.levels, "grey levels, 2..256")
    window: Annotated[list[int | None], BeforeValidator(listed), Field(min_length=1)] = key(
        [Options.window], "odd side of the window, 3..63; a list gives maps for each"
    )
    distances: Annotated[list[Count], BeforeValidator(listed), Field(min_length=1)] | None = key(
        None, "multiples of the offsets; each window gets maps for each distance that fits in it"
    )
    offsets: Annotated[list[tuple[int, int]], BeforeValidator(_pairs)] = key(
        list(Options.offsets), "[rows down, columns right] from a pixel to its partner"
    )
    features: Annotated[list[str], BeforeValidator(listed)] = key(list(Options.features), "feature names, in order")
    value_range: Range | None = key(None, "[low, high] of the values that the levels span")
    planes: PlaneChoice | None = key(None, "`luma` for grey and colour images, and `each` for other bands, if unset")
    symmetric: bool = key(True, "count each pair both ways")
    average_offsets: bool = key(False, "average each feature over the offsets")
    stride: int = key(1, "compute maps at every n-th pixel only")
    backend: Backend = key("auto", "the kernels to use")

    def keywords(self, channels: int) -> Keywords:
        """Return the options that all layers share, with the first window."""
        given: Any = self.model_dump(include=set(Keywords.__annotations__))
        given["planes"] = self.planes or ("luma" if channels in (1, 3) else "each")
        learns = given.get("learn_bins") or self.planes == "learned"
        given["mode"] = given.get("mode") or ("soft" if learns else "hard")
        given |= {"window": self.window[0], "in_channels": channels}
        return cast(Keywords, given)

    def notes(self) -> list[str]:
        """Return a note on any windows and distances that get no maps."""
        return plan_scales(self.keywords(3), self.window, self.distances)[1]

    @model_validator(mode="after")
    def _fits_the_layer(self) -> Self:
        self.notes()
        return self


class MapSettings(Layer):
    """The flags of the `maps` command."""

    value_range: RangeOrAuto = key(None, "[low, high] of the values that the levels span, or `auto` for percentiles")  # type: ignore[assignment]
    bands: Bands | None = key(None, "channels to use, from 0; all but alpha if unset")

    def keywords(self, channels: int) -> Keywords:
        keywords = super().keywords(channels)
        is_pair = isinstance(self.value_range, tuple) and len(self.value_range) == 2
        return keywords if is_pair else keywords | {"value_range": None}


class Glcm(Layer):
    source: Annotated[Literal["none", "precomputed", "in_model"], BeforeValidator(lambda given: str(given).lower())] = (
        key("in_model", "where the maps come from")
    )
    mode: Mode | None = key(None, "`soft` when the layer learns something and `hard` otherwise, if unset")
    softness: float = key(Options.softness, "width of the blend around each bin edge, in bins")
    learn_bins: bool = key(False, "train the bin edges")
    stages: Annotated[list[Annotated[int, Field(ge=0)]], BeforeValidator(listed)] = key(
        [], "encoder stages, from 0, that a `TextureBlock` follows"
    )
    stage_options: dict[str, Any] = key({}, "keyword arguments for those blocks")
    shuffle: bool = key(False, "scramble the maps' pixels: a control with the same weights and no local texture")

    @model_validator(mode="after")
    def _can_be_stored(self) -> Self:
        if self.source == "precomputed" and (self.keywords(3)["mode"] != "hard" or None in self.window):
            raise ValueError(
                "precomputed maps are hard, fixed and local: use source in_model, "
                "or drop the soft mode, learn_bins, planes 'learned' and window null"
            )
        return self


class Train(Section):
    epochs: Count | None = key(None, "passes over the training images, with one crop of each")
    steps: Count | None = key(None, "optimiser steps; replaces `epochs`, and adapts if both are unset")
    validate_every: Count | None = key(
        None, "steps between validations and checkpoints; an epoch, or a tenth of the `steps` you give, if unset"
    )
    batch_size: Count = key(8, "samples in a step, on each device; adapts")
    loss: Literal["dice", "ce", "dice+ce"] = key("dice+ce", "Dice, cross-entropy or their sum")
    optimizer: Literal["adam", "adamw", "sgd", "rmsprop"] = key("adam", "the optimiser")
    lr: Annotated[float, Field(gt=0)] = key(2e-3, "learning rate; adapts")
    encoder_share: Annotated[float, Field(gt=0)] = key(0.5, "the share of that rate for the encoder; adapts")
    momentum: Fraction = key(0.9, "SGD's momentum, RMSprop's decay or Adam's first beta")
    weight_decay: Annotated[float, Field(ge=0)] = key(0.0, "weight decay, not applied to the GLCM layer")
    schedule: Literal["constant", "cosine"] = key(
        "cosine", "`cosine` warms up for 5% of the steps, then falls to 0; adapts"
    )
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

    format_version: Literal[2] = key(FORMAT_VERSION, "the version of this format")
    seed: Seed = key(0, "seeds the weights, batches and augmentation")
    out: Place | None = key(None, "the run folder; `runs/<data>-<source>-seed<seed>` if unset")
    data: DataOptions = Field(default_factory=DataOptions)
    augment: Augmentation = Field(default_factory=Augmentation)
    model: Model = Field(default_factory=Model)
    glcm: Glcm = Field(default_factory=Glcm)
    train: Train = Field(default_factory=Train)

    @model_validator(mode="after")
    def _method_gets_its_input(self) -> Self:
        name = self.model.architecture
        if name in BASELINES and self.glcm.source not in BASELINES[name].sources:
            raise ValueError(f"{name} needs glcm.source set to {' or '.join(BASELINES[name].sources)}")
        if self.glcm.stages and name != "glcmnet":
            raise ValueError(f"glcm.stages names stages of glcmnet's encoder, and {name} has none: drop it")
        if self.model.init and self.is_fitted:
            raise ValueError(f"{name} is fitted afresh each time: drop model.init")
        return self

    def given(self) -> dict[str, Any]:
        """Return the settings without the defaults, which may still adapt to the data."""
        return {
            name: value.model_dump(exclude_unset=True) if isinstance(value, Section) else value for name, value in self
        }

    @property
    def is_fitted(self) -> bool:
        """Whether the model is fitted in one pass, and not trained in steps."""
        return self.model.architecture in BASELINES and BASELINES[self.model.architecture].fitted
