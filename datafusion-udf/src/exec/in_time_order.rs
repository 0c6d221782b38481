//! Sorts rows by time with DataFusion's sort, which can spill but does not keep the order of ties.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, SchemaBuilder};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::{ascending, children, common_methods, explain, no_expressions, numbered, output};

/// `input` sorted by the column `time` and then by input order, which becomes a last column.
pub(crate) fn in_time_order(input: Arc<dyn ExecutionPlan>, time: usize) -> Arc<dyn ExecutionPlan> {
    let numbered = Arc::new(NumberRowsExec::new(input));
    let schema = numbered.schema();
    let order =
        LexOrdering::from([time, schema.fields().len() - 1].map(|index| ascending(&schema, index)));
    Arc::new(SortExec::new(order, numbered))
}

/// Reads its input's partitions one after another, and numbers the rows.
#[derive(Debug)]
pub(crate) struct NumberRowsExec {
    input: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl NumberRowsExec {
    pub fn new(input: Arc<dyn ExecutionPlan>) -> Self {
        let mut schema = SchemaBuilder::from(input.schema().fields());
        schema.push(Field::new("__transom_position", DataType::Int64, false));
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(schema.finish())),
            Partitioning::UnknownPartitioning(1),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Self { input, properties: Arc::new(properties), metrics: ExecutionPlanMetricsSet::new() }
    }
}

impl DisplayAs for NumberRowsExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        explain(self.name(), &[], format, f)
    }
}

impl ExecutionPlan for NumberRowsExec {
    common_methods!("NumberRowsExec");
    no_expressions!();

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = children(inputs)?;
        Ok(Arc::new(Self::new(input)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let partitions = stream::iter(0..self.input.output_partitioning().partition_count());
        let (input, task) = (Arc::clone(&self.input), Arc::clone(&context));
        let rows =
            partitions.map(move |index| input.execute(index, Arc::clone(&task))).try_flatten();
        Ok(output(
            numbered(rows, 0, self.schema()),
            self.schema(),
            &context,
            BaselineMetrics::new(&self.metrics, partition),
        ))
    }
}
