PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --editable

.PHONY: demo test lint notebooks docs

demo: .venv/has-package
	$(BIN)/python -m pycox_isf

# One thread a worker: the tests' nets are too small to use more.
test: .venv/has-tools
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4

lint: .venv/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Runs every notebook; `make notebooks SAVE=--inplace` also stores the outputs.
notebooks: .venv/has-tools
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 PATH="$(abspath $(BIN)):$$PATH" \
		jupyter execute $(SAVE) notebooks/*.ipynb

# The manual, with a reference from the docstrings, in build/docs.
docs: .venv/has-tools
	rm -rf build/docs docs/generated
	$(BIN)/sphinx-build --fail-on-warning --quiet docs build/docs

.venv/has-package: setup.cfg
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/has-tools: .venv/has-package
	$(INSTALL) ".[bayes,onnx,notebooks,dev]"
	# lifelines would take pandas back to version 2. Its other needs are in `dev`.
	$(BIN)/python -m pip install --no-deps lifelines
	touch $@
