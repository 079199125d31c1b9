# Each target installs what it needs into .venv. PYTHON must be 3.15 or later.
PYTHON ?= $(shell command -v python3.15 || command -v python3)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint install extras constraints

demo: .venv/.product
	$(BIN)/streamer demo $(ARGS)

test: .venv/.tools
	$(BIN)/python -m pytest $(ARGS)

lint: .venv/.tools
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy

install: .venv/.product

# PyTorch and River, without which their tests are skipped.
extras: .venv/.tools
	$(INSTALL) --constraint constraints.txt --editable ".[test-extras]"

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Streamer into .venv"
	$(INSTALL) --constraint constraints.txt --editable .
	@touch $@

.venv/.tools: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Streamer and its test tools into .venv"
	$(INSTALL) --constraint constraints.txt --editable ".[test]"
	@touch .venv/.product $@

# Pin the newest versions that pyproject.toml allows.
constraints: | $(BIN)/pip
	$(INSTALL) uv
	$(BIN)/uv pip compile pyproject.toml --extra test --extra test-extras --python-version 3.15 \
		--upgrade --quiet --no-annotate --custom-compile-command "make constraints" --output-file constraints.txt
