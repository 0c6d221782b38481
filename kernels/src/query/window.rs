//! Where windows lie.

use serde::{Deserialize, Serialize};

use crate::{Duration, Moment};

/// A kind of window with its lengths.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum WindowKind {
    /// Back to back, each `size` long.
    Tumble { size: Duration },
    /// `size` long, one starting every `slide`.
    Hop { slide: Duration, size: Duration },
    /// Starting with each period of `size` and ending at each `step`. Without a size, they start
    /// at the step that holds the key's first row.
    Cumulate { step: Duration, size: Option<Duration> },
    /// Rows of a key with no silence of `gap` between them.
    Session { gap: Duration },
    /// These `(start, end)` pairs, in increasing order. Times of day repeat daily.
    Cut { buckets: Vec<(Moment, Moment)> },
    /// `size` rows of a key, one ending every `slide` rows.
    Count { size: i64, slide: i64 },
}

/// The edge of a window that belongs to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Closed {
    /// `[start, end)`
    #[default]
    Left,
    /// `(start, end]`
    Right,
}

/// A kind of window and the grid that it lies on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Window {
    /// The kind and its lengths.
    pub kind: WindowKind,
    /// The edge that belongs to a window.
    pub closed: Closed,
    /// A local time on the grid. The default is 1970-01-01, or Monday 1970-01-05 for whole weeks.
    pub origin: Option<Moment>,
    /// Moves the grid.
    pub shift: Option<Duration>,
    /// Makes the origin the earliest time, rounded down to this duration.
    pub align: Option<Duration>,
    /// The zone whose clock the grid follows. The default is the time column's.
    pub timezone: Option<String>,
    /// Daily ranges, as times of day. The grid restarts with each, and other times are in no window.
    pub hours: Vec<(Moment, Moment)>,
    /// The part of each tumble that counts, as offsets from its start.
    pub sub_window: Option<(Duration, Duration)>,
}

impl Window {
    /// Windows of `kind` on the default grid.
    pub fn new(kind: WindowKind) -> Self {
        Self {
            kind,
            closed: Closed::Left,
            origin: None,
            shift: None,
            align: None,
            timezone: None,
            hours: Vec::new(),
            sub_window: None,
        }
    }

    /// Back-to-back windows.
    pub fn tumble(size: Duration) -> Self {
        Self::new(WindowKind::Tumble { size })
    }

    /// Windows of `size`, one starting every `slide`.
    pub fn hop(slide: Duration, size: Duration) -> Self {
        Self::new(WindowKind::Hop { slide, size })
    }

    /// Windows that grow by `step` until they are `size` long, or for ever.
    pub fn cumulate(step: Duration, size: Option<Duration>) -> Self {
        Self::new(WindowKind::Cumulate { step, size })
    }

    /// Sessions that end after a silence of `gap`.
    pub fn session(gap: Duration) -> Self {
        Self::new(WindowKind::Session { gap })
    }

    /// Windows between neighbouring cut points.
    pub fn cut(points: &[Moment]) -> Self {
        let buckets = points.array_windows().map(|&[from, to]| (from, to)).collect();
        Self::new(WindowKind::Cut { buckets })
    }

    /// Windows of `size` rows, one ending every `slide` rows.
    pub fn count(size: i64, slide: i64) -> Self {
        Self::new(WindowKind::Count { size, slide })
    }

    /// Whether this is a tumble that leaves no finite time out.
    pub fn tiles_all_time(&self) -> bool {
        // Every field is named, so that a new one has to be considered here.
        let Self { kind, hours, sub_window, closed: _, origin: _, shift: _, align: _, timezone: _ } =
            self;
        matches!(kind, WindowKind::Tumble { .. }) && hours.is_empty() && sub_window.is_none()
    }
}
