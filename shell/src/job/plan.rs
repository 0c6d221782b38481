//! Plans a job, and opens what it reads and writes.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{ResolvedTableReference, plan_err};
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{DmlStatement, LogicalPlan, WriteOp};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion::prelude::SessionContext;
use tokio::sync::mpsc;
use transom_datafusion::{Checkpointer, send_late_rows_to};

use super::checkpoint::{Checkpoint, SourceState, Store};
use super::link::{Event, Events, Link};
use super::monitor::Monitor;
use super::outputs::{Outputs, Role, Target};
use super::runner::{Durable, Runner};
use super::{Job, Settings, resolve};
use crate::source::SourceExec;
use crate::stream::for_streams;

pub(super) struct JobPlan {
    /// What it reads and writes.
    pub tables: Vec<ResolvedTableReference>,
    state: SessionState,
    query: Arc<dyn ExecutionPlan>,
    targets: Vec<Target>,
    link: Arc<Link>,
    events: mpsc::Receiver<Event>,
}

impl JobPlan {
    pub async fn new(job: &Job) -> Result<Self> {
        let (settings, (sender, events)) = (&job.settings, mpsc::channel(1));
        let context = SessionContext::new_with_state(own_state(&job.state, settings));
        if settings.late.is_some() {
            send_late_rows_to(&context, Events(sender.clone()));
        }
        let state = context.state();
        let LogicalPlan::Dml(DmlStatement {
            op: WriteOp::Insert(InsertOp::Append),
            table_name,
            target,
            input,
            ..
        }) = state.statement_to_plan(job.insert.clone()).await?
        else {
            return plan_err!("a job only appends; write INSERT INTO table SELECT ...");
        };

        let mut targets = vec![Target {
            role: Role::Rows,
            name: table_name,
            table: source_as_provider(&target)?,
        }];
        for (role, name) in [(Role::Late, &settings.late), (Role::Rejects, &settings.rejects)] {
            if let Some(name) = name.clone() {
                targets.push(Target {
                    role,
                    table: context.table_provider(name.clone()).await?,
                    name,
                });
            }
        }
        let mut tables: Vec<_> =
            targets.iter().map(|target| resolve(&target.name, &state)).collect();
        input.apply_with_subqueries(|plan| {
            if let LogicalPlan::TableScan(scan) = plan {
                tables.push(resolve(&scan.table_name, &state));
            }
            Ok(TreeNodeRecursion::Continue)
        })?;

        let query = state.create_physical_plan(&input).await?;
        let link =
            Arc::new(Link::new(Events(sender), settings.rejects.is_some(), settings.commit_rows));
        Ok(Self { tables, state, query, targets, link, events })
    }

    /// Opens the checkpoint, the sinks and the sources. Nothing is written, or taken from a source, yet.
    pub async fn open(self, job: &Job) -> Result<(Runner, Monitor)> {
        let Self { mut state, query, targets, link, events, .. } = self;
        let (settings, sources) = (&job.settings, SourceExec::all_in(&query));
        let (durable, mut checkpoint) = match &settings.checkpoint {
            Some(folder) => {
                let store = Store::open(folder, &job.to_string())?;
                let (durable, checkpoint) = resume(store, &query, &sources)?;
                state.config_mut().set_extension(Arc::clone(&durable.checkpointer));
                (Some(durable), checkpoint)
            }
            None => (None, Checkpoint::fresh()),
        };
        if durable.is_none() {
            // The stream may have been replaced since the job stopped.
            let stopped_at =
                Some(job.stopped_at.lock().clone()).filter(|saved| is_of(saved, &sources));
            checkpoint.sources = stopped_at.unwrap_or_default();
        }

        let outputs = Outputs::open(targets, &checkpoint, settings.file_rows, &state).await?;
        for (index, source) in sources.iter().enumerate() {
            let from = checkpoint.sources.get(index).map(|saved| &saved.positions);
            source.open(from, Some(&link), durable.as_ref().map(|it| &it.checkpointer)).await?;
        }
        let partitions = 0..query.output_partitioning().partition_count();
        let rows = partitions
            .map(|partition| query.execute(partition, state.task_ctx()))
            .collect::<Result<_>>();
        let rows = rows.map_err(|error| Durable::explain_start(durable.as_ref(), error))?;

        let is_foreign = |plan: &Arc<dyn ExecutionPlan>| {
            Ok(plan.children().is_empty()
                && plan.boundedness().is_unbounded()
                && !plan.is::<SourceExec>())
        };
        let ends_input_to_stop =
            durable.is_none() && !sources.is_empty() && !query.exists(is_foreign)?;
        let monitor = Monitor { query, link: Arc::clone(&link), troubles: outputs.troubles() };
        let commit_interval = settings.commit_interval;
        Ok((
            Runner {
                rows,
                events,
                link,
                sources,
                outputs,
                durable,
                checkpoint,
                commit_interval,
                ends_input_to_stop,
                fault: None,
            },
            monitor,
        ))
    }
}

/// The session's state, with a memory pool of the job's own if it has a limit.
fn own_state(session: &SessionState, settings: &Settings) -> SessionState {
    let state = for_streams(session.clone());
    let Some(bytes) = settings.memory_limit else { return state };
    let memory_pool = Arc::new(GreedyMemoryPool::new(bytes));
    let runtime = RuntimeEnv { memory_pool, ..RuntimeEnv::clone(state.runtime_env()) };
    SessionStateBuilder::new_from_existing(state).with_runtime_env(Arc::new(runtime)).build()
}

fn resume(
    store: Store,
    query: &Arc<dyn ExecutionPlan>,
    sources: &[SourceExec],
) -> Result<(Durable, Checkpoint)> {
    let is_source = |plan: &dyn ExecutionPlan| plan.is::<SourceExec>();
    let checkpointer = Checkpointer::new(query, is_source)?;
    let Some(mut checkpoint) = store.read()? else {
        return Ok((Durable { store, checkpointer, has_resumed: false }, Checkpoint::fresh()));
    };
    if !is_of(&checkpoint.sources, sources) {
        let origins =
            checkpoint.sources.iter().map(|it| it.origin.as_deref().unwrap_or("a socket or pipe"));
        let origins = origins.collect::<Vec<_>>().join(", ");
        return Err(store.cannot_resume(&format!("it is of another query, which reads {origins}")));
    }
    checkpointer
        .restore(checkpoint.take_operators())
        .map_err(|error| store.cannot_resume(&error.message()))?;
    Ok((Durable { store, checkpointer, has_resumed: true }, checkpoint))
}

fn is_of(saved: &[SourceState], sources: &[SourceExec]) -> bool {
    saved.iter().map(|it| it.origin.clone()).eq(sources.iter().map(|it| it.scan().origin()))
}
