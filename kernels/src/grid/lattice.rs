//! Evenly spaced local times, and the instants at which a zone's clock reads them.

use crate::time::{Length, Span, Zone, add_months};

/// The local times `origin + k * step + offset`, for every integer `k`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lattice {
    pub origin: i128,
    /// Months or ticks, not both.
    pub step: Length,
    pub offset: Length,
    /// Ticks in a day.
    pub day: i128,
}

impl Lattice {
    /// The lattice whose point `k` lies `length` after this one's.
    pub fn plus(self, length: Length) -> Self {
        Self { offset: self.offset + length, ..self }
    }

    /// Whether all points are the same number of ticks apart.
    pub fn is_regular(&self) -> bool {
        self.step.months == 0 && self.offset.months == 0
    }

    /// Point `k`. All months are added at once, so a short one does not clamp those after it.
    pub fn at(&self, k: i128) -> i128 {
        let months = k * self.step.months + self.offset.months;
        add_months(self.origin + k * self.step.ticks, months, self.day) + self.offset.ticks
    }

    /// The last `k` whose point is at or before `local`.
    pub fn index(&self, local: i128) -> i128 {
        let first = self.origin + self.offset.average(self.day);
        let mut k = self.step.count_in(local - first, self.day);
        if !self.is_regular() {
            while self.at(k) > local {
                k -= 1;
            }
            while self.at(k + 1) <= local {
                k += 1;
            }
        }
        k
    }

    /// Whether the points that the clock shows again as `span` starts are edges again.
    pub fn repeats_in(&self, span: &Span) -> bool {
        self.step.months == 0 && self.step.ticks <= span.setback
    }

    /// The last edge at or before the instant `time`.
    pub fn floor(&self, zone: &Zone, time: i128) -> i128 {
        let span = zone.span(time);
        if self.repeats_in(&span) {
            let edge = self.at(self.index(time + span.offset)) - span.offset;
            if edge >= span.from {
                return edge;
            }
        }
        zone.first_instant(self.at(self.index(zone.reached(time))))
    }

    /// The first edge after the instant `time`, and the first `k` whose point lies there.
    pub fn next(&self, zone: &Zone, time: i128) -> (i128, i128) {
        let next_in = |span: &Span, time: i128| {
            let k = self.index(time + span.offset) + 1;
            (self.at(k) - span.offset, k)
        };
        let span = zone.span(time);
        if self.repeats_in(&span) && time < span.from + span.setback {
            return next_in(&span, time);
        }
        let k = self.index(zone.reached(time)) + 1;
        let edge = zone.first_instant(self.at(k));
        if edge >= span.to {
            let following = zone.span(span.to);
            if self.repeats_in(&following) {
                return next_in(&following, span.to - 1);
            }
        }
        (edge, k)
    }
}
