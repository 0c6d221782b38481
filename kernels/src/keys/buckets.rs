//! Deals rows into buckets that share no key.

use std::hash::{BuildHasher, Hash};

use arrow_array::{Array, ArrayRef};
use fearless_simd::Level;
use foldhash::fast::FixedState;

use crate::Result;
use crate::value::{Bytes, Codec, Domain, INLINE_BYTES, Value};

/// For each of `rows` rows a number below `count`, which depends only on its values in the `columns`.
/// None is a dictionary.
pub(crate) fn buckets(
    codecs: &[Codec],
    columns: &[ArrayRef],
    rows: usize,
    count: usize,
    level: Level,
) -> Result<Vec<u32>> {
    let mut hashes = vec![0; rows];
    for (codec, column) in codecs.iter().zip(columns) {
        match codec.domain() {
            Domain::Word => {
                let words = i64::column(codec, column, level)?;
                mix(&mut hashes, column, |row| hash(words[row]));
            }
            Domain::Wide => {
                let words = i128::column(codec, column, level)?;
                mix(&mut hashes, column, |row| hash(words[row]));
            }
            Domain::Bytes => {
                let strings = Bytes::column(codec, column, level)?;
                mix(&mut hashes, column, |row| match strings.views()[row] {
                    view if view as u32 as usize <= INLINE_BYTES => hash(view),
                    _ => hash(strings.value(row)),
                });
            }
        }
    }
    hashes.iter_mut().for_each(|hash| *hash = ((u64::from(*hash) * count as u64) >> 32) as u32);
    Ok(hashes)
}

#[inline(always)]
fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// A NULL leaves its row's hash as it is.
#[inline(always)]
fn mix(hashes: &mut [u32], column: &ArrayRef, hash_of_row: impl Fn(usize) -> u64) {
    let nulls = column.logical_nulls();
    for (row, mixed) in hashes.iter_mut().enumerate() {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            *mixed = hash((hash_of_row(row), *mixed)) as u32;
        }
    }
}
