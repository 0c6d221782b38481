//! Values with their counts, in memory that follows the number of distinct ones.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use crate::aggregate::list::{self, List};
use crate::value::Value;

/// Most groups stay below this many values, and never pay for removing repeats.
const SLACK: usize = 128;

/// A row is only appended. Repeats are folded together whenever the list has tripled, which is
/// quicker than a hash table for each group.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Bag<V> {
    values: List<V>,
    /// How often each of the first values occurs. The rest occur once.
    counts: Vec<u64>,
    /// How many values were left by the last folding.
    folded: usize,
    pub(super) has_null: bool,
}

impl<V: Value> Bag<V> {
    /// Each value and a count. A value may come several times.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&V, u64)> {
        self.values
            .iter()
            .enumerate()
            .map(|(at, value)| (value, self.counts.get(at).copied().unwrap_or(1)))
    }

    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, value: V, folder: &mut Folder) {
        list::push(&mut self.values, value);
        self.fold_if_due(folder);
    }

    pub(super) fn merge(&mut self, other: &Self, folder: &mut Folder) {
        if !other.counts.is_empty() {
            self.counts.resize(self.values.len(), 1);
            self.counts.extend_from_slice(&other.counts);
        }
        self.values.extend(&other.values);
        self.folded = self.folded.max(other.folded);
        self.has_null |= other.has_null;
        self.fold_if_due(folder);
    }

    pub(super) fn heap_size(&self) -> usize {
        list::heap_size(&self.values) + self.counts.capacity() * size_of::<u64>()
    }

    #[inline(always)]
    fn fold_if_due(&mut self, folder: &mut Folder) {
        if self.values.len() >= SLACK && self.values.len() / 3 >= self.folded {
            self.fold(folder);
        }
    }

    #[inline(never)]
    fn fold(&mut self, folder: &mut Folder) {
        let Self { values, counts, .. } = self;
        counts.resize(if folder.keeps_counts { values.len() } else { 0 }, 1);
        folder.index.reset(values.len());
        let mut kept = 0;
        for at in 0..values.len() {
            let first = folder.index.number(&values[at], |first| &values[first]);
            if first == kept {
                values.swap(kept, at);
                kept += 1;
            }
            if folder.keeps_counts {
                let count = std::mem::take(&mut counts[at]);
                counts[first] = counts[first].saturating_add(count);
            }
        }
        values.truncate(kept);
        counts.truncate(kept);
        self.folded = kept;
    }
}

/// What folding needs, shared by many bags.
pub(super) struct Folder {
    /// Only `mode` reads them.
    keeps_counts: bool,
    index: Index,
}

impl Folder {
    pub(super) fn new(keeps_counts: bool) -> Self {
        Self { keeps_counts, index: Index::default() }
    }
}

/// Numbers distinct values from 0. The caller holds the values.
#[derive(Default)]
pub(super) struct Index {
    numbers: HashTable<usize>,
    hasher: RandomState,
}

impl Index {
    /// Forgets all values, and makes room for `values` more.
    pub(super) fn reset(&mut self, values: usize) {
        // Clearing a table costs as much as it is large.
        if (values..8 * values + SLACK).contains(&self.numbers.capacity()) {
            self.numbers.clear();
        } else {
            self.numbers = HashTable::with_capacity(values);
        }
    }

    /// The number of `value`: the next one if it is new. `known` gives the value of each number.
    #[inline(always)]
    pub(super) fn number<'a, V: Value>(
        &mut self,
        value: &V,
        known: impl Fn(usize) -> &'a V,
    ) -> usize {
        let (hash, next) = (|value: &V| self.hasher.hash_one(value), self.numbers.len());
        let entry =
            self.numbers.entry(hash(value), |&at| known(at) == value, |&at| hash(known(at)));
        *entry.or_insert(next).get()
    }
}
