# The targets that DuckDB's community pipeline calls, and two that prepare for it.
# The pipeline sets DUCKDB_PLATFORM, and on macOS OSX_BUILD_ARCH, where it builds both kinds on Arm.

.PHONY: configure configure_ci release debug test_release test_debug descriptor duckdb-release
.PHONY: set_duckdb_version set_duckdb_tag set_duckdb_repository

DUCKDB_RELEASE := $(patsubst duckdb-cli==%,%,$(filter duckdb-cli==%,$(shell cat requirements/cli.txt)))
COMMUNITY_VENV := build/venv
ifeq ($(OS),Windows_NT)
COMMUNITY_PYTHON := $(COMMUNITY_VENV)/Scripts/python.exe
COMMUNITY_LIBRARY := transom_duckdb.dll
else
COMMUNITY_PYTHON := $(COMMUNITY_VENV)/bin/python
COMMUNITY_LIBRARY := $(notdir $(LIBRARY))
endif
TRIPLE := $(if $(OSX_BUILD_ARCH),$(subst arm64,aarch64,$(OSX_BUILD_ARCH))-apple-darwin)

# On Linux the pipeline builds in a container, and calls these both inside it and outside. Once is enough.
UNLESS_IN_CONTAINER = $(if $(filter 1,$(LINUX_CI_IN_DOCKER)),@echo "Left to the step outside the container",$(1))

configure configure_ci:
	$(call UNLESS_IN_CONTAINER,$(PYTHON) -m venv $(COMMUNITY_VENV))
	$(call UNLESS_IN_CONTAINER,$(COMMUNITY_PYTHON) -m pip install --quiet duckdb==$(DUCKDB_RELEASE) pytest)

release debug:
	cargo build --locked -p transom-duckdb $(if $(filter release,$@),--release) $(if $(TRIPLE),--target $(TRIPLE))
	$(PYTHON) duckdb-ext/pack.py target/$(TRIPLE)/$@/$(COMMUNITY_LIBRARY) build/$@/extension/transom/transom.duckdb_extension

test_release test_debug: export TRANSOM_EXTENSION = build/$(@:test_%=%)/extension/transom/transom.duckdb_extension
test_release test_debug:
	$(call UNLESS_IN_CONTAINER,$(COMMUNITY_PYTHON) -m pytest -q -p no:cacheprovider duckdb-ext/tests/test_sqllogic.py)

# These choose a checkout of DuckDB's source, which this extension does not build.
set_duckdb_version set_duckdb_tag set_duckdb_repository: ;

# Prints the community repository's extensions/transom/description.yml for the current commit.
descriptor:
	@$(PYTHON) duckdb-ext/community/prepare.py descriptor "$(GITHUB)" "$(MAINTAINER)"

# Moves every pin to another DuckDB release, and tests against it: make duckdb-release TO=2.0.2
duckdb-release:
	$(PYTHON) duckdb-ext/community/prepare.py move "$(DUCKDB_RELEASE)" "$(TO)"
	cargo update libduckdb-sys
	$(MAKE) test
