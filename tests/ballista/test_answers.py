"""A cluster gives the answers of one process on one thread, and plans them as the manual says."""

import pytest
from cluster import in_one_process, rows

# `id` shows which of several tied rows was taken.
METRICS = "metrics => 'first(id) AS a, last(id) AS z, imax(price) AS i, sum(volume) AS v, median(price) AS m'"
PLAIN = "metrics => 'count(*) AS n, avg(price) AS p, count(DISTINCT volume) AS d'"
WINDOWS = {
    "tumble": "tumble(trades, ts, '1 minute'",
    "hop": "hop(trades, ts, '2 minutes', '7 minutes'",
    "cumulate": "cumulate(trades, ts, '10 minutes', '1 hour'",
    "infinite cumulate": "cumulate(trades, ts, '10 minutes', 'infinite'",
    "session": "session(trades, ts, '3 seconds'",
    "cut": "time_bucket_cut(trades, ts, ['09:45', '10:00', '11:00']",
    "aligned": "tumble(trades, ts, '7 minutes', align => '1 minute'",
    "hours": "tumble(trades, ts, '25 minutes', hours => ['09:30-10:30', '11:00-11:20']",
    "count": "count_window(trades, ts, 50, slide => 20",
    "count in input order": "count_window(trades, NULL, 50",
    "watermark": "tumble(trades, ts, '1 minute', watermark => '1 hour', on_late => 'drop'",
}
BARS = f"tumble(trades, ts, '1 minute', by => 'sym', {METRICS})"
HOP = "hop(trades, ts, '1 minute', '5 minutes')"
QUERIES = {
    "group by": f"SELECT window_start, sym, max(price) AS p, count(*) AS n FROM {HOP} GROUP BY 1, 2",
    "unfused": f"SET transom.fuse = false; SELECT window_end, sum(volume) AS v FROM {HOP} GROUP BY 1",
    "host aggregate": "SELECT * FROM tumble(trades, ts, '1m',"
    " metrics => 'bit_xor(id) AS x, nth_value(id, 3) AS y')",
    "fused host aggregate": f"SELECT window_start, bit_or(volume) AS x FROM {HOP} GROUP BY 1",
    "partition key": f"SELECT * FROM tumble(trades, ts, '1 minute', by => 'venue, sym', {METRICS})",
    "float key": "SELECT * FROM count_window(trades, ts, 99, by => '(volume % 3 - 1) * 0.0 AS k',"
    " metrics => 'last(id) AS z')",
    "filter": "SELECT * FROM tumble(trades,"
    f" ts, '1 minute', filter => $$ venue > 'A' AND volume > 99 $$, {METRICS})",
    "filter on bounds": f"SELECT * FROM {BARS} WHERE window_start >= '2025-01-06 11:00:00'",
    "union": "SELECT * FROM tumble((SELECT * FROM trades WHERE venue = 'C'"
    f" UNION ALL SELECT * FROM trades WHERE venue = 'A'), ts, '1 minute', {METRICS})",
    "sorted input": "SELECT * FROM tumble((SELECT * FROM trades ORDER BY id DESC),"
    f" ts, '1 minute', {METRICS})",
    "counted cascade": f"SELECT * FROM count_window((SELECT * FROM {BARS} ORDER BY a),"
    " window_end, 9, metrics => 'last(z) AS z')",
    "limited input": f"SELECT * FROM tumble((SELECT * FROM trades LIMIT 5000), ts, '1 minute', {PLAIN})",
    "fill": "SELECT * FROM tumble(trades, ts, '10 seconds', by => 'sym',"
    " metrics => 'last(id) AS z', fill => 'prev')",
    "fill without keys": "SELECT * FROM tumble(trades, ts, '1 hour',"
    " metrics => 'count(*) AS n', fill => 'null',"
    " fill_from => '2025-01-06 06:00', fill_to => '2025-01-06 15:00')",
    "fill without rows": "SELECT * FROM tumble(trades, ts, '1 hour', filter => 'volume % 2 = 7',"
    " metrics => 'count(*) AS n', fill => 'null', fill_from => '2025-01-06', fill_to => '2025-01-07')",
    "late rows": "SELECT * FROM tumble(trades, ts, '1 minute', watermark => '100 minutes', emit => 'late')",
    "cascade": f"SELECT * FROM tumble((SELECT * FROM {BARS}), window_start, '1 hour',"
    " by => 'sym', metrics => 'first(a) AS a')",
    "replayed cascade": f"SELECT * FROM hop((SELECT * FROM {BARS}), window_start, '1h', '2h', by => 'sym',"
    ""
    " metrics => 'sum(v) AS v', watermark => '0 seconds')",
    "join": f"SELECT a, n FROM {BARS} b JOIN tumble(trades, ts, '1m', {PLAIN}) t USING (window_start)",
    "joined input": "SELECT * FROM session((SELECT ts, price, volume FROM trades JOIN"
    f" (SELECT DISTINCT sym FROM trades WHERE id < 4) s USING (sym)), ts, '2 seconds', {PLAIN})",
    "fused in one task": f"SELECT * FROM count_window((SELECT bit_or(volume) AS x FROM {HOP}"
    " GROUP BY window_start ORDER BY window_start), NULL, 9, metrics => 'first(x) AS x')",
    "top": f"SELECT * FROM {BARS} ORDER BY v DESC, a LIMIT 7",
    "zone": "SELECT * FROM tumble(trades, $$ ts AT TIME ZONE 'UTC' $$, '1 hour', timezone => 'Asia/Kolkata',"
    f" {PLAIN})",
}


def assert_same(cluster, sql, **options):
    expected = in_one_process(sql)
    assert expected.total() > 1
    assert rows(cluster.run(sql, **options)) == expected


@pytest.mark.parametrize("options", [f"by => 'sym', {METRICS}", METRICS, f"by => 'sym', {PLAIN}"])
@pytest.mark.parametrize("kind", WINDOWS)
def test_aggregating_form(cluster, trades, kind, options):
    assert_same(cluster, f"{trades} SELECT * FROM {WINDOWS[kind]}, {options})")


@pytest.mark.parametrize("kind", WINDOWS)
def test_row_form(cluster, trades, kind):
    assert_same(cluster, f"{trades} SELECT id, window_start, window_end FROM {WINDOWS[kind]}, by => 'sym')")


@pytest.mark.parametrize("name", QUERIES)
def test_query(cluster, trades, name):
    assert_same(cluster, trades + QUERIES[name])


@pytest.mark.parametrize("partitions", [1, 2, 31])
@pytest.mark.parametrize(
    "setting",
    [
        "ballista.planner.adaptive.enabled = false",
        "ballista.planner.coalesce.enabled = true",
        "ballista.shuffle.force_remote_read = true",
        "datafusion.optimizer.repartition_file_min_size = 1",
    ],
)
def test_settings_do_not_change_ties(cluster, trades, setting, partitions):
    query = f"SELECT a, z FROM {BARS} UNION ALL SELECT a, z FROM {WINDOWS['count']}, by => 'sym', {METRICS})"
    assert rows(cluster.run(f"SET {setting}; {trades} {query}", partitions=partitions)) == in_one_process(
        trades + query
    )


def test_no_rows_give_no_windows(cluster, trades):
    query = (
        f"SELECT count(*) AS n FROM session(trades, ts, '1 second', filter => 'volume % 2 = 7', {METRICS})"
    )
    assert cluster.run(trades + query).split() == ["n", "0"]


@pytest.mark.parametrize(
    ("query", "modes"),
    [
        (QUERIES["group by"], ["partial", "final"]),
        (f"SELECT * FROM {WINDOWS['session']}, by => 'sym', {METRICS})", ["partial", "final"]),
        (f"SELECT * FROM {WINDOWS['count']}, by => 'sym', {METRICS})", ["by_key"]),
        (f"SELECT * FROM {WINDOWS['watermark']}, {METRICS})", ["replay"]),
    ],
)
def test_explain_shows_the_fused_operator(cluster, trades, query, modes):
    plan = cluster.run(f"{trades} EXPLAIN {query}")
    assert all(f"WindowAggregateExec: mode={mode}" in plan for mode in modes), plan
    assert "WindowAssignExec" not in plan


@pytest.mark.parametrize(
    ("query", "way_out"),
    [
        (
            "SELECT * FROM tumble((SELECT * FROM trades WHERE price > (SELECT avg(price) FROM trades)),"
            f" ts, '1m', {METRICS})",
            "give the input an ORDER BY",
        ),
        ("SELECT * FROM tumble(range(9), value, 3)", "CREATE EXTERNAL TABLE"),
        (f"SELECT * FROM tumble(trades, ts, '1 minute', watermark => '1 second', {PLAIN})", "on_late"),
    ],
)
def test_errors_give_the_way_out(cluster, trades, query, way_out):
    assert way_out in cluster.error(trades + query)
