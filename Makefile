PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint setup models

demo: .venv/.installed
	$(BIN)/screening demo

test: setup
	$(BIN)/pytest

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

setup: .venv/.installed-dev

# The shipped weights, from the data sets in data/. OPEN=1 keeps to the openly licensed ones.
models: models/default.safetensors models/accurate.safetensors
	cp $^ screening/weights/

made = $(patsubst %,models/%.safetensors,$(1))
$(call made,tuned): $(call made,lesions-1)
$(call made,first-grader): $(call made,tuned anatomy)
$(call made,grader): $(call made,first-grader)
$(call made,default): $(call made,grader)
$(call made,accurate): $(call made,grader lesions-2 lesions-3)
SETS = $(if $(OPEN),--data data/idrid --data data/deepdrid)

models/%.safetensors: train/recipes/%.toml | setup
	$(BIN)/screening train $< $(if $(filter lesions-% tuned,$*),,$(SETS)) $(OPTIONS)

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch .venv/.installed $@
