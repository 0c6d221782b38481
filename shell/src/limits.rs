//! Sizes past which input is refused, or a batch is cut.

/// The longest line, or run of lines inside quotes. Past it, a line end or a quote is missing.
pub(crate) const RECORD_BYTES: usize = 16 << 20;

/// A batch of records is decoded once it has this many bytes, however few its rows.
pub(crate) const BATCH_BYTES: usize = 8 << 20;

/// The decoded batches that may wait for a query, per partition. Beyond them the source waits.
pub(crate) const BATCHES_AHEAD: usize = 2;

/// The most characters of a value that a message quotes.
pub(crate) const QUOTED_CHARS: usize = 80;

/// The stack for a thread that plans or runs queries: that of a main thread.
pub const STACK_BYTES: usize = 8 << 20;
