//! One thread's groups.

use std::ops::{Range, RangeInclusive};

use super::regroup::Regrouper;
use super::segment::Segment;
use super::sessions::SessionGroups;
use super::slices::SliceGroups;
use crate::Result;
use crate::aggregate::Arrival;
use crate::block::Block;
use crate::keys::Keys;
use crate::plan::{Geometry, Layers};

enum Grouping {
    Slices(Box<SliceGroups>),
    Sessions(SessionGroups),
}

/// Ordered input leaves its groups behind, so it fills one segment after another. That spares it
/// the copies of growing arrays, which would touch twice the memory.
pub(super) struct Part {
    pub(super) keys: Keys,
    pub(super) open: Segment,
    full: Vec<Segment>,
    full_groups: usize,
    full_memory_size: usize,
    /// The groups that the open segment was made for.
    capacity: usize,
    /// The least and greatest time of any row, in a window or not.
    pub(super) times: Option<(i64, i64)>,
    /// Once state has been split off or absorbed: whether this is the piece of key 0. Without key
    /// columns that key exists, and is filled, even if it has no rows.
    pub(super) has_first_key: Option<bool>,
    /// No row has a greater time than this, nor a greater position.
    greatest: (i64, i64),
    grouping: Grouping,
    /// Once the input has proved to be shuffled, among many groups.
    regrouper: Option<Regrouper>,
    /// For one block: first each row's key, then its group.
    ids: Vec<u32>,
}

impl Part {
    pub(super) fn new(plan: &Layers) -> Self {
        let grouping = match &plan.geometry {
            Geometry::Grid { grid, .. } => Grouping::Slices(Box::new(SliceGroups::new(plan, grid))),
            Geometry::Count(counts) => {
                Grouping::Slices(Box::new(SliceGroups::new(plan, &counts.grid)))
            }
            Geometry::Session(sessions) => Grouping::Sessions(SessionGroups::new(*sessions)),
        };
        Self {
            keys: Keys::new(&plan.key_codecs, plan.tuning.level),
            open: Segment::new(plan, 0),
            full: Vec::new(),
            full_groups: 0,
            full_memory_size: 0,
            capacity: plan.tuning.partition_groups,
            times: None,
            has_first_key: None,
            greatest: (i64::MIN, -1),
            grouping,
            regrouper: None,
            ids: Vec::new(),
        }
    }

    /// One for just so many rows, most of which have a group of their own.
    pub(super) fn for_rows(plan: &Layers, rows: usize) -> Self {
        Self { open: Segment::new(plan, rows), capacity: rows, ..Self::new(plan) }
    }

    pub(super) fn push(&mut self, plan: &Layers, block: &Block) -> Result<()> {
        self.make_room(plan, block.len())?;
        if let Grouping::Slices(slices) = &mut self.grouping
            && block.keys.is_empty()
            && slices.has_runs(block)?
        {
            let runs = slices.runs_without_keys(block, &mut self.open.labels)?;
            self.note(block);
            return self.open.states.update_runs(plan, block, &runs);
        }
        let mut ids = std::mem::take(&mut self.ids);
        self.keys.intern(&block.keys, block.len(), &mut ids)?;
        self.push_keyed(plan, block, &mut ids, self.keys.len())?;
        self.ids = ids;
        Ok(())
    }

    /// As [`push`](Self::push), given each row's id among so many `keys`. Overwrites `ids`.
    pub(super) fn push_keyed(
        &mut self,
        plan: &Layers,
        block: &Block,
        ids: &mut [u32],
        keys: usize,
    ) -> Result<()> {
        self.make_room(plan, block.len())?;
        let any_outside = match &mut self.grouping {
            Grouping::Slices(slices) => {
                if slices.is_shuffled(block, ids) {
                    let (regrouper, open) = (&mut self.regrouper, &mut self.open);
                    slices.take_shuffled(plan, (block, ids), keys, regrouper, open)?;
                    self.note(block);
                    return Ok(());
                }
                slices.assign(block, ids, keys, &mut self.open.labels)?
            }
            Grouping::Sessions(sessions) => {
                sessions.assign(&block.times, ids, keys, &mut self.open.labels);
                false
            }
        };
        let (follows, openers) = (self.note(block), &self.open.labels.openers);
        self.open.states.update_each(
            plan,
            block,
            ids,
            any_outside,
            Arrival { openers, follows, shuffled_among: None },
        )
    }

    /// Keeps later rows out of the groups that there are, and returns their number.
    pub(super) fn close_groups(&mut self, plan: &Layers) -> Result<usize> {
        self.finish(plan)?;
        if let Grouping::Slices(slices) = &mut self.grouping {
            slices.close_groups(&mut self.open.labels);
        }
        Ok(self.groups())
    }

    /// Of some groups, counted through all segments, drops those whose slice does not start in `kept`.
    pub(super) fn drop_groups(&mut self, groups: Range<usize>, kept: RangeInclusive<i64>) {
        let mut before = 0;
        for Segment { labels, dropped, .. } in self.full.iter_mut().chain([&mut self.open]) {
            let own = groups.start.saturating_sub(before)
                ..groups.end.saturating_sub(before).min(labels.len());
            dropped.extend(
                own.filter(|&group| !kept.contains(&labels.from[group])).map(|group| group as u32),
            );
            before += labels.len();
        }
    }

    pub(super) fn is_regrouping(&self) -> bool {
        self.regrouper.is_some()
    }

    /// Folds the rows that are waiting to be regrouped.
    pub(super) fn finish(&mut self, plan: &Layers) -> Result<()> {
        let (Some(waiting), Grouping::Slices(slices)) = (self.regrouper.take(), &mut self.grouping)
        else {
            return Ok(());
        };
        waiting.finish(|rows| slices.fold_shuffled(plan, rows, self.keys.len(), &mut self.open))
    }

    /// Starts a new segment if the open one is full, unless rows keep coming back to it.
    fn make_room(&mut self, plan: &Layers, rows: usize) -> Result<()> {
        self.open.labels.openers.clear();
        let groups = self.open.labels.len();
        // The first segment starts small, and is copied only until it proves to be needed.
        if (self.capacity / 8..self.capacity).contains(&groups) {
            self.open.reserve(self.capacity);
        }
        let revisited = match &self.grouping {
            Grouping::Slices(slices) => slices.revisited(),
            Grouping::Sessions(sessions) => sessions.revisited(),
        };
        // Each key that goes on in the same slice needs a second group, so keys must be few.
        if groups + rows <= self.capacity || groups / 4 < self.keys.len() || revisited > groups / 16
        {
            return self.open.states.check_room(rows);
        }
        self.finish(plan)?;
        self.full_groups += self.open.labels.len();
        self.capacity =
            (4 * plan.tuning.partition_groups).max(8 * self.keys.len()).max(self.full_groups / 16)
                + rows;
        let fresh = Segment::new(plan, self.capacity);
        self.full_memory_size += self.open.memory_size();
        self.full.push(std::mem::replace(&mut self.open, fresh));
        match &mut self.grouping {
            Grouping::Slices(slices) => slices.forget_groups(),
            Grouping::Sessions(sessions) => sessions.forget_groups(),
        }
        Ok(())
    }

    pub(super) fn has_sessions(&self) -> bool {
        matches!(self.grouping, Grouping::Sessions(_))
    }

    /// Takes note of a block that is about to be folded. Returns whether its rows are in order,
    /// and come after all that were.
    fn note(&mut self, block: &Block) -> bool {
        self.open.states.extend_to(self.open.labels.len());
        self.times = wider(self.times, Some((block.extent.least, block.extent.greatest)));
        let (Block { extent, positions, .. }, (time, position)) = (block, self.greatest);
        let last = if positions.ascend() { positions.at(block.len() - 1) } else { i64::MAX };
        self.greatest = (time.max(extent.greatest), position.max(last));
        extent.ascending && positions.ascend() && (extent.least, positions.at(0)) > (time, position)
    }

    pub(super) fn groups(&self) -> usize {
        self.full_groups + self.open.labels.len()
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.full.iter().chain([&self.open])
    }

    pub(super) fn into_segments(self) -> impl Iterator<Item = Segment> {
        self.full.into_iter().chain([self.open])
    }

    pub(super) fn memory_size(&self) -> usize {
        let grouping = match &self.grouping {
            Grouping::Slices(slices) => slices.memory_size(),
            Grouping::Sessions(sessions) => sessions.memory_size(),
        };
        let waiting = self.regrouper.as_ref().map_or(0, Regrouper::memory_size);
        waiting
            + self.keys.memory_size()
            + self.full_memory_size
            + self.open.memory_size()
            + grouping
    }
}

/// The least span that holds both.
pub(super) fn wider(a: Option<(i64, i64)>, b: Option<(i64, i64)>) -> Option<(i64, i64)> {
    a.into_iter().chain(b).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}
