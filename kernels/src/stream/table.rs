//! A stream's keys, with what it takes to undo a turn's changes to them.

use std::borrow::Cow;

use arrow_array::ArrayRef;

use super::clocks::Clocks;
use super::cohorts::Cohorts;
use super::hot::Hot;
use super::key::Key;
use super::timers::Timers;
use crate::Result;
use crate::keys::Keys;
use crate::plan::Layers;

const SPARE_KEYS: usize = 2048;

/// Which keys a stream keeps, of all that it sees.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(super) struct Shard {
    pub(super) index: u64,
    pub(super) count: u64,
}

pub(super) struct Table {
    pub(super) ids: Keys,
    pub(super) hot: Vec<Hot>,
    /// `None` for a key that was forgotten, or whose panes are all in cohorts.
    pub(super) keys: Vec<Option<Box<Key>>>,
    pub(super) cohorts: Cohorts,
    /// The keys that are in either, now and when the turn began.
    pub(super) live: usize,
    live_before: usize,
    pub(super) shard: Shard,
    /// Keys that may have rows that no result has shown, under `update_every`.
    pub(super) waiting: Vec<u32>,
    /// Set by the shared clock.
    pub(super) clock_timers: Timers,
    /// Set by the latest time, for `key_ttl`.
    pub(super) idle_timers: Timers,
    /// The keys that this turn may have changed, as they were.
    pub(super) before: Vec<(u32, Option<Box<Key>>)>,
    /// Copies of earlier turns, to be overwritten.
    #[allow(clippy::vec_box, reason = "the boxes are what is reused")]
    spare: Vec<Box<Key>>,
    /// Earlier values of [`Hot::latest`] in this turn, oldest first.
    pub(super) latest_before: Vec<(u32, i64)>,
    /// Since the ids were last renumbered.
    most_live: usize,
    rows_since_renumbered: usize,
}

impl Table {
    pub(super) fn new(plan: &Layers, shard: Shard) -> Self {
        Self {
            ids: Keys::new(&plan.key_codecs, plan.tuning.level),
            hot: Vec::new(),
            keys: Vec::new(),
            cohorts: Cohorts::new(),
            live: 0,
            live_before: 0,
            shard,
            waiting: Vec::new(),
            clock_timers: Timers::default(),
            idle_timers: Timers::default(),
            before: Vec::new(),
            spare: Vec::new(),
            latest_before: Vec::new(),
            most_live: 0,
            rows_since_renumbered: 0,
        }
    }

    pub(super) fn intern(
        &mut self,
        arrays: &[ArrayRef],
        rows: usize,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        self.rows_since_renumbered = self.rows_since_renumbered.saturating_add(rows);
        self.ids.intern(arrays, rows, ids)?;
        self.admit_new_ids()
    }

    pub(super) fn admit_new_ids(&mut self) -> Result<()> {
        let mut scratch = Vec::new();
        for id in self.hot.len()..self.ids.len() {
            let Shard { index, count } = self.shard;
            let is_own =
                count == 1 || self.ids.shared_hash(id as u32, &mut scratch)? % count == index;
            self.hot.push(if is_own { Hot::COLD } else { Hot::FOREIGN });
            self.keys.push(None);
        }
        Ok(())
    }

    /// Notes a key as it is, unless this turn already has.
    #[inline]
    pub(super) fn save(&mut self, id: u32) {
        let hot = &self.hot[id as usize];
        if !hot.saved && !hot.foreign {
            self.save_anew(id);
        }
    }

    #[inline(never)]
    fn save_anew(&mut self, id: u32) {
        self.hot[id as usize].saved = true;
        let copy = self.keys[id as usize].as_ref().map(|key| {
            let mut copy = self.spare.pop().unwrap_or_default();
            Key::clone_from(&mut copy, key);
            copy
        });
        self.before.push((id, copy));
    }

    /// Takes a key out to change it. Its rows leave the fast path until it is warmed again.
    #[inline]
    pub(super) fn take(&mut self, id: u32) -> Box<Key> {
        let mut key = self.take_without_cohorts(id);
        if self.cohorts.has(id) {
            key.append(self.cohorts.panes(id));
            self.cohorts.move_out(id);
            self.live -= 1;
        }
        key
    }

    /// As [`take`](Self::take), for work on panes that are older than the key's cohorts.
    #[inline]
    pub(super) fn take_without_cohorts(&mut self, id: u32) -> Box<Key> {
        self.save(id);
        self.hot[id as usize].cool();
        let key = self.keys[id as usize].take();
        self.live -= usize::from(key.is_some() && !self.cohorts.has(id));
        key.unwrap_or_default()
    }

    /// A key with all its panes, unless it was forgotten.
    pub(super) fn get(&self, id: u32) -> Option<Cow<'_, Key>> {
        let mut key = self.keys[id as usize].as_deref().map(Cow::Borrowed);
        if self.cohorts.has(id) {
            key.get_or_insert_default().to_mut().append(self.cohorts.panes(id));
        }
        key
    }

    #[inline]
    pub(super) fn join_cohort(&mut self, id: u32, group: u32) {
        self.count_if_new(id);
        self.cohorts.join(id, group);
    }

    /// Takes note that a cohort with a pane of the key has closed.
    #[inline]
    pub(super) fn leave_cohort(&mut self, id: u32) {
        if !self.cohorts.has(id) {
            self.hot[id as usize].cool();
            self.live -= usize::from(self.keys[id as usize].is_none());
        }
    }

    /// Moves all panes to their keys.
    pub(super) fn dissolve_cohorts(&mut self, plan: &Layers, clocks: &Clocks) {
        if self.cohorts.frontier().is_some() {
            for id in self.live_ids() {
                let key = self.take(id);
                self.put(plan, clocks, id, key);
            }
            self.cohorts = Cohorts::new();
            self.commit();
        }
    }

    #[inline]
    fn is_live(&self, id: u32) -> bool {
        self.keys[id as usize].is_some() || self.cohorts.has(id)
    }

    #[inline]
    fn count_if_new(&mut self, id: u32) {
        self.live += usize::from(!self.is_live(id));
        self.most_live = self.most_live.max(self.live);
    }

    /// Puts a key back, and sets its timers.
    #[inline]
    pub(super) fn put(&mut self, plan: &Layers, clocks: &Clocks, id: u32, key: Box<Key>) {
        let (rules, own) = (&plan.rules, self.hot[id as usize].latest);
        // A key without rows is forgotten when the shared clock catches up with its own.
        let is_ahead = !key.holds_rows && key.clock > clocks.shared(rules);
        self.clock_timers.set(id, if is_ahead { key.wake.min(key.clock) } else { key.wake });
        if let Some(ttl) = rules.key_ttl {
            match clocks.is_idle(rules, own) {
                false => self
                    .idle_timers
                    .set(id, own.saturating_add(ttl).max(clocks.now().saturating_add(1))),
                true if rules.watermark.is_none() => {
                    self.idle_timers.set(id, key.wake.saturating_add(rules.idle_delay))
                }
                true => {}
            }
        }
        self.count_if_new(id);
        self.keys[id as usize] = Some(key);
    }

    #[inline]
    pub(super) fn set_latest(&mut self, id: u32, time: i64) {
        let before = std::mem::replace(&mut self.hot[id as usize].latest, time);
        self.latest_before.push((id, before));
    }

    /// As [`put`](Self::put), for a key that comes from elsewhere.
    pub(super) fn install(&mut self, plan: &Layers, clocks: &Clocks, id: u32, key: Box<Key>) {
        if plan.rules.update_every.is_some() && key.panes.iter().any(|pane| pane.waiting) {
            self.waiting.push(id);
        }
        let is_overdue = clocks.is_idle(&plan.rules, self.hot[id as usize].latest);
        self.put(plan, clocks, id, key);
        if is_overdue {
            self.idle_timers.set(id, clocks.now());
        }
    }

    pub(super) fn commit(&mut self) {
        for (id, copy) in self.before.drain(..) {
            self.hot[id as usize].saved = false;
            self.spare.extend(copy.filter(|_| self.spare.len() < SPARE_KEYS));
        }
        self.latest_before.clear();
        self.cohorts.commit();
        self.live_before = self.live;
    }

    pub(super) fn roll_back(&mut self, plan: &Layers, clocks: &Clocks) {
        self.clock_timers.stop_ringing();
        self.idle_timers.stop_ringing();
        while let Some((id, latest)) = self.latest_before.pop() {
            self.hot[id as usize].latest = latest;
        }
        for (id, key) in std::mem::take(&mut self.before) {
            self.take_without_cohorts(id);
            self.hot[id as usize].saved = false;
            if let Some(key) = key {
                self.install(plan, clocks, id, key);
            }
        }
        self.cohorts.roll_back(|id| self.hot[id as usize].cool());
        self.live = self.live_before;
    }

    pub(super) fn live_ids(&self) -> Vec<u32> {
        (0..self.keys.len() as u32).filter(|&id| self.is_live(id)).collect()
    }

    /// Gives up the ids of forgotten keys, once they outnumber the others. Keys that come back
    /// after every window are not worth it, so unless `now`, it waits until rows have paid for it.
    pub(super) fn renumber(&mut self, plan: &Layers, clocks: &Clocks, now: bool) -> Result<()> {
        let outnumber = |live: usize| {
            let in_all_shards = (2 * live).saturating_mul(self.shard.count as usize);
            self.keys.len() >= in_all_shards.saturating_add(plan.tuning.forgotten_keys)
        };
        let is_paid_for =
            now || outnumber(self.most_live) || self.rows_since_renumbered / 8 >= self.keys.len();
        if plan.key_codecs.is_empty() || !outnumber(self.live) || !is_paid_for {
            return Ok(());
        }
        self.dissolve_cohorts(plan, clocks);
        let (mut fresh, live) = (Self::new(plan, self.shard), self.live_ids());
        let ids = fresh.ids.adopt(&self.ids, live.iter().copied())?;
        fresh.admit_new_ids()?;
        for (old, id) in live.into_iter().zip(ids) {
            fresh.hot[id as usize] = self.hot[old as usize];
            fresh.install(plan, clocks, id, self.keys[old as usize].take().unwrap_or_default());
        }
        fresh.commit();
        *self = fresh;
        Ok(())
    }

    pub(super) fn memory_size(&self) -> usize {
        let timers = self.clock_timers.memory_size() + self.idle_timers.memory_size();
        self.ids.memory_size()
            + size_of_val(&self.hot[..])
            + size_of_val(&self.keys[..])
            + (self.live + self.spare.len()) * size_of::<Key>()
            + timers
            + self.cohorts.memory_size()
    }
}
