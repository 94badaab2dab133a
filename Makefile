PYTHON ?= python3
BIN := .venv/bin
PYTEST := pytest -q -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo test lint oldest

demo: .venv/has-core
	$(BIN)/glcmnet demo

test: .venv/has-dev
	$(BIN)/$(PYTEST)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The tests again, with each dependency at its lower bound. Those releases need Python 3.11 or 3.12.
oldest:
	$(PYTHON) -m venv .venv/oldest
	grep -o '[a-z][a-z-]*>=[0-9.]*' pyproject.toml | sed 's/>=/==/' > .venv/oldest/pins.txt
	.venv/oldest/bin/pip install -c .venv/oldest/pins.txt -e '.[dev]'
	.venv/oldest/bin/$(PYTEST)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/has-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e '.[dev]'
	touch $@
