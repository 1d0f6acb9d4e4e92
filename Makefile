.DEFAULT_GOAL := help
.PHONY: help setup demo test test-install lint format bench bench-formats bench-matchers bench-desk bench-events
.PHONY: bench-console bench-huge bench-dagster bench-analyst bench-backfill bench-platform bench-health

PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin

help: ## List these commands
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-15s %s\n", $$1, $$2 }' Makefile

setup: .venv/.synced ## Install the locked dependencies into .venv

demo: setup ## Reconcile a made-up week through the asset graph
	@$(BIN)/recon demo

test: setup ## Run the tests
	$(BIN)/pytest -n 3 --dist worksteal

test-install: setup ## Install the last commit as a wheel and by git URL, and try both
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/pytest -m install

lint: setup ## Check style, types and the direction of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup ## Format the code
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: setup ## Time a day of 10 million rows beside the baselines (see docs/speed.md)
	PATH="$(CURDIR)/.tools/bin:$$PATH" $(BIN)/python -m benchmarks.day $(ARGS)

bench-formats: setup ## Time every format and the SQL source on a million rows
	$(BIN)/python -m benchmarks.formats $(ARGS)

bench-matchers: setup ## Time every matcher on 10 million rows
	$(BIN)/python -m benchmarks.matchers $(ARGS)

bench-desk: setup ## Time tickets, bookings and an idle cycle
	$(BIN)/python -m benchmarks.desk $(ARGS)

bench-events: setup ## Time the event endpoint beside a bare durable server
	$(BIN)/python -m benchmarks.events $(ARGS)

bench-console: setup ## Time every page and API list on a crowded workspace
	$(BIN)/python -m benchmarks.console $(ARGS)

bench-huge: setup ## Time a day of 100 million rows beside one of 10 million (57 GB of disk)
	$(BIN)/python -m benchmarks.huge_day $(ARGS)

bench-dagster: setup ## Time a sensor tick, and a backfill from the UI beside the CLI
	$(BIN)/python -m benchmarks.orchestration $(ARGS)

bench-analyst: setup ## Time an analyst's queries with 10,000 days stored
	$(BIN)/python -m benchmarks.analyst $(ARGS)

bench-backfill: setup ## Time a backfill of small days, with 10 and with 10,000 stored
	$(BIN)/python -m benchmarks.backfill $(ARGS)

bench-platform: setup ## Time 1,000 sub-merchants on one bill beside one scope
	$(BIN)/python -m benchmarks.platform_day $(ARGS)

bench-health: setup ## Time the health checks and a scrape on a crowded store
	$(BIN)/python -m benchmarks.health $(ARGS)

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Recon needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet --disable-pip-version-check 'uv>=0.14,<0.15'

.venv/.synced: $(UV) pyproject.toml uv.lock
	$(UV) sync --quiet --frozen --python .tools/bin/python
	@touch $@
