//! Windows found by watching a clock minute by minute.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::grid::Bounds;

pub const DAY: i64 = 24 * 60;

/// A kind of window, in minutes.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Tumble(i64),
    Hop { slide: i64, size: i64 },
    Cumulate { step: i64, size: i64 },
    Part { size: i64, from: i64, to: i64 },
    Cuts,
}

/// What a clock reads in each minute of some days.
pub struct Clock {
    first: i64,
    readings: Vec<i64>,
    /// The minute at which it goes back, and how far.
    setback: Option<(i64, i64)>,
}

impl Clock {
    pub fn watch(zone: &str, minutes: std::ops::Range<i64>) -> Self {
        let zone = TimeZone::get(zone).unwrap();
        let offset = |minute: i64| zone.to_offset(Timestamp::from_second(minute * 60).unwrap());
        let readings: Vec<i64> =
            minutes.clone().map(|at| at + i64::from(offset(at).seconds()) / 60).collect();
        let setback = (minutes.start + 1..)
            .zip(readings.windows(2))
            .find_map(|(at, pair)| (pair[1] <= pair[0]).then(|| (at, pair[0] + 1 - pair[1])));
        Self { first: minutes.start, readings, setback }
    }

    /// Each `(minute, grid time)` at which the clock reads or jumps over `origin + k * step`.
    fn edges(&self, origin: i64, step: i64) -> Vec<(i64, i64)> {
        let twice = self.setback.is_some_and(|(_, change)| step <= change);
        let mut latest = self.readings[0];
        let mut edges = Vec::new();
        for (minute, &reading) in (self.first..).zip(&self.readings).skip(1) {
            let from = if twice { reading.min(latest + 1) } else { latest + 1 };
            let on_grid = (from..=reading).filter(|time| (time - origin) % step == 0);
            edges.extend(on_grid.map(|time| (minute, time)));
            latest = latest.max(reading);
        }
        edges
    }

    /// The `(start, end)` of each window on the grid through `origin`.
    fn windows(&self, kind: Kind, origin: i64) -> Vec<(i64, i64)> {
        let minutes = |step| self.edges(origin, step).into_iter().map(|edge| edge.0).collect();
        match kind {
            Kind::Tumble(size) => {
                let edges: Vec<i64> = minutes(size);
                edges.windows(2).map(|pair| (pair[0], pair[1])).collect()
            }
            Kind::Cumulate { step, size } => {
                let starts = minutes(size);
                let window = |end| Some((*starts.iter().rfind(|&&start| start < end)?, end));
                minutes(step).into_iter().filter_map(window).collect()
            }
            Kind::Hop { slide, size } => self.hops(origin, slide, size),
            Kind::Part { size, from, to } => self.hops(origin + from, size, to - from),
            Kind::Cuts => unreachable!("cuts lie on no grid"),
        }
    }

    fn hops(&self, origin: i64, slide: i64, size: i64) -> Vec<(i64, i64)> {
        let ends = self.edges(origin + size, slide);
        let twice = self.setback.filter(|&(_, change)| slide <= change);
        let window = |(start, local): (i64, i64)| {
            let later = &ends[ends.partition_point(|end| end.0 < start)..];
            let by_clock = later.iter().find(|end| end.1 == local + size)?.0;
            if twice.is_some_and(|(at, change)| size <= change && start < at && by_clock >= at) {
                // A short window lasts for as many ends as it always does.
                let mut after = later.iter().filter(|end| end.0 > start);
                return Some((start, after.nth(((size - 1) / slide) as usize)?.0));
            }
            Some((start, by_clock))
        };
        let mut windows: Vec<_> = self.edges(origin, slide).into_iter().map_while(window).collect();
        for i in (1..windows.len()).rev() {
            let limit = if size > slide { windows[i].1 } else { windows[i].0 };
            windows[i - 1].1 = windows[i - 1].1.min(limit);
        }
        windows
    }

    /// Every window, in seconds. `daily` lists the cuts or the hours, in increasing minutes.
    pub fn bounds(
        &self,
        kind: Kind,
        origin: i64,
        daily: &[(i64, i64)],
        right: bool,
    ) -> Vec<Bounds> {
        let plain = |(start, end): (i64, i64)| seconds(start * 60, end * 60, right);
        let mut ranges = Vec::new();
        for &(from, to) in daily {
            let ends = self.edges(to, DAY).into_iter();
            for (start, local) in self.edges(from, DAY) {
                let end = ends.clone().find(|end| end.1 == local + to - from);
                ranges.extend(end.filter(|end| end.0 > start).map(|end| (start, end.0, local)));
            }
        }
        ranges.sort_unstable();
        let mut all: Vec<Bounds> = match kind {
            Kind::Cuts => ranges.iter().map(|range| plain((range.0, range.1))).collect(),
            _ if daily.is_empty() => self.windows(kind, origin).into_iter().map(plain).collect(),
            _ => (ranges.iter())
                .flat_map(|&(open, close, origin)| {
                    let early_print = right && ranges.iter().all(|other| other.1 != open);
                    let late_print = !right && ranges.iter().all(|other| other.0 != close);
                    let windows = self.windows(kind, origin).into_iter();
                    windows.filter(move |w| (open..close).contains(&w.0)).map(
                        move |(start, end)| {
                            let mut window = plain((start, end.min(close)));
                            window.from -= i64::from(early_print && start == open);
                            window.to += i64::from(late_print && end >= close);
                            window
                        },
                    )
                })
                .collect(),
        };
        all.retain(|window| window.start < window.end);
        all.dedup();
        all
    }
}

/// The window `start..end`, closed on the left or the right.
pub fn seconds(start: i64, end: i64, right: bool) -> Bounds {
    Bounds { start, end, from: start + i64::from(right), to: end + i64::from(right) }
}
