//! The rows that one update sees.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::NullBuffer;
use arrow_buffer::bit_iterator::BitIndexIterator;
use fearless_simd::Level;

use crate::fetch::Ahead;
use crate::position::Positions;
use crate::tuning::vectorised;

/// Consecutive rows of one group.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    pub(crate) rows: Range<usize>,
    pub(crate) group: u32,
}

/// The group of each row.
#[derive(Clone, Copy)]
pub(crate) enum Groups<'a> {
    Each(&'a [u32]),
    /// Rows between the runs are left out.
    Runs(&'a [Run]),
}

/// What is known of how rows stand to those before them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Arrival<'a> {
    /// Rows that are the first to reach their groups. If the rows follow, these are all such.
    pub(crate) openers: &'a [u32],
    /// Whether the rows are in order and after all earlier ones, none of which was left out.
    pub(crate) follows: bool,
    /// If they come in no order at all: groups that most of them have, as far as is known.
    pub(crate) shuffled_among: Option<&'a [Range<u32>]>,
}

/// States that are hardly in cache.
#[derive(Clone, Copy)]
pub(crate) enum Cold<'a> {
    None,
    /// Those of these groups.
    Each(&'a [u32]),
    Among(&'a [Range<u32>]),
}

/// A block of rows, each bound for the state of its key and slice.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub(crate) args: &'a [ArrayRef],
    /// The columns of the metric's `ORDER BY`.
    pub(crate) order_by: &'a [ArrayRef],
    pub(crate) times: &'a [i64],
    pub(crate) positions: &'a Positions,
    /// Whether times and positions both ascend.
    pub(crate) sorted: bool,
    pub(crate) arrival: Arrival<'a>,
    pub(crate) groups: Groups<'a>,
    /// Groups whose states should be fetched first, because they are hardly in cache.
    pub(crate) cold: Cold<'a>,
    /// The column that the next aggregate reads.
    pub(crate) ahead: Ahead,
    /// The rows that count, if some do not.
    pub(crate) mask: Option<&'a NullBuffer>,
    pub(crate) level: Level,
}

impl<'a> Rows<'a> {
    /// The metric's arguments. Dictionaries have been replaced by their values.
    pub fn args(&self) -> &'a [ArrayRef] {
        self.args
    }

    /// Numbers that sort as the rows' times do.
    pub fn times(&self) -> &'a [i64] {
        self.times
    }

    /// Each row's place in input order, if the aggregate [asked](super::Custom::ordered) for it.
    pub fn positions(&self) -> &'a [i64] {
        self.positions.all()
    }

    /// Each group that has had no row before, with its first, if all those are known.
    pub(crate) fn all_openers(&self) -> Option<impl Iterator<Item = (usize, usize)>> {
        let (true, Groups::Each(groups), None) = (self.arrival.follows, self.groups, self.mask)
        else {
            return None;
        };
        Some(self.arrival.openers.iter().map(|&row| (groups[row as usize] as usize, row as usize)))
    }

    /// If the rows have few groups, and neighbouring ones: each of them with its last row.
    pub(crate) fn last_rows(&self, groups: &[u32]) -> Option<impl Iterator<Item = (usize, usize)>> {
        #[inline(always)]
        fn span(groups: &[u32]) -> (u32, u32) {
            let (mut least, mut greatest) = (u32::MAX, 0);
            for &group in groups {
                (least, greatest) = (least.min(group), greatest.max(group));
            }
            (least, greatest)
        }
        let (least, greatest) = vectorised!(self.level, span(groups));
        let count =
            greatest.checked_sub(least).filter(|&span| (span as usize) < groups.len() / 4)? + 1;
        let mut ends = vec![0_u32; count as usize];
        for (eight, row) in groups.as_chunks::<8>().0.iter().zip((1..).step_by(8)) {
            for lane in 0..8 {
                ends[(eight[lane] - least) as usize] = row + lane as u32;
            }
        }
        for row in groups.len() / 8 * 8..groups.len() {
            ends[(groups[row] - least) as usize] = row as u32 + 1;
        }
        let groups = (least as usize..).zip(ends);
        Some(groups.filter_map(|(group, end)| Some((group, (end as usize).checked_sub(1)?))))
    }

    /// Calls `add` with the state and the index of each row that counts.
    #[inline(always)]
    pub fn for_each<S>(&self, states: &mut [S], mut add: impl FnMut(&mut S, usize)) {
        self.visit(
            states,
            (NO_COLUMN, NO_COLUMN),
            #[inline(always)]
            move |state, row, (), ()| add(state, row),
        );
    }

    /// As [`for_each`](Self::for_each), and `add` also gets the row's values of two columns.
    #[inline(always)]
    fn visit<S, A: Copy, B: Clone>(
        &self,
        states: &mut [S],
        (a, b): (&[A], &[B]),
        mut add: impl FnMut(&mut S, usize, A, B),
    ) {
        match (self.groups, self.mask) {
            (Groups::Each(groups), None) => scatter_apart(states, groups, a, b, self.ahead, add),
            (Groups::Each(groups), Some(mask)) => {
                for row in mask.valid_indices() {
                    add(&mut states[groups[row] as usize], row, a[row], b[row].clone());
                }
            }
            (Groups::Runs(runs), mask) => {
                for Run { rows, group } in runs {
                    let state = &mut states[*group as usize];
                    let Some(mask) = mask else {
                        rows.clone().for_each(|row| add(state, row, a[row], b[row].clone()));
                        continue;
                    };
                    let start = mask.offset() + rows.start;
                    for offset in BitIndexIterator::new(mask.validity(), start, rows.len()) {
                        let row = rows.start + offset;
                        add(state, row, a[row], b[row].clone());
                    }
                }
            }
        }
    }

    /// As [`for_each`](Self::for_each), but whole runs of one group go to `add_run`, which can
    /// reduce them in vector lanes.
    #[inline(always)]
    pub(crate) fn reduce<S>(
        &self,
        states: &mut [S],
        mut add: impl FnMut(&mut S, usize),
        add_run: impl FnMut(&mut S, Range<usize>),
    ) {
        self.reduce_columns(
            states,
            (NO_COLUMN, NO_COLUMN),
            #[inline(always)]
            move |state, row, (), ()| add(state, row),
            add_run,
        );
    }

    /// As [`reduce`](Self::reduce), and `add` also gets the row's values of two columns.
    #[inline(always)]
    pub(crate) fn reduce_columns<S, A: Copy, B: Clone>(
        &self,
        states: &mut [S],
        columns: (&[A], &[B]),
        add: impl FnMut(&mut S, usize, A, B),
        mut add_run: impl FnMut(&mut S, Range<usize>),
    ) {
        match (self.groups, self.mask) {
            (Groups::Runs(runs), None) => {
                runs.iter()
                    .for_each(|run| add_run(&mut states[run.group as usize], run.rows.clone()));
            }
            _ => self.visit(states, columns, add),
        }
    }
}

/// Stands for a column that is not needed.
pub(super) const NO_COLUMN: &[()] = &[(); usize::MAX];

/// In a function of its own, the loop stays in registers.
#[inline(never)]
fn scatter_apart<S, A: Copy, B: Clone>(
    states: &mut [S],
    groups: &[u32],
    a: &[A],
    b: &[B],
    ahead: Ahead,
    add: impl FnMut(&mut S, usize, A, B),
) {
    scatter(states, groups, (a, b), ahead, add);
}

/// The loop of interleaved keys. Four rows a round and no bounds checks on the columns make bars a
/// sixth faster.
#[inline(always)]
pub(super) fn scatter<S, A: Copy, B: Clone>(
    states: &mut [S],
    groups: &[u32],
    (a, b): (&[A], &[B]),
    ahead: Ahead,
    mut add: impl FnMut(&mut S, usize, A, B),
) {
    let (chunks, rest) = groups.as_chunks::<4>();
    let columns =
        a.as_chunks::<4>().0[..chunks.len()].iter().zip(&b.as_chunks::<4>().0[..chunks.len()]);
    for (chunk, (&groups, (a, b))) in chunks.iter().zip(columns).enumerate() {
        ahead.fetch(4 * chunk);
        for lane in 0..4 {
            add(&mut states[groups[lane] as usize], 4 * chunk + lane, a[lane], b[lane].clone());
        }
    }
    for (row, &group) in (4 * chunks.len()..).zip(rest) {
        add(&mut states[group as usize], row, a[row], b[row].clone());
    }
}
