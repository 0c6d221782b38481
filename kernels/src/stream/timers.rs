//! Which keys to look at when a clock moves, so that a batch costs nothing for the other keys.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

/// Keys whose alarms were set, one after another, for the same time. On a grid most are.
type Alarms = (i64, SmallVec<u32, 4>);

/// At most one alarm per key. Alarms are never put off, only brought forward, so one may ring
/// early; the key then sets it again.
#[derive(Default)]
pub(super) struct Timers {
    /// The alarms that are being added to, and those that are being rung.
    newest: Alarms,
    ringing: Alarms,
    others: BinaryHeap<Reverse<Alarms>>,
    /// By key. `i64::MAX` is never.
    set_for: Vec<i64>,
}

#[inline]
fn time_of((time, keys): &Alarms) -> i64 {
    if keys.is_empty() { i64::MAX } else { *time }
}

impl Timers {
    #[inline]
    pub(super) fn set(&mut self, key: u32, time: i64) {
        if self.set_for.len() <= key as usize {
            self.set_for.resize(key as usize + 1, i64::MAX);
        }
        if time < self.set_for[key as usize] {
            self.set_for[key as usize] = time;
            if self.newest.0 != time {
                self.file_newest(time);
            }
            self.newest.1.push(key);
        }
    }

    fn file_newest(&mut self, time: i64) {
        let newest = std::mem::replace(&mut self.newest, (time, SmallVec::new()));
        self.others.extend((!newest.1.is_empty()).then_some(Reverse(newest)));
    }

    #[inline]
    pub(super) fn next(&self) -> i64 {
        let filed = self.others.peek().map_or(i64::MAX, |alarms| alarms.0.0);
        filed.min(time_of(&self.newest)).min(time_of(&self.ringing))
    }

    /// Takes a key whose alarm is set for `now` or earlier.
    #[inline(always)]
    pub(super) fn ring(&mut self, now: i64) -> Option<u32> {
        while time_of(&self.ringing) <= now || self.next() <= now {
            let Some(key) = self.ringing.1.pop() else {
                self.file_newest(i64::MAX);
                self.ringing = self.others.pop()?.0;
                continue;
            };
            if self.set_for[key as usize] == self.ringing.0 {
                self.set_for[key as usize] = i64::MAX;
                return Some(key);
            }
        }
        None
    }

    /// Puts the alarms that a failed turn had not yet rung back among the others.
    pub(super) fn stop_ringing(&mut self) {
        let ringing = std::mem::take(&mut self.ringing);
        self.others.extend((!ringing.1.is_empty()).then_some(Reverse(ringing)));
    }

    pub(super) fn memory_size(&self) -> usize {
        self.others.len() * size_of::<Alarms>()
            + self.set_for.len() * (size_of::<i64>() + size_of::<u32>())
    }
}
