//! Strings of up to seven bytes, such as ticker symbols, as one word each. That halves the cost of
//! finding their ids.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_schema::DataType;
use fearless_simd::Level;

use super::UNKNOWN;
use super::bytes::ByteIds;
use super::guesses::Guesses;
use crate::tuning::{map_slice, vectorised};

const MOST_BYTES: usize = 7;
/// No string's word.
const NONE: i64 = -1;

/// Guesses in front of [`ByteIds`]. A word is a string's bytes, with its length in the last.
#[derive(Default)]
pub(super) struct TinyIds {
    guesses: Guesses,
    /// By id.
    words: Vec<i64>,
}

impl TinyIds {
    /// Sets `ids`, unless some row is NULL or no such string. Returns whether it did.
    pub(super) fn intern(
        &mut self,
        table: &mut ByteIds,
        array: &ArrayRef,
        ids: &mut [u32],
        level: Level,
    ) -> bool {
        let words = match array.data_type() {
            _ if array.null_count() > 0 => None,
            DataType::Utf8 => of_strings(array.as_string(), level),
            DataType::Utf8View => of_views(array.as_string_view().views(), level),
            _ => None,
        };
        let Some(words) = words else { return false };
        let mut missed = self.guesses.all(&self.words, words.iter().copied(), ids, level);
        missed.retain(|&row| {
            ids[row] = self.guesses.one(&self.words, words[row]).unwrap_or(UNKNOWN);
            ids[row] == UNKNOWN
        });
        if missed.is_empty() {
            return true;
        }
        let found = table.short_ids(missed.iter().map(|&row| view(words[row])));
        self.words.resize(table.len(), NONE);
        for (row, id) in missed.into_iter().zip(found) {
            (ids[row], self.words[id as usize]) = (id, words[row]);
            self.guesses.learn(words[row], id, table.len());
        }
        true
    }

    pub(super) fn memory_size(&self) -> usize {
        self.guesses.memory_size() + self.words.capacity() * size_of::<i64>()
    }
}

#[inline(always)]
fn mask(length: u32) -> i64 {
    !(-1 << (8 * (length % 8)))
}

/// `bytes` start with the string.
#[inline(always)]
fn word(bytes: i64, length: u32) -> i64 {
    bytes & mask(length) | i64::from(length) << (8 * MOST_BYTES)
}

/// The Arrow view of a word's string.
fn view(word: i64) -> u128 {
    let (text, length) = (word & mask(MOST_BYTES as u32), word >> (8 * MOST_BYTES));
    (text as u128) << 32 | length as u128
}

/// Input with longer strings mostly shows that in its first row, and is then not read to the end.
#[inline(always)]
fn are_tiny(mut lengths: impl Iterator<Item = u32>) -> bool {
    let mut all = lengths.next().unwrap_or(0);
    if all as usize <= MOST_BYTES {
        for length in lengths {
            all |= length;
        }
    }
    all as usize <= MOST_BYTES
}

fn of_views(views: &[u128], level: Level) -> Option<Vec<i64>> {
    if !vectorised!(level, are_tiny(views.iter().map(|&view| view as u32))) {
        return None;
    }
    Some(vectorised!(level, map_slice(views, |view| word((view >> 32) as i64, view as u32))))
}

fn of_strings(strings: &StringArray, level: Level) -> Option<Vec<i64>> {
    let (offsets, data) = (strings.value_offsets(), strings.value_data());
    let lengths = || offsets[1..].iter().zip(offsets).map(|(end, start)| (end - start) as u32);
    if !vectorised!(level, are_tiny(lengths())) {
        return None;
    }
    let mut words = map_slice(&offsets[..strings.len()], |start| {
        let rest = &data[start as usize..];
        rest.first_chunk().map_or_else(|| padded(rest), |&bytes| i64::from_le_bytes(bytes))
    });
    vectorised!(
        level,
        for (bytes, length) in words.iter_mut().zip(lengths()) {
            *bytes = word(*bytes, length);
        }
    );
    Some(words)
}

#[cold]
fn padded(bytes: &[u8]) -> i64 {
    bytes.iter().rev().fold(0, |word, &byte| word << 8 | i64::from(byte))
}
