//! Which of DataFusion's aggregates the kernels compute with the same meaning.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::functions_aggregate::{
    average, correlation, count, covariance, first_last, median, min_max, regr, stddev, sum,
    variance,
};
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    AggregateUDF, BinaryExpr, Expr, ExprSchemable, Operator, SortExpr, ident, lit,
};
use transom::{Metric, SortKey};

use super::Operands;

/// The metric for `call`, or `None` if DataFusion's accumulator must compute it.
pub(super) fn kernel_aggregate(
    call: &Expr,
    name: &str,
    time: Option<&str>,
    input: &DFSchema,
    operands: &mut Operands,
) -> Result<Option<Metric>> {
    let Expr::AggregateFunction(AggregateFunction { func, params }) = call else { return Ok(None) };
    let types = params.args.iter().map(|arg| arg.get_type(input)).collect::<Result<Vec<_>>>()?;
    let Some(function) = kernel_name(func, &types, params.distinct) else { return Ok(None) };

    let (function, args) = match (function, params.args.as_slice()) {
        ("count", [Expr::Literal(value, _)]) if !value.is_null() => (function, Vec::new()),
        ("sum", [Expr::BinaryExpr(BinaryExpr { left, op: Operator::Multiply, right })])
            if types == [DataType::Float64] =>
        {
            ("wsum", vec![uncast(left, input), uncast(right, input)])
        }
        // Here a cast changes the result: it picks the type, or keeps a sum from overflowing.
        ("sum", args) if types == [DataType::Float64] => (function, args.iter().collect()),
        ("count" | "count_distinct" | "min" | "max" | "first" | "last", args) => {
            (function, args.iter().collect())
        }
        (_, args) => (function, args.iter().map(|arg| uncast(arg, input)).collect()),
    };
    let mut metric = Metric::new(name, function, &[]);
    metric.args = args.into_iter().map(|arg| operands.column(arg.clone())).collect();
    let mut filters: Vec<_> = params.filter.as_deref().cloned().into_iter().collect();
    if matches!(function, "first" | "last") {
        metric.order_by = order(&params.order_by, time, operands);
        if params.null_treatment == Some(NullTreatment::IgnoreNulls) {
            filters.extend(params.args.iter().cloned().map(Expr::is_not_null));
        }
    }
    metric.filter = conjunction(filters).map(|filter| operands.column(filter));
    Ok(Some(metric))
}

/// Skips the cast that DataFusion puts on an integer argument: the kernels read those as they are.
fn uncast<'a>(arg: &'a Expr, input: &DFSchema) -> &'a Expr {
    match arg {
        Expr::Cast(cast)
            if matches!(cast.field.data_type(), DataType::Int64 | DataType::Float64)
                && cast.expr.get_type(input).is_ok_and(|kind| kind.is_signed_integer()) =>
        {
            &cast.expr
        }
        _ => arg,
    }
}

/// Goes by the implementation, since a user's function can take a built-in name.
fn kernel_name(
    function: &AggregateUDF,
    types: &[DataType],
    distinct: bool,
) -> Option<&'static str> {
    use DataType::{Decimal128, Float64, Int64, Null};
    let it = function.inner();
    Some(match types {
        [Null] => return None,
        // The hosts differ on whether 0.0 and -0.0 are distinct.
        [kind]
            if distinct && it.is::<count::Count>() && !kind.is_floating() && !kind.is_nested() =>
        {
            "count_distinct"
        }
        _ if distinct => return None,
        [] | [_] if it.is::<count::Count>() => "count",
        [Int64 | Float64 | Decimal128(..)] if it.is::<sum::Sum>() => "sum",
        [kind] if it.is::<min_max::Min>() && !kind.is_nested() => "min",
        [kind] if it.is::<min_max::Max>() && !kind.is_nested() => "max",
        [_] if it.is::<first_last::FirstValue>() => "first",
        [_] if it.is::<first_last::LastValue>() => "last",
        [Float64] if it.is::<average::Avg>() => "avg",
        [Float64] if it.is::<median::Median>() => "median",
        [Float64] if it.is::<variance::VarianceSample>() => "var_samp",
        [Float64] if it.is::<variance::VariancePopulation>() => "var_pop",
        [Float64] if it.is::<stddev::Stddev>() => "stddev_samp",
        [Float64] if it.is::<stddev::StddevPop>() => "stddev_pop",
        [Float64, Float64] if it.is::<covariance::CovarianceSample>() => "covar_samp",
        [Float64, Float64] if it.is::<covariance::CovariancePopulation>() => "covar_pop",
        [Float64, Float64] if it.is::<correlation::Correlation>() => "corr",
        [Float64, Float64] if it.is::<regr::Regr>() && function.name() == "regr_slope" => {
            "regr_slope"
        }
        _ => return None,
    })
}

/// The kernels' order for `first_value` and `last_value`. Their own default is time order.
fn order(keys: &[SortExpr], time: Option<&str>, operands: &mut Operands) -> Vec<SortKey> {
    let mut key = |key: &SortExpr| SortKey {
        column: operands.column(key.expr.clone()),
        descending: !key.asc,
        nulls_first: key.nulls_first,
    };
    match (keys, time) {
        ([only], Some(time)) if only.asc && only.expr == ident(time) => Vec::new(),
        // DataFusion's default is input order, which is what breaks the ties of a constant.
        ([], Some(_)) => vec![key(&lit(true).sort(true, false))],
        _ => keys.iter().map(key).collect(),
    }
}
