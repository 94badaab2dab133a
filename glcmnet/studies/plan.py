"""A study file, and the runs that it asks for. Nothing here imports torch."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from glcmnet.console import UserError, note
from glcmnet.data.layouts.splitfiles import fold_numbers
from glcmnet.runs.config.loading import FORMAT_1_DEFAULTS, flatten, make_config, read_settings
from glcmnet.runs.config.reading import Settings, read_yaml
from glcmnet.runs.config.schema import FORMAT_VERSION, Config
from glcmnet.settings import Place, Section, Seed, key, validate

Overrides = Annotated[dict[str, Any], BeforeValidator(lambda given: given or {})]
Metric = Literal["mean_iou", "mean_iou_by_image", "dice", "misclassification"]
METRICS = get_args(Metric)
_MOST_RUNS = 10_000


class Lighting(Section):
    """A change of light at scoring time: each value v in 0..1 becomes gain · v^gamma + offset."""

    gain: float = 1.0
    gamma: Annotated[float, Field(gt=0)] = 1.0
    offset: float = 0.0


class Study(Section):
    format_version: Literal[1, 2] = key(FORMAT_VERSION, "the version of this format")
    out: Place | None = key(None, "the study's folder; `runs/<file name>` if unset")
    base: Overrides | Place = key({}, "a config file, relative to the study file, or a config written in place")
    overrides: Overrides = key({}, "settings that every variant gets on top of `base`")
    variants: Annotated[dict[str, Overrides], Field(min_length=1)] = key(..., "name: its overrides")
    seed_shifts: dict[str, Seed] = key({}, "variant: a number added to its seeds, to repeat another variant afresh")
    baseline: str | None = key(None, "the variant that the others are compared with; the first if unset")
    conditions: dict[str, Overrides] = key({}, "name: overrides; the whole comparison is repeated under each")
    seeds: Annotated[list[Seed], Field(min_length=1)] | Annotated[int, Field(ge=1, le=_MOST_RUNS)] = key(
        [0], "a list of seeds, or how many"
    )
    folds: Annotated[int, Field(ge=2, le=_MOST_RUNS)] | None = key(
        None, "cross-validate each seed over this many folds"
    )
    split: Literal["test", "val"] = key("test", "the images to score; with `val`, test images are never scored")
    metric: Metric = key("mean_iou", "the score to compare")
    lighting: dict[str, Lighting] = key({}, "name: `gain`, `gamma` and `offset`; each run is also scored in this light")
    overfitting: bool = key(False, "also score the training images, and report how much better they do")
    reliance_runs: Annotated[int, Field(ge=0)] = key(1, "for how many runs of a variant each map is shuffled in turn")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for option, name in [("baseline", self.baseline), *(("seed_shifts", name) for name in self.seed_shifts)]:
            if name not in (None, *self.variants):
                raise ValueError(f"{option} {name!r} is not a variant: choose from {', '.join(self.variants)}")
        if isinstance(self.seeds, list) and len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds lists one twice: each must be new, or the intervals would be too narrow")
        return self


@dataclass(frozen=True)
class Trial:
    """One run of a study. Trials with one condition and one repeat are paired."""

    condition: str
    variant: str
    repeat: int
    config: Config
    """Its ``out`` is a prefix, to which the runner adds a digest of the settings and the data."""


@dataclass(frozen=True)
class Plan:
    study: Study
    out: Path
    trials: list[Trial]

    @property
    def baseline(self) -> str:
        return self.study.baseline or next(iter(self.study.variants))


def load_study(path: Path, flags: Settings | None = None, baseline: str | None = None) -> Plan:
    """Return the plan of a study file. Every run's config is checked before any run starts."""
    flags = dict(flags or {})
    replaced = {"out": flags.pop("out", None), "baseline": baseline}
    study = validate(Study, read_yaml(path) | {name: given for name, given in replaced.items() if given}, path)
    out = study.out or Path("runs") / path.stem
    base = read_settings(path.parent / study.base) if isinstance(study.base, Path) else study.base
    era = FORMAT_1_DEFAULTS if study.format_version == 1 else {}
    seeds = range(study.seeds) if isinstance(study.seeds, int) else study.seeds
    conditions = study.conditions or {"": {}}
    if len(seeds) * (study.folds or 1) * len(conditions) * len(study.variants) > _MOST_RUNS:
        raise UserError(f"{path} asks for more than {_MOST_RUNS:,} runs: split the study")
    if any("seed" in flatten(given) for given in (flags, *study.variants.values(), *conditions.values())):
        raise UserError(f"in {path}: variants are paired by seed, so give seeds only as the study's `seeds`")

    @cache
    def folds_in(file: Path) -> list[int]:
        if len(numbers := fold_numbers(file)) > (study.folds or 0):
            note(f"the study tests only the first {study.folds} of the {len(numbers)} folds in {file}")
        return numbers

    trials = []
    for repeat, (seed, fold) in enumerate(product(seeds, range(study.folds or 1))):
        drawn: Settings = {"data.folds": study.folds, "data.fold": fold} if study.folds else {}
        for condition, variant in product(conditions, study.variants):
            drawn["seed"] = own = seed + study.seed_shifts.get(variant, 0)
            layers = era, base, study.overrides, conditions[condition], study.variants[variant], flags, drawn
            config = make_config(*layers, source=f"{path}, variant {variant!r}")
            (data := config.data).location()
            if study.folds and data.split and len(numbers := folds_in(data.split_file())) >= study.folds:
                data.fold = numbers[fold]
            name = "-".join(filter(None, [condition, variant, f"seed{own}", f"fold{data.fold}" * bool(study.folds)]))
            config.out = out / "runs" / re.sub(r"[^\w+-]+", "_", name)[-120:]
            trials.append(Trial(condition, variant, repeat, config))
    return Plan(study, out, trials)


def parse_part(text: str | None) -> slice:
    """Return the trials that ``--part I/N`` stands for."""
    if text is None:
        return slice(None)
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise UserError(f"--part {text} must be I/N with I from 0 to N − 1, such as 0/4")
    return slice(int(match[1]), None, int(match[2]))
