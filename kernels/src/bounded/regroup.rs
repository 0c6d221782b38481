//! Lets shuffled rows wait in buckets of neighbouring times and keys, and folds one full bucket at a
//! time.
//!
//! Row by row, shuffled input misses the cache to find its group, and again for each aggregate. A
//! bucket opens its groups together, so they are a few short stretches of memory.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, MutableBuffer, ScalarBuffer, i256};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use fearless_simd::Level;

use crate::Result;
use crate::block::{Block, Extent};
use crate::fetch;
use crate::plan::Layers;
use crate::position::Positions;
use crate::tuning::vectorised;
use crate::value::native;
use crate::value::numbers::to_float_in_lanes;

/// Few enough that the places where they are written stay in cache.
const BUCKETS: usize = 64;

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
}

pub(super) struct Regrouper {
    table: Table,
    level: Level,
    opened: [Vec<Range<u32>>; BUCKETS],
    bucket_rows: u32,
    /// The places that each bucket has left.
    free: [Range<u32>; BUCKETS],
    keys: Staged,
    times: Staged,
    positions: Option<Staged>,
    values: Vec<Values>,
}

/// One column of all buckets, side by side. A row's place is its index.
struct Staged {
    bytes: MutableBuffer,
    width: usize,
}

struct Values {
    data_type: DataType,
    staged: Staged,
    /// A byte for each row, 1 for NULL, once there has been one.
    is_null: Option<Staged>,
}

impl Staged {
    fn new(places: usize, width: usize) -> Self {
        Self { bytes: MutableBuffer::from_len_zeroed(places * width), width }
    }

    fn put<T: ArrowNativeType>(&mut self, places: &[u32], values: &[T]) {
        let all = self.bytes.typed_data_mut::<T>();
        for (&place, &value) in places.iter().zip(values) {
            let place = &mut all[place as usize];
            *place = value;
            // Too many buckets fill at once for the processor to see where each goes next.
            fetch::hint(std::ptr::from_ref(place).wrapping_add(16));
        }
    }

    fn copy(&self, places: &Range<usize>) -> Buffer {
        self.bytes[places.start * self.width..places.end * self.width].into()
    }
}

impl Values {
    fn put(&mut self, places: &[u32], array: &ArrayRef) {
        let staged = &mut self.staged;
        match staged.width {
            1 => staged.put::<u8>(places, &native(array)),
            2 => staged.put::<u16>(places, &native(array)),
            4 => staged.put::<u32>(places, &native(array)),
            8 => staged.put::<u64>(places, &native(array)),
            16 => staged.put::<i128>(places, &native(array)),
            _ => staged.put::<i256>(places, &native(array)),
        }
        if array.null_count() > 0 || self.is_null.is_some() {
            let flags: Vec<u8> = match array.nulls() {
                Some(nulls) => nulls.iter().map(|is_valid| u8::from(!is_valid)).collect(),
                None => vec![0; array.len()],
            };
            let fresh = || Staged::new(staged.bytes.len() / staged.width, 1);
            self.is_null.get_or_insert_with(fresh).put(places, &flags);
        }
    }

    fn copy(&self, places: &Range<usize>) -> Result<ArrayRef> {
        let nulls = self.is_null.as_ref().map(|flags| {
            let flags = &flags.bytes[places.clone()];
            BooleanBuffer::collect_bool(flags.len(), |row| flags[row] == 0).into()
        });
        let data = ArrayData::builder(self.data_type.clone()).len(places.len()).nulls(nulls);
        Ok(make_array(data.add_buffer(self.staged.copy(places)).build()?))
    }
}

fn places(bucket: usize, bucket_rows: u32) -> Range<u32> {
    bucket as u32 * bucket_rows..(bucket as u32 + 1) * bucket_rows
}

impl Regrouper {
    /// `None` unless all values are numbers, times or the like.
    pub(super) fn new(plan: &Layers, table: Table) -> Option<Self> {
        // Not a power of two, or all buckets would compete for the same cache sets.
        let bucket_rows = u32::from(u16::try_from(plan.tuning.partition_groups / 7 + 2).ok()?);
        let staged = |width| Staged::new(BUCKETS * bucket_rows as usize, width);
        let values = |place| {
            let data_type = plan.input.value_type(place).clone();
            // Intervals are aligned as their parts, not as a number of their width.
            let width = data_type
                .primitive_width()
                .filter(|_| !matches!(data_type, DataType::Interval(_)))?;
            Some(Values { staged: staged(width), data_type, is_null: None })
        };
        Some(Self {
            values: (0..plan.input.values.len()).map(values).collect::<Option<_>>()?,
            table,
            level: plan.tuning.level,
            opened: [const { Vec::new() }; BUCKETS],
            bucket_rows,
            free: std::array::from_fn(|bucket| places(bucket, bucket_rows)),
            keys: staged(size_of::<u32>()),
            times: staged(size_of::<i64>()),
            positions: plan.uses_order.then(|| staged(size_of::<i64>())),
        })
    }

    /// Adds rows with the ids of their `keys`. Calls `fold` with each bucket that fills.
    pub(super) fn push(
        &mut self,
        block: &Block,
        keys: &[u32],
        mut fold: impl FnMut(Shuffled) -> Result<()>,
    ) -> Result<()> {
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
            if let Some(bucket) = full {
                self.take(bucket, &mut fold)?;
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

    fn take(&mut self, bucket: usize, fold: impl FnOnce(Shuffled) -> Result<()>) -> Result<()> {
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
        let ids = &mut self.keys.bytes.typed_data_mut()[rows];
        fold(Shuffled { block: &block, ids, opened: &mut self.opened[bucket] })
    }

    /// Calls `fold` with all the rows that still wait.
    pub(super) fn finish(mut self, mut fold: impl FnMut(Shuffled) -> Result<()>) -> Result<()> {
        (0..BUCKETS).try_for_each(|bucket| self.take(bucket, &mut fold))
    }

    pub(super) fn memory_size(&self) -> usize {
        let values =
            self.values.iter().flat_map(|values| [Some(&values.staged), values.is_null.as_ref()]);
        let own = [Some(&self.keys), Some(&self.times), self.positions.as_ref()];
        values.chain(own).flatten().map(|staged| staged.bytes.len()).sum()
    }
}
