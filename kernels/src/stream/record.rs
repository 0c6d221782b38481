//! The stored form of some keys' state. A snapshot is one record of all keys; a log of changes has
//! one for each turn, of the keys that it touched.
//!
//! ```text
//! Head, the number of keys, then for each key:
//!     its value; None if it is forgotten, or else its latest time, its Key, and for each pane:
//!         which of the key's earlier panes it continues, and whether it has new rows
//! then for each aggregate, the state of each pane's new rows
//! ```

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Stream;
use super::clocks::Clocks;
use super::key::Key;
use crate::grid::{Bounds, Grid};
use crate::plan::Geometry;
use crate::{Result, stored};

#[derive(Serialize, Deserialize)]
pub(super) struct Head {
    pub(super) turns: u64,
    pub(super) next_position: i64,
    pub(super) clocks: Clocks,
}

/// Where a pane's rows come from.
#[derive(Serialize, Deserialize)]
struct Descent {
    /// Indices among the key's earlier panes.
    continues: SmallVec<u32, 2>,
    has_new_rows: bool,
}

impl Stream {
    /// Appends a record of everything.
    pub(super) fn write_state(&self, out: &mut Vec<u8>) -> Result<()> {
        let head =
            Head { turns: self.turns, next_position: self.next_position, clocks: self.clocks };
        self.write_record(&head, &self.table.live_ids(), out, |_, group| {
            (SmallVec::new(), Some(group))
        })
    }

    /// If changes are tracked, logs those of the turn that is about to commit.
    pub(super) fn log_turn(&mut self, head: &Head) -> Result<()> {
        if self.changes.is_none() {
            return Ok(());
        }
        let before = self
            .table
            .before
            .iter()
            .flat_map(|(_, key)| key)
            .flat_map(|key| key.all_panes().zip(0..));
        let mut earlier: HashMap<u32, u32> = HashMap::with_capacity(self.table.before.len());
        earlier.extend(before.map(|(pane, index)| (pane.group, index)));
        let ids: Vec<u32> = self.table.before.iter().map(|entry| entry.0).collect();
        let mut record = Vec::new();
        self.write_record(head, &ids, &mut record, |stream, group| {
            let continues =
                stream.ledger.old_members(group).filter_map(|old| earlier.get(&old).copied());
            (continues.collect(), stream.ledger.increment(group))
        })?;
        self.changes.get_or_insert_default().append(&mut record);
        Ok(())
    }

    /// `descent` gives the earlier panes that a pane's group continues, and the group of its new rows.
    fn write_record(
        &self,
        head: &Head,
        ids: &[u32],
        out: &mut Vec<u8>,
        descent: impl Fn(&Self, u32) -> (SmallVec<u32, 2>, Option<u32>),
    ) -> Result<()> {
        stored::write(&(head, ids.len()), out)?;
        let mut groups = Vec::new();
        for &id in ids {
            self.table.ids.write(id, out)?;
            let key = self.table.get(id);
            let key = key.as_deref();
            stored::write(&key.map(|key| (self.table.hot[id as usize].latest, key)), out)?;
            for pane in key.into_iter().flat_map(Key::all_panes) {
                let (continues, new_rows) = descent(self, pane.group);
                stored::write(&Descent { continues, has_new_rows: new_rows.is_some() }, out)?;
                groups.extend(new_rows);
            }
        }
        self.ledger.states.write(&groups, out)
    }

    /// Takes one record from the front of `bytes`.
    pub(super) fn read_record(
        &mut self,
        bytes: &mut &[u8],
        expected_turn: Option<u64>,
    ) -> Result<()> {
        let plan = self.plan.clone();
        let (head, count): (Head, usize) = stored::read(bytes)?;
        if let Some(expected) = expected_turn.filter(|&expected| expected != head.turns) {
            return Err(crate::Error::Snapshot(format!(
                "these changes are number {}, but the stream needs number {expected}; apply all changes since the snapshot, once and in order",
                head.turns
            )));
        }
        let counts = [
            head.turns,
            head.clocks.rows_in,
            head.clocks.late,
            head.clocks.outside,
            head.clocks.emitted,
        ];
        if head.next_position < 0 || counts.iter().any(|&count| count > i64::MAX as u64) {
            return Err(stored::corrupt("a count is out of range"));
        }
        if self.clocks.first.is_none() {
            (self.aligned, self.slices) = (super::aligned(&plan.0, head.clocks.first)?, None);
        }
        (self.turns, self.next_position, self.clocks) =
            (head.turns, head.next_position, head.clocks);
        let mut with_new_rows = Vec::new();
        for _ in 0..count {
            let id = self.table.ids.read(bytes)?;
            self.table.admit_new_ids()?;
            let mut earlier: Vec<Option<u32>> =
                self.table.take(id).all_panes().map(|pane| Some(pane.group)).collect();
            let stored: Option<(i64, Box<Key>)> = stored::read(bytes)?;
            self.table.set_latest(id, stored.as_ref().map_or(i64::MIN, |stored| stored.0));
            if let Some((_, mut key)) = stored {
                check(&key, &plan.0.geometry, self.aligned.as_ref().or(plan.0.geometry.grid()))?;
                for pane in key.all_panes_mut() {
                    let descent: Descent = stored::read(bytes)?;
                    pane.group = self.inherit(&descent, &mut earlier)?;
                    with_new_rows.extend(descent.has_new_rows.then_some(pane.group));
                }
                self.table.install(&plan.0, &self.clocks, id, key);
            }
            earlier.into_iter().flatten().for_each(|group| self.ledger.release(group));
        }
        self.ledger.states.read(&with_new_rows, bytes)?;
        self.table.commit();
        self.ledger.commit();
        self.tidy(false);
        Ok(())
    }

    /// The group of a pane, with the earlier panes that it continues attached.
    fn inherit(&mut self, descent: &Descent, earlier: &mut [Option<u32>]) -> Result<u32> {
        let mut head = None;
        for &index in &descent.continues {
            let group = earlier
                .get_mut(index as usize)
                .and_then(Option::take)
                .ok_or_else(|| stored::corrupt("a slice is missing"))?;
            match head {
                Some(head) => self.ledger.attach(head, group),
                None => head = Some(group),
            }
        }
        match head {
            Some(head) => Ok(head),
            None if descent.has_new_rows => {
                self.ledger.states.check_room(1).map(|()| self.ledger.open())
            }
            None => Err(stored::corrupt("a slice has no rows")),
        }
    }
}

/// Fails unless the key is as the engine assumes.
fn check(key: &Key, geometry: &Geometry, grid: Option<&Grid>) -> Result<()> {
    let is_on_grid = |window: Bounds| {
        let first = grid.and_then(|grid| grid.window_after(window.to.saturating_sub(1)));
        window.from <= window.to
            && first.is_some_and(|first| {
                first.to == window.to && (first.from <= window.from || geometry.is_endless())
            })
    };
    if !key.previous.is_none_or(is_on_grid) {
        return Err(stored::corrupt("a key's last window is not on the grid"));
    }
    let in_order = key.panes.iter().all(|pane| pane.from <= pane.last)
        && key.panes.is_sorted_by(|a, b| a.last < b.from);
    let fits = key
        .numbering
        .as_ref()
        .is_none_or(|numbering| numbering.rows >= 0 && matches!(geometry, Geometry::Count(_)));
    if in_order && fits { Ok(()) } else { Err(stored::corrupt("a key's slices are out of order")) }
}
