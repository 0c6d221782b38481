//! One partition's groups, joined into panes.

use std::hint::select_unpredictable;
use std::sync::Arc;

use hashbrown::HashMap;

use super::combine::Combined;
use super::counting_sort::counting_sort;
use super::dealt::Dealt;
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

/// The pane that a key would open.
#[derive(Clone, Copy)]
struct Next {
    pane: u32,
    first_of_slice: u32,
}

/// A key's pane in a slice. `after_last` is one more than its last pane, or zero.
#[inline(always)]
fn claim(after_last: &mut u32, next: Next) -> u32 {
    *after_last =
        select_unpredictable(*after_last > next.first_of_slice, *after_last, next.pane + 1);
    *after_last - 1
}

impl Partition {
    pub(super) fn new(combined: &Combined, parts: &[Arc<Dealt>], index: usize) -> Self {
        let groups = parts.iter().map(|part| part.places(index).len()).sum();
        let mut partition = Self {
            panes: Panes::with_capacity(groups),
            keys: Vec::with_capacity(groups),
            last: Vec::new(),
        };
        match combined.by_time {
            true => partition.join_by_time(combined, parts, index, groups),
            false => partition.join_by_key(combined, parts, index),
        }
        partition
    }

    /// Within a slice, groups stay in the order in which they lie in memory.
    fn join_by_time(
        &mut self,
        combined: &Combined,
        parts: &[Arc<Dealt>],
        index: usize,
        groups: usize,
    ) {
        let listed: Vec<_> = parts.iter().map(|dealt| dealt.groups(index)).collect();
        let mut runs = Vec::new();
        for (part, (dealt, groups)) in parts.iter().zip(&listed).enumerate() {
            runs.extend(dealt.by_slice(groups).map(|(from, run)| (from, part, run)));
        }
        runs.sort_by_key(|run| run.0);
        let keys = combined.keys.first().map_or(1, |keys| keys.len());
        (self.keys, self.panes.cells) = (vec![0; groups], vec![Cell::default(); groups]);
        // Clearing a table of all keys must not outweigh the groups.
        let more = if keys <= 32 * groups {
            let mut last_panes = vec![0; keys];
            self.join_runs(parts, &runs, |key, next| claim(&mut last_panes[key as usize], next))
        } else {
            let mut last_panes = HashMap::with_capacity(groups);
            self.join_runs(parts, &runs, |key, next| {
                claim(last_panes.entry(key).or_default(), next)
            })
        };
        if !more.is_empty() {
            let panes: Vec<u32> = more.iter().map(|more| more.0).collect();
            let (order, _) = counting_sort(&panes, self.keys.len());
            let sorted = order.iter().map(|&index| more[index as usize]);
            self.panes.more = sorted.map(|(pane, cell)| (pane as usize, cell)).collect();
        }
    }

    /// Makes a pane of each slice's first group of a key, and returns the other groups with their
    /// panes. Which of the two a group is cannot be predicted, so it is written as both.
    fn join_runs(
        &mut self,
        parts: &[Arc<Dealt>],
        runs: &[(i64, usize, &[u32])],
        mut pane_of: impl FnMut(u32, Next) -> u32,
    ) -> Vec<(u32, Cell)> {
        let (pane_keys, cells) = (&mut self.keys[..], &mut self.panes.cells[..]);
        let (mut more, mut count, mut pane) = (Vec::new(), 0, 0);
        for slice in runs.chunk_by(|a, b| a.0 == b.0) {
            let first_of_slice = pane;
            for &(_, part, groups) in slice {
                let keys = &parts[part].labels.keys[..];
                if slice.len() == 1 && !parts[part].labels.is_irregular {
                    let panes =
                        pane_keys[pane as usize..].iter_mut().zip(&mut cells[pane as usize..]);
                    for ((key, cell), &group) in panes.zip(groups) {
                        (*key, *cell) = (keys[group as usize], Cell { part: part as u32, group });
                    }
                    pane += groups.len() as u32;
                    continue;
                }
                more.resize(more.len().max(count + groups.len()), Default::default());
                for &group in groups {
                    let (key, cell) = (keys[group as usize], Cell { part: part as u32, group });
                    let own = pane_of(key, Next { pane, first_of_slice });
                    (pane_keys[pane as usize], cells[pane as usize]) = (key, cell);
                    more[count] = (own, cell);
                    count += usize::from(own != pane);
                    pane += u32::from(own == pane);
                }
            }
            self.panes.from.resize(pane as usize, slice[0].0);
        }
        self.keys.truncate(pane as usize);
        self.panes.cells.truncate(pane as usize);
        more.truncate(count);
        more
    }

    fn join_by_key(&mut self, combined: &Combined, parts: &[Arc<Dealt>], index: usize) {
        let (mut keys, mut groups) = (Vec::new(), Vec::new());
        for (part, dealt) in parts.iter().enumerate() {
            let (labels, part) = (&dealt.labels, part as u32);
            let own = dealt.groups(index);
            keys.extend(own.iter().map(|&group| labels.keys[group as usize]));
            groups.extend(
                own.iter().map(|&group| (labels.from[group as usize], Cell { part, group })),
            );
        }
        let (least, greatest) =
            (keys.iter().copied().min().unwrap_or(0), keys.iter().copied().max().unwrap_or(0));
        keys.iter_mut().for_each(|key| *key -= least);
        let (order, offsets) = counting_sort(&keys, (greatest - least) as usize + 1);
        let mut of_key = Vec::new();
        for (key, &[start, end]) in (least..).zip(offsets.array_windows()) {
            of_key.clear();
            of_key.extend(order[start..end].iter().map(|&index| groups[index as usize]));
            // A stable sort merges the ascending runs that each part has left.
            of_key.sort_by_key(|group| group.0);
            self.push_key(combined, parts, key, &of_key);
        }
    }

    /// Adds a key's groups, which are in time order.
    fn push_key(
        &mut self,
        combined: &Combined,
        parts: &[Arc<Dealt>],
        key: u32,
        groups: &[(i64, Cell)],
    ) {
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
                    let own = parts[cell.part as usize].labels.last[cell.group as usize];
                    let last = self.last.pop_if(|_| !is_new).map_or(own, |last| last.max(own));
                    self.last.push(last);
                    last.saturating_add(sessions.reach)
                }
                _ => from.saturating_add(1),
            };
        }
    }
}
