//! Brings shuffled rows roughly into time order, half a million at a time.
//!
//! Row by row, shuffled input misses the cache once for the group and once for each aggregate.
//! Copying the rows twice costs a third of that.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, UInt32Type};
use arrow_array::{ArrayRef, Int64Array, RecordBatch, UInt32Array};
use arrow_schema::{DataType, Field, Schema};
use arrow_select::coalesce::BatchCoalescer;
use arrow_select::take::take_record_batch;

use super::combine::counting_sort;
use crate::Result;
use crate::block::{Block, Extent};
use crate::plan::Layers;

/// Few enough that the counting sort's write positions stay in cache.
const BUCKETS: u64 = 512;

/// A block without key columns, and its rows' key ids.
type Keyed = (Block, Vec<u32>);

/// Rows that wait: their keys' ids, times, values and, if the plan uses them, positions.
pub(super) struct Regrouper(BatchCoalescer);

impl Regrouper {
    /// `None` unless all values have a fixed width. Only those are sure to be copied at once.
    pub(super) fn new(plan: &Layers) -> Option<Self> {
        let values = (0..plan.input.values.len()).map(|place| plan.input.value_type(place).clone());
        let types = [DataType::UInt32, DataType::Int64]
            .into_iter()
            .chain(values)
            .chain(plan.uses_order.then_some(DataType::Int64));
        let fields: Option<Vec<_>> =
            types.map(|of| of.is_primitive().then(|| Field::new("", of, true))).collect();
        Some(Self(BatchCoalescer::new(
            Arc::new(Schema::new(fields?)),
            16 * plan.tuning.partition_groups,
        )))
    }

    pub(super) fn push(&mut self, block: &Block, ids: &[u32]) -> Result<()> {
        let numbers =
            |numbers: &_| Arc::new(Int64Array::new(Clone::clone(numbers), None)) as ArrayRef;
        let mut columns = vec![Arc::new(UInt32Array::from(ids.to_vec())), numbers(&block.times)];
        columns.extend(
            block
                .values
                .iter()
                .cloned()
                .chain((!block.positions.is_empty()).then(|| numbers(&block.positions))),
        );
        Ok(self.0.push_batch(RecordBatch::try_new(self.0.schema(), columns)?)?)
    }

    /// Stops waiting for more rows.
    pub(super) fn finish(&mut self) -> Result<()> {
        Ok(self.0.finish_buffered_batch()?)
    }

    /// The blocks of the rows that have waited long enough.
    pub(super) fn next(&mut self, plan: &Layers) -> Result<Option<Vec<Keyed>>> {
        let Some(rows) = self.0.next_completed_batch() else { return Ok(None) };
        let numbers = |batch: &RecordBatch, column: usize| {
            batch.column(column).as_primitive::<Int64Type>().values().clone()
        };
        let (times, level) = (numbers(&rows, 1), plan.tuning.level);
        let Extent { least, greatest, .. } = Extent::of(&times, level);
        let shift = (greatest.abs_diff(least) / BUCKETS).checked_ilog2().map_or(0, |bits| bits + 1);
        let buckets: Vec<u32> =
            times.iter().map(|time| (time.abs_diff(least) >> shift) as u32).collect();
        let rows = take_record_batch(
            &rows,
            &UInt32Array::from(counting_sort(&buckets, BUCKETS as usize).0),
        )?;
        let block = |start: usize| {
            let rows = rows.slice(start, plan.tuning.block_rows.min(rows.num_rows() - start));
            let (times, values) = (numbers(&rows, 1), 2..2 + plan.input.values.len());
            let positions =
                if plan.uses_order { numbers(&rows, values.end) } else { Vec::new().into() };
            let (extent, values) = (Extent::of(&times, level), rows.columns()[values].to_vec());
            let block = Block {
                times,
                positions,
                keys: Vec::new(),
                values,
                extent,
                positions_ascend: false,
            };
            (block, rows.column(0).as_primitive::<UInt32Type>().values().to_vec())
        };
        Ok(Some((0..rows.num_rows()).step_by(plan.tuning.block_rows).map(block).collect()))
    }

    pub(super) fn memory_size(&self) -> usize {
        let row: usize = self
            .0
            .schema()
            .fields()
            .iter()
            .filter_map(|field| field.data_type().primitive_width())
            .sum();
        self.0.get_buffered_rows() * row
    }
}
