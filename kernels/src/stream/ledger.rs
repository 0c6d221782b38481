//! A stream's groups during one turn.
//!
//! Rows are judged one by one, but reach the aggregates many at a time, after the windows that
//! they close have been listed. Two rules make that come out as if it were row by row:
//!
//! - A group that a listed window reads is *frozen*. Later rows go to a new group, to which the
//!   frozen one is *attached*. Groups that must merge, such as two sessions, are attached too.
//! - A group from before the turn is not changed while the turn can still fail. Its rows go to a
//!   *shadow*, which is merged into it when the turn commits.

use hashbrown::HashMap;

use super::key::Pane;
use crate::aggregate::Cell;
use crate::output::Panes;
use crate::plan::Layers;
use crate::states::{NO_GROUP, States};

pub(super) struct Ledger {
    pub(super) states: States,
    /// By group, where this turn's rows are: itself if it is new, its shadow, or [`NO_GROUP`].
    writable: Vec<u32>,
    /// The groups that have an entry in `writable`, or had one.
    touched: Vec<u32>,
    is_frozen: Vec<bool>,
    frozen: Vec<u32>,
    attached: HashMap<u32, Vec<u32>>,
    released: Vec<u32>,
}

impl Ledger {
    pub(super) fn new(plan: &Layers) -> Self {
        Self {
            states: States::new(plan),
            writable: Vec::new(),
            touched: Vec::new(),
            is_frozen: Vec::new(),
            frozen: Vec::new(),
            attached: HashMap::new(),
            released: Vec::new(),
        }
    }

    /// A new group, which the caller gives a row at once.
    #[inline]
    pub(super) fn open(&mut self) -> u32 {
        let group = self.states.allocate();
        if self.writable.len() < self.states.len() {
            self.writable.resize(self.states.len(), NO_GROUP);
            self.is_frozen.resize(self.states.len(), false);
        }
        self.writable[group as usize] = group;
        self.touched.push(group);
        group
    }

    /// The group that takes a row for `group`: itself, or its successor if it is frozen.
    #[inline]
    pub(super) fn thawed(&mut self, group: u32) -> u32 {
        if !self.is_frozen[group as usize] {
            return group;
        }
        let successor = self.open();
        self.attach(successor, group);
        successor
    }

    /// Makes `other`, and all that is attached to it, part of `head`.
    pub(super) fn attach(&mut self, head: u32, other: u32) {
        let mut more = self.attached.remove(&other).unwrap_or_default();
        more.push(other);
        let members = self.attached.entry(head).or_default();
        if members.len() < more.len() {
            std::mem::swap(members, &mut more);
        }
        members.append(&mut more);
    }

    /// `head` and what is attached to it.
    #[inline]
    fn members(&self, head: u32) -> impl Iterator<Item = u32> {
        std::iter::once(head).chain(self.attached.get(&head).into_iter().flatten().copied())
    }

    /// Lists a pane's groups for a window, and keeps later rows out of them.
    #[inline]
    pub(super) fn freeze(&mut self, pane: &Pane, listed: &mut Panes) {
        let head = pane.group;
        listed.push(pane.from, Cell { part: 0, group: head });
        if !self.attached.is_empty() {
            self.members(head).skip(1).for_each(|group| listed.join(Cell { part: 0, group }));
        }
        if !std::mem::replace(&mut self.is_frozen[head as usize], true) {
            self.frozen.push(head);
        }
    }

    /// Frees a pane's groups when the turn commits.
    #[inline]
    pub(super) fn release(&mut self, head: u32) {
        self.released.push(head);
    }

    /// Replaces groups from before the turn with their shadows. Notes the rows that open one.
    pub(super) fn divert_to_shadows(&mut self, groups: &mut [u32], openers: &mut Vec<u32>) {
        for (row, group) in (0..).zip(groups) {
            match self.writable.get(*group as usize) {
                Some(&NO_GROUP) => {
                    let shadow = self.open();
                    self.writable[*group as usize] = shadow;
                    self.touched.push(*group);
                    openers.push(row);
                    *group = shadow;
                }
                Some(&writable) => *group = writable,
                None => {}
            }
        }
    }

    #[inline]
    pub(super) fn shadow(&self, group: u32) -> Option<u32> {
        self.increment(group).filter(|&writable| writable != group)
    }

    /// The group that has this turn's rows for `group`, if there were any.
    #[inline]
    pub(super) fn increment(&self, group: u32) -> Option<u32> {
        Some(self.writable[group as usize]).filter(|&writable| writable != NO_GROUP)
    }

    /// The groups from before the turn that make up a pane, after [`collapse`](Self::collapse).
    pub(super) fn old_members(&self, head: u32) -> impl Iterator<Item = u32> {
        self.members(head).filter(|&group| self.writable[group as usize] != group)
    }

    /// With no window left to evaluate: thaws all, and gathers each pane's new rows in one group.
    pub(super) fn collapse(&mut self) {
        self.frozen.drain(..).for_each(|group| self.is_frozen[group as usize] = false);
        let (mut moves, writable) = (Vec::new(), &mut self.writable);
        self.attached.retain(|&head, members| {
            members.retain(|&member| {
                let rows = std::mem::replace(&mut writable[member as usize], NO_GROUP);
                match (rows, writable[head as usize]) {
                    (NO_GROUP, _) => {}
                    (_, NO_GROUP) => {
                        (writable[head as usize], writable[rows as usize]) = (rows, rows);
                        self.touched.push(head);
                    }
                    (_, into) => {
                        writable[rows as usize] = NO_GROUP;
                        moves.push((rows, into));
                    }
                }
                rows != member
            });
            !members.is_empty()
        });
        self.merge_and_free(&moves);
    }

    fn merge_and_free(&mut self, moves: &[(u32, u32)]) {
        if !moves.is_empty() {
            self.states.merge(moves);
            self.states.free(&moves.iter().map(|&(from, _)| from).collect::<Vec<_>>());
        }
    }

    /// Takes each touched group with its entry in `writable`.
    fn drain_touched(&mut self) -> impl Iterator<Item = (u32, u32)> {
        let entries = self
            .touched
            .drain(..)
            .map(|group| (std::mem::replace(&mut self.writable[group as usize], NO_GROUP), group));
        entries.filter(|&(writable, _)| writable != NO_GROUP)
    }

    pub(super) fn commit(&mut self) {
        let mut moves: Vec<_> =
            self.drain_touched().filter(|(writable, group)| writable != group).collect();
        moves.extend(
            self.attached
                .drain()
                .flat_map(|(head, members)| members.into_iter().map(move |member| (member, head))),
        );
        self.merge_and_free(&moves);
        if !self.released.is_empty() {
            self.states.free(&self.released);
            self.released.clear();
        }
    }

    pub(super) fn roll_back(&mut self) {
        let new: Vec<_> = self
            .drain_touched()
            .filter(|(writable, group)| writable == group)
            .map(|entry| entry.1)
            .collect();
        self.states.free(&new);
        self.frozen.drain(..).for_each(|group| self.is_frozen[group as usize] = false);
        self.attached.clear();
        self.released.clear();
    }

    pub(super) fn memory_size(&self) -> usize {
        self.states.memory_size()
            + self.writable.len() * (size_of::<u32>() + size_of::<bool>() + size_of::<Pane>())
    }
}
