//! Every aggregate in every kind of window, in both hosts, against DuckDB's own aggregates over
//! windows made with plain SQL.

use transom_tests::{Host, Session};

use crate::assert_same;

/// Unordered rows with tied times. `x` and `y` are tame, `wild` has NaN and infinities, `big` has
/// the extreme integers, and each of them has NULLs.
const ROWS: &str = "
    CREATE MACRO draw(i, salt, n) AS (hash(i * 31 + salt) % n)::BIGINT;
    CREATE MACRO sometimes(i, salt, v) AS CASE WHEN draw(i, salt, 6) > 0 THEN v END;
    CREATE TABLE t AS SELECT i AS position,
        CASE WHEN draw(i, 0, 40) > 0 THEN draw(i, 1, 400) - 100 END AS ts,
        sometimes(i, 2, 'key ' || draw(i, 3, 3)) AS k,
        sometimes(i, 4, draw(i, 5, 2000) / 8 - 100) AS x,
        sometimes(i, 6, draw(i, 7, 9) - 2) AS y,
        sometimes(i, 8, CASE draw(i, 9, 30) WHEN 0 THEN 'nan'::DOUBLE WHEN 1 THEN 'inf'::DOUBLE
            WHEN 2 THEN '-inf'::DOUBLE ELSE draw(i, 10, 50) / 4 END) AS wild,
        sometimes(i, 11, [9223372036854775807, -9223372036854775808, 9223372036854775806, 1]
            [draw(i, 12, 4) + 1])::BIGINT AS big,
        sometimes(i, 13, (draw(i, 14, 100000) / 100)::DECIMAL(9, 2)) AS money,
        sometimes(i, 15, repeat('ab', draw(i, 16, 10)) || draw(i, 17, 4)) AS word
    FROM range(900) numbers(i);
    COPY t TO 't.parquet';";

/// Aggregates that DuckDB has under the same name.
const SAME: &[&str] = &[
    "count(*)",
    "count(wild)",
    "count(DISTINCT word)",
    "count(DISTINCT wild)",
    "sum(x)",
    "sum(y)",
    "sum(wild)",
    "sum(money)",
    "avg(x)",
    "avg(wild)",
    "avg(big)",
    "avg(money)",
    "product(y)",
    "min(wild)",
    "max(wild)",
    "min(big)",
    "max(big)",
    "min(word)",
    "max(money)",
    "arg_min(x, position)",
    "arg_max(word, position)",
    "first(x ORDER BY position DESC)",
    "last(word ORDER BY y NULLS FIRST, position)",
    "var_samp(x)",
    "var_pop(x)",
    "stddev_samp(y)",
    "stddev_pop(money)",
    "covar_samp(x, y)",
    "covar_pop(x, y)",
    "median(x)",
    "median(y)",
    "quantile_cont(x, 0.3)",
    "quantile_disc(wild, 0.7)",
    "quantile_disc(big, 0.5)",
    "sum(x) FILTER (WHERE y > 1)",
    "median(x) FILTER (WHERE word < k)",
    "bit_or(y)",
];

/// Our aggregates, and the same in DuckDB's words, which keep it from rounding extreme integers.
/// `place` is a row's position in its window, and `lowest` is the window's least `big`.
const TRANSLATED: &[(&str, &str)] = &[
    ("first(wild)", "first(wild ORDER BY place)"),
    ("last(word)", "last(word ORDER BY place)"),
    ("firstNot(y, 0)", "first(y ORDER BY place) FILTER (y <> 0)"),
    ("lastNot(big)", "last(big ORDER BY place) FILTER (big IS NOT NULL)"),
    ("imin(y)", "coalesce(first(place ORDER BY y, place) FILTER (y IS NOT NULL), -1)"),
    (
        "imax(wild)",
        "coalesce(first(place ORDER BY wild DESC, place) FILTER (wild IS NOT NULL), -1)",
    ),
    ("ifirstNot(x)", "coalesce(min(place) FILTER (x IS NOT NULL), -1)"),
    ("ilastNot(x)", "coalesce(max(place) FILTER (x IS NOT NULL), -1)"),
    ("nunique(y)", "count(DISTINCT coalesce(y, 99))"),
    ("sum2(wild)", "sum(wild ** 2)"),
    ("sum3(x)", "sum(x ** 3)"),
    ("sum4(y)", "sum(y ** 4)"),
    ("var_pop(big)", "var_pop(big::HUGEINT - lowest)"),
    ("sem(x)", "stddev_samp(x) / sqrt(count(x))"),
    ("corr(x, y)", "nullif(corr(x, y), 'nan'::DOUBLE)"),
    ("beta(x, y)", "nullif(regr_slope(x, y), 'nan'::DOUBLE)"),
    ("wsum(wild, y)", "sum(wild * y)"),
    ("wavg(x, y)", "sum(x * y) / nullif(sum(y) FILTER (x IS NOT NULL), 0)"),
    ("median(big)", "(quantile_disc(big::HUGEINT, 0.5) - quantile_disc(-big::HUGEINT, 0.5)) / 2"),
    ("percentile(x, 90)", "quantile_cont(x, 0.9)"),
    ("quantile(x, 0.5, ''lower'')", "quantile_disc(x, 0.5)"),
    ("searchK(wild, 2)", "list_sort(list(wild))[2]"),
    ("mode(y)", "list_mode(list_sort(list(y)))"),
];

/// Compares `call` with grouping `windows`, a query that adds the bounds `s` and `e` to the rows.
fn check(call: &str, windows: &str) {
    let all = || SAME.iter().map(|&same| (same, same)).chain(TRANSLATED.iter().copied());
    let ours: Vec<_> = all().enumerate().map(|(i, (ours, _))| format!("{ours} AS m{i}")).collect();
    let theirs: Vec<_> = all().map(|(_, theirs)| theirs).collect();
    let session = Session::default();
    let [reference] = session.results(
        Host::DuckDb,
        &format!(
            "{ROWS} WITH timed AS (FROM t WHERE ts IS NOT NULL)
            SELECT s, e, k, {} FROM (
                SELECT *, row_number() OVER (PARTITION BY s, e, k ORDER BY ts, position) - 1 AS place,
                    min(big) OVER (PARTITION BY s, e, k) AS lowest
                FROM ({windows}))
            GROUP BY s, e, k;",
            theirs.join(", ")
        ),
    );
    for host in Host::ALL {
        let query = format!("SELECT * FROM {call}, by => 'k', metrics => '{}');", ours.join(", "));
        let [mut result] = session.results(host, &query);
        result.columns.splice(3.., all().map(|(name, _)| name.to_owned()));
        assert_same(host, &result, &reference);
    }
}

/// Joins the rows to the `(s, e)` pairs of `bounds` that hold them.
fn joined_to(bounds: &str) -> String {
    format!("FROM timed JOIN ({bounds}) bounds(s, e) ON ts >= s AND ts < e")
}

#[test]
fn tumble() {
    let bounds = "SELECT s, s + 10 FROM range(-200, 400, 10) starts(s)";
    check("tumble('t.parquet', 'ts', 10", &joined_to(bounds));
}

#[test]
fn hop() {
    let bounds = "SELECT s, s + 50 FROM range(-210, 400, 7) starts(s)";
    check("hop('t.parquet', 'ts', 7, 50", &joined_to(bounds));
}

#[test]
fn cumulate() {
    let bounds = "SELECT s, s + n FROM range(-200, 400, 40) starts(s), range(8, 41, 8) lengths(n)";
    check("cumulate('t.parquet', 'ts', 8, 40", &joined_to(bounds));
}

#[test]
fn time_bucket_cut() {
    let bounds = "VALUES (-50, -48), (-48, 0), (0, 1), (1, 250)";
    check("time_bucket_cut('t.parquet', 'ts', [-50, -48, 0, 1, 250]", &joined_to(bounds));
}

#[test]
fn session() {
    check(
        "session('t.parquet', 'ts', 4",
        "SELECT *, min(ts) OVER one AS s, max(ts) OVER one + 4 AS e
        FROM (
            SELECT *, count(*) FILTER (starts) OVER (PARTITION BY k ORDER BY ts) AS number
            FROM (SELECT *, ts - lag(ts) OVER (PARTITION BY k ORDER BY ts) >= 4 AS starts FROM timed))
        WINDOW one AS (PARTITION BY k, number)",
    );
}

#[test]
fn count_window() {
    check(
        "count_window('t.parquet', 'ts', 12, slide => 5",
        "SELECT *, greatest(stop - 12, 0) AS s, least(stop, total) AS e
        FROM (
            SELECT *, row_number() OVER (PARTITION BY k ORDER BY ts, position) - 1 AS number,
                count(*) OVER (PARTITION BY k) AS total
            FROM timed), range(5, 1000, 5) stops(stop)
        WHERE stop < total + 5 AND number >= stop - 12 AND number < stop",
    );
}
