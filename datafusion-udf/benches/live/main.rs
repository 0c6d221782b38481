//! Windows on unbounded input: Nexmark's throughput and memory, and the delay on a slow feed.
//!
//! The first argument, if it is a number, is how many million events Nexmark gets.

mod feed;
mod nexmark;

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::prelude::SessionContext;
use feed::Feed;
use futures::TryStreamExt;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const WINDOWS: i64 = 1000;

#[tokio::main]
async fn main() -> Result<()> {
    let millions = std::env::args().nth(1).and_then(|number| number.parse().ok()).unwrap_or(20_u64);
    let events = millions * 1_000_000;
    println!(
        "| Nexmark, {millions}M events | M events/s | rows out | resident MB for a fifth | for all |"
    );
    println!("|---|---|---|---|---|");
    for (name, sql) in nexmark::EVENT_TIME_QUERIES.into_iter().chain([nexmark::ARRIVAL_TIME_QUERY])
    {
        let (_, early) = drain(sql, events / 5).await?;
        let start = Instant::now();
        let (rows, late) = drain(sql, events).await?;
        let speed = events as f64 / start.elapsed().as_secs_f64() / 1e6;
        println!("| {name} | {speed:.1} | {rows} | {early} | {late} |");
    }

    println!("\n| from the closing row to its window | median, ms | p99, ms |\n|---|---|---|");
    let sums = "SELECT window_end, k, sum(v) AS s FROM tumble(t, ts, 1, filter => 'v > 0', watermark => 0) GROUP BY window_end, k";
    let queries = [
        ("GROUP BY", sums.to_owned()),
        (
            "joined to a table",
            format!("SELECT * FROM ({sums}) JOIN (VALUES ('a', 1)) AS names(k, id) USING (k)"),
        ),
        (
            "top 1",
            format!(
                "SELECT * FROM (SELECT *, rank() OVER (PARTITION BY window_end ORDER BY s) AS r FROM ({sums})) WHERE r = 1"
            ),
        ),
    ];
    for (name, sql) in queries {
        let delays = delays(&sql).await?;
        let quantile =
            |q: f64| delays[((delays.len() - 1) as f64 * q) as usize].as_secs_f64() * 1e3;
        println!("| {name} | {:.2} | {:.2} |", quantile(0.5), quantile(0.99));
    }
    Ok(())
}

/// The rows of the result, and the most megabytes that the process held.
async fn drain(sql: &str, events: u64) -> Result<(usize, String)> {
    let mut result = nexmark::session(events, true).sql(sql).await?.execute_stream().await?;
    let (mut rows, mut peak) = (0, None);
    while let Some(batch) = result.try_next().await? {
        rows += batch.num_rows();
        peak = peak.max(resident_kilobytes());
    }
    Ok((rows, peak.map_or("unknown".to_owned(), |peak| (peak / 1024).to_string())))
}

/// Only on Linux.
fn resident_kilobytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB")?.parse().ok())
}

/// Sends a row every 2 ms from another thread, under default settings. Each row closes a window.
async fn delays(sql: &str) -> Result<Vec<Duration>> {
    let ctx = SessionContext::new();
    transom_datafusion::register(&ctx)?;
    let (table, [feed]) = Feed::table(DataType::Int64);
    ctx.register_table("t", Arc::new(table))?;
    let result = ctx.sql(sql).await?.execute_stream().await?;

    let sender = std::thread::spawn(move || {
        // The query starts its scan when it is first polled.
        std::thread::sleep(Duration::from_millis(100));
        let send = |time| {
            std::thread::sleep(Duration::from_millis(2));
            let now = Instant::now();
            feed.send(&[(time, "a", 1)]);
            now
        };
        let sent: Vec<_> = (0..=WINDOWS).map(send).collect();
        feed.close();
        sent
    });
    let received: Vec<_> =
        result.map_ok(|batch| vec![Instant::now(); batch.num_rows()]).try_concat().await?;
    let sent = sender.join().expect("the sender panicked");
    assert_eq!(received.len(), sent.len(), "one window for each row");
    let mut delays: Vec<_> =
        received.iter().zip(&sent[1..]).map(|(received, sent)| *received - *sent).collect();
    delays.sort();
    Ok(delays)
}
