//! The operator that reads a stream.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, LexOrdering};
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::execution_plan::{
    Boundedness, EmissionType, EvaluationType, SchedulingType,
};
use datafusion::physical_plan::expressions::Column;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr, PlanProperties,
};
use futures::{TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use transom_datafusion::Checkpointer;

use super::lane::Lane;
use super::{Feed, Positions, Scan};
use crate::job::Link;

#[derive(Clone)]
pub(crate) struct SourceExec {
    stream_name: Arc<str>,
    scan: Arc<dyn Scan>,
    drops_bad_records: bool,
    /// By partition, until it is executed.
    lanes: Arc<OnceCell<Mutex<Vec<Option<Lane>>>>>,
    positions: Arc<Mutex<Positions>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl SourceExec {
    /// Every column is decoded, so that whether a record is bad does not depend on the query.
    pub fn projected(
        stream_name: String,
        scan: Box<dyn Scan>,
        schema: SchemaRef,
        order: Vec<LexOrdering>,
        drops_bad_records: bool,
        projection: Option<&Vec<usize>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new_with_orderings(Arc::clone(&schema), order),
            Partitioning::UnknownPartitioning(scan.partitions().len()),
            EmissionType::Incremental,
            Boundedness::Unbounded { requires_infinite_memory: false },
        );
        let source = Arc::new(Self {
            stream_name: stream_name.into(),
            scan: scan.into(),
            drops_bad_records,
            lanes: Arc::default(),
            positions: Arc::default(),
            properties: Arc::new(
                properties
                    .with_scheduling_type(SchedulingType::Cooperative)
                    .with_evaluation_type(EvaluationType::Eager),
            ),
            metrics: ExecutionPlanMetricsSet::new(),
        });
        let Some(projection) = projection else { return Ok(source) };
        let column = |&index: &usize| {
            let name = schema.field(index).name();
            (Arc::new(Column::new(name, index)) as Arc<dyn PhysicalExpr>, name.clone())
        };
        Ok(Arc::new(ProjectionExec::try_new(projection.iter().map(column), source)?))
    }

    /// The sources of `plan`, from left to right.
    pub fn all_in(plan: &Arc<dyn ExecutionPlan>) -> Vec<Self> {
        let below = plan.children().into_iter().flat_map(Self::all_in);
        plan.downcast_ref::<Self>().cloned().into_iter().chain(below).collect()
    }

    pub fn scan(&self) -> &dyn Scan {
        self.scan.as_ref()
    }

    /// How far the query has read.
    pub fn positions(&self) -> Positions {
        self.positions.lock().clone()
    }

    /// Starts to read, unless that has been done. A job does it before it executes its plan.
    pub async fn open(
        &self,
        from: Option<&Positions>,
        job: Option<&Arc<Link>>,
        checkpointer: Option<&Arc<Checkpointer>>,
    ) -> Result<&Mutex<Vec<Option<Lane>>>> {
        let partitions = self.scan.partitions();
        if let Some(gone) = from.iter().flat_map(|it| it.keys()).find(|it| !partitions.contains(it))
        {
            return exec_err!(
                "{} no longer has partition {gone}, which the job has read",
                self.stream_name
            );
        }
        let lane = |(feed, partition): (Feed, i32)| {
            self.positions.lock().extend(feed.start.map(|start| (partition, start)));
            Some(Lane {
                stream_name: Arc::clone(&self.stream_name),
                partition,
                pieces: feed.pieces,
                positions: Arc::clone(&self.positions),
                drops_bad_records: self.drops_bad_records,
                job: job.cloned(),
                member: checkpointer.map(Checkpointer::add_source),
            })
        };
        let open = async || {
            let feeds = self.scan.open(from).await?;
            Ok(Mutex::new(feeds.into_iter().zip(partitions).map(lane).collect()))
        };
        self.lanes.get_or_try_init(open).await
    }
}

impl fmt::Debug for SourceExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for SourceExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, partitions) = (&self.stream_name, self.scan.partitions().len());
        match format {
            DisplayFormatType::TreeRender => write!(f, "stream={name}\npartitions={partitions}"),
            _ => write!(f, "SourceExec: stream={name}, partitions={partitions}"),
        }
    }
}

impl ExecutionPlan for SourceExec {
    fn name(&self) -> &str {
        "SourceExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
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

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let source = self.clone();
        let lane = async move {
            let lane = source
                .open(None, None, None)
                .await?
                .lock()
                .get_mut(partition)
                .and_then(Option::take);
            lane.ok_or_else(|| {
                exec_datafusion_err!(
                    "a plan can read {} only once; plan it again",
                    source.stream_name
                )
            })
        };
        let next = |mut lane: Lane| async { Ok(lane.next_rows().await?.map(|rows| (rows, lane))) };
        let rows = lane.map_ok(move |lane| stream::try_unfold(lane, next)).try_flatten_stream();
        let metrics = BaselineMetrics::new(&self.metrics, partition);
        let rows = rows.map_ok(move |batch| batch.record_output(&metrics));
        Ok(make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows))))
    }
}
