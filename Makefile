# Each target installs what it lacks, and says so first.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ptec
VENV ?= $(CACHE)/venv
# nproc obeys OMP_NUM_THREADS, which users of PyTorch often set to 1.
JOBS ?= $(shell env -u OMP_NUM_THREADS nproc)
PRESET ?= release
# Extra arguments for pytest and the benchmark: make test PYTEST='-k conv', make bench BENCH='resnet18 vit',
# make bench-kernels BENCH=--benchmark_filter=gemm.
PYTEST ?=
BENCH ?=
# How long `make fuzz` runs, and `make fuzz-parsers` for each parser: make fuzz-parsers PARSERS='zip npz'.
MINUTES ?= 10
PARSERS ?=
# Further exports for `make test-hosts` to compile on each: make test-hosts MODELS='a.pt2 b.pt2'.
MODELS ?=
# How many cases `make sweep-npu` judges.
CASES ?= 5000
# What `make test-runtimes` covers: make test-runtimes RUNTIMES='1.2.0:x86 1.6.0:sme'.
RELEASES := 1.0.1 1.1.0 1.2.0 1.3.1 1.4.0 1.4.1 1.5.0 1.5.1 1.6.0
CORES := a53 a55 a76 a710 sme
RUNTIMES ?= $(RELEASES:=:x86) $(addprefix 1.5.1:,$(CORES)) $(addprefix 1.6.0:,$(CORES))
# What `make delegate` builds against: a release's wheel, or any folder with the runtime's include/ and lib/.
RELEASE ?= 1.6.0
EXECUTORCH ?= $(CACHE)/runtimes/$(RELEASE)-$(ARCH)/executorch

ARCH := $(shell uname -m)
BUILD := build/$(PRESET)
BIN := $(VENV)/bin
PACKAGING := $(CACHE)/packaging
BUILD_PACKAGES := g++ cmake ninja-build ccache libfmt-dev libsimdjson-dev libdeflate-dev libxxhash-dev libcli11-dev \
                  nlohmann-json3-dev libflatbuffers-dev flatbuffers-compiler libgtest-dev libgmock-dev python3-dev \
                  libjpeg-dev libpng-dev libexif-dev libsndfile1-dev libsoxr-dev libkissfft-dev
CLANG_PACKAGES := clang-19 libclang-rt-19-dev llvm-19
CXX_FILES = $(shell find src tests bench cmake examples -name '*.cpp' -o -name '*.h' -o -name '*.inc')
WITH_PYTHON := -DPTEC_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python

DIGITS := examples/digits

export PTEC := $(CURDIR)/$(BUILD)/ptec
export PTEC_EXECUTORCH_LIBRARY := $(CURDIR)/$(BUILD)/libptec_executorch.so
export PTEC_CACHE := $(CACHE)
# Without cached bytecode, every import of PyTorch takes several times as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: build demo python wheel test test-install test-runtimes test-aarch64 test-hosts test-sanitized test-threads \
        test-damage base-for-hosts lint docs fuzz fuzz-parsers sweep-npu format bench bench-kernels bench-scale clean \
        configure venv delegate delegate-aarch64
.NOTPARALLEL:

build: configure
	cmake --build $(BUILD) --parallel $(JOBS) --target ptec

demo: build
	@command -v python3 >/dev/null || scripts/install-packages.sh python3
	scripts/demo.sh build/demo $(BUILD)/ptec

# The package, importable from $(BUILD)/python.
python: configure venv
	cmake --preset $(PRESET) --log-level=WARNING $(WITH_PYTHON)
	cmake --build $(BUILD) --parallel $(JOBS) --target ptec_python

# libptec_executorch.so, which apps link to run programs from --backend ptec.
define install_executorch
@test -d $(EXECUTORCH) || python3 -m pip --version >/dev/null 2>&1 || scripts/install-packages.sh python3-pip
@test -d $(EXECUTORCH) || scripts/install-runtime.sh $(CACHE)/runtimes/$(RELEASE)-$(ARCH) $(RELEASE) $(ARCH)
endef

delegate: configure
	$(install_executorch)
	cmake --preset $(PRESET) --log-level=WARNING -DPTEC_EXECUTORCH=$(abspath $(EXECUTORCH))
	cmake --build $(BUILD) --parallel $(JOBS) --target ptec_executorch

delegate-aarch64: ARCH := aarch64
delegate-aarch64:
	@scripts/install-packages.sh $(BUILD_PACKAGES) g++-aarch64-linux-gnu googletest
	$(install_executorch)
	cmake --preset release -B build/delegate-aarch64 --log-level=WARNING -DPTEC_DELEGATE_ONLY=ON \
	  -DPTEC_EXECUTORCH=$(abspath $(EXECUTORCH)) -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
	  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
	cmake --build build/delegate-aarch64 --parallel $(JOBS)

wheel test-install: export CMAKE_ARGS := -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
wheel test-install: export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
# For any x86-64 Linux with glibc 2.28, and the source archive.
wheel:
	@scripts/install-packages.sh $(BUILD_PACKAGES)
	@scripts/install-venv.sh $(PACKAGING) scripts/hosts/requirements.txt
	scripts/hosts/install-libraries.sh manylinux
	rm -rf dist build/unrepaired
	$(PACKAGING)/bin/python -m build --wheel --outdir build/unrepaired -Cbuild-dir=build/manylinux \
	  -Ccmake.args=--toolchain=$(CURDIR)/cmake/hosts/manylinux.cmake
	PATH=$(PACKAGING)/bin:$$PATH auditwheel repair --plat manylinux_2_28_x86_64 --only-plat --strip \
	  --wheel-dir dist build/unrepaired/*.whl
	$(PACKAGING)/bin/python -m build --sdist

# Installs the wheel, and then the last commit from source, into clean environments. With the release preset's compiler
# and flags, ccache has most of the second already.
test-install: wheel
	scripts/test-install.sh dist/ptec-*.whl
	CXX=$(if $(filter default,$(origin CXX)),c++,$(CXX)) \
	  scripts/test-install.sh git+file://$(CURDIR)@$$(git rev-parse HEAD)

# $(call for_host,HOST,TARGETS)
define for_host
scripts/hosts/install-libraries.sh $(1)
@test -f build/$(1)/build.ninja || cmake --preset release -B build/$(1) --toolchain cmake/hosts/$(1).cmake \
  --log-level=WARNING -DPTEC_TESTS=$(if $(filter unit_tests,$(2)),ON,OFF)
cmake --build build/$(1) --parallel $(JOBS) --target $(2)
endef

test-hosts: build venv wheel
	@test -d $(CACHE)/actionlint || scripts/install-conda.sh $(CACHE)/actionlint actionlint=1.7.12
	$(CACHE)/actionlint/bin/actionlint
	scripts/test-install.sh dist/ptec-*.whl
	$(call for_host,macos,ptec launcher)
	$(call for_host,aarch64,ptec unit_tests)
	$(call for_host,windows,ptec launcher unit_tests)
	scripts/hosts/test.sh aarch64
	scripts/hosts/test.sh windows
	cd tests && $(BIN)/python -m stock && $(BIN)/python -m same_on_hosts $(abspath $(MODELS))

base-for-hosts: configure
	@scripts/install-packages.sh clang-tidy-19
	scripts/hosts/check-base.sh $(BUILD)/generated

# ptec finds Qualcomm's libraries in the environment's onnxruntime-qnn wheel, unless it is told of an SDK.
test test-sanitized test-threads: export VIRTUAL_ENV := $(VENV)
test: export PYTHONPATH := $(CURDIR)/$(BUILD)/python
test: build python delegate delegate-aarch64
	@scripts/install-packages.sh chromium
	@cd tests && $(BIN)/python -m stock
	cmake --build $(BUILD) --parallel $(JOBS) --target launcher ptec_library unit_tests
	$(BUILD)/unit_tests --gtest_brief=1
	$(BIN)/pytest --numprocesses $(JOBS) --maxprocesses 8 $(PYTEST)

# The tests that run programs, on every release and Arm core that the docs name.
test-runtimes: export PTEC_RUNTIMES := $(RUNTIMES)
test-runtimes: build venv delegate delegate-aarch64
	@cd tests && $(BIN)/python -m stock
	$(BIN)/pytest --numprocesses $(JOBS) --maxprocesses 4 tests/import tests/passes tests/quant tests/backends/xnnpack \
	  tests/backends/test_xnnpack.py tests/test_random_graphs.py $(PYTEST)

# Arm's kernels, on an emulated core that has all their instructions.
test-aarch64: delegate-aarch64
	@scripts/install-packages.sh qemu-user
	cmake --build build/delegate-aarch64 --parallel $(JOBS) --target kernel_tests
	qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu max build/delegate-aarch64/kernel_tests --gtest_brief=1

# $(call with_clang,PRESET,TARGET)
define with_clang
@scripts/install-packages.sh $(BUILD_PACKAGES) $(CLANG_PACKAGES)
@test -f build/$(1)/build.ninja || cmake --preset $(1) --log-level=WARNING
cmake --build build/$(1) --parallel $(JOBS) --target $(2)
endef

test-sanitized: venv
	$(call with_clang,sanitize,unit_tests)
	scripts/run-shards.sh $(JOBS) build/sanitize/unit_tests

test-threads: venv
	$(call with_clang,threads,unit_tests)
	scripts/run-shards.sh $(JOBS) build/threads/unit_tests

test-damage: build venv
	$(BIN)/python tests/fuzz/damage.py $(DIGITS)/model.pt2 $(DIGITS)/images.npz

lint: configure venv
	@scripts/install-packages.sh clang-format-19 clang-tidy-19 clang-19 libbenchmark-dev shellcheck
	@clang-format-19 --dry-run --Werror $(CXX_FILES)
	shellcheck scripts/*.sh scripts/hosts/*.sh .ci/run
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	cmake --preset lint --log-level=WARNING $(WITH_PYTHON)
	cmake --build build/lint --target schemas
	$(BIN)/python scripts/tidy.py build/lint --jobs $(JOBS) --cache $(CACHE)/tidy

# The page keeps its introduction.
docs: build
	sed -i '/^## /,$$d' docs/ops.md
	$(BUILD)/ptec ops >> docs/ops.md

fuzz: build venv delegate
	cd tests && $(BIN)/python -m random_graphs --minutes $(MINUTES)

sweep-npu: build venv
	cd tests && $(BIN)/python -m npu_sweep --count $(CASES)

fuzz-parsers: build venv delegate
	$(call with_clang,fuzz,fuzzer)
	$(BIN)/python tests/fuzz/fuzz.py build/fuzz $(PARSERS) --minutes $(MINUTES) --jobs $(JOBS)

format: venv
	@scripts/install-packages.sh clang-format-19
	@clang-format-19 -i $(CXX_FILES)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: build venv delegate delegate-aarch64
	@scripts/install-packages.sh time
	@scripts/install-venv.sh $(VENV) bench/requirements.txt
	cmake --build $(BUILD) --target count_instructions
	$(BIN)/python bench/compare.py --cases $(CACHE)/models $(BENCH)

# CMake runs again, because it defines the target only once the library is there.
bench-kernels:
	@scripts/install-packages.sh $(BUILD_PACKAGES) libbenchmark-dev
	cmake --preset $(PRESET) --log-level=WARNING
	cmake --build $(BUILD) --parallel $(JOBS) --target kernel_benchmarks
	$(BUILD)/kernel_benchmarks $(BENCH)

bench-scale: build venv
	$(BIN)/python bench/scale.py $(BENCH)

clean:
	rm -rf build dist .mypy_cache .pytest_cache .ruff_cache

configure:
	@scripts/install-packages.sh $(BUILD_PACKAGES)
	@test -f $(BUILD)/build.ninja || cmake --preset $(PRESET)

venv:
	@scripts/install-venv.sh $(VENV) tests/requirements.txt
