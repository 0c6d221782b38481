//! Chooses the operator for one window node.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::catalog::Session;
use datafusion::common::{internal_err, plan_err};
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::expressions::col;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, StatisticsArgs, StatisticsContext,
};
use transom::sql::Route;
use transom::{Stream, WindowKind};

use super::order::{self, Order};
use super::plan_query;
use super::planned::Operator;
use crate::error::KernelResult;
use crate::exec::{
    Kernel, Mode, WindowAggregateExec, WindowAssignExec, in_time_order, on_the_wall,
};
use crate::logical::{Spec, WindowNode};

pub(super) async fn plan(logical: &LogicalPlan, session: &dyn Session) -> Result<Operator> {
    let Some(node) = WindowNode::of(logical) else { return internal_err!("expected windows") };
    let (order, mut input);
    if node.spec.route == Route::Assign {
        // Rows pass straight through, so their order is for the reader of this node to arrange.
        (order, input) = (Order::Any, plan_query(&node.input, session).await?);
    } else {
        order = Order::needed_by(&node.spec.query);
        input = order::plan_input(&node.input, order, session).await?;
    }
    if !input.boundedness().is_unbounded() {
        return Ok(Operator { exec: bounded(node, input, session)?, closing: None });
    }
    // Only a physical plan tells that its input never ends.
    if order != Order::Exact {
        input = order::plan_input(&node.input, Order::Exact, session).await?;
    }
    live(node, input)
}

fn bounded(
    node: &WindowNode,
    mut input: Arc<dyn ExecutionPlan>,
    session: &dyn Session,
) -> Result<Arc<dyn ExecutionPlan>> {
    let (mut spec, schema) = (Arc::clone(&node.spec), Arc::clone(node.schema.inner()));
    if spec.route == Route::Assign {
        return Ok(Arc::new(WindowAssignExec::try_new(input, spec, schema)?));
    }
    let mut is_limited = false;
    if let MemoryLimit::Finite(pool) = session.runtime_env().memory_pool.memory_limit() {
        is_limited = true;
        if must_sort(&spec, input.as_ref(), pool)? {
            Arc::make_mut(&mut spec).trust_time_order(&input.schema())?;
            input = in_time_order(Arc::clone(&input), spec.time_index(&input.schema())?);
        }
    }
    let kernel = Kernel::try_new(spec, &input.schema(), schema)?;
    // A parallel replay holds all its input. A stream holds only the open windows.
    let must_stream =
        is_limited && kernel.plan.keeps_batches() && Stream::new(&kernel.plan).is_ok();
    let mode = match must_stream || node.spec.route == Route::Late {
        true => Mode::Replay,
        false => {
            let threads = order::threads(input.as_ref(), session.config_options())?;
            let partitions = input.output_partitioning().partition_count();
            Mode::Batch {
                threads: threads.max(partitions.min(session.config().target_partitions())),
            }
        }
    };
    Ok(Arc::new(WindowAggregateExec::try_new(input, Arc::new(kernel), mode)?))
}

/// Count windows in time order hold all their input. If that may not fit, a sort can spill it for them.
fn must_sort(spec: &Spec, input: &dyn ExecutionPlan, pool: usize) -> Result<bool> {
    let (query, rules) = (&spec.query, &spec.query.event_time);
    // Unflushed, a stream would also hold back the windows that end at the latest time.
    if !matches!(query.window.kind, WindowKind::Count { .. })
        || query.time.is_none()
        || rules.has_clock()
        || !rules.flush
    {
        return Ok(false);
    }
    let statistics = StatisticsContext::new().compute(input, &StatisticsArgs::new())?;
    Ok(statistics.total_byte_size.get_value().is_none_or(|&bytes| bytes > pool / 4))
}

fn live(node: &WindowNode, input: Arc<dyn ExecutionPlan>) -> Result<Operator> {
    let (mut spec, schema) = (Spec::clone(&node.spec), Arc::clone(node.schema.inner()));
    if !spec.query.event_time.has_clock() && (spec.arrival_time || is_in_time_order(&spec, &input)?)
    {
        spec.trust_time_order(&input.schema())?;
    }
    if let Some(timeout) = spec.idle_timeout.filter(|&timeout| on_the_wall(timeout).is_none()) {
        return plan_err!(
            "idle_timeout is time on the wall clock, such as '30 seconds', not {timeout}"
        );
    }
    let can_close = spec.query.event_time.has_clock() || spec.query.time.is_none();
    let spec = Arc::new(spec);
    let stream = || {
        let kernel = Kernel::try_new(Arc::clone(&spec), &input.schema(), Arc::clone(&schema))?;
        Stream::new(&kernel.plan).or_plan_error()?;
        WindowAggregateExec::try_new(Arc::clone(&input), Arc::new(kernel), Mode::Live).map(Arc::new)
    };
    let stream = can_close.then(stream).transpose()?;

    let exec: Arc<dyn ExecutionPlan> = match &stream {
        _ if spec.route == Route::Assign && !spec.arrival_time => {
            Arc::new(WindowAssignExec::try_new(input, Arc::clone(&spec), schema)?)
        }
        Some(stream) => Arc::clone(stream) as _,
        None => {
            return plan_err!(
                "{} could never emit: its input is unbounded, and nothing says when a window is complete. \
                 Add a watermark, such as watermark => '5 seconds', or declare the input's time order \
                 with WITH ORDER",
                spec.function()
            );
        }
    };
    Ok(Operator { exec, closing: stream.filter(|_| spec.reports_progress()) })
}

fn is_in_time_order(spec: &Spec, input: &Arc<dyn ExecutionPlan>) -> Result<bool> {
    let Some(time) = &spec.query.time else { return Ok(false) };
    let time = col(time, &input.schema())?;
    let is_ordered = |nulls_first| {
        let order = PhysicalSortExpr::new(
            Arc::clone(&time),
            SortOptions { descending: false, nulls_first },
        );
        input.equivalence_properties().ordering_satisfy([order])
    };
    Ok(is_ordered(false)? || is_ordered(true)?)
}
