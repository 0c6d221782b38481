//! Evaluates arguments that are constant expressions, such as `DATE '2025-01-06' + INTERVAL '9 hours'`.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr};
use transom::sql::{Arguments, Value, holds_sql};

/// Replaces the `arguments` that were read from constant expressions in `written` by their values.
/// Anything else stays as it is, for the call's parser to accept or to name in its error.
pub(super) fn evaluate(
    arguments: &mut Arguments,
    written: &[FunctionArg],
    context: &mut dyn RelationPlannerContext,
) {
    // The first two by position are the input and the time.
    let positional =
        arguments.positional.iter_mut().enumerate().map(|(index, value)| (index < 2, value));
    let named = arguments.named.iter_mut().map(|(name, value)| (holds_sql(name), value));
    for ((is_sql, value), written) in positional.chain(named).zip(written) {
        let (FunctionArg::Unnamed(arg)
        | FunctionArg::Named { arg, .. }
        | FunctionArg::ExprNamed { arg, .. }) = written;
        if let (false, FunctionArgExpr::Expr(expr)) = (is_sql, arg) {
            replace(value, expr, context);
        }
    }
}

fn replace(value: &mut Value, expr: &Expr, context: &mut dyn RelationPlannerContext) {
    match (expr, value) {
        (Expr::Array(list), Value::List(values)) => {
            values
                .iter_mut()
                .zip(&list.elem)
                .for_each(|(value, expr)| replace(value, expr, context));
        }
        (
            Expr::BinaryOp { .. } | Expr::Function(_) | Expr::Nested(_) | Expr::Cast { .. },
            value,
        ) => {
            if let Some(constant) = constant(expr, context) {
                *value = constant;
            }
        }
        _ => {}
    }
}

fn constant(expr: &Expr, context: &mut dyn RelationPlannerContext) -> Option<Value> {
    let (no_columns, config) = (DFSchema::empty(), context.context_provider().options().clone());
    let simplifier = ExprSimplifier::new(
        SimplifyContext::builder().with_config_options(config.into()).with_current_time().build(),
    );
    let expr = simplifier
        .coerce(context.sql_to_expr(expr.clone(), &no_columns).ok()?, &no_columns)
        .ok()?;
    Some(match simplifier.simplify(expr).ok()?.as_literal()? {
        value if value.is_null() => Value::Null,
        &ScalarValue::Boolean(Some(value)) => Value::Bool(value),
        &ScalarValue::IntervalMonthDayNano(Some(value)) => Value::Interval {
            months: value.months,
            days: value.days,
            nanos: value.nanoseconds.into(),
        },
        value if value.data_type().is_integer() => Value::Integer(value.to_string().parse().ok()?),
        value => Value::Text(value.cast_to(&DataType::Utf8).ok()?.to_string()),
    })
}
