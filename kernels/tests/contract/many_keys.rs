//! More keys, slices and groups than generated cases have, so that every table is outgrown.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use arrow_cast::cast;
use arrow_schema::DataType;
use transom::{Aggregator, Duration, Metric, Plan, Position, Query, Window};

const BATCH_ROWS: usize = 8192;
const WIDTH: i64 = 10;

/// By window and key: the number of rows, and the last one's place in the input.
type Totals = BTreeMap<(i64, i64), (i64, i64)>;

/// Times and keys. Most keys have a few digits, and some more than fit a string's view.
fn rows(count: usize, slices: i64, keys: i64) -> Vec<(i64, i64)> {
    let mut random = fastrand::Rng::with_seed(1);
    let row = |row| {
        let key = random.i64(0..keys);
        let is_long = row > count / 2 && key % 50 == 0;
        (random.i64(0..slices * WIDTH), if is_long { key << 40 } else { key })
    };
    (0..count).map(row).collect()
}

fn model(rows: &[(i64, i64)]) -> Totals {
    let mut by_time: Vec<_> = rows.iter().zip(0..).collect();
    by_time.sort_by_key(|((time, _), _)| *time);
    let mut totals = Totals::new();
    for (&(time, key), place) in by_time {
        let total = totals.entry((time / WIDTH * WIDTH, key)).or_default();
        *total = (total.0 + 1, place);
    }
    totals
}

/// Gives a second aggregator every eighth batch.
fn aggregate(rows: &[(i64, i64)], key_type: &DataType) -> Totals {
    let (times, keys): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
    let integers = |values: Vec<i64>| Arc::new(Int64Array::from(values)) as ArrayRef;
    let input = RecordBatch::try_from_iter([
        ("ts", integers(times)),
        ("key", cast(&integers(keys), key_type).unwrap()),
        ("place", integers((0..rows.len() as i64).collect())),
    ])
    .unwrap();
    let query = Query {
        by: vec!["key".to_owned()],
        metrics: vec![Metric::new("n", "count", &[]), Metric::new("z", "last", &["place"])],
        ..Query::new(Window::tumble(Duration::Integer(WIDTH)), "ts")
    };
    let plan = Plan::new(&query, &input.schema()).unwrap();
    let mut parts = vec![Aggregator::new(&plan), Aggregator::new(&plan)];
    for start in (0..rows.len()).step_by(BATCH_ROWS) {
        let batch = input.slice(start, BATCH_ROWS.min(rows.len() - start));
        let part = &mut parts[usize::from(start / BATCH_ROWS % 8 == 1)];
        part.push_at(&batch, Position::From(start as i64)).unwrap();
    }
    let (windows, mut totals) = (Aggregator::combine(parts, 2).unwrap(), Totals::new());
    for batch in (0..windows.partitions()).flat_map(|partition| windows.read(partition)) {
        let batch = batch.unwrap();
        let [start, key, count, last] = ["window_start", "key", "n", "z"].map(|name| {
            let column = cast(&batch[name], &DataType::Int64).unwrap();
            column.as_primitive::<Int64Type>().values().clone()
        });
        for row in 0..batch.num_rows() {
            assert_eq!(totals.insert((start[row], key[row]), (count[row], last[row])), None);
        }
    }
    totals
}

#[test]
fn more_keys_than_can_be_guessed() {
    let mut rows = rows(560_000, 7, 600_000);
    assert!(aggregate(&rows, &DataType::Utf8View) == model(&rows));
    rows.sort_by_key(|row| row.0);
    assert!(aggregate(&rows, &DataType::Int64) == model(&rows));
}

#[test]
fn shuffled_rows_in_small_long_and_sparse_tables() {
    for (slices, keys) in [(3, 2000), (30_000, 1), (60_000, 3), (400, 150), (5000, 5000)] {
        let rows = rows(100_000, slices, keys);
        assert!(aggregate(&rows, &DataType::Int64) == model(&rows), "{slices} by {keys}");
    }
}

#[test]
fn deferred_rows_in_order_and_out_of_it() {
    let mut rows = rows(300_000, 200, 600_000);
    assert!(aggregate(&rows, &DataType::Utf8) == model(&rows));
    rows.sort_by_key(|row| row.0);
    rows.chunks_mut(30_000).for_each(|rows| rows.swap(0, rows.len() - 1));
    assert!(aggregate(&rows, &DataType::Utf8View) == model(&rows));
}
