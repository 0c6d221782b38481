//! Stream windows and incremental aggregates over Arrow record batches.

pub mod aggregate;
mod assign;
mod error;
mod grid;
pub mod limits;
mod query;
mod time;

pub use assign::{Assigner, Assignment};
pub use error::{Error, Result};
pub use query::{
    Closed, Emit, EventTime, Fill, Filling, Function, Literal, Metric, OnLate, Query, SortKey,
    Window, WindowKind,
};
pub use time::{Duration, Moment};
