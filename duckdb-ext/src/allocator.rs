//! The system's allocator, but large blocks get huge pages and are used again: with many groups,
//! page faults are otherwise a third of a query.
//!
//! A second allocator would have to outlive the thread that loads it, and mimalloc 3.3 does not.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::Mutex;

use crate::handle::lock;

/// Blocks of this size mostly lie side by side, and so make up whole huge pages.
const LARGE_BYTES: usize = 1 << 19;
const LEAST_PAGE_BYTES: usize = 1 << 12;
/// The most that freed blocks may hold: what glibc lets each of its heaps keep. Marking them with
/// `MADV_FREE` would split their huge pages, and cost more than it saves.
const SPARE_BYTES: usize = 1 << 26;

#[global_allocator]
static ALLOCATOR: WithLargeBlocks = WithLargeBlocks(Mutex::new(Spares::NONE));

struct WithLargeBlocks(Mutex<Spares>);

/// The addresses and sizes of freed mappings, oldest first.
struct Spares {
    blocks: [(usize, usize); SPARE_BYTES / LARGE_BYTES],
    count: usize,
    bytes: usize,
}

impl Spares {
    const NONE: Self = Self { blocks: [(0, 0); _], count: 0, bytes: 0 };

    fn take(&mut self, size: usize) -> Option<*mut u8> {
        let newest = self.blocks[..self.count].iter().rposition(|block| block.1 == size)?;
        Some(self.remove(newest).0)
    }

    fn remove(&mut self, index: usize) -> (*mut u8, usize) {
        let (address, size) = self.blocks[index];
        self.blocks.copy_within(index + 1..self.count, index);
        (self.count, self.bytes) = (self.count - 1, self.bytes - size);
        (with_exposed_provenance_mut(address), size)
    }

    /// Keeps a block if there is room. If not, gives up the oldest and returns that.
    fn keep(&mut self, block: *mut u8, size: usize) -> Option<(*mut u8, usize)> {
        if self.bytes + size > SPARE_BYTES {
            return Some(self.remove(0));
        }
        self.blocks[self.count] = (block.expose_provenance(), size);
        (self.count, self.bytes) = (self.count + 1, self.bytes + size);
        None
    }
}

/// The size of a large block's mapping. There are eight to a doubling, so that they recur.
#[inline]
fn mapped_size(size: usize, layout: Layout) -> Option<usize> {
    (size >= LARGE_BYTES && layout.align() <= LEAST_PAGE_BYTES)
        .then(|| size.next_multiple_of(1 << (size.ilog2() - 3)))
}

fn or_null(mapping: *mut libc::c_void) -> *mut u8 {
    if mapping == libc::MAP_FAILED { null_mut() } else { mapping.cast() }
}

/// Zeroed memory, or null.
fn map(size: usize) -> *mut u8 {
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, and this advice changes no byte of it.
    unsafe {
        let block = or_null(libc::mmap(null_mut(), size, access, kind, -1, 0));
        if !block.is_null() {
            libc::madvise(block.cast(), size, libc::MADV_HUGEPAGE);
        }
        block
    }
}

impl WithLargeBlocks {
    fn spare(&self, size: usize) -> Option<*mut u8> {
        lock(&self.0).take(size)
    }

    /// # Safety
    /// `block` must be a mapping of this size that is no longer used.
    unsafe fn release(&self, block: *mut u8, size: usize) {
        unsafe {
            if size > SPARE_BYTES / 4 {
                libc::munmap(block.cast(), size);
                return;
            }
            // The lock is not held while the system works.
            let keep = || lock(&self.0).keep(block, size);
            while let Some((oldest, size)) = keep() {
                libc::munmap(oldest.cast(), size);
            }
        }
    }
}

// SAFETY: a layout alone tells whether its block is the system allocator's or a mapping, and a
// mapping is either in use or among the spares.
unsafe impl GlobalAlloc for WithLargeBlocks {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match mapped_size(layout.size(), layout) {
            Some(size) => self.spare(size).unwrap_or_else(|| map(size)),
            None => unsafe { System.alloc(layout) },
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        mapped_size(layout.size(), layout)
            .map_or_else(|| unsafe { System.alloc_zeroed(layout) }, map)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match mapped_size(layout.size(), layout) {
            Some(size) => unsafe { self.release(block, size) },
            None => unsafe { System.dealloc(block, layout) },
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe {
            let moved = match (mapped_size(layout.size(), layout), mapped_size(size, layout)) {
                (None, None) => return System.realloc(block, layout, size),
                (Some(old), Some(new)) if old == new => return block,
                (Some(old), Some(new)) => match self.spare(new) {
                    Some(spare) => spare,
                    None => {
                        return or_null(libc::mremap(block.cast(), old, new, libc::MREMAP_MAYMOVE));
                    }
                },
                _ => self.alloc(Layout::from_size_align_unchecked(size, layout.align())),
            };
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each block holds one byte throughout, so that a block that is lent twice shows.
    #[test]
    fn blocks_keep_their_bytes_and_few_are_kept_once_freed() {
        let (allocator, mut random) =
            (WithLargeBlocks(Mutex::new(Spares::NONE)), fastrand::Rng::with_seed(1));
        let layout = |size| Layout::from_size_align(size, 16).unwrap();
        let mut blocks: Vec<(*mut u8, usize, u8)> = Vec::new();
        for turn in 0..600 {
            let size = (LARGE_BYTES / 2 + random.usize(..LARGE_BYTES / 4)) << random.u32(..7);
            // SAFETY: each block is used within its size, and freed once with its layout.
            unsafe {
                let holds = |block, size, byte| {
                    let bytes = std::slice::from_raw_parts(block, size);
                    bytes.iter().step_by(1021).chain(bytes.last()).all(|&found: &u8| found == byte)
                };
                let block = match (blocks.len() > 8, random.bool()) {
                    (false, true) => allocator.alloc(layout(size)),
                    (false, false) => {
                        let block = allocator.alloc_zeroed(layout(size));
                        assert!(holds(block, size, 0));
                        block
                    }
                    (true, frees) => {
                        let (block, old, byte) = blocks.swap_remove(random.usize(..blocks.len()));
                        assert!(holds(block, old, byte));
                        if frees {
                            allocator.dealloc(block, layout(old));
                            continue;
                        }
                        let block = allocator.realloc(block, layout(old), size);
                        assert!(holds(block, old.min(size), byte));
                        block
                    }
                };
                block.write_bytes(turn as u8 | 1, size);
                blocks.push((block, size, turn as u8 | 1));
            }
            let spares = lock(&allocator.0);
            let kept: usize = spares.blocks[..spares.count].iter().map(|block| block.1).sum();
            assert!(kept == spares.bytes && kept <= SPARE_BYTES);
        }
        assert!(lock(&allocator.0).bytes > SPARE_BYTES / 2);
    }
}
