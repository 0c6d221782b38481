//! Rewrites `GROUP BY` over the row form into the aggregating form.

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Projection, ident, lit, when};
use transom::sql::Route;
use transom::{Function, Metric};

use super::host_aggregate::without_rows;
use super::kernel_aggregate::kernel_aggregate;
use super::pushdown::filter;
use super::{Bound, Operands, Spec, WindowNode, host_aggregate, named, substitute};

/// Whether `plan` is an aggregate that may be fused once the optimizer is done.
pub(super) fn reads_row_form(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Aggregate(aggregate) if row_form(&aggregate.input).is_some())
}

/// The fused plan, if `plan` is an aggregate that groups a row form by window.
/// Unless it `runs_here`, in this process, it holds only plain data.
pub(crate) fn fuse(plan: &LogicalPlan, runs_here: bool) -> Result<Option<LogicalPlan>> {
    let LogicalPlan::Aggregate(aggregate) = plan else { return Ok(None) };
    match Grouping::of(aggregate)? {
        Some(grouping) if grouping.can_fuse() => grouping.fuse(aggregate, runs_here).map(Some),
        _ => Ok(None),
    }
}

/// The row form under `plan`, and the projections, aliases and filters on the way down to it.
fn row_form(mut plan: &LogicalPlan) -> Option<(Vec<&LogicalPlan>, &WindowNode)> {
    let mut path = Vec::new();
    while let LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Filter(_) =
        plan
    {
        path.push(plan);
        plan = plan.inputs()[0];
    }
    let node = WindowNode::of(plan)?;
    matches!(node.spec.route, Route::Assign | Route::Collect).then_some((path, node))
}

/// An aggregate with all its expressions written over the output of a row form.
struct Grouping<'a> {
    node: &'a WindowNode,
    groups: Vec<Expr>,
    aggregates: Vec<Expr>,
    predicates: Vec<Expr>,
}

fn reads_bounds(expr: &Expr) -> bool {
    expr.column_refs().iter().any(|column| Bound::named(column.name()).is_some())
}

fn reads_rows(expr: &Expr) -> bool {
    expr.column_refs().iter().any(|column| Bound::named(column.name()).is_none())
}

impl<'a> Grouping<'a> {
    fn of(aggregate: &'a Aggregate) -> Result<Option<Self>> {
        let Some((path, node)) = row_form(&aggregate.input) else { return Ok(None) };
        let unaliased =
            |exprs: &[Expr]| exprs.iter().map(|expr| expr.clone().unalias_nested().data).collect();
        let (groups, aggregates) =
            (unaliased(&aggregate.group_expr), unaliased(&aggregate.aggr_expr));
        let mut grouping = Self { node, groups, aggregates, predicates: Vec::new() };
        for step in path {
            let definitions = match step {
                LogicalPlan::Filter(filter) => {
                    grouping
                        .predicates
                        .extend(split_conjunction(&filter.predicate).into_iter().cloned());
                    continue;
                }
                LogicalPlan::Projection(projection) => projection.expr.clone(),
                alias => {
                    alias.inputs()[0].schema().columns().into_iter().map(Expr::Column).collect()
                }
            };
            let Self { groups, aggregates, predicates, .. } = &mut grouping;
            for expr in groups.iter_mut().chain(aggregates).chain(predicates) {
                *expr = substitute(std::mem::take(expr), step.schema(), &definitions)?;
            }
        }
        Ok(Some(grouping))
    }

    fn can_fuse(&self) -> bool {
        let spec = &self.node.spec;
        let scalars = || self.groups.iter().chain(&self.predicates);
        // The row form evaluates a volatile expression once for each of a row's windows.
        let splits = !scalars().chain(&self.aggregates).any(Expr::is_volatile)
            && !scalars().any(|expr| {
                matches!(expr, Expr::GroupingSet(_)) || reads_bounds(expr) && reads_rows(expr)
            })
            && !self.aggregates.iter().any(reads_bounds);

        let is_grouped = |name: &str| self.groups.contains(&ident(name));
        let time = self.node.schema.field(spec.index_of(Bound::Start)).data_type();
        let grouped: Vec<_> =
            Bound::BOTH.into_iter().filter(|bound| is_grouped(bound.name())).collect();
        let one_window_per_group =
            grouped.len() == 2 || grouped.iter().any(|&bound| spec.is_identified_by(bound, time));

        let is_key = |group: &Expr| spec.query.by.iter().any(|key| *group == ident(key));
        let same_keys = spec.query.by.iter().all(|key| is_grouped(key))
            && self.groups.iter().all(|group| reads_bounds(group) || is_key(group));
        splits && one_window_per_group && (same_keys || !spec.keys_shape_windows())
    }

    fn fuse(self, aggregate: &Aggregate, runs_here: bool) -> Result<LogicalPlan> {
        let (mut window_filters, row_filters): (Vec<_>, Vec<_>) =
            self.predicates.into_iter().partition(reads_bounds);
        let mut fused = Fused::new(self.node, conjunction(row_filters), runs_here);
        let (group_fields, aggregate_fields) =
            aggregate.schema.fields().split_at(self.groups.len());

        let mut select = Vec::new();
        for (group, field) in self.groups.into_iter().zip(group_fields) {
            select.push(if reads_bounds(&group) { group } else { fused.key(group, field)? });
        }
        for (call, field) in self.aggregates.into_iter().zip(aggregate_fields) {
            select.push(fused.aggregate(call, field)?);
        }
        window_filters.extend(fused.has_rows());

        let select = select
            .into_iter()
            .zip(aggregate.schema.fields())
            .map(|(expr, field)| named(expr, field.name()));
        let windows = Arc::new(filter(fused.finish()?, window_filters)?);
        Projection::try_new_with_schema(select.collect(), windows, Arc::clone(&aggregate.schema))
            .map(LogicalPlan::Projection)
    }
}

/// The aggregating form, while it is built.
struct Fused<'a> {
    rows: &'a WindowNode,
    /// Rows that fail this shape sessions and move clocks, so each metric must skip them instead.
    row_filter: Option<Expr>,
    runs_here: bool,
    operands: Operands,
    spec: Spec,
    /// Output columns that take their type from DataFusion's aggregate, not from the kernels.
    typed: Vec<FieldRef>,
}

impl<'a> Fused<'a> {
    fn new(rows: &'a WindowNode, row_filter: Option<Expr>, runs_here: bool) -> Self {
        let mut spec =
            Spec { route: Route::Aggregate, carried: Vec::new(), ..Spec::clone(&rows.spec) };
        spec.query.by.clear();
        let mut operands = Operands::default();
        spec.operands().for_each(|name| operands.define(name, ident(name)));
        // Keys and metrics keep their names in the output, beside the bounds.
        Bound::BOTH.into_iter().for_each(|bound| drop(operands.fresh_name(bound.name())));
        if spec.query.time.is_none() {
            // The kernels count rows in a column.
            operands.column(lit(true));
        }
        Self { rows, row_filter, runs_here, operands, spec, typed: Vec::new() }
    }

    fn input(&self) -> &'a DFSchema {
        self.rows.input.schema()
    }

    /// Keeps `expr` from failing on a row that the query filters out.
    fn guarded(&self, expr: Expr) -> Result<Expr> {
        match (&self.row_filter, &expr) {
            (None, _) | (_, Expr::Column(_) | Expr::Literal(..)) => Ok(expr),
            (Some(row_filter), _) => when(row_filter.clone(), expr).end(),
        }
    }

    fn typed_as(&mut self, name: &str, field: &FieldRef) -> Expr {
        self.typed.push(Arc::new(field.as_ref().clone().with_name(name)));
        ident(name)
    }

    fn key(&mut self, group: Expr, field: &FieldRef) -> Result<Expr> {
        let name = self.operands.fresh_name(field.name());
        self.operands.define(&name, self.guarded(group)?);
        self.spec.query.by.push(name.clone());
        Ok(self.typed_as(&name, field))
    }

    fn aggregate(&mut self, mut call: Expr, field: &FieldRef) -> Result<Expr> {
        if let Expr::AggregateFunction(function) = &mut call {
            let params = &mut function.params;
            let order = params.order_by.iter_mut().map(|key| &mut key.expr);
            for expr in params.args.iter_mut().chain(order).chain(params.filter.as_deref_mut()) {
                *expr = self.guarded(std::mem::take(expr))?;
            }
            let filters = self
                .row_filter
                .clone()
                .into_iter()
                .chain(params.filter.take().map(|filter| *filter));
            params.filter = conjunction(filters).map(Box::new);
        }
        let (name, input) = (self.operands.fresh_name(field.name()), self.input());
        let time = self.spec.query.time.as_deref();
        let (metric, value) = match kernel_aggregate(&call, &name, time, input, &mut self.operands)?
        {
            Some(metric) => (metric, self.typed_as(&name, field)),
            None => {
                let (rows, reduction) = host_aggregate(&call, &name, input, &mut self.operands)?;
                let has_keys = !self.spec.query.by.is_empty();
                match without_rows(&reduction, has_keys)?.filter(|_| self.runs_here) {
                    Some(custom) => (
                        Metric { function: Function::Custom(custom), ..rows },
                        self.typed_as(&name, field),
                    ),
                    None => (rows, reduction),
                }
            }
        };
        self.spec.query.metrics.push(metric);
        Ok(value)
    }

    /// The condition that some row of a window passed the filter, if there is one.
    fn has_rows(&mut self) -> Option<Expr> {
        let row_filter = self.row_filter.clone()?;
        let name = self.operands.fresh_name("matching rows");
        let filter = Some(self.operands.column(row_filter));
        self.spec.query.metrics.push(Metric { filter, ..Metric::new(&name, "count", &[]) });
        Some(ident(name).gt(lit(0_i64)))
    }

    fn finish(mut self) -> Result<LogicalPlan> {
        let bounds = Bound::BOTH.map(|bound| self.rows.spec.index_of(bound));
        self.typed.extend(bounds.map(|index| Arc::clone(self.rows.schema.field(index))));
        let input = self.operands.project(self.rows.input.clone())?;
        let kernel = self.spec.plan(input.schema().inner())?.schema();
        let fields = kernel.fields().iter().map(|field| {
            Arc::clone(
                self.typed.iter().find(|typed| typed.name() == field.name()).unwrap_or(field),
            )
        });
        let fields = fields.collect();
        Ok(WindowNode::with_fields(input, self.spec, fields)?.into())
    }
}
