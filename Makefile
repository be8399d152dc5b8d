PYTHON ?= python3
BIN := .venv/bin
PYTEST := CUDA_VISIBLE_DEVICES= OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses=2 --dist=worksteal
# yes where an NVIDIA driver lists a card. `make CUDA=yes` or `make CUDA=no` overrules it.
CUDA := $(shell timeout -s KILL 15 nvidia-smi -L 2>/dev/null | grep -q '^GPU' && echo yes)
READY := .venv/installed$(if $(filter yes,$(CUDA)),-cuda)

.PHONY: install demo docs test test-slow

install: $(READY)

.venv/installed: setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[all]"
	touch $@

# The two builds of ONNX Runtime write the same files, so the GPU's takes the other's place.
.venv/installed-cuda: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[cuda]"
	$(BIN)/python -m pip uninstall --quiet --yes onnxruntime onnxruntime-gpu
	$(BIN)/python -m pip install --quiet --constraint constraints.txt "onnxruntime-gpu>=1.21,<1.27"
	touch $@

demo: $(READY)
	$(BIN)/mtdepth demo

docs: $(READY)
	$(BIN)/mkdocs build --strict --quiet

test: $(READY) docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(PYTEST) -m "not slow"

test-slow: $(READY)
	$(PYTEST) -m slow
