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
    fn buckets(self, times: &[i64], keys: &[u32], places: &mut [Place]) {
        // Adding this leaves a rounded number in the low bits, which `as` would not vectorise.
        const ROUNDER: f64 = (3_u64 << 51) as f64;
        let (per_tick, per_key) = (1.0 / self.width as f64, 1.0 / self.keys as f64);
        let per_slice = BUCKETS as f64 / self.slices as f64;
        for ((place, &time), &key) in places.iter_mut().zip(times).zip(keys) {
            let slice = (time.wrapping_sub(self.from) as f64 * per_tick - 0.5 + ROUNDER) - ROUNDER;
            let bucket = (slice + f64::from(key) * per_key) * per_slice - 0.5 + ROUNDER;
            *place = [bucket.to_bits() as u16 % BUCKETS as u16, 0];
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
    bucket_rows: u16,
    filled: [u16; BUCKETS],
    keys: Staged,
    times: Staged,
    positions: Option<Staged>,
    values: Vec<Values>,
}

/// A bucket, and a row in it.
type Place = [u16; 2];

/// One column of every bucket.
struct Staged {
    buckets: [MutableBuffer; BUCKETS],
    width: usize,
    /// The bucket that was last taken, to replace the next.
    taken: Option<Buffer>,
}

struct Values {
    data_type: DataType,
    staged: Staged,
    /// A byte for each row, 1 for NULL, once there has been one.
    is_null: Option<Staged>,
}

impl Staged {
    fn new(bucket_rows: usize, width: usize) -> Self {
        Self {
            buckets: std::array::from_fn(|_| MutableBuffer::from_len_zeroed(bucket_rows * width)),
            width,
            taken: None,
        }
    }

    fn put<T: ArrowNativeType>(&mut self, places: &[Place], values: &[T]) {
        let buckets = self.buckets.each_mut().map(MutableBuffer::typed_data_mut::<T>);
        for (&[bucket, row], &value) in places.iter().zip(values) {
            let place = &mut buckets[usize::from(bucket) % BUCKETS][usize::from(row)];
            *place = value;
            // Too many buckets fill at once for the processor to see where each goes next.
            fetch::hint(std::ptr::from_ref(place).wrapping_add(16));
        }
    }

    /// Empties a bucket that has `count` rows.
    fn take(&mut self, bucket: usize, count: usize) -> Buffer {
        let spare = self.taken.take().and_then(|taken| taken.into_mutable().ok());
        let spare =
            spare.unwrap_or_else(|| MutableBuffer::from_len_zeroed(self.buckets[bucket].len()));
        let rows = std::mem::replace(&mut self.buckets[bucket], spare);
        self.taken.insert(rows.into()).slice_with_length(0, count * self.width)
    }
}

impl Values {
    fn put(&mut self, places: &[Place], array: &ArrayRef) {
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
            let bucket_rows = staged.buckets[0].len() / staged.width;
            self.is_null.get_or_insert_with(|| Staged::new(bucket_rows, 1)).put(places, &flags);
        }
    }

    fn take(&mut self, bucket: usize, count: usize) -> Result<ArrayRef> {
        let nulls = self.is_null.as_mut().map(|flags| {
            let flags = flags.take(bucket, count);
            BooleanBuffer::collect_bool(count, |row| flags[row] == 0).into()
        });
        let data = ArrayData::builder(self.data_type.clone()).len(count).nulls(nulls);
        Ok(make_array(data.add_buffer(self.staged.take(bucket, count)).build()?))
    }
}

impl Regrouper {
    /// `None` unless all values are numbers, times or the like.
    pub(super) fn new(plan: &Layers, table: Table) -> Option<Self> {
        // Not a power of two, or all buckets would compete for the same cache sets.
        let bucket_rows = u16::try_from(plan.tuning.partition_groups / 7 + 2).ok()?;
        let staged = |width| Staged::new(bucket_rows.into(), width);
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
            filled: [0; BUCKETS],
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
        let (mut start, mut places) = (0, vec![[0; 2]; keys.len()]);
        vectorised!(self.level, self.table.buckets(&block.times, keys, &mut places));
        while start < keys.len() {
            let count = self.place(&mut places[start..]);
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
            let bucket = usize::from(places[count - 1][0]);
            if self.filled[bucket] == self.bucket_rows {
                self.take(bucket, &mut fold)?;
            }
        }
        Ok(())
    }

    /// Gives rows their places in their buckets until one is full, and returns how many have one.
    fn place(&mut self, places: &mut [Place]) -> usize {
        let bucket_rows = self.bucket_rows;
        let fills = |[bucket, row]: &mut Place| {
            let filled = &mut self.filled[usize::from(*bucket) % BUCKETS];
            (*row, *filled) = (*filled, *filled + 1);
            *filled == bucket_rows
        };
        places.iter_mut().position(fills).map_or(places.len(), |last| last + 1)
    }

    fn take(&mut self, bucket: usize, fold: impl FnOnce(Shuffled) -> Result<()>) -> Result<()> {
        let count = usize::from(std::mem::take(&mut self.filled[bucket]));
        let positions = match &mut self.positions {
            Some(staged) => {
                Positions::Listed { all: staged.take(bucket, count).into(), ascend: false }
            }
            None => Positions::consecutive(0, 0..count),
        };
        let values = self.values.iter_mut().map(|values| values.take(bucket, count));
        let times: ScalarBuffer<i64> = self.times.take(bucket, count).into();
        let block = Block {
            extent: Extent::of(&times, self.level),
            times,
            positions,
            keys: Vec::new(),
            values: values.collect::<Result<_>>()?,
        };
        let ids = &mut self.keys.take(bucket, count).typed_data().to_vec();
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
        values
            .chain(own)
            .flatten()
            .map(|staged| staged.buckets.len() * staged.buckets[0].len())
            .sum()
    }
}
