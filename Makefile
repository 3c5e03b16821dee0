# The front door to CMake and the checks. CONTRIBUTING.md describes the targets.

SANITIZE ?= OFF
WERROR ?= OFF
BUILD ?= $(if $(filter ON,$(SANITIZE)),build-sanitize,build)
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)

VENV := $(CURDIR)/.venv
# VIRTUAL_ENV lets Thimble find an NVRTC that was installed there.
IN_PROJECT := THIMBLE_BUILD='$(abspath $(BUILD))' VIRTUAL_ENV='$(VENV)'

FOLDERS := $(wildcard include src cli integrations python examples scripts tests bench)
C_SOURCES = $(shell find $(FOLDERS) -name '*.c')
C_LIKE_FILES = $(shell find $(FOLDERS) -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cpp')
PYTHON_SOURCES = $(shell find $(filter-out tests,$(FOLDERS)) -name '*.py')
CHECKS := check-c-format check-c check-python-format check-python check-python-types

MAKEFLAGS += --no-print-directory

.PHONY: all configure test test-models test-integrations test-platforms fuzz demo \
	release test-release lint format install clean $(CHECKS)

all: configure
	@MAKEFLAGS=--no-print-directory cmake --build '$(BUILD)' -- -j$(JOBS)

# Run every time, so that a library installed since the last build is found.
configure:
	@command -v cmake >/dev/null || \
		{ echo "CMake is missing. Install it, or run 'make demo', which does." >&2; exit 1; }
	@mkdir -p '$(BUILD)'
	@cd '$(BUILD)' && cmake '$(CURDIR)' -DCMAKE_INSTALL_PREFIX='$(PREFIX)' \
		-DTHIMBLE_SANITIZE=$(SANITIZE) -DTHIMBLE_WERROR=$(WERROR)

test:
	scripts/setup.sh test
	$(MAKE) all
	cd '$(BUILD)' && $(IN_PROJECT) ctest --output-on-failure -j$(JOBS)
	$(IN_PROJECT) '$(VENV)/bin/python' -m pytest -n $(JOBS) $(PYTEST_OPTIONS)

test-models:
	scripts/setup.sh models
	$(MAKE) all
	$(IN_PROJECT) '$(VENV)/bin/python' -m pytest tests/models $(PYTEST_OPTIONS)

# Against a real wheel, which is installed in a folder of its own.
test-integrations:
	scripts/setup.sh integrations
	$(MAKE) all
	scripts/test-wheel.sh '$(VENV)/bin/python' '$(BUILD)' $(PYTEST_OPTIONS)

test-platforms:
	scripts/test-platforms.sh

release:
	scripts/release.sh

test-release:
	scripts/test-release.sh $(PYTEST_OPTIONS)

fuzz:
	scripts/fuzz.sh

demo:
	scripts/setup.sh demo
	$(MAKE) all
	$(IN_PROJECT) examples/demo.sh

# Every check runs, even after one has failed.
lint:
	scripts/setup.sh lint
	$(MAKE) --keep-going $(CHECKS)

check-c-format:
	@echo clang-format; clang-format --dry-run --Werror $(C_LIKE_FILES)

check-c: all
	@echo clang-tidy; scripts/tidy.sh '$(BUILD)' $(JOBS) $(C_SOURCES)

check-python-format:
	'$(VENV)/bin/ruff' format --check

check-python:
	'$(VENV)/bin/ruff' check

check-python-types:
	'$(VENV)/bin/mypy' $(PYTHON_SOURCES)

format:
	scripts/setup.sh lint
	@echo clang-format; clang-format -i $(C_LIKE_FILES)
	'$(VENV)/bin/ruff' check --select I --fix
	'$(VENV)/bin/ruff' format

install: all
	cd '$(BUILD)' && cmake -P cmake_install.cmake

clean:
	rm -rf build build-sanitize
