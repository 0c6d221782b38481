//! DuckDB's strings and Arrow's views.
//!
//! Both are 16 bytes that start with the length, and are identical up to 12 bytes. A longer one
//! has a prefix and then a pointer in DuckDB, but a buffer and an offset in Arrow.

use std::sync::Arc;

use arrow_array::types::{BinaryViewType, ByteViewType, StringViewType};
use arrow_array::{Array, ArrayRef, GenericByteViewArray};
use arrow_buffer::{Buffer, NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use transom::Result;

use crate::ffi::Vector;

const INLINE_BYTES: u32 = 12;
/// A view's length and prefix.
const HEAD: u128 = u64::MAX as u128;

/// Whether every string is short enough to be a view as it stands.
pub fn all_inline(strings: &[u128]) -> bool {
    // Without an early exit the loop is vectorised.
    !strings.iter().fold(false, |long, &string| long | (string as u32 > INLINE_BYTES))
}

/// # Safety
/// `string` must be DuckDB's and alive.
#[inline]
pub unsafe fn bytes(string: &u128) -> &[u8] {
    let start = match *string as u32 {
        ..=INLINE_BYTES => std::ptr::from_ref(string).cast::<u8>().wrapping_add(size_of::<u32>()),
        _ => std::ptr::with_exposed_provenance((*string >> 64) as usize),
    };
    unsafe { std::slice::from_raw_parts(start, *string as u32 as usize) }
}

/// # Safety
/// `strings` must be DuckDB's and alive, except where NULL, and valid for `data_type`.
pub unsafe fn read(
    strings: ScalarBuffer<u128>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> Result<ArrayRef> {
    let strings = match &nulls {
        None => strings,
        Some(nulls) => {
            let mut cleared = strings.to_vec();
            (!nulls.inner()).set_indices().for_each(|row| cleared[row] = 0);
            cleared.into()
        }
    };
    let (views, buffers) = match all_inline(&strings) {
        true => (strings, Vec::new()),
        false => unsafe { copy_long(Vec::from(strings)) },
    };
    Ok(match data_type {
        DataType::Utf8View => unsafe { array::<StringViewType>(views, buffers, nulls) },
        _ => unsafe { array::<BinaryViewType>(views, buffers, nulls) },
    })
}

unsafe fn array<T: ByteViewType>(
    views: ScalarBuffer<u128>,
    buffers: Vec<Buffer>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    Arc::new(unsafe { GenericByteViewArray::<T>::new_unchecked(views, buffers, nulls) })
}

/// Turns `strings` into views, over copies of the long ones.
unsafe fn copy_long(mut strings: Vec<u128>) -> (ScalarBuffer<u128>, Vec<Buffer>) {
    const MAX_OFFSET: usize = i32::MAX as usize;
    let is_long = |string: &u128| *string as u32 > INLINE_BYTES;
    let total: usize = strings.iter().filter(|s| is_long(s)).map(|&s| s as u32 as usize).sum();
    let (mut buffers, mut bytes) = (Vec::new(), Vec::with_capacity(total.min(MAX_OFFSET)));
    for string in strings.iter_mut().filter(|string| is_long(string)) {
        if bytes.len() > MAX_OFFSET {
            buffers.push(Buffer::from_vec(std::mem::take(&mut bytes)));
        }
        let original = *string;
        let text = unsafe { self::bytes(&original) };
        *string = *string & HEAD | (buffers.len() as u128) << 64 | (bytes.len() as u128) << 96;
        bytes.extend_from_slice(text);
    }
    if !bytes.is_empty() {
        buffers.push(Buffer::from_vec(bytes));
    }
    (strings.into(), buffers)
}

/// # Safety
/// `slots` must be the vector's, with room for the array.
pub unsafe fn write<T: ByteViewType>(
    array: &GenericByteViewArray<T>,
    vector: Vector,
    slots: *mut u128,
) -> Result<()> {
    let views = array.views();
    unsafe { slots.cast::<u8>().copy_from_nonoverlapping(views.as_ptr().cast(), views.len() * 16) };
    if all_inline(views) {
        return Ok(());
    }
    let long = || (0..views.len()).filter(|&row| views[row] as u32 > INLINE_BYTES);
    let total = long().filter(|&row| array.is_valid(row)).map(|row| views[row] as u32 as usize);
    let mut room = vector.allocate(total.sum::<usize>().max(1))?;
    for row in long() {
        let mut string = 0;
        if array.is_valid(row) {
            let text: &[u8] = array.value(row).as_ref();
            string = views[row] & HEAD | (room.expose_provenance() as u128) << 64;
            unsafe {
                room.copy_from_nonoverlapping(text.as_ptr(), text.len());
                room = room.add(text.len());
            }
        }
        unsafe { slots.add(row).write_unaligned(string) };
    }
    Ok(())
}
