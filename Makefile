PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test

setup: .venv/installed

demo: setup
	$(BIN)/aeroyolo demo -o demo

test: setup .venv/eda/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

# finn-plus goes in without its own pins, which would replace torch, onnx and brevitas.
.venv/installed: pyproject.toml constraints.txt weights/pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "This needs Python 3.11 or later: add PYTHON=python3.11" or 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[train,finn,rtx,dev]' -e weights
	$(BIN)/pip install --quiet --no-deps finn-plus==1.6.1
	touch $@

# Verilator and Yosys, where aeroyolo looks first. `aeroyolo doctor` prints the same command.
.venv/eda/installed: | .venv/installed
	@command -v micromamba >/dev/null || { echo "The tests need micromamba: https://mamba.readthedocs.io"; exit 1; }
	micromamba create -y -q -p $(CURDIR)/.venv/eda -c conda-forge 'verilator>=5.052' 'yosys>=0.69'
	touch $@
