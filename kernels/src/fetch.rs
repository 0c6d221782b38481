//! Brings memory into the cache ahead of its use.

use std::mem::MaybeUninit;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, downcast_primitive_array};
use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::block::Block;

/// Rows to fetch at a time. Processors drop most of a longer burst of hints.
pub(crate) const ROWS: usize = 64;
const LINE_BYTES: usize = 64;

/// A column that is fetched during work on the same rows that waits for no memory.
#[derive(Clone, Copy)]
pub(crate) struct Ahead {
    values: *const u8,
    width: usize,
}

// SAFETY: the address is only ever a hint.
unsafe impl Send for Ahead {}
// SAFETY: likewise.
unsafe impl Sync for Ahead {}

impl Ahead {
    /// It hints at one byte that is in cache, since an address without memory would cost more.
    pub(crate) const NOTHING: Self = Self { values: &0, width: 0 };

    /// `None` unless the values have a fixed width.
    pub(crate) fn of(array: &dyn Array) -> Option<Self> {
        let array = array.as_any_dictionary_opt().map_or(array, |encoded| encoded.keys());
        let width = array.data_type().primitive_width()?;
        downcast_primitive_array! {
            array => Some(Self { values: array.values().inner().as_ptr(), width }),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn fetch(self, row: usize) {
        hint(self.values.wrapping_add(row * self.width));
    }
}

/// Fetches a block's first values while its rows are given their groups.
#[derive(Default)]
pub(crate) struct Fetcher(SmallVec<Ahead, 2>);

impl Fetcher {
    /// Of the first `columns` value columns.
    pub(crate) fn new(block: &Block, columns: usize) -> Self {
        Self(block.values.iter().take(columns).filter_map(|array| Ahead::of(array)).collect())
    }

    #[inline(always)]
    pub(crate) fn fetch(&self, rows: Range<usize>) {
        for &Ahead { values, width } in &self.0 {
            let mut offset = rows.start * width;
            while offset < rows.end * width {
                hint(values.wrapping_add(offset));
                offset += LINE_BYTES;
            }
        }
    }
}

/// Fetches the buckets at which look-ups in a hash table start. A wrong guess of where they lie only
/// costs time.
pub(crate) struct Buckets<'a, T> {
    table: &'a HashTable<T>,
    /// Where the first bucket would be. The others lie before it.
    first: *const T,
}

impl<'a, T> Buckets<'a, T> {
    pub(crate) fn of(table: &'a HashTable<T>) -> Self {
        let first = table.iter_buckets().next().and_then(|index| {
            Some(std::ptr::from_ref(table.get_bucket(index)?).wrapping_add(index))
        });
        Self { table, first: first.unwrap_or_default() }
    }

    #[inline(always)]
    pub(crate) fn fetch(&self, hashes: &[u64]) {
        let (mask, mut full) = (self.table.num_buckets() - 1, 0);
        for index in hashes.iter().map(|&hash| hash as usize & mask) {
            hint(self.first.wrapping_sub(index));
            // This reads only the bucket's tag.
            full += usize::from(self.table.get_bucket(index).is_some());
        }
        std::hint::black_box(full);
    }
}

/// Starts to bring the memory at `address` into the cache.
#[inline(always)]
#[allow(unused_variables, reason = "stable Rust has the hint only for x86")]
pub(crate) fn hint<T>(address: *const T) {
    // SAFETY: a hint reads nothing, whatever the address. It takes a tenth off the time of bars.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
}

/// Fetches some values, many at a time. It loads them, because processors drop most of a burst of
/// hints.
#[inline(always)]
pub(crate) fn each<T>(values: &[T], indices: impl Iterator<Item = usize>) {
    // With `filter_map`, the compiler would vectorise the search for each next value.
    for index in indices.take_while(|_| size_of::<T>() > 0) {
        if let Some(value) = values.get(index) {
            // SAFETY: the value has a first byte, and any byte is a `MaybeUninit`.
            unsafe { std::ptr::from_ref(value).cast::<MaybeUninit<u8>>().read_volatile() };
        }
    }
}

/// Fetches neighbouring values, which is several times as fast as in any other order.
pub(crate) fn all<T>(values: &[T], Range { start, end }: Range<u32>) {
    let step = (LINE_BYTES / size_of::<T>().max(1)).max(1);
    each(values, (start as usize..end as usize).step_by(step));
}

/// Replaces values that fit the cache with what `take` gives for each index in `order`.
pub(crate) fn arrange<T>(values: &mut Vec<T>, order: &[u32], take: impl Fn(&mut T) -> T) {
    all(values, 0..values.len() as u32);
    *values = order.iter().map(|&index| take(&mut values[index as usize])).collect();
}
