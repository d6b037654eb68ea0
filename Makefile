# Each target sets up all that it needs, given Rust and Python 3.11 or later.

PYTHON ?= python3
VENV ?= .venv
CORPUS_ARCHIVE ?= ../shared/corpus/stablehlo.tar.xz
# More arguments for `python -m workloads`, such as --size small --only loops/
BENCH_ARGS ?=
# More arguments for benchmarks/gpu.py, such as --parts corpus pitfalls
GPU_ARGS ?=
# The interpreters that `make test-install` tries the wheel on.
WHEEL_PYTHONS ?= $(PYTHON)
# More arguments for its pytest, such as -k wheel
INSTALL_ARGS ?=
# More arguments for crates/hlox-fuzz/fuzz.py, such as --targets hlo --seconds 60
FUZZ_ARGS ?=
# What is installed for the tests. Without `ray`, the test of fed.Ray is skipped.
TEST_EXTRAS ?= dev,ray

BIN := $(VENV)/bin
CORPUS := build/corpus/stablehlo
BUNDLE := build/gpu-bundle

.PHONY: demo demo-gpt2 test test-arm test-ptx test-gpu test-install wheel gpu-bundle bench bench-deployment \
	bench-devices stress fuzz conformance lint install-release install-dev corpus clean

demo: install-release
	$(BIN)/python examples/digits.py

export PROMPT ?= The lighthouse keeper opened the door, and
# Downloads 350 MB of weights the first time.
demo-gpt2: $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check jax flatbuffers huggingface_hub safetensors 'tokenizers>=1,<2'
	$(BIN)/python examples/gpt2/export.py build/gpt2
	cargo run --release --locked --quiet --example gpt2 -- build/gpt2
	cargo run --release --locked --quiet --example gpt2 -- build/gpt2 "$$PROMPT"

# Both halves use the dev profile: they share one build, and it checks the compiler's invariants.
test: install-dev corpus
	cargo test --workspace --locked --quiet
	$(BIN)/python -m pytest

# Needs micromamba, and either root on Debian or qemu-user and gcc-aarch64-linux-gnu.
test-arm: install-dev corpus
	PYTHON=$(BIN)/python .ci/arm all

test-ptx: install-dev
	$(BIN)/pip install --quiet --no-deps 'nvidia-cuda-nvcc==13.0.*'
	$(BIN)/python -m pytest -m ptxas

# One wheel for every Python. On Linux, zig links it for glibc 2.17, whichever the machine has.
IS_LINUX := $(filter Linux,$(shell uname))
wheel: $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check cffi 'maturin>=1.9,<2' $(if $(IS_LINUX),'ziglang==0.15.*')
	rm -f dist/*.whl
	PATH="$(abspath $(BIN)):$$PATH" maturin build --release --locked --strip --out dist \
		$(if $(IS_LINUX),--zig --compatibility manylinux2014)

# The routes through git install the last commit. Each route compiles hlox again, for some minutes.
test-install: wheel
	$(BIN)/pip install --quiet --disable-pip-version-check auditwheel pytest
	HLOX_WHEEL_PYTHONS='$(WHEEL_PYTHONS)' $(BIN)/python -m pytest --noconftest -m install tests/test_install_routes.py $(INSTALL_ARGS)

# The installed package and the corpus, for a machine that has a GPU but no Rust and no network.
gpu-bundle: $(BIN)/pip
	rm -rf $(BUNDLE)
	MATURIN_PEP517_ARGS='--profile release --strip' $(BIN)/pip install --quiet --no-deps --no-compile --target $(BUNDLE) .
	$(if $(wildcard $(CORPUS_ARCHIVE)),cp $(CORPUS_ARCHIVE) $(BUNDLE)/corpus.tar.xz)

# Uses the machine's own Python, with its JAX.
test-gpu: $(if $(wildcard $(BUNDLE)/hlox),,gpu-bundle)
	PYTHONPATH=$(CURDIR)/$(BUNDLE)$${PYTHONPATH:+:$$PYTHONPATH} \
		$(PYTHON) benchmarks/gpu.py --corpus $(BUNDLE)/corpus.tar.xz $(GPU_ARGS)

bench: install-release
	$(BIN)/python -m workloads --platform hlox --baseline cpu $(BENCH_ARGS)
	$(BIN)/python -m pytest -m timed

bench-devices: install-release
	$(BIN)/python benchmarks/devices.py

bench-deployment: install-release
	cargo build --release --locked --workspace --bins --example time_calls
	$(BIN)/python -m benchmarks.deployment $(BENCH_ARGS)

stress: install-release
	$(BIN)/python -m pytest -m stress

# Needs a C++ compiler. JAX translates the seeds.
fuzz: $(BIN)/pip corpus
	$(BIN)/pip install --quiet --disable-pip-version-check jax
	$(BIN)/python crates/hlox-fuzz/fuzz.py $(FUZZ_ARGS)

conformance: install-release
	$(BIN)/python -m pytest -m conformance --capture=no

lint: install-dev
	$(BIN)/pip install --quiet 'ruff==0.17.*' 'mypy==2.5.*'
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --locked --features hlox-fuzz/targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

install-release: BUILD_FLAGS := --profile release
install-dev: BUILD_FLAGS := --profile dev --features share-test-build
install-release: EXTRAS := dev
install-dev: EXTRAS := $(TEST_EXTRAS)
install-release install-dev: $(BIN)/pip
	@echo "Building and installing hlox, which takes some minutes the first time."
	MATURIN_PEP517_ARGS='$(BUILD_FLAGS)' $(BIN)/pip install --quiet --disable-pip-version-check '.[$(EXTRAS)]'

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# StableHLO's test files are not ours to distribute. Without them, their tests say that they skipped.
corpus: $(if $(wildcard $(CORPUS_ARCHIVE)),$(CORPUS))

$(CORPUS): $(CORPUS_ARCHIVE)
	mkdir -p $(@D)
	tar -xf $< -C $(@D)
	touch $@

clean:
	rm -rf build dist target $(VENV)
