"""Databases written by earlier releases must keep working.

Each format-N.db.gz was written once and is never regenerated. It has the table `t`, filled by several
inserts, and streams of every window kind, with a filter, collated keys, updates, the row form and a
cascade. From format 2 it also has a stream on a table with a column of every type.
"""

import gzip
from pathlib import Path

import duckdb
import pytest
from duck import BARS, assert_same, bounded, connect, create_stream, one, trades


@pytest.fixture(params=["format-1.db.gz", "format-2.db.gz"])
def old(request, path):
    path.write_bytes(gzip.decompress(Path(__file__).with_name(request.param).read_bytes()))
    with connect(path) as con:
        yield con


def assert_all_current(con):
    streams = con.execute("SELECT name, definition FROM streams() WHERE attached").fetchall()
    assert len(streams) == one(con, "SELECT count(*) FROM streams()") >= 8
    for name, call in streams:
        assert_same(con, f"FROM {name}", bounded(call))


def test_streams_carry_on(old):
    assert_all_current(old)
    assert one(old, "SELECT count(*) FROM bars_open") > 0
    old.execute(f"INSERT INTO t {trades(600, 3000)}")
    assert_all_current(old)


def test_streams_can_be_resumed(old):
    old.execute(f"CREATE OR REPLACE TABLE t AS FROM t; INSERT INTO t {trades(600, 3000)}")
    for (name,) in old.execute("SELECT name FROM streams()").fetchall():
        old.execute(f"PRAGMA resume_stream('{name}')")
    assert_all_current(old)


def test_formats_share_a_database(old):
    create_stream(old, "added", BARS)
    old.execute(f"PRAGMA drop_stream('hops'); INSERT INTO t {trades(600, 3000)}")
    assert one(old, "SELECT count(*) FROM streams() WHERE name = 'hops'") == 0
    assert_all_current(old)


def test_a_later_format_is_refused(con):
    con.execute("""CREATE SCHEMA __transom; CREATE TYPE __transom.streams AS ENUM ('{"format": 3}')""")
    with pytest.raises(duckdb.InvalidInputException, match="format 3"):
        con.execute("FROM streams()")
