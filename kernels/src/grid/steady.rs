//! The quick way to find windows and slices, where they are a fixed number of ticks apart.

use super::layout::Layout;
use super::{Bounds, Slice};
use crate::time::FAR;

/// Row times around which no clock changes, no range ends and nothing overflows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch {
    from: i64,
    to: i64,
    /// A row time, within a period of zero, with which a window starts.
    phase: i64,
}

impl Stretch {
    pub const NONE: Self = Self { from: 0, to: 0, phase: 0 };

    #[inline]
    pub fn holds(&self, time: i64) -> bool {
        self.from <= time && time < self.to
    }
}

/// A rhythm without months, in 64-bit arithmetic.
#[derive(Clone, Copy, Debug)]
pub(super) struct Steady {
    /// From one window's end to the next one's.
    step: i64,
    /// From one start to the next.
    period: i64,
    size: i64,
    grows: bool,
    /// Whether every slice is one step.
    pub is_even: bool,
    /// `from - start`
    lag: i64,
}

impl Steady {
    pub fn of(layout: &Layout, lag: i64) -> Option<Self> {
        let rhythm = layout.rhythm.filter(|r| r.starts.is_regular() && r.ends.is_regular())?;
        let (step, size) = (rhythm.ends.step.ticks, rhythm.size().ticks);
        let small = |ticks: i128| i64::try_from(ticks).ok().filter(|&ticks| ticks < i64::MAX / 16);
        Some(Self {
            step: small(step)?,
            period: small(rhythm.starts.step.ticks)?,
            size: small(size)?,
            grows: rhythm.grows,
            is_even: size % step == 0 && layout.tails.iter().all(|tail| tail.ticks % step == 0),
            lag,
        })
    }

    /// The stretch at or near `time`, which may not hold it.
    pub fn stretch(&self, layout: &Layout, time: i64) -> Option<Stretch> {
        let (starts, axis) = (layout.rhythm?.starts, &layout.axis);
        let span = axis.zone().span(time.into());
        let (start, end, origin) = match &layout.ranges {
            Some(ranges) => {
                let (start, end) = ranges.listed_after(i128::from(time) + span.offset)?;
                (start - span.offset, end - span.offset, start)
            }
            None => (-FAR, FAR, starts.origin),
        };
        let (least, most) = if axis.is_time_of_day() {
            (0, axis.day())
        } else {
            (i64::MIN.into(), i64::MAX.into())
        };
        // Room for the windows that hold a time, for the one after them, and for the phase.
        let reach = i128::from(self.size + self.period + 2);
        let phase = origin + starts.offset.ticks - span.offset + i128::from(self.lag);
        let phase = match i64::try_from(phase) {
            Ok(near) if near.unsigned_abs() < self.period as u64 => near,
            Ok(far) => far % self.period,
            Err(_) => (phase % i128::from(self.period)) as i64,
        };
        Some(Stretch {
            from: (start.max(least).max(span.from + span.setback.abs()) + reach).try_into().ok()?,
            to: (end.min(most).min(span.to) - reach).try_into().ok()?,
            phase,
        })
    }

    /// Whether the window after `window` is one step later at both edges, though the clock may
    /// change in between. It is if no change is near either edge.
    #[inline]
    pub fn slides_on(&self, layout: &Layout, window: &Bounds) -> bool {
        let zone = layout.axis.zone();
        let is_calm = |edge: i64| {
            let (span, edge) = (zone.span(edge.into()), i128::from(edge));
            let margin = zone.greatest_change() + i128::from(self.step);
            span.from + margin < edge && edge + margin < span.to.min(i64::MAX.into())
        };
        !self.grows
            && layout.ranges.is_none()
            && !zone.is_fixed()
            && is_calm(window.from)
            && is_calm(window.to)
    }

    /// The slice at `time`, if [`is_even`](Self::is_even).
    #[inline]
    pub fn slice(&self, stretch: &Stretch, time: i64) -> Slice {
        let from = time - (time - stretch.phase).rem_euclid(self.step);
        Slice { from, to: from + self.step, covered: true }
    }

    #[inline(always)]
    pub fn window_after(&self, stretch: &Stretch, time: i64) -> Bounds {
        let into_period = (time - stretch.phase).rem_euclid(self.period);
        let start = time - into_period;
        if self.grows {
            self.bounds(start, time - into_period % self.step + self.step)
        } else if self.size == self.step {
            self.bounds(start, start + self.size)
        } else {
            let from = start - (self.size - into_period - 1).div_euclid(self.step) * self.step;
            self.bounds(from, from + self.size)
        }
    }

    #[inline]
    pub fn next_window(&self, window: &Bounds) -> Bounds {
        let from = match self.grows {
            false => window.from + self.step,
            true if window.to - window.from == self.size => window.to,
            true => window.from,
        };
        self.bounds(from, window.to + self.step)
    }

    #[inline]
    fn bounds(&self, from: i64, to: i64) -> Bounds {
        Bounds { start: from - self.lag, end: to - self.lag, from, to }
    }
}
