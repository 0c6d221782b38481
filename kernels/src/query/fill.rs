//! Which empty windows are emitted, and with what values.

use crate::{Duration, Literal, Moment};

/// A metric's value in an empty window.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Fill {
    /// The aggregate of no rows: 0 for counts, NULL for most others.
    #[default]
    Empty,
    /// NULL, also for counts.
    Null,
    /// This constant, cast to the metric's type.
    Constant(Literal),
    /// The metric's value in the key's last window that had rows.
    Previous,
    /// The named metric's value in the key's last window that had rows.
    PreviousOf(String),
    /// The metric's value in the key's next window that has rows. Not for a stream.
    Next,
    /// The straight line from the previous to the next value, as a `Float64`. Not for a stream.
    Linear,
}

/// Asks for the empty windows of each key, from its first window to its last or to its clock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Filling {
    /// Every key is filled from this time, at least.
    pub from: Option<Moment>,
    /// Every key is filled up to this time, at least.
    pub to: Option<Moment>,
    /// A gap longer than this stays empty.
    pub limit: Option<Duration>,
    /// Adds the columns [`MARKERS`](Self::MARKERS) after the metrics, for filling expressions over
    /// metrics.
    pub markers: bool,
}

impl Filling {
    /// A `Boolean` column: whether the window is empty.
    pub const FILLED: &str = "__transom_filled";
    /// A `Boolean` column: whether an empty window comes after one with rows.
    pub const HAS_PREVIOUS: &str = "__transom_has_previous";
    /// A `Float64` column: how far an empty window lies from the previous window with rows (0) to
    /// the next (1). NULL without both.
    pub const FRACTION: &str = "__transom_fraction";
    /// The start of the window that [`Fill::Previous`] reads: its own, if it has rows.
    pub const PREVIOUS_START: &str = "__transom_previous_start";
    /// The end of that window.
    pub const PREVIOUS_END: &str = "__transom_previous_end";
    /// The start of the window that [`Fill::Next`] reads: its own, if it has rows.
    pub const NEXT_START: &str = "__transom_next_start";
    /// The end of that window.
    pub const NEXT_END: &str = "__transom_next_end";
    /// The marker columns, in order.
    pub const MARKERS: &[&str] = &[
        Self::FILLED,
        Self::HAS_PREVIOUS,
        Self::FRACTION,
        Self::PREVIOUS_START,
        Self::PREVIOUS_END,
        Self::NEXT_START,
        Self::NEXT_END,
    ];
}
