//! Event time for windows on a grid.

use std::ops::Range;

use super::key::Key;
use super::turn::{Taken, Turn};
use crate::grid::{Bounds, Grid, SliceCache};
use crate::output::{Course, Firing, Horizon, Step, Walk};
use crate::{Emit, Result, WindowKind};

impl<'a> Turn<'a> {
    /// How a key's windows go on while input lasts, with its windows emitted up to `clock`.
    fn course(&self, grid: &'a Grid, id: u32, key: &Key, clock: i64) -> Course<'a> {
        let (plan, own) = (self.plan, self.table.hot[id as usize].latest);
        // An endless window outlives `key_ttl` until it has shown all its rows.
        let ttl = plan.rules.key_ttl.filter(|_| own != i64::MIN && !self.owes_endless_window(key));
        let closed_by =
            ttl.map_or(i64::MAX, |ttl| own.saturating_add(ttl).saturating_add(plan.rules.right));
        let has_begun = !key.panes.is_empty() || key.previous.is_some();
        Course {
            plan,
            grid,
            gaps: plan.gaps.as_ref().filter(|_| has_begun),
            horizon: Horizon { closed_by, clock, last_row: None },
        }
    }

    fn owes_endless_window(&self, key: &Key) -> bool {
        self.plan.geometry.is_endless() && key.panes.iter().any(|pane| !pane.shown)
    }

    pub(super) fn take_on_grid(
        &mut self,
        grid: &'a Grid,
        id: u32,
        key: &mut Key,
        time: i64,
    ) -> Result<Taken> {
        let (rules, spans, endless) =
            (&self.plan.rules, self.spans, self.plan.geometry.is_endless());
        let slice = self.slices.get_or_insert_with(|| SliceCache::new(grid)).get(time)?;
        if !slice.covered {
            return Ok(Taken::Outside);
        }
        let expiry = key.clock.saturating_sub(rules.lateness);
        let mut first = None;
        if time < expiry || rules.emit == Emit::Updates {
            first =
                grid.window_after(time.max(expiry)).filter(|window| endless || window.from <= time);
            if first.is_none() {
                return Ok(Taken::Late);
            }
        }
        if let Some(gaps) =
            self.plan.gaps.as_ref().filter(|gaps| {
                gaps.after.is_some() && key.panes.is_empty() && key.previous.is_none()
            })
        {
            // A new key is filled from `fill_from`, as if it had always been there.
            let done = key.clock.saturating_sub(rules.emit_delay);
            let course = Course { gaps: Some(gaps), ..self.course(grid, id, key, done) };
            self.emit_on_grid(&course, id, key, i64::MIN..done, Firing::OnTime)?;
        }
        // A cumulate's expired steps have become one pane, which spans them all.
        let index = key.panes.partition_point(|pane| pane.last < slice.from);
        let place = if key.panes.get(index).is_some_and(|pane| pane.from <= slice.from) {
            Ok(index)
        } else {
            Err(index)
        };
        if spans.next(time) != i64::MAX
            && !place.is_ok_and(|index| time < spans.next(key.panes[index].last))
        {
            self.emit_early(grid, id, key, time, first)?;
        }
        match place {
            Ok(index) => {
                self.emitter.join_pane(&mut key.panes[index], time);
                key.panes[index].shown = false;
            }
            Err(index) => {
                key.panes.insert(index, self.emitter.open_pane(slice.from, time));
                key.stir();
            }
        }
        self.note_waiting(id);

        if let Some(closed) =
            first.filter(|window| rules.emit == Emit::Updates && window.to <= key.clock)
        {
            self.emit_late(grid, id, key, time, closed)?;
            return Ok(Taken::Yes(None));
        }
        let pane = &key.panes[index];
        Ok(Taken::Yes(Some((slice.from..slice.to.min(spans.next(pane.last)), pane.group))))
    }

    /// Calls `visit` with `first` and the following windows that hold `time`, until it says to stop.
    fn for_each_window(
        &mut self,
        grid: &Grid,
        time: i64,
        mut next: Option<Bounds>,
        mut visit: impl FnMut(&mut Self, Bounds) -> Result<bool>,
    ) -> Result<()> {
        let last_from =
            if self.plan.geometry.is_endless() { self.clocks.now().max(time) } else { time };
        while let Some(window) = next.filter(|window| window.from <= last_from) {
            next = if visit(self, window)? { grid.next_window(&window) } else { None };
        }
        Ok(())
    }

    /// Emits the open windows of a row that it takes into a later `update_every` span.
    fn emit_early(
        &mut self,
        grid: &'a Grid,
        id: u32,
        key: &mut Key,
        time: i64,
        first: Option<Bounds>,
    ) -> Result<()> {
        let course = self.course(grid, id, key, key.clock);
        self.for_each_window(grid, time, first, |turn, window| {
            let step = course.step(window, &key.panes);
            let last = key.panes[step.panes.clone()].last();
            if window.to > key.clock && last.is_some_and(|pane| turn.spans.next(pane.last) <= time)
            {
                turn.emitter.fire(
                    turn.table,
                    id,
                    &step.bounds,
                    &key.panes[step.panes],
                    Firing::Early,
                )?;
            }
            Ok(true)
        })
    }

    /// Emits again the closed windows of a row, from `first` on.
    fn emit_late(
        &mut self,
        grid: &'a Grid,
        id: u32,
        key: &mut Key,
        time: i64,
        first: Bounds,
    ) -> Result<()> {
        let (course, was_first, mut last_to) =
            (self.course(grid, id, key, key.clock), key.previous.is_none(), first.to);
        self.for_each_window(grid, time, Some(first), |turn, window| {
            if window.to <= key.clock {
                let step = course.step(window, &key.panes);
                turn.emit_step(id, key, &step, Firing::Late)?;
                last_to = window.to;
            }
            Ok(window.to <= key.clock)
        })?;
        if was_first && self.plan.gaps.is_some() {
            self.emit_on_grid(&course, id, key, last_to..key.clock, Firing::OnTime)?;
        }
        Ok(())
    }

    fn emit_step(&mut self, id: u32, key: &mut Key, step: &Step, firing: Firing) -> Result<()> {
        self.emitter.fire(self.table, id, &step.bounds, &key.panes[step.panes.clone()], firing)?;
        if self.plan.geometry.is_endless() && firing == Firing::OnTime {
            key.panes[step.panes.clone()].iter_mut().for_each(|pane| pane.shown = true);
        }
        if self.plan.gaps.is_some()
            && key.previous.is_none_or(|previous| {
                (previous.to, previous.from) < (step.bounds.to, step.bounds.from)
            })
        {
            key.previous = Some(step.bounds);
        }
        Ok(())
    }

    /// Emits the windows that close after `closing.start` and by `closing.end`.
    /// Returns when the last of them closes, and when the next will.
    fn emit_on_grid(
        &mut self,
        course: &Course<'_>,
        id: u32,
        key: &mut Key,
        closing: Range<i64>,
        firing: Firing,
    ) -> Result<(Option<i64>, Option<i64>)> {
        let (mut walk, mut last) = (Walk::new(closing.start, key.previous), None);
        self.emitter.end_gap();
        while let Some(step) = walk.next(course, &key.panes)? {
            if step.bounds.to > closing.end {
                return Ok((last, Some(step.bounds.to)));
            }
            last = Some(step.bounds.to);
            if step.panes.is_empty() {
                let previous = key.previous.map(|previous| course.step(previous, &key.panes));
                let previous =
                    previous.map(|previous| (previous.bounds, &key.panes[previous.panes]));
                self.emitter.fire_gap(self.table, id, &step.bounds, previous)?;
            } else {
                self.emit_step(id, key, &step, firing)?;
            }
        }
        Ok((last, None))
    }

    pub(super) fn advance_on_grid(
        &mut self,
        grid: &'a Grid,
        id: u32,
        key: &mut Key,
        closing: Range<i64>,
    ) -> Result<()> {
        if self.plan.slices_are_windows && self.plan.rules.emit_delay == self.plan.rules.lateness {
            return self.advance_slices(grid, id, key, closing);
        }
        let course = self.course(grid, id, key, closing.end);
        let (_, next) = self.emit_on_grid(&course, id, key, closing, Firing::OnTime)?;
        key.wake = next.map_or(i64::MAX, |to| to.saturating_add(self.plan.rules.emit_delay));
        self.release_expired(grid, key)
    }

    /// The common case, in which each pane is emitted once and expires with that.
    #[inline]
    fn advance_slices(
        &mut self,
        grid: &Grid,
        id: u32,
        key: &mut Key,
        closing: Range<i64>,
    ) -> Result<()> {
        let mut emitted = 0;
        key.wake = i64::MAX;
        for pane in &key.panes {
            let Some(known) = self.recall_window(grid, pane.from) else { break };
            let window = &self.windows[known];
            if window.to > closing.end {
                key.wake = window.to.saturating_add(self.plan.rules.emit_delay);
                break;
            }
            if window.to > closing.start {
                self.emitter.fire(
                    self.table,
                    id,
                    window,
                    std::slice::from_ref(pane),
                    Firing::OnTime,
                )?;
            }
            self.emitter.ledger.release(pane.group);
            emitted += 1;
        }
        if emitted > 0 {
            key.panes.drain(..emitted);
        }
        key.holds_rows = !key.panes.is_empty();
        Ok(())
    }

    /// Where [`Turn::windows`] has the window of the slice that starts at `from`.
    #[inline(always)]
    fn recall_window(&mut self, grid: &Grid, from: i64) -> Option<usize> {
        self.windows.iter().position(|window| (window.from..window.to).contains(&from)).or_else(
            || {
                self.windows = [grid.window_after(from)?, self.windows[0]];
                Some(0)
            },
        )
    }

    /// Releases the panes that no window needs any more.
    fn release_expired(&mut self, grid: &Grid, key: &mut Key) -> Result<()> {
        let (rules, endless) = (&self.plan.rules, self.plan.geometry.is_endless());
        let expiry = key.clock.saturating_sub(rules.lateness);
        let mut expired = 0;
        if key.panes.first().is_some_and(|oldest| oldest.from < expiry) {
            let kept_from = grid.window_after(expiry).map_or(i64::MAX, |window| window.from);
            expired = key.panes.partition_point(|pane| pane.from < kept_from);
        }
        key.holds_rows = expired < key.panes.len() || self.owes_endless_window(key);
        if let Some(oldest) = key.panes.get(expired).filter(|_| rules.emit_delay < rules.lateness) {
            let expires = grid
                .window_after(expiry.max(oldest.from))
                .map(|window| window.to.saturating_add(rules.lateness));
            key.wake = key.wake.min(expires.unwrap_or(i64::MAX));
        }
        let carried_from = key.previous.map_or(i64::MAX, |previous| previous.from);
        let unneeded = if endless {
            0
        } else {
            key.panes[..expired].partition_point(|pane| pane.from < carried_from)
        };
        key.panes.drain(..unneeded).for_each(|pane| self.emitter.ledger.release(pane.group));
        if matches!(self.plan.query.window.kind, WindowKind::Cumulate { .. }) {
            self.merge_expired_steps(
                grid,
                key,
                if endless { 0 } else { expired - unneeded },
                expiry,
            )?;
        }
        Ok(())
    }

    /// Cumulating windows that are still to come hold all the expired steps from `first` on.
    fn merge_expired_steps(
        &mut self,
        grid: &Grid,
        key: &mut Key,
        first: usize,
        expiry: i64,
    ) -> Result<()> {
        if key.panes.get(first + 1).is_none_or(|second| second.from >= expiry) {
            return Ok(());
        }
        let unexpired_from = grid.slice(expiry)?.from;
        let end = key.panes.partition_point(|pane| pane.from < unexpired_from).max(first + 1);
        let mut head = key.panes[first];
        for pane in key.panes.drain(first + 1..end) {
            self.emitter.ledger.attach(head.group, pane.group);
            (head.last, head.waiting, head.shown) =
                (head.last.max(pane.last), head.waiting || pane.waiting, head.shown && pane.shown);
        }
        key.panes[first] = head;
        Ok(())
    }

    pub(super) fn emit_rest_on_grid(
        &mut self,
        grid: &'a Grid,
        id: u32,
        key: &mut Key,
        done: i64,
        firing: Firing,
    ) -> Result<Option<i64>> {
        let mut course = self.course(grid, id, key, key.clock);
        let cut_off = course.horizon.closed_by;
        course.horizon = Horizon {
            closed_by: key.clock.min(cut_off),
            clock: key.clock,
            last_row: Some(self.clocks.latest.min(cut_off)),
        };
        course.gaps = course.gaps.filter(|_| firing == Firing::OnTime);
        Ok(self.emit_on_grid(&course, id, key, done..i64::MAX, firing)?.0)
    }

    pub(super) fn report_on_grid(&mut self, grid: &'a Grid, id: u32, key: &mut Key) -> Result<()> {
        let horizon =
            Horizon { closed_by: i64::MIN, clock: key.clock, last_row: Some(self.clocks.latest) };
        let (course, mut walk) =
            (Course { plan: self.plan, grid, gaps: None, horizon }, Walk::new(key.clock, None));
        while let Some(step) = walk.next(&course, &key.panes)? {
            if key.panes[step.panes.clone()].iter().any(|pane| pane.waiting) {
                self.emitter.fire(
                    self.table,
                    id,
                    &step.bounds,
                    &key.panes[step.panes],
                    Firing::Early,
                )?;
            }
        }
        key.panes.iter_mut().for_each(|pane| pane.waiting = false);
        Ok(())
    }
}
