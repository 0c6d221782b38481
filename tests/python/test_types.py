"""Keys and picked values keep their DuckDB type, and compare as DuckDB compares them."""

import duckdb
import pytest
from duck import assert_same, connect, create_stream, one

# A value of each type, from the integer `n`.
VALUES = [
    "n % 2 = 0",
    *(f"(n - 5)::{name}" for name in ["TINYINT", "SMALLINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE"]),
    *(f"n::{name}" for name in ["UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT"]),
    "(n - 5)::HUGEINT * 18446744073709551629",
    "n::UHUGEINT << 123",
    "(n - 5)::BIGNUM",
    *(f"((n - 5) / 4)::DECIMAL({width}, 2)" for width in [4, 9, 18, 38]),
    "md5(n::VARCHAR)::UUID",
    "repeat('ü', n)",
    "'k' || n",
    "repeat('x', n)::BLOB",
    "n::TINYINT::BIT",
    "enum_range(NULL::small)[n % 3 + 1]::small",
    "(n * 17)::VARCHAR::large",
    "DATE '1969-12-28' + n",
    "TIME '10:00' + to_minutes(n)",
    "('10:00:00+0' || n % 10)::TIMETZ",
    *(f"(DATE '1969-12-28' + n)::{name}" for name in ["TIMESTAMP_S", "TIMESTAMP_NS", "TIMESTAMPTZ"]),
    "CASE WHEN n % 2 = 0 THEN to_days(n // 2) ELSE to_hours(n // 2 * 24) END",
    "(['a', 'A', 'B', 'b'][n % 4 + 1]) COLLATE NOCASE",
    "range(n % 4)",
    "[n, n % 2]::INTEGER[2]",
    "{'a': n % 3, 'b c': [repeat('long', n)]}",
    "{'span': to_hours(n * 12)}",
    "MAP {n % 3: 'v' || n % 2}",
    "CASE WHEN n % 2 = 0 THEN n::UNION(i INT, s TEXT) ELSE ('s' || n)::UNION(i INT, s TEXT) END",
    "json_object('n', n)",
]


@pytest.fixture(scope="module", params=VALUES)
def values(request, tmp_path_factory):
    """A table `t` whose column `x` has each type in turn, with NULLs. It is stored, and so compressed."""
    with connect(tmp_path_factory.mktemp("types") / "test.db") as con:
        con.execute(f"""
            CREATE TYPE small AS ENUM ('z', 'a', 'm');
            CREATE TYPE large AS ENUM (SELECT (299 - i)::VARCHAR FROM range(300) numbers(i));
            CREATE TABLE t AS SELECT i AS ts, CASE WHEN i % 11 > 0 THEN {request.param} END AS x
            FROM (SELECT i, (hash(i) % 17)::INTEGER AS n FROM range(9000) numbers(i));
            CHECKPOINT""")
        yield con


def assert_types(con, *columns):
    expected = one(con, "SELECT typeof(x) FROM t")
    for column in columns:
        assert one(con, f"SELECT typeof({column}) FROM actual") == expected


@pytest.mark.parametrize("condition", ["true", "ts % 3 = 0"])
def test_keys(values, condition):
    call = f"tumble('t', 'ts', 4000, by => 'x', filter => '{condition}', metrics => 'sum(ts) AS s')"
    expected = f"SELECT ts // 4000 * 4000, x, sum(ts) FROM t WHERE {condition} GROUP BY ALL"
    assert_same(values, f"SELECT window_start, x, s FROM {call}", expected)
    assert_types(values, "x")


def test_picked_values(values):
    metrics = "first(x) AS a, last(x) AS z, min(x) AS l, max(x) AS h, count(DISTINCT x) AS n"
    assert_same(
        values,
        f"SELECT * EXCLUDE (window_end) FROM tumble('t', 'ts', 3, metrics => '{metrics}')",
        """SELECT ts // 3 * 3, first(x ORDER BY ts), last(x ORDER BY ts), min(x), max(x),
            (SELECT count(*) FROM (SELECT x FROM t u WHERE u.ts // 3 = any_value(t.ts) // 3 AND x IS NOT NULL
                GROUP BY x))
        FROM t GROUP BY 1""",
    )
    assert_types(values, "a", "z", "l", "h")


def test_whole_rows(values):
    assert_same(values, "SELECT ts, x, x::VARCHAR FROM session('t', 'ts', 5)", "SELECT *, x::VARCHAR FROM t")
    assert_types(values, "x")


def test_a_stream_knows_its_rows_again(values):
    """They come back uncompressed and in other chunks. Values that moved to other rows are noticed."""
    values.execute("BEGIN; CREATE TABLE original AS FROM t")
    try:
        create_stream(values, "s", "count_window('t', NULL, 100, metrics => 'count(*)')")
        values.execute("""CREATE OR REPLACE TABLE t AS FROM original WHERE ts < 77;
            INSERT INTO t FROM original WHERE ts >= 77; PRAGMA resume_stream('s')""")
        assert one(values, "SELECT rows_in FROM streams()") == 9000
        values.execute("""CREATE OR REPLACE TABLE t AS
            SELECT CASE WHEN x IS NULL THEN ts ELSE coalesce(lead(ts) OVER present, 1) END AS ts, x
            FROM original WINDOW present AS (PARTITION BY x IS NULL ORDER BY ts)""")
        with pytest.raises(duckdb.InvalidInputException, match="cannot tell"):
            values.execute("PRAGMA resume_stream('s')")
    finally:
        values.execute("ROLLBACK")


@pytest.mark.parametrize(
    ("column", "total"),
    [("INTEGER", "BIGINT"), ("BIGINT", "BIGINT"), ("DECIMAL(4,1)", "DECIMAL(38,1)"), ("FLOAT", "DOUBLE")],
)
def test_sum_types(con, column, total):
    call = f"tumble('range(100)', 'range', 100, metrics => 'sum(range::{column}) AS s')"
    assert con.execute(f"SELECT typeof(s), s FROM {call}").fetchall() == [(total, 4950)]


@pytest.mark.parametrize(
    "time",
    ["TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP", "TIMESTAMP_NS", "TIMESTAMPTZ", "DATE", "TIME", "TIME_NS"],
)
@pytest.mark.parametrize("options", ["", ", metrics => 'count(*)'"])
def test_bounds_have_the_times_type(con, time, options):
    value, size, start = "2025-01-07 10:20:00", "1 week", "2025-01-06"
    if time in ("TIME", "TIME_NS"):
        value, size, start = "10:20:00", "1 hour", "10:00:00"
    call = f"tumble($$(SELECT '{value}'::{time} AS ts)$$, 'ts', '{size}'{options})"
    checks = f"window_start = '{start}'::{time}, typeof(window_end) = typeof(NULL::{time})"
    assert con.execute(f"SELECT {checks} FROM {call}").fetchall() == [(True, True)]


@pytest.mark.parametrize("options", ["", ", metrics => 'count(*)'"])
def test_time_zone_setting_is_the_default(con, options):
    con.execute(
        "SET TimeZone = 'America/New_York'; CREATE TABLE t AS SELECT TIMESTAMPTZ '2025-03-09 12:00' AS ts"
    )
    hours = "SELECT (epoch(window_end) - epoch(window_start)) / 3600"
    assert one(con, f"{hours} FROM tumble('t', 'ts', '1 day'{options})") == 23
    assert one(con, f"{hours} FROM tumble('t', 'ts', '1 day', timezone => 'UTC'{options})") == 24


def test_default_collation_and_filled_keys(con):
    con.execute(
        "SET default_collation = 'nocase'; CREATE TABLE t AS FROM (VALUES (1, 'AB'), (3, 'Ab')) v(ts, k)"
    )
    call = "tumble('t', 'ts', 1, by => 'k', metrics => 'count(*)', fill => 'null', fill_from => 0)"
    assert con.execute(f"SELECT k FROM {call} ORDER BY window_start").fetchall() == [("AB",)] * 3 + [("Ab",)]


@pytest.mark.parametrize(
    ("metrics", "options", "message"),
    [
        ("sum('a'::ENUM('a'))", "", "sum"),
        ("first('a'::ENUM('a'))", ", fill => '''a'''", "Cast them to VARCHAR"),
        ("mode(to_days(range))", "", "compares"),
        ("min(range::VARCHAR COLLATE de)", "", "icu_sort_key"),
        ("first(range::VARIANT)", "", "VARIANT"),
    ],
)
def test_what_cannot_be_right_is_refused(con, metrics, options, message):
    with pytest.raises(duckdb.InvalidInputException, match=message):
        con.execute(f"FROM tumble('range(3)', 'range', 1, metrics => $${metrics}$${options})")


@pytest.mark.parametrize("padding", ["''", "repeat('-', 30)", "repeat('-', n % 3 * 8)"])
@pytest.mark.parametrize(
    "source", ["t", "(FROM t WHERE ts % 3 > 0)", "(FROM t JOIN range(2) ON range <= ts % 2)"]
)
def test_compressed_keys(path, padding, source):
    """Each row group has a dictionary of its own, of the same size and with other strings."""
    with connect(path) as con:
        con.execute(f"""SET threads = 1;
            CREATE TABLE t AS SELECT ts, CASE WHEN n > 0 THEN {padding} || ts // 122880 || ':' || n END AS k
            FROM (SELECT range AS ts, (hash(range) % 700)::INTEGER AS n FROM range(400000));
            CHECKPOINT""")
        compression = "SELECT min(compression) FROM pragma_storage_info('t') WHERE segment_type = 'VARCHAR'"
        assert "dict" in one(con, compression).lower()
        call = f"tumble($${source}$$, 'ts', 100000, by => 'k', metrics => 'sum(ts) AS s')"
        own = f"SELECT ts // 100000 * 100000, k, sum(ts) FROM {source} GROUP BY ALL"
        assert_same(con, f"SELECT window_start, k, s FROM {call}", own)
        # Count windows keep their rows until the input ends.
        call = f"count_window($${source}$$, 'ts', 50, by => 'k', metrics => 'sum(ts) AS s')"
        numbered = f"SELECT *, row_number() OVER (PARTITION BY k ORDER BY ts) - 1 AS n FROM {source}"
        own = f"SELECT n // 50 * 50, k, sum(ts) FROM ({numbered}) GROUP BY ALL"
        assert_same(con, f"SELECT window_start, k, s FROM {call}", own)
