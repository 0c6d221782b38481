//! The newest slice of all, where ordered input spends all its time.

use std::hint::{cold_path, select_unpredictable};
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
    /// By about the last four fetches of rows.
    recently_opened: usize,
}

impl Frontier {
    /// One that has reached no slice.
    pub(super) fn new() -> Self {
        Self {
            from: i64::MIN,
            first_group: 0,
            groups: Vec::new(),
            opened: Vec::new(),
            recently_opened: 0,
        }
    }

    /// Whether the slice is the frontier, which moves to it if it is newer.
    #[inline(always)]
    pub(super) fn reaches(&mut self, from: i64, labels: &Labels) -> bool {
        if from > self.from {
            (self.from, self.first_group) = (from, labels.len() as u32);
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
            let before = count;
            // If many rows open a group, a branch on that is often mispredicted.
            count = match self.recently_opened > 32 {
                true => self.open::<false>(ids, row as u32, next, count),
                false => self.open::<true>(ids, row as u32, next, count),
            };
            self.recently_opened = self.recently_opened - self.recently_opened / 4 + count - before;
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
        let mut assign = |id: &mut u32, row| {
            let group = &mut groups[*id as usize];
            // One comparison rules out both older groups and NO_GROUP.
            let is_new = group.wrapping_add(1) <= first;
            if is_new || !BRANCHES {
                if BRANCHES {
                    cold_path();
                }
                opened[count] = [*id, row];
                *group = select_unpredictable(is_new, next + count as u32, *group);
                count += usize::from(is_new);
            }
            *id = *group;
        };
        match <&mut [u32; fetch::ROWS]>::try_from(&mut *ids) {
            Ok(all) => {
                for (eight, row) in
                    all.as_chunks_mut::<8>().0.iter_mut().zip((first_row..).step_by(8))
                {
                    for (lane, id) in eight.iter_mut().enumerate() {
                        assign(id, row + lane as u32);
                    }
                }
            }
            Err(_) => ids.iter_mut().zip(first_row..).for_each(|(id, row)| assign(id, row)),
        }
        count
    }
}
