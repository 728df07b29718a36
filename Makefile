# Every target makes .venv and installs what it needs. To choose the Python: make PYTHON=python3.15
PYTHON ?= python3
# Most tests spend their time waiting for real processes.
WORKERS ?= 4
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
# An editable install is not compiled, and qsub's time is mostly Python's start.
COMPILE := $(BIN)/python -m compileall -q protocol daemon console

.PHONY: run test lint bench boot chaos screenshots

run: .venv/has-qdeck
	@$(BIN)/qdeck demo
	@printf '\nThose commands are in $(BIN). Put them on your PATH with:  . $(BIN)/activate\n'

# make test ARGS="tests/end_to_end -k backfill"
test: .venv/has-tools
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/has-tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench ARGS="array chain"; ARGS=--help lists the parts.
bench: .venv/has-tools
	$(BIN)/python -m tests.bench $(ARGS)

# Under systemd on an emulated machine. Needs root, qemu-system-x86 and mmdebstrap.
boot: .venv/has-tools
	$(BIN)/pytest --timeout 1800 tests/booted $(ARGS)

chaos: .venv/has-tools
	$(BIN)/python -m tests.support.simulation 10000
	$(BIN)/python -m tests.support.chaos

screenshots: .venv/has-tools
	$(BIN)/python -m tests.support.screenshots

.venv/has-qdeck: pyproject.toml | $(BIN)/pip
	@echo "Installing qdeck in .venv..."
	@$(INSTALL) .
	@$(COMPILE)
	@touch $@

.venv/has-tools: pyproject.toml | $(BIN)/pip
	@echo "Installing qdeck and its development tools in .venv..."
	@$(INSTALL) '.[dev]'
	@$(COMPILE)
	@touch $@ .venv/has-qdeck

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null || { \
	    echo "qdeck needs Python 3.15 or later, and '$(PYTHON)' is older or missing."; \
	    echo "Install one and name it, as in:  make $(MAKECMDGOALS) PYTHON=python3.15"; exit 1; } >&2
	@$(PYTHON) -c 'import ensurepip, venv' 2>/dev/null || { \
	    echo "'$(PYTHON)' cannot make virtual environments."; \
	    echo "On Debian and Ubuntu, add that with:  sudo apt-get install python3.15-venv"; exit 1; } >&2
	@$(PYTHON) -m venv .venv
