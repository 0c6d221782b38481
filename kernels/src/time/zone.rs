//! A time zone as spans of constant offset, in ticks.

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{Offset, TimeZone};

use super::calendar::{CYCLE_DAYS, floor_div};
use crate::error::{Result, invalid};

/// Beyond any time, yet far from overflowing.
pub(crate) const FAR: i128 = 1 << 100;

const DAY_SECONDS: i64 = 86_400;
const CYCLE_SECONDS: i64 = CYCLE_DAYS * DAY_SECONDS;
/// By 2100 every zone follows a yearly rule, so one calendar cycle from then stands for all later.
const RULES_SETTLED: i64 = 4_102_444_800;

/// The instants `from..to`, between two clock changes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub from: i128,
    pub to: i128,
    /// Local time minus UTC.
    pub offset: i128,
    /// How far the clock went back at `from`. Negative if it went forward.
    pub setback: i128,
}

impl Span {
    /// The local times that the clock shows for a second time as the span starts.
    pub fn repeated(&self) -> std::ops::Range<i128> {
        self.from + self.offset..self.from + self.offset + self.setback
    }
}

/// Converts between instants and local times with a table look-up.
#[derive(Debug)]
pub(crate) struct Zone {
    spans: Vec<Span>,
    /// The span that holds each instant `spans[0].to + (i << shift)`.
    index: Vec<u32>,
    shift: u32,
    /// Ticks in a second.
    second: i128,
    /// Instants from here on repeat the cycle before.
    table_end: i128,
    greatest_change: i128,
}

impl Zone {
    /// A clock that reads the same as the ticks.
    pub fn utc() -> Self {
        Self::of(&TimeZone::UTC, 1)
    }

    /// An IANA zone in any case, or an offset such as `+05:30`, with `second` ticks in a second.
    pub fn named(name: &str, second: i128) -> Result<Self> {
        let name = name.trim();
        let zone = match parse_offset(name) {
            Some(offset) => TimeZone::fixed(offset),
            None if name.eq_ignore_ascii_case("Z") => TimeZone::UTC,
            None => TimeZone::get(name).map_err(|_| {
                invalid!(
                    "unknown timezone '{name}': use a name such as 'America/New_York' or 'UTC', \
                     or an offset such as '+05:30'"
                )
            })?,
        };
        Ok(Self::of(&zone, second))
    }

    fn of(zone: &TimeZone, second: i128) -> Self {
        let ticks = |offset: Offset| i128::from(offset.seconds()) * second;
        let offset = ticks(zone.to_offset(Timestamp::MIN));
        let mut span = Span { from: -FAR, to: FAR, offset, setback: 0 };
        let mut spans = Vec::new();
        let mut table_end = FAR;
        for change in zone.following(Timestamp::MIN) {
            let (at, offset) = (change.timestamp().as_second(), ticks(change.offset()));
            if offset != span.offset {
                let from = i128::from(at) * second;
                spans.push(Span { to: from, ..span });
                span = Span { from, to: FAR, offset, setback: span.offset - offset };
            }
            if at > RULES_SETTLED + CYCLE_SECONDS {
                table_end = i128::from(RULES_SETTLED + CYCLE_SECONDS) * second;
                break;
            }
        }
        spans.push(span);

        // About a hundred days an entry, so that a look-up seldom has to step on.
        let shift = (i128::from(128 * DAY_SECONDS) * second).ilog2();
        let index = (0..)
            .map(|entry| spans[0].to + (entry << shift))
            .take_while(|&instant| instant <= span.from)
            .map(|instant| spans.partition_point(|span| span.to <= instant) as u32)
            .collect();
        let greatest_change = spans.iter().map(|span| span.setback.abs()).max().unwrap_or(0);
        Self { spans, index, shift, second, table_end, greatest_change }
    }

    /// Whether the clock never changes.
    pub fn is_fixed(&self) -> bool {
        self.spans.len() == 1
    }

    /// The furthest that the clock ever jumps, either way.
    pub fn greatest_change(&self) -> i128 {
        self.greatest_change
    }

    /// The span that holds `instant`.
    #[inline]
    pub fn span(&self, instant: i128) -> Span {
        if instant < self.spans[0].to {
            return self.spans[0];
        }
        if instant >= self.table_end {
            return self.distant_span(instant);
        }
        let entry = usize::try_from((instant - self.spans[0].to) >> self.shift).ok();
        let found = entry.and_then(|entry| self.index.get(entry));
        let mut at = found.map_or(self.spans.len() - 1, |&at| at as usize);
        while self.spans[at].to <= instant {
            at += 1;
        }
        self.spans[at]
    }

    #[cold]
    fn distant_span(&self, instant: i128) -> Span {
        let cycle = i128::from(CYCLE_SECONDS) * self.second;
        let moved = (floor_div(instant - self.table_end, cycle) + 1) * cycle;
        let span = self.span(instant - moved);
        Span { from: span.from + moved, to: span.to + moved, ..span }
    }

    /// What the clock reads at `instant`.
    pub fn local(&self, instant: i128) -> i128 {
        instant + self.span(instant).offset
    }

    /// The latest local time that the clock has shown by `instant`.
    pub fn reached(&self, instant: i128) -> i128 {
        let span = self.span(instant);
        (instant + span.offset).max(span.repeated().end - 1)
    }

    /// The first instant at which the clock reads `local` or later.
    pub fn first_instant(&self, local: i128) -> i128 {
        // No offset reaches two days.
        let mut span = self.span(local - i128::from(2 * DAY_SECONDS) * self.second);
        while local - span.offset >= span.to {
            span = self.span(span.to);
        }
        (local - span.offset).max(span.from)
    }
}

/// Reads `+05:30`, `-0800` or `+01`.
pub(super) fn parse_offset(text: &str) -> Option<Offset> {
    let signed = Some(text).filter(|text| text.starts_with(['+', '-']))?;
    DateTimeParser::new().parse_time_zone(signed).ok()?.to_fixed_offset().ok()
}
