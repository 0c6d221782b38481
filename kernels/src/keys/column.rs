//! Ids of one key column's values, NULL among them.

use std::sync::Arc;

use arrow_array::types::ArrowDictionaryKeyType;
use arrow_array::{Array, ArrayRef, DictionaryArray, downcast_dictionary_array};
use arrow_buffer::{ArrowNativeType, NullBuffer};
use fearless_simd::Level;

use super::bytes::ByteIds;
use super::tiny::TinyIds;
use super::words::{DirectIds, UNKNOWN, WordIds};
use crate::value::{Bytes, Codec, Domain, Value, plain, validity};
use crate::{Result, stored};

enum Table {
    Words(WordIds<i64>, DirectIds),
    Wides(WordIds<i128>),
    Bytes(ByteIds, TinyIds),
}

/// The dictionary of the last batch. Holding it keeps its address from being reused.
struct Dictionary {
    values: ArrayRef,
    /// The id of each of its values, once enough rows have used it to pay for them.
    ids: Vec<u32>,
    /// Whether each id is its code, as in a first dictionary of distinct values.
    is_identity: bool,
    rows: usize,
}

pub(super) struct ColumnIds {
    codec: Codec,
    table: Table,
    null: Option<u32>,
    dictionary: Option<Dictionary>,
}

/// Sets the id of each row that is not NULL.
#[inline(always)]
fn each_valid<T: Copy>(
    values: &[T],
    nulls: Option<&NullBuffer>,
    ids: &mut [u32],
    mut id: impl FnMut(T) -> u32,
) {
    match nulls {
        None => ids.iter_mut().zip(values).for_each(|(to, &value)| *to = id(value)),
        Some(nulls) => nulls.valid_indices().for_each(|row| ids[row] = id(values[row])),
    }
}

/// Eight rows a round take half the time of one.
#[inline(never)]
fn look_up<K: ArrowNativeType>(by_code: &[u32], codes: &[K], ids: &mut [u32]) {
    let ((codes, last_codes), (ids, last_ids)) = (codes.as_chunks::<8>(), ids.as_chunks_mut::<8>());
    for (ids, codes) in ids.iter_mut().zip(codes) {
        for lane in 0..8 {
            ids[lane] = by_code[codes[lane].as_usize()];
        }
    }
    each_valid(last_codes, None, last_ids, |code| by_code[code.as_usize()]);
}

impl ColumnIds {
    pub(super) fn new(codec: &Codec) -> Self {
        let table = match codec.domain() {
            Domain::Word => Table::Words(WordIds::default(), DirectIds::default()),
            Domain::Wide => Table::Wides(WordIds::default()),
            Domain::Bytes => Table::Bytes(ByteIds::default(), TinyIds::default()),
        };
        Self { codec: codec.clone(), table, null: None, dictionary: None }
    }

    pub(super) fn len(&self) -> usize {
        match &self.table {
            Table::Words(table, _) => table.len(),
            Table::Wides(table) => table.len(),
            Table::Bytes(table, _) => table.len(),
        }
    }

    fn null_id(&mut self) -> u32 {
        *self.null.get_or_insert_with(|| match &mut self.table {
            Table::Words(table, _) => table.reserve(0),
            Table::Wides(table) => table.reserve(0),
            Table::Bytes(table, _) => table.reserve(),
        })
    }

    /// Gives every row NULL's id if some rows are NULL, and returns which are not.
    fn mark_nulls(&mut self, nulls: Option<NullBuffer>, ids: &mut [u32]) -> Option<NullBuffer> {
        nulls.filter(|nulls| nulls.null_count() > 0).inspect(|_| ids.fill(self.null_id()))
    }

    pub(super) fn intern(&mut self, array: &ArrayRef, ids: &mut [u32], level: Level) -> Result<()> {
        let encoded = array.as_ref();
        let remapped = downcast_dictionary_array! {
            encoded => self.remap(encoded, ids, level)?,
            _ => false,
        };
        if remapped || ids.is_empty() {
            return Ok(());
        }
        let array = plain(array)?;
        let nulls = self.mark_nulls(array.logical_nulls(), ids);
        match &mut self.table {
            Table::Words(table, direct) => {
                let words = i64::column(&self.codec, &array, level)?;
                match nulls {
                    None => direct.intern(table, &words, ids, level),
                    Some(nulls) => each_valid(&words, Some(&nulls), ids, |word| table.id(word)),
                }
            }
            Table::Wides(table) => {
                let words = i128::column(&self.codec, &array, level)?;
                each_valid(&words, nulls.as_ref(), ids, |word| table.id(word));
            }
            Table::Bytes(table, tiny) => {
                let are_guessed = table.will_guess(ids.len());
                if are_guessed && tiny.intern(table, &array, ids, level) {
                    return Ok(());
                }
                let bytes = Bytes::column(&self.codec, &array, level)?;
                table.intern(&bytes, nulls.as_ref(), are_guessed, ids, level);
                if let Some((nulls, null)) = nulls.zip(self.null) {
                    (!nulls.inner()).set_indices().for_each(|row| ids[row] = null);
                }
            }
        }
        Ok(())
    }

    /// Looks up the dictionary's values instead of the rows, unless it has more values than rows.
    fn remap<K: ArrowDictionaryKeyType>(
        &mut self,
        array: &DictionaryArray<K>,
        ids: &mut [u32],
        level: Level,
    ) -> Result<bool> {
        let values = array.values();
        let mut known = (self.dictionary.take())
            .filter(|known| Arc::ptr_eq(&known.values, values))
            .unwrap_or_else(|| Dictionary {
                values: Arc::clone(values),
                ids: Vec::new(),
                is_identity: false,
                rows: 0,
            });
        known.rows = known.rows.saturating_add(array.len());
        let pays = known.rows >= values.len();
        if pays {
            if known.ids.len() != values.len() {
                known.ids.resize(values.len(), 0);
                self.intern(values, &mut known.ids, level)?;
                known.is_identity = known.ids.iter().zip(0..).all(|(&id, code)| id == code);
            }
            let nulls = self.mark_nulls(array.keys().nulls().cloned(), ids);
            let (codes, by_code) = (array.keys().values(), &known.ids[..]);
            match (known.is_identity, nulls) {
                (true, nulls) => {
                    each_valid(codes, nulls.as_ref(), ids, |code| code.as_usize() as u32)
                }
                (false, None) => look_up(by_code, codes, ids),
                (false, nulls) => {
                    each_valid(codes, nulls.as_ref(), ids, |code| by_code[code.as_usize()])
                }
            }
        }
        self.dictionary = Some(known);
        Ok(pays)
    }

    /// The ids here of the values that have `ids` in `other`, a column of the same type, or [`UNKNOWN`].
    pub(super) fn find(&self, other: &Self, ids: &[u32]) -> Vec<u32> {
        let mut found = vec![UNKNOWN; ids.len()];
        match (&self.table, &other.table) {
            (Table::Words(own, _), Table::Words(other, _)) => {
                own.find_among(other, ids, &mut found)
            }
            (Table::Wides(own), Table::Wides(other)) => own.find_among(other, ids, &mut found),
            (Table::Bytes(own, _), Table::Bytes(other, _)) => {
                own.find_among(other, ids, &mut found)
            }
            _ => {}
        }
        for (found, _) in found.iter_mut().zip(ids).filter(|&(_, &id)| Some(id) == other.null) {
            *found = self.null.unwrap_or(UNKNOWN);
        }
        found
    }

    pub(super) fn values(&self, ids: &[u32]) -> Result<ArrayRef> {
        let nulls = || self.null.and_then(|null| validity(ids, |&id| id != null));
        let ids = ids.iter();
        match &self.table {
            Table::Words(table, _) => {
                i64::array(&self.codec, ids.map(|&id| *table.value(id)).collect(), nulls())
            }
            Table::Wides(table) => {
                i128::array(&self.codec, ids.map(|&id| *table.value(id)).collect(), nulls())
            }
            Table::Bytes(table, _) => Bytes::array_of(
                &self.codec,
                ids.map(|&id| (Some(id) != self.null).then(|| table.value(id))),
            ),
        }
    }

    pub(super) fn write(&self, id: u32, out: &mut Vec<u8>) -> Result<()> {
        let id = Some(id).filter(|&id| Some(id) != self.null);
        match &self.table {
            Table::Words(table, _) => stored::write(&id.map(|id| table.value(id)), out),
            Table::Wides(table) => stored::write(&id.map(|id| table.value(id)), out),
            Table::Bytes(table, _) => stored::write(&id.map(|id| table.value(id)), out),
        }
    }

    pub(super) fn read(&mut self, bytes: &mut &[u8]) -> Result<u32> {
        let id = match &mut self.table {
            Table::Words(table, _) => {
                stored::read::<Option<i64>>(bytes)?.map(|word| table.id(word))
            }
            Table::Wides(table) => stored::read::<Option<i128>>(bytes)?.map(|word| table.id(word)),
            Table::Bytes(table, _) => {
                stored::read::<Option<&[u8]>>(bytes)?.map(|text| table.id(text))
            }
        };
        Ok(id.unwrap_or_else(|| self.null_id()))
    }

    pub(super) fn memory_size(&self) -> usize {
        let remap =
            self.dictionary.as_ref().map_or(0, |known| known.ids.capacity() * size_of::<u32>());
        remap
            + match &self.table {
                Table::Words(table, direct) => table.memory_size() + direct.memory_size(),
                Table::Wides(table) => table.memory_size(),
                Table::Bytes(table, tiny) => table.memory_size() + tiny.memory_size(),
            }
    }
}
