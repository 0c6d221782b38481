//! The size of the steps. The contract tests check the windows against the model.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};

use crate::{Aggregator, Duration, Metric, Plan, Query, Tuning, Window};

/// The steps that a hop over so many ticks takes, with a row at each.
fn steps(rows: i64, size: i64, threads: usize) -> usize {
    let times = Arc::new(Int64Array::from_iter_values(0..rows)) as ArrayRef;
    let input = RecordBatch::try_from_iter([("ts", times)]).unwrap();
    let mut query = Query::new(Window::hop(Duration::Integer(1000), Duration::Integer(size)), "ts");
    query.metrics.push(Metric::new("n", "count", &["ts"]));
    query.event_time.watermark = Some(Duration::Integer(0));
    let tuning = Tuning { block_rows: 64, output_rows: 64, ..Tuning::default() };
    let plan = Plan::tuned(&query, &input.schema(), tuning).unwrap();
    let mut aggregator = Aggregator::new(&plan).holding_up_to(usize::MAX);
    aggregator.push(&input).unwrap();
    let mut rest =
        ControlFlow::Continue(Aggregator::start_combining(vec![aggregator], threads).unwrap());
    let mut steps = 0;
    while let ControlFlow::Continue(combining) = rest {
        assert!(matches!(combining.0, crate::bounded::Rest::Punctual(_)));
        (rest, steps) = (combining.step().unwrap(), steps + 1);
    }
    let mut counts = Vec::new();
    for batch in rest.break_value().unwrap().read(0) {
        counts.extend(batch.unwrap()["n"].as_primitive::<Int64Type>().values().iter().copied());
    }
    let count = |end: i64| end.min(rows) - (end - size).max(0);
    assert_eq!(counts, (1000..rows + size).step_by(1000).map(count).collect::<Vec<_>>());
    steps
}

#[test]
fn more_rows_or_more_windows_take_more_steps() {
    for threads in [1, 2] {
        let few = steps(70_000, 2000, threads);
        assert!(steps(280_000, 2000, threads) >= few + 10);
        assert!(steps(70_000, 20_000_000, threads) >= few + 10);
    }
}
