//! Runs one of DataFusion's accumulators inside the kernels, so that no rows are kept for it.
//!
//! Each slice of each key holds the accumulator's partial state. Merging two slices only lists
//! their states together: the accumulator merges them when it next sees them, many groups at once.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt64Array, new_empty_array};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::arrow::row::{self, RowConverter, SortField};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::GroupsAccumulatorAdapter;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use transom::aggregate::{Aggregate, Custom, Rows};

use crate::exec::conform;

/// `aggregate`, over arguments with the schema `args`, if that beats collecting the rows.
pub(super) fn accumulated(
    aggregate: Arc<AggregateFunctionExpr>,
    args: SchemaRef,
    has_keys: bool,
) -> Result<Option<Custom>> {
    let fields = aggregate.state_fields()?;
    let is_small = fields
        .iter()
        .all(|field| field.data_type().is_primitive() || *field.data_type() == DataType::Boolean);
    // The adapter makes an accumulator for each key in each batch.
    let is_fast = aggregate.groups_accumulator_supported() || !has_keys;
    if fields.is_empty() || !is_small || !is_fast || !aggregate.order_bys().is_empty() {
        return Ok(None);
    }
    let converter = RowConverter::new(
        fields.iter().map(|field| SortField::new(field.data_type().clone())).collect(),
    )?;
    let mut accumulated = Accumulated { aggregate, args, converter, empty: Vec::new() };
    let no_rows = RecordBatch::new_empty(Arc::clone(&accumulated.args));
    let states = accumulated.states(&no_rows, &[], Some(Vec::new()), &Partials::default(), 1)?;
    accumulated.empty = states.row(0).data().to_vec();
    Ok(Some(Custom::aggregate(accumulated)))
}

struct Accumulated {
    aggregate: Arc<AggregateFunctionExpr>,
    args: SchemaRef,
    converter: RowConverter,
    /// The partial state of no rows, in Arrow's row format. All others have its length.
    empty: Vec<u8>,
}

/// Partial states, one after another, and the group of each.
#[derive(Default)]
struct Partials {
    bytes: Vec<u8>,
    groups: Vec<usize>,
}

impl Accumulated {
    fn accumulator(&self) -> Result<Box<dyn GroupsAccumulator>> {
        let aggregate = Arc::clone(&self.aggregate);
        match aggregate.groups_accumulator_supported() {
            true => aggregate.create_groups_accumulator(),
            false => {
                Ok(Box::new(GroupsAccumulatorAdapter::new(move || aggregate.create_accumulator())))
            }
        }
    }

    fn count(&self, partials: &[u8]) -> usize {
        partials.len() / self.empty.len()
    }

    fn decode(&self, partials: &[u8]) -> Result<Vec<ArrayRef>> {
        let parser = self.converter.parser();
        Ok(self.converter.convert_rows(
            partials.chunks_exact(self.empty.len()).map(|state| parser.parse(state)),
        )?)
    }

    /// One partial state for each of `count` groups, from their `earlier` ones and some new rows.
    fn states(
        &self,
        rows: &RecordBatch,
        groups: &[usize],
        filter: Option<Vec<bool>>,
        earlier: &Partials,
        count: usize,
    ) -> Result<row::Rows> {
        let args = self
            .aggregate
            .expressions()
            .into_iter()
            .map(|arg| arg.evaluate(rows)?.into_array(rows.num_rows()));
        let mut accumulator = self.accumulator()?;
        // The rows go first: accumulators assume that a first call without NULLs covers every group.
        accumulator.update_batch(
            &args.collect::<Result<Vec<_>>>()?,
            groups,
            filter.map(BooleanArray::from).as_ref(),
            count,
        )?;
        if !earlier.groups.is_empty() {
            accumulator.merge_batch(&self.decode(&earlier.bytes)?, &earlier.groups, count)?;
        }
        Ok(self.converter.convert_columns(&accumulator.state(EmitTo::All)?)?)
    }

    fn evaluate(&self, panes: &[State], windows: &[Range<usize>]) -> Result<ArrayRef> {
        let (mut bytes, mut offsets) = (self.empty.clone(), vec![1]);
        for (_, partials) in panes {
            bytes.extend_from_slice(partials);
            offsets.push(self.count(&bytes) as u64);
        }
        let (mut picked, mut groups) = (Vec::new(), Vec::new());
        for (group, window) in windows.iter().enumerate() {
            let partials = offsets[window.start]..offsets[window.end];
            picked.extend(if partials.is_empty() { 0..1 } else { partials });
            groups.resize(picked.len(), group);
        }
        let states = take_arrays(&self.decode(&bytes)?, &UInt64Array::from(picked), None)?;
        let mut accumulator = self.accumulator()?;
        accumulator.merge_batch(&states, &groups, windows.len())?;
        accumulator.evaluate(EmitTo::All)
    }
}

/// During an update, one more than the accumulator's index for the group, and otherwise 0. Then the
/// partial states.
type State = (usize, Vec<u8>);

fn external(error: DataFusionError) -> transom::Error {
    transom::Error::External(Box::new(error))
}

impl Aggregate for Accumulated {
    type State = State;
    const SKIPS_NULLS: bool = false;
    const EMPTY_IS_NULL: bool = false;

    fn data_types(&self) -> Vec<DataType> {
        vec![self.aggregate.field().data_type().clone()]
    }

    fn empty(&self) -> State {
        State::default()
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [State]) -> transom::Result<()> {
        let length = rows.times().len();
        let (mut groups, mut counts, mut earlier, mut count) =
            (vec![0; length], vec![false; length], Partials::default(), 0);
        rows.for_each(states, |(number, partials), row| {
            if *number == 0 {
                earlier.groups.extend(std::iter::repeat_n(count, self.count(partials)));
                earlier.bytes.append(partials);
                count += 1;
                *number = count;
            }
            (groups[row], counts[row]) = (*number - 1, true);
        });
        if count == 0 {
            return Ok(());
        }
        let args = conform(rows.args(), length, &self.args).map_err(external)?;
        let filter = counts.contains(&false).then_some(counts);
        let updated = self.states(&args, &groups, filter, &earlier, count).map_err(external)?;
        rows.for_each(states, |(number, partials), _| {
            if let Some(group) = std::mem::take(number).checked_sub(1) {
                partials.extend_from_slice(updated.row(group).data());
            }
        });
        Ok(())
    }

    fn merge(&self, (_, into): &mut State, (_, from): &State) {
        into.extend_from_slice(from);
    }

    fn finish(&self, states: Vec<State>) -> transom::Result<Vec<ArrayRef>> {
        let windows: Vec<_> = (0..states.len()).map(|pane| pane..pane + 1).collect();
        self.finish_windows(states, &windows)
    }

    fn finish_windows(
        &self,
        panes: Vec<State>,
        windows: &[Range<usize>],
    ) -> transom::Result<Vec<ArrayRef>> {
        match windows.is_empty() {
            true => Ok(self.data_types().iter().map(new_empty_array).collect()),
            false => Ok(vec![self.evaluate(&panes, windows).map_err(external)?]),
        }
    }

    fn heap_size(&self, (_, partials): &State) -> usize {
        partials.capacity()
    }

    fn listed_rows(&self, (_, partials): &State) -> Option<usize> {
        Some(self.count(partials))
    }
}
