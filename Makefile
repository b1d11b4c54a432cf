PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
INSTALLED := .venv/installed-$(PYTHON_VERSION)
CHECK_VERSION := -c 'import sys; sys.exit(not sys.version.startswith("$(PYTHON_VERSION)."))'

# In pyenv's shims this variable overrides .python-version.
unexport PYENV_VERSION

.PHONY: test lint pytest demo

test: $(INSTALLED)
	$(MAKE) --no-print-directory --jobs=2 lint pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each worker has one core. The tests' subprocesses reuse bytecode, and LLVM's -O1 saves more
# compilation than it adds run time.
pytest: export OMP_NUM_THREADS = 1
pytest: export OPENBLAS_NUM_THREADS = 1
pytest: export PYTHONDONTWRITEBYTECODE =
pytest: export XLA_FLAGS += --xla_backend_optimization_level=1
# With `worksteal`, a worker runs neighbouring tests, which share their traced programs.
pytest: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal

demo: $(INSTALLED)
	$(BIN)/holofermi spectrum pll --sample UD32K --temperature 8 -o demo/ud32k.csv --overwrite
	$(BIN)/holofermi fit demo/ud32k.csv --geometry ads2 --temperature 8 --k-fermi 0.455 --ideal -o demo/ud32k --overwrite
	$(BIN)/holofermi spectrum einstein-maxwell --Q 1 --mass 0.25 --charge 1 --omega=-1:1:40 --k 0:2:20 -o demo/rn.csv --overwrite
	$(BIN)/holofermi fit demo/rn.csv --geometry ads4 --mass 0.25 -o demo/rn --overwrite
	@echo "The reports are demo/ud32k/report.html and demo/rn/report.html"

# A .venv of another Python version is replaced; one of this version is updated.
$(INSTALLED): pyproject.toml
	@$(BIN)/python $(CHECK_VERSION) 2>/dev/null || { \
	    $(PYTHON) $(CHECK_VERSION) 2>/dev/null || { \
	        echo "holofermi needs Python $(PYTHON_VERSION), but '$(PYTHON)' is missing or has another version." \
	            "Install Python $(PYTHON_VERSION), or give its path: make PYTHON=/path/to/python" >&2; \
	        exit 1; }; \
	    $(PYTHON) -m venv --clear .venv; }
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
