//! Splits a select list into the kernel's aggregates and the host's expressions around them.

mod builtin;
mod fill;
mod output;
mod resolve;

pub use output::HostAggregate;
pub(super) use output::{Output, output};
pub(super) use resolve::{Resolver, check_per_row};

use super::syntax::Token;
use crate::{Metric, Plan};

pub(super) const BOUNDS: [&str; 2] = [Plan::WINDOW_START, Plan::WINDOW_END];

/// One distinct aggregate call of the select list.
struct Aggregate {
    /// What the kernel computes. For the host's aggregates, it collects the rows.
    metric: Metric,
    /// The host's call over the collected columns, and its function's name.
    host: Option<(String, String)>,
    /// Whether it is 0 for no rows.
    counts: bool,
}

/// One entry of the select list, which reads only keys, bounds and [`Aggregate`]s, by name.
struct Selected {
    name: String,
    expression: Vec<Token>,
}
