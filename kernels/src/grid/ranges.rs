//! Listed ranges of time: cut points and `hours`.

use crate::error::{Error, Result, invalid};
use crate::time::{FAR, TimeAxis, Zone, floor_div};
use crate::{Closed, Moment, limits};

/// One occurrence of a listed range.
#[derive(Clone, Copy, Debug)]
pub(super) struct Range {
    pub start: i128,
    pub end: i128,
    /// `start..end` widened by a closing print.
    pub from: i128,
    pub to: i128,
    /// The local time that `start` was listed as.
    pub origin: i128,
}

impl Range {
    /// All of time.
    pub const ALL: Self = Self { start: -FAR, end: FAR, from: -FAR, to: FAR, origin: 0 };

    /// The time itself, or for a closing print its neighbour inside the range.
    pub fn inside(&self, time: i128) -> i128 {
        time.clamp(self.start, self.end - 1)
    }

    /// Cuts `from..to` to the range, and gives it the closing print at an edge that it reaches.
    pub fn rows(&self, from: i128, to: i128) -> (i128, i128) {
        (
            if from <= self.start { self.from } else { from },
            if to >= self.end { self.to } else { to },
        )
    }
}

/// Ranges in increasing order that do not overlap.
#[derive(Clone, Debug)]
pub(super) struct Ranges {
    /// Instants, or with `day` local times that span a day at most.
    list: Vec<(i128, i128)>,
    /// Ticks in a day, if the list repeats daily.
    day: Option<i128>,
    /// With `hours`, the side that is closed anyway. The other takes the closing prints.
    prints: Option<Closed>,
}

impl Ranges {
    /// The buckets of `time_bucket_cut`.
    pub fn cuts(buckets: &[(Moment, Moment)], axis: &TimeAxis) -> Result<Self> {
        let Some((first, _)) = buckets.first() else {
            return Err(invalid!("cuts needs at least two points, or one [start, end] pair"));
        };
        if buckets.len() > limits::CUT_BUCKETS {
            return Err(Error::Limit(format!(
                "cuts has {} buckets and the limit is {}: use tumble for evenly spaced ones",
                buckets.len(),
                limits::CUT_BUCKETS
            )));
        }
        if let Some((point, _)) = buckets.iter().find(|(start, end)| start == end) {
            return Err(out_of_order("cuts", point, point));
        }
        if matches!(first, Moment::TimeOfDay(_)) {
            return Self::daily("cuts", buckets, axis);
        }
        let points = buckets.iter().flat_map(|(start, end)| [start, end]);
        let mut ticks = Vec::with_capacity(2 * buckets.len());
        for (point, before) in points.clone().zip([first].into_iter().chain(points)) {
            let tick = i128::from(axis.instant("cuts", point)?);
            if ticks.last().is_some_and(|&last| tick < last) {
                return Err(out_of_order("cuts", before, point));
            }
            ticks.push(tick);
        }
        let list = ticks.chunks(2).map(|pair| (pair[0], pair[1])).collect();
        Ok(Self { list, day: None, prints: None })
    }

    /// The ranges of `hours`, listed in any order.
    pub fn hours(hours: &[(Moment, Moment)], closed: Closed, axis: &TimeAxis) -> Result<Self> {
        let mut hours = hours.to_vec();
        hours.sort_by_key(|(start, _)| axis.time_of_day("hours", start).ok());
        Ok(Self { prints: Some(closed), ..Self::daily("hours", &hours, axis)? })
    }

    /// Reads times of day in order, going on to the next day wherever they go back.
    fn daily(option: &str, pairs: &[(Moment, Moment)], axis: &TimeAxis) -> Result<Self> {
        let day = axis.day();
        let mut list: Vec<(i128, i128)> = Vec::with_capacity(pairs.len());
        let next_at = |point: &Moment, earliest: i128| -> Result<i128> {
            Ok(earliest + (axis.time_of_day(option, point)? - earliest).rem_euclid(day))
        };
        for (i, (start, end)) in pairs.iter().enumerate() {
            let from = next_at(start, list.last().map_or(0, |last| last.1))?;
            let to = next_at(end, from + 1)?;
            let limit = list.first().map_or(from, |first| first.0) + day;
            if from >= limit {
                return Err(out_of_order(option, &pairs[i - 1].1, start));
            } else if to > limit {
                return Err(out_of_order(option, start, end));
            }
            list.push((from, to));
        }
        Ok(Self { list, day: Some(day), prints: None })
    }

    /// The lengths of the ranges, shortest first.
    pub fn widths(&self) -> Vec<i128> {
        let mut widths: Vec<i128> = self.list.iter().map(|(start, end)| end - start).collect();
        widths.sort_unstable();
        widths
    }

    /// The first range whose rows reach past `time`.
    pub fn after(&self, zone: &Zone, time: i128) -> Option<Range> {
        let first = self.position(self.reading(zone, time - 1));
        (first..).map_while(|n| self.range(zone, n)).find(|r| r.start < r.end && r.to > time)
    }

    /// Where the rows of the last range before `time` end, if `time` is in no range.
    pub fn end_before(&self, zone: &Zone, time: i128) -> i128 {
        let next = self.position(self.reading(zone, time));
        let mut earlier = (1..).map_while(|back| self.range(zone, next - back));
        earlier.find(|range| range.start < range.end).map_or(-FAR, |range| range.to)
    }

    /// The first range that ends after `reading`, as listed.
    pub fn listed_after(&self, reading: i128) -> Option<(i128, i128)> {
        self.listed(self.position(reading))
    }

    /// `time` on the clock that the list is written in.
    fn reading(&self, zone: &Zone, time: i128) -> i128 {
        if self.day.is_some() { zone.reached(time) } else { time }
    }

    /// The number of the first range that ends after `reading`.
    fn position(&self, reading: i128) -> i128 {
        let (days, reading) = self.day.map_or((0, reading), |day| {
            let days = floor_div(reading - self.list[0].0, day);
            (days, reading - days * day)
        });
        days * self.list.len() as i128 + self.list.partition_point(|r| r.1 <= reading) as i128
    }

    fn listed(&self, n: i128) -> Option<(i128, i128)> {
        let Some(day) = self.day else { return self.list.get(usize::try_from(n).ok()?).copied() };
        let days = floor_div(n, self.list.len() as i128);
        let (start, end) = self.list[(n - days * self.list.len() as i128) as usize];
        Some((start + days * day, end + days * day))
    }

    /// Range number `n`. A clock change may have left it empty.
    fn range(&self, zone: &Zone, n: i128) -> Option<Range> {
        let (origin, listed_end) = self.listed(n)?;
        let instant = |time| if self.day.is_some() { zone.first_instant(time) } else { time };
        let (start, end) = (instant(origin), instant(listed_end));
        // Where two ranges touch, the edge belongs to the one that `closed` gives it to.
        let print = |closed, time| {
            i128::from(
                self.prints == Some(closed) && {
                    let reading = self.reading(zone, time);
                    self.listed_after(reading).is_none_or(|(start, _)| start > reading)
                },
            )
        };
        let (from, to) = (start - print(Closed::Right, start - 1), end + print(Closed::Left, end));
        Some(Range { start, end, from, to, origin })
    }
}

fn out_of_order(option: &str, earlier: &Moment, later: &Moment) -> Error {
    invalid!(
        "{option} must be increasing and must not overlap, but '{later}' follows '{earlier}'. \
         Times of day may cross midnight once, and span 24 hours at most"
    )
}
