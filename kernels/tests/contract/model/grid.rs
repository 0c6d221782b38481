//! Every window of a grid, written out in a list.

use std::collections::BTreeMap;
use std::ops::Range;

use transom::{Assigner, Closed, Duration, Moment, Window, WindowKind};

use super::{tick, ticks};
use crate::case::Case;
use crate::time_type::TimeType;

/// The list covers these ticks, which reach well past those of any generated row.
const COVERED: Range<i64> = -130..170;

/// A window's bounds, and the first and last tick that it holds. Ordered as windows close.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub end: i64,
    pub start: i64,
    pub first: i64,
    pub last: i64,
}

impl Span {
    pub fn new(start: i64, end: i64, closed: Closed) -> Self {
        let right = i64::from(closed == Closed::Right);
        Self { start, end, first: start + right, last: end - 1 + right }
    }

    pub fn holds(&self, time: i64) -> bool {
        (self.first..=self.last).contains(&time)
    }
}

/// The windows in closing order. For an infinite cumulate, its steps. None for sessions and counts.
pub fn windows(case: &Case) -> Vec<Span> {
    let window = &case.query.window;
    let span = |start, end| Span::new(start, end, window.closed);
    let starts = |step: i64| {
        let origin = origin(case, step);
        COVERED.filter(move |start| (start - origin) % step == 0)
    };
    let mut spans: Vec<Span> = match window.kind {
        WindowKind::Session { .. } | WindowKind::Count { .. } => Vec::new(),
        _ if follows_calendar(case) => from_assigner(case),
        WindowKind::Tumble { size } if !window.hours.is_empty() => {
            within_hours(window, ticks(size))
        }
        WindowKind::Tumble { size } | WindowKind::Cumulate { step: size, size: None } => {
            let (from, to) = window.sub_window.unwrap_or((Duration::Integer(0), size));
            starts(ticks(size)).map(|start| span(start + ticks(from), start + ticks(to))).collect()
        }
        WindowKind::Hop { slide, size } => {
            starts(ticks(slide)).map(|start| span(start, start + ticks(size))).collect()
        }
        WindowKind::Cumulate { step, size: Some(size) } => {
            let (step, size) = (ticks(step), ticks(size));
            let period =
                |start| (1..=size / step).map(move |steps| span(start, start + steps * step));
            starts(size).flat_map(period).collect()
        }
        WindowKind::Cut { ref buckets } => match buckets[0].0 {
            Moment::TimeOfDay(_) => daily(buckets).map(|(start, end)| span(start, end)).collect(),
            _ => buckets.iter().map(|&(start, end)| span(tick(start), tick(end))).collect(),
        },
    };
    spans.sort();
    spans
}

/// The windows of an infinite cumulate over `steps` that hold a row of `key` at `time`.
pub fn running_totals(case: &Case, steps: &[Span], key: u16, time: i64) -> Vec<Span> {
    let step_of = |time: Option<i64>| *steps.iter().find(|step| step.holds(time.unwrap())).unwrap();
    let own = case.rows.iter().filter(|row| case.key_of(row) == key);
    let opening = step_of(own.filter_map(|row| row.time).min());
    let closing = step_of(case.rows.iter().filter_map(|row| row.time).max());
    let steps = steps.iter().filter(|&&step| time <= step.last && step <= closing);
    steps.map(|&step| Span { start: opening.start, first: opening.first, ..step }).collect()
}

fn origin(case: &Case, step: i64) -> i64 {
    let window = &case.query.window;
    let mut times = case.rows.iter().filter_map(|row| row.time);
    let earliest = if case.query.event_time.has_clock() { times.next() } else { times.min() };
    // Whole weeks start on a Monday.
    let zero = |length: i64| if case.time == TimeType::Date && length % 7 == 0 { 4 } else { 0 };
    let round_down = |(length, time): (i64, i64)| time - (time - zero(length)).rem_euclid(length);
    let aligned = window.align.map(ticks).zip(earliest).map(round_down);
    aligned.or(window.origin.map(tick)).unwrap_or(zero(step)) + window.shift.map_or(0, ticks)
}

/// Each day's instance of `ranges`, whose ends may lie past midnight. A tick is an hour.
fn daily(ranges: &[(Moment, Moment)]) -> impl Iterator<Item = (i64, i64)> {
    COVERED.filter(|tick| tick % 24 == 0).flat_map(move |midnight| {
        ranges.iter().map(move |&(from, to)| {
            let start = midnight + tick(from);
            (start, start + (tick(to) - tick(from)).rem_euclid(24))
        })
    })
}

fn within_hours(window: &Window, size: i64) -> Vec<Span> {
    let cut = |(open, close): (i64, i64)| {
        (open..close).step_by(size as usize).map(move |start| {
            let span = Span::new(start, (start + size).min(close), window.closed);
            let first = if span.start == open { open } else { span.first };
            Span { first, last: if span.end == close { close } else { span.last }, ..span }
        })
    };
    daily(&window.hours).flat_map(cut).collect()
}

/// Whether the edges depend on rules that the grid's own tests cover: zones, months, and
/// overlapping windows within hours.
fn follows_calendar(case: &Case) -> bool {
    let window = &case.query.window;
    let zoned = matches!(case.time, TimeType::NewYork(_));
    match window.kind {
        WindowKind::Tumble { size } => zoned || matches!(size, Duration::Interval { .. }),
        WindowKind::Hop { slide: step, .. } | WindowKind::Cumulate { step, .. } => {
            zoned || matches!(step, Duration::Interval { .. }) || !window.hours.is_empty()
        }
        _ => zoned,
    }
}

/// The `(time, start, end)` of every row of the row form, in ticks.
pub fn assign(case: &Case, times: &[Option<i64>]) -> Vec<(i64, i64, i64)> {
    let assigner =
        Assigner::new(&case.time.window(&case.query.window), &case.time.data_type()).unwrap();
    let assigned = assigner.assign(&case.time.column(times.iter().copied())).unwrap();
    let bounds = case.time.read(&assigned.start).into_iter().zip(case.time.read(&assigned.end));
    let row =
        |index: usize| assigned.rows.as_ref().map_or(index, |rows| rows.value(index) as usize);
    bounds
        .enumerate()
        .map(|(index, (start, end))| (times[row(index)].unwrap(), start, end))
        .collect()
}

fn from_assigner(case: &Case) -> Vec<Span> {
    let mut spans = BTreeMap::new();
    for (time, start, end) in assign(case, &COVERED.map(Some).collect::<Vec<_>>()) {
        let span =
            spans.entry((start, end)).or_insert(Span { start, end, first: time, last: time });
        (span.first, span.last) = (span.first.min(time), span.last.max(time));
    }
    spans.into_values().collect()
}
