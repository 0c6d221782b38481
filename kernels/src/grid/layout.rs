//! The general way to find windows and slices: a rhythm, listed ranges, or a rhythm in each range.
//!
//! Times here are `i128`, so nothing overflows, and windows are closed on the left.

use super::ranges::{Range, Ranges};
use super::rhythm::{Extent, Rhythm};
use crate::time::{FAR, Length, TimeAxis};

/// A window's bounds, and the row times `from..to` that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Placed {
    pub from: i128,
    pub to: i128,
    pub start: i128,
    pub end: i128,
}

/// Where all windows lie.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub axis: TimeAxis,
    /// Without one, each range is one window.
    pub rhythm: Option<Rhythm>,
    /// Without any, the rhythm runs through all time.
    pub ranges: Option<Ranges>,
    pub tails: Vec<Length>,
}

impl Layout {
    /// The first window with `to > time`.
    pub fn ending_after(&self, mut time: i128) -> Option<Placed> {
        let zone = self.axis.zone();
        loop {
            let range = self.range_after(time)?;
            let Some(rhythm) = self.rhythm_in(&range) else {
                return Some(place(&range, (range.start, range.end)));
            };
            let mut extent = rhythm.ending_after(zone, range.inside(time));
            if extent.0 < range.start {
                extent = rhythm.starting_after(zone, range.start - 1);
            }
            let window = place(&range, extent);
            if window.start < window.end {
                return Some(window);
            }
            time = window.to;
        }
    }

    /// The first window with `from > time`.
    pub fn starting_after(&self, time: i128) -> Option<Placed> {
        let range = self.range_after(time)?;
        if time < range.from {
            return self.ending_after(time);
        }
        let Some(rhythm) = self.rhythm_in(&range) else { return self.ending_after(range.to) };
        let window = place(&range, rhythm.starting_after(self.axis.zone(), range.inside(time)));
        if window.start < window.end { Some(window) } else { self.ending_after(window.to) }
    }

    /// The window after the one that covers `from..to`.
    pub fn following(&self, from: i128, to: i128) -> Option<Placed> {
        let ending = self.ending_after(to)?;
        // Only a window that shares its end with the last can come before `ending`.
        if !self.slides_over_itself() {
            return Some(ending);
        }
        Some(self.starting_after(from).map_or(ending, |starting| starting.min(ending)))
    }

    /// The neighbouring edges with `from <= time < to`.
    pub fn edges_around(&self, time: i128) -> (i128, i128) {
        let zone = self.axis.zone();
        let range = match self.range_after(time) {
            Some(range) if range.from <= time => range,
            next => {
                let from = self.ranges.as_ref().map_or(-FAR, |all| all.end_before(zone, time));
                return (from, next.map_or(FAR, |range| range.from));
            }
        };
        let Some(rhythm) = self.rhythm_in(&range) else { return (range.from, range.to) };
        let time = range.inside(time);
        let tail_starts = self.tails.iter().map(|&tail| rhythm.tail_starts(tail));
        let lattices = [rhythm.starts, rhythm.ends].into_iter().chain(tail_starts);
        let edges = lattices.flat_map(|edges| [edges.floor(zone, time), edges.next(zone, time).0]);
        let last_tails = self.tails.iter().filter(|_| self.ranges.is_some());
        let edges = edges.chain(last_tails.map(|&tail| rhythm.tail_start(zone, range.end, tail)));
        let (from, to) = edges.fold((-FAR, FAR), |(from, to), edge| {
            if edge <= time { (from.max(edge), to) } else { (from, to.min(edge)) }
        });
        range.rows(from, to)
    }

    /// The first row time in the last `tail` of the window that covers `from..to`.
    pub fn tail_from(&self, from: i128, to: i128, tail: Length) -> i128 {
        let Some(range) = self.range_after(from) else { return from };
        let Some(rhythm) = self.rhythm_in(&range).filter(|rhythm| rhythm.size() != tail) else {
            return from;
        };
        match rhythm.tail_start(self.axis.zone(), to.min(range.end), tail) {
            start if start >= range.end => to,
            start => range.rows(start, to).0.clamp(from, to),
        }
    }

    /// Whether a row can be in several windows.
    pub fn overlaps(&self) -> bool {
        self.rhythm.is_some_and(|rhythm| rhythm.overlaps())
    }

    /// Whether a window that holds `time`, as some does, has `to > limit`.
    pub fn reaches(&self, time: i128, limit: i128) -> bool {
        let longest = self.rhythm.map(|rhythm| rhythm.size().longest(rhythm.ends.day));
        // No clock change adds two days.
        let is_far = longest.is_some_and(|longest| time + longest + 2 * self.axis.day() < limit);
        !is_far && self.ending_after(limit).is_some_and(|window| window.from <= time)
    }

    /// The usual width of a narrow slice, and the usual distance between window ends.
    pub fn typical_widths(&self) -> (i128, i128) {
        let widths = self.ranges.as_ref().map(Ranges::widths).unwrap_or_default();
        let range = widths.get(widths.len() / 2).copied().unwrap_or(FAR);
        let Some(rhythm) = self.rhythm else { return (range, range) };
        let day = rhythm.ends.day;
        let step = rhythm.ends.step.shortest(day).min(range);
        let lengths = self.tails.iter().copied().chain([rhythm.size()]);
        let parts = lengths.map(|length| length.shortest(day) % step).filter(|&part| part > 0);
        let narrowest = parts.map(|part| part.min(step - part)).min().unwrap_or(step);
        // Slivers hold too few rows to size anything by.
        (narrowest.max(step / 16), step)
    }

    fn slides_over_itself(&self) -> bool {
        self.overlaps() && self.rhythm.is_some_and(|rhythm| !rhythm.grows)
    }

    fn range_after(&self, time: i128) -> Option<Range> {
        self.ranges.as_ref().map_or(Some(Range::ALL), |all| all.after(self.axis.zone(), time))
    }

    fn rhythm_in(&self, range: &Range) -> Option<Rhythm> {
        let rhythm = self.rhythm?;
        Some(if self.ranges.is_some() { rhythm.restarted(range.origin) } else { rhythm })
    }
}

fn place(range: &Range, (start, end): Extent) -> Placed {
    let (from, to) = range.rows(start, end);
    Placed { from, to, start, end: end.min(range.end) }
}
