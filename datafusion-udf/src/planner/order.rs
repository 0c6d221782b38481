//! Plans a window's input so that its partitions, read one after another, are in input order.
//!
//! Left alone, DataFusion deals batches out in turn, sorts a memory table's batches by size, and
//! lets idle partitions take the files of others. Here scans are cut into consecutive runs instead.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::physical_plan::FileScanConfig;
use datafusion::datasource::source::{DataSource, DataSourceExec};
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, Partitioning, StatisticsArgs, StatisticsContext,
};
use transom::Query;
use transom::sql::Route;

use super::{configured, plan_query};
use crate::exec::WindowAggregateExec;
use crate::logical::WindowNode;

/// A second thread costs more than it saves on fewer batches than this.
const BATCHES_PER_THREAD: usize = 4;

/// How much the order of the input matters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Any,
    /// It decides between rows with equal times.
    Ties,
    /// It decides which windows a row is in, so even an input with no defined order needs a steady one.
    Exact,
}

impl Order {
    pub fn needed_by(query: &Query) -> Self {
        match query.uses_order() {
            _ if query.event_time.has_clock() || query.time.is_none() => Self::Exact,
            true => Self::Ties,
            false => Self::Any,
        }
    }
}

/// What sets the order of a query's rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Scans,
    Sort,
    /// A limit on unsorted rows: the order also decides which rows there are.
    Limit,
    Windows,
    Undefined,
}

impl Source {
    pub fn of(plan: &LogicalPlan) -> Self {
        match plan {
            LogicalPlan::TableScan(_) | LogicalPlan::Values(_) | LogicalPlan::EmptyRelation(_) => {
                Self::Scans
            }
            LogicalPlan::Sort(_) => Self::Sort,
            LogicalPlan::Limit(limit) if Self::of(&limit.input) == Self::Sort => Self::Sort,
            LogicalPlan::Limit(_) => Self::Limit,
            LogicalPlan::Union(union)
                if union.inputs.iter().all(|input| Self::of(input) == Self::Scans) =>
            {
                Self::Scans
            }
            LogicalPlan::Unnest(unnest) => Self::of(&unnest.input),
            _ if passes_rows_on(plan) => Self::of(plan.inputs()[0]),
            _ if WindowNode::of(plan).is_some() => Self::Windows,
            _ => Self::Undefined,
        }
    }
}

fn passes_rows_on(plan: &LogicalPlan) -> bool {
    matches!(
        plan,
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_)
    ) || WindowNode::of(plan).is_some_and(|node| node.spec.route == Route::Assign)
}

pub(super) async fn plan_input(
    plan: &LogicalPlan,
    order: Order,
    session: &dyn Session,
) -> Result<Arc<dyn ExecutionPlan>> {
    let config = session.config_options();
    match (order, Source::of(plan)) {
        (_, Source::Limit) | (Order::Exact, Source::Undefined) => {
            let session = configured(session, |config| config.execution.target_partitions = 1)?;
            let exec = plan_query(plan, &session).await?;
            exec.transform_up(|exec| cut_scan(exec, session.config_options())).data()
        }
        (Order::Any, _) | (Order::Ties, Source::Windows | Source::Undefined) => {
            spread(plan_query(&without_sort(plan.clone())?, session).await?, config)
        }
        (_, source) => {
            let session = configured(session, |config| {
                config.optimizer.enable_round_robin_repartition = false;
                config.optimizer.repartition_file_scans &= source != Source::Scans;
            })?;
            let exec = plan_query(plan, &session).await?;
            match source {
                Source::Scans => rewrite_sources(exec, |exec| cut_scan(exec, config)),
                Source::Windows => rewrite_sources(exec, WindowAggregateExec::in_closing_order),
                _ => Ok(exec),
            }
        }
    }
}

/// How many threads are worth starting for this many rows.
fn threads_for(rows: usize, config: &ConfigOptions) -> usize {
    let rows_per_thread = config.execution.batch_size.get().saturating_mul(BATCHES_PER_THREAD);
    (rows / rows_per_thread).min(config.execution.target_partitions).max(1)
}

/// How many threads are worth starting for the rows of `exec`.
pub(super) fn threads(exec: &dyn ExecutionPlan, config: &ConfigOptions) -> Result<usize> {
    let statistics = StatisticsContext::new().compute(exec, &StatisticsArgs::new())?;
    Ok(threads_for(statistics.num_rows.get_value().copied().unwrap_or(usize::MAX), config))
}

fn without_sort(plan: LogicalPlan) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Sort(sort) if sort.fetch.is_none() => {
            without_sort(Arc::unwrap_or_clone(sort.input))
        }
        _ if passes_rows_on(&plan) => {
            plan.map_children(|input| without_sort(input).map(Transformed::yes)).data()
        }
        _ => Ok(plan),
    }
}

/// Deals the batches of a large source that cannot be split out to all threads.
fn spread(exec: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
    if exec.output_partitioning().partition_count() > 1
        || !config.optimizer.enable_round_robin_repartition
    {
        return Ok(exec);
    }
    Ok(match threads(exec.as_ref(), config)? {
        1 => exec,
        threads => {
            Arc::new(RepartitionExec::try_new(exec, Partitioning::RoundRobinBatch(threads))?)
        }
    })
}

type Rewritten = Result<Transformed<Arc<dyn ExecutionPlan>>>;

/// Rewrites the first operators under those that work batch by batch on any partitioning.
fn rewrite_sources(
    exec: Arc<dyn ExecutionPlan>,
    rewrite: impl Fn(Arc<dyn ExecutionPlan>) -> Rewritten,
) -> Result<Arc<dyn ExecutionPlan>> {
    let visit = |exec: Arc<dyn ExecutionPlan>| {
        let is_stateless = exec.maintains_input_order() == [true]
            && exec.required_input_ordering().iter().all(Option::is_none)
            && exec.fetch().is_none()
            && !exec.is::<RepartitionExec>();
        if is_stateless || exec.is::<UnionExec>() || exec.is::<UnnestExec>() {
            return Ok(Transformed::no(exec));
        }
        Ok(Transformed { tnr: TreeNodeRecursion::Jump, ..rewrite(exec)? })
    };
    exec.transform_down(visit).data()
}

/// Cuts a scan of memory or of files into consecutive runs, one for each thread.
fn cut_scan(exec: Arc<dyn ExecutionPlan>, config: &ConfigOptions) -> Rewritten {
    let Some(scan) = exec.downcast_ref::<DataSourceExec>() else {
        return Ok(Transformed::no(exec));
    };
    let source = scan.data_source();
    // On one thread this also runs under joins and merges, which may rely on a declared order.
    let must_stay = exec.output_ordering().is_some() && config.execution.target_partitions == 1;
    let cut: Arc<dyn DataSource> = if let Some(files) = source.downcast_ref::<FileScanConfig>() {
        let (threads, least) =
            (config.execution.target_partitions, config.optimizer.repartition_file_min_size);
        let can_cut =
            config.optimizer.repartition_file_scans && files.output_partitioning.is_none();
        let cut = match can_cut && threads > 1 {
            true => files.file_source().repartitioned(threads, least, None, files)?,
            false => None,
        };
        let mut cut = cut.unwrap_or_else(|| files.clone());
        cut.preserve_order = true;
        Arc::new(cut)
    } else if let Some(memory) = source.downcast_ref::<MemorySourceConfig>().filter(|_| !must_stay)
    {
        let runs = consecutive_runs(memory.partitions(), config);
        let cut = MemorySourceConfig::try_new(
            &runs,
            memory.original_schema(),
            memory.projection().clone(),
        )?;
        Arc::new(cut.with_limit(source.fetch()))
    } else {
        return Ok(Transformed::no(exec));
    };
    Ok(Transformed::yes(Arc::new(scan.clone().with_data_source(cut))))
}

fn consecutive_runs(
    partitions: &[Vec<RecordBatch>],
    config: &ConfigOptions,
) -> Vec<Vec<RecordBatch>> {
    let rows: usize = partitions.iter().flatten().map(RecordBatch::num_rows).sum();
    let mut runs = vec![Vec::new(); threads_for(rows, config)];
    let (run_length, mut position) = (rows.div_ceil(runs.len()), 0);
    for batch in partitions.iter().flatten() {
        let mut taken = 0;
        while taken < batch.num_rows() {
            let length = (batch.num_rows() - taken).min(run_length - position % run_length);
            let whole = length == batch.num_rows();
            runs[position / run_length].push(if whole {
                batch.clone()
            } else {
                batch.slice(taken, length)
            });
            (taken, position) = (taken + length, position + length);
        }
    }
    runs
}
