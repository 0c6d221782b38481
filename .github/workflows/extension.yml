# Builds and tests the extension for Linux, macOS and Windows, on x86-64 and Arm, with the pipeline
# that DuckDB's community repository uses. It calls the targets in duckdb-ext/community/targets.mk.
name: DuckDB extension

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    uses: duckdb/extension-ci-tools/.github/workflows/_extension_distribution.yml@v2.0-cyanoptera
    with:
      extension_name: transom
      duckdb_version: v2.0.1
      ci_tools_version: v2.0-cyanoptera
      extra_toolchains: rust;python3
      opt_in_archs: windows_arm64
      exclude_archs: linux_amd64_musl;linux_arm64_musl;windows_amd64_mingw;wasm_mvp;wasm_eh;wasm_threads
