//! The operators.

mod aggregate;
mod assign;
mod batch;
#[cfg(feature = "ballista")]
pub(crate) mod cluster;
mod in_time_order;
mod job;
mod kernel;
mod lanes;
mod live;
mod lookup_join;
mod per_window;
mod spill;
mod wall_clock;

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::{CastOptions, SortOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::common::internal_err;
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::expressions::Column;
use datafusion::physical_plan::metrics::BaselineMetrics;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, execute_stream};
use futures::{Stream, StreamExt, TryStreamExt, stream};

pub(crate) use aggregate::{Mode, WindowAggregateExec};
pub(crate) use assign::WindowAssignExec;
#[cfg(feature = "ballista")]
pub(crate) use in_time_order::NumberRowsExec;
pub(crate) use in_time_order::in_time_order;
pub(crate) use kernel::Kernel;
pub(crate) use lookup_join::LookupJoinExec;
pub(crate) use per_window::{PerWindowExec, slot};
pub(crate) use wall_clock::on_the_wall;

/// A batch of `schema` from its leading `columns`, cast where their types differ.
pub(crate) fn conform(
    columns: &[ArrayRef],
    rows: usize,
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let columns = columns.iter().zip(schema.fields()).map(|(column, field)| {
        match column.data_type() == field.data_type() {
            true => Ok(Arc::clone(column)),
            false => cast_with_options(column, field.data_type(), &strict),
        }
    });
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        Arc::clone(schema),
        columns.collect::<Result<_, _>>()?,
        &options,
    )?)
}

/// Times as numbers of their own unit.
pub(crate) fn ticks(times: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(times, &DataType::Int64)?.as_primitive().clone())
}

/// An operator's output: `batches` cut to the session's batch size, without the empty ones.
fn output(
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    schema: SchemaRef,
    context: &TaskContext,
    metrics: BaselineMetrics,
) -> SendableRecordBatchStream {
    let size = context.session_config().batch_size();
    let mut pieces = batches
        .map_ok(move |batch| stream::iter(pieces(batch, size).map(Ok)))
        .try_flatten()
        .boxed();
    let recorded = stream::poll_fn(move |cx| metrics.record_poll(pieces.poll_next_unpin(cx)));
    make_cooperative(Box::pin(RecordBatchStreamAdapter::new(schema, recorded)))
}

fn pieces(batch: RecordBatch, size: usize) -> impl Iterator<Item = RecordBatch> {
    let rows = batch.num_rows();
    (0..rows).step_by(size).map(move |start| batch.slice(start, size.min(rows - start)))
}

/// `rows`, followed by their positions from `next` if `schema` has a column for those.
fn numbered(
    rows: impl Stream<Item = Result<RecordBatch>>,
    mut next: i64,
    schema: SchemaRef,
) -> impl Stream<Item = Result<RecordBatch>> {
    rows.map(move |batch| {
        let (_, mut columns, rows) = batch?.into_parts();
        if columns.len() < schema.fields().len() {
            let first = next;
            next += rows as i64;
            columns.push(Arc::new(Int64Array::from_iter_values(first..next)));
        }
        conform(&columns, rows, &schema)
    })
}

/// All the rows of a bounded input.
async fn load(
    table: Arc<dyn ExecutionPlan>,
    context: &Arc<TaskContext>,
    memory: &MemoryReservation,
) -> Result<Vec<RecordBatch>> {
    let reserve = |batch: RecordBatch| async {
        memory.try_grow(get_record_batch_memory_size(&batch)).map(|()| batch)
    };
    execute_stream(table, Arc::clone(context))?.and_then(reserve).try_collect().await
}

fn ascending(schema: &Schema, index: usize) -> PhysicalSortExpr {
    let column = Arc::new(Column::new(schema.field(index).name(), index));
    PhysicalSortExpr::new(column, SortOptions { descending: false, nulls_first: false })
}

fn children<const N: usize>(
    children: Vec<Arc<dyn ExecutionPlan>>,
) -> Result<[Arc<dyn ExecutionPlan>; N]> {
    children
        .try_into()
        .or_else(|children: Vec<_>| internal_err!("expected {N} inputs, not {}", children.len()))
}

/// Writes an operator's entry in EXPLAIN.
fn explain(
    name: &str,
    entries: &[(&str, String)],
    format: DisplayFormatType,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    let entries: Vec<_> = entries.iter().map(|(label, value)| format!("{label}={value}")).collect();
    match format {
        DisplayFormatType::TreeRender => f.write_str(&entries.join("\n")),
        _ => write!(f, "{name}: {}", entries.join(", ")),
    }
}

/// The methods that our operators share. Their inputs are planned for them, so DataFusion must not
/// repartition those.
macro_rules! common_methods {
    ($name:literal) => {
        fn name(&self) -> &str {
            $name
        }

        fn properties(&self) -> &Arc<PlanProperties> {
            &self.properties
        }

        fn metrics(&self) -> Option<datafusion::physical_plan::metrics::MetricsSet> {
            Some(self.metrics.clone_inner())
        }

        fn benefits_from_input_partitioning(&self) -> Vec<bool> {
            vec![false; self.children().len()]
        }
    };
}
use common_methods;

/// For an operator that reads only whole columns.
macro_rules! no_expressions {
    () => {
        fn apply_expressions(
            &self,
            _: &mut dyn FnMut(
                &Arc<dyn datafusion::physical_plan::PhysicalExpr>,
            ) -> Result<datafusion::common::tree_node::TreeNodeRecursion>,
        ) -> Result<datafusion::common::tree_node::TreeNodeRecursion> {
            Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
        }
    };
}
pub(crate) use no_expressions;
