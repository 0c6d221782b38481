//! Rows' places in input order.

use std::ops::Range;
use std::sync::OnceLock;

use arrow_buffer::ScalarBuffer;
use fearless_simd::Level;

use crate::Result;
use crate::block::Extent;
use crate::error::invalid;
use crate::tuning::vectorised;

/// Where a batch's rows stand in input order, which breaks ties in time.
///
/// Positions are unique and not negative. They may have gaps.
#[derive(Clone, Copy, Debug)]
pub enum Position<'a> {
    /// The first row's; the others follow.
    From(i64),
    /// Each row's.
    Each(&'a [i64]),
}

impl<'a> Position<'a> {
    /// That of rows at `positions`: [`From`](Self::From) if they are consecutive, which costs less.
    pub fn of(positions: &'a [i64]) -> Self {
        #[inline(always)]
        fn strays(positions: &[i64], first: i64) -> i64 {
            // Without an early exit the loop is vectorised.
            let mut strays = 0;
            for (row, position) in positions.iter().enumerate() {
                strays |= position ^ first.wrapping_add(row as i64);
            }
            strays
        }
        match positions.first() {
            Some(&first) if vectorised!(Level::new(), strays(positions, first)) == 0 => {
                Self::From(first)
            }
            _ => Self::Each(positions),
        }
    }
}

/// The positions of a block's rows. Consecutive ones are written out only on demand.
#[derive(Clone)]
pub(crate) enum Positions {
    Consecutive(Range<i64>, OnceLock<Vec<i64>>),
    Listed { all: ScalarBuffer<i64>, ascend: bool },
}

impl Positions {
    /// Those of `rows` in a batch of `total`.
    pub(crate) fn new(
        position: Position<'_>,
        total: usize,
        rows: Range<usize>,
        level: Level,
    ) -> Result<Self> {
        match position {
            Position::From(first) if first >= 0 && first.checked_add(total as i64).is_some() => {
                return Ok(Self::consecutive(first, rows));
            }
            Position::Each(all) if all.len() == total => {
                let extent = Extent::of(&all[rows.clone()], level);
                if extent.least >= 0 {
                    let all = all[rows].to_vec().into();
                    return Ok(Self::Listed { all, ascend: extent.ascending });
                }
            }
            _ => {}
        }
        Err(invalid!(
            "a batch of {total} rows needs as many positions, each from 0 to {}",
            i64::MAX - 1
        ))
    }

    /// Those of `rows`, if row 0 has `first`.
    pub(crate) fn consecutive(first: i64, rows: Range<usize>) -> Self {
        Self::Consecutive(first + rows.start as i64..first + rows.end as i64, OnceLock::new())
    }

    #[inline(always)]
    pub(crate) fn at(&self, row: usize) -> i64 {
        match self {
            Self::Consecutive(range, _) => range.start.wrapping_add(row as i64),
            Self::Listed { all, .. } => all[row],
        }
    }

    pub(crate) fn all(&self) -> &[i64] {
        match self {
            Self::Consecutive(range, all) => all.get_or_init(|| range.clone().collect()),
            Self::Listed { all, .. } => all,
        }
    }

    pub(crate) fn append_to(&self, rows: Range<usize>, out: &mut Vec<i64>) {
        match self {
            Self::Consecutive(..) => out.extend(self.at(rows.start)..self.at(rows.end)),
            Self::Listed { all, .. } => out.extend_from_slice(&all[rows]),
        }
    }

    pub(crate) fn ascend(&self) -> bool {
        !matches!(self, Self::Listed { ascend: false, .. })
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Self {
        match self {
            Self::Consecutive(range, _) => Self::consecutive(range.start, rows),
            &Self::Listed { ref all, ascend } => {
                Self::Listed { all: all.slice(rows.start, rows.len()), ascend }
            }
        }
    }

    pub(crate) fn memory_size(&self) -> usize {
        match self {
            Self::Consecutive(_, all) => all.get().map_or(0, |all| size_of_val(&all[..])),
            Self::Listed { all, .. } => size_of_val(&all[..]),
        }
    }
}
