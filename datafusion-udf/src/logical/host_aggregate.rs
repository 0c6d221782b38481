//! Runs DataFusion's own accumulators, over the rows that the kernels collect for each window.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, RecordBatch, UInt64Array, new_empty_array,
};
use datafusion::arrow::compute::{SortColumn, lexsort_to_indices, take_record_batch};
use datafusion::arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use datafusion::common::{DFSchema, ScalarValue, internal_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{
    ColumnarValue, EmitTo, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, ident, lit,
};
use datafusion::physical_expr::aggregate::{AggregateFunctionExpr, LoweredAggregateBuilder};
use transom::Metric;
use transom::aggregate::Custom;

use super::Operands;
use super::accumulate::accumulated;
use crate::exec::conform;

/// Splits an aggregate `call` into a metric called `name`, which collects its arguments, and the
/// expression that reduces that metric.
pub(crate) fn host_aggregate(
    call: &Expr,
    name: &str,
    input: &DFSchema,
    operands: &mut Operands,
) -> Result<(Metric, Expr)> {
    let Expr::AggregateFunction(function) = call else {
        return plan_err!("{call} is not an aggregate");
    };
    let mut function = function.clone();
    let mut metric = Metric::new(name, "collect", &[]);
    metric.filter = function.params.filter.take().map(|filter| operands.column(*filter));

    // Constants stay in the call, where accumulators look for them.
    let order = function.params.order_by.iter_mut().map(|key| &mut key.expr);
    let mut fields = Vec::new();
    for expr in
        function.params.args.iter_mut().chain(order).filter(|expr| expr.as_literal().is_none())
    {
        let field =
            expr.to_field(input)?.1.as_ref().clone().with_name(format!("f{}", fields.len()));
        metric.args.push(operands.column(std::mem::replace(expr, ident(field.name()))));
        fields.push(field);
    }
    if metric.args.is_empty() {
        metric.args.push(operands.column(lit(true)));
    }

    let (rows, result) = (Arc::new(Schema::new(fields)), call.to_field(input)?.1);
    let reduce = Reduce::new(Expr::AggregateFunction(function), rows, result);
    Ok((metric, ScalarUDF::from(reduce).call(vec![ident(name)])))
}

/// What the metric can compute in place of its rows, so that `reduction` is not needed.
pub(super) fn without_rows(reduction: &Expr, has_keys: bool) -> Result<Option<Custom>> {
    let Expr::ScalarFunction(call) = reduction else { return Ok(None) };
    let Some(reduce) = call.func.inner().downcast_ref::<Reduce>() else { return Ok(None) };
    accumulated(reduce.lowered()?, Arc::clone(&reduce.rows), has_keys)
}

/// A scalar function from a list of rows to their aggregate.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reduce {
    pub call: Expr,
    pub rows: SchemaRef,
    pub result: FieldRef,
    signature: Signature,
}

impl ScalarUDFImpl for Reduce {
    fn name(&self) -> &str {
        "aggregate_rows"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::clone(&self.result))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let lists = args.args[0].to_array(args.number_rows)?;
        let Some(lists) = lists.as_list_opt() else {
            return internal_err!("expected the rows of windows");
        };
        reduce(self.lowered()?.as_ref(), self.flatten(lists)?, lists).map(ColumnarValue::Array)
    }
}

impl Reduce {
    pub fn new(call: Expr, rows: SchemaRef, result: FieldRef) -> Self {
        Self { call, rows, result, signature: Signature::any(1, Volatility::Immutable) }
    }

    /// The rows of all the lists, in the types that the call was planned for.
    fn flatten(&self, lists: &ListArray) -> Result<RecordBatch> {
        let offsets = lists.offsets();
        let (first, last) = (offsets[0] as usize, offsets[lists.len()] as usize);
        let rows = lists.values().as_struct().slice(first, last - first);
        conform(rows.columns(), rows.len(), &self.rows)
    }

    fn lowered(&self) -> Result<Arc<AggregateFunctionExpr>> {
        let schema = DFSchema::try_from(Arc::clone(&self.rows))?;
        let (props, planning) = (ExecutionProps::new(), PhysicalPlanningContext::default());
        let builder =
            LoweredAggregateBuilder::new(&self.call, &schema, &self.rows, &props, &planning);
        Ok(builder.build()?.aggregate)
    }
}

fn reduce(
    aggregate: &AggregateFunctionExpr,
    mut rows: RecordBatch,
    lists: &ListArray,
) -> Result<ArrayRef> {
    let lengths = || lists.offsets().lengths();
    let windows: Vec<usize> = lengths()
        .enumerate()
        .flat_map(|(window, rows)| std::iter::repeat_n(window, rows))
        .collect();
    if !aggregate.order_bys().is_empty() {
        rows = sort_within_windows(aggregate, &rows, &windows)?;
    }
    let exprs = aggregate
        .expressions()
        .into_iter()
        .chain(aggregate.order_bys().iter().map(|key| Arc::clone(&key.expr)));
    let values = exprs
        .map(|expr| expr.evaluate(&rows)?.into_array(rows.num_rows()))
        .collect::<Result<Vec<_>>>()?;

    if aggregate.groups_accumulator_supported() {
        let mut accumulator = aggregate.create_groups_accumulator()?;
        // Without a filter, accumulators assume that every group has a row.
        let has_empty_window = lengths().any(|rows| rows == 0);
        let all = has_empty_window.then(|| BooleanArray::from(vec![true; windows.len()]));
        accumulator.update_batch(&values, &windows, all.as_ref(), lists.len())?;
        return accumulator.evaluate(EmitTo::All);
    }
    let (mut results, mut start) = (Vec::with_capacity(lists.len()), 0);
    for length in lengths() {
        let mut accumulator = aggregate.create_accumulator()?;
        if length > 0 {
            accumulator.update_batch(
                &values.iter().map(|column| column.slice(start, length)).collect::<Vec<_>>(),
            )?;
        }
        results.push(accumulator.evaluate()?);
        start += length;
    }
    match results.is_empty() {
        true => Ok(new_empty_array(aggregate.field().data_type())),
        false => ScalarValue::iter_to_array(results),
    }
}

/// Sorts each window's rows by the aggregate's `ORDER BY`. Ties stay in time order.
fn sort_within_windows(
    aggregate: &AggregateFunctionExpr,
    rows: &RecordBatch,
    windows: &[usize],
) -> Result<RecordBatch> {
    let numbers = |numbers: UInt64Array| SortColumn { values: Arc::new(numbers), options: None };
    let mut keys = vec![numbers(windows.iter().map(|&window| window as u64).collect())];
    for key in aggregate.order_bys() {
        keys.push(key.evaluate_to_sort_column(rows)?);
    }
    keys.push(numbers((0..windows.len() as u64).collect()));
    Ok(take_record_batch(rows, &lexsort_to_indices(&keys, None)?)?)
}
