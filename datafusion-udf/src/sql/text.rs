//! Plans the pieces of SQL that a call holds as strings.

use datafusion::common::{Column, DFSchema, SchemaError, plan_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::VisitMut;
use datafusion::sql::sqlparser::dialect::dialect_from_str;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::catalog;

pub(super) fn expression(
    sql: &str,
    schema: &DFSchema,
    context: &mut dyn RelationPlannerContext,
) -> Result<Expr> {
    let expr = parse(sql, context, |parser| parser.parse_expr())?;
    context.sql_to_expr(expr, schema).map_err(reword_unknown_column)
}

/// Gives an unknown column the message that it has in every host.
fn reword_unknown_column(error: DataFusionError) -> DataFusionError {
    if let DataFusionError::SchemaError(cause, _) = error.find_root()
        && let SchemaError::FieldNotFound { field, valid_fields } = cause.as_ref()
    {
        let columns: Vec<_> = valid_fields.iter().map(Column::name).collect();
        return plan_datafusion_err!(
            "{}",
            transom::Error::unknown_column(&field.flat_name(), &columns)
        );
    }
    error
}

pub(super) fn relation(sql: &str, context: &mut dyn RelationPlannerContext) -> Result<LogicalPlan> {
    let relation = parse(sql, context, |parser| parser.parse_table_factor())?;
    context.plan(relation)
}

fn parse<T: VisitMut>(
    sql: &str,
    context: &dyn RelationPlannerContext,
    read: impl FnOnce(&mut Parser<'_>) -> Result<T, ParserError>,
) -> Result<T> {
    let options = &context.context_provider().options().sql_parser;
    let dialect = dialect_from_str(options.dialect)
        .ok_or_else(|| plan_datafusion_err!("unknown SQL dialect '{}'", options.dialect))?;
    let parser = Parser::new(dialect.as_ref()).with_recursion_limit(options.recursion_limit.get());
    let parsed = parser.try_with_sql(sql).and_then(|mut parser| {
        let parsed = read(&mut parser)?;
        parser.expect_token(&Token::EOF).map(|_| parsed)
    });
    let mut parsed =
        parsed.map_err(|error| plan_datafusion_err!("cannot read `{sql}`: {error}"))?;
    catalog::mark_tables(&mut parsed);
    Ok(parsed)
}
