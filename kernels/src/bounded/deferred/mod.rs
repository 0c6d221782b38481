//! Rows that are folded only when their windows are read.
//!
//! Where most groups have a row or two, the rows take less memory than their states would. Folded
//! an [era](era) at a time, they need no table of all keys, and each era reuses the memory of the last.
//! In the end a slice is either folded or deferred whole, so the two never meet.

mod by_key;
mod copies;
mod era;
mod settle;
mod sort;
#[cfg(test)]
mod tests;

use std::mem::take;

use super::disorder::jumps_about;
use super::part::Part;
use crate::Result;
use crate::block::{Block, count_rows};
use crate::grid::Grid;
use crate::keys::Keys;
use crate::plan::Layers;
use copies::Copies;
pub(super) use era::Eras;
pub(super) use settle::settle;

/// About what the tables take that find a key, and a group.
const KEY_BYTES: usize = 32;
const GROUP_BYTES: usize = 16;
/// Longer rows are not deferred, which keeps an era's strings within 32-bit offsets.
const MOST_ROW_BYTES: usize = 1 << 10;

/// A thread's groups, and the rows that it has deferred. A wrong choice between them only costs time.
pub(super) struct Intake {
    pub(super) part: Part,
    copies: Copies,
    stage: Stage,
    /// What a deferred row would take once folded.
    folded_row_bytes: usize,
}

enum Stage {
    /// So many `rows` have been folded. The next look is at so many `groups`.
    Watching {
        rows: usize,
        groups: usize,
    },
    /// The next look is once so many `rows` are deferred.
    Deferring {
        rows: usize,
    },
    Folding,
}

/// The rows that are copied into one block.
fn chunk_rows(plan: &Layers) -> usize {
    4 * plan.tuning.partition_groups
}

/// The rows that are deferred before any look. Keys that take turns only seem many until they repeat.
fn first_look(plan: &Layers) -> usize {
    plan.tuning.partition_groups.div_ceil(2)
}

fn fold_ascending(plan: &Layers, part: &mut Part, rows: &Block) -> Result<()> {
    era::cut(plan, rows).try_for_each(|block| part.push(plan, &block))
}

fn folded_bytes(part: &Part) -> usize {
    let groups: usize = part.segments().map(|segment| segment.memory_size()).sum();
    groups + GROUP_BYTES * part.groups() + KEY_BYTES * part.keys.len()
}

impl Intake {
    pub(super) fn new(plan: &Layers) -> Self {
        Self {
            part: Part::new(plan),
            copies: Copies::default(),
            stage: Stage::Watching { rows: 0, groups: 0 },
            folded_row_bytes: 0,
        }
    }

    #[inline]
    pub(super) fn push(&mut self, plan: &Layers, block: &Block) -> Result<()> {
        match self.stage {
            Stage::Watching { rows, groups } if self.part.groups() >= groups => {
                self.stage = self.look_at_folded(plan, block, rows)?
            }
            Stage::Deferring { rows } if self.copies.rows >= rows => self.look_at_deferred(plan)?,
            _ => {}
        }
        match &mut self.stage {
            Stage::Deferring { .. } => return self.defer(plan, block),
            Stage::Watching { rows, .. } => *rows += block.len(),
            Stage::Folding => {}
        }
        self.part.push(plan, block)
    }

    fn defer(&mut self, plan: &Layers, block: &Block) -> Result<()> {
        // Each look seals a chunk, so the first ones are as short as the way to the next.
        let chunk_rows = self.copies.rows.max(first_look(plan)).min(chunk_rows(plan));
        match self.copies.push(plan, block, chunk_rows)? <= MOST_ROW_BYTES * block.len() {
            true => Ok(()),
            false => self.fold_deferred(plan),
        }
    }

    /// Decides on `block` and those after it, from the `rows` that were folded before.
    fn look_at_folded(&mut self, plan: &Layers, block: &Block, rows: usize) -> Result<Stage> {
        let Some(grid) = plan.grid_of_windows().filter(|_| Copies::can_hold(block)) else {
            return Ok(Stage::Folding);
        };
        let groups = 2 * self.part.groups().max(plan.tuning.partition_groups);
        let watching = Stage::Watching { rows, groups };
        let is_suited = match self.part.times {
            // Shuffled rows reach every slice at once, and a slice of very many keys may be the only
            // one. So those are deferred from the start or never.
            None => opens_many_groups(plan, grid, block)?,
            Some((least, greatest)) => {
                let slices = greatest.abs_diff(least) / grid.typical_slice() as u64;
                block.extent.least >= least.midpoint(greatest)
                    && slices >= rows.div_ceil(chunk_rows(plan)) as u64
            }
        };
        if !is_suited {
            return Ok(watching);
        }
        let mut trial = Copies::default();
        let row_bytes = trial.push(plan, block, 0)? / block.len();
        self.folded_row_bytes = match folded_bytes(&self.part).checked_div(rows) {
            Some(bytes) if 2 * bytes < 3 * row_bytes => return Ok(watching),
            Some(bytes) => bytes,
            None => folded_bytes(&era::fold(plan, trial.into_blocks(plan)?)?.0) / block.len(),
        };
        Ok(Stage::Deferring { rows: first_look(plan) })
    }

    /// Folds a sample of the slices and keys, and then all if it proves much the smaller for that.
    fn look_at_deferred(&mut self, plan: &Layers) -> Result<()> {
        let Some(grid) = plan.grid_of_windows() else { return Ok(()) };
        let Copies { rows, bytes, .. } = self.copies;
        let blocks = self.copies.blocks(plan)?;
        let times = era::sample(blocks, plan.tuning.partition_groups.div_ceil(32));
        // The later half of the rows came since the last look.
        let Some(&[from, to]) = times.array_windows().nth_back(times.len() / 4) else {
            return Ok(());
        };
        let slices = era::whole_slices(grid, from, to)?;
        let pieces: Vec<_> =
            blocks.iter().filter_map(|block| era::between(block, &slices)).collect();
        let sampled = count_rows(&pieces).max(1);
        let every = sampled.div_ceil(plan.tuning.partition_groups.div_ceil(8));
        let sample = by_key::sample(plan, &pieces, every)?;
        if count_rows(&sample) <= 2 * chunk_rows(plan) {
            self.folded_row_bytes = every * folded_bytes(&era::fold(plan, sample)?.0) / sampled;
            if 4 * self.folded_row_bytes >= 3 * bytes / rows {
                self.stage = Stage::Deferring { rows: 2 * rows };
                return Ok(());
            }
        }
        self.fold_deferred(plan)
    }

    /// Folds all that was deferred, and defers no more.
    pub(super) fn fold_deferred(&mut self, plan: &Layers) -> Result<()> {
        self.stage = Stage::Folding;
        let mut blocks = take(&mut self.copies).into_blocks(plan)?.into_iter();
        blocks.try_for_each(|block| fold_ascending(plan, &mut self.part, &block))
    }

    /// Leaves no row in a buffer.
    pub(super) fn finish(&mut self, plan: &Layers) -> Result<()> {
        self.copies.blocks(plan)?;
        self.part.finish(plan)
    }

    /// Deferred rows count as folded, since they must be if the state is split.
    pub(super) fn memory_size(&self) -> usize {
        self.part.memory_size() + self.copies.bytes.max(self.copies.rows * self.folded_row_bytes)
    }
}

/// Whether a first block's rows seem to come from more slices and keys than stay in cache.
fn opens_many_groups(plan: &Layers, grid: &Grid, block: &Block) -> Result<bool> {
    let mut keys = Keys::new(&plan.key_codecs, plan.tuning.level);
    keys.intern(&block.keys, block.len(), &mut Vec::new())?;
    // The fewer keys repeat, the more are still to come.
    let expected = keys.len() * block.len() / (block.len().saturating_sub(keys.len()) + 1);
    let (groups, width) = (plan.tuning.partition_groups as u64, grid.typical_slice() as u64);
    let slices = block.extent.greatest.abs_diff(block.extent.least) / width;
    // Shuffled rows lose the most if they must be folded after all.
    let least_keys =
        if jumps_about(block, width) { 64 * groups / slices.max(16) } else { groups / 4 };
    Ok(expected as u64 >= least_keys.max(2))
}
