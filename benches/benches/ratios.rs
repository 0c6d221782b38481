//! The kernels' costs that are stated as ratios. The two sides take turns, so that a machine whose
//! speed drifts treats both alike. Prints Markdown.

use std::time::Instant;

use transom_benches::passes::{aggregate, read_only, stream};
use transom_benches::{BATCH_ROWS, Keys, ROWS, cut, market, minute_bars};

const TURNS: usize = 101;

fn nanoseconds_a_row(pass: &impl Fn()) -> f64 {
    let start = Instant::now();
    pass();
    start.elapsed().as_secs_f64() * 1e9 / ROWS as f64
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn compare(name: &str, pass: impl Fn(), baseline_name: &str, baseline: impl Fn()) {
    let turns = [(); TURNS].map(|()| (nanoseconds_a_row(&pass), nanoseconds_a_row(&baseline)));
    let (own, other) = (turns.iter().map(|turn| turn.0), turns.iter().map(|turn| turn.1));
    let (own, other) = (median(own), median(other));
    let ratio = median(turns.iter().map(|turn| turn.0 / turn.1));
    println!("| {name} | {own:.2} | {baseline_name} | {other:.2} | {ratio:.2}x |");
}

fn main() {
    println!("| bars | ns a row | against | ns a row | ratio |\n|---|--:|---|--:|--:|");
    let by_key = minute_bars().by("sym");
    for (name, keys, query) in [
        ("without keys", Keys::None, &minute_bars()),
        ("of 1,000 dictionary keys", Keys::Dictionary, &by_key),
        ("of 1,000 strings", Keys::Strings, &by_key),
    ] {
        let batches = cut(&market(ROWS, keys, 0.0), BATCH_ROWS);
        compare(name, aggregate(query, &batches), "only reading the columns", read_only(&batches));
    }
    let batches = cut(&market(ROWS, Keys::Dictionary, 0.05), BATCH_ROWS);
    let (streamed, bounded) = (stream(&by_key, &batches), aggregate(&by_key, &batches));
    compare("in a `Stream`, 5% out of order", streamed, "no watermark", bounded);
}
