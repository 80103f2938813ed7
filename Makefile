# make          builds target/release/latqcd
# make run      generates a small lattice and measures a pion on it
# make test     runs the tests
# make bench    times latqcd beside QUDA's and Grid's figures; ROWS=cpu picks rows by name
# make lint     checks the formatting and runs clippy
# make nvrtc    fetches NVRTC, so that the tests compile the CUDA kernels without a toolkit
#
# Each installs the Debian packages that it lacks, or prints the line that does.

NEED := bash scripts/need.sh

NVRTC_WHEEL := nvidia-cuda-nvrtc==13.0.88
NVRTC_DIR := target/nvrtc
NVRTC_LIB := $(NVRTC_DIR)/nvidia/cu13/lib
NVRTC := $(NVRTC_LIB)/libnvrtc.so.13

# The fetched NVRTC serves unless the user names another. It opens libnvrtc-builtins by name, so
# its folder must be on the search path.
USE_NVRTC = if [ -z "$$LATQCD_NVRTC" ] && [ -f $(NVRTC) ]; then \
	export LATQCD_NVRTC="$$PWD/$(NVRTC)"; \
	export LD_LIBRARY_PATH="$$PWD/$(NVRTC_LIB)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}"; fi

.PHONY: build run test bench lint nvrtc
# Two package installations cannot run at once, and cargo has its own parallelism.
.NOTPARALLEL:

build:
	@$(NEED) cc mpi libclang
	cargo build --release

run: build
	@$(USE_NVRTC); cargo run --release --quiet -- input/pion.toml

test:
	@$(NEED) cc mpi libclang mpirun c++
	@$(USE_NVRTC); cargo test --release

bench:
	@$(NEED) cc mpi libclang
	@$(USE_NVRTC); cargo bench --bench peers

lint:
	@$(NEED) cc mpi libclang rustfmt clippy
	cargo fmt --all --check
	cargo clippy --all-targets -- -D warnings

nvrtc: $(NVRTC)

$(NVRTC):
	@$(NEED) pip
	python3 -m pip install --quiet --no-deps --upgrade --target $(NVRTC_DIR) $(NVRTC_WHEEL)
	@test -f $@
