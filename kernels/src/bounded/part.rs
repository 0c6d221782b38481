//! One thread's groups.

use super::sessions::SessionGroups;
use super::slices::SliceGroups;
use crate::Result;
use crate::block::Block;
use crate::keys::Keys;
use crate::plan::{Geometry, Layers};
use crate::states::States;

/// What each group is of.
#[derive(Default)]
pub(super) struct Labels {
    pub(super) keys: Vec<u32>,
    /// The start of its slice, or for sessions the time of its first row.
    pub(super) from: Vec<i64>,
    /// Sessions only: the time of its last row.
    pub(super) last: Vec<i64>,
}

impl Labels {
    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    /// Adds a group.
    #[inline]
    pub(super) fn push(&mut self, key: u32, from: i64) -> u32 {
        self.keys.push(key);
        self.from.push(from);
        (self.keys.len() - 1) as u32
    }

    pub(super) fn memory_size(&self) -> usize {
        size_of_val(&self.keys[..]) + size_of_val(&self.from[..]) + size_of_val(&self.last[..])
    }
}

enum Grouping {
    Slices(SliceGroups),
    Sessions(SessionGroups),
}

pub(super) struct Part {
    pub(super) keys: Keys,
    pub(super) labels: Labels,
    pub(super) states: States,
    /// The least and greatest time of any row, in a window or not.
    pub(super) times: Option<(i64, i64)>,
    grouping: Grouping,
    /// For one block: first each row's key, then its group.
    ids: Vec<u32>,
}

impl Part {
    pub(super) fn new(plan: &Layers) -> Self {
        let grouping = match &plan.geometry {
            Geometry::Grid { grid, .. } => Grouping::Slices(SliceGroups::new(grid)),
            Geometry::Count(counts) => Grouping::Slices(SliceGroups::new(&counts.grid)),
            Geometry::Session(sessions) => Grouping::Sessions(SessionGroups::new(*sessions)),
        };
        let keys = Keys::new(&plan.key_codecs, plan.tuning.level);
        Self {
            keys,
            labels: Labels::default(),
            states: States::new(plan),
            times: None,
            grouping,
            ids: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, plan: &Layers, block: &Block) -> Result<()> {
        if let Grouping::Slices(slices) = &mut self.grouping
            && block.keys.is_empty()
            && slices.has_runs(block)?
        {
            self.states.check_room(block.len())?;
            let runs = slices.runs_without_keys(block, &mut self.labels)?;
            self.note(block);
            return self.states.update_runs(plan, block, &runs);
        }
        let mut ids = std::mem::take(&mut self.ids);
        self.keys.intern(&block.keys, block.len(), &mut ids)?;
        self.push_keyed(plan, block, &mut ids)?;
        self.ids = ids;
        Ok(())
    }

    /// As [`push`](Self::push), given each row's id in [`keys`](Self::keys). Overwrites `ids`.
    pub(super) fn push_keyed(
        &mut self,
        plan: &Layers,
        block: &Block,
        ids: &mut [u32],
    ) -> Result<()> {
        self.states.check_room(block.len())?;
        let any_outside = match &mut self.grouping {
            Grouping::Slices(slices) => {
                slices.assign(block, ids, self.keys.len(), &mut self.labels)?
            }
            Grouping::Sessions(sessions) => {
                sessions.assign(&block.times, ids, self.keys.len(), &mut self.labels);
                false
            }
        };
        self.note(block);
        self.states.update_each(plan, block, ids, any_outside)
    }

    pub(super) fn has_sessions(&self) -> bool {
        matches!(self.grouping, Grouping::Sessions(_))
    }

    fn note(&mut self, block: &Block) {
        self.states.extend_to(self.labels.len());
        self.times = wider(self.times, Some((block.extent.least, block.extent.greatest)));
    }

    pub(super) fn memory_size(&self) -> usize {
        let grouping = match &self.grouping {
            Grouping::Slices(slices) => slices.memory_size(),
            Grouping::Sessions(sessions) => sessions.memory_size(),
        };
        self.keys.memory_size() + self.labels.memory_size() + self.states.memory_size() + grouping
    }
}

/// The least span that holds both.
pub(super) fn wider(a: Option<(i64, i64)>, b: Option<(i64, i64)>) -> Option<(i64, i64)> {
    a.into_iter().chain(b).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}
