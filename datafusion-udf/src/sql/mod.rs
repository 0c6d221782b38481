//! From a call in `FROM` to a logical plan.

mod call;
mod catalog;
mod constants;
mod text;

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::sqlparser::ast::{
    self, FunctionArg, FunctionArguments, Ident, ObjectName, TableAlias, TableFactor,
};
use transom::sql::Arguments;

use crate::error::KernelResult;

pub(crate) fn register(state: &mut SessionState) -> Result<()> {
    state.register_udtf(catalog::FUNCTION, Arc::new(catalog::Lookup));
    state.register_relation_planner(Arc::new(WindowRelations))
}

/// Unlike a table function, a relation planner sees named arguments, subqueries and CTEs.
#[derive(Debug)]
struct WindowRelations;

impl RelationPlanner for WindowRelations {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let planned = if let Some((function, args, alias)) = window_call(&relation) {
            let mut arguments = Arguments::from_ast(function, args).or_plan_error()?;
            constants::evaluate(&mut arguments, args, context);
            // DataFusion refuses to join columns without a qualifier to others of the same name.
            let own_name = || TableAlias {
                explicit: false,
                name: Ident::new(function),
                columns: Vec::new(),
                at: None,
            };
            PlannedRelation::new(
                call::plan(&arguments, context)?,
                Some(alias.clone().unwrap_or_else(own_name)),
            )
        } else if let Some((name, alias)) = catalog::unmark(&mut relation) {
            PlannedRelation::new(catalog::plan_table(name, relation, context)?, alias)
        } else {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        };
        Ok(RelationPlanning::Planned(Box::new(planned)))
    }
}

/// Matches `tumble(...)` and Flink's `TABLE(TUMBLE(...))`.
fn window_call(
    relation: &TableFactor,
) -> Option<(&'static str, &[FunctionArg], &Option<TableAlias>)> {
    let (ObjectName(name), args, alias) = match relation {
        TableFactor::Table { name, args: Some(args), alias, .. } => (name, &args.args, alias),
        TableFactor::TableFunction { expr: ast::Expr::Function(call), alias } => match &call.args {
            FunctionArguments::List(list) => (&call.name, &list.args, alias),
            _ => return None,
        },
        _ => return None,
    };
    let [name] = name.as_slice() else { return None };
    Some((transom::sql::function(&name.as_ident()?.value)?.name, args, alias))
}
