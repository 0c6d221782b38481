//! Event time for count windows. A row waits until its key's clock reaches it, is then numbered,
//! and joins the pane of its number.

use super::key::{Key, Pane};
use super::turn::{Taken, Turn};
use crate::Result;
use crate::grid::SliceCache;
use crate::output::Firing;
use crate::plan::Counts;

impl Turn<'_> {
    pub(super) fn take_counted(
        &mut self,
        counts: &Counts,
        id: u32,
        key: &mut Key,
        time: i64,
    ) -> Result<Taken> {
        let has_time = self.plan.input.time.is_some();
        if has_time && time < key.clock {
            return Ok(Taken::Late);
        }
        let own = self.table.hot[id as usize].latest.max(time);
        let moved = super::clocks::Clocks { latest: self.clocks.latest.max(time), ..self.clocks };
        let queue = &mut key.numbering.get_or_insert_default().queue;
        if has_time
            && (!queue.is_empty() || time > key.clock.max(moved.of_key(&self.plan.rules, own)))
        {
            queue.insert(
                queue.partition_point(|row| row.from <= time),
                self.emitter.open_pane(time, time),
            );
            key.stir();
        } else {
            self.number(counts, id, key, None)?;
        }
        Ok(Taken::Yes(None))
    }

    /// Numbers the queued rows up to the time `clock`.
    pub(super) fn number_queue(
        &mut self,
        counts: &Counts,
        id: u32,
        key: &mut Key,
        clock: i64,
    ) -> Result<()> {
        while let Some(row) = key
            .numbering
            .as_mut()
            .and_then(|numbering| numbering.queue.pop_front_if(|row| row.from <= clock))
        {
            self.number(counts, id, key, Some(row.group))?;
        }
        let next = key.numbering.as_ref().and_then(|numbering| numbering.queue.front());
        (key.wake, key.holds_rows) = (next.map_or(i64::MAX, |row| row.from), next.is_some());
        Ok(())
    }

    /// Gives the next number to a queued row's group, or else to the row that is being judged.
    fn number(
        &mut self,
        counts: &Counts,
        id: u32,
        key: &mut Key,
        queued: Option<u32>,
    ) -> Result<()> {
        let numbering = key.numbering.get_or_insert_default();
        let number = numbering.rows;
        numbering.rows = number.saturating_add(1);
        let slice = self.slices.get_or_insert_with(|| SliceCache::new(&counts.grid)).get(number)?;
        match (key.panes.last_mut().filter(|pane| pane.from == slice.from), queued) {
            (_, None) if !slice.covered => self.emitter.assign(crate::states::NO_GROUP),
            (_, Some(group)) if !slice.covered => self.emitter.ledger.release(group),
            (Some(pane), None) => self.emitter.join_pane(pane, number),
            (Some(pane), Some(group)) => self.emitter.ledger.attach(pane.group, group),
            (None, None) => key.panes.push(self.emitter.open_pane(slice.from, number)),
            (None, Some(group)) => key.panes.push(Pane::new(slice.from, number, group)),
        }
        self.clocks.outside += u64::from(!slice.covered);
        let rows = number.saturating_add(1);
        if rows == slice.to && rows % counts.slide == 0 {
            self.emit_counted(counts, id, key, Firing::OnTime)?;
            let kept_from = counts.window(rows.saturating_add(1)).from;
            let expired = key.panes.partition_point(|pane| pane.from < kept_from);
            key.panes.drain(..expired).for_each(|pane| self.emitter.ledger.release(pane.group));
        }
        Ok(())
    }

    /// Emits the window that ends at the key's last numbered row, finished or not, unless it has been.
    pub(super) fn emit_counted(
        &mut self,
        counts: &Counts,
        id: u32,
        key: &mut Key,
        firing: Firing,
    ) -> Result<()> {
        let Some(numbering) =
            key.numbering.as_mut().filter(|numbering| numbering.emitted_at < numbering.rows)
        else {
            return Ok(());
        };
        numbering.emitted_at = numbering.rows;
        match key.panes.is_empty() {
            true => Ok(()),
            false => self.emitter.fire(
                self.table,
                id,
                &counts.window(numbering.rows),
                &key.panes,
                firing,
            ),
        }
    }

    pub(super) fn emit_rest_counted(
        &mut self,
        counts: &Counts,
        id: u32,
        key: &mut Key,
        firing: Firing,
    ) -> Result<Option<i64>> {
        let last =
            key.numbering.as_ref().and_then(|numbering| numbering.queue.back()).map(|row| row.from);
        self.number_queue(counts, id, key, i64::MAX)?;
        self.emit_counted(counts, id, key, firing)?;
        Ok(last)
    }
}
