PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed

.PHONY: install demo test

install: $(READY)

$(READY): setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[all]"
	touch $@

demo: $(READY)
	$(BIN)/mtdepth demo

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses=2 --dist=worksteal
