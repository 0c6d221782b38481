//! Vectors to arrays: without a copy where the bytes agree, otherwise in one pass.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use arrow_array::types::Decimal32Type;
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BooleanArray, FixedSizeBinaryArray, FixedSizeListArray,
    LargeListArray, PrimitiveArray, StructArray, UInt64Array, downcast_primitive,
};
use arrow_buffer::{
    ArrowNativeType, BooleanBuffer, Buffer, MutableBuffer, NullBuffer, OffsetBuffer, ScalarBuffer,
};
use arrow_schema::DataType;
use fearless_simd::{Level, dispatch};
use transom::{Error, Result};

use super::layout::{Layout, swap_ordinals};
use super::strings;
use crate::ffi::{Vector, View};

/// Whose memory an array uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    /// DuckDB's, where possible.
    Borrowed,
    /// Its own.
    Owned,
}

/// # Safety
/// `layout` must be that of the vector's type, and a borrowed array must not outlive the vector.
pub unsafe fn read(layout: &Layout, vector: Vector, memory: Memory) -> Result<ArrayRef> {
    if matches!(layout, Layout::List(_) | Layout::Array(..) | Layout::Struct(_)) {
        vector.flatten()?;
    }
    let view = &vector.view()?;
    let nulls = unsafe { nulls(view) };
    Ok(match layout {
        Layout::Boolean => {
            let bytes = unsafe { values::<u8>(view, Memory::Borrowed) };
            let bits = BooleanBuffer::collect_bool(view.rows, |row| bytes[row] != 0);
            Arc::new(BooleanArray::new(bits, nulls))
        }
        Layout::Plain(data_type) => {
            macro_rules! primitive {
                ($of:ty) => {
                    typed::<$of>(unsafe { values(view, memory) }, nulls, data_type)
                };
            }
            downcast_primitive! {
                data_type => (primitive),
                _ => return Err(Error::Invalid(format!("{data_type} is not a primitive type"))),
            }
        }
        Layout::ShortDecimal(data_type) => {
            let short = unsafe { values::<i16>(view, Memory::Borrowed) };
            typed::<Decimal32Type>(short.iter().map(|&v| i32::from(v)).collect(), nulls, data_type)
        }
        &Layout::Ordinal { width, is_signed } => {
            let integers = unsafe {
                match width {
                    1 => values::<u8>(view, Memory::Borrowed).into_inner(),
                    2 => values::<u16>(view, Memory::Borrowed).into_inner(),
                    4 => values::<u32>(view, Memory::Borrowed).into_inner(),
                    8 => values::<u64>(view, Memory::Borrowed).into_inner(),
                    _ => values::<u128>(view, Memory::Borrowed).into_inner(),
                }
            };
            let mut bytes = MutableBuffer::new(integers.len());
            bytes.extend_from_slice(&integers);
            swap_ordinals(&mut bytes, width, is_signed, false);
            Arc::new(FixedSizeBinaryArray::try_new(width as i32, bytes.into(), nulls)?)
        }
        Layout::Bytes(data_type) => unsafe {
            strings::read(values(view, memory), nulls, data_type)?
        },
        Layout::List(element) => {
            let elements = unsafe { read(element, vector.child(0)?, memory)? };
            let entries = unsafe { values::<u128>(view, Memory::Borrowed) };
            lists(element, &entries, nulls, elements)?
        }
        Layout::Array(element, size) => {
            let elements = unsafe { read(element, vector.child(0)?, memory)? };
            let (field, elements) = (element.as_element(), elements.slice(0, view.rows * size));
            Arc::new(FixedSizeListArray::try_new(field, *size as i32, elements, nulls)?)
        }
        Layout::Struct(fields) => {
            let column = |(index, field)| unsafe { read(field, vector.child(index)?, memory) };
            let columns = fields.iter().enumerate().map(column).collect::<Result<_>>()?;
            let fields = Layout::as_fields(fields);
            Arc::new(StructArray::try_new_with_length(fields, columns, nulls, view.rows)?)
        }
    })
}

fn typed<T: ArrowPrimitiveType>(
    values: ScalarBuffer<T::Native>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values, nulls).with_data_type(data_type.clone()))
}

/// Each row's slot.
///
/// # Safety
/// The slots must have the size of `T`, and a borrowed buffer must not outlive the view.
pub unsafe fn values<T: ArrowNativeType>(view: &View, memory: Memory) -> ScalarBuffer<T> {
    let slots = view.data.cast::<T>();
    let slot = |index: usize| unsafe { slots.add(index).read_unaligned() };
    match (view.selection, NonNull::new(view.data.cast_mut())) {
        (Some(selection), _) => selection.iter().map(|&index| slot(index as usize)).collect(),
        // DuckDB aligns its 16-byte values to only 8.
        (None, Some(data)) if memory == Memory::Borrowed && slots.is_aligned() => {
            let bytes = view.rows * size_of::<T>();
            unsafe { Buffer::from_custom_allocation(data, bytes, Arc::new(())) }.into()
        }
        (None, _) => (0..view.rows).map(slot).collect(),
    }
}

/// The rows that are NULL, if any.
///
/// # Safety
/// The view's vector must be alive.
pub unsafe fn nulls(view: &View) -> Option<NullBuffer> {
    if view.validity.is_null() {
        return None;
    }
    let word = |index: usize| unsafe { view.validity.add(index).read() };
    let bits = match view.selection {
        // A dictionary has a NULL at one end, whether or not a row selects it.
        Some(selection) if are_all_valid(span(selection), view.rows, word) => return None,
        Some(selection) => BooleanBuffer::collect_bool(view.rows, |row| {
            let slot = selection[row] as usize;
            word(slot / 64) >> (slot % 64) & 1 == 1
        }),
        None => BooleanBuffer::new((0..view.rows.div_ceil(64)).map(word).collect(), 0, view.rows),
    };
    Some(NullBuffer::new(bits)).filter(|nulls| nulls.null_count() > 0)
}

/// From the least slot that is selected to the greatest.
pub fn span(selection: &[u32]) -> Range<usize> {
    #[inline(always)]
    fn ends(slots: &[u32]) -> (u32, u32) {
        let (mut least, mut greatest) = (u32::MAX, 0);
        for &slot in slots {
            (least, greatest) = (least.min(slot), greatest.max(slot));
        }
        (least, greatest)
    }
    let (least, greatest) = dispatch!(Level::new(), _ => ends(selection));
    least as usize..greatest as usize + 1
}

/// Whether no slot is NULL, if reading `most_words` of their validity tells.
fn are_all_valid(slots: Range<usize>, most_words: usize, word: impl Fn(usize) -> u64) -> bool {
    let (first, last) = (slots.start / 64, (slots.end - 1) / 64);
    let (before, after) =
        (!(u64::MAX << (slots.start % 64)), u64::MAX << ((slots.end - 1) % 64) << 1);
    let outside =
        |index| if index == first { before } else { 0 } | if index == last { after } else { 0 };
    last.saturating_sub(first) < most_words
        && (first..=last).all(|index| word(index) | outside(index) == u64::MAX)
}

/// DuckDB's lists are an offset and a length each, in any order; Arrow's lie back to back.
fn lists(
    element: &Layout,
    entries: &[u128],
    nulls: Option<NullBuffer>,
    elements: ArrayRef,
) -> Result<ArrayRef> {
    let ranges = entries.iter().enumerate().map(|(row, &entry)| {
        let (offset, length) = (entry as u64, (entry >> 64) as u64);
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            0..0
        } else {
            offset..offset + length
        }
    });
    let offsets = OffsetBuffer::from_lengths(ranges.clone().map(Iterator::count));
    let picked = UInt64Array::from_iter_values(ranges.flatten());
    let elements = arrow_select::take::take(&elements, &picked, None)?;
    Ok(Arc::new(LargeListArray::try_new(element.as_element(), offsets, elements, nulls)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_all_valid_unless_they_hold_the_null() {
        for null in 0..192 {
            let word = |index| if index == null / 64 { !(1 << (null % 64)) } else { u64::MAX };
            for slots in (0..192).flat_map(|start| (start + 1..=192).map(move |end| start..end)) {
                assert_eq!(are_all_valid(slots.clone(), 3, word), !slots.contains(&null));
            }
        }
    }
}
