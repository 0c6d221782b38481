#!/usr/bin/env bash
# Runs valgrind.sql in the DuckDB CLI under valgrind. `make test-valgrind` sets it up.
set -euo pipefail
cd "$(dirname "$0")/.."

# The program itself rather than its launcher.
cli=$(target/venv/bin/python -c 'import duckdb_cli; print(duckdb_cli.__path__[0])')/duckdb
status=0
printed=$(valgrind --error-exitcode=99 --leak-check=full --errors-for-leak-kinds=definite --show-leak-kinds=definite \
    "$cli" -no-init -unsigned -bail -cmd "LOAD '$TRANSOM_EXTENSION'" <tests/valgrind.sql) || status=$?

# The CLI itself exits with 1, since the script ends with errors.
[[ $status == 1 && $printed == *finished ]]
