//! Input in which no row is behind its clock. Its windows are those that it would have without
//! clocks, so it needs no replay.

mod steps;
mod survey;
#[cfg(test)]
mod tests;

use crate::Emit;
use crate::plan::{Geometry, Layers};
pub(super) use steps::Punctual;
pub(super) use survey::Survey;

/// How far a row may be behind the latest time before it, and still reach each of its windows.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    behind_all: Option<i64>,
    behind_own_key: Option<i64>,
}

/// `None` if the clocks also decide other things, such as which windows are emitted.
pub(super) fn allowance(plan: &Layers) -> Option<Allowance> {
    let (rules, options) = (&plan.rules, &plan.query.event_time);
    let follows_from_times = match &plan.geometry {
        Geometry::Grid { grid, endless } => !endless && !grid.needs_origin(),
        Geometry::Session(_) => true,
        Geometry::Count(_) => false,
    };
    // Output is cut by the rows that its lists hold, which sorting would undo.
    let has_lists = plan.metrics.tasks.iter().any(|task| task.prototype.lists_rows());
    let is_plain = !has_lists
        && rules.emit == Emit::Final
        && options.flush
        && plan.gaps.is_none()
        && rules.max_ahead.is_none()
        && rules.key_ttl.is_none()
        && options.resolution.is_none();
    let with_lateness = |delay: i64| delay.saturating_add(rules.lateness);
    (follows_from_times && is_plain).then(|| Allowance {
        behind_all: rules.watermark.map(with_lateness),
        behind_own_key: rules.own_delay.map(with_lateness),
    })
}

/// What a thread takes in one step. Threads wait for each other at the end of each.
fn rows_per_step(plan: &Layers) -> usize {
    128 * plan.tuning.block_rows
}
