//! One key's windows in order, from the start times of its panes.

use std::ops::Range;

use crate::grid::{Bounds, Grid};
use crate::plan::{Gaps, Layers};
use crate::{Error, Result, limits};

/// A pane: all of one key's rows in one slice.
pub(crate) trait Starts {
    fn from(&self) -> i64;
}

impl Starts for i64 {
    #[inline(always)]
    fn from(&self) -> i64 {
        *self
    }
}

/// How far filled and endless windows go on after a key's last row.
#[derive(Clone, Copy)]
pub(crate) struct Horizon {
    /// Those that the clock closes by this time.
    pub(crate) closed_by: i64,
    /// The key will get no row before this time.
    pub(crate) clock: i64,
    /// At the end of input: the latest time of any key. They then also go on to it, or to `fill_to`.
    pub(crate) last_row: Option<i64>,
}

/// What a walk follows.
#[derive(Clone, Copy)]
pub(crate) struct Course<'a> {
    pub(crate) plan: &'a Layers,
    pub(crate) grid: &'a Grid,
    /// `None` skips empty windows.
    pub(crate) gaps: Option<&'a Gaps>,
    pub(crate) horizon: Horizon,
}

/// A window with its panes. A filled one has none, and their range is where they would be.
#[derive(Clone)]
pub(crate) struct Step {
    pub(crate) bounds: Bounds,
    pub(crate) panes: Range<usize>,
}

pub(crate) struct Walk {
    after: i64,
    last: Option<Bounds>,
    /// The last window that had rows.
    previous: Option<Bounds>,
    panes: Range<usize>,
    /// Whether `last` was filled, and so its gap has been judged.
    in_gap: bool,
    /// The start of every endless window.
    first_start: Option<i64>,
}

/// The first pane at or after `index` that starts at `time` or later.
#[inline(always)]
fn skip_to(panes: &[impl Starts], index: usize, time: i64) -> usize {
    let is_before = |index: usize| panes.get(index).is_some_and(|pane| pane.from() < time);
    match (is_before(index), is_before(index + 1)) {
        (false, _) => index,
        (true, false) => index + 1,
        (true, true) => index + panes[index..].partition_point(|pane| pane.from() < time),
    }
}

impl Course<'_> {
    /// The panes in a window of the grid.
    pub(crate) fn step(&self, mut bounds: Bounds, panes: &[impl Starts]) -> Step {
        let end = skip_to(panes, 0, bounds.to);
        if !self.plan.geometry.is_endless() {
            return Step { bounds, panes: skip_to(panes, 0, bounds.from)..end };
        }
        bounds.start = self.first_start(panes).unwrap_or(bounds.start);
        Step { bounds, panes: 0..end }
    }

    fn first_start(&self, panes: &[impl Starts]) -> Option<i64> {
        self.grid.window_after(panes.first()?.from()).map(|window| window.start)
    }

    /// Whether a window after the key's last row is emitted, if the clock gets to `closed_by`.
    fn goes_on_to(&self, window: &Bounds, closed_by: i64) -> bool {
        let at_the_end = |last_row: i64| {
            self.plan.geometry.is_endless() && window.from <= last_row
                || self
                    .gaps
                    .and_then(|gaps| gaps.before)
                    .is_some_and(|before| window.start < before)
        };
        window.to <= closed_by || self.horizon.last_row.is_some_and(at_the_end)
    }

    /// The time that windows after the key's last row are known to go on to.
    fn known_end(&self) -> i64 {
        let before = self.gaps.and_then(|gaps| gaps.before);
        let last_row = self.horizon.last_row.filter(|_| self.plan.geometry.is_endless());
        let at_the_end = self.horizon.last_row.and(before).max(last_row);
        self.horizon.clock.min(self.horizon.closed_by).max(at_the_end.unwrap_or(i64::MIN))
    }
}

impl Walk {
    /// Over the windows that close later than `after`. `previous` is the last before them with rows.
    pub(crate) fn new(after: i64, previous: Option<Bounds>) -> Self {
        Self { after, last: None, previous, panes: 0..0, in_gap: false, first_start: None }
    }

    /// The next window to emit. `panes` are in time order, and the same in every call.
    #[inline]
    pub(crate) fn next(
        &mut self,
        course: &Course<'_>,
        panes: &[impl Starts],
    ) -> Result<Option<Step>> {
        let endless = course.plan.geometry.is_endless();
        let mut next = match &self.last {
            Some(_)
                if self.panes.end == panes.len()
                    && !(course.grid.overlaps() || endless || course.gaps.is_some()) =>
            {
                None
            }
            Some(last) => course.grid.next_window(last),
            None => self.first(course, panes),
        };
        while let Some(mut bounds) = next {
            self.last = Some(bounds);
            let own = skip_to(panes, self.panes.start, bounds.from);
            self.panes = own..skip_to(panes, self.panes.end.max(own), bounds.to);
            let upcoming = panes.get(self.panes.end).map(Starts::from);
            if !self.panes.is_empty() {
                (self.previous, self.in_gap) = (Some(bounds), false);
            } else if endless && own > 0 {
                if upcoming.is_none() && !course.goes_on_to(&bounds, course.horizon.closed_by) {
                    return Ok(None);
                }
                self.enter_gap(course, &bounds, upcoming)?;
            } else if self.fills(course, &bounds, upcoming) {
                self.enter_gap(course, &bounds, upcoming)?;
                return Ok(Some(Step { bounds, panes: self.panes.clone() }));
            } else {
                next = upcoming.and_then(|from| course.grid.window_after(from));
                continue;
            }
            bounds.start = self.first_start.unwrap_or(bounds.start);
            return Ok(Some(Step { bounds, panes: if endless { 0 } else { own }..self.panes.end }));
        }
        Ok(None)
    }

    fn first(&mut self, course: &Course<'_>, panes: &[impl Starts]) -> Option<Bounds> {
        if course.plan.geometry.is_endless() {
            self.first_start = course.first_start(panes);
        }
        let filled_from =
            course.gaps.and_then(|gaps| self.previous.map(|previous| previous.from).or(gaps.after));
        let earliest = panes.first().map(Starts::from).into_iter().chain(filled_from).min()?;
        course.grid.window_after(earliest.max(self.after))
    }

    /// Whether an empty window is emitted. `upcoming` is the start of the key's next pane.
    fn fills(&self, course: &Course<'_>, window: &Bounds, upcoming: Option<i64>) -> bool {
        let Some(gaps) = course.gaps else { return false };
        let has_begun =
            self.previous.is_some() || gaps.after.is_some_and(|after| window.to > after);
        if !has_begun || upcoming.is_none() && !course.goes_on_to(window, course.horizon.closed_by)
        {
            return false;
        }
        let Some(limit) = gaps.limit else { return true };
        let first_empty = match (&self.previous, gaps.after) {
            (Some(previous), _) => course.grid.next_window(previous),
            (None, after) => course.grid.window_after(after.unwrap_or(window.from)),
        };
        let longest = first_empty.unwrap_or(*window).start.checked_add(limit);
        let longest = longest.and_then(|end| end.checked_add(course.plan.rules.right));
        let Some(mut too_far) = longest.and_then(|end| course.grid.window_after(end)) else {
            return true;
        };
        // A closing print makes a window cover one tick more than its length.
        if longest.is_some_and(|longest| too_far.end <= longest - course.plan.rules.right) {
            let Some(next) = course.grid.next_window(&too_far) else { return true };
            too_far = next;
        }
        match upcoming {
            Some(from) => too_far.to > from,
            None => too_far.to > window.to && !course.goes_on_to(&too_far, course.horizon.clock),
        }
    }

    /// Refuses, at its first window, a gap that only a stray time can explain.
    fn enter_gap(
        &mut self,
        course: &Course<'_>,
        window: &Bounds,
        upcoming: Option<i64>,
    ) -> Result<()> {
        if std::mem::replace(&mut self.in_gap, true) {
            return Ok(());
        }
        let end = upcoming.unwrap_or_else(|| course.known_end());
        refuse_gap(course.plan, course.grid, window.start..end, 1, limits::EMPTY_WINDOWS_PER_GAP)
    }
}

/// Fails if `keys` keys would together get more than `most` windows without rows over `span`.
pub(crate) fn refuse_gap(
    plan: &Layers,
    grid: &Grid,
    span: Range<i64>,
    keys: usize,
    most: u64,
) -> Result<()> {
    let each =
        (i128::from(span.end) - i128::from(span.start)) / i128::from(grid.typical_step().max(1));
    let windows = each * keys as i128;
    if windows <= i128::from(most) {
        return Ok(());
    }
    Err(Error::Limit(format!(
        "the range from {} to {} would give about {windows} windows without new rows, and the limit is {most}. \
         If a time there is stray, remove it with filter or max_ahead; otherwise use larger windows or fill_limit",
        plan.axis.show(span.start),
        plan.axis.show(span.end)
    )))
}
