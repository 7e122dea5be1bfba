PYTHON ?= python3
VENV := .venv
OLDEST := .venv/oldest
ACTIVE := PATH="$(CURDIR)/$(VENV)/bin:$$PATH"
PYTEST := $(ACTIVE) pytest --numprocesses auto --maxprocesses 8 --dist loadgroup

.PHONY: run quick test test-oldest lint install gpu-check pins

run: install
	$(ACTIVE) snakemake --cores all $(ARGS)

# These start whole workflows, clusters or virtual machines, or compile many kernels.
SLOW := gpu_check pipeline placement slurm test_manual.py graph/networkx/test_backend.py \
	graph/toolbox/test_against_networkx.py mining/test_wide_and_sparse.py monitor/test_accuracy.py \
	reductions/cuda reductions/test_random_loops.py report/test_in_a_browser.py \
	$(patsubst %,snakemake/test_%.py,differential faults fitting phase_packing unedited_workflows)

quick: install
	$(PYTEST) -m "not cuda" $(SLOW:%=--ignore=tests/%) $(ARGS)

test: install $(VENV)/snakemakes
	$(PYTEST) $(ARGS)

# The same tests, in an environment of its own with the oldest libraries that pyproject.toml allows.
test-oldest:
	uv venv --quiet --clear --seed --python 3.11 $(OLDEST)
	uv pip compile --quiet pyproject.toml --resolution lowest-direct --python $(OLDEST) \
		--extra mpi --extra igraph --output-file $(OLDEST)/requirements.txt >/dev/null
	uv pip install --quiet --python $(OLDEST) -r $(OLDEST)/requirements.txt --editable '.[dev]'
	touch $(OLDEST)/installed
	$(MAKE) test VENV=$(OLDEST)

lint: install
	$(ACTIVE) ruff check
	$(ACTIVE) ruff format --check
	$(ACTIVE) mypy
	$(ACTIVE) snakefmt --check Snakefile workflow
	$(ACTIVE) snakemake --lint

install: $(VENV)/installed

# Bytecode is compiled on all cores. As in pip, a file that does not compile is no error.
$(VENV)/installed: envs/requirements.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --no-compile --requirement envs/requirements.txt
	$(VENV)/bin/python -m pip install --quiet --no-deps --editable .
	$(VENV)/bin/python -m compileall -qq -j0 $(VENV)/lib src || true
	touch $@

# The oldest and the newest Snakemake allowed, for the tests that compare with plain Snakemake.
$(VENV)/snakemakes: $(VENV)/installed
	$(VENV)/bin/python -m tests.snakemake.versions
	touch $@

# Installs nothing, since GPU hosts are often offline: PYTHON must have CuPy already.
gpu-check:
	exec env PYTHONPATH="$(CURDIR)/src$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON) -m benchmarks.gpu_check \
		$(if $(BUDGET),--budget $(BUDGET)) $(STAGES) $(ARGS)

pins:
	uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file envs/requirements.txt
