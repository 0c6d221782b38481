//! The limits that no SQL text of a sensible length reaches.

use arrow_array::{Int64Array, record_batch};
use arrow_schema::DataType;
use transom::Duration::Integer as Ticks;
use transom::limits::{AGGREGATES, ASSIGNED_ROWS, CUT_BUCKETS, WINDOWS_PER_ROW};
use transom::{Assigner, Error, Metric, Moment, Plan, Query, Result, Window};

#[track_caller]
fn assert_refused<T>(outcome: Result<T>, limit: usize) {
    let error = outcome.err();
    assert!(
        matches!(&error, Some(Error::Limit(message)) if message.contains(&limit.to_string())),
        "{error:?}"
    );
}

#[test]
fn cut_points() {
    let points: Vec<_> = (0..CUT_BUCKETS as i64 + 2).map(Moment::Integer).collect();
    assert_refused(Assigner::new(&Window::cut(&points), &DataType::Int64), CUT_BUCKETS);
}

#[test]
fn rows_of_the_row_form() {
    let widest = Window::hop(Ticks(1), Ticks(WINDOWS_PER_ROW as i64));
    let times = Int64Array::from(vec![0; ASSIGNED_ROWS / WINDOWS_PER_ROW + 1]);
    assert_refused(Assigner::new(&widest, &DataType::Int64).unwrap().assign(&times), ASSIGNED_ROWS);
}

#[test]
fn aggregates() {
    let metrics = (0..=AGGREGATES).map(|n| Metric::new(&n.to_string(), "count", &[])).collect();
    let query = Query { metrics, ..Query::new(Window::tumble(Ticks(1)), "ts") };
    let schema = record_batch!(("ts", Int64, [0])).unwrap().schema();
    assert_refused(Plan::new(&query, &schema), AGGREGATES);
}
