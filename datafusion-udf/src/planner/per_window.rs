//! Finds the joins, aggregates and rankings that work on one window at a time.
//!
//! On unbounded input DataFusion would refuse them, or keep their state for ever. But rows of
//! different windows never meet in them, so they can run as bounded queries on each set of windows
//! that closes.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, JoinType, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use transom::Window;

use super::planned::{Operator, Planned, scan};
use super::{configured, plan_query};
use crate::exec::{PerWindowExec, slot};
use crate::logical::{Bound, Spec};

/// What a column says about the end of its row's window.
#[derive(Clone, PartialEq)]
enum Clue {
    End,
    /// The start of one of these windows, no two of which share a start.
    Start(Box<Window>),
}

/// The rows of a plan that each belong to one window of a stream.
struct Windowed {
    /// By column.
    clues: Vec<Option<Clue>>,
    /// Whether any operator so far must see a window's rows all at once.
    needs_whole_windows: bool,
}

impl Windowed {
    fn of(plan: &LogicalPlan) -> Option<Self> {
        if let Some(operator) = Planned::operator_of(plan) {
            return Some(Self::emitted_by(&operator.closing?.kernel().spec, plan.schema()));
        }
        if let LogicalPlan::Join(join) = plan {
            return Self::joined(join);
        }
        let input = *plan.inputs().first()?;
        let mut rows = Self::of(input)?;
        let clue = |expr: &Expr| rows.clue(expr, input.schema());
        match plan {
            LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => {}
            LogicalPlan::Projection(projection) => {
                rows.clues = projection.expr.iter().map(clue).collect()
            }
            LogicalPlan::Aggregate(aggregate) => {
                let clues: Vec<_> = aggregate.group_expr.iter().map(clue).collect();
                clues.iter().flatten().next()?;
                rows = Self { clues, needs_whole_windows: true };
            }
            LogicalPlan::Window(window) => {
                let is_per_window = |expr: &Expr| match expr.clone().unalias() {
                    Expr::WindowFunction(call) => {
                        call.params.partition_by.iter().any(|key| clue(key).is_some())
                    }
                    _ => false,
                };
                window.window_expr.iter().all(is_per_window).then_some(())?;
                rows.needs_whole_windows = true;
            }
            LogicalPlan::Union(union) => {
                for other in &union.inputs[1..] {
                    let other = Self::of(other)?;
                    rows.needs_whole_windows |= other.needs_whole_windows;
                    for (clue, other) in rows.clues.iter_mut().zip(other.clues) {
                        clue.take_if(|clue| other.as_ref() != Some(clue));
                    }
                }
            }
            _ => return None,
        }
        rows.clues.resize(plan.schema().fields().len(), None);
        Some(rows)
    }

    fn emitted_by(spec: &Spec, schema: &DFSchema) -> Self {
        let mut clues = vec![None; schema.fields().len()];
        let start = spec.index_of(Bound::Start);
        if spec.start_fixes_end(schema.field(start).data_type()) {
            clues[start] = Some(Clue::Start(Box::new(spec.query.window.clone())));
        }
        clues[spec.index_of(Bound::End)] = Some(Clue::End);
        Self { clues, needs_whole_windows: false }
    }

    fn joined(join: &Join) -> Option<Self> {
        use JoinType::*;
        let (left, right) = (Self::of(&join.left), Self::of(&join.right));
        let needs_whole_windows = match (&left, &right, join.join_type) {
            (Some(left), Some(right), _) => {
                let on_bounds = |(l, r): &(Expr, Expr)| {
                    let clue = left.clue(l, join.left.schema());
                    clue.is_some() && clue == right.clue(r, join.right.schema())
                };
                join.on.iter().any(on_bounds).then_some(true)?
            }
            // The other side is a table, whose unmatched rows are not wanted.
            (Some(stream), None, Inner | Left | LeftSemi | LeftAnti | LeftMark)
            | (None, Some(stream), Inner | Right | RightSemi | RightAnti | RightMark) => {
                stream.needs_whole_windows
            }
            _ => return None,
        };
        // A side that an outer join pads with NULLs says nothing about the window.
        let side = |rows: Option<Self>, plan: &LogicalPlan, is_padded: bool| match rows {
            Some(rows) if !is_padded => rows.clues,
            _ => vec![None; plan.schema().fields().len()],
        };
        let left = side(left, &join.left, matches!(join.join_type, Right | Full));
        let right = side(right, &join.right, matches!(join.join_type, Left | Full));
        let mut clues = match join.join_type {
            Inner | Left | Right | Full => [left, right].concat(),
            LeftSemi | LeftAnti | LeftMark => left,
            RightSemi | RightAnti | RightMark => right,
        };
        clues.resize(join.schema.fields().len(), None);
        Some(Self { clues, needs_whole_windows })
    }

    fn clue(&self, expr: &Expr, schema: &DFSchema) -> Option<Clue> {
        match expr {
            Expr::Alias(alias) => self.clue(&alias.expr, schema),
            _ => self.clues.get(schema.maybe_index_of_column(expr.try_as_col()?)?)?.clone(),
        }
    }
}

pub(super) fn applies(plan: &LogicalPlan) -> bool {
    Windowed::of(plan).is_some_and(|rows| rows.needs_whole_windows)
}

pub(super) async fn plan(logical: &LogicalPlan, session: &dyn Session) -> Result<Operator> {
    let mut sources = Vec::new();
    let mut body = cut_off_sources(logical.clone(), &mut sources)?;
    let mut inputs: Vec<Arc<dyn ExecutionPlan>> = Vec::new();
    for source in &sources {
        inputs.push(match Planned::operator_of(source).and_then(|operator| operator.closing) {
            Some(windows) => windows,
            None => plan_table(source, session).await?,
        });
    }

    // Sorted output lets further windows follow without a watermark.
    let clues = Windowed::of(logical).map(|rows| rows.clues).unwrap_or_default();
    let sorted_by = clues
        .iter()
        .position(|clue| *clue == Some(Clue::End))
        .or(clues.iter().position(Option::is_some));
    let mut ordered = Vec::new();
    if let Some(first) = sorted_by {
        let column = Expr::from(body.schema().qualified_field(first));
        body = LogicalPlanBuilder::from(body).sort([column.sort(true, false)])?.build()?;
        ordered.extend((0..clues.len()).filter(|&index| clues[index] == clues[first]));
    }

    // These filters would keep what they learn in one run for the next.
    let session = configured(session, |config| {
        config.optimizer.enable_join_dynamic_filter_pushdown = false;
        config.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
        config.optimizer.enable_topk_dynamic_filter_pushdown = false;
    })?;
    let body = plan_query(&body, &session).await?;
    Ok(Operator { exec: Arc::new(PerWindowExec::new(inputs, body, &ordered)), closing: None })
}

/// Replaces the streams and tables under `plan` by slots, numbered as they are added to `sources`.
fn cut_off_sources(plan: LogicalPlan, sources: &mut Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if !plan.inputs().is_empty() && Windowed::of(&plan).is_some() {
        return plan
            .map_children(|input| cut_off_sources(input, sources).map(Transformed::yes))
            .data();
    }
    let (index, schema) = (sources.len(), Arc::clone(plan.schema()));
    sources.push(plan);
    scan(format!("source {index}"), slot(index, Arc::clone(schema.inner()))?, schema)
}

async fn plan_table(table: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
    let exec = plan_query(table, session).await?;
    if exec.boundedness().is_unbounded() {
        return plan_err!(
            "this join could never emit: one side is unbounded and never says that it is done with a window. \
             Give it windows with a watermark, and join on window_start and window_end"
        );
    }
    Ok(exec)
}
