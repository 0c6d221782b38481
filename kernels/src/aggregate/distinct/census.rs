//! How often each value occurs in a window that slides over a stretch of panes.

use std::cmp::Reverse;
use std::num::NonZeroU128;
use std::ops::Range;

use super::bag::{Bag, Index};
use crate::aggregate::sliding::{self, Tournament};
use crate::value::Value;

/// What one window holds.
pub(super) struct Summary<'a, V> {
    /// Distinct values other than NULL.
    pub(super) distinct: usize,
    pub(super) has_null: bool,
    /// The least of the most frequent values, if it was asked for.
    pub(super) mode: Option<&'a V>,
}

/// Each value is hashed once and numbered. After that, panes enter and leave by number.
#[derive(Default)]
pub(super) struct Census<'a, V> {
    index: Index,
    /// By number.
    values: Vec<&'a V>,
    /// By number.
    counts: Vec<u64>,
    /// The number and count of each entry of each pane.
    entries: Vec<(usize, u64)>,
    /// Where each pane starts in `entries`, and where the last ends.
    offsets: Vec<usize>,
}

impl<'a, V: Value> Census<'a, V> {
    /// Summarises a window that overlaps no other.
    pub(super) fn single(&mut self, panes: &'a [Bag<V>], with_mode: bool) -> Summary<'a, V> {
        self.reset(panes);
        for (value, count) in panes.iter().flat_map(Bag::entries) {
            let number = self.number(value);
            self.counts[number] = self.counts[number].saturating_add(count);
        }
        let standings =
            self.counts.iter().zip(&self.values).map(|(count, &value)| (Reverse(count), value));
        Summary {
            distinct: self.values.len(),
            has_null: panes.iter().any(|pane| pane.has_null),
            mode: with_mode.then(|| standings.min()).flatten().map(|(_, value)| value),
        }
    }

    /// Summarises each window of a stretch. `panes` are the stretch's own.
    pub(super) fn slide(
        &mut self,
        panes: &'a [Bag<V>],
        stretch: &[Range<usize>],
        with_mode: bool,
        summaries: &mut Vec<Summary<'a, V>>,
    ) {
        self.number_entries(panes);
        let Self { values, counts, entries, offsets, .. } = self;
        let mut standings = with_mode.then(|| Standings::new(values));
        let (first, mut distinct, mut null_panes) = (stretch[0].start, 0, 0);
        for (leaving, entering) in sliding::changes(stretch) {
            for (changed, enters) in [(entering, true), (leaving, false)] {
                let changed = changed.start - first..changed.end - first;
                let nulls = panes[changed.clone()].iter().filter(|pane| pane.has_null).count();
                null_panes = if enters { null_panes + nulls } else { null_panes - nulls };
                for &(number, count) in &entries[offsets[changed.start]..offsets[changed.end]] {
                    let old = counts[number];
                    let new =
                        if enters { old.wrapping_add(count) } else { old.wrapping_sub(count) };
                    counts[number] = new;
                    distinct = distinct + usize::from(old == 0) - usize::from(new == 0);
                    if let Some(standings) = &mut standings {
                        standings.set(number, new);
                    }
                }
            }
            let mode = standings.as_ref().and_then(Standings::leader).map(|number| values[number]);
            summaries.push(Summary { distinct, has_null: null_panes > 0, mode });
        }
    }

    fn number_entries(&mut self, panes: &'a [Bag<V>]) {
        self.reset(panes);
        self.entries.clear();
        self.offsets.clear();
        self.offsets.push(0);
        for pane in panes {
            for (value, count) in pane.entries() {
                let number = self.number(value);
                self.entries.push((number, count));
            }
            self.offsets.push(self.entries.len());
        }
    }

    fn reset(&mut self, panes: &[Bag<V>]) {
        self.index.reset(panes.iter().map(Bag::len).sum());
        self.values.clear();
        self.counts.clear();
    }

    #[inline(always)]
    fn number(&mut self, value: &'a V) -> usize {
        let number = self.index.number(value, |number| self.values[number]);
        if number == self.values.len() {
            self.values.push(value);
            self.counts.push(0);
        }
        number
    }
}

/// Numbered values by count. Ties go by rank, so that a comparison is one of integers.
struct Standings {
    /// The numbers, greatest value first.
    by_rank: Vec<usize>,
    /// By number.
    ranks: Vec<usize>,
    /// A count above a rank.
    scores: Tournament<NonZeroU128>,
}

impl Standings {
    fn new<V: Ord>(values: &[&V]) -> Self {
        let mut by_rank: Vec<usize> = (0..values.len()).collect();
        by_rank.sort_unstable_by_key(|&number| Reverse(values[number]));
        let mut ranks = vec![0; values.len()];
        by_rank.iter().enumerate().for_each(|(rank, &number)| ranks[number] = rank);
        Self { by_rank, ranks, scores: Tournament::new(values.len()) }
    }

    #[inline]
    fn set(&mut self, number: usize, count: u64) {
        let rank = if count > 0 { self.ranks[number] } else { 0 };
        self.scores.set(number, NonZeroU128::new(u128::from(count) << 64 | rank as u128));
    }

    /// The number of the least of the most frequent values.
    fn leader(&self) -> Option<usize> {
        self.scores.greatest().map(|score| self.by_rank[score.get() as u64 as usize])
    }
}
