//! Runs a bounded plan again and again, on each set of windows that is complete.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::arrow::compute::kernels::cmp::lt_eq;
use datafusion::arrow::compute::{filter_record_batch, min, not};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::exec_err;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, reset_plan_states};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, execute_stream,
};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::lanes::{Arrival, Lanes};
use super::live::Step;
use super::{
    WindowAggregateExec, ascending, common_methods, conform, explain, load, no_expressions, output,
    ticks,
};
use crate::Member;
use crate::logical::Bound;

/// Joins, aggregates and ranks the windows of unbounded input, and then forgets them.
#[derive(Debug)]
pub(crate) struct PerWindowExec {
    /// Live windows, and bounded tables that they are joined to.
    inputs: Vec<Arc<dyn ExecutionPlan>>,
    /// Reads input `i` through [`slot`] `i`.
    body: Arc<dyn ExecutionPlan>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl PerWindowExec {
    /// `ordered` lists the columns that ascend within and across the runs of `body`.
    pub fn new(
        inputs: Vec<Arc<dyn ExecutionPlan>>,
        body: Arc<dyn ExecutionPlan>,
        ordered: &[usize],
    ) -> Self {
        let schema = body.schema();
        let orderings = ordered.iter().map(|&index| [ascending(&schema, index)]);
        let properties = PlanProperties::new(
            EquivalenceProperties::new_with_orderings(Arc::clone(&schema), orderings),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Unbounded { requires_infinite_memory: false },
        );
        Self {
            inputs,
            body,
            properties: Arc::new(properties),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

impl DisplayAs for PerWindowExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut operators = Vec::new();
        let list = |plan: &Arc<dyn ExecutionPlan>| {
            operators.extend((!plan.children().is_empty()).then(|| plan.name().to_owned()));
            Ok(TreeNodeRecursion::Continue)
        };
        self.body.apply(list).map_err(|_| fmt::Error)?;
        explain(self.name(), &[("runs", format!("[{}]", operators.join(", ")))], format, f)
    }
}

impl ExecutionPlan for PerWindowExec {
    common_methods!("PerWindowExec");
    no_expressions!();

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (body, properties) = (Arc::clone(&self.body), Arc::clone(&self.properties));
        Ok(Arc::new(Self { inputs, body, properties, metrics: ExecutionPlanMetricsSet::new() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let start = Runner::start(
            self.inputs.clone(),
            Arc::clone(&self.body),
            Member::of(self, &context),
            Arc::clone(&context),
        );
        let next =
            |mut runner: Runner| async { Ok(runner.next_run().await?.map(|rows| (rows, runner))) };
        let runs =
            start.map_ok(move |runner| stream::try_unfold(runner, next)).try_flatten_stream();
        Ok(output(
            runs.try_flatten(),
            self.schema(),
            &context,
            BaselineMetrics::new(&self.metrics, partition),
        ))
    }
}

/// The rows that the current run of a body reads, by input.
struct Slots(Mutex<Vec<Vec<RecordBatch>>>);

impl Slots {
    fn rows(&self) -> MutexGuard<'_, Vec<Vec<RecordBatch>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The table through which a body reads the input with this index.
pub(crate) fn slot(index: usize, schema: SchemaRef) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(StreamingTable::try_new(
        Arc::clone(&schema),
        vec![Arc::new(Slot { index, schema })],
    )?))
}

#[derive(Debug)]
struct Slot {
    index: usize,
    schema: SchemaRef,
}

impl PartitionStream for Slot {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let slots = context.session_config().get_extension::<Slots>();
        let rows = slots.map(|slots| slots.rows()[self.index].clone()).unwrap_or_default();
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            stream::iter(rows).map(Ok),
        ))
    }
}

/// One live input's rows, from when it emits them until every input is done with their windows.
struct Waiting {
    slot: usize,
    schema: SchemaRef,
    end_column: usize,
    /// Each batch with the earliest end in it.
    batches: Vec<(i64, RecordBatch)>,
}

impl Waiting {
    fn add(&mut self, batch: RecordBatch, memory: &MemoryReservation) -> Result<()> {
        if let Some(earliest) = min(&ticks(batch.column(self.end_column))?) {
            memory.try_grow(get_record_batch_memory_size(&batch))?;
            self.batches.push((earliest, batch));
        }
        Ok(())
    }

    fn save(&self) -> Result<Vec<u8>> {
        let mut writer = StreamWriter::try_new(Vec::new(), &self.schema)?;
        self.batches.iter().try_for_each(|(_, batch)| writer.write(batch))?;
        Ok(writer.into_inner()?)
    }

    fn restore(&mut self, saved: &[u8], memory: &MemoryReservation) -> Result<()> {
        let mut batches = StreamReader::try_new(saved, None)?;
        let names = |schema: &SchemaRef| {
            schema.fields().iter().map(|field| field.name().clone()).collect::<Vec<_>>()
        };
        if names(&batches.schema()) != names(&self.schema) {
            return exec_err!("it is of another query, whose windows have other columns");
        }
        batches.try_for_each(|batch| {
            let batch = batch?;
            self.add(conform(batch.columns(), batch.num_rows(), &self.schema)?, memory)
        })
    }

    fn take_through(&mut self, end: i64, memory: &MemoryReservation) -> Result<Vec<RecordBatch>> {
        let mut taken = Vec::new();
        for (_, batch) in
            self.batches.extract_if(.., |(earliest, _)| *earliest <= end).collect::<Vec<_>>()
        {
            memory.shrink(get_record_batch_memory_size(&batch));
            let is_complete =
                lt_eq(&ticks(batch.column(self.end_column))?, &Int64Array::new_scalar(end))?;
            taken.push(filter_record_batch(&batch, &is_complete)?);
            self.add(filter_record_batch(&batch, &not(&is_complete)?)?, memory)?;
        }
        Ok(taken)
    }
}

struct Runner {
    body: Arc<dyn ExecutionPlan>,
    /// The body's context, which holds `slots`.
    context: Arc<TaskContext>,
    slots: Arc<Slots>,
    lanes: Lanes<Step>,
    /// By lane.
    waiting: Vec<Waiting>,
    memory: MemoryReservation,
}

impl Runner {
    async fn start(
        inputs: Vec<Arc<dyn ExecutionPlan>>,
        body: Arc<dyn ExecutionPlan>,
        member: Option<Member>,
        context: Arc<TaskContext>,
    ) -> Result<Self> {
        let memory = MemoryConsumer::new("PerWindowExec").register(context.memory_pool());
        let (mut rows, mut streams, mut waiting) =
            (vec![Vec::new(); inputs.len()], Vec::new(), Vec::new());
        for (slot, input) in inputs.into_iter().enumerate() {
            let Some(windows) =
                input.downcast_ref::<WindowAggregateExec>().filter(|windows| windows.is_live())
            else {
                rows[slot] = load(input, &context, &memory).await?;
                continue;
            };
            let (steps, metrics) = windows.steps(&context)?;
            let count = move |step: &Step| {
                metrics.record_output(step.rows.iter().map(RecordBatch::num_rows).sum())
            };
            streams.push(steps.inspect_ok(count).boxed());
            waiting.push(Waiting {
                slot,
                schema: input.schema(),
                end_column: windows.kernel().spec.index_of(Bound::End),
                batches: Vec::new(),
            });
        }

        let mut lanes = Lanes::new(streams, member);
        if let Some(saved) = lanes.restore() {
            if saved.len() != waiting.len() {
                return exec_err!("it is of another query, with other joins");
            }
            waiting.iter_mut().zip(saved).try_for_each(|(rows, it)| rows.restore(&it, &memory))?;
        }

        let slots = Arc::new(Slots(Mutex::new(rows)));
        let config = context.session_config().clone().with_extension(Arc::clone(&slots));
        let context = Arc::new(TaskContext::new(
            context.task_id(),
            context.session_id(),
            config,
            context.scalar_functions().clone(),
            context.higher_order_functions().clone(),
            context.aggregate_functions().clone(),
            context.window_functions().clone(),
            context.runtime_env(),
        ));
        Ok(Self { body, context, slots, lanes, waiting, memory })
    }

    fn save(&self) -> Result<()> {
        self.lanes.save(|| self.waiting.iter().map(Waiting::save).collect())
    }

    /// Waits until some windows are complete in every input, and starts the body on them.
    async fn next_run(&mut self) -> Result<Option<SendableRecordBatchStream>> {
        loop {
            match self.lanes.next().await? {
                Arrival::Item(lane, step) => {
                    self.lanes.advance(lane, step.complete_through.unwrap_or(i64::MIN));
                    step.rows
                        .into_iter()
                        .try_for_each(|batch| self.waiting[lane].add(batch, &self.memory))?;
                }
                Arrival::LaneEnded => {}
                Arrival::Checkpoint => self.save()?,
                Arrival::AllEnded => return self.save().map(|()| None),
            }
            let complete_through = self.lanes.least_progress(None).unwrap_or(i64::MAX);
            let mut has_rows = false;
            for waiting in &mut self.waiting {
                let rows = waiting.take_through(complete_through, &self.memory)?;
                has_rows |= !rows.is_empty();
                self.slots.rows()[waiting.slot] = rows;
            }
            if has_rows {
                let body = reset_plan_states(Arc::clone(&self.body))?;
                return execute_stream(body, Arc::clone(&self.context)).map(Some);
            }
        }
    }
}
