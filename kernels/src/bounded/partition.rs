//! One partition's groups, sorted and joined into panes.

use super::combine::{Combined, counting_sort, slices_are_windows};
use crate::aggregate::Cell;
use crate::output::Panes;
use crate::plan::{Geometry, Sessions};

#[derive(Clone, Copy)]
struct Group {
    from: i64,
    key: u32,
    cell: Cell,
}

/// Panes in order of time if slices are windows, and otherwise of key and then time.
#[derive(Default)]
pub(super) struct Partition {
    pub(super) panes: Panes,
    pub(super) keys: Vec<u32>,
    /// Sessions only: the time of each pane's last row.
    pub(super) last: Vec<i64>,
}

impl Partition {
    pub(super) fn new(combined: &Combined, index: usize) -> Self {
        let mut groups =
            Vec::with_capacity(combined.parts.iter().map(|part| part.groups(index).len()).sum());
        for (part, dealt) in combined.parts.iter().enumerate() {
            groups.extend(dealt.groups(index).iter().map(|&group| Group {
                from: dealt.labels.from[group as usize],
                key: dealt.labels.keys[group as usize],
                cell: Cell { part: part as u32, group },
            }));
        }
        // Stable sorts merge the ascending runs that each part has left.
        if slices_are_windows(&combined.plan.0) {
            groups.sort_by_key(|group| group.from);
            groups.chunk_by_mut(|a, b| a.from == b.from).for_each(sort_by_key);
        } else {
            sort_by_key(&mut groups);
            groups
                .chunk_by_mut(|a, b| a.key == b.key)
                .for_each(|key| key.sort_by_key(|group| group.from));
        }
        let mut partition = Self::default();
        match combined.plan.0.geometry {
            Geometry::Session(sessions) => partition.join_sessions(&groups, sessions, combined),
            _ => groups
                .chunk_by(|a, b| (a.from, a.key) == (b.from, b.key))
                .for_each(|pane| partition.push(pane)),
        }
        partition
    }

    #[inline]
    fn push(&mut self, groups: &[Group]) {
        self.panes.cells.extend(groups.iter().map(|group| group.cell));
        self.panes.close(groups[0].from);
        self.keys.push(groups[0].key);
    }

    fn join_sessions(&mut self, mut groups: &[Group], sessions: Sessions, combined: &Combined) {
        let last_of = |Group { cell, .. }: &Group| {
            combined.parts[cell.part as usize].labels.last[cell.group as usize]
        };
        while let Some(first) = groups.first() {
            let (mut last, mut count) = (last_of(first), 1);
            while let Some(next) = groups
                .get(count)
                .filter(|next| next.key == first.key && sessions.joins(last, next.from))
            {
                (last, count) = (last.max(last_of(next)), count + 1);
            }
            self.push(&groups[..count]);
            self.last.push(last);
            groups = &groups[count..];
        }
    }
}

/// A stable sort, by counting where the keys are dense enough.
fn sort_by_key(groups: &mut [Group]) {
    let (least, greatest) = groups.iter().fold((u32::MAX, 0), |(least, greatest), group| {
        (least.min(group.key), greatest.max(group.key))
    });
    let span = greatest.saturating_sub(least) as usize + 1;
    if groups.len() < 32 || span > 8 * groups.len() {
        return groups.sort_by_key(|group| group.key);
    }
    let (order, _) =
        counting_sort(&groups.iter().map(|group| group.key - least).collect::<Vec<_>>(), span);
    let sorted: Vec<Group> = order.into_iter().map(|index| groups[index as usize]).collect();
    groups.copy_from_slice(&sorted);
}
