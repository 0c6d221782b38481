//! A first look for the ids of words. It is right for nearly every row, at a third of the cost of
//! probing a hash table.

use fearless_simd::Level;

use super::UNKNOWN;
use crate::tuning::vectorised;

/// With this many slots per word, about one row in twenty is guessed wrong.
const SLOTS_PER_WORD: usize = 8;
/// Few words get four times as many, for as long as the slots stay in a near cache.
const CHEAP_SLOTS: usize = 1 << 15;
/// Guesses of more words than this would miss the cache as the table does.
const MOST_WORDS: usize = 1 << 18;

/// A value whose id can be guessed.
pub(super) trait Guessable: Copy + Eq {
    /// Its bits in one word. This need only spread well: a bad guess costs one probe of the table.
    fn digest(self) -> u64;
}

impl Guessable for i64 {
    #[inline(always)]
    fn digest(self) -> u64 {
        self as u64 ^ (self as u64 >> 32)
    }
}

impl Guessable for i128 {
    #[inline(always)]
    fn digest(self) -> u64 {
        self as u64 ^ ((self >> 64) as u64).wrapping_mul(0xD6E8_FEB8_6659_FD93)
    }
}

/// By digest, the id of the first word that had it. A second word takes the slot beside it, if that
/// is free. `values` are the words by id.
#[derive(Default)]
pub(super) struct Guesses(Vec<u32>);

impl Guesses {
    #[inline(always)]
    fn shift(&self) -> u32 {
        self.0.len().leading_zeros() + 1
    }

    #[inline(always)]
    pub(super) fn one<W: Guessable>(&self, values: &[W], word: W) -> Option<u32> {
        let slot = slot(word, self.shift()) as usize;
        let guess =
            |slot: usize| self.0.get(slot).filter(|&&id| values.get(id as usize) == Some(&word));
        guess(slot).or_else(|| guess(slot ^ 1)).copied()
    }

    /// Sets the ids that are in their own slots, and returns the other rows. Each loop is short
    /// and waits for no cache miss, so many look-ups are in flight at once.
    #[inline(never)]
    pub(super) fn all<W: Guessable>(
        &self,
        values: &[W],
        words: impl Iterator<Item = W> + Clone,
        ids: &mut [u32],
        level: Level,
    ) -> Vec<usize> {
        let (guesses, shift) = (&self.0[..], self.shift());
        if guesses.is_empty() {
            return (0..ids.len()).collect();
        }
        vectorised!(level, slots(words.clone(), shift, ids));
        let mut missed = Vec::with_capacity(ids.len() / 8);
        ids.iter_mut().for_each(|id| *id = guesses[*id as usize]);
        for (row, (&id, word)) in ids.iter().zip(words).enumerate() {
            if values.get(id as usize) != Some(&word) {
                missed.push(row);
            }
        }
        missed
    }

    /// Takes note of the id of a word, one of `words`.
    #[inline]
    pub(super) fn learn(&mut self, word: impl Guessable, id: u32, words: usize) {
        let wanted = match words * SLOTS_PER_WORD {
            _ if words >= MOST_WORDS => 0,
            slots => slots.max((4 * slots).min(CHEAP_SLOTS)).next_power_of_two(),
        };
        if self.0.len() != wanted {
            self.0 = vec![UNKNOWN; wanted];
        }
        let slot = slot(word, self.shift()) as usize;
        let is_free =
            |&slot: &usize| self.0.get(slot).is_some_and(|&held| held == UNKNOWN || held == id);
        if let Some(free) = [slot, slot ^ 1].into_iter().find(is_free) {
            self.0[free] = id;
        }
    }

    pub(super) fn memory_size(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

/// Whether so many words have come often enough, in so many rows, to pay for learning them.
pub(super) fn pay(words: usize, rows: usize) -> bool {
    words < MOST_WORDS && (words * SLOTS_PER_WORD <= CHEAP_SLOTS || rows / 4 >= words)
}

#[inline(always)]
fn slot(word: impl Guessable, shift: u32) -> u32 {
    word.digest().wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_shr(shift) as u32
}

#[inline(always)]
fn slots(words: impl Iterator<Item = impl Guessable>, shift: u32, slots: &mut [u32]) {
    for (to, word) in slots.iter_mut().zip(words) {
        *to = slot(word, shift);
    }
}
