PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint docs install

demo: install
	$(BIN)/lensfinder demo --out demo

# A file's tests share servers, so they stay together, and the slow files are early in the order.
test: .venv/.developing
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.developing
	$(BIN)/python -m sphinx --quiet --fresh-env --fail-on-warning --conf-dir docs . build/manual
	@echo Open build/manual/docs/index.html

install: .venv/.installed

$(BIN)/python:
	@$(PYTHON) --version || { echo "lensfinder needs $(PYTHON). README.md says how to get it."; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/.developing: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable '.[test,lint]'
	touch $@ .venv/.installed
