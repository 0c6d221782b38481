//! A user's function of a window's rows.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, new_empty_array, new_null_array};
use arrow_schema::DataType;

use super::collect::{Collect, Log};
use super::{Aggregate, Rows, sliding};
use crate::Result;
use crate::error::invalid;

pub(super) type Function = dyn Fn(&RecordBatch) -> Result<ArrayRef> + Send + Sync;

/// Keeps rows as `collect` does. Overlapping windows are slices of one batch, not copies.
pub(super) struct WholeWindow {
    pub(super) rows: Collect,
    pub(super) data_type: DataType,
    pub(super) function: Arc<Function>,
}

impl WholeWindow {
    fn call(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        if rows.num_rows() == 0 {
            return Ok(new_null_array(&self.data_type, 1));
        }
        let value = (self.function)(rows)?;
        if value.len() != 1 || value.data_type() != &self.data_type {
            return Err(invalid!(
                "a custom function must return one value of its declared type {}, but gave {} of {}",
                self.data_type,
                value.len(),
                value.data_type()
            ));
        }
        Ok(value)
    }
}

impl Aggregate for WholeWindow {
    type State = Log;
    const SKIPS_NULLS: bool = false;
    const EMPTY_IS_NULL: bool = false;

    fn data_types(&self) -> Vec<DataType> {
        vec![self.data_type.clone()]
    }

    fn empty(&self) -> Log {
        self.rows.empty()
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [Log]) -> Result<()> {
        self.rows.update(rows, states)
    }

    fn merge(&self, into: &mut Log, from: &Log) {
        self.rows.merge(into, from);
    }

    fn finish(&self, states: Vec<Log>) -> Result<Vec<ArrayRef>> {
        let windows = sliding::one_pane_each(states.len());
        self.finish_windows(states, &windows)
    }

    fn finish_windows(&self, panes: Vec<Log>, windows: &[Range<usize>]) -> Result<Vec<ArrayRef>> {
        let (rows, offsets) = self.rows.unpack(&panes)?;
        let rows = RecordBatch::from(rows);
        let mut values = vec![new_empty_array(&self.data_type)];
        for window in windows {
            let (start, end) = (offsets[window.start], offsets[window.end]);
            values.push(self.call(&rows.slice(start, end - start))?);
        }
        Ok(vec![arrow_select::concat::concat(
            &values.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
        )?])
    }

    fn heap_size(&self, state: &Log) -> usize {
        self.rows.heap_size(state)
    }
}
