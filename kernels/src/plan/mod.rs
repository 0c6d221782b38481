//! A query checked against an input schema, with every name and duration resolved.

mod gaps;
mod geometry;
mod input;
mod metrics;
mod rules;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};

use crate::error::invalid;
use crate::grid::Grid;
use crate::time::TimeAxis;
use crate::value::{Codec, Purpose, plain_type};
use crate::{Emit, Filling, Query, Result, Tuning};

pub(crate) use gaps::{FillRule, Gaps};
pub(crate) use geometry::{Counts, Geometry, Sessions};
pub(crate) use input::Input;
pub(crate) use metrics::{Metrics, Output, Task};
pub(crate) use rules::Rules;

/// A checked [`Query`], ready to run in an [`Aggregator`](crate::Aggregator) or a
/// [`Stream`](crate::Stream). Clones share it.
#[derive(Clone)]
pub struct Plan(pub(crate) Arc<Layers>);

/// What each stage of the engine needs to know.
pub(crate) struct Layers {
    pub(crate) query: Query,
    pub(crate) tuning: Tuning,
    pub(crate) input: Input,
    pub(crate) axis: TimeAxis,
    /// As `axis`, except that count windows are bounded by row numbers.
    pub(crate) bounds_axis: TimeAxis,
    pub(crate) geometry: Geometry,
    pub(crate) key_codecs: Vec<Codec>,
    pub(crate) metrics: Metrics,
    pub(crate) gaps: Option<Gaps>,
    pub(crate) rules: Rules,
    pub(crate) uses_order: bool,
    /// Whether each window is one slice of one key, and needs no other.
    pub(crate) slices_are_windows: bool,
    pub(crate) schema: SchemaRef,
}

impl Layers {
    /// The grid, if its slices are windows and are known before the input ends.
    pub(crate) fn grid_of_windows(&self) -> Option<&Grid> {
        self.geometry.grid().filter(|grid| self.slices_are_windows && !grid.needs_origin())
    }
}

impl Plan {
    /// The name of the first output column.
    pub const WINDOW_START: &str = "window_start";
    /// The name of the second output column.
    pub const WINDOW_END: &str = "window_end";
    /// The name of the last output column under [`Emit::Updates`].
    pub const FIRING: &str = "firing";
    /// The name of the only output column under [`Emit::Late`].
    pub const POSITION: &str = "position";

    /// Checks `query` against the schema of the batches that it will get.
    ///
    /// # Errors
    ///
    /// If a column is missing, a type does not suit its use, or options contradict each other.
    pub fn new(query: &Query, input: &Schema) -> Result<Self> {
        Self::tuned(query, input, Tuning::default())
    }

    /// As [`new`](Self::new), with other thresholds and another vector width.
    #[doc(hidden)]
    pub fn tuned(query: &Query, schema: &Schema, tuning: Tuning) -> Result<Self> {
        let mut input = Input::new(query, schema)?;
        let time_type =
            input.time.map_or(&DataType::Int64, |time| plain_type(schema.field(time).data_type()));
        let axis = TimeAxis::new(time_type, query.window.timezone.as_deref())?;
        let key_codec = |&key: &usize| Codec::new(schema.field(key).data_type(), Purpose::Equality);
        let key_codecs: Vec<_> = input.keys.iter().map(key_codec).collect::<Result<_>>()?;
        let metrics = Metrics::new(query, &mut input)?;
        let geometry = Geometry::new(query, &axis, &metrics.tails)?;
        let bounds_axis = match geometry {
            Geometry::Count(_) => TimeAxis::new(&DataType::Int64, None)?,
            _ => axis.clone(),
        };
        let rules = Rules::new(query, &axis)?;
        let gaps = query.fill.as_ref().map(|fill| Gaps::new(fill, query, &axis)).transpose()?;
        let uses_order = query.uses_order();
        let schema =
            output_schema(query, bounds_axis.data_type(), &key_codecs, &metrics, rules.emit)?;
        let is_plain = gaps.is_none() && metrics.tails.is_empty();
        let slices_are_windows = is_plain
            && matches!(&geometry, Geometry::Grid { grid, endless: false } if !grid.overlaps());
        let query = query.clone();
        Ok(Self(Arc::new(Layers {
            query,
            tuning,
            input,
            axis,
            bounds_axis,
            geometry,
            key_codecs,
            metrics,
            gaps,
            rules,
            uses_order,
            slices_are_windows,
            schema,
        })))
    }

    /// The output's columns: `window_start`, `window_end`, the keys, the metrics, any fill
    /// markers, and `firing` under [`Emit::Updates`]. Dictionaries come out as their values.
    pub fn schema(&self) -> SchemaRef {
        Arc::clone(&self.0.schema)
    }

    /// Whether the rows' positions in the input can change the result.
    pub fn uses_order(&self) -> bool {
        self.0.uses_order
    }

    /// Whether an [`Aggregator`](crate::Aggregator) holds on to the batches that it is given.
    /// Otherwise it reads none after `push` returns.
    pub fn keeps_batches(&self) -> bool {
        self.0.query.needs_input_order()
    }

    /// How many ticks of the time column `duration` lasts.
    ///
    /// # Errors
    ///
    /// If that is not a whole number, or the duration is negative or has months.
    pub fn ticks_in(&self, duration: crate::Duration) -> Result<i64> {
        self.0.axis.elapsed("the duration", &duration)
    }

    /// The latest finite time in `batch`, in ticks.
    ///
    /// # Errors
    ///
    /// If the batch does not have the planned columns.
    pub fn latest_time(&self, batch: &arrow_array::RecordBatch) -> Result<Option<i64>> {
        self.0.input.check(batch)?;
        let Some(time) = self.0.input.time else { return Ok(None) };
        let ((ticks, nulls), finite) =
            (self.0.axis.ticks(&crate::value::plain(batch.column(time))?)?, self.0.axis.finite());
        let has_time = |&(row, tick): &(usize, &i64)| {
            nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) && finite.contains(tick)
        };
        Ok(ticks.iter().enumerate().filter(has_time).map(|row| *row.1).max())
    }

    /// Whether [`Aggregator::split_off`](crate::Aggregator::split_off) works for this plan.
    pub fn can_split(&self) -> bool {
        !self.keeps_batches()
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Plan").field(&self.0.query).finish()
    }
}

fn output_schema(
    query: &Query,
    bounds: &DataType,
    keys: &[Codec],
    metrics: &Metrics,
    emit: Emit,
) -> Result<SchemaRef> {
    if emit == Emit::Late {
        return Ok(Arc::new(Schema::new(vec![Field::new(Plan::POSITION, DataType::Int64, false)])));
    }
    let mut fields = [Plan::WINDOW_START, Plan::WINDOW_END]
        .map(|name| Field::new(name, bounds.clone(), false))
        .to_vec();
    fields.extend(
        query
            .by
            .iter()
            .zip(keys)
            .map(|(name, codec)| Field::new(name, codec.data_type().clone(), true)),
    );
    let outputs = query.metrics.iter().zip(&metrics.outputs);
    fields.extend(
        outputs.map(|(metric, output)| Field::new(&metric.name, output.data_type.clone(), true)),
    );
    if query.fill.as_ref().is_some_and(|fill| fill.markers) {
        let types = [
            &DataType::Boolean,
            &DataType::Boolean,
            &DataType::Float64,
            bounds,
            bounds,
            bounds,
            bounds,
        ];
        fields.extend(
            Filling::MARKERS
                .iter()
                .zip(types)
                .map(|(&name, data_type)| Field::new(name, data_type.clone(), true)),
        );
    }
    if emit == Emit::Updates {
        fields.push(Field::new(Plan::FIRING, DataType::Utf8, false));
    }
    let mut names = HashSet::new();
    match fields.iter().find(|field| !names.insert(field.name())) {
        Some(field) => {
            Err(invalid!("the output would have two columns named '{}'; rename one", field.name()))
        }
        None => Ok(Arc::new(Schema::new(fields))),
    }
}
