//! Event time for sessions. Each pane is one session.

use std::ops::Range;

use super::key::{Key, Pane};
use super::turn::{Shape, Taken, Turn};
use crate::output::Firing;
use crate::plan::Sessions;
use crate::{Emit, Result};

impl Turn<'_> {
    fn emit_session(
        &mut self,
        sessions: Sessions,
        id: u32,
        pane: &mut Pane,
        firing: Firing,
    ) -> Result<i64> {
        let bounds = sessions.bounds(pane.from, pane.last, &self.plan.axis)?;
        (pane.waiting, pane.shown) = (false, true);
        self.emitter.fire(self.table, id, &bounds, std::slice::from_ref(pane), firing)?;
        Ok(bounds.to)
    }

    pub(super) fn is_one_session(&self, key: &Key) -> bool {
        matches!(self.shape, Shape::Session(_)) && key.panes.len() == 1
    }

    /// If a key's alarm rang only because its one session has grown since, sets it again.
    pub(super) fn postpone_session(&mut self, id: u32, shared: i64) -> bool {
        let (Shape::Session(sessions), Some(key)) = (self.shape, &self.table.keys[id as usize])
        else {
            return false;
        };
        let end = self.table.hot[id as usize].latest.saturating_add(sessions.reach);
        let is_postponed = self.is_one_session(key)
            && end > shared.max(key.clock)
            && self.plan.rules.key_ttl.is_none();
        if is_postponed {
            // A failed turn takes the latest time back, and sets the alarms of the keys that it saved.
            self.table.save(id);
            self.table.clock_timers.set(id, end);
        }
        is_postponed
    }

    pub(super) fn take_in_session(
        &mut self,
        sessions: Sessions,
        id: u32,
        key: &mut Key,
        time: i64,
    ) -> Result<Taken> {
        let (rules, spans) = (&self.plan.rules, self.spans);
        let start = key.panes.partition_point(|pane| !sessions.joins(pane.last, time));
        let end =
            start + key.panes[start..].partition_point(|pane| sessions.joins(time, pane.from));
        let touched = &mut key.panes[start..end];
        let (first, last) = touched
            .iter()
            .fold((time, time), |(first, last), pane| (first.min(pane.from), last.max(pane.last)));
        let merged = sessions.bounds(first, last, &self.plan.axis)?;
        if merged.to <= key.clock.saturating_sub(rules.lateness) {
            return Ok(Taken::Late);
        }
        for pane in touched.iter_mut().filter(|_| rules.emit == Emit::Updates) {
            if sessions.joins(pane.last, key.clock)
                && spans.next(pane.last) <= time
                && rules.update_every.is_some()
            {
                self.emit_session(sessions, id, pane, Firing::Early)?;
            }
            if pane.shown && (pane.from, pane.last) != (first, last) {
                self.emit_session(sessions, id, pane, Firing::Retract)?;
                pane.shown = false;
            }
        }
        if start == end {
            key.panes.insert(start, self.emitter.open_pane(time, time));
        } else {
            self.emitter.join_pane(&mut key.panes[start], last);
            let head = key.panes[start].group;
            key.panes
                .drain(start + 1..end)
                .for_each(|pane| self.emitter.ledger.attach(head, pane.group));
            key.panes[start].from = first;
        }
        key.stir();
        self.note_waiting(id);
        let is_newest = start + 1 == key.panes.len();
        let pane = &mut key.panes[start];
        if rules.emit == Emit::Updates && merged.to <= key.clock {
            self.emit_session(sessions, id, pane, Firing::Late)?;
        }
        // The fast path can move only the newest session's end, and retracts nothing.
        let times = first..spans.next(last);
        Ok(Taken::Yes((is_newest && !pane.shown).then_some((times, pane.group))))
    }

    /// Emits the sessions that close after `closing.start` and by `closing.end`.
    /// Returns when the last of them closes.
    pub(super) fn emit_sessions(
        &mut self,
        sessions: Sessions,
        id: u32,
        key: &mut Key,
        closing: Range<i64>,
        firing: Firing,
    ) -> Result<Option<i64>> {
        let closed_by =
            |clock: i64| key.panes.partition_point(|pane| !sessions.joins(pane.last, clock));
        let (mut last, closing) = (None, closed_by(closing.start)..closed_by(closing.end));
        for pane in &mut key.panes[closing] {
            last = Some(self.emit_session(sessions, id, pane, firing)?);
        }
        Ok(last)
    }

    pub(super) fn advance_sessions(
        &mut self,
        sessions: Sessions,
        id: u32,
        key: &mut Key,
        closing: Range<i64>,
    ) -> Result<()> {
        let rules = &self.plan.rules;
        self.emit_sessions(sessions, id, key, closing.clone(), Firing::OnTime)?;
        let expiry = key.clock.saturating_sub(rules.lateness);
        let expired = key.panes.partition_point(|pane| !sessions.joins(pane.last, expiry));
        key.panes.drain(..expired).for_each(|pane| self.emitter.ledger.release(pane.group));
        let open = key.panes.partition_point(|pane| !sessions.joins(pane.last, closing.end));
        let after_end = |index: usize, delay: i64| {
            key.panes.get(index).map_or(i64::MAX, |pane| {
                pane.last.saturating_add(sessions.reach).saturating_add(delay)
            })
        };
        key.wake = after_end(open, rules.emit_delay).min(after_end(0, rules.lateness));
        key.holds_rows = !key.panes.is_empty();
        Ok(())
    }

    pub(super) fn report_sessions(
        &mut self,
        sessions: Sessions,
        id: u32,
        key: &mut Key,
    ) -> Result<()> {
        for pane in key.panes.iter_mut().filter(|pane| pane.waiting) {
            self.emit_session(sessions, id, pane, Firing::Early)?;
        }
        Ok(())
    }
}
