//! A column of one aggregate's states, behind a trait that hides their type.

use std::any::Any;
use std::mem::{needs_drop, replace};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;

use super::{Aggregate, Arrival, Cold, Rows};
use crate::error::invalid;
use crate::{Result, fetch, stored};

/// One group of one part of the input.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cell {
    pub(crate) part: u32,
    pub(crate) group: u32,
}

/// How groups make windows: a pane is one cell or a few, and a window is a run of panes.
#[derive(Clone, Copy)]
pub(crate) struct Layout<'a> {
    /// Each pane's first cell.
    pub(crate) cells: &'a [Cell],
    /// The same cells as runs of neighbouring groups, if those are long.
    pub(crate) runs: Option<&'a [(Cell, usize)]>,
    /// The other cells, each with the index of its pane plus `first_pane`.
    pub(crate) more: &'a [(usize, Cell)],
    pub(crate) first_pane: usize,
    /// `None` if each pane is a window.
    pub(crate) windows: Option<&'a [Range<usize>]>,
}

impl Layout<'_> {
    /// A value for each pane, from those of its cells.
    #[inline(always)]
    pub(crate) fn gather<T>(&self, of: impl Fn(Cell) -> T, add: impl Fn(&mut T, Cell)) -> Vec<T> {
        self.join(self.cells.iter().map(|&cell| of(cell)).collect(), add)
    }

    #[inline(always)]
    fn join<T>(&self, mut panes: Vec<T>, add: impl Fn(&mut T, Cell)) -> Vec<T> {
        self.more.iter().for_each(|&(pane, cell)| add(&mut panes[pane - self.first_pane], cell));
        panes
    }

    /// The value of [`runs`](Self::runs): each one's first cell and length.
    pub(crate) fn long_runs(&self) -> Option<Vec<(Cell, usize)>> {
        let most = self.cells.len() / 8;
        let runs = self.cells.chunk_by(|a, b| (a.part, a.group + 1) == (b.part, b.group));
        let runs: Vec<_> = runs.map(|run| (run[0], run.len())).take(most + 1).collect();
        (runs.len() <= most).then_some(runs)
    }
}

/// The groups that came into use since the last update.
#[derive(Clone, Copy)]
pub(crate) struct Growth<'a> {
    /// One more than the greatest group.
    pub(crate) groups: usize,
    /// Groups that were freed and are in use again.
    pub(crate) reused: &'a [u32],
}

/// The states of one aggregate, by group. Every call handles many groups.
pub(crate) trait Accumulator: Any + Send + Sync {
    /// An accumulator of the same aggregate with no groups.
    fn fresh(&self) -> Box<dyn Accumulator>;
    fn data_types(&self) -> Vec<DataType>;
    /// Makes room for this many groups in all.
    fn reserve(&mut self, groups: usize);
    fn skips_nulls(&self) -> bool;
    /// Whether a state may grow with its rows.
    fn grows(&self) -> bool;
    fn lists_rows(&self) -> bool;
    fn listed_rows(&self, group: u32) -> usize;
    /// Gives new groups their states. `partial` says that some may be left without any row.
    fn grow(&mut self, growth: Growth<'_>, partial: bool);
    /// [Grows](Self::grow), and adds the rows.
    fn update(&mut self, rows: &Rows<'_>, growth: Growth<'_>, partial: bool) -> Result<()>;
    /// Merges each `(from, into)`, and empties `from`.
    fn merge(&mut self, moves: &[(u32, u32)]);
    fn clear(&mut self, groups: &[u32]);
    /// Renumbers the groups by their places in `order`, which has each once.
    fn arrange(&mut self, order: &[u32]);
    /// The results of the layout's windows. `parts` are accumulators of this same aggregate.
    fn evaluate(&self, parts: &[&dyn Accumulator], layout: Layout<'_>) -> Result<Vec<ArrayRef>>;
    fn write(&self, groups: &[u32], out: &mut Vec<u8>) -> Result<()>;
    /// Merges what [`write`](Self::write) stored into `groups`.
    fn read(&mut self, groups: &[u32], growth: Growth<'_>, bytes: &mut &[u8]) -> Result<()>;
    fn memory_size(&self) -> usize;
}

/// An accumulator of `aggregate` with no groups.
pub(crate) fn erase<A: Aggregate>(aggregate: A) -> Box<dyn Accumulator> {
    Box::new(Column::new(Arc::new(aggregate)))
}

struct Column<A: Aggregate> {
    aggregate: Arc<A>,
    states: Vec<A::State>,
    /// Which groups any row has reached. Until a row is left out all have, and this is `None`.
    reached: Option<Vec<bool>>,
    has_left_out_rows: bool,
    heap_size: usize,
    changes_since_measured: usize,
}

impl<A: Aggregate> Column<A> {
    fn new(aggregate: Arc<A>) -> Self {
        Self {
            aggregate,
            states: Vec::new(),
            reached: None,
            has_left_out_rows: false,
            heap_size: 0,
            changes_since_measured: 0,
        }
    }

    fn is_reached(&self, group: u32) -> bool {
        self.reached.as_ref().is_none_or(|reached| reached[group as usize])
    }

    /// Measures the heap once per four changes to each state: a small constant cost for a change.
    fn count_changes(&mut self, changes: usize) {
        self.changes_since_measured += changes;
        if needs_drop::<A::State>() && self.changes_since_measured >= 4 * self.states.len() {
            self.heap_size = self.states.iter().map(|state| self.aggregate.heap_size(state)).sum();
            self.changes_since_measured = 0;
        }
    }

    /// Which windows no row reached, if any.
    fn unreached(parts: &[&Self], layout: Layout<'_>) -> Option<BooleanBuffer> {
        let all_panes_reached = parts.iter().all(|part| part.reached.is_none());
        if !A::EMPTY_IS_NULL
            || all_panes_reached
                && layout.windows.is_none_or(|all| !all.iter().any(Range::is_empty))
        {
            return None;
        }
        let is_reached = |cell: Cell| parts[cell.part as usize].is_reached(cell.group);
        let reached = layout.gather(is_reached, |reached, cell| *reached |= is_reached(cell));
        let Some(windows) = layout.windows else {
            return Some(BooleanBuffer::collect_bool(reached.len(), |pane| !reached[pane]));
        };
        let mut before = vec![0];
        reached
            .iter()
            .for_each(|&reached| before.push(before[before.len() - 1] + usize::from(reached)));
        Some(windows.iter().map(|window| before[window.start] == before[window.end]).collect())
    }
}

impl<A: Aggregate> Accumulator for Column<A> {
    fn fresh(&self) -> Box<dyn Accumulator> {
        Box::new(Self::new(Arc::clone(&self.aggregate)))
    }

    fn data_types(&self) -> Vec<DataType> {
        self.aggregate.data_types()
    }

    fn reserve(&mut self, groups: usize) {
        self.states.reserve_exact(groups.saturating_sub(self.states.len()));
    }

    fn skips_nulls(&self) -> bool {
        A::SKIPS_NULLS
    }

    fn grows(&self) -> bool {
        needs_drop::<A::State>()
    }

    fn lists_rows(&self) -> bool {
        self.aggregate.listed_rows(&self.aggregate.empty()).is_some()
    }

    fn listed_rows(&self, group: u32) -> usize {
        self.aggregate.listed_rows(&self.states[group as usize]).unwrap_or(0)
    }

    fn grow(&mut self, growth: Growth<'_>, partial: bool) {
        if partial && A::EMPTY_IS_NULL && self.reached.is_none() {
            self.reached = Some(vec![true; self.states.len()]);
        }
        self.states.resize(growth.groups, self.aggregate.empty());
        if let Some(reached) = &mut self.reached {
            reached.resize(growth.groups, false);
            growth.reused.iter().for_each(|&group| reached[group as usize] = false);
        }
    }

    fn update(&mut self, rows: &Rows<'_>, growth: Growth<'_>, partial: bool) -> Result<()> {
        self.grow(growth, partial);
        match rows.cold {
            Cold::None => {}
            Cold::Each(groups) => {
                fetch::each(&self.states, groups.iter().map(|&group| group as usize))
            }
            Cold::Among(ranges) => {
                ranges.iter().for_each(|groups| fetch::all(&self.states, groups.clone()))
            }
        }
        self.has_left_out_rows |= partial;
        let arrival = match self.has_left_out_rows {
            true => Arrival { openers: &[], follows: false, ..rows.arrival },
            false => rows.arrival,
        };
        self.aggregate.update(&Rows { arrival, ..*rows }, &mut self.states)?;
        if let Some(reached) = &mut self.reached {
            mark_reached(rows, reached);
        }
        self.count_changes(rows.times.len());
        Ok(())
    }

    fn merge(&mut self, moves: &[(u32, u32)]) {
        for &(from, into) in moves {
            let state = replace(&mut self.states[from as usize], self.aggregate.empty());
            self.aggregate.merge(&mut self.states[into as usize], &state);
            if let Some(reached) = &mut self.reached {
                reached[into as usize] |= reached[from as usize];
            }
        }
    }

    fn arrange(&mut self, order: &[u32]) {
        fetch::arrange(&mut self.states, order, |state| match needs_drop::<A::State>() {
            true => replace(state, self.aggregate.empty()),
            // That spares a store.
            false => state.clone(),
        });
        if let Some(reached) = &mut self.reached {
            fetch::arrange(reached, order, |reached| *reached);
        }
    }

    fn clear(&mut self, groups: &[u32]) {
        for &group in groups {
            // A failed update may have left a new group without a state.
            if let Some(state) = self.states.get_mut(group as usize) {
                *state = self.aggregate.empty();
            }
        }
        self.count_changes(groups.len());
    }

    fn evaluate(&self, parts: &[&dyn Accumulator], layout: Layout<'_>) -> Result<Vec<ArrayRef>> {
        let parts: Option<Vec<&Self>> =
            parts.iter().map(|&part| (part as &dyn Any).downcast_ref()).collect();
        let parts =
            parts.ok_or_else(|| invalid!("only aggregators of one plan can be combined"))?;
        let states: Vec<&[A::State]> = parts.iter().map(|part| &part.states[..]).collect();
        let state = |cell: Cell| &states[cell.part as usize][cell.group as usize];
        let mut panes = Vec::with_capacity(layout.cells.len());
        match layout.runs {
            Some(runs) => runs.iter().for_each(|&(Cell { part, group }, length)| {
                panes.extend_from_slice(&states[part as usize][group as usize..][..length]);
            }),
            None => panes.extend(layout.cells.iter().map(|&cell| state(cell).clone())),
        }
        let panes = layout.join(panes, |pane, cell| self.aggregate.merge(pane, state(cell)));
        let results = match layout.windows {
            None => self.aggregate.finish(panes)?,
            Some(windows) => self.aggregate.finish_windows(panes, windows)?,
        };
        let rows = layout.windows.map_or(layout.cells.len(), <[_]>::len);
        checked(results, &self.data_types(), rows, Self::unreached(&parts, layout))
    }

    fn write(&self, groups: &[u32], out: &mut Vec<u8>) -> Result<()> {
        let state = |group: u32| self.is_reached(group).then(|| &self.states[group as usize]);
        groups.iter().try_for_each(|&group| stored::write(&state(group), out))
    }

    fn read(&mut self, groups: &[u32], growth: Growth<'_>, bytes: &mut &[u8]) -> Result<()> {
        let states: Vec<Option<A::State>> =
            groups.iter().map(|_| stored::read(bytes)).collect::<Result<_>>()?;
        self.grow(growth, states.iter().any(Option::is_none));
        // A stored state does not tell whether any were.
        self.has_left_out_rows = true;
        for (&group, state) in groups.iter().zip(states) {
            let Some(state) = state else { continue };
            self.aggregate.merge(&mut self.states[group as usize], &state);
            if let Some(reached) = &mut self.reached {
                reached[group as usize] = true;
            }
        }
        self.count_changes(groups.len());
        Ok(())
    }

    fn memory_size(&self) -> usize {
        size_of_val(&self.states[..]) + self.reached.as_ref().map_or(0, Vec::len) + self.heap_size
    }
}

fn mark_reached(rows: &Rows<'_>, reached: &mut [bool]) {
    rows.reduce(reached, |reached, _| *reached = true, |reached, _| *reached = true);
}

/// Holds an aggregate to its declared results, and makes the unreached windows NULL.
fn checked(
    results: Vec<ArrayRef>,
    types: &[DataType],
    rows: usize,
    unreached: Option<BooleanBuffer>,
) -> Result<Vec<ArrayRef>> {
    if !results
        .iter()
        .map(|result| (result.data_type(), result.len()))
        .eq(types.iter().map(|declared| (declared, rows)))
    {
        let found: Vec<_> = results
            .iter()
            .map(|result| format!("{} of {}", result.len(), result.data_type()))
            .collect();
        return Err(invalid!(
            "an aggregate must finish {rows} values of its declared type {types:?}, but gave {found:?}"
        ));
    }
    let Some(unreached) = unreached else { return Ok(results) };
    let unreached = BooleanArray::new(unreached, None);
    results.iter().map(|result| Ok(arrow_select::nullif::nullif(result, &unreached)?)).collect()
}
