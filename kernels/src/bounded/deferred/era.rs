//! Rows that have waited, to be folded as they are read: a run of whole slices, or some keys of one.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow_array::ArrayRef;

use super::copies::joined;
use super::sort::in_time_order;
use crate::block::{Block, Extent};
use crate::bounded::combine::Combined;
use crate::bounded::part::Part;
use crate::bounded::reader::Reader;
use crate::grid::Grid;
use crate::keys::first_rows;
use crate::plan::Layers;
use crate::{Plan, Result};

const SAMPLES_PER_ERA: usize = 16;

#[derive(Default)]
pub(in crate::bounded) struct Eras {
    pub(in crate::bounded) all: Vec<Era>,
    pub(in crate::bounded) memory_size: usize,
}

/// The rows of ascending `blocks` that lie in `times`.
#[derive(Clone)]
pub(in crate::bounded) struct Era {
    times: RangeInclusive<i64>,
    blocks: Vec<Arc<Block>>,
}

/// The rows that an era should have. It takes a piece of each shuffled block, so many `blocks` call
/// for longer eras.
pub(super) fn usual_rows(plan: &Layers, blocks: usize) -> usize {
    let piece_rows = plan.tuning.block_rows.div_ceil(128);
    plan.tuning.partition_groups.div_ceil(2).max(piece_rows * blocks)
}

impl Eras {
    /// Runs of slices with about so many `rows` each. Each of the `blocks` ascends.
    pub(super) fn new(
        grid: &Grid,
        blocks: Vec<Block>,
        rows: usize,
        memory_size: usize,
    ) -> Result<Self> {
        let every = rows.div_ceil(SAMPLES_PER_ERA);
        let mut starts = vec![i64::MIN];
        for &time in sample(&blocks, every).iter().step_by(rows / every).skip(1) {
            starts.push(grid.slice(time)?.from);
        }
        starts.dedup();
        let ends = starts[1..].iter().map(|next| next - 1).chain([i64::MAX]);
        let empty = |(&start, end)| Era { times: start..=end, blocks: Vec::new() };
        let mut all: Vec<_> = starts.iter().zip(ends).map(empty).collect();
        let era_of = |time| starts.partition_point(|&start| start <= time) - 1;
        for block in blocks.into_iter().map(Arc::new) {
            for era in &mut all[era_of(block.extent.least)..=era_of(block.extent.greatest)] {
                era.blocks.push(Arc::clone(&block));
            }
        }
        all.retain(|era| !era.blocks.is_empty());
        Ok(Self { all, memory_size })
    }

    /// Adds an era for each share of a slice.
    pub(super) fn add_shares(&mut self, shares: Vec<Vec<Block>>) {
        let era = |blocks: Vec<_>| Era {
            times: i64::MIN..=i64::MAX,
            blocks: blocks.into_iter().map(Arc::new).collect(),
        };
        self.all.extend(shares.into_iter().filter(|share| !share.is_empty()).map(era));
    }
}

impl Era {
    pub(in crate::bounded) fn read(self, plan: Plan) -> Result<Reader> {
        let pieces = self.blocks.iter().filter_map(|block| between(block, &self.times));
        let (part, keys) = fold(&plan.0, pieces.collect())?;
        let (combined, holdings) = Combined::whole(plan, part, keys);
        Ok(Reader::new(Arc::new(combined), holdings, 0))
    }
}

/// Folds ascending blocks into a part of their own, whose keys' ids are rows of the columns.
pub(super) fn fold(plan: &Layers, mut blocks: Vec<Block>) -> Result<(Part, Vec<ArrayRef>)> {
    blocks.sort_by_key(|block| (block.extent.least, block.positions.at(0)));
    let rows = match &blocks[..] {
        [] => return Ok((Part::new(plan), Vec::new())),
        [only] => only.clone(),
        [first, others @ ..] => by_slice(plan, joined(plan, first, others)?)?,
    };
    let mut ids = first_rows(&plan.key_codecs, &rows.keys, rows.len(), plan.tuning.level)?;
    let mut part = Part::for_rows(plan, rows.len());
    for (block, ids) in cut(plan, &rows).zip(ids.chunks_mut(plan.tuning.block_rows)) {
        part.push_keyed(plan, &block, ids, rows.len())?;
    }
    Ok((part, rows.keys))
}

/// Sorts rows, unless they are all in one slice.
fn by_slice(plan: &Layers, rows: Block) -> Result<Block> {
    match plan.grid_of_windows() {
        Some(grid) if rows.extent.greatest < grid.slice(rows.extent.least)?.to => Ok(rows),
        _ => in_time_order(plan, rows),
    }
}

/// The times of the slices from that of `least` to that of `greatest`.
pub(super) fn whole_slices(grid: &Grid, least: i64, greatest: i64) -> Result<RangeInclusive<i64>> {
    Ok(grid.slice(least)?.from..=grid.slice(greatest)?.to - 1)
}

/// The time of one row in `every`, ascending.
pub(super) fn sample<'a>(blocks: impl IntoIterator<Item = &'a Block>, every: usize) -> Vec<i64> {
    let mut times = Vec::new();
    for (block, index) in blocks.into_iter().zip(0_u32..) {
        // Shuffled blocks are alike once sorted, so the same rows of each would miss most slices.
        let skipped = (u64::from(index.wrapping_mul(0x9E37_79B9)) * every as u64) >> 32;
        times.extend(block.times.iter().skip(skipped as usize).step_by(every));
    }
    times.sort_unstable();
    times
}

/// The rows of an ascending block that lie in `times`, if any.
pub(super) fn between(block: &Block, times: &RangeInclusive<i64>) -> Option<Block> {
    if block.extent.greatest < *times.start() || block.extent.least > *times.end() {
        return None;
    }
    let start = block.times.partition_point(|time| time < times.start());
    let end = block.times.partition_point(|time| time <= times.end());
    (start < end).then(|| ascending_piece(block, start..end))
}

/// A block of any length, in blocks of the usual one.
pub(super) fn cut(plan: &Layers, block: &Block) -> impl Iterator<Item = Block> {
    let (rows, step) = (block.len(), plan.tuning.block_rows);
    (0..rows).step_by(step).map(move |start| piece(block, start..rows.min(start + step)))
}

/// Some rows of a block, with their own extent if it ascends.
fn piece(block: &Block, rows: Range<usize>) -> Block {
    if block.extent.ascending { ascending_piece(block, rows) } else { block.slice(rows) }
}

/// Some rows of a block, at least one, whose times ascend.
pub(super) fn ascending_piece(block: &Block, rows: Range<usize>) -> Block {
    let (least, greatest) = (block.times[rows.start], block.times[rows.end - 1]);
    Block { extent: Extent { least, greatest, ascending: true }, ..block.slice(rows) }
}
