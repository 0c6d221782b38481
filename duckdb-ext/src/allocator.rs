//! The extension's own heap. No memory is freed across the FFI, so it need not be DuckDB's.
//!
//! A chunk makes dozens of tiny allocations, which mimalloc serves fastest. Larger ones go to the
//! system, because mimalloc would hold megabytes for each size and thread. The largest ask for huge
//! pages: with millions of groups, page faults are otherwise a quarter of a query.

use std::alloc::{GlobalAlloc, Layout, System};

use mimalloc::MiMalloc;

/// None in a debug build, because valgrind checks only the system's blocks.
const TINY_BYTES: usize = if cfg!(debug_assertions) { 0 } else { 1 << 10 };

#[global_allocator]
static ALLOCATOR: BySize = BySize;

struct BySize;

// SAFETY: a block's size decides its allocator, and `realloc` moves a block that changes sides.
unsafe impl GlobalAlloc for BySize {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match layout.size() {
            ..=TINY_BYTES => unsafe { MiMalloc.alloc(layout) },
            size => with_huge_pages(unsafe { System.alloc(layout) }, size),
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match layout.size() {
            ..=TINY_BYTES => unsafe { MiMalloc.dealloc(block, layout) },
            _ => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if layout.size().min(size) > TINY_BYTES {
            return with_huge_pages(unsafe { System.realloc(block, layout, size) }, size);
        }
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

#[cfg(target_os = "linux")]
#[inline]
fn with_huge_pages(block: *mut u8, size: usize) -> *mut u8 {
    const HUGE_PAGE: usize = 2 << 20;
    if size >= 2 * HUGE_PAGE && !block.is_null() {
        // Advice for only a part of a mapping would split it, and it could then not grow in place.
        // SAFETY: `sysconf` has no preconditions, and this advice changes no byte of any page.
        unsafe {
            let before = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(block.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE);
        }
    }
    block
}

#[cfg(not(target_os = "linux"))]
fn with_huge_pages(block: *mut u8, _: usize) -> *mut u8 {
    block
}
