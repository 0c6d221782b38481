//! The stated limits. Past one, a query is refused quickly with [`Error::Limit`](crate::Error::Limit).

/// The most windows that one row may be in: `size / slide` in a hop, `size / step` in a cumulate.
pub const WINDOWS_PER_ROW: usize = 10_000_000;

/// The most buckets in one `time_bucket_cut`.
pub const CUT_BUCKETS: usize = 1_000_000;

/// The most rows that one call of [`Assigner::assign`](crate::Assigner::assign) takes or gives.
pub const ASSIGNED_ROWS: usize = 1 << 27;
