//! `count`.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;

use super::{Aggregate, Family, Rows, erase};
use crate::Result;

pub(super) const FAMILY: Family = Family::new("count", |_| Ok(erase(Count)));

struct Count;

impl Aggregate for Count {
    type State = i64;
    const EMPTY_IS_NULL: bool = false;

    fn data_types(&self) -> Vec<DataType> {
        vec![DataType::Int64]
    }

    fn empty(&self) -> i64 {
        0
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [i64]) -> Result<()> {
        // It would take 2^63 rows to wrap, or a forged snapshot, which must not panic.
        let add = |count: &mut i64, rows: usize| *count = count.wrapping_add(rows as i64);
        rows.reduce(states, |count, _| add(count, 1), |count, run| add(count, run.len()));
        Ok(())
    }

    fn merge(&self, into: &mut i64, from: &i64) {
        *into = into.saturating_add(*from);
    }

    fn finish(&self, states: Vec<i64>) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(Int64Array::from(states))])
    }
}
