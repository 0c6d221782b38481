//! A rank in a sliding window of sorted panes.
//!
//! ```text
//! pane 7   1 3 4 | 8 9      Each pane is split, so that no value on the left is greater than any
//! pane 8       2 | 6 7 9    on the right. The two values beside the split of the whole window are
//! pane 9   2 5 5 |          the greatest on the left (5) and the least on the right (6).
//! ```
//!
//! A pane enters by binary search and leaves at once. Then values cross the split one by one until
//! it is at the rank again: few if the data is steady, and never more than entered and left.

use std::cmp::Reverse;
use std::ops::Range;

use super::rank::Rank;
use crate::aggregate::list::List;
use crate::aggregate::sliding::Tournament;
use crate::value::Value;

pub(super) struct Split<'a, V: Value> {
    panes: &'a [List<V>],
    rank: Rank,
    /// The values on the left in each pane of the window, at its number modulo the length.
    lefts: Vec<usize>,
    /// Each pane's last value on the left, and the pane.
    before: Tournament<(V::Ref<'a>, usize)>,
    /// Each pane's first value on the right, and the pane.
    after: Tournament<Reverse<(V::Ref<'a>, usize)>>,
    left: usize,
    count: usize,
}

impl<'a, V: Value> Split<'a, V> {
    /// An empty window that will hold up to `width` of the sorted `panes`.
    pub(super) fn new(panes: &'a [List<V>], rank: Rank, width: usize) -> Self {
        let slots = width.next_power_of_two();
        let (before, after) = (Tournament::new(slots), Tournament::new(slots));
        Self { panes, rank, lefts: vec![0; slots], before, after, left: 0, count: 0 }
    }

    /// Moves the window. Returns the value at the rank, and the next and how far to go towards it.
    pub(super) fn slide(
        &mut self,
        leaving: Range<usize>,
        entering: Range<usize>,
    ) -> Option<(V, V, f64)> {
        leaving.for_each(|pane| self.remove(pane));
        entering.for_each(|pane| self.insert(pane));
        let (index, part) = self.rank.among(self.count)?;
        while self.left <= index {
            let Reverse((_, pane)) = self.after.greatest()?;
            self.place(pane, self.lefts[self.slot(pane)] + 1);
        }
        while self.left > index + 1 {
            let (_, pane) = self.before.greatest()?;
            self.place(pane, self.lefts[self.slot(pane)] - 1);
        }
        let lower = self.before.greatest()?.0;
        let upper = self.after.greatest().map_or(lower, |Reverse((value, _))| value);
        Some((V::own(lower), V::own(upper), part))
    }

    fn insert(&mut self, pane: usize) {
        let values = &self.panes[pane];
        self.count += values.len();
        let (lower, upper) = (self.before.greatest(), self.after.greatest());
        let least = lower.map_or(0, |(lower, _)| {
            values.partition_point(|value| V::compare(lower, value).is_gt())
        });
        // Values from `lower` to `upper` may go on either side, so put them where they are wanted.
        let wanted = self.rank.among(self.count).map_or(self.count, |(index, _)| index + 1);
        let wanted = wanted.saturating_sub(self.left).clamp(least, values.len());
        let free = upper.map_or(wanted - least, |Reverse((upper, _))| {
            values[least..wanted].partition_point(|value| V::compare(upper, value).is_ge())
        });
        self.place(pane, least + free);
    }

    fn remove(&mut self, pane: usize) {
        let slot = self.slot(pane);
        self.count -= self.panes[pane].len();
        self.left -= std::mem::take(&mut self.lefts[slot]);
        self.before.set(slot, None);
        self.after.set(slot, None);
    }

    /// Puts the first `left` values of `pane` on the left.
    #[inline]
    fn place(&mut self, pane: usize, left: usize) {
        let (slot, (before, after)) = (self.slot(pane), self.panes[pane].split_at(left));
        self.left = self.left + left - std::mem::replace(&mut self.lefts[slot], left);
        self.before.set(slot, before.last().map(|value| (value.borrow(), pane)));
        self.after.set(slot, after.first().map(|value| Reverse((value.borrow(), pane))));
    }

    fn slot(&self, pane: usize) -> usize {
        pane & (self.lefts.len() - 1)
    }
}
