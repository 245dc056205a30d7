# Every target does its own set-up, in .venv.
PYTHON ?= $(or $(shell command -v python$(file <.python-version)),python3)
BIN := .venv/bin
READY := .venv/.ready
BENCHMARKS := $(addprefix bench-,quick predict photos scale sweep study prepare report)

.PHONY: setup demo test test-slow test-cluster test-long chaos test-null-gpu test-cuda lint bench bench-step bench-race $(BENCHMARKS) constraints

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/facetasks sweep demo

test: $(READY)
	$(BIN)/python -m pytest -m 'not (slow or cluster or cuda or null_gpu)' $(ARGS)

test-slow: $(READY)
	$(BIN)/python -m pytest -m 'slow and not long' $(ARGS)

test-cluster: $(READY)
	$(BIN)/python -m pytest -m 'cluster and not long' $(ARGS)

chaos: $(READY)
	$(BIN)/python -m tests.cluster.chaos $(ARGS)

test-null-gpu: $(READY)
	$(BIN)/python -m tests.null_gpu $(BIN)/python -m pytest -m '(cuda or null_gpu) and not long' $(ARGS)

test-long: $(READY)
	$(BIN)/python -m pytest -m 'long and not (cuda or null_gpu)' $(ARGS)
	$(BIN)/python -m tests.null_gpu $(BIN)/python -m pytest -m 'long and (cuda or null_gpu)' $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One after another, even under -j, or they would time each other.
bench:
	for name in bench-step bench-race $(BENCHMARKS); do $(MAKE) $$name ARGS= || exit; done

$(BENCHMARKS): bench-%: $(READY)
	$(BIN)/python -m benchmarks.$* $(ARGS)

# The other tuners pin libraries of their own, so they stay out of .venv.
COMPETITORS := build/race-competitors
bench-race: $(READY) $(COMPETITORS)/.ready
	OMP_NUM_THREADS=1 PYTHONPATH=$(COMPETITORS) $(BIN)/python -m benchmarks.race $(ARGS)

$(COMPETITORS)/.ready: benchmarks/race/requirements.txt | $(READY)
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(COMPETITORS) --requirement $<
	touch $@

# These two need no Ray, MLflow or Optuna. With no .venv, a Python that has the training libraries is used as it is.
TRAINING_LIBRARIES := torch timm pydantic pyarrow cv2 scipy fsspec filelock rich safetensors yaml
HAS_LIBRARIES := import sys, importlib.util as u; sys.exit(not all(map(u.find_spec, sys.argv[1:])))
OWN_PYTHON := $(shell test ! -e .venv && $(PYTHON) -c '$(HAS_LIBRARIES)' $(TRAINING_LIBRARIES) && echo $(PYTHON))

bench-step: $(if $(OWN_PYTHON),,$(READY))
	$(or $(OWN_PYTHON),$(BIN)/python) -m benchmarks.step $(ARGS)

test-cuda: $(if $(OWN_PYTHON),,$(READY))
	$(or $(OWN_PYTHON),$(BIN)/python) -m pytest tests/training/test_cuda.py $(ARGS)

constraints: $(READY)
	$(BIN)/python -m pip freeze --exclude-editable | grep -viE '^(nvidia-|cuda-|triton)' > constraints.txt
