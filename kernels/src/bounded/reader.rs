//! Turns one partition into batches, a sheet at a time.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_select::take::take_arrays;

use super::combine::Combined;
use super::dealt::{Dealt, Holdings};
use super::partition::Partition;
use crate::Result;
use crate::aggregate::Cell;
use crate::grid::{Bounds, Grid};
use crate::output::{Course, Horizon, Sheet, Step, Walk};
use crate::plan::{Geometry, Sessions};

/// Rows that the lists of one batch may hold, unless one window has more.
const LISTED_ROWS: usize = 1 << 18;

pub(super) struct Reader {
    combined: Arc<Combined>,
    holdings: Holdings,
    partition: Partition,
    /// The rows that results list, before each pane. Empty if none does.
    listed_before: Vec<usize>,
    /// The first pane that has been neither taken nor given to the walk.
    next_pane: usize,
    /// The key that is being walked, and its panes.
    key: Option<u32>,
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

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// The batches of a reader that is opened only when the first is asked for.
pub(super) fn read_later(open: impl FnOnce() -> Result<Reader> + Send + 'static) -> Batches {
    Box::new(std::iter::once_with(open).flat_map(|reader| {
        let mut reader = reader.map_err(Some);
        std::iter::from_fn(move || match &mut reader {
            Ok(reader) => reader.next_batch().transpose(),
            Err(error) => error.take().map(Err),
        })
    }))
}

/// Keeps only that partition's share of `all`.
pub(super) fn read_partition(combined: &Arc<Combined>, all: &Holdings, index: usize) -> Batches {
    let (combined, own) = (Arc::clone(combined), all.of_partition(index));
    read_later(move || Ok(Reader::new(combined, own, index)))
}

impl Reader {
    pub(super) fn new(combined: Arc<Combined>, holdings: Holdings, index: usize) -> Self {
        let partition = Partition::new(&combined, &holdings.parts, index);
        let listed_before = listed_before(&combined, &holdings.parts, &partition);
        let key = combined.has_empty_key.then_some(0);
        Self {
            combined,
            holdings,
            partition,
            listed_before,
            next_pane: 0,
            key,
            key_panes: 0..0,
            walk: Walk::new(i64::MIN, None),
            neighbours: [None, None],
        }
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let combined = Arc::clone(&self.combined);
        let plan = &*combined.plan.0;
        let mut draft = Draft { sheet: Sheet::default(), rows: plan.tuning.output_rows, listed: 0 };
        match (&plan.geometry, &combined.grid) {
            (Geometry::Session(sessions), _) => self.take_sessions(&mut draft, *sessions)?,
            (_, Some(grid)) if plan.slices_are_windows => self.take_slices(&mut draft, grid),
            (_, Some(grid)) => self.walk_keys(&mut draft, &combined, grid)?,
            (_, None) => {}
        }
        let mut sheet = draft.sheet;
        if sheet.len() == 0 {
            return Ok(None);
        }
        let keys =
            take_arrays(&combined.keys, &UInt32Array::from(std::mem::take(&mut sheet.keys)), None)?;
        let states: Vec<_> = self.holdings.parts.iter().map(|part| &part.states).collect();
        sheet
            .into_batch(plan, combined.grid.as_ref(), &states, &self.partition.panes, keys)
            .map(Some)
    }

    /// The rows that the results of these panes list.
    #[inline]
    fn listed(&self, panes: &Range<usize>) -> usize {
        self.listed_before.get(panes.end).map_or(0, |end| end - self.listed_before[panes.start])
    }

    #[inline(always)]
    fn push(&self, draft: &mut Draft, key: u32, bounds: &Bounds, panes: Range<usize>) {
        draft.listed += self.listed(&panes);
        draft.sheet.push(&self.combined.plan.0, key, bounds, panes);
    }

    fn take_sessions(&mut self, draft: &mut Draft, sessions: Sessions) -> Result<()> {
        let Partition { panes, keys, last } = &self.partition;
        while self.next_pane < keys.len() && draft.has_room() {
            let pane = self.next_pane;
            let bounds =
                sessions.bounds(panes.from[pane], last[pane], &self.combined.plan.0.axis)?;
            self.push(draft, keys[pane], &bounds, pane..pane + 1);
            self.next_pane += 1;
        }
        Ok(())
    }

    fn take_slices(&mut self, draft: &mut Draft, grid: &Grid) {
        let Partition { panes, keys, .. } = &self.partition;
        while self.next_pane < keys.len() && draft.has_room() {
            let (start, from) = (self.next_pane, panes.from[self.next_pane]);
            let room =
                if self.listed_before.is_empty() { draft.rows - draft.sheet.len() } else { 1 };
            let slice = start
                ..start
                    + panes.from[start..]
                        .iter()
                        .take(room)
                        .take_while(|&&other| other == from)
                        .count();
            if let Some(bounds) = grid.window_after(from) {
                draft.sheet.push_each(&keys[slice.clone()], &bounds, slice.clone());
            }
            draft.listed += self.listed(&slice);
            self.next_pane = slice.end;
        }
    }

    fn walk_keys(&mut self, draft: &mut Draft, combined: &Combined, grid: &Grid) -> Result<()> {
        let plan = &*combined.plan.0;
        let horizon =
            Horizon { closed_by: i64::MIN, clock: i64::MIN, last_row: Some(combined.latest) };
        let course = Course { plan, grid, gaps: plan.gaps.as_ref(), horizon };
        while draft.has_room() {
            let Some(key) = self.key.or_else(|| self.next_key()) else { break };
            let first = self.key_panes.start;
            let step =
                self.walk.next(&course, &self.partition.panes.from[self.key_panes.clone()])?;
            let Some(step) = step.and_then(|step| counted(combined, key, step)) else {
                self.key = None;
                continue;
            };
            if step.panes.is_empty() {
                self.push_gap(draft, &course, key, &step);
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

    fn next_key(&mut self) -> Option<u32> {
        let (start, keys) = (self.next_pane, &self.partition.keys);
        self.key = keys.get(start).copied();
        self.next_pane += keys[start..].iter().take_while(|&&key| Some(key) == self.key).count();
        (self.key_panes, self.walk, self.neighbours) =
            (start..self.next_pane, Walk::new(i64::MIN, None), [None, None]);
        self.key
    }

    fn push_gap(&mut self, draft: &mut Draft, course: &Course<'_>, key: u32, step: &Step) {
        let (first, panes) =
            (self.key_panes.start, &self.partition.panes.from[self.key_panes.clone()]);
        if let (None, Some(&upcoming)) = (&self.neighbours[1], panes.get(step.panes.end)) {
            self.neighbours[1] =
                course.grid.window_after(upcoming).map(|bounds| course.step(bounds, panes));
        }
        let [previous, next] = self.neighbours.each_ref().map(|neighbour| {
            let Step { bounds, panes } = neighbour.as_ref()?;
            Some(draft.sheet.window(course.plan, bounds, first + panes.start..first + panes.end))
        });
        if let Some(Step { panes, .. }) = &self.neighbours[0] {
            draft.listed += self.listed(&(first + panes.start..first + panes.end));
        }
        draft.sheet.push_gap(key, &step.bounds, previous, next);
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

fn listed_before(combined: &Combined, parts: &[Arc<Dealt>], partition: &Partition) -> Vec<usize> {
    let tasks = &combined.plan.0.metrics.tasks;
    let listing: Vec<usize> =
        (0..tasks.len()).filter(|&task| tasks[task].prototype.lists_rows()).collect();
    if listing.is_empty() {
        return Vec::new();
    }
    let rows = |cell: Cell| {
        let states = &parts[cell.part as usize].states;
        listing.iter().map(|&task| states.accumulator(task).listed_rows(cell.group)).sum::<usize>()
    };
    let mut before = vec![0];
    for rows in partition
        .panes
        .layout(0..partition.panes.len())
        .gather(rows, |total, cell| *total += rows(cell))
    {
        before.push(before[before.len() - 1] + rows);
    }
    before
}
