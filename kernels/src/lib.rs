//! Stream windows and incremental aggregates over Arrow record batches.

pub mod aggregate;
mod error;
mod query;
mod time;

pub use error::{Error, Result};
pub use query::{
    Closed, Emit, EventTime, Fill, Filling, Function, Literal, Metric, OnLate, Query, SortKey,
    Window, WindowKind,
};
pub use time::{Duration, Moment};
