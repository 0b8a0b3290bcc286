PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
READY := .venv/installed
SITE := build/site
PEERS := .venv/peers

.PHONY: demo test test-system benchmark lint install

demo: $(READY)
	"$(BIN)/lesionflow" demo demo

test: $(READY)
	"$(BIN)/python" -m pytest -n 2 --dist loadfile --no-loadscope-reorder

# Kills, full disks, a cron, S3, PostgreSQL and Dask. See docs/operations.md for what it needs.
test-system: $(READY)
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt dvc-s3 psycopg2-binary
	"$(BIN)/python" -m pytest tests/system

# make benchmark DATA=folder [FLAGS="--mias folder"]. The peers are no dependencies of lesionflow.
benchmark: $(READY) $(PEERS)/installed
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt ptwt
	"$(BIN)/python" benchmarks/everything.py "$(DATA)" --peers $(PEERS)/bin/python $(FLAGS)

$(PEERS)/installed:
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet mirp opencv-python-headless pydantic threadpoolctl setuptools wheel
	$(PEERS)/bin/python -m pip install --quiet --no-build-isolation pyradiomics==3.0.1
	$(PEERS)/bin/python -m pip install --quiet --no-deps --editable .
	touch $@

# mypy and import-linter see the package as a wheel installs it, with flows/ and stages/ inside.
lint: $(READY)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	rm -rf build
	"$(BIN)/python" -m pip install --quiet --no-deps --no-compile --target $(SITE) .
	diff -r -x __pycache__ -x flows -x stages src/lesionflow $(SITE)/lesionflow
	cd $(SITE) && "$(BIN)/mypy" --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache lesionflow
	cd $(SITE) && "$(BIN)/lint-imports" --no-cache ../../pyproject.toml

install: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'lesionflow needs Python 3.11 or later')"
	$(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install $(PIP_FLAGS) --constraint constraints.txt --editable ".[dev]"
	touch $@
