PYTHON ?= python3
BIN := .venv/bin

# A machine with a GPU may have no network, so its targets install nothing.
GPU_PYTHON ?= $(firstword $(wildcard $(BIN)/python) $(PYTHON))
TINY_THESIS := --device cpu --jobs 1 --set width=1 --set steps=2 --set batch=4 --out runs/thesis-tiny

.PHONY: demo test gallery results gpu thesis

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

# Every benchmark of adaptation, which takes some hours on two cores.
# SHIFTS holds the real tables, and HARM, if given, files that leave nothing to adapt to.
results: SHIFT_TASKS = $(or $(SHIFTS),$(error give SHIFTS=FOLDER)) $(if $(HARM),--harm $(HARM))
results: .venv/installed-bench
	$(BIN)/python -m benchmarks.shifts $(SHIFT_TASKS)
	$(BIN)/python -m benchmarks.shifts $(SHIFT_TASKS) --groups real harm \
		--specs three-line vdat_plus gmdi_plus
	$(BIN)/python -m benchmarks.paths runs/paths
	$(BIN)/python -m benchmarks.clustered_domains
	$(BIN)/python -m benchmarks.class_shares vdat_plus
	$(BIN)/python -m benchmarks.digits vdat_plus --seeds 3 --device auto --jobs 2

gpu:
	$(GPU_PYTHON) -m benchmarks.gpu $(if $(TINY),--tiny) $(ARGS)

# Stops in under ten minutes, and goes on when repeated. Compiling would be paid for each time.
thesis:
	$(GPU_PYTHON) -m benchmarks.digits vdat --oracle --set compile=false --seconds 480 \
		--out runs/thesis $(if $(TINY),$(TINY_THESIS)) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed

.venv/installed-bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	touch $@ .venv/installed
