//! The stated limits. Past one, a query is refused quickly with [`Error::Limit`](crate::Error::Limit).

/// The most windows that one row may be in: `size / slide` in a hop, `size / step` in a cumulate.
pub const WINDOWS_PER_ROW: usize = 10_000_000;

/// The most buckets in one `time_bucket_cut`.
pub const CUT_BUCKETS: usize = 1_000_000;

/// The most rows that one call of [`Assigner::assign`](crate::Assigner::assign) takes or gives.
pub const ASSIGNED_ROWS: usize = 1 << 27;

/// The most aggregates in one query.
pub const AGGREGATES: usize = 4096;

/// The most keys, and the most slices of keys, that one thread or stream holds at once.
pub const GROUPS: usize = 4_000_000_000;

/// The most windows without new rows that `fill` or an infinite cumulate gives one key in a row.
pub const EMPTY_WINDOWS_PER_GAP: u64 = 10_000_000;

/// The most windows that `fill` or an infinite cumulate may span over all keys of bounded input.
pub const EMPTY_WINDOWS_PER_QUERY: u64 = 2_000_000_000;

/// The most windows without new rows that one move of a stream's watermark gives, over all keys.
pub const EMPTY_WINDOWS_PER_JUMP: u64 = 100_000_000;

/// The most bytes in a stream's snapshot, or in one log of its changes.
pub const SNAPSHOT_BYTES: u64 = 16 << 30;

/// The most entries, and the most distinct aggregates, in the `metrics` of one SQL call.
pub const METRICS: usize = 1000;

/// The most bytes of `metrics`, once each use of an earlier metric's name is written out.
pub const METRICS_BYTES: usize = 1 << 20;

/// How deeply brackets may nest in the SQL text of an argument.
pub const EXPRESSION_DEPTH: usize = 64;

/// The most operators in a chain in one SQL expression. Hosts recurse once for each.
pub const OPERATORS: usize = 500;
