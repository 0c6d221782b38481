//! What a stream remembers of one key. Snapshots hold these types as they are declared.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::grid::Bounds;
use crate::output::Starts;

/// A key's rows in one slice or session.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Pane {
    /// The start of the slice, or the time of the session's first row.
    pub(super) from: i64,
    /// The time of its last row. On a grid only its `update_every` span is exact.
    pub(super) last: i64,
    #[serde(skip)]
    pub(super) group: u32,
    /// Whether it has taken rows since waiting rows were last reported.
    pub(super) waiting: bool,
    /// Whether a session was emitted with its present bounds, or an endless window closed with
    /// all the pane's rows.
    pub(super) shown: bool,
}

impl Pane {
    pub(super) fn new(from: i64, last: i64, group: u32) -> Self {
        Self { from, last, group, waiting: true, shown: false }
    }
}

impl Starts for Pane {
    #[inline(always)]
    fn from(&self) -> i64 {
        self.from
    }
}

/// The part of a key that only count windows have.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Numbering {
    /// Rows numbered so far.
    pub(super) rows: i64,
    /// `rows` when a window was last emitted.
    pub(super) emitted_at: i64,
    /// A pane for each row that the clock has not reached, in time order.
    pub(super) queue: VecDeque<Pane>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Key {
    /// In time order.
    pub(super) panes: SmallVec<Pane, 2>,
    /// Every window that this clock emits has been emitted.
    pub(super) clock: i64,
    /// Nothing happens to the key before its clock reads this.
    pub(super) wake: i64,
    /// Whether a window that has not expired holds rows of it.
    pub(super) holds_rows: bool,
    /// With fill: its last emitted window that had rows. Its panes are kept.
    pub(super) previous: Option<Bounds>,
    pub(super) numbering: Option<Box<Numbering>>,
}

impl Default for Key {
    fn default() -> Self {
        Self {
            panes: SmallVec::new(),
            clock: i64::MIN,
            wake: i64::MAX,
            holds_rows: false,
            previous: None,
            numbering: None,
        }
    }
}

impl Clone for Key {
    #[inline]
    fn clone(&self) -> Self {
        Self { panes: self.panes.clone(), numbering: self.numbering.clone(), ..*self }
    }

    /// Every turn copies the keys that it touches, and the derived one would allocate anew.
    #[inline]
    fn clone_from(&mut self, source: &Self) {
        let Self { panes, clock, wake, holds_rows, previous, numbering } = source;
        self.panes.clone_from(panes);
        (self.clock, self.wake, self.holds_rows, self.previous) =
            (*clock, *wake, *holds_rows, *previous);
        self.numbering.clone_from(numbering);
    }
}

impl Key {
    /// Has the next look at the key work everything out anew.
    pub(super) fn stir(&mut self) {
        self.wake = i64::MIN;
    }

    /// Adds newer panes, given newest first, each with the clock that emits it.
    pub(super) fn append(&mut self, panes: impl Iterator<Item = (Pane, i64)>) {
        let own = self.panes.len();
        for (pane, closes) in panes {
            self.panes.push(pane);
            (self.wake, self.holds_rows) = (self.wake.min(closes), true);
        }
        self.panes[own..].reverse();
    }

    /// Every pane that has a group, queued rows too.
    pub(super) fn all_panes(&self) -> impl Iterator<Item = &Pane> {
        self.panes.iter().chain(self.numbering.iter().flat_map(|numbering| &numbering.queue))
    }

    pub(super) fn all_panes_mut(&mut self) -> impl Iterator<Item = &mut Pane> {
        self.panes
            .iter_mut()
            .chain(self.numbering.iter_mut().flat_map(|numbering| &mut numbering.queue))
    }
}
