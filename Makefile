PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE_SOURCES := $(shell find csrc -type f)

.PHONY: test demo lint sanitize gpu

test: lint sanitize $(VENV)/installed
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q -n 2

demo: $(VENV)/installed
	$(BIN)/python train_dml.py --config configs/demo.yaml --variants plain,flow

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(VENV)/installed: pyproject.toml CMakeLists.txt $(NATIVE_SOURCES)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e ".[dev]"
	touch $@

# The kernels under the sanitizers; the CUDA source runs on the CPU, a thread per CUDA thread.
SANITIZED := build/address/dense_test build/thread/dense_test build/address/sparse_test \
	build/address/transport_test build/address/points_test
SANITIZE = $(CXX) -std=c++20 -O1 -g1 -D_GLIBCXX_ASSERTIONS -pthread -Wno-psabi -fno-sanitize-recover=all

# ThreadSanitizer cannot start where the kernel randomises addresses widely.
sanitize: $(SANITIZED)
	for program in $^; do $(if $(shell command -v setarch),setarch -R) $$program || exit; done

build/address/%: tests/native/%.cpp tests/native/cuda_emulation.h $(NATIVE_SOURCES)
	mkdir -p $(@D) && $(SANITIZE) -fsanitize=address,undefined $< -o $@

build/thread/%: tests/native/%.cpp tests/native/cuda_emulation.h $(NATIVE_SOURCES)
	mkdir -p $(@D) && $(SANITIZE) -fsanitize=thread $< -o $@

gpu: $(VENV)/installed
	PYTHON=$(BIN)/python tests/gpu.sh
