//! A stream's keys, with what it takes to undo a turn's changes to them.

use arrow_array::ArrayRef;

use super::clocks::Clocks;
use super::key::Key;
use super::timers::Timers;
use crate::Result;
use crate::keys::Keys;
use crate::plan::Layers;
use crate::states::NO_GROUP;

const SPARE_KEYS: usize = 2048;

/// All that most rows need of their key: a row in the `span` ticks from `from` just joins `group`.
#[derive(Clone, Copy)]
pub(super) struct Hot {
    pub(super) from: i64,
    pub(super) span: u64,
    /// The time of the key's latest row, if the plan needs it.
    pub(super) latest: i64,
    pub(super) group: u32,
    /// Whether another shard has the key.
    pub(super) foreign: bool,
    /// Whether [`Table::before`] has the key.
    saved: bool,
}

impl Hot {
    const COLD: Self =
        Self { from: 0, span: 0, latest: i64::MIN, group: NO_GROUP, foreign: false, saved: false };
    const FOREIGN: Self = Self { from: i64::MIN, span: u64::MAX, foreign: true, ..Self::COLD };

    fn cool(&mut self) {
        self.span = 0;
    }
}

/// Which keys a stream keeps, of all that it sees.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub(super) struct Shard {
    pub(super) index: u64,
    pub(super) count: u64,
}

pub(super) struct Table {
    pub(super) ids: Keys,
    pub(super) hot: Vec<Hot>,
    /// `None` for a key that was forgotten.
    pub(super) keys: Vec<Option<Box<Key>>>,
    pub(super) live: usize,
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
            live: 0,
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
        self.save(id);
        self.hot[id as usize].cool();
        self.keys[id as usize].take().inspect(|_| self.live -= 1).unwrap_or_default()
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
        self.keys[id as usize] = Some(key);
        self.live += 1;
        self.most_live = self.most_live.max(self.live);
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
    }

    pub(super) fn roll_back(&mut self, plan: &Layers, clocks: &Clocks) {
        self.clock_timers.stop_ringing();
        self.idle_timers.stop_ringing();
        while let Some((id, latest)) = self.latest_before.pop() {
            self.hot[id as usize].latest = latest;
        }
        for (id, key) in std::mem::take(&mut self.before) {
            self.take(id);
            self.hot[id as usize].saved = false;
            if let Some(key) = key {
                self.install(plan, clocks, id, key);
            }
        }
    }

    pub(super) fn live_ids(&self) -> Vec<u32> {
        (0..self.keys.len()).filter(|&id| self.keys[id].is_some()).map(|id| id as u32).collect()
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
        let (mut fresh, live) = (Self::new(plan, self.shard), self.live_ids());
        let ids = fresh.ids.adopt(&self.ids, live.iter().copied())?;
        fresh.admit_new_ids()?;
        for (old, id) in live.into_iter().zip(ids) {
            fresh.hot[id as usize] = self.hot[old as usize];
            fresh.install(plan, clocks, id, self.keys[old as usize].take().unwrap_or_default());
        }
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
    }
}
