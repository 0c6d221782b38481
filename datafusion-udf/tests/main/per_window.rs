//! Joins, rankings and aggregates over the windows of unbounded input.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::prelude::col;

use crate::feed::Feed;
use crate::live::{feeds, start};
use crate::nexmark;
use crate::support::{batches, rows, session};

#[tokio::test]
async fn two_streams_join_on_their_bounds() {
    for (join, expected) in [
        ("JOIN", &["1 10"][..]),
        ("LEFT JOIN", &["1 10", "2 NULL", "4 NULL"]),
        ("FULL JOIN", &["1 10", "2 NULL", "NULL 20", "4 NULL"]),
    ] {
        let ctx = session(4);
        let ([left], [right]) =
            (feeds(&ctx, "l", DataType::Int64), feeds(&ctx, "r", DataType::Int64));
        let sql = format!(
            "SELECT l.v, r.v FROM tumble(l, ts, 10, watermark => 0) l {join} tumble(r, ts, 10, watermark => 0) r
             ON l.window_start = r.window_start AND l.k = r.k"
        );
        let mut query = start(&ctx, &sql).await;
        left.send(&[(1, "a", 1), (2, "b", 2), (15, "a", 4), (25, "a", 8)]);
        right.send(&[(3, "a", 10), (4, "c", 20)]);
        query.expect_nothing().await;
        // The right side has no window from 10 to 20, and only its watermark says so.
        right.send(&[(21, "a", 40)]);
        query.expect(expected).await;
        query.expect_nothing().await;
        left.close();
        right.close();
        query.expect(&["8 40"]).await;
        query.expect_end().await;
    }
}

#[tokio::test]
async fn each_window_has_its_own_top_rows() {
    let ctx = session(4);
    let (table, [feed]) = Feed::table(DataType::Int64);
    ctx.register_table("t", Arc::new(table.with_sort_order(vec![col("ts").sort(true, false)])))
        .unwrap();
    batches(
        &ctx,
        "CREATE TABLE weights (k TEXT, weight BIGINT) AS VALUES ('a', 1), ('b', 1), ('c', 10)",
    )
    .await;
    let sql = "SELECT window_end, k, place FROM (
                 SELECT *, row_number() OVER (PARTITION BY window_start, window_end ORDER BY v * weight DESC) AS place
                 FROM hop(t, ts, 10, 20) JOIN weights USING (k))
               WHERE place <= 2";
    let mut query = start(&ctx, sql).await;
    feed.send(&[(1, "a", 5), (2, "b", 7), (3, "c", 1)]);
    query.expect_nothing().await;
    feed.send(&[(10, "a", 8)]);
    query.expect(&["10 c 1", "10 b 2"]).await;
    feed.send(&[(40, "b", 1)]);
    query.expect(&["20 c 1", "20 a 2", "30 a 1"]).await;
}

#[tokio::test]
async fn closed_windows_are_forgotten() {
    let ctx = session(4);
    let [feed] = feeds(&ctx, "t", DataType::Int64);
    let windows = "tumble(t, ts, 1, watermark => 0)";
    let mut query =
        start(&ctx, &format!("SELECT a.v FROM {windows} a JOIN {windows} b USING (window_end, k)"))
            .await;
    let mut reserved = Vec::new();
    feed.send(&[(0, "first", 1)]);
    for time in 1..=600 {
        feed.send(&[(time, &format!("key {time}"), 1)]);
        query.expect(&["1"]).await;
        reserved.push(ctx.runtime_env().memory_pool.reserved());
    }
    let (early, late) = reserved.split_at(300);
    assert!(late.iter().max() <= early.iter().max(), "{reserved:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn nexmark_gives_its_bounded_results() {
    let (live, bounded) = (nexmark::session(400_000, true), nexmark::session(400_000, false));
    batches(&bounded, "SET transom.fuse = false").await;
    for (name, sql) in nexmark::EVENT_TIME_QUERIES {
        let expected = rows(&bounded, &sql.replace(", watermark => '1s'", "")).await;
        assert!(expected.len() > 3, "{name}");
        assert_eq!(rows(&live, sql).await, expected, "{name}");
    }
    let counts =
        rows(&live, &format!("SELECT bids FROM ({})", nexmark::ARRIVAL_TIME_QUERY.1)).await;
    assert_eq!(
        counts.iter().map(|bids| bids.parse::<u64>().unwrap()).sum::<u64>(),
        400_000 / 50 * 46
    );
}
