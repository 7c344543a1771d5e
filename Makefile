PYTHON ?= python3
BIN := .venv/bin
# The tests start hundreds of processes. With this, each would compile its modules anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint setup models lock

demo: .venv/.installed
	$(BIN)/screening demo

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

setup: .venv/.installed-dev

# The versions in the image of infra/Dockerfile. It needs uv.
lock:
	echo boto3 | uv pip compile pyproject.toml - --python-version 3.12 --python-platform x86_64-manylinux_2_36 \
	    --no-annotate --custom-compile-command "make lock" --output-file infra/requirements.lock

# The shipped weights, from the data sets in data/. OPEN=1 keeps to the openly licensed ones.
models: models/default.safetensors models/accurate.safetensors
	cp $^ screening/weights/

made = $(patsubst %,models/%.safetensors,$(1))
$(call made,tuned): $(call made,lesions-1)
$(call made,first-grader teacher-1 teacher-2): $(call made,tuned anatomy)
$(call made,grader): $(call made,first-grader)
$(call made,student-1 student-2): $(call made,teacher-1 teacher-2)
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
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch .venv/.installed $@
