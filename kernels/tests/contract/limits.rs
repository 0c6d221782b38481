//! The limits that no SQL text of a sensible length reaches.

use arrow_array::{Int64Array, record_batch};
use arrow_schema::DataType;
use transom::Duration::Integer as Ticks;
use transom::limits::{AGGREGATES, ASSIGNED_ROWS, CUT_BUCKETS, WINDOWS_PER_ROW};
use transom::{Aggregator, Assigner, Error, Metric, Moment, Plan, Query, Result, Window};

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

#[test]
fn an_aggregator_outlives_a_wrong_batch_but_not_a_window_beyond_the_range_of_times() {
    let rows = |times: [i64; 3]| record_batch!(("ts", Int64, times.to_vec())).unwrap();
    let (usual, beyond) = (rows([1, 25, 26]), rows([31, 45, i64::MAX - 1]));
    for watermark in [None, Some(Ticks(0))] {
        let mut query = Query::new(Window::tumble(Ticks(10)), "ts");
        (query.metrics, query.event_time.watermark) =
            (vec![Metric::new("s", "sum", &["ts"])], watermark);
        let plan = Plan::new(&query, &usual.schema()).unwrap();
        let [mut mistaken, mut failed] = [(); 2].map(|()| Aggregator::new(&plan));

        assert!(mistaken.push(&record_batch!(("ts", Utf8, ["1"])).unwrap()).is_err());
        mistaken.push(&usual).unwrap();
        assert_eq!(mistaken.finish().unwrap()[0].num_rows(), 2);

        assert!(failed.push(&beyond).is_err());
        for error in [failed.push(&usual).unwrap_err(), failed.finish().unwrap_err()] {
            assert!(error.to_string().contains("start a new one"), "{error}");
        }
    }
}
