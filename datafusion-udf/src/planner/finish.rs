//! The last rewrite of a physical plan: it unseals our operators, and fits stock ones to live input.

use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, SymmetricHashJoinExec};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};

use super::seal::{SealedExec, reseal};
use crate::exec::{LookupJoinExec, WindowAggregateExec, WindowAssignExec};

type Plan = Arc<dyn ExecutionPlan>;
type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

pub(crate) fn with_physical_rules(rules: &[Rule]) -> Vec<Rule> {
    let mut rules = rules.to_vec();
    let check = rules.iter().position(|rule| rule.name() == SanityCheckPlan::new().name());
    rules.insert(check.unwrap_or(rules.len()), Arc::new(Rewrite("finish_windows", finish_all)));
    rules.insert(0, Arc::new(Rewrite("seal_windows", reseal)));
    rules
}

/// A rule's name, and what it does to a whole plan.
#[derive(Debug)]
struct Rewrite(&'static str, fn(Plan) -> Result<Plan>);

impl PhysicalOptimizerRule for Rewrite {
    fn name(&self) -> &str {
        self.0
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        self.1(plan)
    }
}

fn finish_all(plan: Plan) -> Result<Plan> {
    let rewrite = |plan| Ok(finish(&plan)?.map_or_else(|| Transformed::no(plan), Transformed::yes));
    plan.transform_up(rewrite).data()
}

fn finish(plan: &Plan) -> Result<Option<Plan>> {
    if let Some(sealed) = plan.downcast_ref::<SealedExec>() {
        return Ok(Some(Arc::clone(&sealed.inner)));
    }
    if !plan.boundedness().is_unbounded() {
        return Ok(None);
    }
    refuse_endless_wait(plan)?;
    // Filters and hash joins hold rows back until they have a full batch.
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        return Ok(Some(Arc::new(filter.with_batch_size(1)?)));
    }
    plan.downcast_ref::<HashJoinExec>().map_or(Ok(None), LookupJoinExec::replacing)
}

/// Says why, where DataFusion would print the whole operator or run out of memory.
fn refuse_endless_wait(plan: &Plan) -> Result<()> {
    let has_windows = |plan: &Plan| {
        plan.exists(|plan| Ok(plan.is::<WindowAggregateExec>() || plan.is::<WindowAssignExec>()))
    };
    let waits = plan.pipeline_behavior() == EmissionType::Final
        || plan.boundedness() == Boundedness::Unbounded { requires_infinite_memory: true };
    if waits && has_windows(plan)? {
        return plan_err!(
            "this query could never emit: {} waits for the end of an unbounded input. Give the windows a \
             `watermark`, and group, rank or join by window_start and window_end",
            plan.name()
        );
    }
    if let Some(join) = plan.downcast_ref::<SymmetricHashJoinExec>()
        && has_windows(join.left())?
        && has_windows(join.right())?
    {
        return plan_err!(
            "this join of two unbounded inputs could never forget a row. Give the windows on both sides a \
             `watermark`, and join on window_start and window_end"
        );
    }
    Ok(())
}
