//! The groups of rows that went back in time for their key.

use std::hash::BuildHasher;
use std::hint::select_unpredictable;
use std::iter::repeat;
use std::ops::Range;

use fearless_simd::Level;
use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};

use super::segment::Labels;
use crate::block::Block;
use crate::fetch;
use crate::states::NO_GROUP;
use crate::tuning::vectorised;

/// Slots by key that slices may have, whatever their groups.
const FREE_SLOTS: usize = 1 << 20;
/// Further slots that each group pays for. They then take a quarter of what it does.
const SLOTS_PER_GROUP: usize = 6;

/// No more slots than this stay in cache.
const CACHED_SLOTS: usize = 1 << 16;
/// 24 MiB of them, for half as many slices.
const MOST_RECALLED_CELLS: usize = 1 << 20;

/// Where a slice's slots start, and how many it has.
type Slots = (u32, u32);

/// A cell of time that at most one edge of slices divides.
#[derive(Clone, Copy, Default)]
struct Recalled {
    /// That edge, or else the cell's start. It also tells which cell this is.
    edge: i64,
    /// Those of the slices before the edge and from it on. One that is not known has none.
    slots: [Slots; 2],
}

/// A slice has a slot for each key for as long as groups fill enough of them, since those stay in
/// cache. The other groups are hashed.
#[derive(Default)]
pub(super) struct Revisited {
    slices: HashMap<i64, Slots>,
    /// Some entries of `slices` by cell of time. There are a power of two.
    recalled: Vec<Recalled>,
    slots: Vec<u32>,
    /// The start of a slice, a key, and their group.
    hashed: HashTable<(i64, u32, u32)>,
    hasher: RandomState,
    pub(super) groups: usize,
}

impl Revisited {
    /// Makes room for the slots of a table of about this many groups.
    pub(super) fn reserve(&mut self, groups: usize) {
        self.slots.reserve_exact((groups + groups / 4).saturating_sub(self.slots.len()));
    }

    /// Gives later rows new groups.
    pub(super) fn forget_slots(&mut self) {
        *self = Self { groups: self.groups, ..Self::default() };
    }

    /// Lets [`known_groups`](Self::known_groups) find a slice. Cells are `1 << shift` ticks wide, and
    /// as a rule no slice is narrower, or as wide as four.
    pub(super) fn recall(&mut self, Range { start: from, end: to }: Range<i64>, shift: u32) {
        let Some(&slots) = self.slices.get(&from) else { return };
        let cells = (2 * self.slices.len()).clamp(256, MOST_RECALLED_CELLS).next_power_of_two();
        if self.recalled.len() < cells {
            // Each entry's new cell is one of its copies.
            let entries = self.recalled.iter().copied().cycle().chain(repeat(Default::default()));
            self.recalled = entries.take(cells).collect();
        }
        for cell in (from >> shift..=(to - 1) >> shift).take(8) {
            let (edge, side) = match to >> shift == cell {
                false => (from.max(cell << shift), 1),
                true if from <= cell << shift => (to, 0),
                true => continue,
            };
            let recalled = &mut self.recalled[cell as usize & (cells - 1)];
            if recalled.edge != edge {
                *recalled = Recalled { edge, ..Recalled::default() };
            }
            recalled.slots[side] = slots;
        }
    }

    /// Replaces the keys in `ids` with their groups, and returns the rows for which it knows none.
    pub(super) fn known_groups(
        &self,
        block: &Block,
        shift: u32,
        ids: &mut [u32],
        level: Level,
    ) -> Vec<u32> {
        if self.recalled.is_empty() {
            return (0..ids.len() as u32).collect();
        }
        if self.slots.len() > CACHED_SLOTS {
            self.fetch_slots(block, shift);
        }
        // In short loops of their own, the cache misses of many rows overlap.
        let mut groups = vec![0; ids.len()];
        vectorised!(level, self.find_slots(&block.times, shift, ids, &mut groups));
        for group in &mut groups {
            *group = *self.slots.get(*group as usize).unwrap_or(&NO_GROUP);
        }
        if !groups.contains(&NO_GROUP) {
            ids.copy_from_slice(&groups);
            return Vec::new();
        }
        let (mut missed, mut count) = (vec![0; ids.len()], 0);
        for ((id, group), row) in ids.iter_mut().zip(groups).zip(0..) {
            (*id, missed[count]) = (select_unpredictable(group == NO_GROUP, *id, group), row);
            count += usize::from(group == NO_GROUP);
        }
        missed.truncate(count);
        missed
    }

    /// Fetches the slots of a block's slices, as far as its rows are worth that.
    fn fetch_slots(&self, block: &Block, shift: u32) {
        let cells = block.extent.least >> shift..=block.extent.greatest >> shift;
        let (mut room, mut last, mask) = (8 * block.len(), (0, 0), self.recalled.len() - 1);
        for slots in
            cells.take(block.len() / 4).flat_map(|cell| &self.recalled[cell as usize & mask].slots)
        {
            if (1..=room).contains(&(slots.1 as usize))
                && std::mem::replace(&mut last, *slots) != *slots
            {
                fetch::all(&self.slots, slots.0..slots.0 + slots.1);
                room -= slots.1 as usize;
            }
        }
    }

    /// Sets each row's slot, or one past all if it is not recalled.
    #[inline(always)]
    fn find_slots(&self, times: &[i64], shift: u32, keys: &[u32], found: &mut [u32]) {
        let mask = self.recalled.len() - 1;
        let (recalled, cell_width) = (&self.recalled[..=mask], 1_u64 << shift);
        for ((found, &time), &key) in found.iter_mut().zip(times).zip(keys) {
            let Recalled { edge, slots } = &recalled[(time >> shift) as usize & mask];
            let (start, count) = slots[usize::from(time >= *edge)];
            let count = select_unpredictable(((time ^ edge) as u64) < cell_width, count, 0);
            *found = select_unpredictable(key < count, start.wrapping_add(key), u32::MAX);
        }
    }

    /// Starts to fetch what [`group`](Self::group) would read of the hash table for these slices
    /// and keys.
    pub(super) fn fetch(&self, wanted: impl Iterator<Item = (i64, u32)>) {
        if !self.hashed.is_empty() {
            let hashes: Vec<_> = wanted.map(|pair| self.hasher.hash_one(pair)).collect();
            fetch::Buckets::of(&self.hashed).fetch(&hashes);
        }
    }

    /// The group of a key, one of `keys`, in the slice that starts at `from`.
    #[inline(always)]
    pub(super) fn group(&mut self, from: i64, key: u32, keys: usize, labels: &mut Labels) -> u32 {
        let group = match self.slices.get(&from) {
            Some(&(start, count)) if key < count => &mut self.slots[(start + key) as usize],
            _ => return self.without_slot(from, key, keys, labels),
        };
        if *group == NO_GROUP {
            (*group, self.groups) = (labels.push(key, from), self.groups + 1);
        }
        *group
    }

    #[inline(never)]
    fn without_slot(&mut self, from: i64, key: u32, keys: usize, labels: &mut Labels) -> u32 {
        let hash = self.hasher.hash_one((from, key));
        if let Some(&(.., group)) =
            self.hashed.find(hash, |entry| (entry.0, entry.1) == (from, key))
        {
            return group;
        }
        let (group, start) = (labels.push(key, from), self.slots.len());
        self.groups += 1;
        // Keys may still be turning up, so leave them room.
        let count = keys + keys / 4;
        if start + count <= (FREE_SLOTS + SLOTS_PER_GROUP * self.groups).min(u32::MAX as usize) {
            if let Some((old, count)) = self.slices.insert(from, (start as u32, count as u32)) {
                self.slots.extend_from_within(old as usize..(old + count) as usize);
            }

            self.slots.resize(start + count, NO_GROUP);
            self.slots[start + key as usize] = group;
        } else {
            let rehash = |&(from, key, _): &_| self.hasher.hash_one((from, key));
            self.hashed.insert_unique(hash, (from, key, group), rehash);
        }
        group
    }

    pub(super) fn memory_size(&self) -> usize {
        self.slices.allocation_size()
            + size_of_val(&self.recalled[..])
            + size_of_val(&self.slots[..])
            + self.hashed.allocation_size()
    }
}
