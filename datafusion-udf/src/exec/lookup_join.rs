//! Joins a stream to a table without holding rows back.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::JoinType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PhysicalExpr,
    PlanProperties,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};

use super::{ascending, common_methods, explain, load, output};

/// Each execution adds metrics to a join for good, so it is replaced after this many.
const BATCHES_PER_JOIN: usize = 4096;

/// Executes DataFusion's hash join once for each batch of the stream, since that join gives up its
/// last rows only at the end of its input. The executions share one hash table.
#[derive(Debug)]
pub(crate) struct LookupJoinExec {
    join: Arc<HashJoinExec>,
    table: OnceLock<Table>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

/// The table's rows, read once for all partitions.
type Table = Shared<
    BoxFuture<'static, Result<(Vec<RecordBatch>, Arc<MemoryReservation>), Arc<DataFusionError>>>,
>;

impl LookupJoinExec {
    /// The replacement for `join`, if each of its rows comes from one row of an unbounded probe side.
    pub fn replacing(join: &HashJoinExec) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
        if join.left().boundedness().is_unbounded()
            || !matches!(join.join_type(), Inner | Right | RightSemi | RightAnti | RightMark)
        {
            return Ok(None);
        }
        let lookup = Arc::new(Self::new(join.builder().with_fetch(None).build()?));
        Ok(Some(match join.fetch() {
            Some(rows) => Arc::new(LocalLimitExec::new(lookup, rows)),
            None => lookup,
        }))
    }

    fn new(join: HashJoinExec) -> Self {
        let properties = Arc::clone(join.properties());
        Self {
            join: Arc::new(join),
            table: OnceLock::new(),
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    fn table(&self, context: &Arc<TaskContext>) -> Table {
        let (table, context) = (Arc::clone(self.join.left()), Arc::clone(context));
        let read = async move {
            let memory = MemoryConsumer::new("LookupJoinExec").register(context.memory_pool());
            Ok((load(table, &context, &memory).await?, Arc::new(memory)))
        };
        self.table.get_or_init(|| read.boxed().shared()).clone()
    }
}

/// Claims that `rows` are sorted. A hash join reads only that there is some order, and then keeps it;
/// otherwise it puts unmatched rows last, where they could be late.
fn scan(rows: Vec<RecordBatch>, source: &Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let order = LexOrdering::from([ascending(&source.schema(), 0)]);
    let rows = MemorySourceConfig::try_new(&[rows], source.schema(), None)?;
    Ok(DataSourceExec::from_data_source(rows.try_with_sort_information(vec![order])?))
}

impl DisplayAs for LookupJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on: Vec<_> =
            self.join.on().iter().map(|(left, right)| format!("({left}, {right})")).collect();
        let entries = [
            ("join_type", self.join.join_type().to_string()),
            ("on", format!("[{}]", on.join(", "))),
        ];
        explain(self.name(), &entries, format, f)
    }
}

impl ExecutionPlan for LookupJoinExec {
    common_methods!("LookupJoinExec");

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.join.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.join.apply_expressions(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(self.join.builder().with_new_children(inputs)?.build()?)))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let stream = self.join.right().execute(partition, Arc::clone(&context))?;
        let (mut join, task) = (Arc::clone(&self.join), Arc::clone(&context));
        let probe_all = move |(rows, _): (Vec<RecordBatch>, _)| {
            let table = scan(rows, join.left())?;
            let probe = move |(number, batch): (usize, Result<RecordBatch>)| {
                let inputs = vec![Arc::clone(&table), scan(vec![batch?], join.right())?];
                let mut next = join
                    .builder()
                    .with_partition_mode(PartitionMode::CollectLeft)
                    .with_new_children(inputs)?;
                if number % BATCHES_PER_JOIN == 0 {
                    next = next.reset_state();
                }
                join = Arc::new(next.build()?);
                join.execute(0, Arc::clone(&task))
            };
            Ok(stream.enumerate().map(probe).try_flatten())
        };
        let table = self.table(&context).map_err(DataFusionError::Shared);
        let rows = table.map(|table| table.and_then(probe_all)).try_flatten_stream();
        Ok(output(rows, self.schema(), &context, BaselineMetrics::new(&self.metrics, partition)))
    }
}
