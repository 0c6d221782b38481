//! The kernels' aggregation as two stages, with a shuffle between them.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{Distribution, EquivalenceProperties};
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::expressions::Column;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties,
    InputDistributionRequirements, Partitioning, PhysicalExpr, PlanProperties,
};
use futures::{StreamExt, TryFutureExt};
use serde::{Deserialize, Serialize};

use super::stages::{self, Numbering};
use crate::exec::job::Job;
use crate::exec::{Kernel, children, common_methods, explain, no_expressions, output};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Stage {
    /// From rows to their state, cut into this many pieces that share no window.
    Partial { pieces: u32, is_numbered: bool },
    /// From all the states of some pieces to their windows.
    Final,
    /// From all the rows of some keys to their windows. Count windows have no partial state.
    ByKey { is_numbered: bool },
}

/// Each partition works alone, so it can run anywhere, and again after a failure.
#[derive(Debug)]
pub(crate) struct ClusterAggregateExec {
    input: Arc<dyn ExecutionPlan>,
    pub kernel: Arc<Kernel>,
    /// The columns that `kernel` was planned for.
    pub rows: SchemaRef,
    pub stage: Stage,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ClusterAggregateExec {
    pub fn new(
        input: Arc<dyn ExecutionPlan>,
        kernel: Arc<Kernel>,
        rows: SchemaRef,
        stage: Stage,
    ) -> Self {
        let schema = match stage {
            Stage::Partial { .. } => stages::state_schema(),
            Stage::Final | Stage::ByKey { .. } => Arc::clone(&kernel.schema),
        };
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(schema),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            EmissionType::Final,
            input.boundedness(),
        ));
        Self { input, kernel, rows, stage, properties, metrics: ExecutionPlanMetricsSet::new() }
    }

    /// The input columns whose equal values must meet in one partition. With none, all rows must.
    fn shuffled_by(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        let (schema, query) = (self.input.schema(), &self.kernel.spec.query);
        let column = |index: usize| Arc::new(Column::new(schema.field(index).name(), index)) as _;
        if matches!(self.stage, Stage::Final) {
            // With no keys, a partition would fill its windows even if another had all the rows.
            let must_gather = query.by.is_empty() && query.fill.is_some();
            return if must_gather { Vec::new() } else { vec![column(stages::PIECE)] };
        }
        // Floats that are one key, such as two NaNs, can hash differently. The other keys suffice.
        let hashes_as_it_compares = |&index: &usize| {
            let kind = schema.field(index).data_type();
            !kind.is_floating() && !kind.is_nested()
        };
        let keys = query.by.iter().filter_map(|key| schema.index_of(key).ok());
        keys.filter(hashes_as_it_compares).map(column).collect()
    }
}

impl DisplayAs for ClusterAggregateExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = match self.stage {
            Stage::Partial { .. } => "partial",
            Stage::Final => "final",
            Stage::ByKey { .. } => "by_key",
        };
        let mut entries = vec![("mode", mode.to_owned())];
        entries.extend(self.kernel.spec.describe());
        explain(self.name(), &entries, format, f)
    }
}

impl ExecutionPlan for ClusterAggregateExec {
    common_methods!("WindowAggregateExec");
    no_expressions!();

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        InputDistributionRequirements::new(vec![match (self.stage, self.shuffled_by()) {
            (Stage::Partial { .. }, _) => Distribution::UnspecifiedDistribution,
            (_, columns) if columns.is_empty() => Distribution::SinglePartition,
            (_, columns) => Distribution::KeyPartitioned(columns),
        }])
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = children(inputs)?;
        Ok(Arc::new(Self::new(input, Arc::clone(&self.kernel), Arc::clone(&self.rows), self.stage)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (job, metrics) =
            Job::new(&self.input, &self.kernel, &context, &self.metrics, partition);
        let input = self.input.execute(partition, Arc::clone(&context))?;
        let batches = match self.stage {
            Stage::Partial { pieces, is_numbered } => {
                stages::states(job, input, Numbering::new(is_numbered), pieces)
            }
            Stage::Final => {
                stages::windows(job, input, stages::absorb).try_flatten_stream().boxed()
            }
            Stage::ByKey { is_numbered } => {
                let mut numbering = Numbering::new(is_numbered);
                stages::windows(job, input, move |aggregator, rows| {
                    numbering.push(aggregator, rows)
                })
                .try_flatten_stream()
                .boxed()
            }
        };
        Ok(output(batches, self.schema(), &context, metrics))
    }
}
