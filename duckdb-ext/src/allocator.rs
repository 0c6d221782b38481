//! The system's allocator, with huge pages for large blocks: with many groups, page faults are
//! otherwise a quarter of a query.
//!
//! A second allocator would have to outlive the thread that loads it, and mimalloc 3.3 does not.

use std::alloc::{GlobalAlloc, Layout, System};

/// Blocks of this size mostly lie side by side, and so make up whole huge pages.
const LARGE_BYTES: usize = 1 << 19;

#[global_allocator]
static ALLOCATOR: WithHugePages = WithHugePages;

struct WithHugePages;

// SAFETY: every block is the system's.
unsafe impl GlobalAlloc for WithHugePages {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advised(unsafe { System.realloc(block, layout, size) }, size)
    }
}

#[inline]
fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE_BYTES && !block.is_null() {
        // Advice for only a part of a mapping would split it, and it could then not grow in place.
        // SAFETY: `sysconf` has no preconditions, and this advice changes no byte of any page.
        unsafe {
            let before = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(block.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE);
        }
    }
    block
}
