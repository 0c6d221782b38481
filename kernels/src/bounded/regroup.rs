//! Lets shuffled rows wait in buckets of neighbouring groups, and folds one full bucket at a time.
//!
//! Row by row, shuffled input misses the cache once for each aggregate. A bucket's states are a few
//! short stretches of memory.

use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, MutableBuffer, ScalarBuffer, i256};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use crate::Result;
use crate::block::{Block, Extent};
use crate::fetch;
use crate::plan::Layers;
use crate::position::Positions;
use crate::states::NO_GROUP;
use crate::value::native;

/// Few enough that the places where they are written stay in cache.
const BUCKETS: usize = 64;

/// A block without key columns, and its rows' groups.
pub(super) type Grouped = (Block, ScalarBuffer<u32>);

pub(super) struct Regrouper {
    bucket_rows: u16,
    filled: [u16; BUCKETS],
    groups: Staged,
    times: Staged,
    positions: Option<Staged>,
    values: Vec<Values>,
}

/// A bucket, and a row in it.
type Place = [u16; 2];

/// One column of every bucket.
struct Staged {
    buckets: [MutableBuffer; BUCKETS + 1],
    width: usize,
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
        }
    }

    fn put<T: ArrowNativeType>(&mut self, places: &[Place], values: &[T]) {
        let buckets = self.buckets.each_mut().map(MutableBuffer::typed_data_mut::<T>);
        for (&[bucket, row], &value) in places.iter().zip(values) {
            let place = &mut buckets[usize::from(bucket)][usize::from(row)];
            *place = value;
            // Too many buckets fill at once for the processor to see where each goes next.
            fetch::hint(std::ptr::from_ref(place).wrapping_add(16));
        }
    }

    /// Empties a bucket that has `count` rows.
    fn take(&mut self, bucket: usize, count: usize) -> Buffer {
        let empty = MutableBuffer::from_len_zeroed(self.buckets[bucket].len());
        let mut rows = std::mem::replace(&mut self.buckets[bucket], empty);
        rows.truncate(count * self.width);
        rows.into()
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
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            let flags: Vec<u8> = nulls.iter().map(|is_valid| u8::from(!is_valid)).collect();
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
    pub(super) fn new(plan: &Layers) -> Option<Self> {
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
            bucket_rows,
            filled: [0; BUCKETS],
            groups: staged(size_of::<u32>()),
            times: staged(size_of::<i64>()),
            positions: plan.uses_order.then(|| staged(size_of::<i64>())),
        })
    }

    /// Adds rows, whose groups are below `all_groups`. Calls `fold` with each bucket that fills.
    pub(super) fn push(
        &mut self,
        block: &Block,
        groups: &[u32],
        all_groups: usize,
        mut fold: impl FnMut(Grouped) -> Result<()>,
    ) -> Result<()> {
        let shift = (all_groups / BUCKETS + 1).next_power_of_two().ilog2();
        let (mut start, mut places) = (0, Vec::with_capacity(groups.len()));
        while start < groups.len() {
            let full = self.place(&groups[start..], shift, &mut places);
            self.groups.put(&places, &groups[start..]);
            self.times.put(&places, &block.times[start..]);
            if let Some(positions) = &mut self.positions {
                positions.put(&places, &block.positions.all()[start..]);
            }
            for (values, array) in self.values.iter_mut().zip(&block.values) {
                values.put(&places, &array.slice(start, places.len()));
            }
            start += places.len();
            full.map_or(Ok(()), |bucket| fold(self.take(bucket)?))?;
        }
        Ok(())
    }

    /// Gives rows their places until a bucket is full, and returns that. Rows in no window go to a
    /// bucket that is never read.
    fn place(&mut self, groups: &[u32], shift: u32, places: &mut Vec<Place>) -> Option<usize> {
        places.resize(groups.len(), [0; 2]);
        for (row, (place, &group)) in places.iter_mut().zip(groups).enumerate() {
            if group == NO_GROUP {
                *place = [BUCKETS as u16, 0];
                continue;
            }
            let bucket = (group >> shift) as usize % BUCKETS;
            *place = [bucket as u16, self.filled[bucket]];
            self.filled[bucket] += 1;
            if self.filled[bucket] == self.bucket_rows {
                places.truncate(row + 1);
                return Some(bucket);
            }
        }
        None
    }

    fn take(&mut self, bucket: usize) -> Result<Grouped> {
        let count = usize::from(std::mem::take(&mut self.filled[bucket]));
        let positions = match &mut self.positions {
            Some(staged) => {
                Positions::Listed { all: staged.take(bucket, count).into(), ascend: false }
            }
            None => Positions::consecutive(0, 0..count),
        };
        let values = self.values.iter_mut().map(|values| values.take(bucket, count));
        let block = Block {
            times: self.times.take(bucket, count).into(),
            positions,
            keys: Vec::new(),
            values: values.collect::<Result<_>>()?,
            extent: Extent::UNKNOWN,
        };
        Ok((block, self.groups.take(bucket, count).into()))
    }

    /// Calls `fold` with all the rows that still wait.
    pub(super) fn finish(mut self, mut fold: impl FnMut(Grouped) -> Result<()>) -> Result<()> {
        (0..BUCKETS).try_for_each(|bucket| fold(self.take(bucket)?))
    }

    pub(super) fn memory_size(&self) -> usize {
        let values =
            self.values.iter().flat_map(|values| [Some(&values.staged), values.is_null.as_ref()]);
        let own = [Some(&self.groups), Some(&self.times), self.positions.as_ref()];
        values
            .chain(own)
            .flatten()
            .map(|staged| staged.buckets.len() * staged.buckets[0].len())
            .sum()
    }
}
