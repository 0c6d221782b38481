//! Columns of rows that wait in buckets. The buckets lie side by side, and a row's place is its index.

use std::ops::Range;

use arrow_array::{Array, ArrayRef, make_array};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, Buffer, MutableBuffer, i256};
use arrow_data::ArrayData;
use arrow_schema::DataType;

use crate::value::native;
use crate::{Result, fetch};

/// Few enough that the places where they are written stay in cache.
pub(super) const BUCKETS: usize = 64;

/// A column without NULLs.
pub(super) struct Staged {
    bytes: MutableBuffer,
    width: usize,
}

impl Staged {
    pub(super) fn new(bucket_rows: usize, width: usize) -> Self {
        Self { bytes: MutableBuffer::from_len_zeroed(BUCKETS * bucket_rows * width), width }
    }

    fn bucket_rows(&self) -> usize {
        self.bytes.len() / self.width / BUCKETS
    }

    /// Makes the buckets longer. Each keeps its rows.
    pub(super) fn lengthen(&mut self, bucket_rows: usize) {
        let old = std::mem::replace(self, Self::new(bucket_rows, self.width));
        let rows = old.bytes.chunks(old.bytes.len() / BUCKETS);
        for (bucket, rows) in self.bytes.chunks_mut(bucket_rows * old.width).zip(rows) {
            bucket[..rows.len()].copy_from_slice(rows);
        }
    }

    pub(super) fn put<T: ArrowNativeType>(&mut self, places: &[u32], values: &[T]) {
        let all = self.bytes.typed_data_mut::<T>();
        for (&place, &value) in places.iter().zip(values) {
            let place = &mut all[place as usize];
            *place = value;
            // Too many buckets fill at once for the processor to see where each goes next.
            fetch::hint(std::ptr::from_ref(place).wrapping_add(16));
        }
    }

    pub(super) fn get_mut<T: ArrowNativeType>(&mut self, places: Range<usize>) -> &mut [T] {
        &mut self.bytes.typed_data_mut()[places]
    }

    pub(super) fn copy(&self, places: &Range<usize>) -> Buffer {
        self.bytes[places.start * self.width..places.end * self.width].into()
    }

    pub(super) fn memory_size(&self) -> usize {
        self.bytes.len()
    }
}

/// A column that metrics read.
pub(super) struct StagedValues {
    data_type: DataType,
    values: Staged,
    /// A byte for each row, 1 for NULL, once there has been one.
    is_null: Option<Staged>,
}

impl StagedValues {
    /// `None` unless the values are numbers, times or the like.
    pub(super) fn new(bucket_rows: usize, data_type: &DataType) -> Option<Self> {
        // Intervals are aligned as their parts, not as a number of their width.
        let width =
            data_type.primitive_width().filter(|_| !matches!(data_type, DataType::Interval(_)))?;
        let values = Staged::new(bucket_rows, width);
        Some(Self { data_type: data_type.clone(), values, is_null: None })
    }

    pub(super) fn lengthen(&mut self, bucket_rows: usize) {
        self.values.lengthen(bucket_rows);
        self.is_null.iter_mut().for_each(|flags| flags.lengthen(bucket_rows));
    }

    pub(super) fn put(&mut self, places: &[u32], array: &ArrayRef) {
        let values = &mut self.values;
        match values.width {
            1 => values.put::<u8>(places, &native(array)),
            2 => values.put::<u16>(places, &native(array)),
            4 => values.put::<u32>(places, &native(array)),
            8 => values.put::<u64>(places, &native(array)),
            16 => values.put::<i128>(places, &native(array)),
            _ => values.put::<i256>(places, &native(array)),
        }
        if array.null_count() > 0 || self.is_null.is_some() {
            let flags: Vec<u8> = match array.nulls() {
                Some(nulls) => nulls.iter().map(|is_valid| u8::from(!is_valid)).collect(),
                None => vec![0; array.len()],
            };
            let fresh = || Staged::new(values.bucket_rows(), 1);
            self.is_null.get_or_insert_with(fresh).put(places, &flags);
        }
    }

    pub(super) fn copy(&self, places: &Range<usize>) -> Result<ArrayRef> {
        let nulls = self.is_null.as_ref().map(|flags| {
            let flags = &flags.bytes[places.clone()];
            BooleanBuffer::collect_bool(flags.len(), |row| flags[row] == 0).into()
        });
        let data = ArrayData::builder(self.data_type.clone()).len(places.len()).nulls(nulls);
        Ok(make_array(data.add_buffer(self.values.copy(places)).build()?))
    }

    pub(super) fn memory_size(&self) -> usize {
        self.values.memory_size() + self.is_null.as_ref().map_or(0, Staged::memory_size)
    }
}
