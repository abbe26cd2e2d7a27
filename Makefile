PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-fast lint bench lock airflow bare-airflows azurite fakesnow local-bigquery

demo: .venv/base-installed
	$(BIN)/milkrun demo demo

test: .venv/dev-installed airflow bare-airflows azurite fakesnow local-bigquery
	$(BIN)/pytest -n auto

test-fast: .venv/dev-installed
	$(BIN)/pytest -n auto -m "not emulator and not slow"

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# All of them, or some: make bench NAMES="one_task csv_export"
bench: .venv/dev-installed
	$(BIN)/python -m benchmarks $(NAMES)

# Keeps each pin that still fits pyproject.toml. For the newest versions: make lock LOCK_FLAGS=--upgrade
lock: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt $(LOCK_FLAGS)

# Airflow, with milkrun inside it, kept apart because it pins many libraries.
airflow: .tools/airflow/installed
.tools/airflow/installed: pyproject.toml
	$(PYTHON) -m venv .tools/airflow
	.tools/airflow/bin/python -m pip install --quiet --disable-pip-version-check apache-airflow==3.4.1 --editable '.[pdf]'
	@touch $@

# Airflows without milkrun, for the exported DAG file. The older ones need Python 3.12 or earlier. Without them the
# tests skip, except in CI. pip takes minutes over their requirements, and uv seconds.
bare-airflows: $(foreach release,2.11.2 3.0.6 3.4.1,.tools/airflow-$(release)/installed)
# The older ones lack upper bounds: a new cryptography breaks their Connections, and a new FastAPI the workers of 3.0.
.tools/airflow-2.11.2/installed: PINS = 'cryptography<46'
.tools/airflow-3.0.6/installed: PINS = 'cryptography<46' 'fastapi<0.118'
.tools/airflow-%/installed: | $(BIN)/uv
	@$(BIN)/uv venv --quiet --clear --no-project --python '>=3.10,<3.13' $(@D) && \
		$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python apache-airflow==$* $(PINS) && \
		touch $@ || echo "Airflow $* is not installed: it needs Python 3.10, 3.11 or 3.12"

$(BIN)/uv: | $(BIN)/pip
	$(PIP_INSTALL) uv

# The Azure tests' server. Without it they skip, except in CI.
azurite:
	@test -x .tools/node_modules/.bin/azurite-blob || { command -v npm >/dev/null && \
		npm install --prefix .tools --no-save --no-package-lock --no-audit --no-fund --ignore-scripts \
			--loglevel=error azurite@3.35.0; } || echo "Azurite is not installed: it needs Node.js and npm"

# The Snowflake tests' server, kept apart because it pins DuckDB, sqlglot and the connector.
fakesnow: .tools/fakesnow/bin/fakesnow
.tools/fakesnow/bin/fakesnow:
	$(PYTHON) -m venv .tools/fakesnow
	.tools/fakesnow/bin/python -m pip install --quiet --disable-pip-version-check \
		'fakesnow[server]==0.12.1' snowflake-connector-python==4.8.1

# The BigQuery tests' emulator, which needs Python 3.13 and an older DuckDB. Without it they skip, except in CI.
local-bigquery:
	@test -e .tools/bigquery/installed || { \
		for python in python3.13 "$$(pyenv root 2>/dev/null)"/versions/3.13*/bin/python .tools/python3.13/bin/python; do \
			"$$python" -m venv --clear .tools/bigquery 2>/dev/null && break; \
		done && .tools/bigquery/bin/python -m pip install --quiet --disable-pip-version-check \
			local-bigquery==0.3.2 duckdb==1.5.5 duckdb-extension-ducklake==1.5.5 sqlglot==30.41.0 && \
		touch .tools/bigquery/installed; } || echo "local-bigquery is not installed: it needs Python 3.13"

# The target is pip because a failed attempt, as on Debian without python3-venv, leaves python behind.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("milkrun needs Python 3.11 or newer; name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/base-installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing milkrun into .venv"
	@$(PIP_INSTALL) --constraint constraints.txt --editable '.[pdf]'
	@touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing milkrun and its development tools into .venv"
	@$(PIP_INSTALL) --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/base-installed
