//! Input batches, cut into cache-sized blocks and classified.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_buffer::bit_iterator::BitSliceIterator;
use arrow_buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use arrow_select::filter::FilterBuilder;
use fearless_simd::Level;

use crate::Result;
use crate::fetch::{self, Ahead};
use crate::plan::Layers;
use crate::position::{Position, Positions};
use crate::tuning::vectorised;
use crate::value::plain;

/// The least and greatest of some numbers, and whether they ascend.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub(crate) least: i64,
    pub(crate) greatest: i64,
    pub(crate) ascending: bool,
}

impl Extent {
    pub(crate) fn of(values: &[i64], level: Level) -> Self {
        Self::beside(values, Ahead::NOTHING, level)
    }

    /// Fetches another column meanwhile. Two come from memory in little more time than one.
    fn beside(values: &[i64], other: Ahead, level: Level) -> Self {
        vectorised!(level, Self::measure(values, other))
    }

    /// Where the values ascend, their ends are their extremes. Before AVX-512, looking for those
    /// costs much more than this check.
    #[inline(always)]
    fn measure(values: &[i64], other: Ahead) -> Self {
        const LANES: usize = 16;
        let (Some(&first), Some(&last)) = (values.first(), values.last()) else {
            return Self { least: i64::MAX, greatest: i64::MIN, ascending: true };
        };
        let (chunks, rest) = values[1..].as_chunks::<LANES>();
        let mut descents = [0_i64; LANES];
        for (chunk, (before, values)) in
            values.as_chunks::<LANES>().0.iter().zip(chunks).enumerate()
        {
            other.fetch(chunk * LANES);
            fetch::hint(values.as_ptr().wrapping_add(256));
            fetch::hint(values.as_ptr().wrapping_add(264));
            for lane in 0..LANES {
                descents[lane] |= -i64::from(values[lane] < before[lane]);
            }
        }
        if descents == [0; LANES] && values[values.len() - rest.len() - 1..].is_sorted() {
            return Self { least: first, greatest: last, ascending: true };
        }
        let (mut least, mut greatest) = (first, first);
        for &value in values {
            (least, greatest) = (least.min(value), greatest.max(value));
        }
        Self { least, greatest, ascending: false }
    }
}

/// Rows that all have a finite time, with just the columns that the plan reads.
#[derive(Clone)]
pub(crate) struct Block {
    pub(crate) times: ScalarBuffer<i64>,
    /// Meaningless if the plan does not use order.
    pub(crate) positions: Positions,
    pub(crate) keys: Vec<ArrayRef>,
    /// The metrics' arguments, filters and sort keys. None is a dictionary.
    pub(crate) values: Vec<ArrayRef>,
    /// Of the times.
    pub(crate) extent: Extent,
}

pub(crate) fn count_rows(blocks: &[Block]) -> usize {
    blocks.iter().map(Block::len).sum()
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

        Self {
            times: self.times.slice(rows.start, rows.len()),
            positions: self.positions.slice(rows.clone()),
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
        let count = keep.count_set_bits();
        let (mut times, mut all) = (Vec::with_capacity(count), Vec::with_capacity(count));
        for (start, end) in keep.set_slices() {
            times.extend_from_slice(&self.times[start..end]);
            self.positions.append_to(start..end, &mut all);
        }
        let times = ScalarBuffer::from(times);
        let positions = Positions::Listed { all: all.into(), ascend: self.positions.ascend() };
        let filter = FilterBuilder::new(&BooleanArray::new(keep, None)).optimize().build();
        let arrays = |arrays: &[ArrayRef]| {
            arrays.iter().map(|array| filter.filter(array)).collect::<Result<_, _>>()
        };
        let (keys, values) = (arrays(&self.keys)?, arrays(&self.values)?);
        Ok(Self { extent: Extent::of(&times, level), times, positions, keys, values })
    }

    /// What it takes beside the block `before` it, whose dictionaries it may share.
    pub(crate) fn memory_size(&self, before: Option<&Self>) -> usize {
        let key_size = |(index, key): (usize, &ArrayRef)| {
            let earlier = before.and_then(|before| before.keys[index].as_any_dictionary_opt());
            match key.as_any_dictionary_opt().zip(earlier) {
                Some((own, earlier)) if Arc::ptr_eq(own.values(), earlier.values()) => {
                    used_bytes(own.keys())
                }
                _ => used_bytes(key),
            }
        };
        size_of_val(&self.times[..])
            + self.positions.memory_size()
            + self.keys.iter().enumerate().map(key_size).sum::<usize>()
            + self.values.iter().map(|array| used_bytes(array)).sum::<usize>()
    }
}

/// About what a copy of an array would take.
pub(crate) fn used_bytes(array: &dyn Array) -> usize {
    // Counting them reads every view.
    let long_strings = match array.data_type() {
        DataType::Utf8View if !array.as_string_view().data_buffers().is_empty() => {
            array.as_string_view().total_buffer_bytes_used()
        }
        DataType::BinaryView if !array.as_binary_view().data_buffers().is_empty() => {
            array.as_binary_view().total_buffer_bytes_used()
        }
        _ => 0,
    };
    array.to_data().get_slice_memory_size().unwrap_or(0) + long_strings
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
    let nulls = plan.input.time.and_then(|time| batch.column(time).nulls());
    let mut take_rows = |rows| match block(plan, batch, position, rows)? {
        block if block.len() > 0 => take(block),
        _ => Ok(()),
    };
    for rows in (0..rows).step_by(step).map(|start| start..rows.min(start + step)) {
        match nulls.and_then(|nulls| long_valid_runs(nulls, rows.clone(), step / 16)) {
            Some(runs) => runs.into_iter().try_for_each(&mut take_rows)?,
            None => take_rows(rows)?,
        }
    }
    Ok(())
}

/// The runs between NULLs, if there is at most one for every `length` rows. A block for each then
/// costs less than copying the columns without the NULLs.
fn long_valid_runs(
    nulls: &NullBuffer,
    rows: Range<usize>,
    length: usize,
) -> Option<Vec<Range<usize>>> {
    let most = rows.len() / length.max(1);
    let runs = BitSliceIterator::new(nulls.validity(), nulls.offset() + rows.start, rows.len());
    let runs: Vec<_> =
        runs.map(|(start, end)| rows.start + start..rows.start + end).take(most + 1).collect();
    (runs.len() <= most).then_some(runs)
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
    let position = if plan.uses_order { position } else { Position::From(0) };
    let positions = Positions::new(position, batch.num_rows(), rows.clone(), level)?;
    let keys: Vec<_> = plan.input.keys.iter().map(column).collect();
    let first_key = keys.first().and_then(|key| Ahead::of(key)).unwrap_or(Ahead::NOTHING);
    let mut block = Block {
        extent: Extent::beside(&times, first_key, level),
        times,
        positions,
        keys,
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
