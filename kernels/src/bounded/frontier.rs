//! The newest slice of all, where ordered input spends all its time.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::segment::Labels;
use crate::fetch::{self, Fetcher};

/// The groups of more keys than this are fetched before they are used.
const CACHED_KEYS: usize = 1 << 16;
/// No more rows than this are quicker one by one.
const FEW_ROWS: usize = 4;

pub(super) struct Frontier {
    pub(super) from: i64,
    /// Groups before this one belong to older slices, so moving on clears nothing.
    pub(super) first_group: u32,
    /// By key.
    pub(super) groups: Vec<u32>,
    /// Room for the key and row of each group that a block opens.
    opened: Vec<[u32; 2]>,
}

impl Frontier {
    /// One that has reached no slice.
    pub(super) fn new() -> Self {
        Self { from: i64::MIN, first_group: 0, groups: Vec::new(), opened: Vec::new() }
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
        if rows.len() <= FEW_ROWS {
            return rows.for_each(|row| ids[row] = self.group(ids[row], row, labels));
        }
        if self.opened.len() < rows.len() {
            self.opened.resize(rows.len(), [0; 2]);
        }
        let (next, mut count) = (labels.len() as u32, 0);
        for (ids, row) in
            ids[rows.clone()].chunks_mut(fetch::ROWS).zip(rows.clone().step_by(fetch::ROWS))
        {
            fetcher.fetch(row..row + ids.len());
            if self.groups.len() > CACHED_KEYS {
                fetch::each(&self.groups, ids.iter().map(|&key| key as usize));
            }
            let known = known_groups(&self.groups, self.first_group, ids);
            if known < ids.len() {
                count = self.open(&mut ids[known..], (row + known) as u32, next, count);
            }
        }
        let opened = &self.opened;
        labels.keys.extend(opened[..count].iter().map(|[key, _]| key));
        labels.from.resize(labels.keys.len(), self.from);
        labels.openers.extend(opened[..count].iter().map(|[_, row]| row));
    }

    #[inline(always)]
    fn group(&mut self, key: u32, row: usize, labels: &mut Labels) -> u32 {
        let group = &mut self.groups[key as usize];
        if is_stale(*group, self.first_group) {
            *group = labels.len() as u32;
            labels.keys.push(key);
            labels.from.push(self.from);
            labels.openers.push(row as u32);
        }
        *group
    }

    /// Numbers new groups from `next` on, lists them after the first `count` in `opened`, and
    /// returns how many there then are. Which rows open one cannot be predicted, so each is written
    /// as if it did.
    #[inline(never)]
    fn open(&mut self, ids: &mut [u32], first_row: u32, next: u32, mut count: usize) -> usize {
        let (groups, opened, first) =
            (&mut self.groups[..], &mut self.opened[..], self.first_group);
        for (id, row) in ids.iter_mut().zip(first_row..) {
            let group = &mut groups[*id as usize];
            let is_new = is_stale(*group, first);
            opened[count] = [*id, row];
            *group = select_unpredictable(is_new, next + count as u32, *group);
            count += usize::from(is_new);
            *id = *group;
        }
        count
    }
}

/// One comparison rules out both the groups before `first` and `NO_GROUP`.
#[inline(always)]
fn is_stale(group: u32, first: u32) -> bool {
    group.wrapping_add(1) <= first
}

/// Replaces keys with their groups until one has none, and returns how many had. It leaves the
/// last few to the caller.
#[inline(never)]
fn known_groups(groups: &[u32], first: u32, ids: &mut [u32]) -> usize {
    let eights = ids.as_chunks_mut::<8>().0;
    for (index, eight) in eights.iter_mut().enumerate() {
        for (lane, id) in eight.iter_mut().enumerate() {
            match groups.get(*id as usize) {
                Some(&group) if !is_stale(group, first) => *id = group,
                _ => return 8 * index + lane,
            }
        }
    }
    8 * eights.len()
}
