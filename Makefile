PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

DEVICE ?= cuda
WHEELS ?= .whl
REPORT ?= gpu-report.md

# Each peer of `make bench` comes by path, and is absent without one: see docs/performance.md.
BENCH_PYTHON ?= $(BIN)/python
BENCH_WORK ?= .bench
MCSTAS_COMPILERS ?= gcc
PYQMC_BACKENDS ?= pyscf

.PHONY: demo test quick lint docs reference gallery bench gpu-check gpu-wheels new-python clean

demo: $(VENV)/.$(if $(shell command -v g++ || command -v clang++),run,compiler)
	$(BIN)/python examples/demo.py demo

test: $(VENV)/.test
	$(BIN)/pytest -n auto --dist worksteal

# A cross-section of every package, in about three minutes on two cores.
quick: $(VENV)/.test
	$(BIN)/pytest -n auto --dist worksteal --host-devices @tests/quick.txt

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build

reference: $(VENV)/.run
	$(BIN)/python -m tools.reference

gallery: $(VENV)/.pyscf
	$(BIN)/python -m tools.gallery

bench: $(if $(filter $(BIN)/python,$(BENCH_PYTHON)),$(VENV)/.run)
	$(BENCH_PYTHON) benchmarks/bench.py --only $(ONLY) --work "$(BENCH_WORK)" \
		--miniqmc-double $(MINIQMC_DOUBLE) --miniqmc-mixed $(MINIQMC_MIXED) \
		--pyqmc $(PYQMC_PYTHON) --pyqmc-backends $(PYQMC_BACKENDS) \
		--mcstas $(MCSTAS_PREFIX) --mcstas-compilers $(MCSTAS_COMPILERS) \
		--openqcd $(OPENQCD) --openqcd-avx512 $(OPENQCD_AVX512) --ms4 $(OPENQCD_MS4) --dd-alpha-amg $(DD_ALPHA_AMG) \
		--kokkos $(KOKKOS) --numba $(NUMBA_PYTHON) --npbench $(NPBENCH) --jax $(JAX_PYTHON) \
		--large-binary $(LARGE_BINARY) $(BENCH_FLAGS)

# Runs with the packages of $(PYTHON) itself, and needs no network.
gpu-check gpu-wheels: new-python

new-python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Name a Python from 3.11 on, as in PYTHON=python3.12")'

gpu-check:
	$(PYTHON) benchmarks/gpu_check.py --device $(DEVICE) --parts $(PARTS) --wheels "$(WHEELS)" \
		--report "$(REPORT)" $(GPU_CHECK_FLAGS)

# Run it where there is a network. FOR_PYTHON is the version on the machine with the GPU.
gpu-wheels:
	$(PYTHON) benchmarks/gpu_wheels.py --python "$(FOR_PYTHON)" --wheels "$(WHEELS)" $(GPU_WHEELS_FLAGS)

clean:
	rm -rf $(VENV)

$(VENV)/.run: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.compiler $(VENV)/.docs $(VENV)/.pyscf: $(VENV)/.%: $(VENV)/.run
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
