# Needs only Python and make. Pass options as in `make run ARGS=--data=table.csv`.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
BENCH_VENV := .venv-bench
UV := .uv/bin/uv

# uv finds the Python of .python-version, or downloads it.
# Bytecode is compiled now because imports are three times slower without it.
define install
	$(UV) venv --quiet --clear --seed $(1)
	$(UV) pip install --quiet --python $(1) --compile-bytecode -r requirements.lock -e . $(2)
	touch $(1)/installed
endef

.PHONY: install run test lint lock bench-install

run: install
	$(BIN)/python main.py --config=configs/kan.py $(ARGS)

# Two processes, so OpenMP and BLAS get one thread each.
test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=2 --dist=loadfile $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

lock: $(UV)
	$(UV) pip compile pyproject.toml --group dev --universal --python-version 3.13 --upgrade \
		--quiet --no-header --no-annotate -o requirements.lock

install: $(VENV)/installed
bench-install: $(BENCH_VENV)/installed

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet uv

$(VENV)/installed: requirements.lock pyproject.toml .python-version | $(UV)
	$(call install,$(VENV))

$(BENCH_VENV)/installed: requirements.lock pyproject.toml .python-version | $(UV)
	$(call install,$(BENCH_VENV),--group bench)
