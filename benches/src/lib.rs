//! Generated trades and the queries that the benchmarks run on them.

pub mod passes;

use std::sync::Arc;

use arrow_array::{
    ArrayRef, DictionaryArray, Float64Array, Int32Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use fastrand::Rng;
use transom::{Duration, Metric, Query, Window};

/// The rows in a batch, as in DataFusion.
pub const BATCH_ROWS: usize = 8192;

/// More than the caches hold.
pub const ROWS: usize = 1 << 22;

/// How the column `sym` is spelt.
#[derive(Clone, Copy)]
pub enum Keys {
    /// There is no such column.
    None,
    /// As 1,000 dictionary codes.
    Dictionary,
    /// As 1,000 strings of seven bytes.
    Strings,
}

/// A duration in seconds.
pub fn seconds(count: i128) -> Duration {
    Duration::Interval { months: 0, nanos: count * 1_000_000_000 }
}

/// Open, high, low, close, volume and VWAP.
pub fn bars(window: Window) -> Query {
    Query::new(window, "ts")
        .metric(Metric::new("open", "first", &["price"]))
        .metric(Metric::new("high", "max", &["price"]))
        .metric(Metric::new("low", "min", &["price"]))
        .metric(Metric::new("close", "last", &["price"]))
        .metric(Metric::new("volume", "sum", &["volume"]))
        .metric(Metric::new("vwap", "vwap", &["price", "volume"]))
}

/// [`bars`] of one minute.
pub fn minute_bars() -> Query {
    bars(Window::tumble(seconds(60)))
}

/// Trades with these microsecond `times` and `symbols`, at random prices and volumes.
pub fn trades(times: Vec<i64>, symbols: Option<ArrayRef>) -> RecordBatch {
    let (mut rng, rows) = (Rng::with_seed(1), 0..times.len());
    let price = Float64Array::from_iter_values(rows.clone().map(|_| 90.0 + 20.0 * rng.f64()));
    let volume = Int64Array::from_iter_values(rows.map(|_| rng.i64(1..1000)));
    let columns: [(_, ArrayRef); 3] = [
        ("ts", Arc::new(TimestampMicrosecondArray::from(times))),
        ("price", Arc::new(price)),
        ("volume", Arc::new(volume)),
    ];
    let symbols = symbols.map(|symbols| ("sym", symbols));
    RecordBatch::try_from_iter(columns.into_iter().chain(symbols)).expect("columns of one length")
}

/// About 50,000 trades a minute, the rate of the headline workloads. The `disorder` share of them
/// are up to two seconds older than their neighbours.
pub fn market(rows: usize, keys: Keys, disorder: f64) -> RecordBatch {
    let mut rng = Rng::with_seed(2);
    let mut delay = || if rng.f64() < disorder { rng.i64(0..2_000_000) } else { 0 };
    let times = (0..rows as i64).map(|row| 1_704_187_800_000_000 + row * 1170 - delay()).collect();
    // Squaring gives the n-th symbol about 1 / sqrt(n) of the first one's rows.
    let codes = (0..rows).map(|_| (rng.f64().powi(2) * 1000.0) as i32);
    let name = |code: i32| format!("S{code:06}");
    let symbols: Option<ArrayRef> = match keys {
        Keys::None => None,
        Keys::Strings => Some(Arc::new(StringArray::from_iter_values(codes.map(name)))),
        Keys::Dictionary => {
            let names = Arc::new(StringArray::from_iter_values((0..1000).map(name)));
            Some(Arc::new(DictionaryArray::new(Int32Array::from_iter_values(codes), names)))
        }
    };
    trades(times, symbols)
}

/// `whole` in batches of `rows`.
pub fn cut(whole: &RecordBatch, rows: usize) -> Vec<RecordBatch> {
    let batch = |start: usize| whole.slice(start, rows.min(whole.num_rows() - start));
    (0..whole.num_rows()).step_by(rows).map(batch).collect()
}
