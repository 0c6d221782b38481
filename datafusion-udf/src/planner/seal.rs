//! Shows a finished plan as a leaf, so that the optimizer of the query around it cannot reorder its
//! input. The finishing rule takes the seal off.
//!
//! An operator could require an order of its input, but not one by columns that it does not read,
//! nor that of partitions read one after another.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::execution_plan::SchedulingType;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs, StatisticsContext,
};

use crate::exec::{PerWindowExec, WindowAggregateExec, no_expressions};

pub(super) fn seal(inner: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let properties =
        PlanProperties::clone(inner.properties()).with_scheduling_type(SchedulingType::Cooperative);
    let statistics = StatisticsContext::new().compute(inner.as_ref(), &StatisticsArgs::new())?;
    Ok(Arc::new(SealedExec { inner, properties: Arc::new(properties), statistics }))
}

/// Seals the windows of a plan that is optimized again, as when a table's scan returns a query's plan.
pub(super) fn reseal(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let rewrite = |plan: Arc<dyn ExecutionPlan>| match plan.is::<WindowAggregateExec>()
        || plan.is::<PerWindowExec>()
    {
        true => seal(plan).map(Transformed::yes),
        false => Ok(Transformed::no(plan)),
    };
    plan.transform_down(rewrite).data()
}

#[derive(Debug)]
pub(super) struct SealedExec {
    pub inner: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    statistics: Arc<Statistics>,
}

impl DisplayAs for SealedExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.fmt_as(format, f)
    }
}

impl ExecutionPlan for SealedExec {
    no_expressions!();

    fn name(&self) -> &str {
        "SealedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.inner.execute(partition, context)
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        match args.partition() {
            None => Ok(Arc::clone(&self.statistics)),
            Some(_) => StatisticsContext::new().compute(self.inner.as_ref(), args),
        }
    }
}
