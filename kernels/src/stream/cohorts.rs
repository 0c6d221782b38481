//! Panes that are kept by slice, not by key.
//!
//! Under a plain watermark, all keys' windows of one slice close together. A key whose rows keep
//! to the newest slice then needs no [`Key`](super::key::Key), no timer and no copy to undo it. Any
//! other row moves the key's panes out of here, so they are always newer than those that it holds.

use std::collections::VecDeque;
use std::ops::Range;

use super::key::Pane;
use crate::grid::Bounds;
use crate::states::NO_GROUP;

/// Members are numbered in the order in which they joined. No member has this number.
const NOBODY: u64 = 0;

/// The panes of one slice.
#[derive(Clone)]
pub(super) struct Cohort {
    pub(super) times: Range<i64>,
    pub(super) window: Bounds,
    /// The clock that emits it.
    pub(super) closes: i64,
    first_member: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Member {
    pub(super) key: u32,
    /// [`NO_GROUP`] once the pane has moved to its key.
    pub(super) group: u32,
    /// The key's member of an earlier cohort.
    previous: u64,
}

pub(super) struct Cohorts {
    /// In time order. Closed ones stay until the turn commits.
    cohorts: VecDeque<Cohort>,
    closed: usize,
    members: VecDeque<Member>,
    /// The numbers of the first of `members`, and of the first whose cohort is open.
    first: u64,
    first_open: u64,
    /// By key, its newest member.
    newest: Vec<u64>,
    /// The lengths of `cohorts` and `members` when the turn began.
    committed: (usize, usize),
    /// The members that this turn moved out, with their groups.
    moved: Vec<(u64, u32)>,
}

impl Cohorts {
    pub(super) fn new() -> Self {
        Self {
            cohorts: VecDeque::new(),
            closed: 0,
            members: VecDeque::new(),
            first: NOBODY + 1,
            first_open: NOBODY + 1,
            newest: Vec::new(),
            committed: (0, 0),
            moved: Vec::new(),
        }
    }

    /// The newest cohort, unless it has closed.
    #[inline]
    pub(super) fn frontier(&self) -> Option<&Cohort> {
        self.cohorts.back().filter(|_| self.closed < self.cohorts.len())
    }

    /// The clock that emits the oldest open cohort.
    #[inline]
    pub(super) fn next(&self) -> i64 {
        self.cohorts.get(self.closed).map_or(i64::MAX, |cohort| cohort.closes)
    }

    /// Starts a cohort after all the others.
    pub(super) fn start(&mut self, times: Range<i64>, window: Bounds, closes: i64) {
        self.cohorts.push_back(Cohort { times, window, closes, first_member: self.end() });
    }

    /// Whether the key has panes here.
    #[inline]
    pub(super) fn has(&self, key: u32) -> bool {
        self.newest_of(key) >= self.first_open
    }

    /// The group of the key's pane in the frontier.
    #[inline]
    pub(super) fn group_in_frontier(&self, key: u32) -> Option<u32> {
        let number = self.newest_of(key);
        (number >= self.frontier()?.first_member).then(|| self.member(number).group)
    }

    /// Gives the key a pane in the frontier.
    #[inline]
    pub(super) fn join(&mut self, key: u32, group: u32) {
        if self.newest.len() <= key as usize {
            self.newest.resize(key as usize + 1, NOBODY);
        }
        let number = self.end();
        let previous = std::mem::replace(&mut self.newest[key as usize], number);
        self.members.push_back(Member { key, group, previous });
    }

    /// The key's panes, newest first, each with the clock that emits it.
    pub(super) fn panes(&self, key: u32) -> impl Iterator<Item = (Pane, i64)> {
        self.numbers(key).map(|number| {
            let later = self.cohorts.partition_point(|cohort| cohort.first_member <= number);
            let Cohort { times, closes, .. } = &self.cohorts[later - 1];
            (Pane::new(times.start, times.start, self.member(number).group), *closes)
        })
    }

    /// Gives up the key's panes.
    pub(super) fn move_out(&mut self, key: u32) {
        let mut number = std::mem::replace(&mut self.newest[key as usize], NOBODY);
        while number >= self.first_open {
            let member = &mut self.members[(number - self.first) as usize];
            self.moved.push((number, std::mem::replace(&mut member.group, NO_GROUP)));
            number = member.previous;
        }
    }

    /// Closes the oldest open cohort if `clock` emits it. Returns it, and its members' numbers.
    pub(super) fn close(&mut self, clock: i64) -> Option<(Cohort, Range<u64>)> {
        let cohort = self.cohorts.get(self.closed).filter(|cohort| cohort.closes <= clock)?.clone();
        self.closed += 1;
        self.first_open = self.cohorts.get(self.closed).map_or(self.end(), |c| c.first_member);
        let members = cohort.first_member..self.first_open;
        Some((cohort, members))
    }

    pub(super) fn members(&self, numbers: Range<u64>) -> impl Iterator<Item = &Member> {
        self.members
            .range((numbers.start - self.first) as usize..(numbers.end - self.first) as usize)
    }

    #[inline]
    fn member(&self, number: u64) -> Member {
        self.members[(number - self.first) as usize]
    }

    pub(super) fn commit(&mut self) {
        self.cohorts.drain(..std::mem::take(&mut self.closed));
        self.members.drain(..(self.first_open - self.first) as usize);
        self.first = self.first_open;
        self.committed = (self.cohorts.len(), self.members.len());
        self.moved.clear();
    }

    /// Undoes the turn, and calls `left` with each key that it gave a pane.
    pub(super) fn roll_back(&mut self, mut left: impl FnMut(u32)) {
        (self.closed, self.first_open) = (0, self.first);
        self.cohorts.truncate(self.committed.0);
        for Member { key, previous, .. } in self.members.drain(self.committed.1..).rev() {
            self.newest[key as usize] = previous;
            left(key);
        }
        for (number, group) in self.moved.drain(..) {
            if let Some(member) = self.members.get_mut((number - self.first) as usize) {
                member.group = group;
                let newest = &mut self.newest[member.key as usize];
                *newest = number.max(*newest);
            }
        }
    }

    pub(super) fn memory_size(&self) -> usize {
        self.cohorts.len() * size_of::<Cohort>()
            + self.members.len() * size_of::<Member>()
            + size_of_val(&self.newest[..])
    }

    #[inline]
    fn end(&self) -> u64 {
        self.first + self.members.len() as u64
    }

    #[inline]
    fn newest_of(&self, key: u32) -> u64 {
        self.newest.get(key as usize).copied().unwrap_or(NOBODY)
    }

    fn numbers(&self, key: u32) -> impl Iterator<Item = u64> {
        let open = |number: u64| Some(number).filter(|&number| number >= self.first_open);
        std::iter::successors(open(self.newest_of(key)), move |&n| open(self.member(n).previous))
    }
}
