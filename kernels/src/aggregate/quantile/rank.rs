//! Which of a window's sorted values a call asks for.

use crate::aggregate::Wanted;
use crate::error::invalid;
use crate::{Literal, Result};

/// What to take when a quantile's position falls between two values.
#[derive(Clone, Copy)]
pub(super) enum Between {
    Linear,
    Lower,
    Higher,
    Midpoint,
    Nearest,
}

const BETWEEN: [(&str, Between); 5] = [
    ("linear", Between::Linear),
    ("lower", Between::Lower),
    ("higher", Between::Higher),
    ("midpoint", Between::Midpoint),
    ("nearest", Between::Nearest),
];

#[derive(Clone, Copy)]
pub(super) enum Rank {
    /// At position `(n - 1) q`.
    Continuous(f64, Between),
    /// The first value with this share of them at or before it. A negative share counts from the top.
    Discrete(f64),
    /// The value with this many before it.
    Fixed(usize),
}

impl Rank {
    pub(super) fn of(call: &Wanted) -> Result<Self> {
        let name = call.name;
        let number = |param: &Literal, least: f64, most: f64| {
            let number = match *param {
                Literal::Integer(number) => Some(number as f64),
                Literal::Float(number) => Some(number),
                _ => None,
            };
            let number = number.filter(|number| (least..=most).contains(number));
            number.ok_or_else(|| {
                invalid!("{name} takes a number from {least} to {most}, not {param}")
            })
        };
        Ok(match (name, &call.params[..]) {
            (_, []) => Self::Continuous(0.5, Between::Linear),
            ("searchk", &[Literal::Integer(k @ 1..)]) => {
                Self::Fixed(usize::try_from(k - 1).unwrap_or(usize::MAX))
            }
            ("searchk", [k, ..]) => {
                return Err(invalid!("searchK takes a whole number k from 1, not {k}"));
            }
            ("quantile_disc", [q, ..]) => Self::Discrete(number(q, -1.0, 1.0)?),
            (_, [share, how @ ..]) => {
                let whole = if name == "percentile" { 100.0 } else { 1.0 };
                let how = how.first().map_or(Ok(Between::Linear), |how| between(name, how))?;
                Self::Continuous(number(share, 0.0, whole)? / whole, how)
            }
        })
    }

    /// How many of the least values it reads, if that does not grow with their number.
    pub(super) fn depth(self) -> Option<usize> {
        if let Self::Fixed(index) = self { index.checked_add(1) } else { None }
    }

    /// Among `count` sorted values: the index of one, and how far to go on towards the next.
    #[inline]
    pub(super) fn among(self, count: usize) -> Option<(usize, f64)> {
        let last = count.checked_sub(1)?;
        match self {
            Self::Fixed(index) => (index <= last).then_some((index, 0.0)),
            Self::Discrete(q) => {
                let (whole, part) = position(count, q.abs());
                let index = (whole + usize::from(part > 0.0)).saturating_sub(1);
                Some((if q < 0.0 { last - index } else { index }, 0.0))
            }
            Self::Continuous(q, how) => {
                let (index, part) = position(last, q);
                Some(match how {
                    Between::Linear => (index, part),
                    Between::Lower => (index, 0.0),
                    Between::Higher => (index + usize::from(part > 0.0), 0.0),
                    Between::Midpoint => (index, if part > 0.0 { 0.5 } else { 0.0 }),
                    Between::Nearest => (index + usize::from(part > 0.5), 0.0),
                })
            }
        }
    }
}

/// The whole and the fractional part of `count * q`, for the `q` that was written: a float makes
/// `100 * 0.07` a little more than 7, which would pick the wrong value.
#[inline]
fn position(count: usize, q: f64) -> (usize, f64) {
    let product = count as f64 * q;
    let nearest_half = (2.0 * product + 0.5) as i64 as f64 / 2.0;
    let is_rounding = (product - nearest_half).abs() <= 2.0 * f64::EPSILON * product;
    let position = if is_rounding { nearest_half } else { product };
    (position as usize, position - position as i64 as f64)
}

fn between(function: &str, how: &Literal) -> Result<Between> {
    let is_named =
        |name: &str| matches!(how, Literal::Text(text) if text.trim().eq_ignore_ascii_case(name));
    BETWEEN.iter().find(|(name, _)| is_named(name)).map(|&(_, between)| between).ok_or_else(|| {
        let names = BETWEEN.map(|(name, _)| format!("'{name}'")).join(", ");
        invalid!("the method of {function} must be one of {names}, not {how}")
    })
}
