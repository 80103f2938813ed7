# make            builds target/release/latqcd
# make run        generates a small lattice and measures a pion on it
# make test       runs the tests
# make test-long  runs the large tests that `make test` leaves out
# make bench      times latqcd beside QUDA's and Grid's figures; ROWS=cpu picks rows by name
# make lint       checks the formatting, and runs clippy, ruff, mypy and shellcheck
# make arm        checks that the code compiles for 64-bit Arm
# make nvrtc      fetches NVRTC, so that the tests compile the CUDA kernels without a toolkit
# make python     fetches pyerrors, in which the tests load the exported files, and the linters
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
PYTHON_SOURCE = $(shell find . -name '*.py' -print -o \( -path ./target -o -path ./tests \) -prune)
USE_PYTHON = if [ -z "$$LATQCD_TEST_PYTHON" ] && [ -f $(PYTHON) ]; then \
	export LATQCD_TEST_PYTHON="$$PWD/$(VENV)/bin/python"; fi

.PHONY: build run test test-long bench lint arm nvrtc python
# Two package installations cannot run at once, and cargo has its own parallelism.
.NOTPARALLEL:

build:
	@$(NEED) cc mpi libclang
	cargo build --release

run: build
	@$(USE_NVRTC); cargo run --release --quiet -- input/pion.toml

# Tests whose names begin with data_ or gpu_ count as ignored, unless what they need is there.
DATA := $(or $(LATQCD_TEST_DATA),$(wildcard ../shared/data))
AT_HAND := $(if $(DATA),::data_) $(if $(filter gpu,$(LATQCD_TEST_BACKEND)),::gpu_)
IGNORED := cargo test --release --lib --test cli -- --ignored

test:
	@$(NEED) cc mpi libclang mpirun c++
	@$(USE_NVRTC); $(USE_PYTHON); cargo test --release $(if $(strip $(AT_HAND)),&& $(IGNORED) $(AT_HAND))

test-long:
	@$(NEED) cc mpi libclang mpirun c++ ip
	@$(USE_NVRTC); $(USE_PYTHON); $(IGNORED) ::long_ $(if $(DATA),,--skip ::long_data_) --test-threads=1

bench:
	@$(NEED) cc mpi libclang
	@$(USE_NVRTC); cargo bench --bench peers

# In the release profile, clippy shares the build scripts, the macros and the MPI bindings with the
# tests.
lint: $(PYTHON)
	@$(NEED) cc mpi libclang rustfmt clippy shellcheck
	cargo fmt --all --check
	cargo clippy --release --all-targets -- -D warnings
	$(VENV)/bin/ruff check --no-cache --extend-exclude target .
	$(VENV)/bin/ruff format --no-cache --exclude target --check .
	$(if $(PYTHON_SOURCE),$(VENV)/bin/mypy --strict --cache-dir target/mypy $(PYTHON_SOURCE))
	shellcheck .ci/run scripts/*.sh run_scripts/* tests/stand_in/*.sh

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
