//! Arrays to vectors.

use arrow_array::cast::AsArray;
use arrow_array::types::Decimal32Type;
use arrow_array::{
    Array, BinaryViewArray, GenericListArray, OffsetSizeTrait, StringViewArray,
    downcast_primitive_array,
};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use transom::{Error, Result};

use super::layout::{Layout, swap_ordinals, unsigned};
use super::strings;
use crate::ffi::Vector;

/// Fills a flat vector that has as many rows as `array`. DuckDB requires the fields of a NULL struct
/// to be NULL, which `parent` brings along.
///
/// # Safety
/// `layout` must be that of the vector's type.
pub unsafe fn write(
    layout: &Layout,
    array: &dyn Array,
    parent: Option<&NullBuffer>,
    vector: Vector,
) -> Result<()> {
    let rows = array.len();
    let mismatch = || {
        let (found, expected) = (array.data_type(), layout.data_type());
        Error::Invalid(format!("{rows} values of {found} do not fit a column of {expected}"))
    };
    if rows != vector.rows()? {
        return Err(mismatch());
    }
    if rows == 0 {
        return Ok(());
    }
    let nulls = NullBuffer::union(parent, array.nulls()).filter(|nulls| nulls.null_count() > 0);
    if let Some(nulls) = &nulls {
        let words = vector.validity_mut()?;
        for (index, word) in
            nulls.inner().bit_chunks().iter_padded().take(rows.div_ceil(64)).enumerate()
        {
            unsafe { words.add(index).write(word) };
        }
    }
    let slots = |width: usize| -> Result<&mut [u8]> {
        Ok(unsafe { std::slice::from_raw_parts_mut(vector.data_mut()?, rows * width) })
    };
    match (layout, array.data_type()) {
        (Layout::Boolean, DataType::Boolean) => {
            for (slot, value) in slots(1)?.iter_mut().zip(array.as_boolean().values()) {
                *slot = value.into();
            }
        }
        (Layout::Plain(expected), found) if expected == found => {
            let bytes = downcast_primitive_array! {
                array => array.values().inner(),
                _ => return Err(mismatch()),
            };
            slots(bytes.len() / rows)?.copy_from_slice(bytes);
        }
        (Layout::ShortDecimal(expected), found) if expected == found => {
            let values = array.as_primitive::<Decimal32Type>().values();
            for (slot, &value) in slots(2)?.as_chunks_mut().0.iter_mut().zip(values) {
                // Four digits fit.
                *slot = (value as i16).to_ne_bytes();
            }
        }
        (&Layout::Ordinal { width, is_signed }, found) if *found == layout.data_type() => {
            let slots = slots(width)?;
            slots.copy_from_slice(&array.as_fixed_size_binary().value_data()[..rows * width]);
            swap_ordinals(slots, width, is_signed, true);
        }
        (&Layout::Ordinal { width, .. }, found) if unsigned(width).as_ref() == Some(found) => unsafe {
            write(&Layout::Plain(found.clone()), array, None, vector)?;
        },
        (Layout::Bytes(expected), found) => {
            let slots = slots(16)?.as_mut_ptr().cast();
            unsafe {
                match (expected, found) {
                    (_, DataType::Utf8View) => {
                        strings::write(array.as_string_view(), vector, slots)
                    }
                    (_, DataType::Utf8) => {
                        let views = StringViewArray::from(array.as_string::<i32>());
                        strings::write(&views, vector, slots)
                    }
                    (DataType::BinaryView, DataType::BinaryView) => {
                        strings::write(array.as_binary_view(), vector, slots)
                    }
                    (DataType::BinaryView, DataType::Binary) => {
                        let views = BinaryViewArray::from(array.as_binary::<i32>());
                        strings::write(&views, vector, slots)
                    }
                    _ => Err(mismatch()),
                }?;
            }
        }
        (Layout::List(element), DataType::List(_)) => unsafe {
            write_lists(element, array.as_list::<i32>(), vector, slots(16)?)?;
        },
        (Layout::List(element), DataType::LargeList(_)) => unsafe {
            write_lists(element, array.as_list::<i64>(), vector, slots(16)?)?;
        },
        (Layout::Array(element, size), DataType::FixedSizeList(_, found))
            if *size == *found as usize =>
        {
            let elements = array.as_fixed_size_list().values();
            let parent = nulls.map(|nulls| nulls.expand(*size));
            let child = vector.child(0)?;
            unsafe { write(element, elements, parent.as_ref(), child)? };
        }
        (Layout::Struct(fields), DataType::Struct(found)) if fields.len() == found.len() => {
            let columns = array.as_struct().columns();
            for (index, (field, column)) in fields.iter().zip(columns).enumerate() {
                let child = vector.child(index)?;
                unsafe { write(field, column, nulls.as_ref(), child)? };
            }
        }
        _ => return Err(mismatch()),
    }
    Ok(())
}

/// Puts the lists' elements in the vector's child, and points `entries` at them.
unsafe fn write_lists<O: OffsetSizeTrait>(
    element: &Layout,
    lists: &GenericListArray<O>,
    vector: Vector,
    entries: &mut [u8],
) -> Result<()> {
    let (child, offsets) = (vector.child(0)?, lists.value_offsets());
    let first = offsets[0].as_usize();
    let elements = lists.values().slice(first, offsets[lists.len()].as_usize() - first);
    for (entry, &[start, end]) in entries.as_chunks_mut().0.iter_mut().zip(offsets.array_windows())
    {
        let offset = start.as_usize() - first;
        let length = (end - start).as_usize();
        *entry = (offset as u128 | (length as u128) << 64).to_ne_bytes();
    }
    child.resize(elements.len())?;
    unsafe { write(element, &elements, None, child) }
}
