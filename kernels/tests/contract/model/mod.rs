//! The contract, one row at a time and with no thought for speed. It keeps every row of every
//! window, and shares no logic with the kernels, except that [`grid`] asks them for calendars.

pub mod aggregate;
mod fill;
pub mod grid;

use std::collections::BTreeMap;

use transom::{Closed, Duration, Emit, Fill, Moment, WindowKind};

use crate::case::{Case, Emitted};
use crate::drive::Call;
use crate::keys::KeyLayout;
use crate::row::{Row, Value};
use grid::Span;

pub fn ticks(duration: Duration) -> i64 {
    let Duration::Integer(ticks) = duration else { panic!("{duration:?} is not in ticks") };
    ticks
}

pub fn tick(moment: Moment) -> i64 {
    let (Moment::Integer(tick) | Moment::TimeOfDay(tick)) = moment else {
        panic!("{moment:?} is not a tick")
    };
    tick
}

#[derive(Clone, Default)]
struct Held {
    rows: Vec<usize>,
    /// Whether it has been emitted as closed.
    fired: bool,
    /// Whether it took a row of the current batch.
    touched: bool,
}

#[derive(Default)]
struct Key {
    latest: Option<i64>,
    /// Whether any window has taken a row.
    counted: bool,
    windows: BTreeMap<Span, Held>,
    /// In count windows, the rows without a number yet, and those with one.
    waiting: Vec<usize>,
    numbered: Vec<usize>,
}

/// Replays a case's rows as a stream. Without a watermark nothing closes before the flush, which
/// makes it the model of a bounded query too.
pub struct Model<'a> {
    case: &'a Case,
    grid: Vec<Span>,
    keys: BTreeMap<u16, Key>,
    latest: Option<i64>,
    advanced: Option<i64>,
    held: Option<i64>,
    flushed: bool,
    emitted: Vec<Emitted>,
    pushed: usize,
    /// The positions of the late rows.
    pub late: Vec<u64>,
    /// How many rows are in no window.
    pub outside: u64,
}

impl<'a> Model<'a> {
    pub fn new(case: &'a Case) -> Self {
        Self {
            case,
            grid: grid::windows(case),
            keys: BTreeMap::new(),
            latest: None,
            advanced: None,
            held: None,
            flushed: false,
            emitted: Vec::new(),
            pushed: 0,
            late: Vec::new(),
            outside: 0,
        }
    }

    /// The model at the end of a bounded query.
    pub fn bounded(case: &'a Case) -> Self {
        let mut model = Self::new(case);
        model.push(case.rows.len());
        // Without key columns the one key exists, and is filled, even if it has no rows.
        if matches!(case.keys, KeyLayout::None) && !case.query.event_time.has_clock() {
            model.keys.entry(0).or_default().counted = true;
        }

        if case.query.event_time.flush {
            model.flush();
        }
        model
    }

    /// Takes the case's next `count` rows as one batch.
    pub fn push(&mut self, count: usize) {
        for position in self.pushed..self.pushed + count {
            self.push_row(position);
        }
        self.pushed += count;
        if self.case.query.event_time.update_every.map(ticks) == Some(0) {
            for (&key, state) in &mut self.keys {
                for (&span, held) in &mut state.windows {
                    if std::mem::take(&mut held.touched) && !held.fired {
                        self.emitted.push(result(self.case, key, span, &held.rows, "early"));
                    }
                }
            }
        }
    }

    /// A call between batches. Only the end of the input flushes count windows or fills.
    pub fn call(&mut self, call: Call) {
        let moved_to = match call {
            Call::Nothing | Call::ReportWaiting => None,
            Call::Advance(to) => Some(to),
            Call::Hold(at) => {
                let before = self.watermark();
                self.held = at;
                before
            }
            Call::Flush => {
                let windows = self.keys.values().flat_map(|state| &state.windows);
                let unsent = windows.filter(|(_, held)| !(held.fired && updates(self.case)));
                unsent.map(|(span, _)| span.last + 1 + self.lateness()).max()
            }
        };
        self.advanced = self.advanced.max(moved_to);
        self.fire_all(false);
    }

    pub fn flush(&mut self) {
        self.flushed = true;
        self.fire_all(true);
    }

    /// Everything emitted so far.
    pub fn emitted(&self) -> Vec<Emitted> {
        let mut emitted = self.emitted.clone();
        for (&key, _) in self.keys.iter().filter(|(_, state)| state.counted) {
            let waits = !self.flushed && !updates(self.case);
            let clock =
                self.clock(key).map(|clock| if waits { clock - self.lateness() } else { clock });
            emitted.extend(fill::empty_windows(
                self.case,
                &self.grid,
                key,
                &self.emitted,
                clock,
                self.flushed,
            ));
        }
        emitted
    }

    /// The windows that have rows and have not closed.
    pub fn open(&self) -> Vec<Emitted> {
        let windows = self
            .keys
            .iter()
            .flat_map(|(&key, state)| state.windows.iter().map(move |window| (key, window)));
        let open = windows.filter(|(_, (_, held))| !held.fired);
        open.map(|(key, (&span, held))| result(self.case, key, span, &held.rows, "early")).collect()
    }

    fn lateness(&self) -> i64 {
        self.case.query.event_time.lateness.map_or(0, ticks)
    }

    /// The least that any key's clock reads.
    pub fn watermark(&self) -> Option<i64> {
        let seen = self.latest.map(|latest| latest.min(self.held.unwrap_or(latest)));
        let delayed =
            seen.zip(self.case.query.event_time.watermark).map(|(seen, delay)| seen - ticks(delay));
        delayed.max(self.advanced)
    }

    /// A window of `key` is closed once this is past its last tick.
    fn clock(&self, key: u16) -> Option<i64> {
        let rules = &self.case.query.event_time;
        let own = self.keys.get(&key).and_then(|state| state.latest);
        let delayed = own.zip(rules.key_watermark).map(|(own, delay)| own - ticks(delay));
        let resolved =
            own.zip(rules.resolution).map(|(own, span)| match self.case.query.window.closed {
                Closed::Left => own + ticks(span),
                Closed::Right => own + 1,
            });
        self.watermark().max(delayed).max(resolved)
    }

    fn push_row(&mut self, position: usize) {
        let (query, row) = (&self.case.query, &self.case.rows[position]);
        let key = self.case.key_of(row);
        if query.time.is_none() {
            self.keys.entry(key).or_default().waiting.push(position);
            return self.fire(key, false);
        }
        let Some(time) = row.time else {
            self.outside += 1;
            return;
        };
        if self
            .latest
            .zip(query.event_time.max_ahead)
            .is_some_and(|(latest, most)| time > latest + ticks(most))
        {
            return self.late.push(position as u64);
        }
        self.keys.entry(key).or_default();
        match self.judge(key, time, position) {
            Some(true) => self.state(key).counted = true,
            Some(false) => self.late.push(position as u64),
            None => self.outside += 1,
        }
        self.latest = self.latest.max(Some(time));
        self.state(key).latest = self.state(key).latest.max(Some(time));
        if query.event_time.has_clock() {
            self.fire_all(false);
        }
    }

    fn state(&mut self, key: u16) -> &mut Key {
        self.keys.get_mut(&key).unwrap()
    }

    /// Offers a row to its windows. Gives whether one took it, or `None` if it has none.
    fn judge(&mut self, key: u16, time: i64, position: usize) -> Option<bool> {
        let (clock, lateness) = (self.clock(key), self.lateness());
        let alive = |span: &Span| clock <= Some(span.last + lateness);
        let spans = match self.case.query.window.kind {
            WindowKind::Count { .. } => {
                let on_time = clock <= Some(time);
                self.state(key).waiting.extend(on_time.then_some(position));
                return Some(on_time);
            }
            WindowKind::Session { gap } => {
                let (parts, merged) = self.session(key, time, ticks(gap));
                if alive(&merged) {
                    self.merge(key, &parts, merged);
                }
                vec![merged]
            }
            WindowKind::Cumulate { size: None, .. } => {
                grid::running_totals(self.case, &self.grid, key, time)
            }
            _ => self.grid.iter().copied().filter(|span| span.holds(time)).collect(),
        };
        for &span in spans.iter().filter(|span| alive(span)) {
            self.take(key, span, position, clock > Some(span.last));
        }
        (!spans.is_empty()).then(|| spans.iter().any(alive))
    }

    /// The sessions that a row at `time` would join, and the one that they would become.
    fn session(&self, key: u16, time: i64, gap: i64) -> (Vec<Span>, Span) {
        let reach = gap - i64::from(self.case.query.window.closed == Closed::Left);
        let near = |span: &Span| span.first <= time + reach && time <= span.last;
        let parts: Vec<Span> = self.keys[&key].windows.keys().copied().filter(near).collect();
        let start = parts.iter().map(|part| part.start).fold(time, i64::min);
        let newest = parts.iter().map(|part| part.end - gap).fold(time, i64::max);
        (parts, Span { start, end: newest + gap, first: start, last: newest + reach })
    }

    fn merge(&mut self, key: u16, parts: &[Span], merged: Span) {
        for &part in parts.iter().filter(|&&part| part != merged) {
            let held = self.state(key).windows.remove(&part).unwrap();
            if held.fired && updates(self.case) {
                self.emitted.push(result(self.case, key, part, &held.rows, "retract"));
            }
            self.state(key).windows.entry(merged).or_default().rows.extend(held.rows);
        }
    }

    fn take(&mut self, key: u16, span: Span, position: usize, closed: bool) {
        let case = self.case;
        let held = self.keys.get_mut(&key).unwrap().windows.entry(span).or_default();
        if let Some(every @ 1..) = case.query.event_time.update_every.map(ticks) {
            let part = |&position: &usize| (case.rows[position].time.unwrap() - span.first) / every;
            if !closed
                && held.rows.iter().map(part).max().is_some_and(|earlier| earlier < part(&position))
            {
                self.emitted.push(result(case, key, span, &held.rows, "early"));
            }
        }
        held.rows.push(position);
        (held.fired, held.touched) = (closed, true);
        if closed && updates(case) {
            self.emitted.push(result(case, key, span, &held.rows, "late"));
        }
    }

    fn fire_all(&mut self, flush: bool) {
        for key in self.keys.keys().copied().collect::<Vec<_>>() {
            self.fire(key, flush);
        }
    }

    /// Emits and drops what the key's clock has passed.
    fn fire(&mut self, key: u16, flush: bool) {
        let clock = if flush { Some(i64::MAX) } else { self.clock(key) };
        if let WindowKind::Count { size, slide } = self.case.query.window.kind {
            return self.count(key, size as usize, slide as usize, clock);
        }
        let (case, lateness) = (self.case, self.lateness());
        self.keys.get_mut(&key).unwrap().windows.retain(|&span, held| {
            let (closed, expired) = (clock > Some(span.last), clock > Some(span.last + lateness));
            if if updates(case) { closed && !held.fired } else { expired } {
                self.emitted.push(result(case, key, span, &held.rows, "on_time"));
            }
            held.fired = closed;
            !expired
        });
    }

    /// Numbers the rows that the clock has reached, and emits the count windows that they end.
    fn count(&mut self, key: u16, size: usize, slide: usize, clock: Option<i64>) {
        let (case, state) = (self.case, self.keys.get_mut(&key).unwrap());
        state.waiting.sort_by_key(|&position| order(case, position));
        let reached = state.waiting.partition_point(|&position| order(case, position).0 <= clock);
        let finished = state.numbered.len() / slide;
        state.numbered.extend(state.waiting.drain(..reached));
        let rows = state.numbered.len();
        let windows = if clock == Some(i64::MAX) { rows.div_ceil(slide) } else { rows / slide };
        for stop in (finished + 1..=windows).map(|window| window * slide) {
            let (start, end) = (stop.saturating_sub(size), stop.min(rows));
            let span = Span::new(start as i64, end as i64, Closed::Left);
            self.emitted.push(result(case, key, span, &state.numbered[start..end], "on_time"));
        }
    }
}

fn updates(case: &Case) -> bool {
    case.query.event_time.emit == Emit::Updates || case.query.event_time.update_every.is_some()
}

/// Time order, with ties in input order.
fn order(case: &Case, position: usize) -> (Option<i64>, usize) {
    (case.query.time.as_ref().and(case.rows[position].time), position)
}

fn result(case: &Case, key: u16, span: Span, positions: &[usize], firing: &str) -> Emitted {
    let mut positions = positions.to_vec();
    positions.sort_by_key(|&position| order(case, position));
    let value = |metric: &transom::Metric| {
        let in_tail =
            |row: &&Row| metric.tail.is_none_or(|tail| row.time > Some(span.last - ticks(tail)));
        let rows = positions.iter().map(|&position| &case.rows[position]).filter(in_tail);
        let value = aggregate::compute(metric, rows.collect());
        value.float().filter(|_| metric.fill == Fill::Linear).map_or(value, Value::Float)
    };
    let values = case.query.metrics.iter().map(value).collect();
    Emitted {
        key,
        start: span.start,
        end: span.end,
        firing: updates(case).then(|| firing.to_owned()),
        values,
    }
}
