//! Finds the groups of rows that come in no order, and folds the rows into them.

use super::SliceGroups;
use crate::aggregate::Arrival;
use crate::block::Block;
use crate::bounded::counting_sort::Cells;
use crate::bounded::regroup::{Regrouper, Shuffled, Table};
use crate::bounded::segment::{Labels, Segment};
use crate::grid::Slice;
use crate::plan::Layers;
use crate::states::NO_GROUP;
use crate::{Result, fetch};

/// Rows without a known group that are sorted together.
const MISSED_ROWS: usize = 2048;

impl SliceGroups {
    /// Whether a block's rows are better [taken as shuffled](Self::take_shuffled).
    pub(in crate::bounded) fn is_shuffled(&mut self, block: &Block, ids: &[u32]) -> bool {
        self.disorder.is_shuffled(block, ids, self.older.groups)
    }

    /// Folds a block of shuffled rows, or lets them wait in `regrouper` once their groups are too
    /// many to stay in cache.
    pub(in crate::bounded) fn take_shuffled(
        &mut self,
        plan: &Layers,
        (block, ids): (&Block, &mut [u32]),
        keys: usize,
        regrouper: &mut Option<Regrouper>,
        segment: &mut Segment,
    ) -> Result<()> {
        let slices = (self.slices_across(block) as usize).saturating_add(2);
        if regrouper.is_none() && slices.saturating_mul(keys) > plan.tuning.cached_groups() {
            let from = self.slices.get(block.extent.least)?.from;
            *regrouper =
                Regrouper::new(plan, Table { from, width: self.typical_slice, slices, keys });
        }
        let mut fold = |rows: Shuffled| self.fold_shuffled(plan, rows, keys, segment);
        match regrouper {
            Some(regrouper) => regrouper.push(block, ids, keys, fold),
            None => fold(Shuffled { block, ids, opened: &mut Vec::new(), slices }),
        }
    }

    /// Makes room for the groups of a table, and a little more. Growing would leave a copy behind.
    fn expect_shuffled(
        &mut self,
        plan: &Layers,
        slices: usize,
        keys: usize,
        segment: &mut Segment,
    ) {
        let groups = slices.saturating_mul(keys + keys / 64).min(64 * plan.tuning.partition_groups);
        // The first few groups lie in no order, so each row of theirs would miss the cache.
        if self.older.groups <= plan.tuning.partition_groups {
            self.older.forget_slots();
        }
        self.older.reserve(groups);
        segment.reserve(segment.labels.len() + groups);
        self.has_room_for_shuffled = true;
    }

    /// Folds shuffled rows, to which the cheaper ways would only give more groups.
    pub(in crate::bounded) fn fold_shuffled(
        &mut self,
        plan: &Layers,
        Shuffled { block, ids, opened, slices }: Shuffled,
        keys: usize,
        segment: &mut Segment,
    ) -> Result<()> {
        if slices > 0 && !self.has_room_for_shuffled {
            self.expect_shuffled(plan, slices, keys, segment);
        }
        let Segment { labels, states, .. } = segment;
        states.check_room(ids.len())?;
        let first_new = labels.len() as u32;
        let missed =
            self.older.known_groups(block, self.typical_slice.ilog2(), ids, plan.tuning.level);
        let mut any_outside = false;
        for rows in missed.chunks(MISSED_ROWS) {
            any_outside |= self.find_missed(block, rows, ids, keys, labels)?;
        }
        opened.extend(Some(first_new..labels.len() as u32).filter(|new| !new.is_empty()));
        states.extend_to(labels.len());
        let arrival = Arrival { shuffled_among: Some(opened), ..Arrival::default() };
        states.update_each(plan, block, ids, any_outside, arrival)
    }

    /// Replaces the keys of the `missed` rows with their groups. Returns whether any has none.
    fn find_missed(
        &mut self,
        block: &Block,
        missed: &[u32],
        ids: &mut [u32],
        keys: usize,
        labels: &mut Labels,
    ) -> Result<bool> {
        let mut inside = Vec::with_capacity(missed.len());
        for row in missed.iter().map(|&row| row as usize) {
            match self.slices.get(block.times[row])? {
                Slice { from, to, covered: true } => inside.push((from, to, row)),
                _ => ids[row] = NO_GROUP,
            }
        }
        // The groups of a slice then lie side by side, which is how they are read.
        let inside = roughly_by_slice(&inside);
        for rows in inside.chunks(fetch::ROWS) {
            self.older.fetch(rows.iter().map(|&(from, _, row)| (from, ids[row])));
            for &(from, _, row) in rows {
                ids[row] = self.older.group(from, ids[row], keys, labels);
            }
        }
        for &(from, to, _) in inside.chunk_by(|a, b| a.0 == b.0).map(|rows| &rows[0]) {
            self.older.recall(from..to, self.typical_slice.ilog2());
        }
        Ok(inside.len() < missed.len())
    }
}

/// Rows with the edges of their slices, sorted by those unless they are much closer than usual.
fn roughly_by_slice(rows: &[(i64, i64, usize)]) -> Vec<(i64, i64, usize)> {
    let starts = || rows.iter().map(|row| row.0);
    let Some((least, greatest)) = starts().min().zip(starts().max()) else { return Vec::new() };
    let order = Cells::new(least, greatest, rows.len()).order(starts());
    order.iter().map(|&index| rows[index as usize]).collect()
}
