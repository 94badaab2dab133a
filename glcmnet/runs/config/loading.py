"""From files, settings and dotted overrides to a checked config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from glcmnet.models.baselines import FOREST_BANK
from glcmnet.runs.config.reading import Settings, read_yaml
from glcmnet.runs.config.schema import FORMAT_VERSION, Config, Model, names_code
from glcmnet.settings import keys_of, validate

CONFIG_FILE = "config.yaml"
SECTIONS = {name.split(".")[0] for name, _ in keys_of(Config) if "." in name}

ADDED_IN_FORMAT_2: Settings = {
    **dict.fromkeys(["data.images", "data.masks", "data.split", "data.blocks", "data.gap"]),
    **dict.fromkeys(["model.init", "glcm.distances"]),
    "data.crops": "anywhere",
    "model.map_gain": 1.0,
    "glcm.stages": [],
    "glcm.stage_options": {},
    "train.encoder_share": 1.0,
}
"""The values with which these keys do what format 1 did."""

FORMAT_1_DEFAULTS: Settings = ADDED_IN_FORMAT_2 | {
    "data.crop": 256,
    "data.boundary_share": 0.0,
    **{"augment.flip": 0.5, "augment.quarter_turns": False, "augment.perspective": 0.5},
    **{"augment.affine": 0.0, "augment.scale": 0.2, "augment.rotation": 10.0},
    **{f"augment.{name}": 0.0 for name in ("brightness", "contrast", "tint", "sharpness")},
    **{"model.decoder": "unet++", "model.widths": [16, 32, 64, 128, 256]},
    **{"train.epochs": 120, "train.batch_size": 8, "train.loss": "dice"},
    **{"train.lr": 1e-3, "train.schedule": "constant"},
}
"""What the keys that a format 1 config leaves out stand for."""


def flatten(settings: Mapping[str, Any]) -> Settings:
    """Spell a config's nested sections as dotted keys."""
    flat: Settings = {}
    for name, value in settings.items():
        if name in SECTIONS and isinstance(value, Mapping | None):
            flat |= {f"{name}.{inner}": setting for inner, setting in (value or {}).items()}
        else:
            flat[name] = value
    return flat


def read_settings(path: Path) -> Settings:
    """Return the dotted settings of a config file of any format."""
    return _upgraded(flatten(read_yaml(path)))


def _upgraded(settings: Settings) -> Settings:
    if settings.get("format_version") == 1:
        return FORMAT_1_DEFAULTS | settings | {"format_version": FORMAT_VERSION}
    return settings


def merged(*layers: Mapping[str, Any]) -> Settings:
    """Return nested or dotted settings as one. Later ones win, and their epochs win over earlier steps."""
    given: Settings = {}
    for layer in map(flatten, layers):
        given |= {"train.steps": None} | layer if layer.get("train.epochs") else layer
    return _upgraded(given)


def make_config(*layers: Mapping[str, Any], source: object = "the config") -> Config:
    """Return the config of these settings, nested or dotted. Later ones win.

    >>> make_config({"glcm": {"levels": 8}}, {"glcm.source": "precomputed"}).glcm.levels
    8
    """
    given = merged(*layers)
    nested: Settings = {}
    for dotted, value in (_implied(given, source) | given).items():
        section, dot, name = dotted.partition(".")
        if dot and section in SECTIONS and isinstance(nested.setdefault(section, {}), dict):
            nested[section][name] = value
        else:
            nested[dotted] = value
    return validate(Config, nested, source)


def _implied(given: Settings, source: object) -> Settings:
    """Return the defaults that follow from other settings."""
    if given.get("model.architecture") == "forest":
        return flatten({"glcm": FOREST_BANK})
    earlier = validate(Model, {"init": given.get("model.init")}, source).init
    if earlier is None or not (earlier / CONFIG_FILE).is_file():
        return {}
    settings = read_settings(earlier / CONFIG_FILE)
    if names_code(str(settings.get("model.architecture"))):  # only the user may name code to import
        settings.pop("model.architecture")
        if "model.architecture" not in given:
            settings.pop("model.arguments", None)
    settings.pop("model.map_gain", None)  # it comes with the filters for the maps, if those are kept
    inherited = {name: value for name, value in settings.items() if name.startswith(("model.", "glcm."))}
    return inherited | {"glcm.backend": "auto", "model.weights": None}


def load_config(path: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> Config:
    """Return the config of a YAML file, with dotted overrides such as ``{"glcm.source": "none"}``."""
    return make_config(read_settings(Path(path)) if path else {}, overrides or {}, source=path or "the config")


def dump_config(config: Config) -> str:
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True, default_flow_style=None)
