//! Moves filters below windows, and drops the columns that nothing above them reads.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::array::Int64Array;
use datafusion::arrow::compute::{cast, max, min};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, Filter, LogicalPlan, Operator, Projection, ident, lit,
};
use transom::sql::Route;
use transom::{Assigner, Fill};

use super::{Bound, Spec, WindowNode, substitute};
use crate::exec::ticks;

/// Rewrites filters that lie directly on a window node.
pub(super) fn filters(plan: &LogicalPlan) -> Result<Option<Transformed<LogicalPlan>>> {
    let Some((predicates, node)) =
        filtered_node(plan).filter(|(predicates, _)| !predicates.is_empty())
    else {
        return Ok(None);
    };
    let mut spec = Spec::clone(&node.spec);
    let (mut above, mut below) = (Vec::new(), Vec::new());
    for predicate in predicates {
        if selects_input_rows(predicate, node) {
            below.push(over_input(predicate, node)?);
            continue;
        }
        above.push(predicate.clone());
        for time_filter in time_filters(predicate, node).into_iter().flatten().flatten() {
            if !spec.time_filters.contains(&time_filter) {
                spec.time_filters.push(time_filter.clone());
                below.push(time_filter);
            }
        }
    }
    if below.is_empty() {
        return Ok(Some(Transformed::no(plan.clone())));
    }
    let input = filter(node.input.clone(), below)?;
    let node = WindowNode { input, spec: Arc::new(spec), schema: Arc::clone(&node.schema) };
    Ok(Some(Transformed::yes(filter(node.into(), above)?)))
}

/// Rewrites a projection of a window node, so that it computes only the metrics and rows in use.
pub(super) fn columns(plan: &LogicalPlan) -> Result<Option<Transformed<LogicalPlan>>> {
    let LogicalPlan::Projection(projection) = plan else { return Ok(None) };
    let Some((predicates, node)) = filtered_node(&projection.input) else { return Ok(None) };
    let readers: Vec<_> = projection.expr.iter().chain(predicates.iter().copied()).collect();
    // A subquery's references to this level are not among the column references.
    if readers.iter().any(|expr| is_correlated(expr)) {
        return Ok(None);
    }
    let mut used: HashSet<&str> =
        readers.iter().flat_map(|expr| expr.column_refs()).map(|column| column.name()).collect();
    let metrics = &node.spec.query.metrics;
    used.extend(metrics.iter().filter_map(|metric| match &metric.fill {
        Fill::PreviousOf(other) => Some(other.as_str()),
        _ => None,
    }));
    let mut optional = metrics.iter().map(|metric| &metric.name).chain(&node.spec.carried);
    if optional.all(|name| used.contains(name.as_str())) {
        return Ok(None);
    }

    let mut spec = Spec::clone(&node.spec);
    spec.query.metrics.retain(|metric| used.contains(metric.name.as_str()));
    spec.carried.retain(|name| used.contains(name.as_str()));
    let pruned = WindowNode::new(node.input.clone(), spec)?;
    let input = filter(pruned.into(), predicates.into_iter().cloned().collect())?;
    let schema = Arc::clone(&projection.schema);
    let projection =
        Projection::try_new_with_schema(projection.expr.clone(), Arc::new(input), schema)?;
    Ok(Some(Transformed::yes(LogicalPlan::Projection(projection))))
}

/// Whether `expr` holds a subquery that may read the columns around it.
pub(super) fn is_correlated(expr: &Expr) -> bool {
    let found = expr.exists(|expr| {
        Ok(match expr {
            Expr::ScalarSubquery(subquery) => !subquery.outer_ref_columns.is_empty(),
            _ => matches!(expr, Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_)),
        })
    });
    found.unwrap_or(true)
}

/// The window node under any number of filters, and their conditions.
fn filtered_node(mut plan: &LogicalPlan) -> Option<(Vec<&Expr>, &WindowNode)> {
    let mut predicates = Vec::new();
    while let LogicalPlan::Filter(filter) = plan {
        predicates.splice(..0, split_conjunction(&filter.predicate));
        plan = &filter.input;
    }
    Some((predicates, WindowNode::of(plan)?))
}

pub(super) fn filter(input: LogicalPlan, predicates: Vec<Expr>) -> Result<LogicalPlan> {
    match conjunction(predicates) {
        Some(predicate) => Filter::try_new(predicate, Arc::new(input)).map(LogicalPlan::Filter),
        None => Ok(input),
    }
}

/// Whether applying `predicate` to the node's input gives the same result.
fn selects_input_rows(predicate: &Expr, node: &WindowNode) -> bool {
    let spec = &node.spec;
    let passes_through = |name: &String| match spec.route {
        Route::Assign => spec.carried.contains(name),
        // One floating-point key stands for values that a filter can tell apart: 0.0 and -0.0.
        Route::Aggregate | Route::Collect => {
            let is_exact = |kind: DataType| !kind.is_floating() && !kind.is_nested();
            spec.keys_are_independent()
                && spec.query.by.contains(name)
                && ident(name).get_type(&node.schema).is_ok_and(is_exact)
        }
        Route::Late => false,
    };
    let columns = predicate.column_refs();
    !columns.is_empty()
        && columns.iter().all(|column| passes_through(&column.name))
        && !predicate.is_volatile()
        && !is_correlated(predicate)
}

/// `predicate` for the node's input, where a key may still be dictionary-encoded.
fn over_input(predicate: &Expr, node: &WindowNode) -> Result<Expr> {
    let input = node.input.schema();
    let decoded = node.schema.fields().iter().map(|field| {
        match input.has_column_with_unqualified_name(field.name()) {
            true => ident(field.name()).cast_to(field.data_type(), input),
            false => Ok(ident(field.name())),
        }
    });
    substitute(predicate.clone(), &node.schema, &decoded.collect::<Result<Vec<_>>>()?)
}

/// For a comparison of a bound with a constant: the earliest and the latest time of the rows in the
/// windows that pass it, as conditions on the input.
fn time_filters(predicate: &Expr, node: &WindowNode) -> Option<[Option<Expr>; 2]> {
    let (spec, query) = (&node.spec, &node.spec.query);
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = predicate else { return None };
    let (bound, value) = (Bound::named(left.try_as_col()?.name())?, right.as_literal()?);
    let time_type = spec.time_type(node.input.schema().as_arrow()).ok()?;
    // A window over times of day can cross midnight, and then ends before it starts.
    let wraps = matches!(time_type, DataType::Time32(_) | DataType::Time64(_));
    let needs_all_rows = query.event_time.has_clock() || query.fill.is_some() || spec.arrival_time;
    if wraps || needs_all_rows || value.data_type() != *time_type {
        return None;
    }

    let at = min(&ticks(&value.to_array().ok()?).ok()?)?;
    let around = Int64Array::from(vec![at.checked_sub(1)?, at, at.checked_add(1)?]);
    let assigner = Assigner::new(&query.window, time_type).ok()?;
    let windows = assigner.assign(&cast(&around, time_type).ok()?).ok()?;
    let (earliest, latest) = match bound {
        Bound::Start => (at, max(&ticks(&windows.end).ok()?).map_or(at, |end| end.max(at))),
        Bound::End => (min(&ticks(&windows.start).ok()?).map_or(at, |start| start.min(at)), at),
    };

    let time = ident(query.time.as_ref()?);
    let constant = |tick: i64| ScalarValue::from(tick).cast_to(time_type).ok().map(lit);
    let from = matches!(op, Operator::Gt | Operator::GtEq | Operator::Eq);
    let to = matches!(op, Operator::Lt | Operator::LtEq | Operator::Eq);
    Some([
        constant(earliest).filter(|_| from).map(|earliest| time.clone().gt_eq(earliest)),
        constant(latest).filter(|_| to).map(|latest| time.lt_eq(latest)),
    ])
}
