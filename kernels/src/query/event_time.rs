//! When windows close, and what becomes of late rows.

use crate::Duration;

/// What a stream emits.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
pub enum Emit {
    /// Each window once, when it expires.
    #[default]
    Final,
    /// Each window when it closes and after each row that it takes later, with a `firing` column.
    Updates,
    /// No windows. A bounded query gives the input positions of the late rows instead.
    Late,
}

/// What a bounded query does about late rows. A [`Stream`](crate::Stream) always hands them back.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
pub enum OnLate {
    /// Fail with [`Error::Late`](crate::Error::Late).
    #[default]
    Error,
    /// Discard them.
    Drop,
}

/// The event-time rules of a query. All durations are elapsed time.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct EventTime {
    /// Every key's clock is at least the latest time of any row, minus this.
    pub watermark: Option<Duration>,
    /// A key's clock is at least its own latest time, minus this.
    pub key_watermark: Option<Duration>,
    /// How long a closed window still takes rows.
    pub lateness: Option<Duration>,
    /// A key has at most one row in each such span, so its last row closes a window at once.
    pub resolution: Option<Duration>,
    /// What is emitted.
    pub emit: Emit,
    /// Early results at most this often in event time; zero means after every batch.
    /// Implies [`Emit::Updates`].
    pub update_every: Option<Duration>,
    /// Whether the end of bounded input emits the windows that are still open.
    pub flush: bool,
    /// What a bounded query does about late rows.
    pub on_late: OnLate,
    /// A row further than this past the latest time is late, and moves no clock.
    pub max_ahead: Option<Duration>,
    /// A key is forgotten after this long without rows.
    pub key_ttl: Option<Duration>,
}

impl EventTime {
    /// Whether rows move any clock. Without one, no row is late and input order does not matter.
    pub fn has_clock(&self) -> bool {
        self.watermark.is_some() || self.key_watermark.is_some()
    }
}

impl Default for EventTime {
    fn default() -> Self {
        Self {
            watermark: None,
            key_watermark: None,
            lateness: None,
            resolution: None,
            emit: Emit::Final,
            update_every: None,
            flush: true,
            on_late: OnLate::Error,
            max_ahead: None,
            key_ttl: None,
        }
    }
}
