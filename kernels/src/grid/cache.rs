//! Finds the slice of each row without a division.

use super::{Grid, Slice};
use crate::error::Result;

const FIRST_ENTRIES: usize = 16;
/// 2 MiB of entries. Beyond that a look-up misses the processor's caches, and dividing is as quick.
const MOST_ENTRIES: usize = 1 << 16;

/// Two neighbouring slices, `edges[0]..edges[1]` and `edges[1]..edges[2]`. Either may be empty.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Entry {
    edges: [i64; 3],
    covered: [bool; 2],
}

/// A direct-mapped table of slices. Time is cut into cells no wider than a typical slice, so that
/// one entry answers for a whole cell.
#[derive(Clone)]
pub(crate) struct SliceCache {
    grid: Grid,
    /// A power of two of them.
    entries: Vec<Entry>,
    /// A cell is `1 << shift` ticks wide.
    shift: u32,
    misses: usize,
    /// The slice of the last miss. One that is many cells wide misses in each.
    last: Slice,
}

impl SliceCache {
    pub fn new(grid: &Grid) -> Self {
        let (entries, shift) =
            (vec![Entry::default(); FIRST_ENTRIES], grid.typical_slice().ilog2());
        let last = Slice { from: 0, to: 0, covered: false };
        Self { grid: grid.clone(), entries, shift, misses: 0, last }
    }

    /// The same as [`Grid::slice`].
    #[inline]
    pub fn get(&mut self, time: i64) -> Result<Slice> {
        let Entry { edges, covered } = &self.entries[self.slot(time)];
        if time.wrapping_sub(edges[0]) as u64 >= edges[2].wrapping_sub(edges[0]) as u64 {
            return self.miss(time);
        }
        let side = usize::from(time >= edges[1]);
        Ok(Slice { from: edges[side], to: edges[side + 1], covered: covered[side] })
    }

    /// As [`get`](Self::get), for a time whose slice will hardly be asked for again.
    #[inline]
    pub fn get_once(&mut self, time: i64) -> Result<Slice> {
        if !(self.last.from..self.last.to).contains(&time) {
            self.last = self.grid.slice(time)?;
        }
        Ok(self.last)
    }

    #[inline]
    fn slot(&self, time: i64) -> usize {
        (time >> self.shift) as usize & (self.entries.len() - 1)
    }

    #[cold]
    fn miss(&mut self, time: i64) -> Result<Slice> {
        let slice = self.get_once(time)?;
        self.misses += 1;
        if self.misses > self.entries.len() && self.entries.len() < MOST_ENTRIES {
            // Each entry's new slot is one of its copies.
            self.entries = self.entries.repeat(4);
        }
        let neighbour = |other: i64| {
            let shares_cell = other >> self.shift == time >> self.shift;
            shares_cell.then(|| self.grid.slice(other).ok())?.filter(|found| *found != slice)
        };
        let (first, second) = match neighbour(slice.to) {
            Some(next) => (slice, next),
            None => match neighbour(slice.from.saturating_sub(1)) {
                Some(previous) => (previous, slice),
                None => (slice, Slice { from: slice.to, ..slice }),
            },
        };
        let slot = self.slot(time);
        self.entries[slot] = Entry {
            edges: [first.from, first.to, second.to],
            covered: [first.covered, second.covered],
        };
        Ok(slice)
    }
}
