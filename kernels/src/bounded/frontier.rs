//! The newest slice of all, where ordered input spends all its time.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::segment::Labels;
use crate::fetch::{self, Fetcher};

pub(super) struct Frontier {
    pub(super) from: i64,
    /// Groups before this one belong to older slices, so moving on clears nothing.
    pub(super) first_group: u32,
    /// By key.
    pub(super) groups: Vec<u32>,
    /// Room for the key and row of each group that a block opens.
    opened: Vec<[u32; 2]>,
    /// In the slice's last long run. Before that, every key may open one.
    groups_per_1024_rows: usize,
}

impl Frontier {
    /// One that has reached no slice.
    pub(super) fn new() -> Self {
        Self {
            from: i64::MIN,
            first_group: 0,
            groups: Vec::new(),
            opened: Vec::new(),
            groups_per_1024_rows: 0,
        }
    }

    /// Whether the slice is the frontier, which moves to it if it is newer.
    #[inline(always)]
    pub(super) fn reaches(&mut self, from: i64, labels: &Labels) -> bool {
        if from > self.from {
            (self.from, self.first_group) = (from, labels.len() as u32);
            self.groups_per_1024_rows = self.groups.len();
        }
        from == self.from
    }

    /// Replaces the keys of `rows` with their groups.
    #[inline(always)]
    pub(super) fn assign(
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

    /// Numbers new groups from `next` on, lists them after the first `count` in `opened`, and
    /// returns how many there then are.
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
