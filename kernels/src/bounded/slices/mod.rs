//! Finds each row's group on a grid.
//!
//! There are three ways, each cheaper than the next: the row is in the newest slice of all; it is
//! in its key's most recent slice, or a newer one; it needs the hash table. Each keeps its own
//! groups, so a key and slice has at most three.

mod shuffled;

use std::ops::Range;

use super::disorder::Disorder;
use super::frontier::Frontier;
use super::revisited::Revisited;
use super::segment::Labels;
use crate::Result;
use crate::aggregate::Run;
use crate::block::Block;
use crate::fetch::Fetcher;
use crate::grid::{Grid, Slice, SliceCache};
use crate::plan::Layers;
use crate::states::NO_GROUP;

/// Where a key's rows behind the frontier last went.
#[derive(Clone, Copy)]
struct Recent {
    from: i64,
    span: u64,
    newest: i64,
    group: u32,
}

pub(super) struct SliceGroups {
    slices: SliceCache,
    typical_slice: i64,
    frontier: Frontier,
    recent: Vec<Recent>,
    older: Revisited,
    /// Groups before this one take no more rows.
    first_open: u32,
    disorder: Disorder,
    has_room_for_shuffled: bool,
}

impl SliceGroups {
    pub(super) fn new(plan: &Layers, grid: &Grid) -> Self {
        Self {
            slices: SliceCache::new(grid),
            typical_slice: grid.typical_slice(),
            frontier: Frontier::new(),
            recent: Vec::new(),
            older: Revisited::default(),
            first_open: 0,
            disorder: Disorder::new(grid.typical_slice(), plan.tuning.partition_groups / 2),
            has_room_for_shuffled: false,
        }
    }

    /// About how many slice edges lie among a block's times.
    fn slices_across(&self, block: &Block) -> u64 {
        block.extent.greatest.abs_diff(block.extent.least) / self.typical_slice as u64
    }

    /// Whether the block falls into long runs of one slice that can be found by search.
    pub(super) fn has_runs(&mut self, block: &Block) -> Result<bool> {
        let slices = self.slices_across(block);
        Ok(block.extent.ascending && slices <= block.len() as u64 / 8
            || block.extent.greatest < self.slices.get(block.extent.least)?.to)
    }

    /// Calls `take` with each run of rows in one slice.
    #[inline(always)]
    fn for_each_run(
        &mut self,
        block: &Block,
        mut take: impl FnMut(&mut Self, Slice, Range<usize>),
    ) -> Result<()> {
        let (mut start, are_long) = (0, self.has_runs(block)?);
        while let Some((&time, rest)) = block.times[start..].split_first() {
            let slice = match block.extent.ascending && time >= self.frontier.from {
                true => self.slices.get_once(time)?,
                false => self.slices.get(time)?,
            };
            let more = match are_long {
                true if block.extent.greatest < slice.to => rest.len(),
                true => rest.partition_point(|&time| time < slice.to),
                false => {
                    rest.iter().take_while(|time| (slice.from..slice.to).contains(time)).count()
                }
            };
            take(self, slice, start..start + 1 + more);
            start += 1 + more;
        }
        Ok(())
    }

    /// The runs of a block that [`has_runs`](Self::has_runs), when all rows have key 0.
    pub(super) fn runs_without_keys(
        &mut self,
        block: &Block,
        labels: &mut Labels,
    ) -> Result<Vec<Run>> {
        self.frontier.groups.resize(1, NO_GROUP);
        let (mut runs, fetcher) = (Vec::new(), Fetcher::default());
        self.for_each_run(block, |this, slice, rows| {
            let mut id = [0];
            this.assign_slice(slice, &mut id, 0..1, labels, &fetcher);
            runs.extend(slice.covered.then_some(Run { rows, group: id[0] }));
        })?;
        Ok(runs)
    }

    /// Replaces each row's key with its group. Returns whether any row is in no window.
    pub(super) fn assign(
        &mut self,
        block: &Block,
        ids: &mut [u32],
        keys: usize,
        labels: &mut Labels,
    ) -> Result<bool> {
        self.frontier.groups.resize(keys, NO_GROUP);
        if self.is_restless(block) || self.comes_by_key(block, ids) {
            return self.assign_by_key(block, ids, labels);
        }
        let (mut any_outside, fetcher) = (false, Fetcher::new(block, 1));
        self.for_each_run(block, |this, slice, rows| {
            any_outside |= !slice.covered;
            this.assign_slice(slice, ids, rows, labels, &fetcher);
        })?;
        Ok(any_outside)
    }

    /// Whether a sample of rows mostly lie far from the row before, as if each key had its own clock.
    fn is_restless(&self, block: &Block) -> bool {
        let is_far = |&&[a, b]: &&[i64; 2]| a.abs_diff(b) >= self.typical_slice as u64;
        !block.extent.ascending && block.times.array_windows().take(16).filter(is_far).count() >= 8
    }

    /// Whether a sample of rows mostly have the key of the row before, and go back for short runs.
    fn comes_by_key(&self, block: &Block, keys: &[u32]) -> bool {
        block.extent.least < self.frontier.from
            && self.slices_across(block) > block.len() as u64 / 64
            && keys.array_windows().take(16).filter(|[a, b]| a == b).count() >= 14
    }

    /// As [`assign`](Self::assign), looking first where the key's last row went.
    fn assign_by_key(
        &mut self,
        block: &Block,
        ids: &mut [u32],
        labels: &mut Labels,
    ) -> Result<bool> {
        self.recall_keys();
        let mut any_outside = false;
        for ((id, &time), row) in ids.iter_mut().zip(&block.times).zip(0..) {
            let Recent { from, span, group, .. } = self.recent[*id as usize];
            if (time.wrapping_sub(from) as u64) < span && group >= self.first_open {
                *id = group;
                continue;
            }
            let slice = self.slices.get(time)?;
            any_outside |= !slice.covered;
            let next = labels.len() as u32;
            *id = if slice.covered { self.behind(slice, *id, labels) } else { NO_GROUP };
            if *id == next {
                labels.openers.push(row);
            }
        }
        Ok(any_outside)
    }

    #[inline(always)]
    fn recall_keys(&mut self) {
        if self.recent.len() < self.frontier.groups.len() {
            let nowhere = Recent { from: i64::MAX, span: 0, newest: i64::MIN, group: NO_GROUP };
            self.recent.resize(self.frontier.groups.len(), nowhere);
        }
    }

    #[inline(always)]
    fn assign_slice(
        &mut self,
        slice: Slice,
        ids: &mut [u32],
        rows: Range<usize>,
        labels: &mut Labels,
        fetcher: &Fetcher,
    ) {
        if !slice.covered {
            ids[rows].fill(NO_GROUP);
        } else if self.frontier.reaches(slice.from, labels) {
            self.frontier.assign(ids, rows, labels, fetcher);
        } else {
            self.recall_keys();
            ids[rows].iter_mut().for_each(|id| *id = self.behind(slice, *id, labels));
        }
    }

    #[inline(always)]
    fn behind(&mut self, Slice { from, to, .. }: Slice, key: u32, labels: &mut Labels) -> u32 {
        let recent = &mut self.recent[key as usize];
        if recent.from != from || recent.group < self.first_open {
            recent.group = match from > recent.newest {
                true => labels.push(key, from),
                false => self.older.group(from, key, self.frontier.groups.len(), labels),
            };
            (recent.from, recent.span, recent.newest) =
                (from, to.abs_diff(from), recent.newest.max(from));
        }
        recent.group
    }

    /// How many groups rows have gone back in time for.
    pub(super) fn revisited(&self) -> usize {
        self.older.groups
    }

    pub(super) fn close_groups(&mut self, labels: &mut Labels) {
        labels.is_irregular = true;
        self.first_open = labels.len() as u32;
        (self.frontier.from, self.frontier.first_group) = (i64::MIN, self.first_open);
        self.older = Revisited::default();
    }

    pub(super) fn forget_groups(&mut self) {
        (self.first_open, self.frontier.first_group) = (0, 0);
        self.frontier.groups.clear();
        self.recent.clear();
        self.has_room_for_shuffled = false;
        self.older = Revisited::default();
    }

    pub(super) fn memory_size(&self) -> usize {
        size_of_val(&self.frontier.groups[..])
            + size_of_val(&self.recent[..])
            + self.older.memory_size()
    }
}
