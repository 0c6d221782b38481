//! What all keys share: the latest time, the clock that follows it, and the counts.

use serde::{Deserialize, Serialize};

use crate::grid::Grid;
use crate::plan::Rules;

/// `i64::MIN` stands for "no time yet" throughout.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Clocks {
    /// The latest time of any row.
    pub(super) latest: i64,
    /// Where the clocks were moved without a row.
    pub(super) floor: i64,
    /// The watermark sees no time later than this.
    pub(super) hold: i64,
    /// The time of the first row, which `align` makes the origin.
    pub(super) first: Option<i64>,
    pub(super) rows_in: u64,
    pub(super) late: u64,
    pub(super) outside: u64,
    pub(super) emitted: u64,
}

impl Default for Clocks {
    fn default() -> Self {
        Self {
            latest: i64::MIN,
            floor: i64::MIN,
            hold: i64::MAX,
            first: None,
            rows_in: 0,
            late: 0,
            outside: 0,
            emitted: 0,
        }
    }
}

impl Clocks {
    /// The least that any key's clock reads.
    #[inline]
    pub(super) fn shared(&self, rules: &Rules) -> i64 {
        let seen = self.latest.min(self.hold);
        rules.watermark.map_or(self.floor, |delay| seen.saturating_sub(delay).max(self.floor))
    }

    /// The latest time that the stream has heard of.
    #[inline]
    pub(super) fn now(&self) -> i64 {
        self.latest.max(self.floor)
    }

    /// The latest time that `max_ahead` lets a row have.
    #[inline]
    pub(super) fn furthest(&self, rules: &Rules) -> i64 {
        rules
            .max_ahead
            .filter(|_| self.latest != i64::MIN)
            .map_or(i64::MAX, |ahead| self.now().saturating_add(ahead))
    }

    /// Whether a key whose latest row had the time `own` has outlived `key_ttl`.
    #[inline]
    pub(super) fn is_idle(&self, rules: &Rules, own: i64) -> bool {
        own != i64::MIN
            && rules
                .key_ttl
                .and_then(|ttl| own.checked_add(ttl))
                .is_some_and(|end| end <= self.now())
    }

    /// The clock of a key whose latest row had the time `own`.
    #[inline]
    pub(super) fn of_key(&self, rules: &Rules, own: i64) -> i64 {
        let mut clock = self.shared(rules);
        if let Some(delay) = rules.own_delay.filter(|_| own != i64::MIN) {
            clock = clock.max(own.saturating_sub(delay));
        }
        if rules.watermark.is_none() && self.is_idle(rules, own) {
            clock = clock.max(self.now().saturating_sub(rules.idle_delay));
        }
        clock
    }
}

/// The spans of `update_every`.
#[derive(Clone, Copy)]
pub(super) struct Spans {
    length: Option<i64>,
    /// The first row time of one of them.
    phase: i64,
}

impl Spans {
    /// Spans that divide a grid's step start with its windows, as that of the first row does.
    pub(super) fn new(rules: &Rules, first_row: Option<(&Grid, i64)>) -> Self {
        let length = rules.update_every.filter(|&length| length > 0);
        let divided = first_row
            .filter(|(grid, _)| length.is_some_and(|length| grid.typical_step() % length == 0));
        let window = divided.and_then(|(grid, time)| grid.window_after(time));
        Self { length, phase: window.map_or(0, |window| window.start).saturating_add(rules.right) }
    }

    /// The first time in a later span than `time`. There is none without the option.
    #[inline]
    pub(super) fn next(self, time: i64) -> i64 {
        let left = |length: i64| {
            length - (time.rem_euclid(length) - self.phase.rem_euclid(length)).rem_euclid(length)
        };
        self.length.map_or(i64::MAX, |length| time.saturating_add(left(length)))
    }
}
