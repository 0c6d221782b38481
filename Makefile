# Each target does its own set-up, under target/. They need Rust 1.100, a C compiler and Python 3.11 or later.

PYTHON ?= python3
VENV := target/venv
EXTENSION := target/transom.duckdb_extension
DEBUG_EXTENSION := target/debug/transom.duckdb_extension
LIBRARY := target/release/libtransom_duckdb.$(if $(filter Darwin,$(shell uname)),dylib,so)
DUCKDB := $(VENV)/bin/duckdb -unsigned -cmd "LOAD '$(EXTENSION)'"

# DataFusion is most of a clean build, so the crates that need it are only ever built in release.
WITH_DATAFUSION := --locked --release -p transom-shell -p transom-datafusion
WITHOUT_DATAFUSION := --locked --workspace --exclude transom-shell --exclude transom-datafusion
# Ballista needs a DataFusion with other features, so only its own test builds it, and not in release.
WITH_BALLISTA := --locked -p transom-datafusion --features ballista
# Lint takes all features at once, so that it checks DataFusion only once.
WITH_EVERYTHING := $(WITH_DATAFUSION) --features transom-datafusion/ballista

GENERATED_CALLS := cargo test $(WITHOUT_DATAFUSION) --test contract -- --ignored
CAPPED := ulimit -d 8000000 && timeout 3600
FUZZ_SECONDS ?= 600

export TRANSOM_EXTENSION ?= $(abspath $(EXTENSION))
export TRANSOM_SHELL ?= $(abspath target/release/transom)

.PHONY: demo duckdb extension shell test test-kafka snapshots lint bench bench-peers bench-kernels bench-live bench-streams
.PHONY: test-install test-ballista
.PHONY: test-faults test-valgrind fuzz bench-pipeline

# Runs windows over the example data in DuckDB.
demo: extension $(VENV)/cli.installed
	$(DUCKDB) -bail -f examples/demo.sql

# Opens the DuckDB CLI with the extension loaded.
duckdb: extension $(VENV)/cli.installed
	$(DUCKDB)

# Builds target/transom.duckdb_extension.
extension:
	cargo build --locked --release -p transom-duckdb
	$(PYTHON) duckdb-ext/pack.py $(LIBRARY) $(EXTENSION)

# Builds target/release/transom.
shell:
	cargo build $(WITH_DATAFUSION)

test: extension shell $(VENV)/dev.installed
	cargo test $(WITHOUT_DATAFUSION)
	$(GENERATED_CALLS)
	cargo test $(WITH_DATAFUSION)
	$(VENV)/bin/python -m pytest -q

# Installs the crates, the shell and the extension in temporary folders, and uses them there.
test-install: extension shell $(VENV)/dev.installed
	$(VENV)/bin/python -m pytest -q tests/install

# Compares a scheduler and two executors on loopback with the shell.
test-ballista: shell $(VENV)/dev.installed
	cargo build $(WITH_BALLISTA)
	$(VENV)/bin/python -m pytest -q tests/ballista

# Runs the tests of limits, damage and failure, with 8 GB for each process and an hour for each step.
# TRANSOM_CALLS=100000 sets how many generated calls each host gets.
test-faults: extension shell $(VENV)/dev.installed
	cargo test $(WITHOUT_DATAFUSION) --no-run
	$(CAPPED) cargo test $(WITHOUT_DATAFUSION) --lib --tests -- limit snapshot refuse errors:: extremes:: names::
	$(CAPPED) $(GENERATED_CALLS) --nocapture
	$(CAPPED) $(VENV)/bin/python -m pytest -q -k 'resources or safety or checkpoints or refused'

# Fails on a bad memory access or a leak in the DuckDB CLI. Needs valgrind. The build is unoptimised,
# because the optimiser computes with an enum's unset bytes before it looks at the tag, which valgrind reports.
test-valgrind: $(VENV)/cli.installed
	cargo build --locked -p transom-duckdb
	$(PYTHON) duckdb-ext/pack.py $(subst release,debug,$(LIBRARY)) $(DEBUG_EXTENSION)
	TRANSOM_EXTENSION=$(abspath $(DEBUG_EXTENSION)) tests/valgrind.sh

# Fuzzes each parser for FUZZ_SECONDS. Needs `cargo install --locked cargo-fuzz`.
fuzz:
	for target in $$(cargo fuzz list); do \
		cargo fuzz run --dev --sanitizer none $$target -- -max_total_time=$(FUZZ_SECONDS) -timeout=10 || exit; \
	done

# Kills a job again and again while it reads from a real broker, on loopback.
test-kafka: shell $(VENV)/dev.installed target/tansu/bin/tansu
	$(VENV)/bin/python -m pytest -q -s shell/tests/with_broker.py

# Rewrites the snapshots of the manual's examples. Read the diff before committing it.
snapshots: extension shell $(VENV)/cli.installed
	INSTA_UPDATE=always cargo test --locked -p transom-tests --test docs

lint: $(VENV)/dev.installed
	cargo fmt --all --check
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	cargo clippy $(WITHOUT_DATAFUSION) --all-targets -- -D warnings
	cargo clippy $(WITH_EVERYTHING) --all-targets -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc $(WITH_EVERYTHING) -p transom --lib --no-deps
	cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target -- -D warnings

# Runs every benchmark, or with options only the comparison with the peers: see `make bench BENCH=--help`.
bench: bench-peers $(if $(BENCH),,bench-kernels bench-live bench-streams bench-pipeline)

bench-peers: extension shell $(VENV)/bench.installed
	$(VENV)/bin/python -m benches.compare $(BENCH)

# Times the kernels on one core, beside a pass that only reads the same columns.
bench-kernels:
	cargo bench --locked -p transom-benches

# Runs Nexmark on unbounded input in DataFusion, and measures the delay on a slow feed.
bench-live:
	cargo bench --locked -p transom-shell -p transom-datafusion --bench live

# Times streams in DuckDB, and follows their memory and file size.
bench-streams: extension $(VENV)/bench.installed
	$(VENV)/bin/python -m benches.streams

# Measures records a second from a socket and from Kafka to bars, beside decoding alone.
bench-pipeline: shell
	cargo bench --locked -p transom-shell -p transom-datafusion --bench pipeline

target/tansu/bin/tansu:
	CARGO_PROFILE_DEV_DEBUG=false cargo install --locked --debug tansu@0.6.0 --features dynostore --root target/tansu

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/%.installed: requirements/%.txt $(wildcard requirements/*.txt) | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	touch $@

include duckdb-ext/community/targets.mk
