//! Finds each row's group in sessions, without sorting.
//!
//! A group is any part of one session. Ordered rows extend their key's newest group. Rows that go
//! back in time share a group per stretch as long as the gap, since all rows in such a stretch are
//! in one session. Groups that touch are joined when the output is read.

use hashbrown::HashMap;

use super::segment::Labels;
use crate::plan::Sessions;
use crate::states::NO_GROUP;

/// A key's newest group, and the times that can join it without a look at anything else.
#[derive(Clone, Copy)]
struct Newest {
    first: i64,
    last: i64,
    group: u32,
}

pub(super) struct SessionGroups {
    sessions: Sessions,
    newest: Vec<Newest>,
    older: HashMap<(i64, u32), u32>,
}

impl SessionGroups {
    pub(super) fn new(sessions: Sessions) -> Self {
        Self { sessions, newest: Vec::new(), older: HashMap::new() }
    }

    /// Replaces each row's key with its group.
    pub(super) fn assign(
        &mut self,
        times: &[i64],
        ids: &mut [u32],
        keys: usize,
        labels: &mut Labels,
    ) {
        self.newest.resize(keys, Newest { first: i64::MAX, last: i64::MIN, group: NO_GROUP });
        for (row, (id, &time)) in ids.iter_mut().zip(times).enumerate() {
            let newest = &mut self.newest[*id as usize];
            if time >= newest.first && self.sessions.joins(newest.last, time) {
                newest.last = newest.last.max(time);
                labels.last[newest.group as usize] = newest.last;
                *id = newest.group;
            } else {
                *id = self.other_group(row, time, *id, labels);
            }
        }
    }

    #[inline(never)]
    fn other_group(&mut self, row: usize, time: i64, key: u32, labels: &mut Labels) -> u32 {
        let open = |labels: &mut Labels| {
            labels.last.push(time);
            labels.openers.push(row as u32);
            labels.push(key, time)
        };
        let newest = &mut self.newest[key as usize];
        if time >= newest.last {
            *newest = Newest { first: time, last: time, group: open(labels) };
            return newest.group;
        }
        let group = *self
            .older
            .entry((time.div_euclid(self.sessions.reach), key))
            .or_insert_with(|| open(labels));
        let index = group as usize;
        (labels.from[index], labels.last[index]) =
            (labels.from[index].min(time), labels.last[index].max(time));
        group
    }

    /// How many groups rows have gone back in time for.
    pub(super) fn revisited(&self) -> usize {
        self.older.len()
    }

    pub(super) fn forget_groups(&mut self) {
        *self = Self::new(self.sessions);
    }

    pub(super) fn memory_size(&self) -> usize {
        size_of_val(&self.newest[..]) + self.older.allocation_size()
    }
}
