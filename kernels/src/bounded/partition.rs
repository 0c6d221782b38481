//! One partition's groups, joined into panes.

use hashbrown::HashMap;

use super::combine::{Combined, counting_sort};
use crate::aggregate::Cell;
use crate::output::Panes;
use crate::plan::Geometry;

/// Panes in order of time, or of key and then time.
#[derive(Default)]
pub(super) struct Partition {
    pub(super) panes: Panes,
    pub(super) keys: Vec<u32>,
    /// Sessions only: the time of each pane's last row.
    pub(super) last: Vec<i64>,
}

impl Partition {
    pub(super) fn new(combined: &Combined, index: usize) -> Self {
        let groups = combined.parts.iter().map(|part| part.groups(index).len()).sum();
        let mut partition = Self {
            panes: Panes::with_capacity(groups),
            keys: Vec::with_capacity(groups),
            last: Vec::new(),
        };
        match combined.by_time {
            true => partition.join_by_time(combined, index, groups),
            false => partition.join_by_key(combined, index),
        }
        partition
    }

    /// Within a slice, groups stay in the order in which they lie in memory.
    fn join_by_time(&mut self, combined: &Combined, index: usize, groups: usize) {
        let mut runs = Vec::new();
        for (part, dealt) in combined.parts.iter().enumerate() {
            let from = |group: &u32| dealt.labels.from[*group as usize];
            runs.extend(
                dealt
                    .groups(index)
                    .chunk_by(|a, b| from(a) == from(b))
                    .map(|run| (from(&run[0]), part, run)),
            );
        }
        runs.sort_by_key(|run| run.0);
        let keys = combined.keys.first().map_or(1, |keys| keys.len());
        // Each key's last pane, plus one. Clearing a table of all keys must not outweigh the groups.
        if keys <= 32 * groups {
            let mut last_panes = vec![0; keys];
            self.join_runs(combined, &runs, |key, pane| {
                std::mem::replace(&mut last_panes[key as usize], pane)
            });
        } else {
            let mut last_panes = HashMap::with_capacity(groups);
            self.join_runs(combined, &runs, |key, pane| last_panes.insert(key, pane).unwrap_or(0));
        }
        self.panes.more.sort_unstable_by_key(|more| more.0);
    }

    /// `swap` sets a key's last pane and returns the one before.
    fn join_runs(
        &mut self,
        combined: &Combined,
        runs: &[(i64, usize, &[u32])],
        mut swap: impl FnMut(u32, u32) -> u32,
    ) {
        for slice in runs.chunk_by(|a, b| a.0 == b.0) {
            let first_pane = self.keys.len() as u32;
            for &(from, part, groups) in slice {
                let keys = &combined.parts[part].labels.keys;
                for &group in groups {
                    let (key, cell) = (keys[group as usize], Cell { part: part as u32, group });
                    let known = swap(key, self.keys.len() as u32 + 1);
                    if known > first_pane {
                        swap(key, known);
                        self.panes.more.push((known as usize - 1, cell));
                    } else {
                        self.panes.push(from, cell);
                        self.keys.push(key);
                    }
                }
            }
        }
    }

    fn join_by_key(&mut self, combined: &Combined, index: usize) {
        let (mut keys, mut groups) = (Vec::new(), Vec::new());
        for (part, dealt) in combined.parts.iter().enumerate() {
            let (labels, part) = (&dealt.labels, part as u32);
            keys.extend(dealt.groups(index).iter().map(|&group| labels.keys[group as usize]));
            groups.extend(
                dealt
                    .groups(index)
                    .iter()
                    .map(|&group| (labels.from[group as usize], Cell { part, group })),
            );
        }
        let (least, greatest) =
            (keys.iter().copied().min().unwrap_or(0), keys.iter().copied().max().unwrap_or(0));
        keys.iter_mut().for_each(|key| *key -= least);
        let (order, offsets) = counting_sort(&keys, (greatest - least) as usize + 1);
        let mut of_key = Vec::new();
        for (key, ends) in (least..).zip(offsets.windows(2)) {
            of_key.clear();
            of_key.extend(order[ends[0]..ends[1]].iter().map(|&index| groups[index as usize]));
            // A stable sort merges the ascending runs that each part has left.
            of_key.sort_by_key(|group| group.0);
            self.push_key(combined, key, &of_key);
        }
    }

    /// Adds a key's groups, which are in time order.
    fn push_key(&mut self, combined: &Combined, key: u32, groups: &[(i64, Cell)]) {
        let mut joins_before = i64::MIN;
        for &(from, cell) in groups {
            let is_new = from >= joins_before;
            if is_new {
                self.panes.push(from, cell);
                self.keys.push(key);
            } else {
                self.panes.join(cell);
            }
            joins_before = match &combined.plan.0.geometry {
                Geometry::Session(sessions) => {
                    let own = combined.parts[cell.part as usize].labels.last[cell.group as usize];
                    let last = self.last.pop_if(|_| !is_new).map_or(own, |last| last.max(own));
                    self.last.push(last);
                    last.saturating_add(sessions.reach)
                }
                _ => from.saturating_add(1),
            };
        }
    }
}
