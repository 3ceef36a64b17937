PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/.tools/bin:$(PATH)

.PHONY: demo test browser-test soak namespaces lint package benchmark

demo: .venv/installed
	@$(BIN)/fidstore demo

test: .venv/installed-dev
	scripts/ensure-redis.sh
	$(BIN)/pytest -n auto --maxprocesses 4

browser-test: .venv/installed-dev
	scripts/ensure-redis.sh
	$(BIN)/pytest -m browser

soak: .venv/installed-dev
	scripts/ensure-redis.sh
	SOAK_EXAMPLES=500 $(BIN)/pytest -n auto tests/store/test_machine.py

namespaces: .venv/installed
	scripts/ensure-redis.sh
	scripts/namespaces.sh $(BIN)/python

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/lint-imports

package: .venv/installed-dev
	scripts/check-package.sh

benchmark: .venv/installed
	scripts/ensure-redis.sh
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/run.py $(ARGS)

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fidstore needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
