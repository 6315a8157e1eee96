PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test gallery

demo: .venv/installed
	$(BIN)/pgmuda elbo gmdi
	$(BIN)/pgmuda train gmdi_plus --data arc
	$(BIN)/pgmuda render gmdi --show both -o runs/latest/diagram.svg
	$(BIN)/pgmuda report runs/latest

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4

gallery: .venv/installed
	$(BIN)/python docs/build_gallery.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed
