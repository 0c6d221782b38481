//! Stream windows and incremental aggregates over Arrow record batches.
//!
//! A [`Query`] names the windows, keys and metrics, and a [`Plan`] checks it against a schema.
//! An [`Aggregator`] runs it over bounded input in any order, and a [`Stream`] over rows as they
//! arrive. An [`Assigner`] only says which windows each row is in.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow_array::cast::AsArray;
//! use arrow_array::types::Float64Type;
//! use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampSecondArray};
//! use transom::{Aggregator, Assigner, Metric, Plan, Query, Window};
//!
//! let trades = RecordBatch::try_from_iter([
//!     ("ts", Arc::new(TimestampSecondArray::from(vec![5, 30, 61])) as ArrayRef),
//!     ("sym", Arc::new(StringArray::from(vec!["ABC", "ABC", "ABC"]))),
//!     ("price", Arc::new(Float64Array::from(vec![10.0, 12.5, 11.0]))),
//! ])?;
//! let minutes = Window::tumble("1 minute".parse()?);
//!
//! // One row per symbol and minute.
//! let query = Query::new(minutes.clone(), "ts")
//!     .by("sym")
//!     .metric(Metric::new("open", "first", &["price"]))
//!     .metric(Metric::new("high", "max", &["price"]));
//! let mut aggregator = Aggregator::new(&Plan::new(&query, &trades.schema())?);
//! aggregator.push(&trades)?;
//! let bars = aggregator.finish()?;
//! assert_eq!(bars[0]["high"].as_primitive::<Float64Type>().values(), &[12.5, 11.0]);
//!
//! // Or just the window of each row.
//! let windows = Assigner::new(&minutes, trades["ts"].data_type())?.assign(&trades["ts"])?;
//! assert_eq!(windows.start.as_ref(), &TimestampSecondArray::from(vec![0, 0, 60]));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod aggregate;
mod assign;
mod block;
mod bounded;
mod error;
mod fetch;
mod grid;
mod keys;
pub mod limits;
mod output;
mod plan;
mod position;
mod query;
#[cfg(feature = "sql")]
pub mod sql;
mod states;
mod stored;
mod stream;
mod time;
mod tuning;
mod value;

pub use assign::{Assigner, Assignment};
pub use bounded::{Aggregator, Combining, Windows};
pub use error::{Error, Result};
pub use plan::Plan;
pub use position::Position;
pub use query::{
    Closed, Emit, EventTime, Fill, Filling, Function, Literal, Metric, OnLate, Query, SortKey,
    Window, WindowKind,
};
pub use stream::{Counters, Output, Stream};
pub use time::{Duration, Moment};
#[doc(hidden)]
pub use tuning::Tuning;

/// Runs the manual's Rust examples.
#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct Manual;
