"""A stream that would miss, repeat or misplace rows fails instead, and can be mended."""

import random
import shutil
import subprocess
import threading
import time

import duckdb
import pytest
from duck import BARS, CLI, OHLC, assert_same, bounded, connect, create_stream, flushed, one, trades


def start(con):
    con.execute(f"CREATE TABLE t AS {trades(0, 500)}")
    create_stream(con, "bars", BARS)


def assert_continues(con, first):
    con.execute(f"INSERT INTO t {trades(first, first + 700)}")
    con.execute(f"CREATE OR REPLACE TEMP TABLE everything AS {trades(0, first + 700)}")
    assert_same(con, "FROM bars", bounded(BARS.replace("'t'", "'everything'")))


def assert_detached(con):
    assert one(con, "SELECT attached FROM streams()") is False
    for statement in ["PRAGMA flush_stream('bars')", "PRAGMA advance_stream('bars', '2030-01-01')"]:
        with pytest.raises(duckdb.InvalidInputException, match="resume_stream"):
            con.execute(statement)


def test_kill(path):
    with connect(path) as con:
        start(con)
    rng, rows = random.Random(1), 500
    for _ in range(8):
        inserts = (
            f"INSERT INTO t {trades(n, n + 400)}; SELECT 1;\n" for n in range(rows, rows + 40_000, 400)
        )
        script = path.with_suffix(".sql")
        script.write_text("SET checkpoint_threshold = '100KB';" + "".join(inserts))
        with subprocess.Popen([*CLI, path, "-f", script], stdout=subprocess.PIPE) as writer:
            writer.stdout.readline()
            time.sleep(rng.uniform(0, 0.2))
            writer.kill()
        with connect(path) as con:
            assert_same(con, "FROM bars", bounded(BARS))
            committed = one(con, "SELECT count(*) FROM t")
            assert one(con, "SELECT rows_in FROM streams()") == committed > rows
            rows = committed


@pytest.mark.parametrize("threshold", ["1KB", "1GB"])
def test_full_disk(path, threshold):
    """A limit on the size of files stands in for it, and stops a checkpoint or the write-ahead log."""
    with connect(path) as con:
        start(con)
    inserts = (f"INSERT INTO t {trades(n, n + 20_000)};" for n in range(500, 2_000_000, 20_000))
    capped = f'trap "" XFSZ; ulimit -f {path.stat().st_size // 1024 + 2000}; exec "$@"'
    script = f"SET checkpoint_threshold = '{threshold}';" + "\n".join(inserts)
    done = subprocess.run(
        ["bash", "-c", capped, "-", *CLI, path], input=script, capture_output=True, text=True
    )
    assert done.returncode == 1 and "too large" in done.stderr
    with connect(path) as con:
        assert_continues(con, one(con, "SELECT count(*) FROM t"))


def test_interrupt_after_the_kernel_has_run(con):
    start(con)
    con.create_function("interrupt", lambda rows: con.interrupt() or rows, ["BIGINT"], "BIGINT")
    con.execute("""CREATE TABLE sink (n BIGINT);
        CREATE TRIGGER endless AFTER INSERT ON bars REFERENCING NEW TABLE AS new FOR EACH STATEMENT
        INSERT INTO sink SELECT max(range + n) FROM range(1000000000000),
            (SELECT interrupt(count(*)) AS n FROM new)""")
    with pytest.raises(duckdb.InterruptException):
        con.execute(f"INSERT INTO t {trades(500, 5000)}")
    con.execute("DROP TRIGGER endless ON bars")
    assert_continues(con, 500)


def test_racing_writers(con):
    start(con)

    def write(offset):
        cursor = con.cursor()
        for first in range(500 + offset, 2500, 100):
            while True:
                try:
                    cursor.execute(f"INSERT INTO t {trades(first, first + 50)}; FROM bars_open")
                    break
                except duckdb.TransactionException:
                    time.sleep(0.001)

    writers = [threading.Thread(target=write, args=[offset]) for offset in (0, 50)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert one(con, "SELECT count(*) FROM t") == 2500
    assert_same(con, "FROM bars", bounded(BARS))


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_export_and_import(con, tmp_path, form):
    start(con)
    con.execute(f"EXPORT DATABASE '{tmp_path}' (FORMAT {form})")
    with connect() as imported:
        imported.execute(f"IMPORT DATABASE '{tmp_path}'; INSERT INTO t {trades(500, 900)}")
        assert_detached(imported)
        with pytest.raises(duckdb.InvalidInputException, match="resume_stream"):
            imported.execute("FROM bars_open").fetchall()
        imported.execute("PRAGMA resume_stream('bars'); PRAGMA resume_stream('bars')")
        assert_continues(imported, 900)


def test_copy_from_database(con, path):
    start(con)
    con.execute(f"ATTACH '{path}' AS copy; COPY FROM DATABASE memory TO copy; USE copy")
    assert_detached(con)
    con.execute("PRAGMA resume_stream('bars')")
    assert_continues(con, 500)
    con.execute("USE memory")
    assert_continues(con, 500)


@pytest.mark.parametrize(
    ("rows", "skip", "next_row"),
    [((0, 800), None, 800), ((0, 0), None, 500), ((200, 800), 300, 800), ((500, 1200), 0, 1200)],
)
def test_replaced_input(con, rows, skip, next_row):
    start(con)
    con.execute(f"CREATE OR REPLACE TABLE t AS {trades(*rows)}")
    assert_detached(con)
    if skip is None:
        con.execute("PRAGMA resume_stream('bars')")
    else:
        with pytest.raises(duckdb.InvalidInputException, match="skip"):
            con.execute("PRAGMA resume_stream('bars')")
        con.execute(f"PRAGMA resume_stream('bars', skip = {skip})")
    assert_continues(con, next_row)


def test_equal_floats_are_the_same_rows(con):
    con.execute("CREATE TABLE t (x DOUBLE); INSERT INTO t VALUES ('-0.0'), ('-nan')")
    create_stream(con, "s", "count_window('t', NULL, 2, metrics => 'count(*)')")
    con.execute("CREATE OR REPLACE TABLE t (x DOUBLE); INSERT INTO t VALUES ('0.0'), ('nan'), ('1')")
    con.execute("PRAGMA resume_stream('s')")
    assert one(con, "SELECT rows_in FROM streams()") == 3


def test_input_replaced_by_other_columns(con):
    start(con)
    con.execute("CREATE OR REPLACE TABLE t AS SELECT * EXCLUDE (price) FROM t")
    with pytest.raises(duckdb.InvalidInputException, match="lacks a column"):
        con.execute("PRAGMA resume_stream('bars', skip = 500)")
    con.execute("DROP TABLE t; PRAGMA drop_stream('bars')")
    assert one(con, "SELECT count(*) FROM streams()") == 0


def test_transaction_that_is_open_at_creation(con):
    con.execute(f"CREATE TABLE t AS {trades(0, 500)}")
    other = con.cursor().execute(f"BEGIN; INSERT INTO t {trades(500, 800)}")
    create_stream(con, "bars", BARS)
    other.execute("COMMIT")
    for statement in ["FROM bars_open", "PRAGMA flush_stream('bars')", f"INSERT INTO t {trades(800, 900)}"]:
        with pytest.raises(duckdb.InvalidInputException, match="missed rows"):
            con.execute(statement).fetchall()
    con.execute("PRAGMA resume_stream('bars')")
    assert_continues(con, 800)


@pytest.mark.parametrize("name", ["bars", "bars_late"])
def test_temporary_table_cannot_take_the_output(con, name):
    start(con)
    con.execute(f"CREATE TEMP TABLE {name} AS FROM {name}")
    with pytest.raises(duckdb.InvalidInputException, match="temporary table"):
        con.execute(f"INSERT INTO t {trades(500, 900)}")
    con.execute(f"DROP TABLE temp.{name}")
    assert_continues(con, 500)


def test_attached_under_another_name(con, path):
    with connect(path) as original:
        start(original)
    shutil.copy(path, path.with_name("twin.db"))
    con.execute(f"ATTACH '{path}' AS a; ATTACH '{path.with_name('twin.db')}' AS b")
    assert one(con, "SELECT count(*) FROM a.bars_open") > 0
    for current in ("memory", "b"):
        with pytest.raises((duckdb.CatalogException, duckdb.TransactionException)):
            con.execute(f"USE {current}; INSERT INTO a.t {trades(500, 900)}")
    for current, first in [("a", 500), ("b", 500), ("a", 1200)]:
        con.execute(f"USE {current}")
        assert_continues(con, first)


def test_input_of_another_database(con):
    con.execute(
        f"ATTACH ':memory:' AS other; CREATE TABLE other.t AS {trades(0, 9)}; CREATE TABLE t AS FROM other.t"
    )
    with pytest.raises(duckdb.BinderException, match="different catalog"):
        create_stream(con, "bars", BARS.replace("'t'", "'other.main.t'"))
    create_stream(con, "bars", BARS.replace("'t'", "'memory.main.t'"))
    assert_continues(con, 9)


def test_creation_is_part_of_the_transaction(con):
    con.execute("BEGIN")
    start(con)
    assert_continues(con, 500)
    con.execute("ROLLBACK")
    assert one(con, "SELECT count(*) FROM streams()") == 0
    start(con)
    assert_continues(con, 500)


def test_inserts_that_would_bypass_the_stream_fail(path):
    with connect(path) as con:
        con.execute("CREATE TABLE t (ts TIMESTAMP, sym VARCHAR, price DOUBLE, volume BIGINT PRIMARY KEY)")
        create_stream(con, "bars", BARS)
        for statement in [
            f"INSERT OR REPLACE INTO t {trades(0, 500)}",
            f"MERGE INTO t USING ({trades(0, 500)}) USING (volume) WHEN NOT MATCHED THEN INSERT",
        ]:
            with pytest.raises(duckdb.NotImplementedException):
                con.execute(statement)
    with duckdb.connect(path) as without_extension, pytest.raises(duckdb.CatalogException, match="transom"):
        without_extension.execute(f"INSERT INTO t {trades(0, 500)}")


def test_read_only(path):
    with connect(path) as con:
        start(con)
        expected = sorted(con.execute("FROM bars_open").fetchall())
    with connect(path, read_only=True) as con:
        assert sorted(con.execute("FROM bars_open").fetchall()) == expected


def test_old_storage_version(con, path):
    con.execute(f"ATTACH '{path}' AS old (STORAGE_VERSION 'v1.4.0'); USE old")
    with pytest.raises(duckdb.Error, match="STORAGE_VERSION"):
        start(con)


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM __transom.bars_log",
        "UPDATE __transom.bars_log SET b = ~b",
        "DELETE FROM __transom.bars_log WHERE seq = 1",
        "DELETE FROM __transom.bars_state",
    ],
)
def test_damaged_state(path, damage):
    with connect(path) as con:
        start(con)
        con.execute(damage)
    with connect(path) as con:
        with pytest.raises(duckdb.InvalidInputException, match="cannot restore"):
            con.execute(f"INSERT INTO t {trades(500, 900)}")
        con.execute(f"PRAGMA drop_stream('bars'); INSERT INTO t {trades(500, 900)}")


def test_log_is_compacted_and_replayed(path):
    call = f"tumble('t', 'ts', '1 day', by => 'sym', metrics => '{OHLC}', watermark => '1s')"
    with connect(path) as con:
        con.execute(f"CREATE TABLE t AS {trades(0, 0)}")
        create_stream(con, "s", call)
        for first in range(0, 60_000, 2000):
            con.execute(f"INSERT INTO t {trades(first, first + 2000, keys=1000)}")
        assert one(con, "SELECT count(*) * 3 < max(seq) FROM __transom.s_log")
    with connect(path) as con:
        assert_same(con, "FROM s_open", f"FROM {call}")


def test_state_counts_against_the_memory_limit(con):
    start(con)
    con.execute("SET memory_limit = '30MB'")
    rows = "SELECT '2025-01-06 09:31', 'K' || i, 1, 1 FROM range({}, {}) numbers(i)"
    with pytest.raises((duckdb.InvalidInputException, duckdb.OutOfMemoryException), match="memory_limit"):
        for first in range(0, 1_000_000, 20_000):
            con.execute(f"INSERT INTO t {rows.format(first, first + 20_000)}")
    con.execute("RESET memory_limit")
    assert_same(con, "FROM bars UNION ALL FROM bars_open", flushed(BARS))


def test_output_counts_against_the_memory_limit(con):
    con.execute("CREATE TABLE t (ts BIGINT); SET memory_limit = '30MB'")
    create_stream(con, "s", "tumble('t', 'ts', 1, metrics => 'count(*)', fill => 'null', watermark => 0)")
    with pytest.raises(duckdb.InvalidInputException, match="windows need more than memory_limit"):
        con.execute("INSERT INTO t VALUES (0), (3000000)")
    con.execute("INSERT INTO t VALUES (0), (3000)")
    assert one(con, "SELECT count(*) FROM s") == 3000
