"""From settings and dotted overrides to a checked config, with errors that name the key and the fix."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from glcmnet.config.reading import Settings, read_yaml
from glcmnet.config.schema import Config
from glcmnet.console import UserError


def keys_of(schema: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yield each dotted key of a schema, with its field."""
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from keys_of(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def flatten(settings: Mapping[str, Any]) -> Settings:
    """Spell a config's nested sections as dotted keys."""
    flat: Settings = {}
    for name, value in settings.items():
        if name in _SECTIONS and isinstance(value, dict | None):
            flat |= {f"{name}.{inner}": setting for inner, setting in (value or {}).items()}
        else:
            flat[name] = value
    return flat


_SECTIONS = {name.split(".")[0] for name, _ in keys_of(Config) if "." in name}


def make_config(*layers: Mapping[str, Any], source: object = "the config") -> Config:
    """Return the config of these settings, nested or dotted. Later ones win.

    >>> make_config({"glcm": {"levels": 8}}, {"glcm.source": "precomputed"}).glcm.levels
    8
    """
    nested: Settings = {}
    for dotted, value in {name: value for layer in layers for name, value in flatten(layer).items()}.items():
        section, dot, name = dotted.partition(".")
        if dot and section in _SECTIONS and isinstance(nested.setdefault(section, {}), dict):
            nested[section][name] = value
        else:
            nested[dotted] = value
    return validate(Config, nested, source)


def load_config(path: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> Config:
    """Return the config of a YAML file, with dotted overrides such as ``{"glcm.source": "none"}``."""
    return make_config(read_yaml(Path(path)) if path else {}, overrides or {}, source=path or "the config")


def dump_config(config: Config) -> str:
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True, default_flow_style=None)


def validate[Schema: BaseModel](schema: type[Schema], settings: Settings, source: object) -> Schema:
    try:
        return schema.model_validate(settings)
    except ValidationError as error:
        known = [name for name, _ in keys_of(schema)]
        problems: dict[str, str] = {}
        for problem in error.errors():
            place = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                problems[place] = unknown_key(place, known)
                continue
            name = next((name for name in known if f"{place}.".startswith(f"{name}.")), place)
            own = problem["type"] == "value_error"
            message = problem["msg"].removeprefix("Value error, ") if own else problem["msg"]
            got = "" if own or problem["type"] == "missing" else f", got {problem['input']!r}"
            problems.setdefault(name, f"{name}: {message}{got}".removeprefix(": "))
        raise UserError(f"in {source}: " + "\n  ".join(problems.values())) from None


def unknown_key(name: str, known: list[str]) -> str:
    misplaced = [other for other in known if other.split(".")[-1] == name.split(".")[-1]]
    sections = [other.split(".")[0] for other in known]
    nearest = difflib.get_close_matches(name, misplaced or known + sections, n=1, cutoff=0)
    return f"unknown key {name!r}. Did you mean {nearest[0]!r}?"
