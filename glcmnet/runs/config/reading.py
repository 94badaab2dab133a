"""Reading YAML as people save it."""

import re
from pathlib import Path
from typing import Any

import yaml

from glcmnet.console import UserError
from glcmnet.io.files import read_text
from glcmnet.runs.config.schema import FORMAT_VERSION

Settings = dict[str, Any]


class _Loader(yaml.SafeLoader):
    """YAML as people mean it: 1e-3 is a number, 010 is ten, a key such as `no` is text, and none is given twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for name, _ in node.value:
            if isinstance(name, yaml.ScalarNode) and name.value != "<<":
                if name.value in seen:
                    raise yaml.MarkedYAMLError(None, None, f"{name.value!r} is given twice", name.start_mark)
                seen.add(name.value)
                name.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)

    def construct_whole_number(self, node: yaml.ScalarNode) -> int:
        return int(node.value) if node.value.isdigit() else self.construct_yaml_int(node)


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_whole_number)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def parse_yaml(text: str, source: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{source}, line {mark.line + 1}" if mark else source
        problem = getattr(error, "problem", error)
        raise UserError(f"{place}: {problem}. Write YAML, indented with spaces, with paths in single quotes") from None


def read_yaml(path: Path) -> Settings:
    if not path.is_file():
        raise UserError(f"{path} is not a file: give the path of a YAML file, and a data folder with --data.root")
    settings = parse_yaml(read_text(path).replace("\N{NO-BREAK SPACE}", " "), path) or {}
    if not isinstance(settings, dict):
        raise UserError(f"{path} must hold `key: value` lines")
    check_format(settings.get("format_version", FORMAT_VERSION), path)
    return settings


def check_format(version: object, source: Path) -> None:
    if version not in range(1, FORMAT_VERSION + 1):
        raise UserError(
            f"{source} has format version {version}, and this glcmnet reads up to {FORMAT_VERSION}: upgrade it"
        )
