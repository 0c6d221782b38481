//! Where windows lie, in ticks.
//!
//! Windows form a sequence in which neither edge ever goes back. Their edges, and those of their
//! tails, cut all time into *slices*. A row belongs to one slice, and a window is a run of them.
//!
//! ```text
//! hop(2, 5)   [---------)
//!                 [---------)
//!                     [---------)
//! slices      |-|-|-|-|-|-|-|-|-|
//! ```
//!
//! A `Lattice` is a set of evenly spaced local times. A `Rhythm` starts windows on one lattice and
//! ends them on another: tumble, hop, cumulate and `sub_window`. `Ranges` are listed spans of time:
//! cuts and `hours`. A `Layout` combines these and answers every question; `Steady` is its fast path.

mod cache;
mod lattice;
mod layout;
mod options;
mod ranges;
mod rhythm;
mod steady;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use cache::SliceCache;
use lattice::Lattice;
use layout::{Layout, Placed};
use steady::{Steady, Stretch};

use crate::error::Result;
use crate::time::TimeAxis;
use crate::{Closed, Duration, Window};

/// A window. It closes when the clock reaches `to`.
#[derive(Default, Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Bounds {
    /// `window_start`
    pub start: i64,
    /// `window_end`
    pub end: i64,
    /// The first row time that it covers.
    pub from: i64,
    /// The first row time after those that it covers.
    pub to: i64,
}

/// The row times `from..to`, which no window or tail tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slice {
    pub from: i64,
    pub to: i64,
    /// Whether it lies in any window.
    pub covered: bool,
}

/// The windows and slices of one query.
#[derive(Clone, Debug)]
pub(crate) struct Grid {
    layout: Arc<Layout>,
    /// Until `align` has picked one: the possible origins, and the layout that is waiting for it.
    unaligned: Option<Arc<(Lattice, Layout)>>,
    /// How much later row times are than the layout's: 1 with `closed => 'right'`, otherwise 0.
    lag: i64,
    steady: Option<Steady>,
    /// The only stretch, if there are no ranges or clock changes.
    stretch: Stretch,
    typical_slice: i64,
    typical_step: i64,
}

impl Grid {
    /// Checks `window`, and the `tails` that its metrics aggregate. An infinite cumulate is laid
    /// out as a tumble of its step.
    pub fn new(window: &Window, axis: &TimeAxis, tails: &[Duration]) -> Result<Self> {
        let layout = options::layout(window, axis, tails)?;
        let lag = i64::from(window.closed == Closed::Right);
        let Some(align) = &window.align else { return Ok(Self::of(layout, lag)) };
        let origins = options::origins(align, axis)?;
        let fine = Self::of(options::for_any_origin(&layout, &origins), lag);
        Ok(Self { unaligned: Some(Arc::new((origins, layout))), ..fine })
    }

    fn of(layout: Layout, lag: i64) -> Self {
        let steady = Steady::of(&layout, lag);
        let is_uniform = layout.ranges.is_none() && layout.axis.zone().is_fixed();
        let stretch = steady.filter(|_| is_uniform).and_then(|steady| steady.stretch(&layout, 0));
        let (slice, step) = layout.typical_widths();
        Self {
            layout: Arc::new(layout),
            unaligned: None,
            lag,
            steady,
            stretch: stretch.unwrap_or(Stretch::NONE),
            typical_slice: saturate(slice).max(1),
            typical_step: saturate(step).max(1),
        }
    }

    /// Whether `align` has yet to pick the origin. If so there are no windows to ask for, and the
    /// slices are fine enough for any origin.
    pub fn needs_origin(&self) -> bool {
        self.unaligned.is_some()
    }

    /// The grid whose origin `align` picks, given the time of the earliest row.
    pub fn aligned(&self, earliest: i64) -> Result<Self> {
        let Some((origins, layout)) = self.unaligned.as_deref() else { return Ok(self.clone()) };
        let origin = origins.at(origins.index(layout.axis.zone().local(earliest.into())));
        let rhythm = layout.rhythm.map(|rhythm| rhythm.restarted(origin));
        let grid = Self::of(Layout { rhythm, ..layout.clone() }, self.lag);
        grid.slice(earliest)?;
        Ok(grid)
    }

    /// The slice that holds `time`. It is an overflow if a window there reaches past `i64`.
    #[inline]
    pub fn slice(&self, time: i64) -> Result<Slice> {
        match self.steady_at(time) {
            Some((steady, stretch)) if steady.is_even => Ok(steady.slice(&stretch, time)),
            _ => self.general_slice(time),
        }
    }

    /// The first window with `to > time`, which may start later. Windows that reach past `i64`
    /// hold no rows, and are not in the sequence.
    #[inline]
    pub fn window_after(&self, time: i64) -> Option<Bounds> {
        match self.steady_at(time) {
            Some((steady, stretch)) => Some(steady.window_after(&stretch, time)),
            None => self.general_window_after(time),
        }
    }

    /// The window that follows `window`.
    #[inline]
    pub fn next_window(&self, window: &Bounds) -> Option<Bounds> {
        let is_steady = |steady: &&Steady| {
            self.stretch.holds(window.from)
                || steady.slides_on(&self.layout, window)
                || self.steady_at(window.from).is_some()
        };
        match self.steady.as_ref().filter(is_steady) {
            Some(steady) => Some(steady.next_window(window)),
            None => self.general_next_window(window),
        }
    }

    /// The first row time in tail number `tail` of `window`.
    #[inline]
    pub fn tail_from(&self, window: &Bounds, tail: usize) -> i64 {
        let tail = self.layout.tails[tail];
        if self.steady_at(window.from).is_some() {
            return window.to - tail.ticks as i64;
        }
        let from = self.layout.tail_from(self.inner(window.from), self.inner(window.to), tail);
        self.outer(from)
    }

    /// The usual width of a narrow slice. At least 1.
    pub fn typical_slice(&self) -> i64 {
        self.typical_slice
    }

    /// The usual distance between window ends. At least 1.
    pub fn typical_step(&self) -> i64 {
        self.typical_step
    }

    /// Whether a row can be in several windows.
    pub fn overlaps(&self) -> bool {
        self.final_layout().overlaps()
    }

    /// An upper bound on the windows that hold one row.
    pub fn max_windows_per_row(&self) -> usize {
        let count = options::windows_per_row(self.final_layout()) as usize;
        // When the clock goes back, the windows of the repeated time come twice.
        if self.overlaps() && !self.layout.axis.zone().is_fixed() { 2 * count + 1 } else { count }
    }

    /// `from - start`, if every covered slice is a window and this is the same for all of them.
    pub fn lag_of_sliced_windows(&self) -> Option<i64> {
        let Layout { axis, rhythm, ranges, tails } = &*self.layout;
        let has_hours = rhythm.is_some() && ranges.is_some();
        let differs = self.overlaps() || has_hours || axis.is_time_of_day() || !tails.is_empty();
        (!differs).then_some(self.lag)
    }

    fn final_layout(&self) -> &Layout {
        self.unaligned.as_deref().map_or(&self.layout, |(_, layout)| layout)
    }

    #[inline]
    fn steady_at(&self, time: i64) -> Option<(&Steady, Stretch)> {
        let steady = self.steady.as_ref()?;
        if self.stretch.holds(time) {
            return Some((steady, self.stretch));
        }
        Some((steady, steady.stretch(&self.layout, time).filter(|stretch| stretch.holds(time))?))
    }

    fn general_slice(&self, time: i64) -> Result<Slice> {
        let inner = self.inner(time);
        let (from, to) = self.layout.edges_around(inner);
        let first = self.layout.ending_after(inner).filter(|window| window.from <= inner);
        if let Some(first) = first {
            let too_late = self.layout.reaches(inner, self.inner(i64::MAX));
            if too_late || first.start.min(first.from) < i64::MIN.into() {
                return Err(self.layout.axis.overflow(time));
            }
        }
        Ok(Slice { from: self.outer(from), to: self.outer(to), covered: first.is_some() })
    }

    fn general_window_after(&self, time: i64) -> Option<Bounds> {
        let time = if self.layout.axis.is_time_of_day() { time.max(0) } else { time };
        let window = self.layout.ending_after(self.inner(time))?;
        if window.from < i64::MIN.into() {
            return self.bounds(self.layout.starting_after(i128::from(i64::MIN) - 1)?);
        }
        self.bounds(window)
    }

    fn general_next_window(&self, window: &Bounds) -> Option<Bounds> {
        self.bounds(self.layout.following(self.inner(window.from), self.inner(window.to))?)
    }

    /// The window in 64 bits, unless it lies beyond the end of time.
    fn bounds(&self, window: Placed) -> Option<Bounds> {
        let row_time = |time: i128| i64::try_from(time + i128::from(self.lag)).ok();
        let (from, to) = (row_time(window.from)?, row_time(window.to)?);
        let (start, end) = (saturate(window.start), saturate(window.end));
        if !self.layout.axis.is_time_of_day() {
            return Some(Bounds { start, end, from, to });
        }
        let day = saturate(self.layout.axis.day());
        (from <= day).then(|| Bounds {
            start: start.clamp(0, day),
            end: end.clamp(0, day),
            from,
            to,
        })
    }

    /// The layout's time for a row time.
    fn inner(&self, time: i64) -> i128 {
        i128::from(time) - i128::from(self.lag)
    }

    /// The row time for a layout's time.
    fn outer(&self, time: i128) -> i64 {
        saturate(time + i128::from(self.lag))
    }
}

fn saturate(time: i128) -> i64 {
    time.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}
