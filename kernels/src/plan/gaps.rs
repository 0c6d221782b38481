//! The fill options, resolved.

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use crate::error::invalid;
use crate::time::TimeAxis;
use crate::{Closed, Fill, Filling, Query, Result, WindowKind};

/// Which empty windows are emitted, in ticks.
pub(crate) struct Gaps {
    /// Windows that cover a later row time than this are filled.
    pub(crate) after: Option<i64>,
    /// Windows that start before this are filled.
    pub(crate) before: Option<i64>,
    pub(crate) limit: Option<i64>,
    pub(crate) markers: bool,
}

impl Gaps {
    pub(super) fn new(fill: &Filling, query: &Query, axis: &TimeAxis) -> Result<Self> {
        if matches!(query.window.kind, WindowKind::Session { .. } | WindowKind::Count { .. }) {
            return Err(invalid!(
                "fill needs windows on a grid: sessions and count windows are never empty; remove it"
            ));
        }
        let from = fill.from.map(|from| axis.instant("fill_from", &from)).transpose()?;
        let before = fill.to.map(|to| axis.instant("fill_to", &to)).transpose()?;
        if let (Some(from), Some(to)) = (from, before)
            && from >= to
        {
            return Err(invalid!(
                "fill_from ({}) must be earlier than fill_to ({})",
                axis.show(from),
                axis.show(to)
            ));
        }
        Ok(Self {
            after: from
                .map(|from| from.saturating_add((query.window.closed == Closed::Right).into())),
            before,
            limit: fill.limit.map(|limit| axis.elapsed("fill_limit", &limit)).transpose()?,
            markers: fill.markers,
        })
    }
}

/// A [`Fill`], resolved.
pub(crate) enum FillRule {
    Empty,
    /// An array of one value, which may be NULL.
    Constant(ArrayRef),
    /// Of the metric with this index.
    Previous(usize),
    Next,
    Linear,
}

impl FillRule {
    /// The rule and the output type of metric `index`, given the types of all the aggregates.
    pub(super) fn new(query: &Query, index: usize, types: &[DataType]) -> Result<(Self, DataType)> {
        let (metric, data_type) = (&query.metrics[index], &types[index]);
        let (name, values) = (&metric.name, crate::value::describe(data_type));
        if query.fill.is_none() && metric.fill != Fill::Empty {
            return Err(invalid!(
                "'{name}' has a fill rule, but the query does not fill; set Query::fill"
            ));
        }
        if query.event_time.has_clock() && matches!(metric.fill, Fill::Next | Fill::Linear) {
            return Err(invalid!(
                "fill 'linear' needs the next window, which a watermark does not wait for; use 'prev', or remove the watermark"
            ));
        }
        let rule = match &metric.fill {
            Fill::Empty => Self::Empty,
            Fill::Null => Self::Constant(arrow_array::new_null_array(data_type, 1)),
            Fill::Constant(constant) => Self::Constant(constant.array(data_type).ok_or_else(|| {
                invalid!("cannot fill '{name}' with {constant}: it gives {values}; give a list with one rule per metric")
            })?),
            Fill::Previous => Self::Previous(index),
            Fill::PreviousOf(other) => match query.metrics.iter().position(|metric| metric.name == *other) {
                Some(other) if arrow_cast::can_cast_types(&types[other], data_type) => Self::Previous(other),
                Some(_) => return Err(invalid!("cannot fill '{name}' from '{other}': their types do not match")),
                None => return Err(invalid!("cannot fill '{name}' from '{other}': there is no such metric")),
            },
            Fill::Next => Self::Next,
            Fill::Linear if data_type.is_numeric() => return Ok((Self::Linear, DataType::Float64)),
            Fill::Linear => return Err(invalid!("fill 'linear' needs numbers, but '{name}' gives {values}; give a list with one rule per metric")),
        };
        Ok((rule, data_type.clone()))
    }
}
