//! Durations and moments as people write them, and times as `i64` ticks.

/// A length of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Duration {
    /// A bare number, for an integer time column.
    Integer(i64),
    /// Calendar months plus nanoseconds. A day is 24 hours of the clock that the grid follows.
    Interval {
        /// Whole months.
        months: i32,
        /// The rest.
        nanos: i128,
    },
}

/// A point in time, or a time of day.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Moment {
    /// A bare number, for an integer time column.
    Integer(i64),
    /// Nanoseconds after midnight.
    TimeOfDay(i64),
    /// Nanoseconds after 1970-01-01 00:00 on the clock that the grid follows.
    Local(i128),
    /// Nanoseconds after 1970-01-01 00:00 UTC: a time written with an offset.
    Instant(i128),
}
