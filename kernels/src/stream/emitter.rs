//! Gathers a turn's rows and windows, and passes them to the aggregates many at a time.

use std::time::{Duration, Instant};

use arrow_array::RecordBatch;

use super::key::Pane;
use super::ledger::Ledger;
use super::table::Table;
use crate::aggregate::{Arrival, Cell};
use crate::block::Block;
use crate::grid::{Bounds, Grid};
use crate::output::{Firing, Panes, Sheet};
use crate::plan::Layers;
use crate::states::NO_GROUP;
use crate::{Emit, Result};

pub(super) struct Emitter<'a> {
    plan: &'a Layers,
    grid: Option<&'a Grid>,
    pub(super) ledger: &'a mut Ledger,
    /// Whether a failure must leave the groups as they were.
    is_atomic: bool,
    block: Option<Block>,
    /// For each row of the block: its group if it has been judged, and until then its key.
    pub(super) ids: Vec<u32>,
    pub(super) judged: usize,
    /// The rows since `aggregated` that opened a group, counted from there.
    openers: Vec<u32>,
    aggregated: usize,
    any_outside: bool,
    /// Whether the block's rows are in order, and after all earlier ones.
    follows: bool,
    sheet: Sheet,
    panes: Panes,
    /// The window on the sheet that the current gap takes its values from.
    carried: Option<usize>,
    /// Windows listed so far.
    pub(super) firings: u64,
    pub(super) output: Vec<RecordBatch>,
    pub(super) time: Duration,
}

impl<'a> Emitter<'a> {
    pub(super) fn new(
        plan: &'a Layers,
        grid: Option<&'a Grid>,
        ledger: &'a mut Ledger,
        is_atomic: bool,
    ) -> Self {
        Self {
            plan,
            grid,
            ledger,
            is_atomic,
            block: None,
            ids: Vec::new(),
            judged: 0,
            openers: Vec::new(),
            aggregated: 0,
            any_outside: false,
            follows: false,
            sheet: Sheet::default(),
            panes: Panes::default(),
            carried: None,
            firings: 0,
            output: Vec::new(),
            time: Duration::ZERO,
        }
    }

    /// Starts on a block whose keys are in [`ids`](Self::ids). The last one must be settled.
    /// No earlier row is after `latest`.
    pub(super) fn begin(&mut self, block: Block, any_outside: bool, latest: i64) -> Result<()> {
        self.follows = block.extent.ascending && block.extent.least >= latest;
        // A row opens at most a group and a shadow.
        self.ledger.states.check_room(2 * block.len())?;
        (self.block, self.judged, self.aggregated, self.any_outside) =
            (Some(block), 0, 0, any_outside);
        Ok(())
    }

    /// Gives the row that is being judged its group.
    #[inline]
    pub(super) fn assign(&mut self, group: u32) {
        self.ids[self.judged] = group;
        self.judged += 1;
        self.any_outside |= group == NO_GROUP;
    }

    /// Gives the row that is being judged a pane of its own.
    #[inline]
    pub(super) fn open_pane(&mut self, from: i64, time: i64) -> Pane {
        let group = self.ledger.open();
        self.note_opener();
        self.assign(group);
        Pane::new(from, time, group)
    }

    #[inline]
    fn note_opener(&mut self) {
        self.openers.push((self.judged - self.aggregated) as u32);
    }

    /// Adds the row that is being judged to a pane.
    #[inline]
    pub(super) fn join_pane(&mut self, pane: &mut Pane, time: i64) {
        let group = self.ledger.thawed(pane.group);
        if group != pane.group {
            self.note_opener();
        }
        (pane.group, pane.last, pane.waiting) = (group, pane.last.max(time), true);
        self.assign(pane.group);
    }

    /// Lists a window with the rows that its panes have now.
    #[inline]
    pub(super) fn fire(
        &mut self,
        table: &Table,
        key: u32,
        bounds: &Bounds,
        panes: &[Pane],
        firing: Firing,
    ) -> Result<()> {
        self.carried = None;
        if self.plan.rules.emit != Emit::Late {
            let panes = self.list(panes);
            self.sheet.push(self.plan, key, bounds, panes);
        }
        self.fired(table, firing)
    }

    /// Lists a window for each key, which is one group that takes no more rows.
    pub(super) fn fire_each(
        &mut self,
        table: &Table,
        keys: &[u32],
        bounds: &Bounds,
        groups: &[u32],
    ) -> Result<()> {
        let rows = self.plan.tuning.output_rows;
        for (keys, groups) in keys.chunks(rows).zip(groups.chunks(rows)) {
            if self.plan.rules.emit != Emit::Late {
                let first = self.panes.len();
                self.panes.from.resize(first + groups.len(), bounds.from);
                self.panes.cells.extend(groups.iter().map(|&group| Cell { part: 0, group }));
                self.sheet.push_each(keys, bounds, first..self.panes.len());
            }
            self.fired(table, Firing::OnTime)?;
        }
        Ok(())
    }

    /// Lists an empty window. `previous` is the last one with rows, the same for a whole gap.
    pub(super) fn fire_gap(
        &mut self,
        table: &Table,
        key: u32,
        bounds: &Bounds,
        previous: Option<(Bounds, &[Pane])>,
    ) -> Result<()> {
        if self.plan.rules.emit != Emit::Late {
            if let (None, Some((bounds, panes))) = (self.carried, previous) {
                let panes = self.list(panes);
                self.carried = Some(self.sheet.window(self.plan, &bounds, panes));
            }
            self.sheet.push_gap(key, bounds, self.carried, None);
        }
        self.fired(table, Firing::OnTime)
    }

    pub(super) fn end_gap(&mut self) {
        self.carried = None;
    }

    #[inline]
    fn list(&mut self, panes: &[Pane]) -> std::ops::Range<usize> {
        panes.iter().for_each(|pane| self.ledger.freeze(pane, &mut self.panes));
        self.panes.len() - panes.len()..self.panes.len()
    }

    #[inline]
    fn fired(&mut self, table: &Table, firing: Firing) -> Result<()> {
        self.firings += 1;
        if self.plan.rules.emit == Emit::Updates {
            self.sheet.firings.push(firing);
        }
        let tuning = &self.plan.tuning;
        match self.sheet.len() >= tuning.output_rows
            || self.panes.len() + self.panes.more.len() >= tuning.pending_cells
        {
            true => self.settle(table, false),
            false => Ok(()),
        }
    }

    /// Aggregates the judged rows, then evaluates the listed windows.
    /// `is_last` promises that nothing in the turn can fail after this.
    pub(super) fn settle(&mut self, table: &Table, is_last: bool) -> Result<()> {
        let rows = std::mem::replace(&mut self.aggregated, self.judged)..self.judged;
        if let Some(block) = self.block.as_ref().filter(|_| !rows.is_empty()) {
            let in_place = !self.is_atomic
                || is_last && self.sheet.len() == 0 && !self.plan.metrics.has_custom;
            let part = (rows.len() < block.len()).then(|| block.slice(rows.clone()));
            let (block, groups) = (part.as_ref().unwrap_or(block), &mut self.ids[rows]);
            if !in_place {
                self.ledger.divert_to_shadows(groups, &mut self.openers);
            }
            let arrival =
                Arrival { openers: &self.openers, follows: self.follows, shuffled_among: None };
            self.ledger.states.update_each(self.plan, block, groups, self.any_outside, arrival)?;
            self.openers.clear();
        }
        if self.sheet.len() > 0 {
            let started = Instant::now();
            let (mut sheet, panes) =
                (std::mem::take(&mut self.sheet), self.take_panes_with_shadows());
            let keys = table.ids.values(std::mem::take(&mut sheet.keys))?;
            self.output.push(sheet.into_batch(
                self.plan,
                self.grid,
                &[&self.ledger.states],
                &panes,
                keys,
            )?);
            self.carried = None;
            self.time += started.elapsed();
        }
        self.ledger.collapse();
        Ok(())
    }

    fn take_panes_with_shadows(&mut self) -> Panes {
        let mut panes = std::mem::take(&mut self.panes);
        let cells = panes.cells.iter().copied().enumerate().chain(panes.more.iter().copied());
        let shadows = cells.filter_map(|(pane, cell)| {
            Some((pane, Cell { group: self.ledger.shadow(cell.group)?, ..cell }))
        });
        let shadows: Vec<_> = shadows.collect();
        panes.more.extend(shadows);
        panes.more.sort_by_key(|more| more.0);
        panes
    }
}
