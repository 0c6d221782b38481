//! The states of all a plan's aggregates, by group. A group is some rows of one key and slice.

use std::borrow::Cow;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer};

use crate::aggregate::{Accumulator, Arrival, Cold, Groups, Growth, Rows, Run};
use crate::block::Block;
use crate::fetch::Ahead;
use crate::keys::too_many;
use crate::plan::{Layers, Task};
use crate::tuning::vectorised;
use crate::{Result, limits};

/// The group of a row that is in no window.
pub(crate) const NO_GROUP: u32 = u32::MAX;

pub(crate) struct States {
    accumulators: Vec<Box<dyn Accumulator>>,
    groups: usize,
    free: Vec<u32>,
    /// Taken from `free` since the last update.
    reused: Vec<u32>,
}

impl States {
    pub(crate) fn new(plan: &Layers) -> Self {
        let accumulators = plan.metrics.tasks.iter().map(|task| task.prototype.fresh()).collect();
        Self { accumulators, groups: 0, free: Vec::new(), reused: Vec::new() }
    }

    pub(crate) fn accumulator(&self, task: usize) -> &dyn Accumulator {
        self.accumulators[task].as_ref()
    }

    /// One more than the greatest group.
    pub(crate) fn len(&self) -> usize {
        self.groups
    }

    /// Fails unless `more` groups can be added.
    pub(crate) fn check_room(&self, more: usize) -> Result<()> {
        match self.groups.saturating_add(more) <= limits::GROUPS {
            true => Ok(()),
            false => Err(too_many("open slices of keys")),
        }
    }

    pub(crate) fn reserve(&mut self, groups: usize) {
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.reserve(groups));
    }

    /// Numbers groups up to `groups`, for a caller that never frees any.
    pub(crate) fn extend_to(&mut self, groups: usize) {
        self.groups = groups;
    }

    /// A new group. The next update or read must give it a row.
    pub(crate) fn allocate(&mut self) -> u32 {
        if let Some(group) = self.free.pop() {
            self.reused.push(group);
            return group;
        }
        self.groups += 1;
        (self.groups - 1) as u32
    }

    pub(crate) fn free(&mut self, groups: &[u32]) {
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.clear(groups));
        self.free.extend_from_slice(groups);
    }

    /// Renumbers the groups by their places in `order`, which has each once. None may be free.
    pub(crate) fn arrange(&mut self, order: &[u32]) {
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.arrange(order));
    }

    /// Merges each `(from, into)`. The caller frees `from`.
    pub(crate) fn merge(&mut self, moves: &[(u32, u32)]) {
        self.accumulators.iter_mut().for_each(|accumulator| accumulator.merge(moves));
    }

    /// Adds each row to its group. With `any_outside`, some may have [`NO_GROUP`].
    pub(crate) fn update_each(
        &mut self,
        plan: &Layers,
        block: &Block,
        groups: &[u32],
        any_outside: bool,
        arrival: Arrival<'_>,
    ) -> Result<()> {
        if let Some(runs) = long_runs(plan, groups) {
            return self.update_runs(plan, block, &runs);
        }
        let inside = any_outside.then(|| {
            BooleanBuffer::collect_bool(groups.len(), |row| groups[row] != NO_GROUP).into()
        });
        let among = arrival.shuffled_among.unwrap_or_default();
        let cold = match among.iter().map(Range::len).sum() {
            count if (1..=4 * groups.len()).contains(&count) => Cold::Among(among),
            _ if are_scattered(groups) => Cold::Each(groups),
            _ => Cold::None,
        };
        self.update(plan, block, Groups::Each(groups), inside, arrival, cold)
    }

    pub(crate) fn update_runs(&mut self, plan: &Layers, block: &Block, runs: &[Run]) -> Result<()> {
        self.update(plan, block, Groups::Runs(runs), None, Arrival::default(), Cold::None)
    }

    fn update(
        &mut self,
        plan: &Layers,
        block: &Block,
        groups: Groups<'_>,
        inside: Option<NullBuffer>,
        arrival: Arrival<'_>,
        cold: Cold<'_>,
    ) -> Result<()> {
        let growth = Growth { groups: self.groups, reused: &self.reused };
        let mut unread = 0;
        for (turn, &widest) in plan.metrics.widest_first.iter().enumerate() {
            let index = if matches!(groups, Groups::Runs(_)) { widest } else { turn };
            let (accumulator, task) = (&mut self.accumulators[index], &plan.metrics.tasks[index]);
            // Values are numbered in the order of the tasks that first read them.
            unread = task.source.args.iter().fold(unread, |unread, arg| unread.max(arg + 1));
            let ahead = block.values.get(unread).and_then(|next| Ahead::of(next));
            let args = columns(block, task.source.args.iter().copied());
            let order_by = columns(block, task.source.order_by.iter().map(|&(place, _)| place));
            let counted = counted_rows(task, block, &args);
            let mask = NullBuffer::union(counted.as_ref(), inside.as_ref());
            let rows = Rows {
                args: &args,
                order_by: &order_by,
                times: &block.times,
                positions: &block.positions,
                sorted: block.extent.ascending && block.positions.ascend(),
                arrival,
                groups,
                cold,
                ahead: ahead.unwrap_or(Ahead::NOTHING),
                mask: mask.as_ref(),
                level: plan.tuning.level,
            };
            accumulator.update(&rows, growth, counted.is_some())?;
        }
        self.reused.clear();
        Ok(())
    }

    pub(crate) fn write(&self, groups: &[u32], out: &mut Vec<u8>) -> Result<()> {
        self.accumulators.iter().try_for_each(|accumulator| accumulator.write(groups, out))
    }

    /// Merges what [`write`](Self::write) stored into `groups`.
    pub(crate) fn read(&mut self, groups: &[u32], bytes: &mut &[u8]) -> Result<()> {
        let growth = Growth { groups: self.groups, reused: &self.reused };
        self.accumulators
            .iter_mut()
            .try_for_each(|accumulator| accumulator.read(groups, growth, bytes))?;
        self.reused.clear();
        Ok(())
    }

    pub(crate) fn memory_size(&self) -> usize {
        self.accumulators.iter().map(|accumulator| accumulator.memory_size()).sum::<usize>()
            + size_of_val(&self.free[..])
    }
}

/// Borrowed where they are neighbours, since counting references shows in the time of small blocks.
fn columns(block: &Block, places: impl Iterator<Item = usize> + Clone) -> Cow<'_, [ArrayRef]> {
    let (first, count) = (places.clone().next().unwrap_or(0), places.clone().count());
    match places.clone().eq(first..first + count) {
        true => Cow::Borrowed(&block.values[first..first + count]),
        false => places.map(|place| block.values[place].clone()).collect(),
    }
}

/// The rows that pass a task's filter and have its arguments, unless all do.
fn counted_rows(task: &Task, block: &Block, args: &[ArrayRef]) -> Option<NullBuffer> {
    if task.source.filter.is_none() && !args.iter().any(Array::is_nullable) {
        return None;
    }
    let filter = task.source.filter.map(|place| block.values[place].as_boolean());
    let passed = filter
        .into_iter()
        .flat_map(|filter| [Some(filter.values().clone().into()), filter.nulls().cloned()]);
    let present = args.iter().filter(|_| task.prototype.skips_nulls()).map(Array::logical_nulls);
    let counted =
        passed.chain(present).fold(None, |all, one| NullBuffer::union(all.as_ref(), one.as_ref()));
    counted.filter(|counted| counted.null_count() > 0)
}

/// Whether many of a sample of rows are far from the row before, so that the states are hardly all
/// in the nearest caches.
fn are_scattered(groups: &[u32]) -> bool {
    const SAMPLE: usize = 16;
    let far = groups.array_windows().take(SAMPLE).filter(|&&[a, b]| a.abs_diff(b) > 1 << 12);
    far.count() >= SAMPLE / 4
}

/// The runs of one group, if they are long enough to reduce in lanes.
fn long_runs(plan: &Layers, groups: &[u32]) -> Option<Vec<Run>> {
    #[inline(always)]
    fn changes(groups: &[u32]) -> u32 {
        let mut changes = 0;
        for (before, group) in groups.iter().zip(groups.get(1..).unwrap_or_default()) {
            changes += u32::from(before != group);
        }
        changes
    }
    let few_runs = |groups: &[u32]| {
        let runs = vectorised!(plan.tuning.level, changes(groups)) as usize + 1;
        (runs * plan.tuning.run_rows <= groups.len()).then_some(runs)
    };
    // Interleaved keys show at once, so most blocks are not read to the end.
    few_runs(&groups[..groups.len().min(16 * plan.tuning.run_rows)])?;
    let (mut runs, mut start) = (Vec::new(), 0);
    for left in (0..few_runs(groups)?).rev() {
        let (group, rest) = (groups[start], &groups[start..]);
        let rows = if left == 0 {
            rest.len()
        } else {
            rest.iter().take_while(|&&other| other == group).count()
        };
        runs.extend((group != NO_GROUP).then_some(Run { rows: start..start + rows, group }));
        start += rows;
    }
    Some(runs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_on_groups_counts_those_that_exist() {
        let mut states =
            States { accumulators: Vec::new(), groups: 0, free: Vec::new(), reused: Vec::new() };
        states.extend_to(limits::GROUPS - 1);
        assert!(states.check_room(1).is_ok());
        std::assert_matches!(states.check_room(2), Err(crate::Error::Limit(_)));
    }
}
