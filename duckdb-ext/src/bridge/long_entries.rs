//! A dictionary of strings that are too long to lie in their slots.
//!
//! Only the pointers that rows select can be followed, so it is learnt entry by entry, and each
//! chunk checks the entries that it uses.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryViewArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::strings;
use crate::ffi::CHUNK_ROWS;

/// More entries would be used too rarely to pay for learning them.
pub const MAX_ENTRIES: usize = CHUNK_ROWS;

#[derive(Default)]
pub struct LongEntries(Option<(BinaryViewArray, ArrayRef)>);

impl LongEntries {
    /// Values that have the string of each of `codes`, except in NULL rows. While those stay the
    /// same, so does the array.
    ///
    /// # Safety
    /// The selected `slots` must be DuckDB's strings, alive and valid for `data_type`.
    pub unsafe fn values(
        &mut self,
        slots: &[u128],
        codes: &[u32],
        nulls: Option<&NullBuffer>,
        data_type: &DataType,
    ) -> ArrayRef {
        let mut is_used = vec![false; slots.len()];
        match nulls {
            None => codes.iter().for_each(|&code| is_used[code as usize] = true),
            Some(nulls) => {
                nulls.valid_indices().for_each(|row| is_used[codes[row] as usize] = true)
            }
        }
        let used = |code: usize| {
            is_used.get(code).filter(|&&used| used).map(|_| unsafe { strings::bytes(&slots[code]) })
        };
        let empty = BinaryViewArray::new_null(0);
        let known = self.0.as_ref().map_or(&empty, |(entries, _)| entries);
        let holds = |code| used(code).is_none_or(|text| known.value(code) == text);
        if let Some((_, values)) = &self.0
            && slots.len() <= known.len()
            && (0..slots.len()).all(holds)
        {
            return values.clone();
        }
        let earlier = |code| if code < known.len() { known.value(code) } else { &[] };
        let entries =
            (0..slots.len().max(known.len())).map(|code| used(code).unwrap_or(earlier(code)));
        let entries = BinaryViewArray::from_iter_values(entries);
        let values: ArrayRef = match data_type {
            DataType::Utf8View => Arc::new(unsafe { entries.clone().to_string_view_unchecked() }),
            _ => Arc::new(entries.clone()),
        };
        self.0.insert((entries, values)).1.clone()
    }
}
