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
use crate::plan::Layers;
use crate::position::Positions;
use crate::states::NO_GROUP;

/// Few enough that the places where they are written stay in cache.
const BUCKETS: usize = 64;

/// A block without key columns, and its rows' groups.
pub(super) type Grouped = (Block, ScalarBuffer<u32>);

pub(super) struct Regrouper {
    bucket_rows: usize,
    filled: [usize; BUCKETS],
    groups: Staged,
    times: Staged,
    positions: Option<Staged>,
    values: Vec<Values>,
}

/// One column of every bucket.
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
    fn new(rows: usize, width: usize) -> Self {
        Self { bytes: MutableBuffer::from_len_zeroed(rows * width), width }
    }

    fn put<T: ArrowNativeType>(&mut self, places: &[u32], values: &[T]) {
        let staged = self.bytes.typed_data_mut::<T>();
        places.iter().zip(values).for_each(|(&place, &value)| staged[place as usize] = value);
    }

    fn rows(&self, start: usize, count: usize) -> Buffer {
        Buffer::from(&self.bytes[start * self.width..][..count * self.width])
    }
}

impl Values {
    fn put(&mut self, places: &[u32], array: &ArrayRef) {
        let (data, staged) = (array.to_data(), &mut self.staged);
        match staged.width {
            1 => staged.put::<u8>(places, data.buffer(0)),
            2 => staged.put::<u16>(places, data.buffer(0)),
            4 => staged.put::<u32>(places, data.buffer(0)),
            8 => staged.put::<u64>(places, data.buffer(0)),
            16 => staged.put::<i128>(places, data.buffer(0)),
            _ => staged.put::<i256>(places, data.buffer(0)),
        }
        if array.null_count() > 0 || self.is_null.is_some() {
            let rows = staged.bytes.len() / staged.width;
            let flags: Vec<u8> = match array.nulls() {
                Some(nulls) => nulls.iter().map(|is_valid| u8::from(!is_valid)).collect(),
                None => vec![0; array.len()],
            };
            self.is_null.get_or_insert_with(|| Staged::new(rows, 1)).put(places, &flags);
        }
    }

    fn rows(&self, start: usize, count: usize) -> Result<ArrayRef> {
        let nulls = self.is_null.as_ref().map(|flags| {
            let flags = &flags.bytes[start..start + count];
            BooleanBuffer::collect_bool(count, |row| flags[row] == 0).into()
        });
        let data = ArrayData::builder(self.data_type.clone())
            .len(count)
            .add_buffer(self.staged.rows(start, count))
            .nulls(nulls);
        Ok(make_array(data.build()?))
    }
}

impl Regrouper {
    /// `None` unless all values have a fixed width.
    pub(super) fn new(plan: &Layers) -> Option<Self> {
        // Not a power of two, or all buckets would compete for the same cache sets.
        let bucket_rows = plan.tuning.partition_groups / 7 + 2;
        let staged = |width| Staged::new(BUCKETS * bucket_rows + 1, width);
        let values = |place| {
            let data_type = plan.input.value_type(place).clone();
            Some(Values { staged: staged(data_type.primitive_width()?), data_type, is_null: None })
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
    /// place after the last bucket.
    fn place(&mut self, groups: &[u32], shift: u32, places: &mut Vec<u32>) -> Option<usize> {
        places.resize(groups.len(), 0);
        for (row, (place, &group)) in places.iter_mut().zip(groups).enumerate() {
            if group == NO_GROUP {
                *place = (BUCKETS * self.bucket_rows) as u32;
                continue;
            }
            let bucket = (group >> shift) as usize % BUCKETS;
            *place = (bucket * self.bucket_rows + self.filled[bucket]) as u32;
            self.filled[bucket] += 1;
            if self.filled[bucket] == self.bucket_rows {
                places.truncate(row + 1);
                return Some(bucket);
            }
        }
        None
    }

    fn take(&mut self, bucket: usize) -> Result<Grouped> {
        let (start, count) = (bucket * self.bucket_rows, std::mem::take(&mut self.filled[bucket]));
        let positions = match &self.positions {
            Some(staged) => {
                Positions::Listed { all: staged.rows(start, count).into(), ascend: false }
            }
            None => Positions::consecutive(0, 0..count),
        };
        let values = self.values.iter().map(|values| values.rows(start, count));
        let block = Block {
            times: self.times.rows(start, count).into(),
            positions,
            keys: Vec::new(),
            values: values.collect::<Result<_>>()?,
            extent: Extent::UNKNOWN,
        };
        Ok((block, self.groups.rows(start, count).into()))
    }

    /// Calls `fold` with all the rows that still wait.
    pub(super) fn finish(mut self, mut fold: impl FnMut(Grouped) -> Result<()>) -> Result<()> {
        (0..BUCKETS).try_for_each(|bucket| fold(self.take(bucket)?))
    }

    pub(super) fn memory_size(&self) -> usize {
        let values =
            self.values.iter().flat_map(|values| [Some(&values.staged), values.is_null.as_ref()]);
        let own = [Some(&self.groups), Some(&self.times), self.positions.as_ref()];
        values.chain(own).flatten().map(|staged| staged.bytes.len()).sum()
    }
}
