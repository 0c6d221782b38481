//! Which keys to look at when a clock moves, so that a batch costs nothing for the other keys.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// At most one alarm per key. Alarms are never put off, only brought forward, so one may ring
/// early; the key then sets it again.
#[derive(Default)]
pub(super) struct Timers {
    heap: BinaryHeap<Reverse<(i64, u32)>>,
    /// By key. `i64::MAX` is never.
    set_for: Vec<i64>,
}

impl Timers {
    #[inline]
    pub(super) fn set(&mut self, key: u32, time: i64) {
        if self.set_for.len() <= key as usize {
            self.set_for.resize(key as usize + 1, i64::MAX);
        }
        if time < self.set_for[key as usize] {
            self.set_for[key as usize] = time;
            self.heap.push(Reverse((time, key)));
        }
    }

    #[inline]
    pub(super) fn next(&self) -> i64 {
        self.heap.peek().map_or(i64::MAX, |alarm| alarm.0.0)
    }

    /// Takes a key whose alarm is set for `now` or earlier.
    pub(super) fn ring(&mut self, now: i64) -> Option<u32> {
        while self.next() <= now {
            let Reverse((time, key)) = self.heap.pop()?;
            if self.set_for[key as usize] == time {
                self.set_for[key as usize] = i64::MAX;
                return Some(key);
            }
        }
        None
    }

    pub(super) fn memory_size(&self) -> usize {
        self.heap.len() * size_of::<(i64, u32)>() + size_of_val(&self.set_for[..])
    }
}
