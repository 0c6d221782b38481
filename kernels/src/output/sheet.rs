//! The windows of one output batch, gathered and then evaluated together.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};

use super::fill::{Filler, Source};
use crate::Result;
use crate::aggregate::{Cell, Layout};
use crate::grid::{Bounds, Grid};
use crate::plan::{FillRule, Layers};
use crate::states::States;

/// Why a stream emits a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Firing {
    Early,
    OnTime,
    Late,
    Retract,
}

impl Firing {
    fn name(self) -> &'static str {
        match self {
            Self::Early => "early",
            Self::OnTime => "on_time",
            Self::Late => "late",
            Self::Retract => "retract",
        }
    }
}

/// Panes, each one cell or a few.
#[derive(Default)]
pub(crate) struct Panes {
    /// The first row time that each covers.
    pub(crate) from: Vec<i64>,
    /// The first cell of each.
    pub(crate) cells: Vec<Cell>,
    /// The other cells with their panes, in order of pane.
    pub(crate) more: Vec<(usize, Cell)>,
}

impl Panes {
    pub(crate) fn with_capacity(panes: usize) -> Self {
        Self { from: Vec::with_capacity(panes), cells: Vec::with_capacity(panes), more: Vec::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.from.len()
    }

    #[inline]
    pub(crate) fn push(&mut self, from: i64, cell: Cell) {
        self.from.push(from);
        self.cells.push(cell);
    }

    /// Adds a cell to the last pane.
    #[inline]
    pub(crate) fn join(&mut self, cell: Cell) {
        self.more.push((self.len() - 1, cell));
    }

    /// Some of the panes, each as a window.
    pub(crate) fn layout(&self, panes: Range<usize>) -> Layout<'_> {
        let [start, end] =
            [panes.start, panes.end].map(|pane| self.more.partition_point(|more| more.0 < pane));
        Layout {
            first_pane: panes.start,
            cells: &self.cells[panes],
            runs: None,
            more: &self.more[start..end],
            windows: None,
        }
    }
}

/// Output rows, and the windows that their values come from. Without fill they are the same.
#[derive(Default)]
pub(crate) struct Sheet {
    pub(crate) keys: Vec<u32>,
    pub(super) starts: Vec<i64>,
    pub(super) ends: Vec<i64>,
    pub(crate) firings: Vec<Firing>,
    /// By row, with fill.
    pub(super) sources: Vec<Source>,
    /// Runs of panes, neither end of which ever moves back.
    windows: Vec<Range<usize>>,
    /// Instead of those, for as long as each window is one pane and the next.
    single_panes: Range<usize>,
    /// By window, with fill or tails.
    pub(super) bounds: Vec<Bounds>,
}

impl Sheet {
    pub(crate) fn len(&self) -> usize {
        self.keys.len()
    }

    /// Adds a window to evaluate, unless a gap has just added it as a neighbour.
    #[inline]
    pub(crate) fn window(&mut self, plan: &Layers, bounds: &Bounds, panes: Range<usize>) -> usize {
        self.list_single_panes();
        if plan.gaps.is_some() {
            let mut recent = self.windows.len().saturating_sub(2)..self.windows.len();
            if let Some(known) =
                recent.find(|&index| self.windows[index] == panes && self.bounds[index] == *bounds)
            {
                return known;
            }
        }
        if plan.gaps.is_some() || !plan.metrics.tails.is_empty() {
            self.bounds.push(*bounds);
        }
        self.windows.push(panes);
        self.windows.len() - 1
    }

    #[inline]
    fn list_single_panes(&mut self) {
        if !self.single_panes.is_empty() {
            self.windows.extend(std::mem::take(&mut self.single_panes).map(|pane| pane..pane + 1));
        }
    }

    /// Adds the row of a window that has rows.
    #[inline]
    pub(crate) fn push(&mut self, plan: &Layers, key: u32, bounds: &Bounds, panes: Range<usize>) {
        let window = self.window(plan, bounds, panes);
        if plan.gaps.is_some() {
            self.sources.push(Source::Own(window));
        }
        self.label(key, bounds);
    }

    /// Adds a row for each key, whose window is one pane. Not with fill or tails.
    #[inline]
    pub(crate) fn push_each(&mut self, keys: &[u32], bounds: &Bounds, panes: Range<usize>) {
        if self.single_panes.end != panes.start {
            self.list_single_panes();
            self.single_panes.start = panes.start;
        }
        self.single_panes.end = panes.end;
        if !self.windows.is_empty() {
            self.list_single_panes();
        }
        if let &[key] = keys {
            return self.label(key, bounds);
        }
        self.keys.extend_from_slice(keys);
        self.starts.resize(self.keys.len(), bounds.start);
        self.ends.resize(self.keys.len(), bounds.end);
    }

    /// Adds the row of an empty window, between two that [`window`](Self::window) numbered.
    pub(crate) fn push_gap(
        &mut self,
        key: u32,
        bounds: &Bounds,
        previous: Option<usize>,
        next: Option<usize>,
    ) {
        self.sources.push(Source::Gap { previous, next });
        self.label(key, bounds);
    }

    #[inline]
    fn label(&mut self, key: u32, bounds: &Bounds) {
        self.keys.push(key);
        self.starts.push(bounds.start);
        self.ends.push(bounds.end);
    }

    /// Evaluates the sheet. `keys` are the key columns of its rows.
    pub(crate) fn into_batch(
        mut self,
        plan: &Layers,
        grid: Option<&Grid>,
        parts: &[&States],
        panes: &Panes,
        keys: Vec<ArrayRef>,
    ) -> Result<RecordBatch> {
        let mut metrics = self.evaluate(plan, grid, parts, panes)?;
        if let Some(gaps) = &plan.gaps {
            let filler = Filler::new(plan, &self);
            metrics = filler.metrics(&metrics)?;
            if gaps.markers {
                metrics.extend(filler.markers()?);
            }
        }
        self.starts.shrink_to_fit();
        self.ends.shrink_to_fit();
        let mut columns =
            vec![plan.bounds_axis.array(self.starts)?, plan.bounds_axis.array(self.ends)?];
        columns.extend(keys.into_iter().chain(metrics));
        if columns.len() < plan.schema.fields().len() {
            columns.push(Arc::new(StringArray::from_iter_values(
                self.firings.iter().map(|firing| firing.name()),
            )));
        }
        Ok(RecordBatch::try_new(Arc::clone(&plan.schema), columns)?)
    }

    /// Each metric by window. If a fill rule needs it, the last value is that of no rows.
    fn evaluate(
        &mut self,
        plan: &Layers,
        grid: Option<&Grid>,
        parts: &[&States],
        panes: &Panes,
    ) -> Result<Vec<ArrayRef>> {
        let ends = self.windows.first().zip(self.windows.last());
        let Range { start: first, end } =
            ends.map_or(self.single_panes.clone(), |(a, b)| a.start..b.end);
        let mut windows = std::mem::take(&mut self.windows);
        windows.iter_mut().for_each(|window| *window = window.start - first..window.end - first);
        if plan.gaps.is_some()
            && plan.metrics.outputs.iter().any(|output| matches!(output.fill, FillRule::Empty))
        {
            windows.push(end - first..end - first);
        }
        let one_pane_each =
            windows.iter().enumerate().all(|(index, window)| *window == (index..index + 1));
        let cells = panes.layout(first..end);
        let runs = cells.long_runs();
        let whole = Layout {
            windows: (!one_pane_each).then_some(&windows),
            runs: runs.as_deref(),
            ..cells
        };
        let mut results = Vec::new();
        for (index, task) in plan.metrics.tasks.iter().enumerate() {
            let tails = task
                .source
                .tail
                .zip(grid)
                .map(|(tail, grid)| self.tails(grid, tail, &panes.from[first..end], &windows));

            let layout = Layout { windows: tails.as_deref().or(whole.windows), ..whole };
            let accumulators: Vec<_> = parts.iter().map(|part| part.accumulator(index)).collect();
            results.push(task.prototype.evaluate(&accumulators, layout)?);
        }
        Ok(plan
            .metrics
            .outputs
            .iter()
            .map(|output| Arc::clone(&results[output.task][output.result]))
            .collect())
    }

    /// The last part of each window.
    fn tails(
        &self,
        grid: &Grid,
        tail: usize,
        from: &[i64],
        windows: &[Range<usize>],
    ) -> Vec<Range<usize>> {
        let mut tails = windows.to_vec();
        for (window, bounds) in tails.iter_mut().zip(&self.bounds) {
            let tail_from = grid.tail_from(bounds, tail);
            window.start += from[window.clone()].partition_point(|&from| from < tail_from);
        }
        tails
    }
}
