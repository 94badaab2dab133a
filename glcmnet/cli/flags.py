"""Config keys as flags."""

import argparse
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from glcmnet.runs.config.reading import Settings, parse_yaml
from glcmnet.settings import keys_of


def add_flags(parser: argparse.ArgumentParser, schema: type[BaseModel], listed: bool = True) -> None:
    """Add a flag for each key. What is given collects in ``arguments.settings``."""
    parser.set_defaults(settings={})
    for name, field in keys_of(schema):
        kinds = _kinds(field.annotation)
        default = "" if field.default in (None, [], {}) else f" (default: {field.default})"
        parser.add_argument(
            *dict.fromkeys([f"--{name}", f"--{name.replace('_', '-')}"]),
            action=_Collect,
            dest=name,
            nargs="+" if kinds & {list, tuple} else "?" if bool in kinds else None,
            const=kinds,
            default=argparse.SUPPRESS,
            metavar="X",
            help=f"{field.description}{default}".replace("%", "%%") if listed else argparse.SUPPRESS,
        )


def _kinds(annotation: Any) -> set[Any]:
    """Return the outermost types that an annotation allows."""
    origin = get_origin(annotation)
    if origin in (list, tuple, dict) or not get_args(annotation):
        return {origin or annotation} if isinstance(origin or annotation, type) else set()
    return {kind for part in get_args(annotation) for kind in _kinds(part)}


class _Collect(argparse.Action):
    def __init__(self, const: set[Any], **keywords: Any) -> None:
        super().__init__(**keywords)
        self.kinds = const

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        settings: Settings = {**namespace.settings, self.dest: self._value(values, flag)}
        namespace.settings = settings

    def _value(self, words: str | list[str] | None, flag: str | None) -> Any:
        if words is None:
            return True
        if isinstance(words, str):
            is_text = self.kinds & {str, Path} or self.dest == "data.groups"
            return words if is_text and words != "null" else parse_yaml(words, flag)
        if words[0].startswith("["):
            return parse_yaml(" ".join(words), flag)
        parts = [part for word in words for part in word.split(",") if part]
        values = [part if part.startswith("#") else parse_yaml(part, flag) for part in parts]
        return values[0] if len(values) == 1 else values
