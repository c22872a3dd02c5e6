PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
PACKAGE ?= --editable .
BIN := $(VENV)/bin
PIP := $(BIN)/uv pip install --python $(BIN)/python --quiet --constraint constraints.txt

unexport PYTHONDONTWRITEBYTECODE  # the development tools are compiled as they are first used

.PHONY: install demo test check docs wheel bench

install: $(VENV)/.installed

demo: install
	$(BIN)/qoe demo

test: $(VENV)/.development
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

check: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.development
	$(BIN)/python scripts/command_reference.py
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs

wheel: $(BIN)/uv
	$(BIN)/uv build --quiet --wheel --clear --python $(BIN)/python

bench: $(VENV)/.development
	for area in commands predict scoring papers ratings scaling adaptive sem study video encode network playback physio reading cluster; do \
		$(BIN)/python benchmarks/$$area.py || exit; \
	done

# uv unpacks PyTorch's gigabytes several times faster than pip.
$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || { echo "qoelab needs Python 3.14: make PYTHON=/path/to/it"; exit 1; }
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(PIP) --compile-bytecode $(PACKAGE)
	$(BIN)/python -m compileall -q src
	$(BIN)/qoe compile
	touch $@

$(VENV)/.development: $(VENV)/.installed
	$(PIP) --requirement pyproject.toml --all-extras
	touch $@
