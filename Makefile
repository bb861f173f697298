PYTHON ?= python3
CORPUS ?=
OUT ?= out

BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --prefer-binary --constraint deploy/constraints.txt

# Recipes read these from the environment, so that a path with spaces or quotes stays one path.
export CORPUS OUT

.PHONY: run install test lint bench

run: install
ifeq ($(CORPUS),)
	$(BIN)/slid sample sample
	$(BIN)/slid run sample/manifest.csv "$$OUT"
else
	$(BIN)/slid run "$$CORPUS" "$$OUT"
endif

install: .venv/installed

test: .venv/installed-dev
	$(BIN)/pytest

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	@test -d "$$SLID_CORPORA" || { echo "error: set SLID_CORPORA to the evaluation corpora; see docs/licences.md" >&2; exit 2; }
	$(PIP_INSTALL) --editable '.[bench]'
	$(BIN)/python -m tests.benchmarks.commands
	$(BIN)/python -m tests.benchmarks.nightly
	$(BIN)/python -m tests.benchmarks.extraction
	$(BIN)/python -m tests.benchmarks.identification
	$(BIN)/python scripts/calibrate.py "$$SLID_CORPORA"
	$(BIN)/python -m tests.benchmarks.export
	$(BIN)/python -m tests.benchmarks.manifests
	$(BIN)/python -m tests.benchmarks.diarization
	$(BIN)/python -m tests.benchmarks.training
	$(BIN)/python -m tests.benchmarks.trained_models
	$(BIN)/python -m tests.benchmarks.prosody
	$(BIN)/python -m tests.benchmarks.selection

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("error: this needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml deploy/constraints.txt | $(BIN)/pip
	$(PIP_INSTALL) --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(PIP_INSTALL) --editable '.[dev]'
	@touch $@
