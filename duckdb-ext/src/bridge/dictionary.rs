//! Keeps DuckDB's dictionary compression of string keys, so that the kernels look up each distinct
//! key once per row group rather than once per row.

use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, UInt32Array};
use arrow_buffer::ScalarBuffer;
use transom::Result;

use super::layout::Layout;
use super::long_entries::{self, LongEntries};
use super::read::{Memory, nulls, span, values};
use super::strings;
use crate::ffi::{CHUNK_ROWS, Vector, View};

/// Comparing a larger dictionary costs a chunk more than looking up its rows.
const MAX_ENTRIES: usize = 4 * CHUNK_ROWS;

/// The dictionary of a column's last chunk.
///
/// The API tells neither a dictionary's size nor its identity. The size is taken from the greatest
/// index, and the identity from the bytes.
#[derive(Default)]
pub struct DictionaryCache {
    address: usize,
    known: Option<Known>,
    long: LongEntries,
}

struct Known {
    slots: ScalarBuffer<u128>,
    validity: Vec<u64>,
    /// `None` if a string is too long.
    values: Option<ArrayRef>,
}

impl DictionaryCache {
    /// The vector as a dictionary array, if it shares its values with the chunk before.
    ///
    /// # Safety
    /// `layout` must be that of the vector's type, and a borrowed array must not outlive the vector.
    pub(super) unsafe fn read(
        &mut self,
        layout: &Layout,
        vector: Vector,
        memory: Memory,
    ) -> Result<Option<ArrayRef>> {
        let Layout::Bytes(data_type) = layout else { return Ok(None) };
        let view = vector.view()?;
        let Some(selection) = view.selection else { return Ok(None) };
        // A filter's selection is increasing, and its values never come again.
        if std::mem::replace(&mut self.address, view.data.addr()) != view.data.addr()
            || selection.is_sorted_by(|a, b| a < b)
        {
            return Ok(None);
        }
        let entries = span(selection).end;
        // A chunk that is kept may be the only one with these entries.
        if entries > if memory == Memory::Owned { selection.len() } else { MAX_ENTRIES } {
            return Ok(None);
        }
        let dictionary = View { selection: None, rows: entries, ..view };
        // SAFETY: a vector has every slot up to the greatest that it selects. No pointer in them is
        // followed, and the kernels only compare the entries that no row selects.
        let known = unsafe {
            match self.known.take() {
                Some(known) if known.holds(&dictionary) => known,
                _ => {
                    let slots = values::<u128>(&dictionary, Memory::Owned);
                    let values = strings::all_inline(&slots)
                        .then(|| strings::read(slots.clone(), nulls(&dictionary), data_type));
                    let validity = validity(&dictionary).to_vec();
                    Known { slots, validity, values: values.transpose()? }
                }
            }
        };
        let (entries, nulls) = match self.known.insert(known) {
            Known { values: Some(entries), .. } => (entries.clone(), None),
            _ if entries > long_entries::MAX_ENTRIES => return Ok(None),
            // SAFETY: the slots are the vector's, byte for byte.
            Known { slots, .. } => unsafe {
                let nulls = nulls(&view);
                (self.long.values(&slots[..entries], selection, nulls.as_ref(), data_type), nulls)
            },
        };
        let codes = View { data: selection.as_ptr().cast(), selection: None, ..view };
        // SAFETY: a selection is as many `u32` as there are rows.
        let keys = UInt32Array::new(unsafe { values(&codes, memory) }, nulls);
        // SAFETY: there is a value for the greatest key.
        Ok(Some(Arc::new(unsafe { DictionaryArray::new_unchecked(keys, entries) })))
    }
}

impl Known {
    /// Whether these are the first entries of what is known.
    unsafe fn holds(&self, dictionary: &View) -> bool {
        let slots = unsafe { std::slice::from_raw_parts(dictionary.data, dictionary.rows * 16) };
        let validity = unsafe { validity(dictionary) };
        self.slots.inner().starts_with(slots)
            && self.validity.starts_with(validity)
            && self.validity.is_empty() == validity.is_empty()
    }
}

unsafe fn validity<'a>(view: &View<'a>) -> &'a [u64] {
    match view.validity.is_null() {
        true => &[],
        false => unsafe { std::slice::from_raw_parts(view.validity, view.rows.div_ceil(64)) },
    }
}
