PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test test-otelcol lint

demo: $(VENV)/.runtime
	$(BIN)/faultside demo $(ARGS)

test: $(VENV)/.test
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

test-otelcol: $(VENV)/.test
	sh .ci/install/kafka.sh
	sh .ci/otelcol.sh
	$(BIN)/pytest -m otelcol --no-skips $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade "pip>=25.1"

$(VENV)/.runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[kafka,postgres,learn,mcp]" --group test
	touch $@

$(VENV)/.lint: $(VENV)/.test
	$(BIN)/pip install --quiet --group lint
	touch $@
