//! Input batches, cut into cache-sized blocks and classified.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow_select::filter::FilterBuilder;
use fearless_simd::Level;

use crate::Result;
use crate::error::invalid;
use crate::plan::Layers;
use crate::tuning::vectorised;
use crate::value::plain;

/// Where a batch's rows stand in input order, which breaks ties in time.
///
/// Positions are unique and not negative. They may have gaps.
#[derive(Clone, Copy, Debug)]
pub enum Position<'a> {
    /// The first row's; the others follow.
    From(i64),
    /// Each row's.
    Each(&'a [i64]),
}

/// The least and greatest of some numbers, and whether they ascend.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub(crate) least: i64,
    pub(crate) greatest: i64,
    pub(crate) ascending: bool,
}

impl Extent {
    /// Holds for any numbers.
    pub(crate) const UNKNOWN: Self = Self { least: i64::MIN, greatest: i64::MAX, ascending: false };

    pub(crate) fn of(values: &[i64], level: Level) -> Self {
        vectorised!(level, Self::measure(values))
    }

    #[inline(always)]
    fn measure(values: &[i64]) -> Self {
        let Some((&first, rest)) = values.split_first() else {
            return Self { least: i64::MAX, greatest: i64::MIN, ascending: true };
        };
        let (mut least, mut greatest, mut descents) = (first, first, 0_u64);
        for (&before, &value) in values.iter().zip(rest) {
            least = least.min(value);
            greatest = greatest.max(value);
            descents += u64::from(value < before);
        }
        Self { least, greatest, ascending: descents == 0 }
    }
}

/// Rows that all have a finite time, with just the columns that the plan reads.
#[derive(Clone)]
pub(crate) struct Block {
    pub(crate) times: ScalarBuffer<i64>,
    /// Empty if the plan does not use order.
    pub(crate) positions: ScalarBuffer<i64>,
    pub(crate) keys: Vec<ArrayRef>,
    /// The metrics' arguments, filters and sort keys. None is a dictionary.
    pub(crate) values: Vec<ArrayRef>,
    /// Of the times.
    pub(crate) extent: Extent,
    pub(crate) positions_ascend: bool,
}

impl Block {
    pub(crate) fn len(&self) -> usize {
        self.times.len()
    }

    /// Some of the rows. What is known of the whole holds for them too, if not tightly.
    pub(crate) fn slice(&self, rows: Range<usize>) -> Self {
        let arrays = |arrays: &[ArrayRef]| {
            arrays.iter().map(|array| array.slice(rows.start, rows.len())).collect()
        };
        let positions = if self.positions.is_empty() { 0..0 } else { rows.clone() };
        Self {
            times: self.times.slice(rows.start, rows.len()),
            positions: self.positions.slice(positions.start, positions.len()),
            keys: arrays(&self.keys),
            values: arrays(&self.values),
            ..*self
        }
    }

    /// The same rows at other times.
    pub(crate) fn at_times(self, times: ScalarBuffer<i64>, level: Level) -> Self {
        Self { extent: Extent::of(&times, level), times, ..self }
    }

    /// The block without some of its rows.
    pub(crate) fn without(&self, rows: &[usize], level: Level) -> Result<Self> {
        let mut keep = vec![true; self.len()];
        rows.iter().for_each(|&row| keep[row] = false);
        self.filter(keep.into(), level)
    }

    fn filter(&self, keep: BooleanBuffer, level: Level) -> Result<Self> {
        let numbers = |all: &[i64]| -> ScalarBuffer<i64> {
            keep.set_indices().filter_map(|row| all.get(row).copied()).collect()
        };
        let (times, positions) = (numbers(&self.times), numbers(&self.positions));
        let filter = FilterBuilder::new(&BooleanArray::new(keep, None)).optimize().build();
        let arrays = |arrays: &[ArrayRef]| {
            arrays.iter().map(|array| filter.filter(array)).collect::<Result<_, _>>()
        };
        let (keys, values) = (arrays(&self.keys)?, arrays(&self.values)?);
        Ok(Self { extent: Extent::of(&times, level), times, positions, keys, values, ..*self })
    }

    pub(crate) fn memory_size(&self) -> usize {
        let size = |array: &ArrayRef| array.to_data().get_slice_memory_size().unwrap_or(0);
        size_of_val(&self.times[..])
            + size_of_val(&self.positions[..])
            + self.keys.iter().chain(&self.values).map(size).sum::<usize>()
    }
}

/// Calls `take` with each block of `batch`. Rows without a finite time are in none.
pub(crate) fn for_each_block(
    plan: &Layers,
    batch: &RecordBatch,
    position: Position<'_>,
    mut take: impl FnMut(Block) -> Result<()>,
) -> Result<()> {
    plan.input.check(batch)?;
    let (rows, step) = (batch.num_rows(), plan.tuning.block_rows);
    for start in (0..rows).step_by(step) {
        let block = block(plan, batch, position, start..rows.min(start + step))?;
        if block.len() > 0 {
            take(block)?;
        }
    }
    Ok(())
}

fn block(
    plan: &Layers,
    batch: &RecordBatch,
    position: Position<'_>,
    rows: Range<usize>,
) -> Result<Block> {
    let level = plan.tuning.level;
    let column = |&index: &usize| match rows.len() == batch.num_rows() {
        true => batch.column(index).clone(),
        false => batch.column(index).slice(rows.start, rows.len()),
    };
    let (times, nulls) = match &plan.input.time {
        Some(time) => plan.axis.ticks(&plain(&column(time))?)?,
        None => (vec![0; rows.len()].into(), None),
    };
    let (positions, positions_ascend) = match plan.uses_order {
        true => positions(position, batch.num_rows(), rows.clone(), level)?,
        false => (Vec::new().into(), true),
    };
    let mut block = Block {
        extent: Extent::of(&times, level),
        times,
        positions,
        positions_ascend,
        keys: plan.input.keys.iter().map(column).collect(),
        values: plan
            .input
            .values
            .iter()
            .map(|index| plain(&column(index)))
            .collect::<Result<_>>()?,
    };
    if let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) {
        block = block.filter(NullBuffer::into_inner(nulls), level)?;
    }
    let finite = plan.axis.finite();
    if block.extent.least < *finite.start() || block.extent.greatest > *finite.end() {
        block =
            block.filter(block.times.iter().map(|time| finite.contains(time)).collect(), level)?;
    }
    Ok(block)
}

/// The positions of `rows` in a batch of `total`, and whether they ascend.
fn positions(
    position: Position<'_>,
    total: usize,
    rows: Range<usize>,
    level: Level,
) -> Result<(ScalarBuffer<i64>, bool)> {
    match position {
        Position::From(first) if first >= 0 && first.checked_add(total as i64).is_some() => {
            return Ok(((first + rows.start as i64..first + rows.end as i64).collect(), true));
        }
        Position::Each(all) if all.len() == total => {
            let extent = Extent::of(&all[rows.clone()], level);
            if extent.least >= 0 {
                return Ok((all[rows].to_vec().into(), extent.ascending));
            }
        }
        _ => {}
    }
    Err(invalid!(
        "a batch of {total} rows needs as many positions, each from 0 to {}",
        i64::MAX - 1
    ))
}
