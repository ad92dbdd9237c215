PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: run test lint docs test-postgres bench boosting neural s3 constraints check-constraints

run: $(VENV)/.installed  ## Start the server and a worker. Pass options as ARGS="--port 9000".
	@exec $(BIN)/hpo-web serve $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

test-postgres:  ## Run the database tests on a temporary PostgreSQL. This needs Debian's pg_virtualenv.
	DATABASE_URL=postgres:///postgres pg_virtualenv -t $(MAKE) test ARGS="-m database $(ARGS)"

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed  ## Regenerate the manual's Python and command-line references.
	$(BIN)/python scripts/generate_reference.py

bench:  ## Run the main benchmarks, with the compared tools in a separate environment. Use an idle machine.
	@$(MAKE) --no-print-directory VENV=.venv-bench .venv-bench/.installed-peers
	PATH="$(CURDIR)/.venv-bench/bin:$$PATH" python -m benchmarks $(ARGS)

boosting neural s3: $(VENV)/.installed  ## Install an optional extra.
	$(INSTALL) --editable '.[$@]'

.env:  ## Generate the secrets for docker-compose.yml.
	@umask 077; for name in POSTGRES_PASSWORD REDIS_PASSWORD HPO_WEB_SECRET_KEY HPO_WEB_METRICS_TOKEN; do \
		echo "$$name=$$($(PYTHON) -c 'import secrets; print(secrets.token_hex(32))')"; done > $@

# PyTorch's CUDA packages stay unpinned, since its CPU build has none.
COMPILE = $(BIN)/uv pip compile --quiet --system-certs --universal --python-version 3.11 --all-extras \
	--no-annotate --no-header pyproject.toml
WITHOUT_CUDA = grep -v -e '^nvidia' -e '^cuda' -e '^triton'

constraints: $(VENV)/.installed-dev  ## Pin the newest versions.
	set -o pipefail; pins=$$($(COMPILE) --constraints <(grep '^torch==' constraints.txt) | $(WITHOUT_CUDA)) && \
		echo "$$pins" > constraints.txt

check-constraints: $(VENV)/.installed-dev  ## Fail unless the pins are a complete resolution of pyproject.toml.
	set -o pipefail; $(COMPILE) --constraints constraints.txt | $(WITHOUT_CUDA) | diff constraints.txt -

constraints check-constraints: SHELL := bash

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info[:2] <= (3, 14) else "The pinned dependencies need Python 3.11 to 3.14. Select one with: make PYTHON=python3.13")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing hpo-web into $(VENV). The first time, this takes a minute or two."
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing hpo-web, its extras and the test tools into $(VENV)."
	@$(INSTALL) --editable '.[dev,boosting,neural,s3]'
	@touch $@ $(VENV)/.installed

$(VENV)/.installed-peers: $(VENV)/.installed-dev
	@$(INSTALL) --editable '.[peers]'
	@touch $@
