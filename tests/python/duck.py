"""Opens DuckDB with the extension, and compares queries."""

import os
import subprocess
from pathlib import Path

import duckdb
import duckdb_cli

ROOT = Path(__file__).parents[2]
EXTENSION = Path(os.environ.get("TRANSOM_EXTENSION", ROOT / "target/transom.duckdb_extension")).absolute()
# The program itself rather than its launcher, so that killing the process kills DuckDB.
CLI = [Path(duckdb_cli.__file__).with_name("duckdb"), "-unsigned", "-bail", "-cmd", f"LOAD '{EXTENSION}'"]
OHLC = "first(price) AS o, max(price) AS h, min(price) AS l, last(price) AS c, sum(volume) AS v"
BARS = f"tumble('t', 'ts', '10s', by => 'sym', metrics => '{OHLC}', watermark => '1s')"


def connect(path=":memory:", read_only=False):
    config = {"allow_unsigned_extensions": True, "autoinstall_known_extensions": False}
    con = duckdb.connect(str(path), read_only=read_only, config=config)
    con.execute(f"LOAD '{EXTENSION}'; SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    return con


def cli(path, script):
    """What the CLI prints for `script`, as lines of CSV."""
    done = subprocess.run([*CLI, "-csv", "-noheader", path], input=script, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def trades(start, stop, keys=7):
    """A query of rows `start` to `stop` of an endless feed: ten a second, up to two seconds out of order."""
    return f"""SELECT TIMESTAMP '2025-01-06 09:30' + to_milliseconds(i * 100 - (hash(i) % 2000)::INT) AS ts,
        'S' || hash(i, 1) % {keys} AS sym, (hash(i, 2) % 1000)::DOUBLE AS price, i AS volume
        FROM range({start}, {stop}) numbers(i)"""


def create_stream(con, name, call):
    con.execute(f"PRAGMA create_stream('{name}', $${call}$$)")


def bounded(call):
    """The query that gives what a stream of `call` has emitted."""
    drop = ", on_late => 'drop'" if "watermark" in call else ""
    return f"FROM {call[:-1]}, flush => false{drop})"


def flushed(call):
    """The query that gives a stream's windows, both emitted and open."""
    return f"FROM {call[:-1]}, on_late => 'drop')"


def one(con, query):
    return con.execute(query).fetchone()[0]


def assert_same(con, actual, expected):
    """Both queries have the same rows, and at least one."""
    con.execute(f"CREATE OR REPLACE TEMP TABLE actual AS {actual}")
    con.execute(f"CREATE OR REPLACE TEMP TABLE expected AS {expected}")
    assert one(con, "SELECT count(*) FROM expected") > 0
    assert con.execute("FROM expected EXCEPT ALL FROM actual LIMIT 3").fetchall() == []
    assert con.execute("FROM actual EXCEPT ALL FROM expected LIMIT 3").fetchall() == []
