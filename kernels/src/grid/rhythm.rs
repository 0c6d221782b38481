//! An endless sequence of windows that start and end on lattices.

use super::lattice::Lattice;
use crate::time::{Length, Span, Zone};

/// A window's `(start, end)` instants. These sort in the order of the sequence.
pub(super) type Extent = (i128, i128);

/// Windows that come at a steady beat of the local clock.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rhythm {
    pub starts: Lattice,
    pub ends: Lattice,
    /// Cumulate: a window ends at every end, and starts at the last start before it. Otherwise
    /// window `k` runs from start `k` to end `k`.
    pub grows: bool,
}

impl Rhythm {
    /// Windows of `size`, one from each of `starts`.
    pub fn sliding(starts: Lattice, size: Length) -> Self {
        Self { starts, ends: starts.plus(size), grows: false }
    }

    /// The same windows from another origin.
    pub fn restarted(self, origin: i128) -> Self {
        Self {
            starts: Lattice { origin, ..self.starts },
            ends: Lattice { origin, ..self.ends },
            ..self
        }
    }

    /// The length of the longest window.
    pub fn size(&self) -> Length {
        if self.grows { self.starts.step } else { self.ends.offset - self.starts.offset }
    }

    /// Whether a time can be in several windows.
    pub fn overlaps(&self) -> bool {
        !self.size().fits_in(self.ends.step, self.ends.day)
    }

    /// The first window that starts after `time`. A clock change may have left it empty.
    pub fn starting_after(&self, zone: &Zone, time: i128) -> Extent {
        let (start, k) = self.starts.next(zone, time);
        if self.grows { self.ending_after(zone, start) } else { self.window_from(zone, start, k) }
    }

    /// The first window that ends after `time`. A clock change may have left it empty.
    pub fn ending_after(&self, zone: &Zone, time: i128) -> Extent {
        if self.grows {
            return (self.starts.floor(zone, time), self.ends.next(zone, time).0);
        }
        let span = zone.span(time);
        if self.is_short_in(&span) && time < span.from + 2 * span.setback {
            // Every end is used again after the setback: first by the windows that were open.
            let k = self.ends.index(time + span.offset) + 1;
            let open = self.window(zone, k + self.ends_repeated(&span));
            return if open.0 < span.from && open.1 > time {
                open
            } else {
                self.window_in(zone, &span, k).max(self.starting_after(zone, span.from - 1))
            };
        }
        let k = self.ends.index(zone.reached(time)) + 1;
        let window = self.window(zone, k);
        if window.1 <= time {
            // A setback cut it short, but not its twin that starts when the clock gets there again.
            self.window_in(zone, &zone.span(zone.span(window.0).to), k)
        } else if window.0 >= span.to {
            window.min(self.starting_after(zone, time))
        } else {
            window
        }
    }

    /// The lattice on which the last `tail` of each window starts.
    pub fn tail_starts(&self, tail: Length) -> Lattice {
        self.ends.plus(tail * -1)
    }

    /// Where the last `tail` before `end` starts. It follows the local clock as a window does.
    pub fn tail_start(&self, zone: &Zone, end: i128, tail: Length) -> i128 {
        let (starts, span) = (self.tail_starts(tail), zone.span(end));
        // `hours` can end a window between two points of the lattice.
        let edge = self.ends.floor(zone, end);
        let is_short = |length: Length| length.months == 0 && length.ticks <= span.setback.abs();
        let start = if is_short(tail) && is_short(starts.step) {
            starts.floor(zone, edge - tail.ticks)
        } else {
            zone.first_instant(starts.at(self.ends.index(zone.reached(edge))))
        };
        start + (end - edge)
    }

    /// Window `k`, from the first time that the clock reads its start.
    fn window(&self, zone: &Zone, k: i128) -> Extent {
        self.window_from(zone, zone.first_instant(self.starts.at(k)), k)
    }

    /// Window `k`, from the time that the clock of `span` reads its start.
    fn window_in(&self, zone: &Zone, span: &Span, k: i128) -> Extent {
        let start = self.starts.at(k) - span.offset;
        (start, self.end_in(zone, span, k))
    }

    /// Window `k`, given the instant at which it starts.
    fn window_from(&self, zone: &Zone, start: i128, k: i128) -> Extent {
        let span = zone.span(start);
        let end = self.end_in(zone, &span, k);
        if end < span.to {
            return (start, end);
        }
        let following = zone.span(span.to);
        if !self.starts.repeats_in(&following) {
            return (start, end);
        }
        let first_repeated = self.starts.index(following.repeated().start - 1) + 1;
        let next = self.window_in(zone, &following, first_repeated);
        // A short window would be many times too long if it waited for the clock to catch up.
        let end = if self.is_short_in(&following) {
            self.end_in(zone, &following, k - self.ends_repeated(&following))
        } else {
            end
        };
        // It must not outlast the next window, nor overlap it if windows never do.
        (start, end.min(if self.overlaps() { next.1 } else { next.0 }))
    }

    /// The first time that the clock reads end `k`, for a window that starts in `span`.
    fn end_in(&self, zone: &Zone, span: &Span, k: i128) -> i128 {
        let local = self.ends.at(k);
        if self.starts.repeats_in(span) && span.repeated().contains(&local) {
            local - span.offset
        } else {
            zone.first_instant(local)
        }
    }

    /// Whether windows start twice as `span` starts, and are no longer than its setback.
    fn is_short_in(&self, span: &Span) -> bool {
        self.starts.repeats_in(span) && self.size().longest(self.ends.day) <= span.setback
    }

    /// How many ends the clock shows again as `span` starts.
    fn ends_repeated(&self, span: &Span) -> i128 {
        self.ends.index(span.repeated().end - 1) - self.ends.index(span.repeated().start - 1)
    }
}
