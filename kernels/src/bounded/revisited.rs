//! The groups of rows that went back in time for their key.

use hashbrown::HashMap;

use super::segment::Labels;
use crate::fetch;
use crate::keys::first_look;
use crate::states::NO_GROUP;

/// Slots by key that slices may have, whatever their groups.
const FREE_SLOTS: usize = 1 << 20;
/// Further slots that each group pays for. They then take a quarter of what it does.
const SLOTS_PER_GROUP: usize = 6;

const RECALLED_SLICES: usize = 1 << 12;

/// A slice has a slot for each key for as long as groups fill enough of them, since those stay in
/// cache. The other groups are hashed.
#[derive(Default)]
pub(super) struct Revisited {
    /// Where each slice's slots start, and how many it has.
    slices: HashMap<i64, (u32, u32)>,
    /// Some entries of `slices`, by time.
    recalled: Vec<(i64, (u32, u32))>,
    slots: Vec<u32>,
    hashed: HashMap<(i64, u32), u32>,
    pub(super) groups: usize,
}

impl Revisited {
    /// Makes room for the slots of a table of about this many groups.
    pub(super) fn reserve(&mut self, groups: usize) {
        self.slots.reserve_exact((groups + groups / 4).saturating_sub(self.slots.len()));
    }

    /// Where a key's group in the slice that starts at `from` would be, or a number beyond all slots.
    /// No two slices start less than `1 << shift` apart, as a rule.
    #[inline(always)]
    pub(super) fn slot(&mut self, from: i64, shift: u32, key: u32) -> u32 {
        let Some(known) = self.recalled.get_mut((from >> shift) as usize % RECALLED_SLICES) else {
            return u32::MAX;
        };
        if known.0 != from || key >= known.1.1 {
            *known = (from, self.slices.get(&from).copied().unwrap_or_default());
        }
        let (start, count) = known.1;
        fetch::hint(self.slots.as_ptr().wrapping_add(start as usize + key as usize));
        if key < count { start + key } else { u32::MAX }
    }

    /// Sets `ids` to the groups in `slots`, and returns the rows that have none yet. So short a loop
    /// has many cache misses in flight at once.
    pub(super) fn known_groups(&self, slots: &[u32], ids: &mut [u32]) -> Vec<usize> {
        let group =
            |slot| self.slots.get(slot as usize).copied().filter(|&group| group != NO_GROUP);
        first_look(slots.iter().copied(), ids, group)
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
        if let Some(&group) = self.hashed.get(&(from, key)) {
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
            self.recalled.resize(RECALLED_SLICES, Default::default());
            self.slots.resize(start + count, NO_GROUP);
            self.slots[start + key as usize] = group;
        } else {
            self.hashed.insert((from, key), group);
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
