"""Whatever a query can read, a call can, and a call can stand wherever a table can."""

import duckdb
import pytest
from duck import ROOT, assert_same, cli, connect, one, trades

EXPECTED = "SELECT date_trunc('minute', ts), sym, sum(volume) FROM t GROUP BY ALL"


def totals(source, by="sym"):
    call = f"tumble($${source}$$, 'ts', '1 minute', by => '{by}', metrics => 'sum(volume) AS v')"
    return f"SELECT window_start, {by}, v FROM {call}"


@pytest.fixture(autouse=True)
def table(con):
    con.execute(f"CREATE TABLE t AS {trades(0, 10_000)}")


@pytest.mark.parametrize(
    ("setup", "source"),
    [
        ("", "t"),
        ("", "memory.MAIN.T"),
        ("", "(FROM t ORDER BY price)"),
        ("CREATE TEMP TABLE u AS FROM t", "u"),
        ("CREATE VIEW v AS FROM t", "v"),
        ("""CREATE TABLE "it's; --成交" AS FROM t""", '''"it's; --成交"'''),
        ("COPY t TO '{folder}/t.parquet'", "{folder}/t.parquet"),
        ("COPY t TO '{folder}/t.csv'", "{folder}/t.csv"),
    ],
)
def test_inputs(con, tmp_path, setup, source):
    con.execute(setup.format(folder=tmp_path))
    assert_same(con, totals(source.format(folder=tmp_path)), EXPECTED)


def test_cte(con):
    assert_same(con, f"WITH c AS (FROM t) {totals('c')}", EXPECTED)


@pytest.mark.parametrize("convert", ["df", "pl", "to_arrow_table"])
def test_data_frames(con, convert):
    frame = getattr(con.table("t"), convert)()  # noqa: F841 (DuckDB finds it by name)
    assert sorted(con.execute(totals("frame")).fetchall()) == sorted(con.execute(EXPECTED).fetchall())


def test_uncommitted_rows(con):
    con.execute(f"BEGIN; INSERT INTO t {trades(10_000, 12_000)}; DELETE FROM t WHERE price < 100")
    assert_same(con, totals("t"), EXPECTED)


def test_read_only_file_is_left_alone(path):
    cli(path, f"CREATE TABLE t AS {trades(0, 1000)}")
    before = path.read_bytes()
    with connect(path, read_only=True) as con:
        assert_same(con, totals("t"), EXPECTED)
    assert sorted(cli(path, totals("t"))) == sorted(cli(path, EXPECTED))
    assert path.read_bytes() == before


def test_prepared_statement_sees_new_rows(con):
    con.execute(f"PREPARE total AS SELECT sum(v) FROM ({totals('t')})")
    for start in (10_000, 11_000):
        assert one(con, "EXECUTE total") == one(con, "SELECT sum(volume) FROM t")
        con.execute(f"INSERT INTO t {trades(start, start + 1000)}")


def test_arguments_as_parameters(con):
    con.execute("PREPARE n AS SELECT count(*) FROM tumble($1, 'ts', $2, metrics => $3)")
    assert one(con, "EXECUTE n('t', INTERVAL 1 HOUR, 'count(*)')") == 1
    assert one(con, "EXECUTE n('t', '10m', 'count(*)')") == 3


@pytest.mark.parametrize(
    "shape",
    [
        "FROM ({q}) UNION ALL FROM ({q})",
        "FROM ({q}) a(w, s, v) JOIN ({q}) b(w, s, v) USING (w, s)",
        "WITH c AS NOT MATERIALIZED ({q}) FROM c UNION ALL FROM c",
        "WITH c(w, s, v) AS MATERIALIZED ({q}) FROM c a JOIN c b USING (w)",
        "SELECT volume, v FROM t JOIN ({q}) a(w, s, v) ON sym = s AND w = date_trunc('minute', ts)",
        "SELECT sym, (SELECT max(v) FROM ({q}) a(w, s, v) WHERE s = t.sym) FROM t",
        "SELECT i, v FROM range(3) r(i), LATERAL (FROM ({q}) a(w, s, v) WHERE v % 3 = i)",
        "WITH RECURSIVE r(i) AS (SELECT 0 UNION SELECT i + 1 FROM r, ({q}) WHERE i < 3) FROM r",
        "SELECT count(*) FROM ({q})",
        "FROM ({q}) ORDER BY ALL LIMIT 3",
    ],
)
@pytest.mark.parametrize("optimizer", ["enable", "disable"])
def test_calls_inside_queries(con, shape, optimizer):
    con.execute(f"PRAGMA {optimizer}_optimizer")
    assert_same(con, shape.format(q=totals("t")), shape.format(q=EXPECTED))


def test_windows_of_windows(con):
    inner = "tumble('t', 'ts', '1 second', by => 'sym', metrics => 'sum(volume) AS volume')"
    assert_same(con, totals(f"(SELECT window_start AS ts, * FROM {inner})"), EXPECTED)


def test_input_cannot_refer_to_an_enclosing_query(con):
    inner = totals("(FROM t WHERE price > i)")
    with pytest.raises(duckdb.InvalidInputException, match="enclosing query"):
        con.execute(f"FROM range(3) r(i), LATERAL ({inner})").fetchall()


@pytest.mark.parametrize("call", ["tumble('w', 'ts', '1m')", "session('w', 'ts', '1m')"])
def test_row_form_replaces_the_bounds(con, call):
    con.execute("CREATE VIEW w AS SELECT 1 AS Window_End, * FROM t")
    names = [column[0] for column in con.execute(f"FROM {call}").description]
    assert names == ["ts", "sym", "price", "volume", "window_start", "window_end"]
    assert_same(con, f"SELECT ts, sym, price, volume FROM {call}", "FROM t")


@pytest.mark.parametrize(
    "statement",
    [
        "FROM tumble('t', 'tz', '1m')",
        "FROM session('(FROM t LIMIT 5)', 'ts', '1m', by => 'tz')",
        "FROM hop('t', 'ts', '1m', '2m', filter => 'price > 0', metrics => 'first(tz)')",
        "PRAGMA create_stream('s', $$tumble('t', 'tz', '1m', watermark => '0s')$$)",
    ],
)
def test_unknown_column(con, statement):
    with pytest.raises(
        duckdb.InvalidInputException, match="no column 'tz'; its columns are ts, sym, price, volume"
    ):
        con.execute(statement)


def test_columns_that_a_star_leaves_out(con):
    call = "tumble('t', 'rowid', 5, metrics => 'first(T) AS r, max(current_date) AS d')"
    assert_same(con, f"SELECT r, d FROM {call}", "SELECT t, current_date FROM t WHERE rowid % 5 = 0")


def test_options_go_by_name(con):
    with pytest.raises(duckdb.InvalidInputException, match="by name"):
        con.execute("FROM tumble('t', 'ts', '1m', '0s', 'sym')")


def test_host_aggregates(con):
    con.execute("CREATE MACRO spread(x) AS approx_count_distinct(x) + 1")
    metrics = "bit_or(volume), spread(price), string_agg(sym, '' ORDER BY volume) FILTER (WHERE price < 9)"
    assert_same(
        con,
        f"SELECT * EXCLUDE (window_end) FROM tumble('t', 'ts', '1m', by => 'sym', metrics => $${metrics}$$)",
        f"SELECT date_trunc('minute', ts), sym, {metrics} FROM t GROUP BY ALL",
    )


def test_listed_aggregates_are_duckdbs(con):
    names = con.execute(
        "SELECT lower(function_name) FROM duckdb_functions() WHERE function_type = 'aggregate'"
    )
    known = {name for (name,) in names.fetchall() if not name.startswith("transom_")}
    assert set((ROOT / "duckdb-ext/src/aggregates.txt").read_text().split()) == known
