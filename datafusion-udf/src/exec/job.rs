//! What every way of aggregating needs while it runs.

use std::sync::Arc;

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, SpillMetrics, Time,
};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::Kernel;

/// One execution of an operator.
#[derive(Clone)]
pub(super) struct Job {
    pub input: Arc<dyn ExecutionPlan>,
    pub kernel: Arc<Kernel>,
    pub context: Arc<TaskContext>,
    pub metrics: ExecutionPlanMetricsSet,
    pub compute: Time,
    pub spilled: SpillMetrics,
}

impl Job {
    /// The job of the output `partition`, and the metrics of that partition's stream.
    pub fn new(
        input: &Arc<dyn ExecutionPlan>,
        kernel: &Arc<Kernel>,
        context: &Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
        partition: usize,
    ) -> (Self, BaselineMetrics) {
        let baseline = BaselineMetrics::new(metrics, partition);
        let job = Self {
            input: Arc::clone(input),
            kernel: Arc::clone(kernel),
            context: Arc::clone(context),
            metrics: metrics.clone(),
            compute: baseline.elapsed_compute().clone(),
            spilled: SpillMetrics::new(metrics, partition),
        };
        (job, baseline)
    }

    pub fn partitions(&self) -> usize {
        self.input.output_partitioning().partition_count()
    }

    pub fn memory(&self, can_spill: bool) -> MemoryReservation {
        MemoryConsumer::new("WindowAggregateExec")
            .with_can_spill(can_spill)
            .register(self.context.memory_pool())
    }
}
