//! Groups that are numbered together: what each is of, and its states.

use crate::fetch;
use crate::plan::Layers;
use crate::states::States;

/// What each group is of.
#[derive(Default)]
pub(super) struct Labels {
    pub(super) keys: Vec<u32>,
    /// The start of its slice, or for sessions the time of its first row.
    pub(super) from: Vec<i64>,
    /// Sessions only: the time of its last row.
    pub(super) last: Vec<i64>,
    /// For one block: rows that opened a group.
    pub(super) openers: Vec<u32>,
    /// Unless this is set, the slices ascend, and no key has two groups in one.
    pub(super) is_irregular: bool,
}

impl Labels {
    /// Renumbers the groups by their places in `order`, which has each once.
    pub(super) fn arrange(&mut self, order: &[u32]) {
        fetch::arrange(&mut self.keys, order, |key| *key);
        for times in [&mut self.from, &mut self.last].into_iter().filter(|times| !times.is_empty())
        {
            fetch::arrange(times, order, |time| *time);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    /// Adds a group of any key and slice.
    #[inline]
    pub(super) fn push(&mut self, key: u32, from: i64) -> u32 {
        self.is_irregular = true;
        self.keys.push(key);
        self.from.push(from);
        (self.keys.len() - 1) as u32
    }

    pub(super) fn memory_size(&self) -> usize {
        size_of_val(&self.keys[..]) + size_of_val(&self.from[..]) + size_of_val(&self.last[..])
    }
}

pub(super) struct Segment {
    pub(super) labels: Labels,
    pub(super) states: States,
    /// Groups that are in no window after all.
    pub(super) dropped: Vec<u32>,
}

impl Segment {
    pub(super) fn new(plan: &Layers, capacity: usize) -> Self {
        let mut segment =
            Self { labels: Labels::default(), states: States::new(plan), dropped: Vec::new() };
        segment.reserve(capacity);
        segment
    }

    /// Makes room for this many groups in all.
    pub(super) fn reserve(&mut self, groups: usize) {
        if groups <= self.labels.keys.capacity() {
            return;
        }
        let more = groups - self.labels.len();
        self.labels.keys.reserve_exact(more);
        self.labels.from.reserve_exact(more);
        self.states.reserve(groups);
    }

    pub(super) fn memory_size(&self) -> usize {
        self.labels.memory_size() + self.states.memory_size()
    }
}
