"""Imports point one way, and nothing below ``runs`` knows the config."""

import ast

from toys import REPOSITORY

DOWNWARDS = ["cli", "studies", "runs", "training", "inference", "plots", "data", "io", "models", "layer", "kernels"]
BELOW_ALL = ["settings", "tiling", "console", "arrays"]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import, which this test cannot follow"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_each_package_imports_only_those_below_it():
    order, package, upwards = DOWNWARDS + BELOW_ALL, REPOSITORY / "glcmnet", []
    for path in set(package.rglob("*.py")) - set(package.glob("__*.py")):
        own = order.index(path.relative_to(package).parts[0].removesuffix(".py"))
        for name in imports_of(path):
            top, *rest = name.split(".")
            if top == "glcmnet" and rest not in ([], ["__version__"]) and order.index(rest[0]) < own:
                upwards.append(f"{path.relative_to(package)} imports {name}")
    assert not upwards
