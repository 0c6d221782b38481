//! Slices become windows, and windows become batches. Bounded and streaming input share all of it.

mod fill;
mod sheet;
mod walk;

use arrow_array::RecordBatch;

pub(crate) use sheet::{Firing, Panes, Sheet};
pub(crate) use walk::{Course, Horizon, Starts, Step, Walk, refuse_gap};

pub(crate) fn memory_size(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::get_array_memory_size).sum()
}
