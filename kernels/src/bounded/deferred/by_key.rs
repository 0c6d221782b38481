//! Divides the rows of a slice that would outgrow the cache, so that no two shares have one key.

use super::era::ascending_piece;
use super::sort::gather;
use crate::Result;
use crate::block::Block;
use crate::bounded::counting_sort::counting_sort;
use crate::keys::buckets;
use crate::plan::Layers;

fn shares_of_rows(plan: &Layers, block: &Block, shares: usize) -> Result<Vec<u32>> {
    buckets(&plan.key_codecs, &block.keys, block.len(), shares, plan.tuning.level)
}

fn picked(plan: &Layers, block: &Block, rows: Vec<u32>) -> Result<Block> {
    let times = rows.iter().map(|&row| block.times[row as usize]).collect();
    gather(plan, block, rows, times)
}

/// Adds the rows of an ascending block to the `shares` of their keys, as one such block for each.
pub(super) fn deal(plan: &Layers, block: &Block, shares: &mut [Vec<Block>]) -> Result<()> {
    let (order, offsets) = counting_sort(&shares_of_rows(plan, block, shares.len())?, shares.len());
    let dealt = picked(plan, block, order)?;
    for (share, &[start, end]) in shares.iter_mut().zip(offsets.array_windows()) {
        share.extend((start < end).then(|| ascending_piece(&dealt, start..end)));
    }
    Ok(())
}

/// The rows of ascending `blocks` that have one key in about `every`.
pub(super) fn sample(plan: &Layers, blocks: &[Block], every: usize) -> Result<Vec<Block>> {
    let mut sample = Vec::new();
    for block in blocks {
        let shares = shares_of_rows(plan, block, every)?;
        let rows: Vec<_> = (0..).zip(shares).filter(|row| row.1 == 0).map(|row| row.0).collect();
        if let count @ 1.. = rows.len() {
            sample.push(ascending_piece(&picked(plan, block, rows)?, 0..count));
        }
    }
    Ok(sample)
}
