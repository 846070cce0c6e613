PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

DEVICE ?= cuda
WHEELS ?= .whl
REPORT ?= gpu-report.md

.PHONY: demo test lint gpu-check clean

demo: $(VENV)/.run
	$(BIN)/outboard qmc bench -g "1 1 1" -t coarse

test: $(VENV)/.test
	$(BIN)/pytest -n auto

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs under $(PYTHON) itself, with no virtual environment and no network.
gpu-check:
	$(PYTHON) benchmarks/gpu_check.py --device $(DEVICE) --wheels "$(WHEELS)" --report "$(REPORT)" $(GPU_CHECK_FLAGS)

clean:
	rm -rf $(VENV)

$(VENV)/.run: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.run
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
