//! Chooses the operators for window nodes on a cluster's scheduler.
//!
//! Ballista's adaptive planner replaces a session's physical rules and reruns its own after every
//! stage. So windows are fused here, and the operators state what they need to stay right.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::plan_err;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::memory_pool::GreedyMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use transom::sql::Route;

use super::order::{self, Order, Source};
use super::{configured, fused, plan_query};
use crate::exec::cluster::{ClusterAggregateExec, RunsExec, Stage};
use crate::exec::{Kernel, WindowAssignExec};
use crate::logical::WindowNode;
use crate::options::Options;

/// Pieces reach partitions by hash, so each needs several for the shares to be even.
const PIECES_PER_PARTITION: u32 = 8;

/// How DataFusion names a scalar subquery that it has turned into a join.
const SCALAR_SUBQUERY: &str = "__scalar_sq_";

/// Keeps what a single process plans with, for the parts of a query that run within one task.
#[derive(Clone, Debug)]
pub(crate) struct ClusterPlanner {
    local_planner: Arc<dyn QueryPlanner + Send + Sync>,
    local_rules: Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>,
}

impl ClusterPlanner {
    /// `local` must have Transom registered.
    pub fn new(local: &SessionState) -> Self {
        Self {
            local_planner: Arc::clone(local.query_planner()),
            local_rules: local.physical_optimizers().to_vec(),
        }
    }

    /// `session` as a single process with this many threads.
    fn local(&self, session: &dyn Session, threads: usize) -> Result<SessionState> {
        let state = configured(session, |config| config.execution.target_partitions = threads)?;
        // Executors have a memory limit, so plans must be those that suit one.
        let runtime = RuntimeEnvBuilder::from_runtime_env(session.runtime_env())
            .with_memory_pool(Arc::new(GreedyMemoryPool::new(usize::MAX)));
        Ok(SessionStateBuilder::new_from_existing(state)
            .with_query_planner(Arc::clone(&self.local_planner))
            .with_physical_optimizer_rules(self.local_rules.clone())
            .with_runtime_env(runtime.build_arc()?)
            .build())
    }

    async fn plan_windows(
        &self,
        node: &WindowNode,
        input: Arc<dyn ExecutionPlan>,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (spec, schema) = (Arc::clone(&node.spec), Arc::clone(node.schema.inner()));
        if spec.route == Route::Assign {
            return Ok(Arc::new(WindowAssignExec::try_new(input, spec, schema)?));
        }
        let partitions = session.config().target_partitions();
        let (order, source) = (Order::needed_by(&spec.query), Source::of(&node.input));
        if order != Order::Any && source == Source::Undefined {
            refuse_scalar_subqueries(node)?;
        }
        let (input, is_numbered) = match (order, source) {
            _ if spec.query.event_time.has_clock() => return self.in_one_task(node, session).await,
            (_, Source::Limit) => return self.in_one_task(node, session).await,
            (Order::Any, _) | (Order::Ties, Source::Windows | Source::Undefined) => (input, false),
            (_, Source::Scans) => {
                let runs = order::plan_input(&node.input, order, &self.local(session, partitions)?)
                    .await?;
                (Arc::new(RunsExec::try_new(runs, true)?) as _, true)
            }
            _ => return self.in_one_task(node, session).await,
        };

        let rows = input.schema();
        let kernel = Arc::new(Kernel::try_new(spec, &rows, schema)?);
        let stage = |input, stage| -> Arc<dyn ExecutionPlan> {
            Arc::new(ClusterAggregateExec::new(
                input,
                Arc::clone(&kernel),
                Arc::clone(&rows),
                stage,
            ))
        };
        if !kernel.plan.can_split() {
            return Ok(stage(input, Stage::ByKey { is_numbered }));
        }
        // An odd count, so that a spill can split these pieces again.
        let pieces =
            u32::try_from(partitions).unwrap_or(u32::MAX).saturating_mul(PIECES_PER_PARTITION) | 1;
        Ok(stage(stage(input, Stage::Partial { pieces, is_numbered }), Stage::Final))
    }

    /// For windows that need all their input in one sequence.
    async fn in_one_task(
        &self,
        node: &WindowNode,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let logical = node.with_input(node.input.clone())?.into();
        let plan = plan_query(&logical, &self.local(session, 1)?).await?;
        Ok(Arc::new(RunsExec::try_new(plan, false)?))
    }
}

/// A single process keeps the order of rows past a scalar subquery. Ballista makes it a join.
fn refuse_scalar_subqueries(node: &WindowNode) -> Result<()> {
    let is_one = |plan: &LogicalPlan| {
        Ok(
            matches!(plan, LogicalPlan::SubqueryAlias(it) if it.alias.table().starts_with(SCALAR_SUBQUERY)),
        )
    };
    if node.input.exists(is_one)? {
        return plan_err!(
            "the result of {} depends on the order of its input, which a cluster loses at a scalar subquery. \
             Write the subquery's value into the query, or give the input an ORDER BY",
            node.spec.function()
        );
    }
    Ok(())
}

#[async_trait]
impl QueryPlanner for ClusterPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = fused(plan, Options::of(session.config_options()), false)?;
        let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(self.clone())]);
        planner.create_physical_plan(&plan, session).await
    }
}

#[async_trait]
impl ExtensionPlanner for ClusterPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let (Some(node), [input]) = (node.as_any().downcast_ref(), inputs) else { return Ok(None) };
        self.plan_windows(node, Arc::clone(input), session).await.map(Some)
    }
}
