//! Shields a finished plan from the cluster's optimizer, and numbers its rows in input order.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, UInt32Type};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, displayable,
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::exec::batch::POSITIONS_PER_PARTITION;
use crate::exec::{children, common_methods, explain, no_expressions, numbered, output};

/// Runs the partitions of a plan that its input names.
///
/// The input is a table of partition numbers, or tickets. The scheduler deals those out to tasks as
/// it would any table, so each task learns where its rows lie in the whole input.
#[derive(Debug)]
pub(crate) struct RunsExec {
    tickets: Arc<dyn ExecutionPlan>,
    /// Its partitions, read one after another, are in input order.
    pub plan: Arc<dyn ExecutionPlan>,
    /// Whether a last column gives each row's place in that order.
    pub is_numbered: bool,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl RunsExec {
    /// Runs every partition of `plan`.
    pub fn try_new(plan: Arc<dyn ExecutionPlan>, is_numbered: bool) -> Result<Self> {
        let schema = Arc::new(Schema::new(vec![Field::new("run", DataType::UInt32, false)]));
        let ticket = |run: usize| {
            let column = Arc::new(UInt32Array::from(vec![run as u32]));
            Ok(vec![RecordBatch::try_new(Arc::clone(&schema), vec![column])?])
        };
        let runs = 0..plan.output_partitioning().partition_count();
        let tickets = runs.map(ticket).collect::<Result<Vec<_>>>()?;
        Self::with_tickets(
            MemorySourceConfig::try_new_exec(&tickets, schema, None)?,
            plan,
            is_numbered,
        )
    }

    pub fn with_tickets(
        tickets: Arc<dyn ExecutionPlan>,
        plan: Arc<dyn ExecutionPlan>,
        is_numbered: bool,
    ) -> Result<Self> {
        let plan = plan.transform_up(keep_files_in_their_partitions).data()?;
        let mut fields = plan.schema().fields().to_vec();
        fields.extend(
            is_numbered.then(|| Arc::new(Field::new("position in input", DataType::Int64, false))),
        );
        let schema = Schema::new_with_metadata(fields, plan.schema().metadata().clone());
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(Arc::new(schema)),
            Partitioning::UnknownPartitioning(tickets.output_partitioning().partition_count()),
            plan.pipeline_behavior(),
            plan.boundedness(),
        ));
        Ok(Self { tickets, plan, is_numbered, properties, metrics: ExecutionPlanMetricsSet::new() })
    }
}

/// A decoded scan has lost this setting, and its first partition would take every other's files.
fn keep_files_in_their_partitions(
    plan: Arc<dyn ExecutionPlan>,
) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
    let kept = plan.children().is_empty().then(|| plan.with_preserve_order(true)).flatten();
    Ok(kept.map_or_else(|| Transformed::no(plan), Transformed::yes))
}

impl DisplayAs for RunsExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plan = displayable(self.plan.as_ref()).indent(false).to_string();
        let steps: Vec<_> = plan.lines().map(str::trim).collect();
        let entries = [
            ("runs", self.plan.output_partitioning().partition_count().to_string()),
            ("numbered", self.is_numbered.to_string()),
            ("plan", format!("[{}]", steps.join(" <- "))),
        ];
        explain(self.name(), &entries, format, f)
    }
}

impl ExecutionPlan for RunsExec {
    common_methods!("RunsExec");
    no_expressions!();

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.tickets]
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [tickets] = children(inputs)?;
        Ok(Arc::new(Self::with_tickets(tickets, Arc::clone(&self.plan), self.is_numbered)?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let runs_in = |tickets: RecordBatch| {
            let runs = tickets.column(0).as_primitive::<UInt32Type>().values().to_vec();
            stream::iter(runs.into_iter().map(Result::<u32>::Ok))
        };
        let runs =
            self.tickets.execute(partition, Arc::clone(&context))?.map_ok(runs_in).try_flatten();
        let (plan, schema, task) = (Arc::clone(&self.plan), self.schema(), Arc::clone(&context));
        let read = move |run: Result<u32>| -> Result<_> {
            let run = run?;
            let rows = plan.execute(run as usize, Arc::clone(&task))?;
            Ok(numbered(rows, i64::from(run) * POSITIONS_PER_PARTITION, Arc::clone(&schema)))
        };
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        Ok(output(runs.map(read).try_flatten(), self.schema(), &context, metrics))
    }
}
