"""Groups of typed settings, and errors that name the key and the fix."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo

from glcmnet.console import UserError


def _path(given: Any) -> Any:
    """Accept a path as Windows writes it, or one that YAML took for a number."""
    return Path(str(given).replace("\\", "/")).expanduser() if isinstance(given, str | int | float) else given


def listed(given: Any) -> Any:
    """Accept one value in place of a list."""
    return given if isinstance(given, list | tuple) else [given]


Place = Annotated[Path, BeforeValidator(_path)]
Count = Annotated[int, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def key(default: Any, meaning: str) -> Any:
    return Field(default, description=meaning)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_defaults(cls, given: Any) -> Any:
        return {} if given is None else given


def fill_unset(section: Section, values: Mapping[str, Any]) -> None:
    """Replace the defaults of the keys that the user did not give."""
    for name in values.keys() - section.model_fields_set:
        setattr(section, name, values[name])


def keys_of(schema: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    """Yield each dotted key of a schema, with its field."""
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            yield from keys_of(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


def validate[Schema: BaseModel](schema: type[Schema], settings: Mapping[str, Any], source: object) -> Schema:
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
