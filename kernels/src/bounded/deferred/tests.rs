//! Which rows are deferred, and how an era joins them. The contract tests check whole queries.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array, RecordBatch};

use super::{Eras, Intake, settle};
use crate::block::for_each_block;
use crate::bounded::reader::read_later;
use crate::{Duration, Metric, Plan, Position, Query, Tuning, Window};

const ROWS: i64 = 40_000;

/// Whether most rows stay deferred to the end, in windows of 100 ticks.
fn are_deferred(time_and_key: impl FnMut(i64) -> (i64, i64)) -> bool {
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
    let (parts, eras) = settle(&plan, vec![intake], 1).unwrap();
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
fn rows_are_not_deferred_in_slices_that_are_large_or_have_groups() {
    assert!(!are_deferred(|row| (row / 100, row)));
    assert!(!are_deferred(|row| (row % (ROWS / 8), row)));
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
        for era in Eras::new(&plan.0, plan.0.grid_of_windows().unwrap(), blocks, 0).unwrap().all {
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
