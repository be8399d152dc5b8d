PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses=2 --dist=worksteal
READY := .venv/installed

.PHONY: install demo docs test test-slow

install: $(READY)

$(READY): setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[all]"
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
