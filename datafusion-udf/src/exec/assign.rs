//! The row form, for windows that follow from a row's time alone.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionMapping;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, StatisticsArgs,
};
use futures::{TryStreamExt, stream};
use transom::Assigner;

use super::{children, common_methods, conform, explain, no_expressions, output, pieces};
use crate::error::KernelResult;
use crate::logical::Spec;

/// Repeats each row for each of its windows, and adds their bounds.
#[derive(Debug)]
pub(crate) struct WindowAssignExec {
    input: Arc<dyn ExecutionPlan>,
    pub spec: Arc<Spec>,
    assign: Arc<Assign>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

#[derive(Debug)]
struct Assign {
    assigner: Assigner,
    time: usize,
    carried: Vec<usize>,
    schema: SchemaRef,
}

impl Assign {
    fn rows(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let windows = self.assigner.assign(batch.column(self.time)).or_exec_error()?;
        let mut columns: Vec<_> =
            self.carried.iter().map(|&index| Arc::clone(batch.column(index))).collect();
        if let Some(rows) = &windows.rows {
            columns = take_arrays(&columns, rows, None)?;
        }
        let rows = windows.start.len();
        columns.extend([windows.start, windows.end]);
        conform(&columns, rows, &self.schema)
    }
}

impl WindowAssignExec {
    pub fn try_new(
        input: Arc<dyn ExecutionPlan>,
        spec: Arc<Spec>,
        schema: SchemaRef,
    ) -> Result<Self> {
        let columns = input.schema();
        let assigner =
            Assigner::new(&spec.query.window, spec.time_type(&columns)?).or_plan_error()?;
        let carried = spec
            .carried
            .iter()
            .map(|name| columns.index_of(name))
            .collect::<Result<Vec<_>, _>>()?;

        let mapping = ProjectionMapping::from_indices(&carried, &columns)?;
        let mut known = input.equivalence_properties().project(&mapping, Arc::clone(&schema));
        // A repeated row is no longer unique.
        known.set_constraints(Default::default());
        let partitions =
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
        let properties =
            PlanProperties::new(known, partitions, input.pipeline_behavior(), input.boundedness());

        let assign =
            Arc::new(Assign { assigner, time: spec.time_index(&columns)?, carried, schema });
        Ok(Self {
            input,
            spec,
            assign,
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }
}

impl DisplayAs for WindowAssignExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        explain(self.name(), &self.spec.describe(), format, f)
    }
}

impl ExecutionPlan for WindowAssignExec {
    common_methods!("WindowAssignExec");
    no_expressions!();

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = children(inputs)?;
        Ok(Arc::new(Self::try_new(input, Arc::clone(&self.spec), self.schema())?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let (assign, time) = (Arc::clone(&self.assign), metrics.elapsed_compute().clone());
        // Cutting the input keeps a wide overlap from making one huge batch.
        let size = (context.session_config().batch_size()
            / assign.assigner.max_windows_per_row().max(1))
        .max(1);
        let input = self.input.execute(partition, Arc::clone(&context))?;
        let input =
            input.map_ok(move |batch| stream::iter(pieces(batch, size).map(Ok))).try_flatten();
        let rows = input.and_then(move |batch| {
            let _timer = time.timer();
            std::future::ready(assign.rows(&batch))
        });
        Ok(output(rows, self.schema(), &context, metrics))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let (input, overlap) = (&inputs[0], self.assign.assigner.max_windows_per_row());
        let mut statistics = Statistics::new_unknown(&self.schema());
        statistics.num_rows = input.num_rows.map(|rows| rows.saturating_mul(overlap));
        for (column, &index) in statistics.column_statistics.iter_mut().zip(&self.assign.carried) {
            column.clone_from(&input.column_statistics[index]);
        }
        Ok(Arc::new(statistics.to_inexact()))
    }
}
