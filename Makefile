PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --dist loadfile --no-loadscope-reorder
# Tests with real processes spend much of their time waiting, so more of them than there are cores run at once.
CROWDED := --numprocesses 4

# The tests start hundreds of processes, and each would compile the product again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install install-bentoml run test test-slow test-postgres test-wheel test-image lint

install: .venv/.installed

.venv/.installed: pyproject.toml client/pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]' --editable client
	touch $@

# The tests run a real BentoML. It pins many libraries, so it has an environment of its own.
install-bentoml: .venv/bentoml/.installed

.venv/bentoml/.installed: tests/providers/servers/bentoml-requirements.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

run: install
	exec $(BIN)/longwatch serve --demo

test: install
	$(PYTEST) --numprocesses auto -m "not slow"

# The cluster's tests are on PostgreSQL whatever the rest use, so they run once, with test-postgres.
test-slow: install
	$(PYTEST) $(CROWDED) -m slow --ignore tests/processes/test_cluster.py

test-postgres: install
	$(BIN)/python -m tests.support.postgres --no-fsync $(PYTEST) $(CROWDED)

test-wheel: install
	$(BIN)/pytest tests/release/try_wheel.py tests/client/try_wheel.py

# Needs root, buildah and mmdebstrap, and takes several minutes.
test-image: install
	$(BIN)/pytest tests/release/try_image.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
