//! The logical node for windows, and the rewrites around it.

mod accumulate;
mod fuse;
mod host_aggregate;
mod kernel_aggregate;
mod node;
mod operands;
mod pushdown;
mod rules;
mod spec;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, ident};
use transom::sql::Route;

use crate::options::Options;
pub(crate) use fuse::fuse;
#[cfg(feature = "ballista")]
pub(crate) use host_aggregate::Reduce;
pub(crate) use host_aggregate::host_aggregate;
pub(crate) use node::WindowNode;
pub(crate) use operands::Operands;
pub(crate) use rules::with_window_rules;
pub(crate) use spec::{Bound, Spec};

/// Plans `spec` over the `operands` of `input`. The row forms also return the input's columns.
pub(crate) fn plan_windows(
    input: LogicalPlan,
    mut operands: Operands,
    mut spec: Spec,
    config: &ConfigOptions,
) -> Result<LogicalPlan> {
    let columns = input.schema().columns();
    let mut carry = |column: &Column| operands.add(Expr::Column(column.clone()), &column.name);
    if spec.query.event_time.has_clock() && Options::of(config).late_rows.is_some() {
        spec.late_columns =
            columns.iter().map(|column| (carry(column), column.name.clone())).collect();
    }
    if spec.route == Route::Aggregate {
        return Ok(WindowNode::new(operands.project(input)?, spec)?.into());
    }

    let appended = spec.appended_bounds().iter().map(|bound| bound.name());
    let mut select = Vec::new();
    for column in columns.iter().filter(|column| appended.clone().all(|bound| bound != column.name))
    {
        let name = carry(column);
        select.push(ident(&name).alias_qualified(column.relation.clone(), &column.name));
        spec.carried.push(name);
    }
    select.extend(appended.map(ident));
    project(WindowNode::new(operands.project(input)?, spec)?.into(), select)
}

pub(crate) fn project(
    input: LogicalPlan,
    select: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    Projection::try_new(select.into_iter().collect(), Arc::new(input)).map(LogicalPlan::Projection)
}

/// `expr` as a column called `name`, with no qualifier.
pub(crate) fn named(expr: Expr, name: &str) -> Expr {
    if expr == ident(name) { expr } else { expr.alias(name) }
}

/// Replaces each column of `schema` in `expr` by the definition at its index.
pub(crate) fn substitute(expr: Expr, schema: &DFSchema, definitions: &[Expr]) -> Result<Expr> {
    let replace = |expr| match expr {
        Expr::Column(column) => {
            Ok(Transformed::yes(definitions[schema.index_of_column(&column)?].clone().unalias()))
        }
        other => Ok(Transformed::no(other)),
    };
    expr.transform_up(replace).data()
}
