"""A stream's output is the bounded query over its committed input, however the rows got there."""

import duckdb
import pytest
from duck import BARS, assert_same, bounded, cli, connect, create_stream, flushed, one, trades

SUMS = "by => 'sym', metrics => 'sum(volume) AS v, median(price) AS m', watermark => '1s'"


@pytest.fixture(autouse=True)
def table(con):
    con.execute(f"CREATE TABLE t AS {trades(0, 500)}")


def assert_current(con, name="bars", call=BARS):
    assert_same(con, f"FROM {name}", bounded(call))


@pytest.mark.parametrize(
    "call",
    [
        BARS,
        f"hop('t', 'ts', '5s', '20s', {SUMS})",
        f"cumulate('t', 'ts', '5s', '1m', {SUMS})",
        f"session('t', 'ts', '2s', {SUMS})",
        f"time_bucket_cut('t', 'ts', ['09:30', '09:31', '09:33'], {SUMS})",
        f"tumble('t', 'ts', '1s', fill => 'prev', filter => 't.price > 500', {SUMS})",
        f"tumble('t', 'ts', '10s', emit => 'updates', lateness => '1s', {SUMS})",
        "count_window('t', NULL, 10, by => 'sym', metrics => 'last(price) AS p')",
        "hop('t', 'ts', '5s', '10s', watermark => '1s')",
    ],
)
def test_every_kind_of_call(path, call):
    with connect(path) as con:
        con.execute(f"CREATE TABLE t AS {trades(0, 500)}")
        create_stream(con, "s", call)
    for start in (500, 1500):
        with connect(path) as con:
            con.execute(f"INSERT INTO t {trades(start, start + 300)}")
            con.execute(f"INSERT INTO t {trades(start + 300, start + 1000)}")
            assert_current(con, "s", call)


def test_every_way_to_insert(con, tmp_path):
    create_stream(con, "bars", BARS)
    con.execute(f"COPY ({trades(500, 1000)}) TO '{tmp_path}/rows.csv'; COPY t FROM '{tmp_path}/rows.csv'")
    con.append("t", con.sql(trades(1000, 1500)).df())
    con.from_arrow(con.sql(trades(1500, 2000)).to_arrow_table()).insert_into("t")
    con.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", con.sql(trades(2000, 2020)).fetchall())
    con.execute(f"INSERT INTO t {trades(0, 0)}")
    con.execute(f"SET threads = 4; INSERT INTO t {trades(2020, 300_000)}")
    assert one(con, "SELECT rows_in FROM streams()") == 300_000
    assert_current(con)


@pytest.mark.parametrize("setting", ["threads = 1", "threads = 8", "preserve_insertion_order = false"])
@pytest.mark.parametrize(
    "insert",
    [
        "INSERT INTO t {rows}",
        "INSERT INTO t {rows} RETURNING volume",
        "WITH added AS (INSERT INTO t {rows} RETURNING *) FROM added LIMIT 1",
        "INSERT INTO t WITH RECURSIVE r AS ({rows} UNION ALL FROM r WHERE price < 0) FROM r",
    ],
)
def test_a_large_batch_reaches_every_stream_in_order(con, setting, insert):
    counts = "count_window('t', NULL, 1000, metrics => 'last(volume) AS v')"
    cascade = "count_window('bars', NULL, 100, metrics => 'last(v) AS v')"
    streams = {"bars": BARS, "counts": counts, "cascade": cascade}
    for name, call in streams.items():
        create_stream(con, name, call)
    con.execute(f"SET {setting}; {insert.format(rows=trades(500, 150_000))}").fetchall()
    con.execute("RESET preserve_insertion_order")
    assert one(con, "SELECT count(*) FROM t") == 150_000
    for name, call in streams.items():
        assert_current(con, name, call)


@pytest.mark.parametrize("options", ["", ", filter => 'volume % 3 > 0'"])
def test_late_rows_keep_every_column(con, options):
    """The kernel reads some columns as they are, some in another form, and some not at all."""
    con.execute("""CREATE TABLE wide (ts TIMESTAMP, "Sym" VARCHAR COLLATE NOCASE, price DOUBLE, volume BIGINT,
        side ENUM('sell', 'buy'), legs STRUCT(note VARCHAR)[])""")
    metrics = "max(price + 1), sum(VOLUME)"
    call = (
        f"tumble('wide', 'ts', '1s', by => 'sym, side', metrics => '{metrics}', watermark => '0s'{options})"
    )
    create_stream(con, "s", call)
    extras = "['buy', 'sell', NULL][volume % 4 + 1], [{'note': repeat(sym, volume % 9)}]"
    con.execute(f"INSERT INTO wide SELECT *, {extras} FROM ({trades(0, 9000)})")
    assert_same(con, "FROM s_late", f"FROM {call[:-1]}, emit => 'late')")


def test_cli(path):
    cli(path, f"CREATE TABLE t AS {trades(0, 500)}; PRAGMA create_stream('bars', $${BARS}$$);")
    cli(path, f"INSERT INTO t {trades(500, 900)}; BEGIN; INSERT INTO t {trades(900, 2000)}; ROLLBACK;")
    assert cli(path, "FROM bars ORDER BY ALL") == cli(path, f"{bounded(BARS)} ORDER BY ALL") != []


def test_open_late_and_counters(con):
    create_stream(con, "bars", BARS)
    con.execute(f"INSERT INTO t {trades(500, 3000)}")
    assert_same(con, "FROM bars UNION ALL FROM bars_open", flushed(BARS))
    assert_same(con, "FROM bars_late", f"FROM {BARS[:-1]}, emit => 'late')")
    assert_same(
        con,
        "SELECT name, attached, watermark::TIMESTAMP, rows_in, late, emitted, state_bytes > 0 FROM streams()",
        """SELECT 'bars', true, max(ts) - INTERVAL 1 SECOND, count(*), (SELECT count(*) FROM bars_late),
            (SELECT count(*) FROM bars), true FROM t""",
    )
    latest = "SELECT sym, (SELECT max(v) FROM {} o WHERE o.sym = t.sym) FROM t"
    con.execute("CREATE TABLE copied AS FROM bars_open")
    assert_same(con, latest.format("bars_open"), latest.format("copied"))


def test_advance_and_flush(con):
    create_stream(con, "bars", BARS)
    con.execute(f"INSERT INTO t {trades(500, 650)}; PRAGMA advance_stream('bars', '2025-01-06 09:31:05')")
    assert one(con, "SELECT min(window_start)::TIME::VARCHAR FROM bars_open") == "09:31:00"
    con.execute("PRAGMA advance_stream('bars', TIMESTAMP '2025-01-06 09:31:10')")
    assert one(con, "SELECT count(*) FROM bars_open") == 0
    con.execute(f"INSERT INTO t {trades(1000, 1050)}; PRAGMA flush_stream('bars')")
    assert_same(con, "FROM bars", flushed(BARS))


def test_latest(con):
    call = f"session('t', 'ts', '2s', lateness => '5s', emit => 'updates', {SUMS})"
    create_stream(con, "s", call)
    con.execute(f"INSERT INTO t {trades(500, 5000)}; PRAGMA flush_stream('s')")
    assert one(con, "SELECT count(*) FROM s WHERE firing = 'retract'") > 0
    assert_same(
        con,
        "SELECT * EXCLUDE (firing) FROM s_latest",
        f"FROM session('t', 'ts', '2s', {SUMS.split(', water')[0]})",
    )


def test_several_streams_and_streams_on_streams(con):
    sessions = f"session('t', 'ts', '2s', {SUMS})"
    minutes = (
        "tumble('bars', 'window_start', '1m', by => 'sym', metrics => 'sum(v) AS v', key_watermark => '0s')"
    )
    for name, call in [("bars", BARS), ("sessions", sessions), ("minutes", minutes)]:
        create_stream(con, name, call)
    for start in range(500, 3000, 500):
        con.execute(f"INSERT INTO t {trades(start, start + 500)}")
    con.execute("PRAGMA advance_stream('bars', '2025-01-06 09:35:00')")
    assert_current(con, "sessions", sessions)
    assert_current(con, "minutes", minutes)


def test_rollback_and_failed_inserts_leave_no_trace(con):
    create_stream(con, "bars", BARS)
    con.execute(f"BEGIN; INSERT INTO t {trades(500, 900)}; INSERT INTO t {trades(900, 2000)}")
    assert_current(con)
    con.execute("ROLLBACK")
    with pytest.raises(duckdb.InvalidInputException, match="overflow"):
        con.execute(
            f"INSERT INTO t SELECT * REPLACE (9223372036854775807 AS volume) FROM ({trades(500, 900)})"
        )
    con.execute("CREATE UNIQUE INDEX one_each ON bars (window_start, sym); INSERT INTO bars FROM bars_open")
    with pytest.raises(duckdb.ConstraintException):
        con.execute(f"INSERT INTO t {trades(500, 900)}")
    con.execute("DELETE FROM bars WHERE (window_start, sym) IN (SELECT (window_start, sym) FROM bars_open)")
    con.execute(f"INSERT INTO t {trades(500, 1000)}")
    assert one(con, "SELECT count(*) FROM t") == 1000
    assert_current(con)


def test_two_writers_and_a_reader(con):
    create_stream(con, "bars", BARS)
    first, second, reader = con.cursor(), con.cursor(), con.cursor()
    before = sorted(reader.execute("BEGIN; FROM bars_open").fetchall())
    first.execute(f"BEGIN; INSERT INTO t {trades(500, 1000)}")
    with pytest.raises(duckdb.TransactionException, match="onflict"):
        second.execute(f"INSERT INTO t {trades(5000, 6000)}")
    first.execute(f"INSERT INTO t {trades(1000, 1200)}; COMMIT")
    second.execute(f"INSERT INTO t {trades(1200, 2000)}")
    assert sorted(reader.execute("FROM bars_open").fetchall()) == before
    assert_current(con)


def test_deleting_input_changes_nothing(con):
    create_stream(con, "bars", BARS)
    con.execute(
        f"DELETE FROM t; INSERT INTO t {trades(500, 2000)}; CREATE TABLE everything AS {trades(0, 2000)}"
    )
    assert_current(con, call=BARS.replace("'t'", "'everything'"))


def test_added_columns_are_ignored(con):
    create_stream(con, "bars", BARS)
    con.execute(
        f"ALTER TABLE t ADD COLUMN venue VARCHAR; INSERT INTO t SELECT *, 'X' FROM ({trades(500, 2000)})"
    )
    assert_current(con)
    assert one(con, "SELECT count(*) FROM bars_late") > 0


def test_keeps_its_time_zone(con):
    con.execute("SET TimeZone = 'Asia/Tokyo'; CREATE TABLE z (ts TIMESTAMPTZ)")
    create_stream(con, "days", "tumble('z', 'ts', '1 day', metrics => 'count(*)', watermark => '0s')")
    con.execute("SET TimeZone = 'UTC'; INSERT INTO z VALUES ('2025-01-06 12:00')")
    assert one(con, "SELECT window_start::VARCHAR FROM days_open") == "2025-01-05 15:00:00+00"


def test_keys_keep_their_types(path):
    call = (
        """tumble('k', 'ts', 10, by => 'e, u, s', metrics => 'first([ts]) AS l, count(*)', watermark => 0)"""
    )
    rows = (
        "SELECT i, ['a', 'b'][i % 2 + 1], md5((i % 2)::TEXT), ['x', 'X'][i % 4 // 2 + 1] FROM range({}) n(i)"
    )
    with connect(path) as con:
        con.execute("CREATE TABLE k (ts BIGINT, e ENUM('b', 'a'), u UUID, s VARCHAR COLLATE NOCASE)")
        create_stream(con, "s", call)
        con.execute(f"INSERT INTO k {rows.format('0, 25')}")
    with connect(path) as con:
        con.execute(f"INSERT INTO k {rows.format('25, 45')}")
        assert_current(con, "s", call)
        assert con.sql("FROM s").types == con.sql(bounded(call)).types


def test_names_stay_text(con):
    name, schema = """it's "a"; DROP TABLE t --.流""", '"a schema"'
    con.execute(f"CREATE SCHEMA {schema}; USE {schema}")
    call = BARS.replace("'t'", "'main.t'")
    con.execute(
        "PRAGMA create_stream(" + ", ".join("'" + s.replace("'", "''") + "'" for s in (name, call)) + ")"
    )
    con.execute(f"USE main; INSERT INTO t {trades(500, 1000)}")
    assert_current(con, f"""{schema}."{name.replace('"', '""')}\"""")
    assert one(con, "SELECT name FROM streams()") == name


def test_drop(con):
    create_stream(con, "bars", BARS)
    create_stream(con, "other", BARS)
    emitted = one(con, "SELECT count(*) FROM bars")
    con.execute("BEGIN; PRAGMA drop_stream('other'); ROLLBACK; PRAGMA drop_stream('BARS')")
    con.execute(f"INSERT INTO t {trades(500, 1000)}")
    assert one(con, "SELECT count(*) FROM bars") == emitted
    assert_current(con, "other")
    con.execute("PRAGMA drop_stream('other')")
    left = """SELECT table_name FROM information_schema.tables WHERE table_catalog = 'memory'
        UNION ALL SELECT trigger_name FROM duckdb_triggers() UNION ALL SELECT name FROM streams()"""
    assert {name for (name,) in con.execute(left).fetchall()} == {
        "t",
        "bars",
        "bars_late",
        "other",
        "other_late",
    }


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("s", "tumble('t', 'ts', '1m', metrics => 'count(*)')", "watermark"),
        ("s", "tumble('t', 'ts', '1m')", "watermark"),
        ("s", "tumble('t', 'ts', '1m', metrics => 'bit_or(volume)', watermark => '0s')", "bit_or"),
        ("s", f"tumble('t', 'ts', '1m', idle_timeout => '1m', {SUMS})", "timer"),
        ("s", f"tumble('t', 'ts', '1m', emit => 'late', {SUMS})", "_late"),
        ("s", f"tumble('t', 'ts', '1m', fill => 'linear', {SUMS})", "linear"),
        ("s", f"tumble('(FROM t)', 'ts', '1m', {SUMS})", "one table"),
        ("s", f"tumble('missing', 'ts', '1m', {SUMS})", "missing"),
        ("s", f"tumble('v', 'ts', '1m', {SUMS})", "base table"),
        ("s", "SELECT 1", "one call"),
        ("t", BARS, "already exists"),
        ("", BARS, "name"),
    ],
)
def test_refusals_leave_nothing(con, name, call, message):
    con.execute("CREATE VIEW v AS FROM t")
    with pytest.raises(duckdb.Error, match=message):
        create_stream(con, name, call)
    assert con.execute(
        "SELECT count(*), (SELECT count(*) FROM streams()) FROM duckdb_tables()"
    ).fetchone() == (1, 0)
