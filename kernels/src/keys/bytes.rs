//! Ids of strings. Short ones are compared as the 16-byte word that holds them.

use std::hash::{BuildHasher, Hasher};

use arrow_array::BinaryViewArray;
use arrow_buffer::NullBuffer;
use fearless_simd::Level;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::guesses::Guessable;
use super::words::{UNKNOWN, WordIds};
use crate::value::INLINE_BYTES;

/// An Arrow view. For a long string, bytes 8 to 15 hold its offset in the heap instead.
type View = [u8; 16];

/// Gives each distinct string the next id.
#[derive(Default)]
pub(super) struct ByteIds {
    views: WordIds<Token>,
    long: HashTable<(u32, u32)>,
    heap: Vec<u8>,
    hasher: RandomState,
}

/// A [`View`] that hashes as one number.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Token(View);

impl std::hash::Hash for Token {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128(u128::from_le_bytes(self.0));
    }
}

impl Guessable for Token {
    #[inline(always)]
    fn digest(self) -> u64 {
        i128::from_le_bytes(self.0).digest()
    }
}

impl Token {
    fn bytes<'a>(&'a self, heap: &'a [u8]) -> &'a [u8] {
        let word = u128::from_le_bytes(self.0);
        match word as u32 as usize {
            length @ ..=INLINE_BYTES => &self.0[4..4 + length],
            length => &heap[(word >> 64) as usize..][..length],
        }
    }
}

/// Entries keep 32 bits of the hash, so that growing the table reads no string.
#[inline(always)]
fn spread(short: u32) -> u64 {
    u64::from(short).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl ByteIds {
    pub(super) fn len(&self) -> usize {
        self.views.len()
    }

    pub(super) fn value(&self, id: u32) -> &[u8] {
        self.views.value(id).bytes(&self.heap)
    }

    /// As [`WordIds::will_guess`].
    pub(super) fn will_guess(&mut self, rows: usize) -> bool {
        self.views.will_guess(rows)
    }

    /// Sets the ids of the rows that are not NULL. Those of the others become arbitrary.
    pub(super) fn intern(
        &mut self,
        array: &BinaryViewArray,
        nulls: Option<&NullBuffer>,
        are_guessed: bool,
        ids: &mut [u32],
        level: Level,
    ) {
        let views = array.views();
        let is_long = |view: u128| view as u32 as usize > INLINE_BYTES;
        // A long string's view never matches, so where those are the rule the guess is wasted.
        let missed = match are_guessed && !views.iter().take(8).all(|&view| is_long(view)) {
            true => {
                self.views.guess_all(views.iter().map(|view| Token(view.to_le_bytes())), ids, level)
            }
            false => (0..views.len()).collect(),
        };
        let (mut long, mut short) = (Vec::with_capacity(missed.len()), Vec::new());
        for row in missed.into_iter().filter(|&row| nulls.is_none_or(|nulls| nulls.is_valid(row))) {
            match is_long(views[row]) {
                true => long.push((row, array.value(row))),
                false if are_guessed => ids[row] = self.short_id(views[row]),
                false => short.push(row),
            }
        }
        let found = self.short_ids(short.iter().map(|&row| views[row]));
        short.into_iter().zip(found).for_each(|(row, id)| ids[row] = id);
        // In passes of their own, the steps of many rows overlap.
        let hashes: Vec<u32> = long.iter().map(|(_, bytes)| self.hash(bytes)).collect();
        for (&(row, _), &short) in long.iter().zip(&hashes) {
            let alike = self.long.find(spread(short), |entry| entry.0 == short);
            ids[row] = alike.map_or(UNKNOWN, |entry| entry.1);
        }
        for (&(row, bytes), &short) in long.iter().zip(&hashes) {
            if ids[row] == UNKNOWN || self.value(ids[row]) != bytes {
                ids[row] = self.long_id(short, bytes);
            }
        }
    }

    #[inline(always)]
    fn hash(&self, bytes: &[u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(bytes);
        hasher.finish() as u32
    }

    pub(super) fn id(&mut self, bytes: &[u8]) -> u32 {
        match bytes.len() <= INLINE_BYTES {
            true => self.short_id(arrow_array::builder::make_view(bytes, 0, 0)),
            false => self.long_id(self.hash(bytes), bytes),
        }
    }

    /// The id of the string that a view holds in itself.
    #[inline(never)]
    fn short_id(&mut self, view: u128) -> u32 {
        self.views.id(Token(view.to_le_bytes()))
    }

    /// As [`short_id`](Self::short_id) for each, but neither uses nor teaches the guesses.
    pub(super) fn short_ids(&mut self, views: impl Iterator<Item = u128>) -> Vec<u32> {
        let tokens: Vec<_> = views.map(|view| Token(view.to_le_bytes())).collect();
        self.views.ids_without_guesses(&tokens)
    }

    /// Sets the ids here of the strings that have `ids` in `other`, or [`UNKNOWN`].
    pub(super) fn find_among(&self, other: &Self, ids: &[u32], found: &mut [u32]) {
        self.views.find_among(&other.views, ids, found);
        for (found, bytes) in found.iter_mut().zip(ids.iter().map(|&id| other.value(id))) {
            if bytes.len() > INLINE_BYTES {
                *found = self.find_long(self.hash(bytes), bytes).unwrap_or(UNKNOWN);
            }
        }
    }

    #[inline(always)]
    fn find_long(&self, short: u32, bytes: &[u8]) -> Option<u32> {
        let same = |&(hash, id): &(u32, u32)| hash == short && self.value(id) == bytes;
        self.long.find(spread(short), same).map(|entry| entry.1)
    }

    fn long_id(&mut self, short: u32, bytes: &[u8]) -> u32 {
        if let Some(id) = self.find_long(short, bytes) {
            return id;
        }
        let view = (self.heap.len() as u128) << 64 | bytes.len() as u128;
        let id = self.views.reserve(Token(view.to_le_bytes()));
        self.heap.extend_from_slice(bytes);
        self.long.insert_unique(spread(short), (short, id), |&(hash, _)| spread(hash));
        id
    }

    /// The next id, for NULL.
    pub(super) fn reserve(&mut self) -> u32 {
        self.views.reserve(Token::default())
    }

    pub(super) fn memory_size(&self) -> usize {
        self.views.memory_size() + self.long.allocation_size() + self.heap.capacity()
    }
}
