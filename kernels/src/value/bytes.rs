//! Strings as their bytes, and every type without a simpler form in Arrow's row format.

use std::cmp::Ordering;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::cast::AsArray;
use arrow_array::{
    ArrayRef, BinaryArray, BinaryViewArray, LargeBinaryArray, LargeStringArray, new_null_array,
};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_cast::{CastOptions, cast, cast_with_options};
use arrow_schema::DataType;
use fearless_simd::Level;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{Codec, Value};
use crate::{Result, stored};

/// The longest string that an Arrow view holds in itself.
pub(crate) const INLINE_BYTES: usize = 12;

/// Bytes that sort as the value does.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Bytes(SmallVec<u8, 16>);

/// Whether values of this type are their own bytes.
pub(super) fn is_raw(data_type: &DataType) -> bool {
    use DataType::{Binary, BinaryView, LargeBinary, LargeUtf8, Utf8, Utf8View};
    matches!(data_type, Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView)
}

/// By length, the bits of a view that hold a short string.
const TEXT_MASKS: [u128; INLINE_BYTES + 1] = {
    let (mut masks, mut length) = ([0; INLINE_BYTES + 1], 0);
    while length <= INLINE_BYTES {
        masks[length] = ((1 << (8 * length)) - 1) << 32;
        length += 1;
    }
    masks
};

/// Views of strings with 32-bit offsets. Arrow's cast copies each short string by its length;
/// masking one 16-byte load has no branch to miss.
fn views_of(binary: &BinaryArray) -> BinaryViewArray {
    let data = binary.value_data();
    let views: ScalarBuffer<u128> = (binary.value_offsets().windows(2))
        .map(|ends| {
            let (start, length) = (ends[0] as usize, (ends[1] - ends[0]) as usize);
            // The four bytes before the string give way to its length.
            match (
                data.get(start.wrapping_sub(4)..).and_then(<[u8]>::first_chunk),
                TEXT_MASKS.get(length),
            ) {
                (Some(&chunk), Some(mask)) => u128::from_le_bytes(chunk) & mask | length as u128,
                _ => make_view(&data[start..start + length], 0, start as u32),
            }
        })
        .collect();
    // SAFETY: each view is inline and zero-padded, or points at its string in the one buffer.
    // Validating would read every string a second time.
    unsafe { BinaryViewArray::new_unchecked(views, [binary.values().clone()], None) }
}

impl Value for Bytes {
    type Ref<'a> = &'a [u8];
    type Column = BinaryViewArray;

    fn column(codec: &Codec, array: &ArrayRef, _: Level) -> Result<BinaryViewArray> {
        if let Some(converter) = &codec.rows {
            let rows = converter.convert_columns(&[Arc::clone(array)])?;
            return Ok(views_of(&rows.try_into_binary()?));
        }
        Ok(match &codec.data_type {
            DataType::Utf8 => views_of(&array.as_string::<i32>().clone().into()),
            DataType::Binary => views_of(array.as_binary()),
            DataType::Utf8View => array.as_string_view().clone().to_binary_view(),
            DataType::LargeUtf8 => {
                cast(array, &DataType::Utf8View)?.as_string_view().clone().to_binary_view()
            }
            _ => cast(array, &DataType::BinaryView)?.as_binary_view().clone(),
        })
    }

    #[inline(always)]
    fn at(column: &BinaryViewArray, row: usize) -> &[u8] {
        column.value(row)
    }

    #[inline(always)]
    fn borrow(&self) -> &[u8] {
        &self.0
    }

    #[inline(always)]
    fn own(value: &[u8]) -> Self {
        Self(value.into())
    }

    #[inline(always)]
    fn compare(value: &[u8], other: &Self) -> Ordering {
        value.cmp(&other.0)
    }

    fn array(codec: &Codec, values: Vec<Self>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let is_valid = |slot| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(slot));
        Self::array_of(
            codec,
            values.iter().enumerate().map(|(slot, v)| is_valid(slot).then(|| v.borrow())),
        )
    }

    fn heap_size(&self) -> usize {
        if self.0.spilled() { self.0.capacity() } else { 0 }
    }
}

impl Bytes {
    /// [`Value::array`] from borrowed values.
    pub(crate) fn array_of<'a>(
        codec: &Codec,
        values: impl Iterator<Item = Option<&'a [u8]>>,
    ) -> Result<ArrayRef> {
        let data_type = &codec.data_type;
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let Some(converter) = &codec.rows else {
            // Strings that lie back to back are checked in one pass.
            let binary: LargeBinaryArray = values.collect();
            return Ok(match data_type.is_string() {
                true => cast_with_options(
                    &LargeStringArray::try_from_binary(binary)?,
                    data_type,
                    &strict,
                )?,
                false => cast_with_options(&binary, data_type, &strict)?,
            });
        };
        let null = converter.convert_columns(&[new_null_array(data_type, 1)])?;
        let parser = converter.parser();
        let rows = values.map(|value| value.map_or(null.row(0), |bytes| parser.parse(bytes)));
        let rows: Vec<_> = rows.collect();
        // Restored values can be any bytes, and Arrow's only check of them is to panic.
        let decoded = catch_unwind(AssertUnwindSafe(|| converter.convert_rows(rows)))
            .map_err(|_| stored::corrupt("a nested value is malformed"))??;
        decoded[0].to_data().validate_full()?;
        // The row format forgets dictionaries inside nested types.
        Ok(cast_with_options(&decoded[0], data_type, &strict)?)
    }
}
