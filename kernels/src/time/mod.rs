//! Durations and moments as people write them, and times as `i64` ticks.

mod axis;
mod calendar;
mod duration;
mod moment;
#[cfg(test)]
mod tests;
mod zone;

pub(crate) use axis::TimeAxis;
pub(crate) use calendar::{Length, add_months, floor_div};
pub use duration::Duration;
pub use moment::Moment;
pub(crate) use zone::{FAR, Span, Zone};

const SECOND: i128 = 1_000_000_000;
const MINUTE: i128 = 60 * SECOND;
const HOUR: i128 = 60 * MINUTE;
pub(crate) const DAY: i128 = 24 * HOUR;
