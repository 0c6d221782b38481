//! Plans a parsed call: the host's expressions before the windows, and after them.

use datafusion::common::{DFSchema, plan_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use transom::Metric;
use transom::sql::{
    Arguments, Call, Dialect, FunctionKind, Host, HostAggregate, Input, Route, quote_text,
};

use super::text;
use crate::error::KernelResult;
use crate::logical::{Operands, Spec, host_aggregate, named, plan_windows, project, substitute};

pub(super) fn plan(
    arguments: &Arguments,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let call = parse(arguments, context)?;
    let mut input = text::relation(&call.input.sql(), context).map_err(|error| match &call.input {
        // DataFusion reports a file that it cannot read, for whatever reason, as a missing table.
        Input::File(path) => plan_datafusion_err!(
            "no table is named {}, and no readable file matches it. In an application, files are \
             read by name only after SessionContext::enable_url_table",
            quote_text(path)
        ),
        _ => error,
    })?;
    if let Some(filter) = &call.filter {
        let predicate = text::expression(filter, input.schema(), context)?;
        input = LogicalPlanBuilder::from(input).filter(predicate)?.build()?;
    }

    let mut operands = Operands::default();
    for column in &call.before {
        operands.define(&column.name, text::expression(&column.sql, input.schema(), context)?);
    }
    let mut spec = Spec::new(call.route, call.query);
    (spec.arrival_time, spec.idle_timeout) = (call.arrival_time, call.idle_timeout);
    let mut host_values = Vec::new();
    for aggregate in &call.host_aggregates {
        host_values.push(plan_host_aggregate(
            aggregate,
            &input,
            &mut operands,
            &mut spec,
            context,
        )?);
    }

    let mut plan = plan_windows(input, operands, spec, context.context_provider().options())?;
    if call.route != Route::Aggregate {
        return Ok(plan);
    }
    if !host_values.is_empty() {
        let columns = plan.schema().columns().into_iter().map(Expr::Column);
        plan = project(plan, columns.chain(host_values))?;
    }
    let select = call.after.iter().map(|column| {
        Ok(named(text::expression(&column.sql, plan.schema(), context)?, &column.name))
    });
    let select = select.collect::<Result<Vec<_>>>()?;
    project(plan, select)
}

fn parse(arguments: &Arguments, context: &dyn RelationPlannerContext) -> Result<Call> {
    let provider = context.context_provider();
    let function_kind = |name: &str| {
        if provider.get_aggregate_meta(name).is_some() {
            FunctionKind::Aggregate
        } else if provider.get_function_meta(name).is_some()
            || provider.get_higher_order_meta(name).is_some()
        {
            FunctionKind::Scalar
        } else {
            FunctionKind::Missing
        }
    };
    let normalize = provider.options().sql_parser.enable_ident_normalization;
    let host = Host { dialect: Dialect::DataFusion { normalize }, function_kind: &function_kind };
    Call::new(arguments, host).or_plan_error()
}

/// Adds a metric that collects the aggregate's arguments, and returns the expression that reduces it.
fn plan_host_aggregate(
    aggregate: &HostAggregate,
    input: &LogicalPlan,
    operands: &mut Operands,
    spec: &mut Spec,
    context: &mut dyn RelationPlannerContext,
) -> Result<Expr> {
    let before = operands.project(input.clone())?;
    let call = text::expression(&aggregate.sql, before.schema(), context)?;
    let call = coerce(substitute(call, before.schema(), &before.expressions())?, input.schema())?;

    // The parser's own metric carries the part of the window to aggregate, and the fill rule.
    let rows = spec.query.metrics.iter().find(|metric| metric.name == aggregate.rows);
    let (tail, fill) = rows.map(|rows| (rows.tail, rows.fill.clone())).unwrap_or_default();
    let name = operands.fresh_name(&format!("arguments of {}", aggregate.name));
    let (metric, value) = host_aggregate(&call, &name, input.schema(), operands)?;
    spec.query.metrics.push(Metric { tail, fill, ..metric });
    Ok(value.alias(&aggregate.name))
}

/// Does for an aggregate call what the analyzer and optimizer do for those that they see.
fn coerce(call: Expr, schema: &DFSchema) -> Result<Expr> {
    let simplifier = ExprSimplifier::new(SimplifyContext::default());
    let mut call = simplifier.coerce(call.unalias(), schema)?;
    if let Expr::AggregateFunction(function) = &mut call {
        for constant in function.params.args.iter_mut().filter(|arg| !arg.any_column_refs()) {
            *constant = simplifier.simplify(constant.clone())?;
        }
    }
    Ok(call)
}
