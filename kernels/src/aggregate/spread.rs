//! Sums of deviations from a centre, from which variance and covariance follow.
//!
//! The centre starts as a group's first value and moves to the mean now and then. Deviations are
//! then as small as the spread however high the level, and a row costs no division.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Rows;
use super::point::Point;

/// A centre far from the mean costs as many bits as this count of rows has.
const ROWS_PER_CENTRE: u64 = 1024;

/// One column's deviations from `centre`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Spread<P> {
    centre: P,
    pub(super) sum: f64,
    squares: f64,
}

impl<P: Point> Spread<P> {
    /// Adds a value, and returns its deviation.
    #[inline(always)]
    pub(super) fn include(&mut self, value: P) -> f64 {
        let deviation = value.minus(self.centre);
        self.sum += deviation;
        self.squares += deviation * deviation;
        deviation
    }

    /// The sum of squared deviations from the mean: infinite if it overflows, and NaN if a value
    /// was not finite.
    pub(super) fn variation(&self, count: f64) -> f64 {
        match (self.sum.is_finite(), self.squares.is_finite()) {
            (false, _) => f64::NAN,
            (true, false) => f64::INFINITY,
            (true, true) => (self.squares - self.sum * (self.sum / count)).max(0.0),
        }
    }

    /// How much each deviation grows if it is measured from the centre of `other`.
    pub(super) fn distance(&self, other: &Self) -> f64 {
        self.centre.minus(other.centre)
    }
}

/// Sums over rows that are measured from a centre.
pub(super) trait Deviations:
    Copy + Default + Send + Sync + Serialize + DeserializeOwned + 'static
{
    /// The values of one row.
    type Row: Copy;

    /// A point near the mean.
    fn mean(&self, count: f64) -> Self::Row;
    /// The sums of no rows.
    fn around(centre: Self::Row) -> Self;
    fn add(&mut self, row: Self::Row);
    /// Adds `count` rows that were measured from another centre.
    fn absorb(&mut self, other: &Self, count: f64);
}

impl<P: Point> Deviations for Spread<P> {
    type Row = P;

    fn mean(&self, count: f64) -> P {
        if self.squares.is_finite() { self.centre.moved(self.sum / count) } else { self.centre }
    }

    fn around(centre: P) -> Self {
        Self { centre, sum: 0.0, squares: 0.0 }
    }

    #[inline(always)]
    fn add(&mut self, value: P) {
        self.include(value);
    }

    fn absorb(&mut self, other: &Self, count: f64) {
        let distance = other.distance(self);
        self.squares += other.squares + distance * (2.0 * other.sum + count * distance);
        self.sum += other.sum + count * distance;
    }
}

/// [`Deviations`] with their count, kept near their mean.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Centred<D> {
    pub(super) count: u64,
    pub(super) sums: D,
}

impl<D: Deviations> Centred<D> {
    /// Adds rows, whose values `row_at` gives, to their states.
    #[inline(always)]
    pub(super) fn update(
        rows: &Rows<'_>,
        states: &mut [Self],
        row_at: impl Fn(usize) -> D::Row + Copy,
    ) {
        // Where groups are small, a branch on whether a row is the first is often mispredicted.
        if let Some(openers) = rows.all_openers() {
            openers.for_each(|(group, row)| states[group].sums = D::around(row_at(row)));
            return rows.for_each(states, move |state, row| state.add(row_at(row)));
        }
        rows.for_each(states, move |state, row| {
            if state.count == 0 {
                state.sums = D::around(row_at(row));
            }
            state.add(row_at(row));
        });
    }

    /// Adds a row, once there is a centre.
    #[inline(always)]
    fn add(&mut self, row: D::Row) {
        self.count = self.count.wrapping_add(1);
        self.sums.add(row);
        if self.count.is_multiple_of(ROWS_PER_CENTRE) {
            self.recentre();
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        let (larger, smaller) =
            if self.count >= other.count { (*self, *other) } else { (*other, *self) };
        *self = larger;
        if smaller.count > 0 {
            self.sums.absorb(&smaller.sums, smaller.count as f64);
            self.count = larger.count.saturating_add(smaller.count);
            if self.count / ROWS_PER_CENTRE > larger.count / ROWS_PER_CENTRE {
                self.recentre();
            }
        }
    }

    #[cold]
    fn recentre(&mut self) {
        let (old, count) = (self.sums, self.count as f64);
        self.sums = D::around(old.mean(count));
        self.sums.absorb(&old, count);
    }
}
