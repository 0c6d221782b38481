//! Lets shuffled rows wait in buckets of neighbouring times and keys, and folds one full bucket at a
//! time.
//!
//! Row by row, shuffled input misses the cache to find its group, and again for each aggregate. A
//! bucket opens its groups together, so they are a few short stretches of memory.

use std::ops::Range;

use arrow_buffer::ScalarBuffer;
use fearless_simd::Level;

use super::staged::{BUCKETS, Staged, StagedValues};
use crate::Result;
use crate::block::{Block, Extent};
use crate::plan::Layers;
use crate::position::Positions;
use crate::tuning::vectorised;
use crate::value::numbers::to_float_in_lanes;

/// The table of slices and keys that rows are expected to fill. A wrong one only costs time.
#[derive(Clone, Copy)]
pub(super) struct Table {
    /// The start of the first slice, and the width of each.
    pub(super) from: i64,
    pub(super) width: i64,
    pub(super) slices: usize,
    pub(super) keys: usize,
}

impl Table {
    /// Gives each bucket an equal share of the table, in order of slice and then key.
    #[inline(always)]
    fn buckets(self, times: &[i64], keys: &[u32], buckets: &mut [u32]) {
        // Adding this leaves a rounded number in the low bits, which `as` would not vectorise.
        const ROUNDER: f64 = (3_u64 << 51) as f64;
        let (per_tick, per_key) = (1.0 / self.width as f64, 1.0 / self.keys as f64);
        let per_slice = BUCKETS as f64 / self.slices as f64;
        for ((bucket, &time), &key) in buckets.iter_mut().zip(times).zip(keys) {
            let ticks = to_float_in_lanes(time.wrapping_sub(self.from));
            let slice = (ticks * per_tick - 0.5 + ROUNDER) - ROUNDER;
            let rounded = (slice + f64::from(key as i32) * per_key) * per_slice - 0.5 + ROUNDER;
            *bucket = rounded.to_bits() as u32 % BUCKETS as u32;
        }
    }
}

/// Shuffled rows, to be folded.
pub(super) struct Shuffled<'a> {
    pub(super) block: &'a Block,
    /// Those of the rows' keys. They may be overwritten.
    pub(super) ids: &'a mut [u32],
    /// The groups that rows of the same bucket have opened.
    pub(super) opened: &'a mut Vec<Range<u32>>,
    /// The slices that later rows are expected to fill: none at the end of the input.
    pub(super) slices: usize,
}

pub(super) struct Regrouper {
    table: Table,
    level: Level,
    opened: [Vec<Range<u32>>; BUCKETS],
    /// Buckets are short until one fills, which spares small input their memory.
    bucket_rows: u32,
    long_bucket_rows: u32,
    /// The places that each bucket has left.
    free: [Range<u32>; BUCKETS],
    keys: Staged,
    times: Staged,
    positions: Option<Staged>,
    values: Vec<StagedValues>,
}

fn places(bucket: usize, bucket_rows: u32) -> Range<u32> {
    bucket as u32 * bucket_rows..(bucket as u32 + 1) * bucket_rows
}

impl Regrouper {
    /// `None` unless all values are numbers, times or the like.
    pub(super) fn new(plan: &Layers, table: Table) -> Option<Self> {
        // Not powers of two, or all buckets would compete for the same cache sets.
        let long = u16::try_from(plan.tuning.partition_groups / 7 + 2).ok()?;
        let short = long / 19 + 1;
        let staged = |width| Staged::new(short.into(), width);
        let values = |place| StagedValues::new(short.into(), plan.input.value_type(place));
        Some(Self {
            values: (0..plan.input.values.len()).map(values).collect::<Option<_>>()?,
            table,
            level: plan.tuning.level,
            opened: [const { Vec::new() }; BUCKETS],
            bucket_rows: short.into(),
            long_bucket_rows: long.into(),
            free: std::array::from_fn(|bucket| places(bucket, short.into())),
            keys: staged(size_of::<u32>()),
            times: staged(size_of::<i64>()),
            positions: plan.uses_order.then(|| staged(size_of::<i64>())),
        })
    }

    /// Adds rows with the ids of their `keys`, of which there are `key_count` so far. Calls `fold`
    /// with each bucket that fills.
    pub(super) fn push(
        &mut self,
        block: &Block,
        keys: &[u32],
        key_count: usize,
        mut fold: impl FnMut(Shuffled) -> Result<()>,
    ) -> Result<()> {
        // Once groups have been opened, they must stay with their buckets.
        if self.opened.iter().all(Vec::is_empty) {
            self.table.keys = key_count;
        }
        let (mut start, mut places) = (0, vec![0; keys.len()]);
        vectorised!(self.level, self.table.buckets(&block.times, keys, &mut places));
        while start < keys.len() {
            let (count, full) = self.place(&mut places[start..]);
            let places = &places[start..][..count];
            self.keys.put(places, &keys[start..]);
            self.times.put(places, &block.times[start..]);
            if let Some(positions) = &mut self.positions {
                positions.put(places, &block.positions.all()[start..]);
            }
            for (values, array) in self.values.iter_mut().zip(&block.values) {
                values.put(places, &array.slice(start, count));
            }
            start += count;
            match full {
                Some(_) if self.bucket_rows < self.long_bucket_rows => self.lengthen(),
                Some(bucket) => self.take(bucket, self.table.slices, &mut fold)?,
                None => {}
            }
        }
        Ok(())
    }

    /// Replaces rows' buckets with places in them, until one is full. Returns how many rows have a
    /// place, and that bucket.
    fn place(&mut self, rows: &mut [u32]) -> (usize, Option<usize>) {
        for (row, count) in rows.iter_mut().zip(1..) {
            let bucket = *row as usize % BUCKETS;
            let free = &mut self.free[bucket];
            (*row, free.start) = (free.start, free.start + 1);
            if free.start == free.end {
                return (count, Some(bucket));
            }
        }
        (rows.len(), None)
    }

    fn lengthen(&mut self) {
        let (short, long) = (self.bucket_rows, self.long_bucket_rows);
        for (bucket, free) in self.free.iter_mut().enumerate() {
            let (filled, all) = (free.start - places(bucket, short).start, places(bucket, long));
            *free = all.start + filled..all.end;
        }
        let own = [&mut self.keys, &mut self.times].into_iter().chain(&mut self.positions);
        own.for_each(|staged| staged.lengthen(long as usize));
        self.values.iter_mut().for_each(|values| values.lengthen(long as usize));
        self.bucket_rows = long;
    }

    fn take(
        &mut self,
        bucket: usize,
        slices: usize,
        fold: impl FnOnce(Shuffled) -> Result<()>,
    ) -> Result<()> {
        let free = std::mem::replace(&mut self.free[bucket], places(bucket, self.bucket_rows));
        let rows = self.free[bucket].start as usize..free.start as usize;
        let positions = match &self.positions {
            Some(staged) => Positions::Listed { all: staged.copy(&rows).into(), ascend: false },
            None => Positions::consecutive(0, 0..rows.len()),
        };
        let values = self.values.iter().map(|values| values.copy(&rows));
        let times: ScalarBuffer<i64> = self.times.copy(&rows).into();
        let block = Block {
            extent: Extent::of(&times, self.level),
            times,
            positions,
            keys: Vec::new(),
            values: values.collect::<Result<_>>()?,
        };
        let ids = self.keys.get_mut(rows);
        fold(Shuffled { block: &block, ids, opened: &mut self.opened[bucket], slices })
    }

    /// Calls `fold` with all the rows that still wait.
    pub(super) fn finish(mut self, mut fold: impl FnMut(Shuffled) -> Result<()>) -> Result<()> {
        (0..BUCKETS).try_for_each(|bucket| self.take(bucket, 0, &mut fold))
    }

    pub(super) fn memory_size(&self) -> usize {
        let own = [&self.keys, &self.times].into_iter().chain(&self.positions);
        own.map(Staged::memory_size).chain(self.values.iter().map(StagedValues::memory_size)).sum()
    }
}
