//! Finds each row's group on a grid.
//!
//! There are three ways, each cheaper than the next: the row is in the newest slice of all; it is
//! in its key's most recent slice, or a newer one; it needs the hash table. Each keeps its own
//! groups, so a key and slice has at most three.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::revisited::Revisited;
use super::segment::Labels;
use crate::Result;
use crate::aggregate::Run;
use crate::block::Block;
use crate::fetch::{self, Fetcher};
use crate::grid::{Grid, Slice, SliceCache};
use crate::plan::Layers;
use crate::states::NO_GROUP;

/// The newest slice of all, where ordered input spends all its time.
struct Frontier {
    from: i64,
    /// Groups before this one belong to older slices, so moving on clears nothing.
    first_group: u32,
    /// By key.
    groups: Vec<u32>,
    /// Room for the key and row of each group that a block opens.
    opened: Vec<[u32; 2]>,
    /// In the slice's last long run. Before that, every key may open one.
    groups_per_1024_rows: usize,
}

impl Frontier {
    /// Whether the slice is the frontier, which moves to it if it is newer.
    #[inline(always)]
    fn reaches(&mut self, from: i64, labels: &Labels) -> bool {
        if from > self.from {
            (self.from, self.first_group) = (from, labels.len() as u32);
            self.groups_per_1024_rows = self.groups.len();
        }
        from == self.from
    }

    /// Replaces the keys of `rows` with their groups.
    #[inline(always)]
    fn assign(
        &mut self,
        ids: &mut [u32],
        rows: Range<usize>,
        labels: &mut Labels,
        fetcher: &Fetcher,
    ) {
        if self.opened.len() < rows.len() {
            self.opened.resize(rows.len(), [0; 2]);
        }
        let (next, mut count) = (labels.len() as u32, 0);
        for (ids, row) in
            ids[rows.clone()].chunks_mut(fetch::ROWS).zip(rows.clone().step_by(fetch::ROWS))
        {
            fetcher.fetch(row..row + ids.len());
            // If many rows open a group, a branch on that is often mispredicted.
            count = match self.groups_per_1024_rows > 64 {
                true => self.open::<false>(ids, row as u32, next, count),
                false => self.open::<true>(ids, row as u32, next, count),
            };
        }
        if rows.len() >= 1024 {
            self.groups_per_1024_rows = count / (rows.len() / 1024);
        }
        let opened = &self.opened;
        labels.keys.extend(opened[..count].iter().map(|[key, _]| key));
        labels.from.resize(labels.keys.len(), self.from);
        labels.openers.extend(opened[..count].iter().map(|[_, row]| row));
    }

    /// Numbers new groups from `next` on, lists them after the first `count` in `opened`, and returns how many there then are.
    #[inline(always)]
    fn open<const BRANCHES: bool>(
        &mut self,
        ids: &mut [u32],
        first_row: u32,
        next: u32,
        mut count: usize,
    ) -> usize {
        let (groups, opened, first) =
            (&mut self.groups[..], &mut self.opened[..], self.first_group);
        for (id, row) in ids.iter_mut().zip(first_row..) {
            let group = &mut groups[*id as usize];
            // One comparison rules out both older groups and NO_GROUP.
            let is_new = group.wrapping_add(1) <= first;
            if is_new || !BRANCHES {
                opened[count] = [*id, row];
                *group = select_unpredictable(is_new, next + count as u32, *group);
                count += usize::from(is_new);
            }
            *id = *group;
        }
        count
    }
}

/// Where a key's rows behind the frontier last went.
#[derive(Clone, Copy)]
struct Recent {
    from: i64,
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
}

impl SliceGroups {
    pub(super) fn new(grid: &Grid) -> Self {
        Self {
            slices: SliceCache::new(grid),
            typical_slice: grid.typical_slice().max(1),
            frontier: Frontier {
                from: i64::MIN,
                first_group: 0,
                groups: Vec::new(),
                opened: Vec::new(),
                groups_per_1024_rows: 0,
            },
            recent: Vec::new(),
            older: Revisited::default(),
            first_open: 0,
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
            let slice = self.slices.get(time)?;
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
        let (mut any_outside, fetcher) = (false, Fetcher::new(block));
        self.for_each_run(block, |this, slice, rows| {
            any_outside |= !slice.covered;
            this.assign_slice(slice, ids, rows, labels, &fetcher);
        })?;
        Ok(any_outside)
    }

    /// Whether rows go back in time for more groups than stay in cache, and this block's will too.
    pub(super) fn is_shuffled(&self, plan: &Layers, block: &Block) -> bool {
        let slices = self.slices_across(block);
        let descents = || block.times.windows(2).take(16).filter(|pair| pair[1] < pair[0]).count();
        self.older.groups > plan.tuning.partition_groups / 2 && slices >= 4 && descents() >= 4
    }

    /// Makes room for the groups that shuffled rows will have, and returns how many that is: those of
    /// the table that one block spans, and a little more. Growing would leave a copy behind.
    pub(super) fn expect_shuffled(&mut self, plan: &Layers, block: &Block, keys: usize) -> usize {
        let slices = (self.slices_across(block) as usize).saturating_add(2);
        let groups = slices.saturating_mul(keys + keys / 16).min(64 * plan.tuning.partition_groups);
        self.older.reserve(groups);
        groups
    }

    /// As [`assign`](Self::assign), for shuffled rows, to which the cheaper ways would only give
    /// more groups.
    pub(super) fn assign_revisiting(
        &mut self,
        block: &Block,
        ids: &mut [u32],
        keys: usize,
        labels: &mut Labels,
    ) -> Result<bool> {
        let (shift, mut slots) = (self.typical_slice.ilog2(), vec![0; ids.len()]);
        for ((slot, &time), &key) in slots.iter_mut().zip(&block.times).zip(&*ids) {
            *slot = self.older.slot(self.slices.get(time)?.from, shift, key);
        }
        let mut any_outside = false;
        for row in self.older.known_groups(&slots, ids) {
            let slice = self.slices.get(block.times[row])?;
            any_outside |= !slice.covered;
            ids[row] = if slice.covered {
                self.older.group(slice.from, ids[row], keys, labels)
            } else {
                NO_GROUP
            };
        }
        Ok(any_outside)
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
            if self.recent.len() < self.frontier.groups.len() {
                self.recent.resize(
                    self.frontier.groups.len(),
                    Recent { from: i64::MAX, newest: i64::MIN, group: NO_GROUP },
                );
            }
            ids[rows].iter_mut().for_each(|id| *id = self.behind(slice.from, *id, labels));
        }
    }

    #[inline(always)]
    fn behind(&mut self, from: i64, key: u32, labels: &mut Labels) -> u32 {
        let recent = &mut self.recent[key as usize];
        if recent.from != from || recent.group < self.first_open {
            recent.group = match from > recent.newest {
                true => labels.push(key, from),
                false => self.older.group(from, key, self.frontier.groups.len(), labels),
            };
            (recent.from, recent.newest) = (from, recent.newest.max(from));
        }
        recent.group
    }

    /// How many groups rows have gone back in time for.
    pub(super) fn revisited(&self) -> usize {
        self.older.groups
    }

    pub(super) fn close_groups(&mut self, labels: &Labels) {
        self.first_open = labels.len() as u32;
        (self.frontier.from, self.frontier.first_group) = (i64::MIN, self.first_open);
        self.older = Revisited::default();
    }

    pub(super) fn forget_groups(&mut self) {
        (self.first_open, self.frontier.first_group) = (0, 0);
        self.frontier.groups.clear();
        self.recent.clear();
        self.older = Revisited::default();
    }

    pub(super) fn memory_size(&self) -> usize {
        size_of_val(&self.frontier.groups[..])
            + size_of_val(&self.recent[..])
            + self.older.memory_size()
    }
}
