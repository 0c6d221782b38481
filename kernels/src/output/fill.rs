//! The values of empty windows.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::DataType;
use arrow_select::interleave::interleave;

use super::Sheet;
use crate::grid::Bounds;
use crate::plan::{FillRule, Layers};
use crate::{Result, WindowKind};

/// The windows that a row's values come from.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Own(usize),
    Gap { previous: Option<usize>, next: Option<usize> },
}

impl Source {
    fn previous(self) -> Option<usize> {
        match self {
            Self::Own(window) => Some(window),
            Self::Gap { previous, .. } => previous,
        }
    }

    fn next(self) -> Option<usize> {
        match self {
            Self::Own(window) => Some(window),
            Self::Gap { next, .. } => next,
        }
    }
}

pub(super) struct Filler<'a> {
    plan: &'a Layers,
    sheet: &'a Sheet,
}

fn cast(values: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(
        values,
        data_type,
        &CastOptions { safe: false, ..CastOptions::default() },
    )?)
}

impl<'a> Filler<'a> {
    pub(super) fn new(plan: &'a Layers, sheet: &'a Sheet) -> Self {
        Self { plan, sheet }
    }

    /// Each metric by row, from each metric by window.
    pub(super) fn metrics(&self, by_window: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        let column = |(own, output): (&ArrayRef, &crate::plan::Output)| match &output.fill {
            FillRule::Empty => self.pick(own, own, |_| Some(own.len() - 1)),
            FillRule::Constant(constant) => self.pick(own, constant, |_| Some(0)),
            FillRule::Previous(other) => {
                self.pick(own, &cast(&by_window[*other], own.data_type())?, Source::previous)
            }
            FillRule::Next => self.pick(own, own, Source::next),
            FillRule::Linear => self.linear(own),
        };
        by_window.iter().zip(&self.plan.metrics.outputs).map(column).collect()
    }

    /// A window's own value, or for a gap the one of `others` that `choose` names.
    fn pick(
        &self,
        own: &ArrayRef,
        others: &ArrayRef,
        choose: impl Fn(Source) -> Option<usize>,
    ) -> Result<ArrayRef> {
        let origin = |&source: &Source| match source {
            Source::Own(window) => (0, window),
            gap => choose(gap).map_or((2, 0), |index| (1, index)),
        };
        let origins: Vec<_> = self.sheet.sources.iter().map(origin).collect();
        Ok(interleave(&[own, others, &new_null_array(own.data_type(), 1)], &origins)?)
    }

    fn linear(&self, own: &ArrayRef) -> Result<ArrayRef> {
        let own = cast(own, &DataType::Float64)?;
        let own = own.as_primitive::<Float64Type>();
        let value = |window: Option<usize>| {
            window.filter(|&window| own.is_valid(window)).map(|window| own.value(window))
        };
        let on_the_line = |(row, &source): (usize, &Source)| {
            let (previous, next) = (value(source.previous())?, value(source.next())?);
            Some(
                self.fraction(row)
                    .map_or(previous, |fraction| previous + (next - previous) * fraction),
            )
        };
        Ok(Arc::new(
            self.sheet.sources.iter().enumerate().map(on_the_line).collect::<Float64Array>(),
        ))
    }

    /// How far an empty window lies from the previous window with rows to the next.
    fn fraction(&self, row: usize) -> Option<f64> {
        let Source::Gap { previous: Some(previous), next: Some(next) } = self.sheet.sources[row]
        else {
            return None;
        };
        let (previous, next) = (&self.sheet.bounds[previous], &self.sheet.bounds[next]);
        // Cumulating windows share their start.
        let [from, at, to] = match self.plan.query.window.kind {
            WindowKind::Cumulate { .. } => [previous.end, self.sheet.ends[row], next.end],
            _ => [previous.start, self.sheet.starts[row], next.start],
        };
        Some(at.abs_diff(from) as f64 / to.abs_diff(from) as f64)
    }

    /// The columns of [`Filling::MARKERS`](crate::Filling::MARKERS).
    pub(super) fn markers(&self) -> Result<Vec<ArrayRef>> {
        let sources = &self.sheet.sources;
        let flags = |is: fn(&Source) -> bool| {
            Arc::new(BooleanArray::new(sources.iter().map(is).collect(), None)) as ArrayRef
        };
        let bound = |neighbour: fn(Source) -> Option<usize>, side: fn(&Bounds) -> i64| {
            let own = self.plan.bounds_axis.array(self.sheet.bounds.iter().map(side).collect())?;
            self.pick(&own, &own, neighbour)
        };
        Ok(vec![
            flags(|source| matches!(source, Source::Gap { .. })),
            flags(|source| matches!(source, Source::Gap { previous: Some(_), .. })),
            Arc::new((0..sources.len()).map(|row| self.fraction(row)).collect::<Float64Array>()),
            bound(Source::previous, |bounds| bounds.start)?,
            bound(Source::previous, |bounds| bounds.end)?,
            bound(Source::next, |bounds| bounds.start)?,
            bound(Source::next, |bounds| bounds.end)?,
        ])
    }
}
