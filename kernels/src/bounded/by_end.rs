//! Windows in the order in which they close.

use arrow_array::RecordBatch;
use arrow_select::interleave::interleave_record_batch;

use crate::plan::Layers;
use crate::{Plan, Result, output};

/// Each batch is gathered as it is read, so the windows are not held twice.
pub(super) struct ByEnd {
    sources: Vec<RecordBatch>,
    /// Each window's end, source and row.
    order: Vec<(i64, u32, u32)>,
    batch_rows: usize,
}

impl ByEnd {
    pub(super) fn new(plan: &Layers, sources: Vec<RecordBatch>) -> Result<Self> {
        let mut order = Vec::with_capacity(sources.iter().map(RecordBatch::num_rows).sum());
        for (source, index) in sources.iter().zip(0_u32..) {
            let (ends, _) = plan.bounds_axis.ticks(&source[Plan::WINDOW_END])?;
            order.extend(ends.iter().zip(0_u32..).map(|(&end, row)| (end, index, row)));
        }
        order.sort_by_key(|window| window.0);
        // Gathering a batch looks at every source, so many sources call for larger batches.
        Ok(Self { batch_rows: plan.tuning.output_rows.max(8 * sources.len()), sources, order })
    }

    pub(super) fn batches(&self) -> usize {
        self.order.len().div_ceil(self.batch_rows)
    }

    pub(super) fn batch(&self, index: usize) -> Result<RecordBatch> {
        let windows = self.order[index * self.batch_rows..].iter().take(self.batch_rows);
        let places: Vec<_> =
            windows.map(|&(_, source, row)| (source as usize, row as usize)).collect();
        Ok(interleave_record_batch(&self.sources.iter().collect::<Vec<_>>(), &places)?)
    }

    pub(super) fn memory_size(&self) -> usize {
        output::memory_size(&self.sources) + size_of_val(&self.order[..])
    }
}
