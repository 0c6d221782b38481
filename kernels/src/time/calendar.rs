//! Month arithmetic on ticks, for any year.

use std::ops::{Add, Mul, Sub};
use std::sync::LazyLock;

/// The Gregorian calendar repeats, weekdays included, every 400 years.
pub(super) const CYCLE_DAYS: i64 = 146_097;
const CYCLE_MONTHS: i64 = 4800;

/// The day on which each month of the cycle from January 1970 starts, and the day after the cycle.
static MONTH_STARTS: LazyLock<Vec<i64>> = LazyLock::new(|| {
    let months = (1970..2370).flat_map(|year| (1..=12).map(move |month| (year, month)));
    let mut starts = vec![0];
    starts.extend(months.scan(0, |day, (year, month)| {
        *day += i64::from(jiff::civil::date(year, month, 1).days_in_month());
        Some(*day)
    }));
    starts
});

/// A [`Duration`](crate::Duration) on a time axis: calendar months, then ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Length {
    pub months: i128,
    pub ticks: i128,
}

impl Length {
    pub fn of_ticks(ticks: i128) -> Self {
        Self { months: 0, ticks }
    }

    /// The length in ticks with months of average length, where a day has `day` ticks.
    pub fn average(self, day: i128) -> i128 {
        match self.months {
            0 => self.ticks,
            months => {
                floor_div(months * day * i128::from(CYCLE_DAYS), CYCLE_MONTHS.into()) + self.ticks
            }
        }
    }

    /// How many average lengths fit in `ticks`. A rounded [`average`](Self::average) would be
    /// off by a share of them, and by a large one where a tick is a day.
    pub fn count_in(self, ticks: i128, day: i128) -> i128 {
        let (days, months) = (i128::from(CYCLE_DAYS), i128::from(CYCLE_MONTHS));
        match self.months {
            0 => floor_div(ticks, self.ticks),
            _ => floor_div(ticks * months, self.months * day * days + self.ticks * months),
        }
    }

    /// A lower bound on the ticks that it spans, wherever it starts.
    pub fn shortest(self, day: i128) -> i128 {
        (self.months / 12 * 365 + self.months % 12 * 28) * day + self.ticks
    }

    /// An upper bound on the ticks that it spans, wherever it starts.
    pub fn longest(self, day: i128) -> i128 {
        (self.months / 12 * 366 + self.months % 12 * 31) * day + self.ticks
    }

    /// Whether it is no longer than `other`, wherever they start.
    pub fn fits_in(self, other: Self, day: i128) -> bool {
        (self.months <= other.months && (other - self).shortest(day) >= 0)
            || self.longest(day) <= other.shortest(day)
    }
}

impl Add for Length {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { months: self.months + other.months, ticks: self.ticks + other.ticks }
    }
}

impl Sub for Length {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self + other * -1
    }
}

impl Mul<i128> for Length {
    type Output = Self;
    fn mul(self, times: i128) -> Self {
        Self { months: self.months * times, ticks: self.ticks * times }
    }
}

/// Divides by a positive number, rounding down. Most operands fit the far quicker 64-bit division.
#[inline]
pub(crate) fn floor_div(dividend: i128, divisor: i128) -> i128 {
    match (i64::try_from(dividend), i64::try_from(divisor)) {
        (Ok(dividend), Ok(divisor)) => dividend.div_euclid(divisor).into(),
        _ => dividend.div_euclid(divisor),
    }
}

/// The same time and day of the month `months` later, clamped to the end of a short month.
pub(crate) fn add_months(time: i128, months: i128, day: i128) -> i128 {
    if months == 0 {
        return time;
    }
    let starts = &**MONTH_STARTS;
    let date = floor_div(time, day);
    let in_cycle = (date - floor_div(date, CYCLE_DAYS.into()) * i128::from(CYCLE_DAYS)) as i64;
    // Months stray from their average places by a few days, so the guess is off by one at most.
    let guess = (in_cycle * CYCLE_MONTHS / CYCLE_DAYS) as usize;
    let month =
        guess + usize::from(starts[guess + 1] <= in_cycle) - usize::from(starts[guess] > in_cycle);

    let cycles = floor_div(month as i128 + months, CYCLE_MONTHS.into());
    let target = (month as i128 + months - cycles * i128::from(CYCLE_MONTHS)) as usize;
    let moved = (starts[target] + in_cycle - starts[month]).min(starts[target + 1] - 1);
    time + (cycles * i128::from(CYCLE_DAYS) + i128::from(moved - in_cycle)) * day
}
