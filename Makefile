SHELL := bash -o pipefail
PYTHON ?= python$(file < .python-version)
VENV ?= .venv
TORCH_INDEX ?=
BIN := $(VENV)/bin
SOURCE_FOLDERS := sycl_src benchmarks tests examples
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

.PHONY: demo test lint setup test-report benchmark-report

demo: setup
	$(BIN)/python examples/demo.py
	$(BIN)/python examples/dlrm.py --steps 100

test: setup
	$(PYTEST)

lint: $(VENV)/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	find $(SOURCE_FOLDERS) -regex '.*\.\(cpp\|hpp\|h\|sycl\)' -exec $(BIN)/clang-format --dry-run -Werror {} +
	$(BIN)/mypy

# Any target on an Intel GPU, such as xpu-demo. Its environment never has the emulator's torch.
xpu-%:
	$(MAKE) VENV=.venv-xpu TORCH_INDEX=https://download.pytorch.org/whl/xpu $*

# Each report starts with the doctor's findings, which are all of it if the set-up is at fault.
test-report: setup
	mkdir -p build
	{ git describe --always --dirty; $(BIN)/fbgemm-xpu-jit doctor && $(PYTEST) --tb=short; } 2>&1 | tee build/$@.txt

benchmark-report: setup
	mkdir -p build
	{ git describe --always --dirty; $(BIN)/fbgemm-xpu-jit doctor && $(BIN)/python -m benchmarks; } 2>&1 | tee build/$@.txt

setup: $(VENV)/installed
	$(BIN)/fbgemm-xpu-jit install-compiler

# FBGEMM has no build for a newer Python, and loads on no newer torch.
$(VENV)/installed: Makefile .python-version pyproject.toml _fbgemm_xpu_jit_launcher.py
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet $(if $(TORCH_INDEX),--index-url '$(TORCH_INDEX)') torch==2.14.1
	$(BIN)/python -m pip install --quiet fbgemm-gpu-cpu==1.9.0 --editable '.[dev]'
	$(BIN)/python -m pip install --quiet --no-deps torchrec==1.9.2  # it requires CUDA's fbgemm-gpu
	touch $@
