//! Fused and unfused plans agree, on generated queries.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, DictionaryArray, Float64Array, Int64Array, RecordBatch, TimestampMillisecondArray,
};
use datafusion::arrow::datatypes::Int32Type;
use datafusion::datasource::MemTable;
use datafusion::prelude::SessionContext;
use fastrand::Rng;
use futures::TryStreamExt;

use crate::feed::Feed;
use crate::support::{Running, batches, explain, lines, physical_plan, rows, session, sorted};

/// 600 rows, roughly in time order, around New York's clock change of 2025-03-09 07:00 UTC.
async fn generated_table(partitions: usize) -> SessionContext {
    let mut rng = Rng::with_seed(7);
    let mut sometimes = |value: &mut dyn FnMut(&mut Rng, i64) -> i64| -> Vec<_> {
        (0..600).map(|row| (rng.u8(..10) > 0).then(|| value(&mut rng, row))).collect()
    };
    let times =
        sometimes(&mut |rng, row| 1_741_500_000_000 + (row / 50 * 900 + rng.i64(0..600)) * 1000);
    let keys = sometimes(&mut |rng, _| rng.i64(0..3));
    let keys: DictionaryArray<Int32Type> = keys
        .iter()
        .map(|key| key.map(|key| ["a", "b", "a long key, not inline"][key as usize]))
        .collect();
    let floats: Float64Array = sometimes(&mut |rng, _| rng.i64(-40..40))
        .iter()
        .map(|x| x.map(|x| x as f64 / 4.0))
        .collect();
    let table = RecordBatch::try_from_iter([
        ("id", Arc::new(Int64Array::from_iter_values(0..600)) as ArrayRef),
        ("ts", Arc::new(TimestampMillisecondArray::from(times).with_timezone("UTC"))),
        ("k", Arc::new(keys)),
        ("v", Arc::new(Int64Array::from(sometimes(&mut |rng, _| rng.i64(-5..20))))),
        ("x", Arc::new(floats)),
    ])
    .unwrap();
    let ctx = session(partitions);
    ctx.register_table(
        "t",
        Arc::new(MemTable::try_new(table.schema(), vec![vec![table]]).unwrap()),
    )
    .unwrap();
    ctx
}

const WINDOWS: &[&str] = &[
    "tumble(t, ts, '10m'",
    "tumble(t, ts, '7m', closed => 'right', shift => '2m'",
    "tumble(t, ts, '20m', sub_window => ['1m', '6m']",
    "tumble(t, ts, '11m', align => '1m'",
    "tumble(t, ts, '5m', watermark => '2m', on_late => 'drop'",
    "tumble(t, ts, '5m', key_watermark => '1m', on_late => 'drop', flush => false",
    "tumble(t, ts, '25m', timezone => 'America/New_York'",
    "hop(t, ts, '5m', '20m'",
    "hop(t, ts, '4m', '10m', closed => 'right'",
    "hop(t, ts, '15m', '1h', timezone => 'America/New_York'",
    "hop(t, ts, '10m', '30m', hours => ['06:10-07:05', '07:30-08:20']",
    "hop(t, ts, '5m', '10m', watermark => '1m', lateness => '2m', on_late => 'drop'",
    "hop((SELECT * REPLACE (ts - INTERVAL '15 days' AS ts) FROM t), ts, '1 day', '1 month'",
    "cumulate(t, ts, '10m', '1h'",
    "cumulate(t, ts, '15m', '2h', timezone => 'America/New_York'",
    "cumulate(t, ts, '30m', 'infinite'",
    "session(t, ts, '1m'",
    "session(t, ts, '2m', watermark => '5m', on_late => 'drop'",
    "time_bucket_cut(t, ts, ['06:05', '06:30', '08:00']",
    "count_window(t, ts, 20, slide => 8",
    "count_window(t, NULL, 25",
];
const BOUNDS: &[&str] = &[
    "window_start",
    "window_end",
    "window_start, window_end",
    "window_start, window_end",
    "window_end, window_start, window_end - window_start",
];
const KEYS: &[&str] = &["", ", k", ", k", ", k, v % 2", ", upper(k)"];
const AGGREGATES: &[&str] = &[
    "count(*)",
    "count(v)",
    "count(DISTINCT v)",
    "count(DISTINCT k)",
    "count(DISTINCT x)",
    "count(NULL)",
    "count(*) FILTER (WHERE x > 0)",
    "sum(v)",
    "sum(x * v)",
    "sum(CAST(v - 1 AS INT))",
    "sum(CAST(x AS DECIMAL(9, 2)))",
    "sum(CAST(id AS BIGINT UNSIGNED))",
    "sum(DISTINCT v)",
    "bit_and(v) FILTER (WHERE x > 8)",
    "sum(CAST(v AS DOUBLE) * id)",
    "avg(CAST(id AS SMALLINT))",
    "sum(v) FILTER (WHERE k = 'a')",
    "sum(v + 1)",
    "sum(v + id)",
    "avg(v)",
    "avg(x)",
    "avg(CAST(x + 1 AS DECIMAL(9, 2)))",
    "min(x)",
    "max(v)",
    "max(k)",
    "min(ts)",
    "max(v > 3)",
    "first_value(x ORDER BY ts, id)",
    "last_value(k ORDER BY id)",
    "first_value(v ORDER BY x DESC NULLS LAST, id)",
    "last_value(v ORDER BY id) IGNORE NULLS",
    "first_value(ts ORDER BY ts)",
    "median(v)",
    "median(x)",
    "var(x)",
    "var_pop(v)",
    "stddev(x)",
    "stddev_pop(x)",
    "covar_samp(x, v)",
    "covar_pop(x, v)",
    "corr(x, v)",
    "regr_slope(x, v)",
    "regr_count(x, v)",
    "bit_or(v)",
    "bool_and(v > 0)",
    "approx_distinct(v)",
    "percentile_cont(0.25) WITHIN GROUP (ORDER BY x)",
    "array_agg(v ORDER BY id DESC)",
    "string_agg(k, ',' ORDER BY id)",
    "nth_value(v, 2 ORDER BY id)",
];
const FILTERS: &[&str] =
    &["true", "true", "v > 0", "k = 'a'", "k <> 'b' AND x < 5", "window_start < window_end"];
const BOUND_FILTERS: &[&str] = &[
    "window_start >= '2025-03-09T06:40:00Z'",
    "window_start <= '2025-03-09T07:00:00Z' AND window_end > '2025-03-09T06:30:00Z'",
    "window_end = '2025-03-09T07:00:00Z'",
    "window_start = '2025-03-09T07:00:00Z'",
];

/// A query, and the same with a limit that keeps filters from moving into the window's input.
fn generate(rng: &mut Rng, needs_watermark: bool) -> [String; 2] {
    let mut pick = |choices: &[&'static str]| choices[rng.usize(..choices.len())];
    let (window, by) = (pick(WINDOWS), pick(&["", ", by => 'k'", ", by => 'k'"]));
    let groups = format!("{}{}", pick(BOUNDS), pick(KEYS));
    let aggregates = (0..3)
        .map(|index| format!("{} AS m{index}", pick(AGGREGATES)))
        .collect::<Vec<_>>()
        .join(", ");
    let filters =
        if window.starts_with("count") { FILTERS } else { &[FILTERS, BOUND_FILTERS].concat() };
    let (filter, having) = (pick(filters), pick(&["", "", "HAVING count(*) > 2"]));
    let lacks_watermark =
        needs_watermark && !window.contains("watermark") && !window.contains("NULL");
    let watermark = if lacks_watermark { ", watermark => '6m', on_late => 'drop'" } else { "" };
    let call = format!("{window}{by}{watermark})");
    [call.clone(), format!("(SELECT * FROM {call} LIMIT 1000000)")].map(|from| {
        format!(
            "SELECT {groups}, {aggregates} FROM {from} WHERE {filter} GROUP BY {groups} {having}"
        )
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn fused_and_unfused_plans_give_the_same_rows() {
    let plain = generated_table(1).await;
    batches(&plain, "SET transom.fuse = false").await;
    let sessions = [generated_table(1).await, generated_table(2).await, generated_table(8).await];
    let (mut rng, mut fused) = (Rng::with_seed(1), 0);
    for _ in 0..400 {
        let [sql, unoptimized] = generate(&mut rng, false);
        let expected = rows(&plain, &unoptimized).await;
        let types = physical_plan(&plain, &sql).await.schema();
        for ctx in &sessions {
            let result = batches(ctx, &sql).await;
            assert!(
                result.iter().all(|batch| types.contains(&batch.schema())),
                "the types of {sql}"
            );
            assert_eq!(sorted(lines(&result)), expected, "{sql}");
        }
        fused += usize::from(!explain(&sessions[1], &sql).await.contains(" AggregateExec"));
    }
    assert!(fused > 200, "only {fused} queries were fused");
}

#[tokio::test]
async fn unbounded_input_gives_the_rows_of_a_replay() {
    let (bounded, live) = (generated_table(2).await, session(2));
    let table = batches(&bounded, "SELECT * FROM t ORDER BY id").await;
    let (stream, [feed]) = Feed::with_schema(table[0].schema());
    live.register_table("t", Arc::new(stream)).unwrap();

    let (mut rng, mut compared) = (Rng::with_seed(2), 0);
    for _ in 0..200 {
        let [mut sql, _] = generate(&mut rng, true);
        if sql.contains("GROUP BY window_start, window_end")
            && !sql.contains("count_window")
            && rng.bool()
        {
            let join = ["JOIN", "LEFT JOIN", "FULL JOIN", "RIGHT ANTI JOIN"][rng.usize(..4)];
            sql = format!(
                "SELECT * FROM ({sql}) a {join}
                 (SELECT window_end AS b_end, id, rank() OVER (PARTITION BY window_end ORDER BY x) AS place
                  FROM tumble(t, ts, '10m', watermark => '3m', on_late => 'drop')) b
                 ON a.window_end = b_end AND place < 3"
            );
        }
        let mut result = match live.sql(&sql).await.unwrap().execute_stream().await {
            Ok(result) => Running(result),
            Err(error) if error.to_string().contains("could never") => continue,
            Err(error) => panic!("{sql}\n{error}"),
        };
        result.expect_nothing().await;
        table.iter().for_each(|batch| feed.send_batch(batch));
        feed.close();
        let result: Vec<_> =
            result.0.try_collect().await.unwrap_or_else(|error| panic!("{sql}\n{error}"));
        assert_eq!(sorted(lines(&result)), rows(&bounded, &sql).await, "{sql}");
        compared += 1;
    }
    assert!(compared > 140, "only {compared} queries could run");
}

#[tokio::test]
async fn every_kind_of_window_is_fused() {
    let ctx = generated_table(2).await;
    for window in WINDOWS {
        let sql = format!(
            "SELECT k, count(DISTINCT v) FROM {window}, by => 'k') WHERE x > 0 GROUP BY window_start, window_end, k HAVING max(v) > 1"
        );
        let plan = explain(&ctx, &sql).await;
        assert!(
            plan.contains("WindowAggregateExec")
                && !plan.contains(" AggregateExec")
                && !plan.contains("rows="),
            "{plan}"
        );
    }
}

#[tokio::test]
async fn what_cannot_fuse_is_still_right() {
    let ctx = generated_table(2).await;
    let timed = rows(&ctx, "SELECT count(*) * 2 FROM t WHERE ts IS NOT NULL").await;
    for grouping in [
        "k",
        "date_trunc('hour', window_start)",
        "window_start, ts - window_start",
        "GROUPING SETS ((window_start, k))",
    ] {
        let sql = format!(
            "SELECT sum(n) FROM (SELECT count(*) AS n FROM hop(t, ts, '5m', '10m') GROUP BY {grouping})"
        );
        assert_eq!(rows(&ctx, &sql).await, timed, "{grouping}");
    }
}

#[tokio::test]
async fn a_filter_guards_the_arguments_of_a_fused_session() {
    let ctx = generated_table(2).await;
    let sql = "SELECT window_start, sum(100 / v) FROM session(t, ts, '1m') WHERE v <> 0 GROUP BY window_start";
    let fused = rows(&ctx, sql).await;
    batches(&ctx, "SET transom.fuse = false").await;
    assert_eq!(fused, rows(&ctx, sql).await);
}

#[tokio::test]
async fn first_value_without_an_order_keeps_its_meaning() {
    let ctx = generated_table(8).await;
    let grouped = |values: &str| {
        format!("SELECT window_start, {values} FROM hop(t, ts, '5m', '10m') GROUP BY window_start")
    };
    assert_eq!(
        rows(&ctx, &grouped("first_value(id), last_value(id)")).await,
        rows(&ctx, &grouped("min(id), max(id)")).await
    );
}

#[tokio::test]
async fn a_random_filter_drops_windows_and_not_rows() {
    let ctx = generated_table(2).await;
    let windows = "SELECT * FROM tumble(t, ts, '2m', metrics => 'count(*) AS n')";
    let (all, some) =
        (rows(&ctx, windows).await, rows(&ctx, &format!("{windows} WHERE random() < 0.5")).await);
    assert!(some.len() < all.len() && some.iter().all(|window| all.contains(window)));
}
