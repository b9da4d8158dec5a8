PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test lint notebooks

demo: $(READY)
	$(BIN)/python -m pycox_isf

# One thread a worker: the tests' nets are too small to use more.
test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Runs every notebook; `make notebooks SAVE=--inplace` also stores the outputs.
notebooks: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" jupyter execute $(SAVE) notebooks/*.ipynb

$(READY): setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
