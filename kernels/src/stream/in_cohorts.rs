//! Event time for the panes that [`Cohorts`](super::cohorts::Cohorts) keep.

use super::turn::{Shape, Turn};
use crate::block::Extent;
use crate::grid::SliceCache;
use crate::plan::Layers;
use crate::states::NO_GROUP;
use crate::{Emit, Result};

/// Whether the shared clock alone emits each pane once, as a window, and expires it with that.
pub(super) fn suit(plan: &Layers) -> bool {
    plan.slices_are_windows && plan.rules.emit != Emit::Updates && !plan.rules.needs_own_time()
}

impl Turn<'_> {
    /// Starts a cohort for a row that is after all others, and not late.
    pub(super) fn start_cohort(&mut self, time: i64) -> Result<()> {
        let (Shape::Grid(grid), true) = (self.shape, self.uses_cohorts) else { return Ok(()) };
        if self.table.cohorts.frontier().is_some_and(|frontier| time < frontier.times.end) {
            return Ok(());
        }
        let (rules, slice) =
            (&self.plan.rules, self.slices.get_or_insert_with(|| SliceCache::new(grid)).get(time)?);
        if let Some(window) = grid.window_after(time).filter(|_| slice.covered) {
            let closes = window.to.saturating_add(rules.emit_delay);
            if self.clocks.shared(rules) < closes && closes < i64::MAX {
                self.table.cohorts.start(slice.from..slice.to, window, closes);
            }
        }
        Ok(())
    }

    /// The start of the newest cohort, if it holds all these times.
    pub(super) fn only_cohort(&self, Extent { least, greatest, .. }: Extent) -> Option<i64> {
        let times = &self.table.cohorts.frontier()?.times;
        (times.start <= least && greatest < times.end).then_some(times.start)
    }

    /// Takes rows before `end`, all in the slice that starts at `from`, while their keys are in it.
    #[inline(always)]
    pub(super) fn take_rows_of_slice(&mut self, from: i64, end: usize) {
        let (hot, mut taken) = (&self.table.hot[..], 0);
        for id in &mut self.emitter.ids[self.emitter.judged..end] {
            let key = &hot[*id as usize];
            if key.from != from {
                break;
            }
            (*id, taken) = (key.group, taken + 1);
        }
        self.emitter.judged += taken;
    }

    /// Takes the row that is being judged, if it is in the newest cohort and its key holds no
    /// pane that is as new.
    #[inline(always)]
    pub(super) fn join_cohort(&mut self, id: u32, time: i64) -> bool {
        let Some(times) = self.table.cohorts.frontier().map(|cohort| cohort.times.clone()) else {
            return false;
        };
        let own_newest = self.table.keys[id as usize].as_ref().and_then(|key| key.panes.last());
        if !times.contains(&time) || own_newest.is_some_and(|pane| pane.from >= times.start) {
            return false;
        }
        let group = match self.table.cohorts.group_in_frontier(id) {
            Some(group) => {
                self.emitter.assign(group);
                group
            }
            None => {
                let group = self.emitter.open_pane(times.start, time).group;
                self.table.join_cohort(id, group);
                group
            }
        };
        self.table.hot[id as usize].warm(times, group);
        self.clocks.latest = self.clocks.latest.max(time);
        true
    }

    /// Emits the cohorts that `clock` has reached.
    #[inline]
    pub(super) fn close_cohorts(&mut self, clock: i64) -> Result<()> {
        while let Some((cohort, members)) = self.table.cohorts.close(clock) {
            let (mut keys, mut groups) = (Vec::new(), Vec::new());
            for member in
                self.table.cohorts.members(members).filter(|member| member.group != NO_GROUP)
            {
                keys.push(member.key);
                groups.push(member.group);
            }
            keys.iter().for_each(|&key| self.table.leave_cohort(key));
            self.emitter.fire_each(self.table, &keys, &cohort.window, &groups)?;
            groups.iter().for_each(|&group| self.emitter.ledger.release(group));
        }
        Ok(())
    }
}
