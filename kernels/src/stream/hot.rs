//! All that most rows need of their key.

use std::ops::Range;

use crate::states::NO_GROUP;

/// A row in the `span` ticks from `from` just joins `group`.
#[derive(Clone, Copy)]
pub(super) struct Hot {
    pub(super) from: i64,
    pub(super) span: u64,
    /// The time of the key's latest row, if the plan needs it.
    pub(super) latest: i64,
    pub(super) group: u32,
    /// Whether another shard has the key.
    pub(super) foreign: bool,
    /// Whether [`Table::before`](super::table::Table::before) has the key.
    pub(super) saved: bool,
}

impl Hot {
    /// It takes no row, and its `from` is that of no slice.
    pub(super) const COLD: Self = Self {
        from: i64::MAX,
        span: 0,
        latest: i64::MIN,
        group: NO_GROUP,
        foreign: false,
        saved: false,
    };
    /// It takes every row, and none is later than its latest, so none seems to start a session.
    pub(super) const FOREIGN: Self =
        Self { from: i64::MIN, span: u64::MAX, latest: i64::MAX, foreign: true, ..Self::COLD };

    #[inline]
    pub(super) fn warm(&mut self, times: Range<i64>, group: u32) {
        let span = times.end.max(times.start).abs_diff(times.start);
        (self.from, self.span, self.group) = (times.start, span, group);
    }

    pub(super) fn cool(&mut self) {
        (self.from, self.span) = (Self::COLD.from, Self::COLD.span);
    }
}
