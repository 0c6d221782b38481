//! Finds tables that only a call's arguments name.
//!
//! DataFusion fetches a statement's tables before it plans, and cannot see into our arguments. So
//! we mark the tables there, and look up those that it then misses. During planning only a table
//! function can reach the catalog.

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::catalog::{SchemaProvider, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{TableReference, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{
    self, Ident, ObjectName, TableAlias, TableFactor, VisitMut, VisitorMut,
};
use futures::FutureExt;

pub(super) const FUNCTION: &str = "__transom_table";

fn mark() -> ast::Expr {
    ast::Expr::Identifier(Ident::new(FUNCTION))
}

pub(super) fn mark_tables(sql: &mut impl VisitMut) {
    struct Marker;
    impl VisitorMut for Marker {
        type Break = Infallible;

        fn pre_visit_table_factor(
            &mut self,
            relation: &mut TableFactor,
        ) -> ControlFlow<Infallible> {
            if let TableFactor::Table { args: None, with_hints, .. } = relation {
                with_hints.push(mark());
            }
            ControlFlow::Continue(())
        }
    }
    let ControlFlow::Continue(()) = sql.visit(&mut Marker);
}

/// If `relation` is a marked table, takes away its mark and its alias.
pub(super) fn unmark(relation: &mut TableFactor) -> Option<(ObjectName, Option<TableAlias>)> {
    let TableFactor::Table { name, alias, with_hints, .. } = relation else { return None };
    with_hints.pop_if(|hint| *hint == mark()).map(|_| (name.clone(), alias.take()))
}

pub(super) fn plan_table(
    name: ObjectName,
    relation: TableFactor,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    // DataFusion goes first, because only it knows the CTEs in scope.
    context.plan(relation).or_else(|_| {
        let name = context.object_name_to_table_reference(name)?;
        let provider = context.context_provider();
        let defaults = &provider.options().catalog;
        let full = name.clone().resolve(&defaults.default_catalog, &defaults.default_schema);
        let parts = [full.catalog, full.schema, full.table].map(|part| lit(part.as_ref()));
        let source = provider.get_table_function_source(FUNCTION, parts.into())?;
        LogicalPlanBuilder::scan(name, source, None)?.build()
    })
}

/// The table function from a catalog, schema and table name to that table.
#[derive(Debug)]
pub(super) struct Lookup;

impl TableFunctionImpl for Lookup {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let parts: Vec<_> =
            args.exprs().iter().filter_map(|arg| arg.as_literal()?.try_as_str()?).collect();
        let [catalog, schema, table] = parts[..] else {
            return plan_err!("{FUNCTION} takes a catalog, a schema and a table name");
        };
        let provider =
            args.session().catalog_list().catalog(catalog).and_then(|found| found.schema(schema));
        let found = provider.map(|provider| fetch(provider.as_ref(), table)).transpose()?.flatten();
        found.ok_or_else(|| {
            plan_datafusion_err!(
                "table '{}' not found",
                TableReference::full(catalog, schema, table)
            )
        })
    }
}

/// Waits for an asynchronous catalog, such as the one that opens files by name.
fn fetch(schema: &dyn SchemaProvider, table: &str) -> Result<Option<Arc<dyn TableProvider>>> {
    if let Some(found) = schema.table(table).now_or_never() {
        return found;
    }
    // Planning blocks this thread, which may be the only one of the caller's runtime.
    let wait = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(schema.table(table))
    };
    std::thread::scope(|scope| scope.spawn(wait).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
