//! Windows on unbounded input.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::prelude::{SessionContext, col};
use futures::TryStreamExt;

use crate::feed::Feed;
use crate::support::{Running, batches, error, explain, lines, session};

pub fn feeds<const N: usize>(ctx: &SessionContext, name: &str, time: DataType) -> [Arc<Feed>; N] {
    let (table, feeds) = Feed::table(time);
    ctx.register_table(name, Arc::new(table)).unwrap();
    feeds
}

/// Starts a query, and its scans.
pub async fn start(ctx: &SessionContext, sql: &str) -> Running {
    let mut query = Running::start(ctx, sql).await;
    query.expect_nothing().await;
    query
}

const MILLISECONDS: DataType = DataType::Timestamp(TimeUnit::Millisecond, None);

#[tokio::test]
async fn windows_come_out_as_they_close() {
    for sql in [
        "SELECT window_end, k, s FROM tumble(t, ts, 10, by => 'k', filter => 'v > 0', watermark => 2, metrics => 'sum(v) AS s') WHERE s < 99",
        "SELECT window_end, k, sum(v) FROM tumble(t, ts, 10, watermark => 2) WHERE v > 0 GROUP BY window_end, k HAVING bit_or(v) < 99",
    ] {
        let ctx = session(4);
        let [feed] = feeds(&ctx, "t", DataType::Int64);
        let mut query = start(&ctx, sql).await;
        feed.send(&[(1, "a", 1), (11, "a", 2), (9, "b", 4), (3, "c", -1)]);
        query.expect_nothing().await;
        feed.send(&[(12, "b", 8)]);
        query.expect(&["10 a 1", "10 b 4"]).await;
        feed.close();
        query.expect(&["20 a 2", "20 b 8"]).await;
        query.expect_end().await;
    }
}

#[tokio::test]
async fn a_declared_order_is_a_watermark_and_carries_into_the_next_window() {
    let ctx = session(4);
    let (table, [feed]) = Feed::table(DataType::Int64);
    ctx.register_table("t", Arc::new(table.with_sort_order(vec![col("ts").sort(true, false)])))
        .unwrap();
    batches(&ctx, "CREATE VIEW bars AS SELECT window_start AS minute, k, sum(v) AS s FROM tumble(t, ts, 10) GROUP BY window_start, k").await;
    let sql = "SELECT window_start, sum(s) FROM tumble(bars, minute, 20) GROUP BY window_start ORDER BY window_start";
    assert!(!explain(&ctx, sql).await.contains("Sort"));

    let mut query = start(&ctx, sql).await;
    feed.send(&[(1, "a", 1), (2, "b", 2), (11, "a", 4), (21, "a", 8)]);
    query.expect_nothing().await;
    feed.send(&[(30, "a", 16)]);
    query.expect(&["0 7"]).await;
}

#[tokio::test]
async fn the_slowest_partition_sets_the_watermark() {
    let ctx = session(4);
    let [fast, slow] = feeds(&ctx, "t", DataType::Int64);
    let mut query =
        start(&ctx, "SELECT window_end, sum(v) FROM tumble(t, ts, 10, watermark => 0) GROUP BY 1")
            .await;
    fast.send(&[(1, "a", 1), (15, "a", 2), (35, "a", 4)]);
    query.expect_nothing().await;
    slow.send(&[(2, "a", 8), (12, "a", 16)]);
    query.expect(&["10 9"]).await;
    query.expect_nothing().await;
    slow.close();
    query.expect(&["20 18"]).await;
}

#[tokio::test]
async fn idle_partitions_give_way_to_the_wall_clock() {
    let ctx = session(4);
    let [busy, _silent] = feeds(&ctx, "t", MILLISECONDS);
    let sql = "SELECT s FROM tumble(t, ts, '50ms', watermark => '0s', idle_timeout => '10ms', metrics => 'sum(v) AS s')";
    let mut query = start(&ctx, sql).await;
    busy.send(&[(1, "a", 1), (60, "a", 2)]);
    query.expect(&["1", "2"]).await;
    // The clock moved at the wall clock's pace, not to its date.
    busy.send(&[(86_400_000, "a", 4)]);
    query.expect(&["4"]).await;
}

#[tokio::test]
async fn arrival_time_closes_windows_without_further_rows() {
    for sql in [
        "SELECT count(*) + 6 FROM tumble(t, 'proctime()', '20ms') WHERE window_start > '2020-01-01' GROUP BY window_start",
        "SELECT v FROM session(t, 'proctime()', '5ms')",
    ] {
        let ctx = session(4);
        let [feed] = feeds(&ctx, "t", DataType::Int64);
        let mut query = start(&ctx, sql).await;
        for _ in 0..2 {
            feed.send(&[(0, "a", 7)]);
            query.expect(&["7"]).await;
        }
    }
}

#[tokio::test]
async fn waiting_rows_are_reported_by_the_wall_clock() {
    let ctx = session(4);
    let [feed] = feeds(&ctx, "t", MILLISECONDS);
    let sql = "SELECT s, firing FROM tumble(t, ts, '1h', watermark => '0s', update_every => '10ms', metrics => 'sum(v) AS s')";
    let mut query = start(&ctx, sql).await;
    feed.send(&[(1, "a", 1), (2, "a", 2)]);
    query.expect(&["3 early"]).await;
    feed.send(&[(3_600_000, "a", 4)]);
    query.expect(&["3 on_time", "4 early"]).await;
}

#[tokio::test]
async fn late_rows_never_vanish_unasked() {
    let sums = |option: &str| {
        format!("SELECT sum(v) FROM tumble(t, ts, 10, watermark => 0{option}) GROUP BY window_end")
    };
    let rows = [(1, "a", 1), (10, "a", 2), (2, "late", 4)];
    let ctx = session(4);
    let [feed] = feeds(&ctx, "t", DataType::Int64);

    let mut failing = start(&ctx, &sums("")).await;
    let mut dropping = start(&ctx, &sums(", on_late => 'drop'")).await;
    let mut listing =
        start(&ctx, "SELECT * FROM tumble(t, ts, 10, watermark => 0, emit => 'late')").await;
    let (sender, mut destination) = tokio::sync::mpsc::channel(1);
    transom_datafusion::send_late_rows_to(&ctx, sender);
    let mut routing = start(&ctx, &sums("")).await;

    feed.send(&rows);
    assert!(failing.0.try_next().await.unwrap_err().to_string().contains("1 late row"));
    dropping.expect(&["1"]).await;
    listing.expect(&["2 late 4"]).await;
    routing.expect(&["1"]).await;
    assert_eq!(lines(&[destination.recv().await.unwrap()]), ["2 late 4"]);
}

#[tokio::test]
async fn a_stream_joins_a_table_before_or_after_its_windows() {
    for sql in [
        "SELECT name, s FROM tumble((SELECT * FROM t LEFT JOIN names USING (k)), ts, 10, by => 'name', watermark => 0, metrics => 'sum(v) AS s')",
        "SELECT name, s FROM tumble(t, ts, 10, by => 'k', watermark => 0, metrics => 'sum(v) AS s') LEFT JOIN names USING (k)",
    ] {
        let ctx = session(4);
        let [feed] = feeds(&ctx, "t", DataType::Int64);
        batches(
            &ctx,
            "CREATE TABLE names (k TEXT, name TEXT) AS VALUES ('a', 'Acme'), ('z', 'Zenith')",
        )
        .await;
        let mut query = start(&ctx, sql).await;
        feed.send(&[(1, "a", 1), (2, "b", 2), (10, "a", 4)]);
        query.expect(&["Acme 1", "NULL 2"]).await;
        feed.send(&[(20, "a", 8)]);
        query.expect(&["Acme 4"]).await;
    }
}

#[tokio::test]
async fn a_plan_that_could_never_emit_is_refused() {
    let ctx = session(4);
    let [_feed] = feeds(&ctx, "t", DataType::Int64);
    let windows = "tumble(t, ts, 10, by => 'k', watermark => 0, metrics => 'sum(v) AS s')";
    for (sql, reason) in [
        ("SELECT * FROM tumble(t, ts, 10, metrics => 'sum(v)')".to_owned(), "Add a watermark"),
        (
            "SELECT sum(v) FROM hop(t, ts, 5, 10) GROUP BY window_start".to_owned(),
            "Add a watermark",
        ),
        (format!("SELECT k, max(s) FROM {windows} GROUP BY k"), "AggregateExec waits for the end"),
        (format!("SELECT * FROM {windows} ORDER BY s"), "SortExec waits for the end"),
        (
            format!("SELECT * FROM {windows} a JOIN {windows} b USING (k)"),
            "join on window_start and window_end",
        ),
        (
            format!("SELECT * FROM {}", windows.replace("by =>", "fill => 'linear', by =>")),
            "linear",
        ),
    ] {
        let message = error(&ctx, &sql).await;
        assert!(message.contains(reason), "{sql}: {message}");
    }
}
