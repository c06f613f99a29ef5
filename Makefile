PYTHON ?= python3
# For an Intel GPU: make demo TORCH_INDEX=https://download.pytorch.org/whl/xpu
TORCH_INDEX ?=
BIN := .venv/bin
SOURCE_FOLDERS := sycl_src benchmarks tests examples

.PHONY: demo test lint setup

demo: setup
	$(BIN)/python examples/demo.py
	$(BIN)/python examples/dlrm.py --steps 100

test: setup
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	find $(SOURCE_FOLDERS) -regex '.*\.\(cpp\|hpp\|h\|sycl\)' -exec $(BIN)/clang-format --dry-run -Werror {} +
	$(BIN)/mypy

setup: .venv/installed
	$(BIN)/fbgemm-xpu-jit install-compiler

.venv/installed: Makefile pyproject.toml _fbgemm_xpu_jit_launcher.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet $(if $(TORCH_INDEX),--index-url '$(TORCH_INDEX)') torch==2.13.0
	$(BIN)/python -m pip install --quiet fbgemm-gpu-cpu==1.8.0 --editable '.[dev]'
	$(BIN)/python -m pip install --quiet --no-deps torchrec==1.8.0  # it requires CUDA's fbgemm-gpu
	touch $@
