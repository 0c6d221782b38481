//! Keys become dense `u32` ids.

mod buckets;
mod bytes;
mod column;
mod first_rows;
mod guesses;
mod tiny;
mod words;

use std::hash::BuildHasher;

use arrow_array::ArrayRef;
use fearless_simd::Level;

use crate::value::Codec;
use crate::{Error, Result, limits};
pub(crate) use buckets::buckets;
use column::ColumnIds;
pub(crate) use first_rows::first_rows;
pub(crate) use words::UNKNOWN;
use words::WordIds;

/// The ids of the keys seen so far. With no key columns there is one key, with id 0.
pub(crate) struct Keys {
    columns: Vec<ColumnIds>,
    /// For each column after the first: ids of (id of the columns before it, id in it).
    pairs: Vec<WordIds<i64>>,
    level: Level,
}

fn pair(before: u32, last: u32) -> i64 {
    (u64::from(before) << 32 | u64::from(last)) as i64
}

impl Keys {
    pub(crate) fn new(codecs: &[Codec], level: Level) -> Self {
        let columns = codecs.iter().map(ColumnIds::new).collect();
        Self { columns, pairs: codecs.iter().skip(1).map(|_| WordIds::default()).collect(), level }
    }

    /// One more than the greatest id.
    pub(crate) fn len(&self) -> usize {
        self.pairs
            .last()
            .map(WordIds::len)
            .or(self.columns.first().map(ColumnIds::len))
            .unwrap_or(1)
    }

    /// Sets `ids` to the id of each of `rows` rows.
    pub(crate) fn intern(
        &mut self,
        arrays: &[ArrayRef],
        rows: usize,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        if self.len() + rows > limits::GROUPS {
            return Err(too_many("keys"));
        }
        ids.resize(rows, 0);
        let Some((first, rest)) = self.columns.split_first_mut() else {
            ids.fill(0);
            return Ok(());
        };
        first.intern(&arrays[0], ids, self.level)?;
        for ((column, pairs), array) in rest.iter_mut().zip(&mut self.pairs).zip(&arrays[1..]) {
            let mut last = vec![0; rows];
            column.intern(array, &mut last, self.level)?;
            let words: Vec<i64> =
                ids.iter().zip(last).map(|(&before, last)| pair(before, last)).collect();
            pairs.intern(&words, ids, self.level);
        }
        Ok(())
    }

    /// For each column, the ids in it of these keys.
    fn unpair(&self, mut ids: Vec<u32>) -> Vec<Vec<u32>> {
        let mut columns = Vec::with_capacity(self.columns.len());
        for pairs in self.pairs.iter().rev() {
            columns.push(ids.iter().map(|&id| *pairs.value(id) as u32).collect());
            ids.iter_mut().for_each(|id| *id = (pairs.value(*id) >> 32) as u32);
        }
        columns.push(ids);
        columns.reverse();
        columns
    }

    /// The key columns of these ids.
    pub(crate) fn values(&self, ids: impl IntoIterator<Item = u32>) -> Result<Vec<ArrayRef>> {
        let ids = self.unpair(ids.into_iter().collect());
        self.columns.iter().zip(ids).map(|(column, ids)| column.values(&ids)).collect()
    }

    /// The ids here of the keys that have `ids` in `other`, or [`UNKNOWN`].
    pub(crate) fn find(&self, other: &Self, ids: Vec<u32>) -> Vec<u32> {
        if self.columns.is_empty() {
            return ids;
        }
        let columns = self.columns.iter().zip(&other.columns).zip(other.unpair(ids));
        let mut found = columns.map(|((own, other), ids)| own.find(other, &ids));
        let first = found.next().unwrap_or_default();
        found.zip(&self.pairs).fold(first, |before, (last, pairs)| {
            let mut ids = vec![UNKNOWN; last.len()];
            // No pair has UNKNOWN as a half.
            pairs.find_all(
                before.iter().zip(&last).map(|(&before, &last)| pair(before, last)),
                &mut ids,
            );
            ids
        })
    }

    /// As [`find`](Self::find), but gives new keys an id.
    pub(crate) fn adopt(
        &mut self,
        other: &Self,
        ids: impl Iterator<Item = u32>,
    ) -> Result<Vec<u32>> {
        let (ids, mut adopted, mut block): (Vec<_>, _, _) = (ids.collect(), Vec::new(), Vec::new());
        // What the first look at a block brings into the cache must still be there for the second.
        for ids in ids.chunks(1 << 12) {
            self.intern(&other.values(ids.iter().copied())?, ids.len(), &mut block)?;
            adopted.extend_from_slice(&block);
        }
        Ok(adopted)
    }

    /// Appends the key's value, in a form that depends on neither its id nor the input's layout.
    pub(crate) fn write(&self, id: u32, out: &mut Vec<u8>) -> Result<()> {
        self.write_columns(self.columns.len(), id, out)
    }

    fn write_columns(&self, count: usize, id: u32, out: &mut Vec<u8>) -> Result<()> {
        match count {
            0 => Ok(()),
            1 => self.columns[0].write(id, out),
            _ => {
                let pair = *self.pairs[count - 2].value(id);
                self.write_columns(count - 1, (pair >> 32) as u32, out)?;
                self.columns[count - 1].write(pair as u32, out)
            }
        }
    }

    /// The id of a key that [`write`](Self::write) stored.
    pub(crate) fn read(&mut self, bytes: &mut &[u8]) -> Result<u32> {
        let Some((first, rest)) = self.columns.split_first_mut() else { return Ok(0) };
        let mut id = first.read(bytes)?;
        for (column, pairs) in rest.iter_mut().zip(&mut self.pairs) {
            id = pairs.id(pair(id, column.read(bytes)?));
        }
        Ok(id)
    }

    /// A hash of the key's value that is the same in every instance.
    pub(crate) fn shared_hash(&self, id: u32, scratch: &mut Vec<u8>) -> Result<u64> {
        scratch.clear();
        self.write(id, scratch)?;
        Ok(foldhash::quality::FixedState::default().hash_one(&scratch))
    }

    pub(crate) fn memory_size(&self) -> usize {
        self.columns
            .iter()
            .map(ColumnIds::memory_size)
            .chain(self.pairs.iter().map(WordIds::memory_size))
            .sum()
    }
}

/// The error for more keys or groups than ids can number.
pub(crate) fn too_many(what: &str) -> Error {
    Error::Limit(format!(
        "more than {} {what} in one thread; use larger windows or fewer keys, or query a part of the input",
        limits::GROUPS
    ))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use arrow_array::StringArray;
    use arrow_schema::DataType;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::TestRunner;

    use super::*;
    use crate::Tuning;
    use crate::value::Purpose;

    #[test]
    fn a_string_has_one_id_whatever_the_other_strings_of_its_batch() {
        let batch = select(&[7, 8, 14]).prop_flat_map(|longest| {
            let text = vec(select(&['\0', '\x7f']), 0..=longest).prop_map(String::from_iter);
            vec(text, 1..60)
        });
        let cases = (
            vec(batch, 1..6),
            select(vec![DataType::Utf8, DataType::Utf8View]),
            select(Tuning::all()),
        );
        let outcome = TestRunner::deterministic().run(&cases, |(batches, data_type, tuning)| {
            let mut keys = Keys::new(&[Codec::new(&data_type, Purpose::Equality)?], tuning.level);
            let (mut ids, mut distinct) = (Vec::new(), HashSet::new());
            for texts in batches {
                let whole = arrow_cast::cast(&StringArray::from(texts.clone()), &data_type)?;
                let columns = [whole.slice(1, texts.len() - 1)];
                keys.intern(&columns, texts.len() - 1, &mut ids)?;
                distinct.extend(texts.into_iter().skip(1));
                prop_assert_eq!(keys.values(ids.clone())?, columns);
                prop_assert_eq!(keys.len(), distinct.len());
            }
            Ok(())
        });
        outcome.unwrap();
    }

    #[test]
    fn the_limit_on_keys_refuses_before_it_allocates() {
        let (mut keys, mut ids) = (Keys::new(&[], Level::new()), Vec::new());
        let error = keys.intern(&[], limits::GROUPS, &mut ids).unwrap_err();
        std::assert_matches!(error, Error::Limit(message) if message.contains("4000000000 keys"));
        assert_eq!(ids.capacity(), 0);
    }
}
