//! Chooses the operators for window nodes, around the session's own query planner.
//!
//! That planner does not know our nodes. So we plan each one first, with its input as a query of
//! its own, and show the planner a table scan in its place.

#[cfg(feature = "ballista")]
pub(crate) mod cluster;
mod finish;
mod order;
mod per_window;
mod planned;
mod seal;
mod windows;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use crate::logical::{WindowNode, fuse};
use crate::options::Options;
pub(crate) use finish::with_physical_rules;
use order::Order;

#[derive(Debug)]
pub(crate) struct WindowPlanner {
    host: Arc<dyn QueryPlanner + Send + Sync>,
}

impl WindowPlanner {
    pub fn wrapping(host: Arc<dyn QueryPlanner + Send + Sync>) -> Self {
        Self { host }
    }
}

#[async_trait]
impl QueryPlanner for WindowPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let options = Options::of(session.config_options());
        if options.keep_order {
            let session =
                configured(session, |config| Options::update(config, |it| it.keep_order = false))?;
            return order::plan_input(plan, Order::Ties, &session).await;
        }
        if !has_windows(plan)? {
            return self.host.create_physical_plan(plan, session).await;
        }

        let plan = fused(plan, options, true)?;
        let (plan, nodes) =
            planned::set_aside(plan, "windows", |plan| WindowNode::of(plan).is_some())?;
        let mut is_live = false;
        for node in nodes {
            let operator = windows::plan(node.logical(), session).await?;
            is_live |= operator.exec.boundedness().is_unbounded();
            node.fill(operator);
        }
        if !is_live {
            return self.host.create_physical_plan(&plan, session).await;
        }

        // Repartitioning would mix up the order in which windows close.
        let session = configured(session, |config| config.execution.target_partitions = 1)?;
        let (plan, steps) = planned::set_aside(plan, "per window", per_window::applies)?;
        for step in steps {
            step.fill(per_window::plan(step.logical(), &session).await?);
        }
        self.host.create_physical_plan(&plan, &session).await
    }
}

fn fused(plan: &LogicalPlan, options: &Options, runs_here: bool) -> Result<LogicalPlan> {
    if !options.fuse {
        return Ok(plan.clone());
    }
    let rewrite =
        |plan| Ok(fuse(&plan, runs_here)?.map_or_else(|| Transformed::no(plan), Transformed::yes));
    plan.clone().transform_down_with_subqueries(rewrite).data()
}

fn has_windows(plan: &LogicalPlan) -> Result<bool> {
    let stop_at_windows = |plan: &LogicalPlan| {
        Ok(if WindowNode::of(plan).is_some() {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    };
    Ok(plan.apply_with_subqueries(stop_at_windows)? == TreeNodeRecursion::Stop)
}

/// Plans part of a query that is already optimized, as a query of its own.
async fn plan_query(plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
    session.query_planner().create_physical_plan(plan, session).await
}

/// A copy of `session` with other settings.
fn configured(
    session: &dyn Session,
    change: impl FnOnce(&mut ConfigOptions),
) -> Result<SessionState> {
    let state = session.as_any().downcast_ref::<SessionState>();
    let mut state =
        state.ok_or_else(|| internal_datafusion_err!("windows need a SessionState"))?.clone();
    change(state.config_mut().options_mut());
    Ok(state)
}
