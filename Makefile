PYTHON ?= python3
BIN := .venv/bin

PIP_INSTALL := $(BIN)/pip install -q -c constraints.txt

.PHONY: study test lint bench setup constraints

study: setup
	$(BIN)/quickstudy search

test: .venv/dev-installed
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing/quickstudy
	for name in data models study; do ln -sfn ../../../$$name build/typing/quickstudy/$$name; done
	$(BIN)/mypy

bench: .venv/dev-installed
	$(PIP_INSTALL) -e '.[bench]'
	$(BIN)/python benchmarks/searches.py

setup: .venv/installed

# Resolves the latest versions in a temporary environment, and pins them.
constraints:
	$(PYTHON) -m venv --clear build/constraints
	build/constraints/bin/pip install -q -e '.[bench,dev,onnx,postgres,pretrained]'
	build/constraints/bin/pip list --format freeze --exclude-editable --exclude pip > constraints.txt
	rm -r build/constraints

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) -e .
	touch $@

.venv/dev-installed: .venv/installed
	$(PIP_INSTALL) -e '.[dev,onnx,postgres,pretrained]'
	touch $@
