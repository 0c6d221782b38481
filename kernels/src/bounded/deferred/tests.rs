//! Which rows are deferred, and how an era joins them. The contract tests check whole queries.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch};
use arrow_cast::cast;
use arrow_schema::DataType;

use super::{Eras, Intake, settle};
use crate::block::for_each_block;
use crate::bounded::part::Part;
use crate::bounded::reader::read_later;
use crate::{Aggregator, Duration, Metric, Plan, Position, Query, Tuning, Window};

const ROWS: i64 = 40_000;

/// What becomes of rows in windows of 100 ticks.
fn settled(time_and_key: impl FnMut(i64) -> (i64, i64)) -> (Vec<Part>, Eras) {
    let (times, keys): (Vec<_>, Vec<_>) = (0..ROWS).map(time_and_key).unzip();
    let column = |values| Arc::new(Int64Array::from(values)) as ArrayRef;
    let input = RecordBatch::try_from_iter([("ts", column(times)), ("key", column(keys))]).unwrap();
    let query = Query {
        by: vec!["key".to_owned()],
        metrics: ["first", "last"].map(|name| Metric::new(name, name, &["key"])).to_vec(),
        ..Query::new(Window::tumble(Duration::Integer(100)), "ts")
    };
    let tuning = Tuning { partition_groups: 256, block_rows: 128, ..Tuning::default() };
    let plan = Plan::tuned(&query, &input.schema(), tuning).unwrap().0;
    let mut intake = Intake::new(&plan);
    for_each_block(&plan, &input, Position::From(0), |block| intake.push(&plan, &block)).unwrap();
    settle(&plan, vec![intake], 1).unwrap()
}

/// Whether most rows stay deferred to the end.
fn are_deferred(time_and_key: impl FnMut(i64) -> (i64, i64)) -> bool {
    let (parts, eras) = settled(time_and_key);
    eras.all.len() > 100 && parts[0].groups() < ROWS as usize / 10
}

#[test]
fn rows_are_deferred_while_each_has_a_group_of_its_own() {
    assert!(are_deferred(|row| (row, row % 100)));
    assert!(!are_deferred(|row| (row, row % 10)));
    assert!(!are_deferred(|row| (row, if row < ROWS / 8 { row } else { 0 })));
    assert!(are_deferred(|row| (row, if row < ROWS / 20 { 0 } else { row })));
}

#[test]
fn shuffled_rows_are_deferred_unless_their_groups_prove_few() {
    let mut random = fastrand::Rng::with_seed(1);
    assert!(are_deferred(|_| (random.i64(0..ROWS), random.i64(0..ROWS))));
    assert!(!are_deferred(|_| (random.i64(0..ROWS), random.i64(0..3))));
    assert!(!are_deferred(|row| (random.i64(0..ROWS), if row < 128 { row } else { 0 })));
}

#[test]
fn large_slices_are_deferred_if_their_keys_are_many_from_the_start() {
    assert!(are_deferred(|row| (row / 100, row)));
    assert!(are_deferred(|row| (0, row)));
    assert!(!are_deferred(|row| (0, row % 1000)));
    assert!(!are_deferred(|row| (0, if row < 128 { 0 } else { row })));
}

#[test]
fn rows_are_not_deferred_in_slices_that_have_groups() {
    assert!(!are_deferred(|row| (row % (ROWS / 8), if row < 128 { 0 } else { row })));
}

#[test]
fn a_key_with_too_many_rows_for_an_era_is_folded_with_few_others() {
    let (parts, eras) = settled(|row| (0, if row > 128 && row % 4 == 0 { 0 } else { row }));
    let folded: usize = parts.iter().map(Part::groups).sum();
    assert!(eras.all.len() > 100 && (1..500).contains(&folded), "{folded}");
}

/// Each run of the input ascends, but starts again at the first time.
#[test]
fn an_era_of_overlapping_runs_finds_the_last_row_in_one_slice_or_several() {
    let mut random = fastrand::Rng::with_seed(1);
    for span in [100, 300].repeat(20) {
        let mut times: Vec<_> = (0..60).map(|_| random.i64(0..span)).collect();
        times.chunks_mut(20).for_each(<[_]>::sort_unstable);
        let keys: Vec<_> = (0..60).map(|_| random.i64(0..20)).collect();
        let mut by_time: Vec<_> = (0..60).collect();
        by_time.sort_by_key(|&row| times[row]);
        let expected: BTreeMap<_, _> =
            by_time.iter().map(|&row| ((times[row] / 100 * 100, keys[row]), row as i64)).collect();

        let column = |values| Arc::new(Int64Array::from(values)) as ArrayRef;
        let columns = [("ts", times), ("key", keys), ("row", (0..60).collect())];
        let input = RecordBatch::try_from_iter(columns.map(|(name, all)| (name, column(all))));
        let input = input.unwrap();
        let mut query = Query::new(Window::tumble(Duration::Integer(100)), "ts");
        query.by.push("key".to_owned());
        query.metrics.push(Metric::new("last", "last", &["row"]));
        let (plan, mut blocks) = (Plan::new(&query, &input.schema()).unwrap(), Vec::new());
        for start in [0, 20, 40] {
            let keep = |block| {
                blocks.push(block);
                Ok(())
            };
            let position = Position::From(start as i64);
            for_each_block(&plan.0, &input.slice(start, 20), position, keep).unwrap();
        }
        let mut found = BTreeMap::new();
        for era in Eras::new(plan.0.grid_of_windows().unwrap(), blocks, 100, 0).unwrap().all {
            let plan = plan.clone();
            for batch in read_later(|| era.read(plan)).map(Result::unwrap) {
                let [starts, keys, rows] = ["window_start", "key", "last"]
                    .map(|name| batch[name].as_primitive::<Int64Type>().values().to_vec());
                for (window, row) in starts.into_iter().zip(keys).zip(rows) {
                    assert_eq!(found.insert(window, row), None);
                }
            }
        }
        assert_eq!(found, expected);
    }
}

/// Three threads take turns. In some cases one has few keys, and folds its rows of the first slices.
#[test]
fn slices_that_are_divided_by_key_give_each_window_once_and_whole() {
    use DataType::{Decimal128, Int64, Utf8, Utf8View};
    let mut random = fastrand::Rng::with_seed(1);
    for case in 0..24 {
        let key_type = [Int64, Decimal128(30, 0), Utf8, Utf8View][case % 4].clone();
        let (has_hot_key, has_folder) = (case / 4 % 3 == 1, case / 4 % 3 == 2);
        let is_ordered = case < 12;
        let row = |row: i64| {
            let key = match random.i64(0..4000) {
                _ if has_folder && row < 64 => Some(0),
                key if has_hot_key && row > 192 && key < 1500 => None,
                key => (key > 20).then_some(if key % 3 == 0 { key << 40 } else { key }),
            };
            let time = if is_ordered || row < 192 { row / 14 } else { random.i64(0..210) };
            (time, key, key.and(Some(random.i64(0..3))).filter(|&venue| venue > 0))
        };
        let rows: Vec<_> = (0..3000).map(row).collect();
        let mut by_time: Vec<_> = rows.iter().zip(0..).collect();
        by_time.sort_by_key(|((time, ..), _)| *time);
        let mut expected = BTreeMap::new();
        for (&(time, key, venue), row) in by_time {
            let window = expected.entry([Some(time / 100 * 100), key, venue]);
            let [count, _, last] = window.or_insert([0, row, row]);
            (*count, *last) = (*count + 1, row);
        }

        let columns: [(_, Int64Array); _] = [
            ("ts", rows.iter().map(|row| row.0).collect()),
            ("key", rows.iter().map(|row| row.1).collect()),
            ("venue", rows.iter().map(|row| row.2).collect()),
            ("row", (0..rows.len() as i64).collect()),
        ];
        let typed = |(name, column)| {
            (name, cast(&column, if name == "key" { &key_type } else { &Int64 }).unwrap())
        };
        let input = RecordBatch::try_from_iter(columns.map(typed)).unwrap();
        let query = Query {
            by: vec!["key".to_owned(), "venue".to_owned()],
            metrics: ["count", "first", "last"]
                .map(|name| Metric::new(name, name, &["row"]))
                .to_vec(),
            ..Query::new(Window::tumble(Duration::Integer(100)), "ts")
        };
        let tuning = Tuning { partition_groups: 32, block_rows: 64, ..Tuning::default() };
        let plan = Plan::tuned(&query, &input.schema(), tuning).unwrap();
        let mut threads = [(); 3].map(|()| Aggregator::new(&plan));
        for start in (0..rows.len()).step_by(64) {
            let thread =
                if has_folder && start > 640 { 1 + start / 64 % 2 } else { start / 64 % 3 };
            let batch = input.slice(start, 64.min(rows.len() - start));
            threads[thread].push_at(&batch, Position::From(start as i64)).unwrap();
        }
        let (windows, mut found) =
            (Aggregator::combine(threads.into(), 3).unwrap(), BTreeMap::new());
        for batch in (0..windows.partitions()).flat_map(|partition| windows.read(partition)) {
            let batch = batch.unwrap();
            let column =
                |name| cast(&batch[name], &Int64).unwrap().as_primitive::<Int64Type>().clone();
            let labels = ["window_start", "key", "venue"].map(column);
            let metrics = ["count", "first", "last"].map(column);
            for row in 0..batch.num_rows() {
                let label = labels.each_ref().map(|all| all.is_valid(row).then(|| all.value(row)));
                assert_eq!(found.insert(label, metrics.each_ref().map(|all| all.value(row))), None);
            }
        }
        assert!(found == expected, "case {case}");
    }
}
