//! Streams 200 million rows whose keys never come back, and prints the state's size on the way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow_array::{Int64Array, TimestampMicrosecondArray};
use transom::{Plan, Stream, Window};
use transom_benches::{BATCH_ROWS, bars, seconds, trades};

const ROWS_PER_LINE: i64 = 20_000_000;
const ROWS_PER_KEY: i64 = 16;

fn main() -> transom::Result<()> {
    // Like criterion, take a filter: `cargo bench -- bars` is not for this.
    if std::env::args().skip(1).any(|word| !word.starts_with('-') && !"flat_state".contains(&word))
    {
        return Ok(());
    }
    let template =
        trades(vec![0; BATCH_ROWS], Some(Arc::new(Int64Array::from(vec![0; BATCH_ROWS]))));
    let query = bars(Window::tumble(seconds(60))).by("sym").watermark(seconds(5));
    let mut stream = Stream::new(&Plan::new(&query, &template.schema())?)?;
    println!("| rows | most keys | most state, bytes | ns a row |\n|--:|--:|--:|--:|");
    for line in 0..10 {
        let (mut keys, mut bytes, mut took) = (0, 0, Duration::ZERO);
        let end = (line + 1) * ROWS_PER_LINE;
        for start in (line * ROWS_PER_LINE..end).step_by(BATCH_ROWS) {
            let rows = start..end.min(start + BATCH_ROWS as i64);
            let (schema, mut columns, _) =
                template.slice(0, (rows.end - start) as usize).into_parts();
            columns[0] = Arc::new(TimestampMicrosecondArray::from_iter_values(
                rows.clone().map(|row| row * 1000),
            ));
            columns[3] = Arc::new(Int64Array::from_iter_values(rows.map(|row| row / ROWS_PER_KEY)));
            let (batch, began) =
                (arrow_array::RecordBatch::try_new(schema, columns)?, Instant::now());
            stream.push(&batch)?;
            took += began.elapsed();
            let counters = stream.counters();
            (keys, bytes) = (keys.max(counters.keys), bytes.max(counters.state_bytes));
        }
        println!(
            "| {end} | {keys} | {bytes} | {:.1} |",
            took.as_nanos() as f64 / ROWS_PER_LINE as f64
        );
    }
    Ok(())
}
