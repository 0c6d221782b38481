//! Ids of fixed-width values.

use std::hash::{BuildHasher, Hash};

use fearless_simd::Level;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::guesses::{self, Guessable, Guesses};
use crate::block::Extent;
use crate::fetch;

/// Marks a value that has no id yet.
pub(crate) const UNKNOWN: u32 = u32::MAX;

/// Integers that span no more than this, or four times their number, are looked up by index.
const DIRECT_SPAN: usize = 1 << 16;

/// Gives each distinct word the next id.
#[derive(Default)]
pub(super) struct WordIds<W> {
    table: HashTable<(W, u32)>,
    values: Vec<W>,
    guesses: Guesses,
    /// How many words were looked up in bulk.
    rows: usize,
    hasher: RandomState,
}

impl<W: Guessable + Hash> WordIds<W> {
    pub(super) fn len(&self) -> usize {
        self.values.len()
    }

    pub(super) fn value(&self, id: u32) -> &W {
        &self.values[id as usize]
    }

    #[inline(always)]
    pub(super) fn id(&mut self, word: W) -> u32 {
        self.guesses.one(&self.values, word).unwrap_or_else(|| self.look_up(word))
    }

    pub(super) fn intern(&mut self, words: &[W], ids: &mut [u32], level: Level) {
        if !self.will_guess(words.len()) {
            return ids.copy_from_slice(&self.ids_without_guesses(words));
        }
        self.guess_all(words.iter().copied(), ids, level)
            .into_iter()
            .for_each(|row| ids[row] = self.id(words[row]));
    }

    /// Counts more `rows`, and returns whether [`guess_all`](Self::guess_all) would pay for them.
    pub(super) fn will_guess(&mut self, rows: usize) -> bool {
        self.rows = self.rows.saturating_add(rows);
        guesses::pay(self.table.len(), self.rows)
    }

    /// Sets the ids that the first look finds, and returns the other rows.
    pub(super) fn guess_all(
        &self,
        words: impl Iterator<Item = W> + Clone,
        ids: &mut [u32],
        level: Level,
    ) -> Vec<usize> {
        self.guesses.all(&self.values, words, ids, level)
    }

    /// Sets each word's id, or [`UNKNOWN`]. The buckets of many words are fetched at once.
    pub(super) fn find_all(&self, words: impl Iterator<Item = W> + Clone, ids: &mut [u32]) {
        let hashes: Vec<u64> = words.clone().map(|word| self.hasher.hash_one(word)).collect();
        let buckets = fetch::Buckets::of(&self.table);
        for (row, (id, word)) in ids.iter_mut().zip(words).enumerate() {
            if row % fetch::ROWS == 0 {
                buckets.fetch(&hashes[row..hashes.len().min(row + fetch::ROWS)]);
            }
            *id = self.probe(hashes[row], word).unwrap_or(UNKNOWN);
        }
    }

    /// As [`find_all`](Self::find_all), for the words that have `ids` in `other`.
    pub(super) fn find_among(&self, other: &Self, ids: &[u32], found: &mut [u32]) {
        self.find_all(ids.iter().map(|&id| *other.value(id)), found);
    }

    #[inline(always)]
    fn probe(&self, hash: u64, word: W) -> Option<u32> {
        self.table.find(hash, |entry| entry.0 == word).map(|entry| entry.1)
    }

    /// Inlined, so that a wide word stays in registers. Reading it back from the stack would wait
    /// for the last insertion to reach the cache.
    #[inline(always)]
    fn look_up(&mut self, word: W) -> u32 {
        let id = self.find_or_add(self.hasher.hash_one(word), word);
        self.guesses.learn(word, id, self.table.len());
        id
    }

    #[inline(always)]
    fn find_or_add(&mut self, hash: u64, word: W) -> u32 {
        if let Some(id) = self.probe(hash, word) {
            return id;
        }
        let id = self.reserve(word);
        self.table.insert_unique(hash, (word, id), |entry| self.hasher.hash_one(entry.0));
        id
    }

    /// The ids of words that guesses have missed, or that are too many for those. A word is added
    /// right after its bucket is fetched, while the processor still knows where that page lies.
    pub(super) fn ids_without_guesses(&mut self, words: &[W]) -> Vec<u32> {
        let hashes: Vec<u64> = words.iter().map(|word| self.hasher.hash_one(word)).collect();
        let mut ids = Vec::with_capacity(words.len());
        for (words, hashes) in words.chunks(fetch::ROWS).zip(hashes.chunks(fetch::ROWS)) {
            fetch::Buckets::of(&self.table).fetch(hashes);
            for (&word, &hash) in words.iter().zip(hashes) {
                ids.push(self.find_or_add(hash, word));
            }
        }
        ids
    }

    /// The next id, for a value that is looked up elsewhere.
    pub(super) fn reserve(&mut self, word: W) -> u32 {
        self.values.push(word);
        (self.values.len() - 1) as u32
    }

    pub(super) fn memory_size(&self) -> usize {
        self.table.allocation_size()
            + self.guesses.memory_size()
            + self.values.capacity() * size_of::<W>()
    }
}

/// Remembers the ids of integers in a narrow range by index, in front of the hash table.
#[derive(Default)]
pub(super) struct DirectIds {
    least: i64,
    ids: Vec<u32>,
}

impl DirectIds {
    /// Sets `ids` to those of `words`.
    pub(super) fn intern(
        &mut self,
        table: &mut WordIds<i64>,
        words: &[i64],
        ids: &mut [u32],
        level: Level,
    ) {
        if !self.cover(Extent::of(words, level), DIRECT_SPAN.max(4 * table.len())) {
            return table.intern(words, ids, level);
        }
        for (id, &word) in ids.iter_mut().zip(words) {
            let known = &mut self.ids[word.wrapping_sub(self.least) as usize];
            if *known == UNKNOWN {
                *known = table.id(word);
            }
            *id = *known;
        }
    }

    /// Widens the range to hold `extent`, unless it would then span more than `most`.
    fn cover(&mut self, extent: Extent, most: usize) -> bool {
        let (mut from, mut to) = (i128::from(extent.least), i128::from(extent.greatest) + 1);
        let (old_from, old_to) =
            (i128::from(self.least), i128::from(self.least) + self.ids.len() as i128);
        if old_from <= from && to <= old_to {
            return true;
        }
        if !self.ids.is_empty() {
            (from, to) = (from.min(old_from), to.max(old_to));
        }
        if to - from > most as i128 {
            return false;
        }
        // Slack on both sides keeps a drifting range from being copied for every batch.
        let slack = (to - from) / 4;
        (from, to) = ((from - slack).max(i64::MIN.into()), to + slack);
        let mut ids = vec![UNKNOWN; (to - from) as usize];
        if !self.ids.is_empty() {
            ids[(old_from - from) as usize..][..self.ids.len()].copy_from_slice(&self.ids);
        }
        *self = Self { least: from as i64, ids };
        true
    }

    pub(super) fn memory_size(&self) -> usize {
        self.ids.capacity() * size_of::<u32>()
    }
}
