//! The row form: the windows of each row, in the manner of arrow-select.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_schema::DataType;
use hashbrown::HashMap;

use crate::error::{Error, Result, invalid};
use crate::grid::{Grid, Slice, SliceCache};
use crate::time::TimeAxis;
use crate::{Window, WindowKind, limits};

/// Finds the windows of each time in a column.
///
/// ```
/// use arrow_array::{Array, Int64Array};
/// use transom::{Assigner, Duration, Window};
///
/// let times = Int64Array::from(vec![Some(3), None, Some(12)]);
/// let hop = Window::hop(Duration::Integer(5), Duration::Integer(10));
/// let windows = Assigner::new(&hop, times.data_type())?.assign(&times)?;
///
/// // Pass `rows` to `arrow_select::take` for the other columns.
/// assert_eq!(windows.rows, Some(vec![0, 0, 2, 2].into()));
/// assert_eq!(windows.start.as_ref(), &Int64Array::from(vec![-5, 0, 5, 10]));
/// # Ok::<(), transom::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Assigner {
    axis: TimeAxis,
    grid: Grid,
}

/// One entry for each row and window, ordered by row and then by window.
#[derive(Clone, Debug)]
pub struct Assignment {
    /// The input row of each entry. `None` means every row exactly once, in order.
    pub rows: Option<UInt32Array>,
    /// `window_start`, of the time's type.
    pub start: ArrayRef,
    /// `window_end`, of the time's type.
    pub end: ArrayRef,
}

impl Assigner {
    /// Whether a row's windows depend on other rows, so that only an
    /// aggregation can find them: sessions, count windows, infinite cumulate, and `align`.
    pub(crate) fn needs_whole_input(window: &Window) -> bool {
        use WindowKind::{Count, Cumulate, Session};
        window.align.is_some()
            || matches!(window.kind, Session { .. } | Count { .. } | Cumulate { size: None, .. })
    }

    /// Checks `window` against the type of the time column.
    ///
    /// # Errors
    ///
    /// If an option does not suit the type or another option, or the window
    /// depends on other rows, as a session does.
    pub fn new(window: &Window, time_type: &DataType) -> Result<Self> {
        if Self::needs_whole_input(window) {
            return Err(invalid!(
                "sessions, count windows, infinite cumulate and align depend on other rows, so \
                 they cannot be assigned row by row: use an Aggregator with the metric collect"
            ));
        }
        let axis = TimeAxis::new(time_type, window.timezone.as_deref())?;
        Ok(Self { grid: Grid::new(window, &axis, &[])?, axis })
    }

    /// An upper bound on the entries for one row, for choosing how many rows to assign at once.
    pub fn max_windows_per_row(&self) -> usize {
        self.grid.max_windows_per_row()
    }

    /// The windows of `times`. Rows with a NULL or infinite time, or in no window, are left out.
    ///
    /// # Errors
    ///
    /// If the type cannot hold a bound, or there are more than [`limits::ASSIGNED_ROWS`] rows or
    /// entries.
    pub fn assign(&self, times: &dyn Array) -> Result<Assignment> {
        check_size(times.len())?;
        let (ticks, nulls) = self.axis.ticks(times)?;
        let mut entries = Entries::new(&self.grid, ticks.len());
        let mut slices = SliceCache::new(&self.grid);
        let finite = self.axis.finite();
        let valid: Vec<(usize, usize)> =
            nulls.map_or_else(|| vec![(0, ticks.len())], |nulls| nulls.valid_slices().collect());
        for (mut row, end) in valid {
            while row < end {
                let first = row;
                row += 1;
                if !finite.contains(&ticks[first]) {
                    continue;
                }
                let slice = slices.get(ticks[first])?;
                row += leading_in(&slice, &ticks[row..end]);
                if slice.covered {
                    entries.push(first..row, &slice)?;
                }
            }
        }
        let is_whole = entries.rows.is_empty() && entries.starts.len() == ticks.len();
        Ok(Assignment {
            rows: (!is_whole).then(|| entries.take_rows().into()),
            start: self.axis.array(entries.starts)?,
            end: self.axis.array(entries.ends)?,
        })
    }
}

/// How many of `ticks` lie in `slice` before the first that does not.
#[inline]
fn leading_in(slice: &Slice, ticks: &[i64]) -> usize {
    const BLOCK: usize = 16;
    let width = slice.to.wrapping_sub(slice.from) as u64;
    let inside = |tick: &i64| (tick.wrapping_sub(slice.from) as u64) < width;
    if !ticks.first().is_some_and(inside) {
        return 0;
    }
    let blocks = ticks.as_chunks::<BLOCK>().0.iter();
    let whole =
        blocks.take_while(|block| block.iter().fold(true, |all, t| all & inside(t))).count();
    whole * BLOCK + ticks[whole * BLOCK..].iter().take_while(|tick| inside(tick)).count()
}

/// An [`Assignment`] in the making.
struct Entries<'a> {
    grid: &'a Grid,
    lag: Option<i64>,
    /// Stays empty while entry `i` is for row `i`.
    rows: Vec<u32>,
    starts: Vec<i64>,
    ends: Vec<i64>,
    /// The entries of the first row in each slice, by the slice's `from`.
    known: HashMap<i64, Range<usize>>,
}

impl<'a> Entries<'a> {
    fn new(grid: &'a Grid, rows: usize) -> Self {
        let (starts, ends) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
        let lag = grid.lag_of_sliced_windows();
        Self { grid, lag, rows: Vec::new(), starts, ends, known: HashMap::new() }
    }

    /// Adds the entries of `rows`, which all lie in `slice`.
    #[inline]
    fn push(&mut self, rows: Range<usize>, slice: &Slice) -> Result<()> {
        let before = self.starts.len();
        let each = match self.lag {
            Some(lag) => {
                self.push_window(rows.len(), slice.from - lag, slice.to - lag);
                1
            }
            None => self.push_windows(rows.len(), slice)?,
        };
        if each != 1 || rows.start != before || !self.rows.is_empty() {
            self.rows.extend(self.rows.len() as u32..before as u32);
            if each == 1 {
                self.rows.extend(rows.start as u32..rows.end as u32);
            } else {
                rows.for_each(|row| self.rows.extend(std::iter::repeat_n(row as u32, each)));
            }
        }
        Ok(())
    }

    #[inline]
    fn push_window(&mut self, rows: usize, start: i64, end: i64) {
        if rows == 1 {
            self.starts.push(start);
            self.ends.push(end);
        } else {
            self.starts.extend(std::iter::repeat_n(start, rows));
            self.ends.extend(std::iter::repeat_n(end, rows));
        }
    }

    /// Adds every window of `slice` for each of `rows` rows, and returns how many that is for one.
    fn push_windows(&mut self, mut rows: usize, slice: &Slice) -> Result<usize> {
        let first = match self.known.get(&slice.from) {
            Some(first) => first.clone(),
            None => {
                let before = self.starts.len();
                let mut next = self.grid.window_after(slice.from);
                while let Some(window) = next.filter(|window| window.from <= slice.from) {
                    self.push_window(1, window.start, window.end);
                    next = if self.grid.overlaps() { self.grid.next_window(&window) } else { None };
                }
                rows -= 1;
                self.known.insert(slice.from, before..self.starts.len());
                before..self.starts.len()
            }
        };
        check_size(self.starts.len().saturating_add(rows.saturating_mul(first.len())))?;
        if first.len() == 1 {
            self.push_window(rows, self.starts[first.start], self.ends[first.start]);
        } else {
            for bounds in [&mut self.starts, &mut self.ends] {
                bounds.reserve(rows * first.len());
                (0..rows).for_each(|_| bounds.extend_from_within(first.clone()));
            }
        }
        Ok(first.len())
    }

    fn take_rows(&mut self) -> Vec<u32> {
        self.rows.extend(self.rows.len() as u32..self.starts.len() as u32);
        std::mem::take(&mut self.rows)
    }
}

fn check_size(entries: usize) -> Result<()> {
    if entries > limits::ASSIGNED_ROWS {
        return Err(Error::Limit(format!(
            "one batch would give over {} rows with their windows: assign fewer rows at a time, \
             or aggregate with metrics, which copies no row",
            limits::ASSIGNED_ROWS
        )));
    }
    Ok(())
}
