//! The kernels' plan for one operator, and how its output becomes the operator's.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use transom::Plan;
use transom::sql::Route;

use super::conform;
use crate::logical::Spec;

#[derive(Debug)]
pub(crate) struct Kernel {
    pub spec: Arc<Spec>,
    pub plan: Plan,
    pub schema: SchemaRef,
}

impl Kernel {
    pub fn try_new(spec: Arc<Spec>, input: &SchemaRef, schema: SchemaRef) -> Result<Self> {
        Ok(Self { plan: spec.plan(input)?, spec, schema })
    }

    /// The operator's rows for some of the kernels' windows.
    pub fn rows(&self, windows: &RecordBatch) -> Result<RecordBatch> {
        if self.spec.route == Route::Aggregate {
            return conform(windows.columns(), windows.num_rows(), &self.schema);
        }
        // The only metric lists each window's rows. It follows the bounds and the keys.
        let lists = windows.column(2 + self.spec.query.by.len()).as_list::<i32>();
        let lengths = lists.offsets().lengths().zip(0..);
        let repeated = UInt32Array::from_iter_values(
            lengths.flat_map(|(rows, window)| std::iter::repeat_n(window, rows)),
        );
        let rows = lists.values().as_struct().slice(lists.offsets()[0] as usize, repeated.len());

        let mut columns = rows.columns()[..self.spec.carried.len()].to_vec();
        columns.extend(take_arrays(&windows.columns()[..2], &repeated, None)?);
        conform(&columns, repeated.len(), &self.schema)
    }
}
