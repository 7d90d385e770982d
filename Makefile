PYTHON ?= python3
BIN := .venv/bin
# From conda-forge: a device's Python, a watcher of network calls, what the FPGA's build scripts
# and board runner call, and a browser with the libraries and fonts that it expects of a desktop.
TEST_TOOLS := python=3.10 strace tk util-linux gxx firefox gtk3 alsa-lib fonts-conda-forge
PYTEST := $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist worksteal

.PHONY: setup demo lint test test-fast dist

setup: .venv/installed

demo: setup
	$(BIN)/aeroyolo demo -o demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint .venv/test-tools/installed
	$(PYTEST)

test-fast: .venv/test-tools/installed
	$(PYTEST) -m 'not slow'

dist: setup
	$(BIN)/uv build --out-dir dist .
	$(BIN)/uv build --out-dir dist --wheel weights

.venv/installed: pyproject.toml constraints.txt weights/pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "This needs Python 3.11 or later: add PYTHON=python3.11" or 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[train,finn,rtx,conda,dev]' -e weights
	PIP_QUIET=1 $(BIN)/aeroyolo install fpga
	touch $@

.venv/test-tools/installed: Makefile aeroyolo/installer.py .venv/installed
	PIP_QUIET=1 $(BIN)/aeroyolo install simulate
	$(BIN)/python -m aeroyolo.conda_forge $(@D) $(TEST_TOOLS)
	touch $@
