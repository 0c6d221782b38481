//! The operator that runs the kernels' aggregation.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use datafusion::common::tree_node::Transformed;
use datafusion::common::{ScalarValue, Statistics};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering};
use datafusion::physical_plan::execution_plan::{EmissionType, EvaluationType, SchedulingType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, StatisticsArgs,
};
use futures::stream::BoxStream;
use futures::{TryStreamExt, stream};
use transom::sql::Route;

use super::batch::Runs;
use super::job::Job;
use super::live::{Driver, Step};
use super::{Kernel, ascending, children, common_methods, explain, no_expressions, output};
use crate::Member;
use crate::logical::Bound;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "ballista", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Mode {
    /// Bounded input. Each partition is aggregated where it is, and only the states are merged.
    Batch { threads: usize },
    /// Bounded input, read as one stream: partition after partition.
    Replay,
    /// Unbounded input. Windows come out as they close.
    Live,
}

/// Computes the aggregating form, and the row forms whose windows depend on other rows.
#[derive(Debug)]
pub(crate) struct WindowAggregateExec {
    input: Arc<dyn ExecutionPlan>,
    kernel: Arc<Kernel>,
    pub mode: Mode,
    runs: Runs,
    /// In ticks, or `i64::MIN` while there is none.
    watermark: Arc<AtomicI64>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WindowAggregateExec {
    pub fn try_new(input: Arc<dyn ExecutionPlan>, kernel: Arc<Kernel>, mode: Mode) -> Result<Self> {
        let (spec, schema) = (&kernel.spec, &kernel.schema);
        let mut known = EquivalenceProperties::new(Arc::clone(schema));
        if mode == Mode::Live && spec.closes_in_order() {
            let (start, end) = (spec.index_of(Bound::Start), spec.index_of(Bound::End));
            known.add_ordering([ascending(schema, end)]);
            if spec.start_fixes_end(schema.field(start).data_type()) {
                known.add_ordering([ascending(schema, start)]);
                known.add_ordering([ascending(schema, start), ascending(schema, end)]);
            }
        }
        let (partitions, emission, evaluation) = match mode {
            Mode::Batch { threads } => (threads, EmissionType::Final, EvaluationType::Eager),
            Mode::Replay | Mode::Live => (1, input.pipeline_behavior(), EvaluationType::Lazy),
        };
        let partitions = Partitioning::UnknownPartitioning(partitions);
        let properties = PlanProperties::new(known, partitions, emission, input.boundedness());
        let properties = Arc::new(
            properties
                .with_scheduling_type(SchedulingType::Cooperative)
                .with_evaluation_type(evaluation),
        );
        Ok(Self {
            input,
            kernel,
            mode,
            runs: Runs::default(),
            watermark: Arc::new(AtomicI64::new(i64::MIN)),
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// Whether this emits windows as they close, and says how far it has come.
    pub fn is_live(&self) -> bool {
        self.mode == Mode::Live
    }

    /// The least that any key's clock reads, while the operator runs as a stream.
    pub fn watermark(&self) -> Option<ScalarValue> {
        let ticks = Some(self.watermark.load(Ordering::Relaxed)).filter(|&it| it != i64::MIN)?;
        let input = self.input.schema();
        ScalarValue::from(ticks).cast_to(self.kernel.spec.time_type(&input).ok()?).ok()
    }

    /// Sorts the output of `exec`, if it is a batch of windows, as a stream would have emitted it.
    /// A replay's output is in that order already.
    pub fn in_closing_order(
        exec: Arc<dyn ExecutionPlan>,
    ) -> Result<Transformed<Arc<dyn ExecutionPlan>>> {
        let Some(Self { kernel, mode: Mode::Batch { .. }, .. }) = exec.downcast_ref() else {
            return Ok(Transformed::no(exec));
        };
        let (spec, schema) = (&kernel.spec, &kernel.schema);
        if spec.query.event_time.has_clock() {
            return Ok(Transformed::no(exec));
        }
        let mut order = LexOrdering::from([ascending(schema, spec.index_of(Bound::End))]);
        order.extend(
            spec.query
                .by
                .iter()
                .filter_map(|key| schema.index_of(key).ok())
                .map(|key| ascending(schema, key)),
        );
        let sorted = SortExec::new(order.clone(), exec).with_preserve_partitioning(true);
        Ok(Transformed::yes(Arc::new(SortPreservingMergeExec::new(order, Arc::new(sorted)))))
    }

    /// Runs the input through a kernel stream. The caller records the output in the metrics.
    pub(super) fn steps(
        &self,
        context: &Arc<TaskContext>,
    ) -> Result<(BoxStream<'static, Result<Step>>, BaselineMetrics)> {
        let (job, metrics) = Job::new(&self.input, &self.kernel, context, &self.metrics, 0);
        let watermark = Arc::clone(&self.watermark);
        let driver = Driver::try_new(job, self.is_live(), Member::of(self, context), watermark)?;
        let step =
            |mut driver: Driver| async { Ok(driver.step().await?.map(|step| (step, driver))) };
        Ok((Box::pin(stream::try_unfold(driver, step)), metrics))
    }
}

impl DisplayAs for WindowAggregateExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = match self.mode {
            Mode::Batch { .. } => "batch",
            Mode::Replay => "replay",
            Mode::Live => "live",
        };
        explain(
            self.name(),
            &[vec![("mode", mode.to_owned())], self.kernel.spec.describe()].concat(),
            format,
            f,
        )
    }
}

impl ExecutionPlan for WindowAggregateExec {
    common_methods!("WindowAggregateExec");
    no_expressions!();

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = children(inputs)?;
        Ok(Arc::new(Self::try_new(input, Arc::clone(&self.kernel), self.mode)?))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        if let Mode::Batch { threads } = self.mode {
            let (job, metrics) =
                Job::new(&self.input, &self.kernel, &context, &self.metrics, partition);
            let windows = self.runs.read(job, partition, threads);
            return Ok(output(windows, self.schema(), &context, metrics));
        }
        let (steps, metrics) = self.steps(&context)?;
        let rows = steps.map_ok(|step| stream::iter(step.rows.into_iter().map(Ok))).try_flatten();
        Ok(output(rows, self.schema(), &context, metrics))
    }

    fn child_stats_requests(&self, _: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(None)]
    }

    /// Guesses one output row for each input row, as DataFusion does for its own aggregates.
    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let partitions =
            args.partition().map_or(1, |_| self.properties.partitioning.partition_count());
        let mut statistics = Statistics::new_unknown(&self.schema());
        statistics.num_rows = inputs[0].num_rows.map(|rows| rows.div_ceil(partitions));
        let spec = &self.kernel.spec;
        let unchanged = if spec.route == Route::Aggregate { &spec.query.by } else { &spec.carried };
        let (from, to) = (self.input.schema(), self.schema());
        for name in unchanged {
            let (source, target) = (from.index_of(name)?, to.index_of(name)?);
            if from.field(source).data_type() == to.field(target).data_type() {
                statistics.column_statistics[target]
                    .clone_from(&inputs[0].column_statistics[source]);
            }
        }
        Ok(Arc::new(statistics.to_inexact()))
    }
}
