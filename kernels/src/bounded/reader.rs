//! Turns one partition into batches, a sheet at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take_arrays;

use super::combine::{Combined, slices_are_windows};
use super::partition::Partition;
use crate::Result;
use crate::grid::{Bounds, Grid};
use crate::output::{Course, Horizon, Sheet, Step, Walk};
use crate::plan::Geometry;

/// Rows that the lists of one batch may hold, unless one window has more.
const LISTED_ROWS: usize = 1 << 18;

pub(super) struct Reader {
    combined: Arc<Combined>,
    partition: Partition,
    /// The rows that results list, before each pane. Empty if none does.
    listed_before: Vec<usize>,
    /// The panes of the key that is being walked, or else an empty range at the next pane.
    key_panes: Range<usize>,
    walk: Walk,
    /// The windows with rows on either side of the gap that is being filled.
    neighbours: [Option<Step>; 2],
}

/// A sheet that is being filled, and how much room it has left.
struct Draft {
    sheet: Sheet,
    rows: usize,
    listed: usize,
}

impl Draft {
    fn has_room(&self) -> bool {
        self.sheet.len() < self.rows && self.listed < LISTED_ROWS
    }
}

impl Reader {
    pub(super) fn new(combined: Arc<Combined>, index: usize) -> Self {
        let partition = Partition::new(&combined, index);
        let listed_before = listed_before(&combined, &partition);
        Self {
            combined,
            partition,
            listed_before,
            key_panes: 0..0,
            walk: Walk::new(i64::MIN, None),
            neighbours: [None, None],
        }
    }

    pub(super) fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let combined = Arc::clone(&self.combined);
        let plan = &*combined.plan.0;
        let mut draft = Draft { sheet: Sheet::default(), rows: plan.tuning.output_rows, listed: 0 };
        match (&plan.geometry, &combined.grid) {
            (Geometry::Session(sessions), _) => {
                self.one_pane_each(&mut draft, |partition, pane| {
                    sessions
                        .bounds(partition.panes.from[pane], partition.last[pane], &plan.axis)
                        .map(Some)
                })?
            }
            (_, Some(grid)) if slices_are_windows(plan) => {
                let mut window: Option<Bounds> = None;
                self.one_pane_each(&mut draft, |partition, pane| {
                    let from = partition.panes.from[pane];
                    if window.is_none_or(|window| window.to <= from) {
                        window = grid.window_after(from)?;
                    }
                    Ok(window)
                })?;
            }
            (_, Some(grid)) => self.walk_keys(&mut draft, &combined, grid)?,
            (_, None) => {}
        }
        let mut sheet = draft.sheet;
        if sheet.len() == 0 {
            return Ok(None);
        }
        let keys =
            take_arrays(&combined.keys, &UInt32Array::from(std::mem::take(&mut sheet.keys)), None)?;
        let states: Vec<_> = combined.parts.iter().map(|part| &part.states).collect();
        sheet
            .into_batch(plan, combined.grid.as_ref(), &states, &self.partition.panes, keys)
            .map(Some)
    }

    #[inline(always)]
    fn push(&self, draft: &mut Draft, key: u32, bounds: &Bounds, panes: Range<usize>) {
        if !self.listed_before.is_empty() {
            draft.listed += self.listed_before[panes.end] - self.listed_before[panes.start];
        }
        draft.sheet.push(&self.combined.plan.0, key, bounds, panes);
    }

    fn one_pane_each(
        &mut self,
        draft: &mut Draft,
        mut bounds_of: impl FnMut(&Partition, usize) -> Result<Option<Bounds>>,
    ) -> Result<()> {
        let mut pane = self.key_panes.end;
        while pane < self.partition.keys.len() && draft.has_room() {
            if let Some(bounds) = bounds_of(&self.partition, pane)? {
                self.push(draft, self.partition.keys[pane], &bounds, pane..pane + 1);
            }
            pane += 1;
        }
        self.key_panes = pane..pane;
        Ok(())
    }

    fn walk_keys(&mut self, draft: &mut Draft, combined: &Combined, grid: &Grid) -> Result<()> {
        let plan = &*combined.plan.0;
        let horizon =
            Horizon { closed_by: i64::MIN, clock: i64::MIN, last_row: Some(combined.latest) };
        let course = Course { plan, grid, gaps: plan.gaps.as_ref(), horizon };
        while draft.has_room() && (!self.key_panes.is_empty() || self.next_key()) {
            let (first, key) = (self.key_panes.start, self.partition.keys[self.key_panes.start]);
            let step =
                self.walk.next(&course, &self.partition.panes.from[self.key_panes.clone()])?;
            let Some(step) = step.and_then(|step| counted(combined, key, step)) else {
                self.key_panes.start = self.key_panes.end;
                continue;
            };
            if step.panes.is_empty() {
                self.push_gap(draft, &course, key, &step)?;
                continue;
            }
            if draft.sheet.len() == 0 {
                // Each batch merges its first window anew, so it must have as many to be worth it.
                draft.rows = draft.rows.max(step.panes.len());
            }
            self.push(draft, key, &step.bounds, first + step.panes.start..first + step.panes.end);
            if plan.gaps.is_some() {
                self.neighbours = [Some(step), None];
            }
        }
        Ok(())
    }

    fn next_key(&mut self) -> bool {
        let (start, keys) = (self.key_panes.end, &self.partition.keys);
        let count = keys[start..].iter().take_while(|&&key| key == keys[start]).count();
        (self.key_panes, self.walk, self.neighbours) =
            (start..start + count, Walk::new(i64::MIN, None), [None, None]);
        count > 0
    }

    fn push_gap(
        &mut self,
        draft: &mut Draft,
        course: &Course<'_>,
        key: u32,
        step: &Step,
    ) -> Result<()> {
        let (first, panes) =
            (self.key_panes.start, &self.partition.panes.from[self.key_panes.clone()]);
        if let (None, Some(&upcoming)) = (&self.neighbours[1], panes.get(step.panes.end)) {
            self.neighbours[1] = course
                .grid
                .window_after(upcoming)?
                .map(|bounds| course.step(bounds, panes))
                .transpose()?;
        }
        let [previous, next] = self.neighbours.each_ref().map(|neighbour| {
            let Step { bounds, panes } = neighbour.as_ref()?;
            Some(draft.sheet.window(course.plan, bounds, first + panes.start..first + panes.end))
        });
        if let Some(Step { panes, .. }) =
            self.neighbours[0].as_ref().filter(|_| !self.listed_before.is_empty())
        {
            draft.listed +=
                self.listed_before[first + panes.end] - self.listed_before[first + panes.start];
        }
        draft.sheet.push_gap(key, &step.bounds, previous, next);
        Ok(())
    }
}

/// Clamps a count window to its key's rows. `None` past the last one.
#[inline]
fn counted(combined: &Combined, key: u32, step: Step) -> Option<Step> {
    let Geometry::Count(counts) = &combined.plan.0.geometry else { return Some(step) };
    let rows = combined.row_counts[key as usize];
    let is_emitted = step.bounds.end <= rows
        || combined.plan.0.query.event_time.flush && step.bounds.end - counts.slide < rows;
    let bounds =
        Bounds { start: step.bounds.start.max(0), end: step.bounds.end.min(rows), ..step.bounds };
    is_emitted.then_some(Step { bounds, ..step })
}

fn listed_before(combined: &Combined, partition: &Partition) -> Vec<usize> {
    let tasks = &combined.plan.0.metrics.tasks;
    let listing: Vec<usize> =
        (0..tasks.len()).filter(|&task| tasks[task].prototype.lists_rows()).collect();
    if listing.is_empty() {
        return Vec::new();
    }
    let mut before = vec![0];
    for ends in partition.panes.offsets.windows(2) {
        let rows = partition.panes.cells[ends[0]..ends[1]].iter().flat_map(|cell| {
            listing.iter().map(|&task| {
                combined.parts[cell.part as usize].states.accumulator(task).listed_rows(cell.group)
            })
        });
        before.push(before[before.len() - 1] + rows.sum::<usize>());
    }
    before
}
