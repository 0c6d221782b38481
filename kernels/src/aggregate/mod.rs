//! Aggregates.

/// A user's aggregate or function.
#[derive(Clone, Debug)]
pub struct Custom;
