//! One call on a stream: it moves the clocks and visits keys, and then commits or leaves no trace.

use std::ops::Range;

use super::clocks::{Clocks, Spans};
use super::emitter::Emitter;
use super::key::Key;
use super::table::Table;
use crate::block::Block;
use crate::fetch::{self, Fetcher};
use crate::grid::{Bounds, Grid, SliceCache};
use crate::output::{Firing, refuse_gap};
use crate::plan::{Geometry, Layers, Sessions};
use crate::states::NO_GROUP;
use crate::{Result, limits};

/// The plan's geometry, with the origin that the first row gave it.
#[derive(Clone, Copy)]
pub(super) enum Shape<'a> {
    Grid(&'a Grid),
    Session(Sessions),
    Count(&'a crate::plan::Counts),
}

/// What became of a row.
pub(super) enum Taken {
    /// If it names a range, more rows in it can join the same group without being judged.
    Yes(Option<(Range<i64>, u32)>),
    Late,
    Outside,
}

pub(super) struct Turn<'a> {
    pub(super) plan: &'a Layers,
    pub(super) shape: Shape<'a>,
    pub(super) spans: Spans,
    pub(super) slices: &'a mut Option<SliceCache>,
    /// The windows of the last two slices that were asked for. Most keys have the same.
    pub(super) windows: [Bounds; 2],
    pub(super) table: &'a mut Table,
    pub(super) emitter: Emitter<'a>,
    pub(super) clocks: Clocks,
    /// The shared clock when the turn began.
    pub(super) began_at: i64,
    /// Whether every key that gets a row must be noted, for the log of changes.
    pub(super) notes_all_keys: bool,
    pub(super) uses_cohorts: bool,
    /// The positions of the late rows.
    pub(super) late: Vec<i64>,
}

impl Turn<'_> {
    fn needs_own_time(&self) -> bool {
        self.plan.rules.needs_own_time() || matches!(self.shape, Shape::Session(_))
    }

    /// Judges a block's rows in order.
    pub(super) fn push(&mut self, block: Block) -> Result<()> {
        let (times, positions, fetcher) =
            (block.times.clone(), block.positions.clone(), Fetcher::new(&block, 2));
        self.emitter.settle(self.table, false)?;
        self.table.intern(&block.keys, block.len(), &mut self.emitter.ids)?;
        if self.notes_all_keys && self.table.before.len() < self.table.hot.len() {
            self.emitter.ids.iter().for_each(|&id| self.table.save(id));
        }
        let own_rows = match self.table.shard.count {
            1 => times.len(),
            _ => {
                self.emitter.ids.iter().filter(|&&id| !self.table.hot[id as usize].foreign).count()
            }
        };
        self.clocks.rows_in += own_rows as u64;
        let (extent, mut gate) = (block.extent, self.gate());
        self.emitter.begin(block, own_rows < times.len(), self.clocks.latest)?;
        // Such a block closes nothing and has no late row, so no row's time needs a look.
        let only_slice =
            self.only_cohort(extent).filter(|_| extent.greatest < gate && own_rows == times.len());
        if only_slice.is_some() {
            self.clocks.latest = self.clocks.latest.max(extent.greatest);
        }
        for start in (0..times.len()).step_by(fetch::ROWS) {
            let times = &times[..times.len().min(start + fetch::ROWS)];
            fetcher.fetch(start..times.len());
            while let Some(row) = self.next_to_judge(times, gate, only_slice) {
                let (id, time) = (self.emitter.ids[row], times[row]);
                if time >= gate || !self.join_cohort(id, time) {
                    self.judge(id, time, positions.at(row))?;
                    gate = self.gate();
                }
            }
        }
        Ok(())
    }

    /// Takes rows up to one that needs more than its key's [`Hot`](super::hot::Hot).
    #[inline(always)]
    fn next_to_judge(
        &mut self,
        times: &[i64],
        gate: i64,
        only_slice: Option<i64>,
    ) -> Option<usize> {
        match (only_slice, self.needs_own_time()) {
            (Some(from), _) => self.take_rows_of_slice(from, times.len()),
            (None, true) => self.take_plain_rows::<true>(times, gate),
            (None, false) => self.take_plain_rows::<false>(times, gate),
        }
        Some(self.emitter.judged).filter(|&row| row < times.len())
    }

    /// Takes rows for as long as they neither open nor close anything, nor are late.
    fn take_plain_rows<const OWN_TIME: bool>(&mut self, times: &[i64], gate: i64) {
        let start = self.emitter.judged;
        let reach = if let Shape::Session(sessions) = self.shape {
            sessions.reach.unsigned_abs()
        } else {
            u64::MAX
        };
        let (hot, mut latest, mut taken) = (&mut self.table.hot[..], self.clocks.latest, 0);
        for (id, &time) in self.emitter.ids[start..].iter_mut().zip(&times[start..]) {
            let key = &mut hot[*id as usize];
            if time >= gate || time.wrapping_sub(key.from) as u64 >= key.span {
                break;
            }
            if OWN_TIME {
                if time > key.latest && time.abs_diff(key.latest) >= reach {
                    break;
                }
                self.table.latest_before.push((*id, key.latest));
                key.latest = key.latest.max(time);
            }
            (*id, latest, taken) = (key.group, latest.max(time), taken + 1);
        }
        (self.clocks.latest, self.emitter.judged) = (latest, start + taken);
    }

    /// The least time of a row that could ring a timer or be too far ahead.
    #[inline]
    fn gate(&self) -> i64 {
        let rules = &self.plan.rules;
        let next = self.table.clock_timers.next().min(self.table.cohorts.next());
        let closing = rules.watermark.map(|delay| next.saturating_add(delay));
        let closing = closing.filter(|&time| time <= self.clocks.hold).unwrap_or(i64::MAX);
        let ahead = if rules.max_ahead.is_some() && self.clocks.latest == i64::MIN {
            i64::MIN
        } else {
            self.clocks.furthest(rules)
        };
        closing.min(self.table.idle_timers.next()).min(ahead)
    }

    /// Applies every rule to one row.
    fn judge(&mut self, id: u32, time: i64, position: i64) -> Result<()> {
        let (is_foreign, is_stray) =
            (self.table.hot[id as usize].foreign, time > self.clocks.furthest(&self.plan.rules));
        if is_foreign || is_stray {
            self.leave_out(if is_foreign { Taken::Yes(None) } else { Taken::Late }, position);
            if !is_stray {
                self.clocks.latest = self.clocks.latest.max(time);
            }
            return self.ring_timers();
        }
        self.start_cohort(time)?;
        if self.join_cohort(id, time) {
            return self.ring_timers();
        }
        let mut key = self.check_out(id)?;
        let mut taken = match self.shape {
            Shape::Grid(grid) => self.take_on_grid(grid, id, &mut key, time)?,
            Shape::Session(sessions) => self.take_in_session(sessions, id, &mut key, time)?,
            Shape::Count(counts) => self.take_counted(counts, id, &mut key, time)?,
        };
        self.clocks.latest = self.clocks.latest.max(time);
        if self.needs_own_time() && time > self.table.hot[id as usize].latest {
            self.table.set_latest(id, time);
        }
        let firings = self.emitter.firings;
        self.catch_up(id, &mut key)?;
        match &mut taken {
            Taken::Yes(Some((times, group))) if firings == self.emitter.firings => {
                self.warm(id, &key, times, *group)
            }
            Taken::Yes(_) => {}
            _ => self.leave_out(taken, position),
        }
        self.check_in(id, key)?;
        self.ring_timers()
    }

    fn leave_out(&mut self, why: Taken, position: i64) {
        self.emitter.assign(NO_GROUP);
        match why {
            Taken::Late => {
                self.clocks.late += 1;
                self.late.push(position);
            }
            Taken::Outside => self.clocks.outside += 1,
            Taken::Yes(_) => {}
        }
    }

    /// Lets more of a key's rows take the fast path, up to one that would wake it.
    fn warm(&mut self, id: u32, key: &Key, times: &Range<i64>, group: u32) {
        let rules = &self.plan.rules;
        let pane = key
            .panes
            .binary_search_by_key(&times.start, |pane| pane.from)
            .map(|index| key.panes[index].group);
        if pane == Ok(group) && !self.clocks.is_idle(rules, self.table.hot[id as usize].latest) {
            // A row never closes the session that it joins.
            let own_delay = rules.own_delay.filter(|_| !self.is_one_session(key));
            let waking = own_delay.map_or(i64::MAX, |delay| key.wake.saturating_add(delay));
            self.table.hot[id as usize].warm(times.start..times.end.min(waking), group);
        }
    }

    /// Takes a key out of the table, up to date with its clock.
    #[inline]
    pub(super) fn check_out(&mut self, id: u32) -> Result<Box<Key>> {
        let key = self.table.take(id);
        self.caught_up(id, key)
    }

    #[inline]
    fn caught_up(&mut self, id: u32, key: Box<Key>) -> Result<Box<Key>> {
        let mut key = self.with_latest(id, key);
        self.catch_up(id, &mut key)?;
        Ok(key)
    }

    #[inline]
    fn with_latest(&self, id: u32, mut key: Box<Key>) -> Box<Key> {
        if let (Shape::Session(_), Some(newest)) = (self.shape, key.panes.last_mut()) {
            // The fast path extends a session by moving only the key's latest time.
            newest.last = newest.last.max(self.table.hot[id as usize].latest);
        }
        key
    }

    /// Moves a key's clock, emitting what closes and releasing what expires.
    #[inline]
    fn catch_up(&mut self, id: u32, key: &mut Key) -> Result<()> {
        let rules = &self.plan.rules;
        let before = key.clock;
        key.clock = before.max(self.clocks.of_key(rules, self.table.hot[id as usize].latest));
        // With `key_ttl`, how far a key is filled depends on its latest row too.
        if key.clock < key.wake && rules.key_ttl.is_none() {
            return Ok(());
        }
        let closing =
            before.saturating_sub(rules.emit_delay)..key.clock.saturating_sub(rules.emit_delay);
        match self.shape {
            Shape::Grid(grid) => self.advance_on_grid(grid, id, key, closing),
            Shape::Session(sessions) => self.advance_sessions(sessions, id, key, closing),
            Shape::Count(counts) => self.number_queue(counts, id, key, key.clock),
        }
    }

    /// Puts a key back, or forgets it if nothing more can come of it.
    #[inline]
    pub(super) fn check_in(&mut self, id: u32, mut key: Box<Key>) -> Result<()> {
        let rules = &self.plan.rules;
        let goes_on = !key.panes.is_empty()
            || key.previous.is_some()
            || key.numbering.is_some()
            || key.clock > self.clocks.shared(rules);
        if key.holds_rows
            || goes_on && !self.clocks.is_idle(rules, self.table.hot[id as usize].latest)
        {
            self.table.put(self.plan, &self.clocks, id, key);
            return Ok(());
        }
        if let Shape::Count(counts) = self.shape {
            self.emit_counted(counts, id, &mut key, Firing::OnTime)?;
        }
        key.panes.iter().for_each(|pane| self.emitter.ledger.release(pane.group));
        if self.needs_own_time() {
            self.table.set_latest(id, i64::MIN);
        }
        Ok(())
    }

    /// Visits the keys that the clocks have reached.
    #[inline]
    pub(super) fn ring_timers(&mut self) -> Result<()> {
        let (shared, now) = (self.clocks.shared(&self.plan.rules), self.clocks.now());
        if self.table.clock_timers.next() <= shared {
            self.refuse_absurd_jump(shared)?;
        }
        while let Some(id) =
            self.table.clock_timers.ring(shared).or_else(|| self.table.idle_timers.ring(now))
        {
            if self.table.keys[id as usize].is_some() && !self.postpone_session(id, shared) {
                let key = self.table.take_without_cohorts(id);
                let key = self.caught_up(id, key)?;
                self.check_in(id, key)?;
            }
        }
        self.close_cohorts(shared)
    }

    /// One call's output is all in memory, so a jump must not fill too much over all keys together.
    fn refuse_absurd_jump(&self, shared: i64) -> Result<()> {
        let plan = self.plan;
        let goes_on = plan.geometry.is_endless()
            || plan.gaps.as_ref().is_some_and(|gaps| gaps.limit.is_none());
        match self.shape {
            Shape::Grid(grid)
                if goes_on && plan.rules.key_ttl.is_none() && plan.rules.watermark.is_some() =>
            {
                refuse_gap(
                    plan,
                    grid,
                    self.table.clock_timers.next().max(self.began_at)..shared,
                    self.table.live,
                    limits::EMPTY_WINDOWS_PER_JUMP,
                )
            }
            _ => Ok(()),
        }
    }

    /// Emits every window that has not been emitted, and moves the clocks past them.
    pub(super) fn flush(&mut self) -> Result<()> {
        let mut floor = self.clocks.floor;
        for id in self.table.live_ids() {
            let mut key = self.check_out(id)?;
            if let Some(end) = self.emit_rest(id, &mut key, Firing::OnTime)? {
                key.clock = key.clock.max(end.saturating_add(self.plan.rules.emit_delay));
                floor = floor.max(end.saturating_add(self.plan.rules.lateness));
                key.stir();
            }
            self.table.put(self.plan, &self.clocks, id, key);
        }
        self.clocks.floor = floor;
        // Keys that go on without rows follow the new clock with the next call, not at the end of input.
        if self.plan.gaps.is_none() && !self.plan.geometry.is_endless() {
            self.ring_timers()
        } else {
            Ok(())
        }
    }

    /// Lists the windows with rows that have not been emitted. The turn must then be rolled back.
    pub(super) fn list_open_windows(&mut self) -> Result<()> {
        for id in self.table.live_ids() {
            let key = self.table.take(id);
            let mut key = self.with_latest(id, key);
            self.emit_rest(id, &mut key, Firing::Early)?;
        }
        Ok(())
    }

    /// Emits a key's windows as if its input had ended. Returns the clock that closes the last.
    fn emit_rest(&mut self, id: u32, key: &mut Key, firing: Firing) -> Result<Option<i64>> {
        let done = key.clock.saturating_sub(self.plan.rules.emit_delay);
        match self.shape {
            Shape::Grid(grid) => self.emit_rest_on_grid(grid, id, key, done, firing),
            Shape::Session(sessions) => {
                self.emit_sessions(sessions, id, key, done..i64::MAX, firing)
            }
            Shape::Count(counts) => self.emit_rest_counted(counts, id, key, firing),
        }
    }

    /// Notes that a key may have rows that no result has shown.
    #[inline]
    pub(super) fn note_waiting(&mut self, id: u32) {
        let table = &mut *self.table;
        if self.plan.rules.update_every.is_some() {
            if table.waiting.len() > 2 * table.keys.len() {
                table.waiting.sort_unstable();
                table.waiting.dedup();
            }
            table.waiting.push(id);
        }
    }

    /// Emits early results of the open windows that have such rows.
    pub(super) fn report_waiting(&mut self) -> Result<()> {
        // Saving the keys first lets a failed turn find them waiting again.
        let waiting = std::mem::take(&mut self.table.waiting);
        waiting.iter().for_each(|&id| self.table.save(id));
        for id in waiting {
            if !self.table.keys[id as usize]
                .as_ref()
                .is_some_and(|key| key.panes.iter().any(|pane| pane.waiting))
            {
                continue;
            }
            let mut key = self.check_out(id)?;
            match self.shape {
                Shape::Grid(grid) => self.report_on_grid(grid, id, &mut key)?,
                Shape::Session(sessions) => self.report_sessions(sessions, id, &mut key)?,
                Shape::Count(_) => {}
            }
            self.check_in(id, key)?;
        }
        Ok(())
    }
}

impl<'a> Shape<'a> {
    pub(super) fn new(plan: &'a Layers, aligned: Option<&'a Grid>) -> Self {
        match &plan.geometry {
            Geometry::Grid { grid, .. } => Self::Grid(aligned.unwrap_or(grid)),
            Geometry::Session(sessions) => Self::Session(*sessions),
            Geometry::Count(counts) => Self::Count(counts),
        }
    }
}
