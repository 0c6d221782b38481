//! Input in which no row is behind the watermark. Its windows are those that it would have without
//! one, so it needs no replay.

mod by_end;
mod steps;
#[cfg(test)]
mod tests;

use crate::Emit;
use crate::block::Block;
use crate::plan::{Geometry, Layers};
pub(super) use by_end::ByEnd;
pub(super) use steps::Punctual;

/// How far a row may be behind the latest of all and still reach each of its windows. `None` if the
/// clocks also decide other things, such as which windows are emitted, or in what order.
pub(super) fn allowance(plan: &Layers) -> Option<i64> {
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
        && !rules.needs_own_time();
    let delay = rules.watermark?;
    (follows_from_times && is_plain).then(|| delay.saturating_add(rules.lateness))
}

/// Whether no row of `blocks`, which are in input order, is more than `allowance` behind.
pub(super) fn are_punctual(blocks: &[Block], allowance: i64) -> bool {
    let mut latest = i64::MIN;
    let mut is_punctual = |time: &i64| {
        latest = latest.max(*time);
        latest.abs_diff(*time) <= allowance as u64
    };
    blocks.iter().all(|block| match block.extent.ascending {
        true => [block.extent.least, block.extent.greatest].iter().all(&mut is_punctual),
        false => block.times.iter().all(&mut is_punctual),
    })
}
