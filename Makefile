VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
IS_VERSION := -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(VERSION)")' 2>/dev/null

.PHONY: demo test lint docs python

demo: .venv/has-core
	$(BIN)/glcmnet demo

test: .venv/has-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The pages keep their places in build/manual, so the same links work on the site and in the repository.
docs: .venv/has-docs
	rm -rf build/manual && mkdir -p build/manual
	cp -R README.md CHANGELOG.md docs build/manual
	$(BIN)/zensical build --clean --strict

python:
	@if [ -e .venv ]; then \
		$(BIN)/python $(IS_VERSION) || { echo ".venv does not hold Python $(VERSION): delete it, and run make again" >&2; exit 1; }; \
	else \
		$(PYTHON) $(IS_VERSION) || { echo "glcmnet needs Python $(VERSION), and '$(PYTHON)' is missing or another version: install it, or name it as in make PYTHON=/path/to/python$(VERSION)" >&2; exit 1; }; \
		$(PYTHON) -m venv .venv; \
	fi

.venv/has-core: pyproject.toml | python
	$(BIN)/pip install -e .
	touch $@

.venv/has-dev: pyproject.toml | python
	$(BIN)/pip install -e '.[dev]'
	touch $@

.venv/has-docs: pyproject.toml | python
	$(BIN)/pip install -e '.[docs]'
	touch $@
