//! Fits our rewrites into a session's optimizer.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::single_distinct_to_groupby::SingleDistinctToGroupBy;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::{fuse, pushdown};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;
/// Gives the replacement for a plan, or `None` where it does not apply.
type Rewrite = fn(&LogicalPlan) -> Result<Option<Transformed<LogicalPlan>>>;

pub(crate) fn with_window_rules(rules: &[Rule]) -> Vec<Rule> {
    let extend = |stock: &Rule| -> Rule {
        let ours: Rewrite = match stock.name() {
            // The stock rule would move `random() < 0.1` from the windows to their input rows.
            name if name == PushDownFilter::new().name() => pushdown::filters,
            // The stock rule would make a key of the distinct column, where the kernels count it.
            name if name == SingleDistinctToGroupBy::new().name() => {
                |plan| Ok(fuse::reads_row_form(plan).then(|| Transformed::no(plan.clone())))
            }
            _ => return Arc::clone(stock),
        };
        Arc::new(TopDown { ours, stock: Some(Arc::clone(stock)) })
    };
    let mut rules: Vec<_> = rules.iter().map(extend).collect();
    rules.push(Arc::new(TopDown { ours: pushdown::columns, stock: None }));
    rules
}

/// One of our rewrites, which may stand in for a stock rule wherever it applies.
#[derive(Debug)]
struct TopDown {
    ours: Rewrite,
    stock: Option<Rule>,
}

impl OptimizerRule for TopDown {
    fn name(&self) -> &str {
        self.stock.as_ref().map_or("prune_window_columns", |stock| stock.name())
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        match ((self.ours)(&plan)?, &self.stock) {
            (Some(rewritten), _) => Ok(rewritten),
            (None, Some(stock)) => stock.rewrite(plan, config),
            (None, None) => Ok(Transformed::no(plan)),
        }
    }
}
