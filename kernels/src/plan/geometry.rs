//! The three ways in which rows fall into windows.

use arrow_schema::DataType;

use crate::error::invalid;
use crate::grid::{Bounds, Grid};
use crate::time::TimeAxis;
use crate::{Closed, Duration, Error, Query, Result, Window, WindowKind};

pub(crate) enum Geometry {
    /// By time alone. `endless` windows all start at the key's first.
    Grid {
        grid: Grid,
        endless: bool,
    },
    Session(Sessions),
    Count(Counts),
}

#[derive(Clone, Copy)]
pub(crate) struct Sessions {
    gap: i64,
    /// Rows less than this far apart share a session.
    pub(crate) reach: i64,
}

/// Count windows: a grid over each key's row numbers.
#[derive(Clone)]
pub(crate) struct Counts {
    pub(crate) grid: Grid,
    pub(crate) slide: i64,
    size: i64,
}

impl Geometry {
    pub(super) fn new(query: &Query, axis: &TimeAxis, tails: &[Duration]) -> Result<Self> {
        let window = &query.window;
        if query.time.is_none() && !matches!(window.kind, WindowKind::Count { .. }) {
            return Err(invalid!(
                "time is NULL, which only count_window allows; name the time column"
            ));
        }
        if !tails.is_empty() && !matches!(window.kind, WindowKind::Hop { .. }) {
            return Err(invalid!(
                "OVER (RANGE ... PRECEDING) works only in hop; remove it, or use a hop"
            ));
        }
        Ok(match window.kind {
            WindowKind::Session { gap } => {
                refuse_grid_options(window, "session")?;
                Self::Session(Sessions::new(&gap, window.closed, axis)?)
            }
            WindowKind::Count { size, slide } => {
                refuse_grid_options(window, "count_window")?;
                Self::Count(Counts::new(size, slide, window.closed)?)
            }
            ref kind => Self::Grid {
                grid: Grid::new(window, axis, tails)?,
                endless: matches!(kind, WindowKind::Cumulate { size: None, .. }),
            },
        })
    }

    pub(crate) fn grid(&self) -> Option<&Grid> {
        match self {
            Self::Grid { grid, .. } | Self::Count(Counts { grid, .. }) => Some(grid),
            Self::Session(_) => None,
        }
    }

    pub(crate) fn is_endless(&self) -> bool {
        matches!(self, Self::Grid { endless: true, .. })
    }
}

fn refuse_grid_options(window: &Window, function: &str) -> Result<()> {
    let given = [
        ("origin", window.origin.is_some()),
        ("shift", window.shift.is_some()),
        ("align", window.align.is_some()),
        ("hours", !window.hours.is_empty()),
        ("sub_window", window.sub_window.is_some()),
    ];
    match given.iter().find(|option| option.1) {
        Some((option, _)) => Err(invalid!(
            "{function} follows the rows and has no grid, so it takes no {option}; remove it"
        )),
        None => Ok(()),
    }
}

impl Sessions {
    fn new(gap: &Duration, closed: Closed, axis: &TimeAxis) -> Result<Self> {
        match axis.elapsed("gap", gap)? {
            0 => Err(invalid!("gap must be greater than zero, but it is {gap}")),
            gap => Ok(Self { gap, reach: gap.saturating_add((closed == Closed::Right).into()) }),
        }
    }

    /// Whether a row at `later` is in the session of one at `earlier`. It is if it is not later.
    #[inline(always)]
    pub(crate) fn joins(self, earlier: i64, later: i64) -> bool {
        later < earlier.saturating_add(self.reach)
    }

    /// The bounds of a session, from the times of its first and last rows.
    #[inline]
    pub(crate) fn bounds(self, first: i64, last: i64, axis: &TimeAxis) -> Result<Bounds> {
        match last.checked_add(self.reach) {
            Some(to) => Ok(Bounds { start: first, end: last + self.gap, from: first, to }),
            None => Err(Error::Overflow(format!(
                "the session of the row at {} ends past the greatest time; filter out that row or use a shorter gap",
                axis.show(last)
            ))),
        }
    }
}

impl Counts {
    fn new(size: i64, slide: i64, closed: Closed) -> Result<Self> {
        if let Some((name, value)) =
            [("size", size), ("slide", slide)].into_iter().find(|argument| argument.1 <= 0)
        {
            return Err(invalid!("{name} must be at least 1 row, but it is {value}"));
        }
        if closed == Closed::Right {
            return Err(invalid!(
                "count_window is bounded by row numbers, so it takes no closed => 'right'; remove it"
            ));
        }
        let rows = Duration::Integer;
        let window = match slide <= size {
            true => Window {
                shift: Some(rows((-size).rem_euclid(slide))),
                ..Window::hop(rows(slide), rows(size))
            },
            false => Window {
                sub_window: Some((rows(slide - size), rows(slide))),
                ..Window::tumble(rows(slide))
            },
        };
        Ok(Self {
            grid: Grid::new(&window, &TimeAxis::new(&DataType::Int64, None)?, &[])?,
            slide,
            size,
        })
    }

    /// The window that ends at or next after row number `rows`, clamped to the rows there are.
    pub(crate) fn window(&self, rows: i64) -> Bounds {
        let end = (rows - 1).div_euclid(self.slide).saturating_add(1).saturating_mul(self.slide);
        Bounds { start: (end - self.size).max(0), end: rows, from: end - self.size, to: end }
    }
}
