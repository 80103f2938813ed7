# make            builds target/release/latqcd
# make run        generates a small lattice and measures a pion on it
# make test       runs the tests, and those of the Python module
# make test-long  runs the large tests that `make test` leaves out
# make bench      times latqcd beside QUDA's and Grid's figures; ROWS=cpu picks rows by name
# make lint       checks the formatting, and runs clippy, ruff, mypy and shellcheck
# make arm        checks that the code compiles for 64-bit Arm
# make nvrtc      fetches NVRTC, so that the tests compile the CUDA kernels without a toolkit
# make python     fetches pyerrors, pytest and the linters
# make module     builds the Python module into python/latqcd, for PYTHONPATH=python
#
# Each installs the Debian packages that it lacks, or prints the line that does.

NEED := bash scripts/need.sh

NVRTC_WHEEL := nvidia-cuda-nvrtc==13.0.88
NVRTC_DIR := target/nvrtc
NVRTC := $(NVRTC_DIR)/nvidia/cu13/lib/libnvrtc.so.13

# The fetched NVRTC serves unless the user names another.
USE_NVRTC = if [ -z "$$LATQCD_NVRTC" ] && [ -f $(NVRTC) ]; then \
	export LATQCD_NVRTC="$$PWD/$(NVRTC)"; fi

VENV := target/python
PYTHON := $(VENV)/requirements.txt
PYTEST := PYTHONPATH="$$PWD/python" PYTHONDONTWRITEBYTECODE=1 $(VENV)/bin/python -m pytest
USE_PYTHON = export LATQCD_TEST_PYTHON="$${LATQCD_TEST_PYTHON:-$$PWD/$(VENV)/bin/python}"

.PHONY: build module run test test-python test-long bench lint lint-python arm nvrtc python
# Two package installations cannot run at once, and cargo has its own parallelism.
.NOTPARALLEL:

build:
	@$(NEED) cc mpi libclang
	cargo build --release

# With the tests' features, so that both share one build of the library.
module:
	@$(NEED) cc mpi libclang
	cargo build --release --workspace --lib --tests
	install "$${CARGO_TARGET_DIR:-target}/release/lib_native.so" python/latqcd/_native.abi3.so

run: build
	@$(USE_NVRTC); cargo run --release --quiet -- input/pion.toml

# Tests whose names begin with data_ or gpu_ count as ignored, unless what they need is there.
DATA := $(or $(LATQCD_TEST_DATA),$(wildcard ../shared/data))
AT_HAND := $(if $(DATA),::data_) $(if $(filter gpu,$(LATQCD_TEST_BACKEND)),::gpu_)
CARGO_TEST := cargo test --release --workspace
IGNORED := $(CARGO_TEST) --tests -- --ignored

test: $(PYTHON) module
	@$(NEED) mpirun c++
	@$(USE_NVRTC); $(USE_PYTHON); $(CARGO_TEST) $(if $(strip $(AT_HAND)),&& $(IGNORED) $(AT_HAND))
	@$(MAKE) --no-print-directory test-python

test-python: $(PYTHON) module lint-python
	@$(NEED) mpirun
	@$(USE_NVRTC); $(PYTEST) -m 'not long'

test-long: $(PYTHON) module
	@$(NEED) mpirun c++ ip
	@$(USE_NVRTC); $(USE_PYTHON); $(IGNORED) ::long_ $(if $(DATA),,--skip ::long_data_) --test-threads=1
	@$(USE_NVRTC); $(PYTEST) -m long

bench:
	@$(NEED) cc mpi libclang
	@$(USE_NVRTC); cargo bench --bench peers

# In the release profile, clippy shares the build scripts, the macros and the MPI bindings with the
# tests.
lint: lint-python
	@$(NEED) cc mpi libclang rustfmt clippy shellcheck
	cargo fmt --all --check
	cargo clippy --release --workspace --all-targets -- -D warnings
	shellcheck .ci/run scripts/*.sh run_scripts/* tests/stand_in/*.sh

lint-python: $(PYTHON)
	$(VENV)/bin/ruff check --no-cache .
	$(VENV)/bin/ruff format --no-cache --check .
	$(VENV)/bin/mypy --cache-dir target/mypy python/latqcd python/examples

# Nothing is linked, so this machine's MPI headers serve.
arm:
	@$(NEED) cc mpi libclang clippy arm
	cargo clippy --release --target aarch64-unknown-linux-gnu -- -D warnings

nvrtc: $(NVRTC)

$(NVRTC):
	@$(NEED) pip
	python3 -m pip install --quiet --no-deps --upgrade --target $(NVRTC_DIR) $(NVRTC_WHEEL)
	@test -f $@

python: $(PYTHON)

# Compiling every module to bytecode would take longer than all else, and few are ever imported.
$(PYTHON): tests/requirements.txt
	@$(NEED) venv
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --no-compile --requirement $<
	cp $< $@
