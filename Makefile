PYTHON ?= python3
VENV ?= .venv
REFERENCE ?= .venv-reference
BIN = $(VENV)/bin

.PHONY: demo test lint reference bench

demo: $(VENV)/ready
	$(BIN)/python -m tshim examples/gpt.py

test: $(VENV)/ready
	$(BIN)/python -m pytest -n 2 $(TESTS)

lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Real PyTorch, in an environment of its own: for recording conformance data, and as the benchmarks' baseline.
reference: $(REFERENCE)/ready

bench: $(VENV)/ready $(REFERENCE)/ready
	$(BIN)/python benchmarks/compare.py --torch $(REFERENCE)/bin/python

$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[test,lint]'
	touch $@

$(REFERENCE)/ready:
	$(PYTHON) -m venv $(REFERENCE)
	$(REFERENCE)/bin/python -m pip install --quiet torch==2.13.0 absl-py expecttest hypothesis numpy pyyaml scipy
	touch $@
