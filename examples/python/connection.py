"""Opens DuckDB with the extension that `make extension` built, or the one in $TRANSOM_EXTENSION."""

import os
from pathlib import Path

import duckdb

DATA = Path(__file__).parents[1] / "data"
BUILT = Path(__file__).parents[2] / "target/transom.duckdb_extension"


def connect() -> duckdb.DuckDBPyConnection:
    con = duckdb.connect(config={"allow_unsigned_extensions": True})
    con.load_extension(os.environ.get("TRANSOM_EXTENSION", str(BUILT)))
    con.execute("SET TimeZone = 'America/New_York'")
    return con
