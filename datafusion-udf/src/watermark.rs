//! Reads how far event time has come in a running query.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::physical_plan::ExecutionPlan;

use crate::exec::WindowAggregateExec;

/// The least watermark among the windows of a running `plan` that read no other windows.
pub fn watermark(plan: &Arc<dyn ExecutionPlan>) -> Option<ScalarValue> {
    let below = plan.children().into_iter().filter_map(watermark);
    below
        .reduce(|least, other| if other < least { other } else { least })
        .or_else(|| plan.downcast_ref::<WindowAggregateExec>()?.watermark())
}
