//! Brings a block's values into the cache while its rows are given their groups. That work waits
//! for no memory, and the aggregates would otherwise do little else.

use std::ops::Range;

use arrow_array::downcast_primitive_array;
use smallvec::SmallVec;

use crate::block::Block;

/// Rows to fetch at a time. Processors drop most of a longer burst of hints.
pub(crate) const ROWS: usize = 64;
const COLUMNS: usize = 4;
const LINE_BYTES: usize = 64;

/// The addresses and widths of a block's first fixed-width value columns.
#[derive(Default)]
pub(crate) struct Fetcher(SmallVec<[(*const u8, usize); COLUMNS]>);

impl Fetcher {
    pub(crate) fn new(block: &Block) -> Self {
        let columns = block.values.iter().filter_map(|array| {
            let width = array.data_type().primitive_width()?;
            let array = array.as_ref();
            downcast_primitive_array! {
                array => Some((array.values().inner().as_ptr(), width)),
                _ => None,
            }
        });
        Self(columns.take(COLUMNS).collect())
    }

    #[inline(always)]
    pub(crate) fn fetch(&self, rows: Range<usize>) {
        for &(values, width) in &self.0 {
            let mut offset = rows.start * width;
            while offset < rows.end * width {
                hint(values.wrapping_add(offset));
                offset += LINE_BYTES;
            }
        }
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
