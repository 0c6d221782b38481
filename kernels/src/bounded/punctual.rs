//! Input in which no row is behind the watermark. Its windows are those that it would have without
//! one, so it needs no replay.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_select::interleave::interleave_record_batch;

use super::combine::Combined;
use super::parallel;
use super::part::Part;
use super::reader::Reader;
use crate::block::Block;
use crate::plan::{Geometry, Layers};
use crate::{Emit, Plan, Result};

/// How far a row may be behind the latest of all and still reach each of its windows. `None` if the
/// clocks also decide other things, such as which windows are emitted, or in what order.
pub(super) fn allowance(plan: &Layers) -> Option<i64> {
    let (rules, options) = (&plan.rules, &plan.query.event_time);
    let follows_from_times = match &plan.geometry {
        Geometry::Grid { grid, endless } => !endless && !grid.needs_origin(),
        Geometry::Session(_) => true,
        Geometry::Count(_) => false,
    };
    // Output is cut by the rows that its lists hold, which sorting would undo.
    let has_lists = plan.metrics.tasks.iter().any(|task| task.prototype.lists_rows());
    let is_plain = !has_lists
        && rules.emit == Emit::Final
        && options.flush
        && plan.gaps.is_none()
        && rules.max_ahead.is_none()
        && !rules.needs_own_time();
    let delay = rules.watermark?;
    (follows_from_times && is_plain).then(|| delay.saturating_add(rules.lateness))
}

/// Whether no row of `blocks`, which are in input order, is more than `allowance` behind.
pub(super) fn are_punctual(blocks: &[Block], allowance: i64) -> bool {
    let mut latest = i64::MIN;
    let mut is_punctual = |time: &i64| {
        latest = latest.max(*time);
        latest.abs_diff(*time) <= allowance as u64
    };
    blocks.iter().all(|block| match block.extent.ascending {
        true => [block.extent.least, block.extent.greatest].iter().all(&mut is_punctual),
        false => block.times.iter().all(&mut is_punctual),
    })
}

/// The windows of punctual rows, in the order in which they close.
pub(super) fn windows(plan: &Plan, blocks: Vec<Block>, threads: usize) -> Result<Vec<RecordBatch>> {
    let threads = parallel::threads_for(blocks.iter().map(Block::len).sum(), threads);
    let parts = fold(&plan.0, blocks, threads)?;
    let (combined, holdings) = Combined::new(plan.clone(), parts, Vec::new(), threads)?;
    let partitions = (0..combined.partitions).map(|index| (index, holdings.of_partition(index)));
    let (partitions, combined) = (partitions.collect(), Arc::new(combined));
    drop(holdings);
    let batches = parallel::map(partitions, threads, |(index, holdings)| {
        let mut reader = Reader::new(Arc::clone(&combined), holdings, index);
        std::iter::from_fn(|| reader.next_batch().transpose()).collect::<Result<Vec<_>>>()
    })?;
    by_end(&plan.0, &batches.iter().flatten().collect::<Vec<_>>(), threads)
}

fn by_end(plan: &Layers, batches: &[&RecordBatch], threads: usize) -> Result<Vec<RecordBatch>> {
    let mut order = Vec::with_capacity(batches.iter().map(|batch| batch.num_rows()).sum());
    for (batch, index) in batches.iter().zip(0_u32..) {
        let (ends, _) = plan.bounds_axis.ticks(&batch[Plan::WINDOW_END])?;
        order.extend(ends.iter().zip(0_u32..).map(|(&end, row)| (end, index, row)));
    }
    order.sort_by_key(|window| window.0);
    // Gathering a batch looks at every source, so many sources call for larger batches.
    let rows = plan.tuning.output_rows.max(8 * batches.len());
    parallel::map(order.chunks(rows).collect(), threads, |windows| {
        let places = windows.iter().map(|&(_, batch, row)| (batch as usize, row as usize));
        Ok(interleave_record_batch(batches, &places.collect::<Vec<_>>())?)
    })
}

/// Gives each thread a run of the blocks to fold.
fn fold(plan: &Layers, mut blocks: Vec<Block>, threads: usize) -> Result<Vec<Part>> {
    let share = |left| blocks.split_off(blocks.len() - blocks.len() / left);
    parallel::map((1..=threads).rev().map(share).collect(), threads, |share: Vec<Block>| {
        let mut part = Part::new(plan);
        share.into_iter().try_for_each(|block| part.push(plan, &block))?;
        Ok(part)
    })
}
