//! Which rows are deferred. The contract tests check their windows.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};

use super::{Intake, settle};
use crate::block::for_each_block;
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
