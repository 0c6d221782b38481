"""Input order is that of a scan on one thread, whatever the input and the threads."""

import pytest
from duck import assert_same, connect, one

ROWS = "SELECT i * 7 % 12 AS ts, hash(i) % 5 AS k, i FROM range(400000) numbers(i)"


@pytest.fixture(scope="module")
def con(tmp_path_factory):
    folder = tmp_path_factory.mktemp("order")
    with connect() as con:
        con.execute(f"""
            SET file_search_path = '{folder}';
            CREATE TABLE t AS {ROWS};
            CREATE VIEW filtered AS FROM t WHERE i % 3 = 0;
            CREATE TABLE shadowed AS SELECT *, -i AS RowId FROM t;
            CREATE VIEW shadowing AS SELECT *, -i AS file_row_number FROM t;
            COPY t TO '{folder}/t.parquet' (ROW_GROUP_SIZE 10000);
            COPY t TO '{folder}/t.csv';
            COPY (FROM t WHERE i >= 100000) TO '{folder}/part1.parquet' (ROW_GROUP_SIZE 10000);
            COPY (FROM t WHERE i < 100000) TO '{folder}/part2.parquet' (ROW_GROUP_SIZE 10000);""")
        yield con


def ends(source, options=""):
    call = f"tumble($${source}$$, 'ts', 4, by => 'k', {options} metrics => 'first(i) AS a, last(i) AS z')"
    return f"SELECT window_start, k, a, z FROM {call}"


def expected(source, condition="true"):
    rows = f"(SELECT *, row_number() OVER () AS n FROM {source})"
    picks = "first(i ORDER BY ts, n), last(i ORDER BY ts, n)"
    return f"SELECT ts // 4 * 4, k, {picks} FROM {rows} WHERE {condition} GROUP BY ALL"


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize(
    "source",
    [
        "t",
        "filtered",
        "shadowed",
        "shadowing",
        "'t.parquet'",
        "'t.csv'",
        "'part*.parquet'",
        "(FROM t ORDER BY i DESC)",
        "(FROM t WHERE i % 3 = 0 OR k = 1)",
        "(SELECT * FROM 't.parquet' WHERE i % 3 = 0 ORDER BY -i)",
        "(FROM t WHERE i > 200000 UNION ALL FROM t WHERE i <= 200000)",
    ],
)
def test_ties(con, source, threads):
    con.execute("SET threads = 1")
    con.execute(f"CREATE OR REPLACE TABLE all_rows AS {expected(source)}")
    con.execute(f"CREATE OR REPLACE TABLE some_rows AS {expected(source, 'i % 7 > 2')}")
    con.execute(f"SET threads = {threads}")
    assert_same(con, ends(source), "FROM all_rows")
    assert_same(con, ends(source, "filter => 'i % 7 > 2',"), "FROM some_rows")


def test_uncommitted_rows_come_last(con):
    con.execute("BEGIN; INSERT INTO t SELECT ts, k, -i FROM t WHERE i % 2 = 0")
    assert_same(con, ends("t"), expected("t"))
    con.execute("ROLLBACK")


@pytest.mark.parametrize(
    "source",
    ["t", "t.parquet", "part*.parquet", "(SELECT * FROM t WHERE k > 1)", "read_parquet('t.parquet')"],
)
def test_tables_and_parquet_need_no_serial_numbering(con, source):
    plan = con.execute("EXPLAIN " + ends(source, "filter => 'i % 7 > 2',")).fetchone()[1]
    assert "Window" not in plan + con.execute("EXPLAIN " + ends(source)).fetchone()[1]
    assert "Window" in con.execute("EXPLAIN " + ends("filtered")).fetchone()[1]


def test_rows_are_not_numbered_when_order_cannot_matter(con):
    query = "EXPLAIN FROM tumble('filtered', 'ts', 4, metrics => 'sum(i)')"
    assert "Window" not in con.execute(query).fetchone()[1]


def test_late_rows_are_the_inputs_own(con):
    late = "FROM tumble('t', 'ts', 4, watermark => 0, emit => 'late')"
    latest = "max(ts) OVER (ORDER BY i ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    assert_same(con, late, f"FROM t QUALIFY ts // 4 * 4 + 4 <= {latest}")
    assert one(con, "SELECT count(*) FROM actual") > 200_000


@pytest.mark.parametrize("disorder", [30, 300], ids=["punctual", "rows behind"])
@pytest.mark.parametrize(("clock", "partition"), [("watermark", ""), ("key_watermark", "PARTITION BY k")])
def test_threads_share_a_hop_under_a_clock(con, clock, partition, disorder):
    rows = f"SELECT 1000 + i - (hash(i, 1) % {disorder})::BIGINT AS ts, k, i FROM t"
    con.execute(f"SET threads = 4; CREATE OR REPLACE TABLE ticks AS {rows}")
    call = f"""hop('ticks', 'ts', 100, 300, by => 'k', {clock} => 30, on_late => 'drop',
        metrics => 'sum(i) AS total, last(i) AS z')"""
    judged = f"SELECT *, max(ts) OVER ({partition} ORDER BY i) - 30 AS clock FROM ticks"
    model = f"""SELECT (ts // 100 - back) * 100 AS start, start + 300, k, sum(i), last(i ORDER BY ts, i)
        FROM ({judged}), range(3) slides(back) WHERE start + 300 > clock GROUP BY start, k"""
    assert_same(con, f"FROM {call}", model)
