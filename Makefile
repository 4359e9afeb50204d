PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test peers

demo: .venv/.installed
	$(BIN)/askwise demo

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# What the benchmarks compare against.
peers: .venv/.dev
	$(BIN)/pip install --quiet --group peers
	$(BIN)/pip install --quiet --no-deps bmdal_reg==3.0.2

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev: .venv/.installed
	$(BIN)/pip install --quiet --group dev
	touch $@
