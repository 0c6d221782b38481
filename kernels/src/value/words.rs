//! Fixed-width types as signed words that sort as the values do.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, NullArray};
use arrow_buffer::{ArrowNativeType, NullBuffer, ScalarBuffer};
use arrow_schema::{DataType, IntervalUnit};
use fearless_simd::prelude::*;
use fearless_simd::{Level, i64x2};

use super::{Codec, Domain, Purpose, Value, Word, fixed_width, native};
use crate::Result;
use crate::tuning::{map_slice, vectorised};

/// The domain of a type that fits a word.
pub(super) fn domain(data_type: &DataType) -> Option<Domain> {
    match data_type {
        DataType::Decimal128(..) | DataType::FixedSizeBinary(16) => Some(Domain::Wide),
        DataType::Null | DataType::Boolean => Some(Domain::Word),
        DataType::Interval(IntervalUnit::DayTime) => None,
        other => other.primitive_width().filter(|&width| width <= 8).map(|_| Domain::Word),
    }
}

/// Flips the negative floats' bits, which sort backwards. It is its own reverse.
#[inline(always)]
fn sortable(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

#[inline(always)]
pub(crate) fn float_word(value: f64) -> i64 {
    sortable(if value.is_nan() { f64::NAN } else { value }.to_bits() as i64)
}

fn float_words(floats: &ArrayRef, purpose: Purpose, level: Level) -> ScalarBuffer<i64> {
    let values = native::<f64>(floats);
    match purpose {
        Purpose::Keep => ScalarBuffer::from(values.into_inner()),
        Purpose::Order => vectorised!(level, map_slice(&values, float_word)).into(),
        Purpose::Equality => vectorised!(level, map_slice(&values, |v| float_word(v + 0.0))).into(),
    }
}

fn widen<T: ArrowNativeType + Into<i64>>(array: &ArrayRef, level: Level) -> ScalarBuffer<i64> {
    let values = native::<T>(array);
    vectorised!(level, map_slice(&values, Into::into)).into()
}

/// The values of an integer, time or narrow decimal array. `UInt64` is offset by `i64::MIN`.
pub(super) fn integers(array: &ArrayRef, level: Level) -> ScalarBuffer<i64> {
    match (array.data_type(), array.data_type().primitive_width()) {
        (DataType::Boolean, _) => array.as_boolean().values().iter().map(i64::from).collect(),
        (DataType::UInt8, _) => widen::<u8>(array, level),
        (DataType::UInt16, _) => widen::<u16>(array, level),
        (DataType::UInt32, _) => widen::<u32>(array, level),
        (DataType::UInt64, _) => map_slice(&native::<i64>(array), |v| v ^ i64::MIN).into(),
        (_, Some(1)) => widen::<i8>(array, level),
        (_, Some(2)) => widen::<i16>(array, level),
        (_, Some(4)) => widen::<i32>(array, level),
        (_, Some(8)) => native(array),
        _ => vec![0; array.len()].into(),
    }
}

macro_rules! held_by_copy {
    ($word:ty) => {
        type Ref<'a> = $word;
        type Column = ScalarBuffer<$word>;

        #[inline(always)]
        fn at(column: &Self::Column, row: usize) -> $word {
            column[row]
        }
        #[inline(always)]
        fn as_slice(column: &Self::Column) -> Option<&[$word]> {
            Some(column)
        }
        #[inline(always)]
        fn borrow(&self) -> $word {
            *self
        }
        #[inline(always)]
        fn own(value: $word) -> $word {
            value
        }
        #[inline(always)]
        fn compare(value: $word, other: &$word) -> Ordering {
            value.cmp(other)
        }
    };
}

impl Value for i64 {
    held_by_copy!(i64);

    fn column(codec: &Codec, array: &ArrayRef, level: Level) -> Result<Self::Column> {
        Ok(match &codec.data_type {
            DataType::Float64 => float_words(array, codec.purpose, level),
            DataType::Float16 | DataType::Float32 => {
                float_words(&arrow_cast::cast(array, &DataType::Float64)?, codec.purpose, level)
            }
            _ => integers(array, level),
        })
    }

    fn array(codec: &Codec, mut values: Vec<i64>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let data_type = &codec.data_type;
        if data_type.is_floating() {
            if codec.purpose != Purpose::Keep {
                values.iter_mut().for_each(|word| *word = sortable(*word));
            }
            let floats = fixed_width(&DataType::Float64, values, nulls)?;
            return Ok(arrow_cast::cast(&floats, data_type)?);
        }
        // Each word came from a value of this type, so narrowing loses nothing.
        match (data_type, data_type.primitive_width()) {
            (DataType::Boolean, _) => {
                Ok(Arc::new(BooleanArray::new(values.iter().map(|&v| v != 0).collect(), nulls)))
            }
            (DataType::UInt64, _) => {
                fixed_width(data_type, map_slice(&values, |v| v ^ i64::MIN), nulls)
            }
            (_, Some(1)) => fixed_width(data_type, map_slice(&values, |v| v as i8), nulls),
            (_, Some(2)) => fixed_width(data_type, map_slice(&values, |v| v as i16), nulls),
            (_, Some(4)) => fixed_width(data_type, map_slice(&values, |v| v as i32), nulls),
            (_, Some(8)) => fixed_width(data_type, values, nulls),
            _ => Ok(Arc::new(NullArray::new(values.len()))),
        }
    }
}

impl Value for i128 {
    held_by_copy!(i128);

    fn column(_: &Codec, array: &ArrayRef, _: Level) -> Result<Self::Column> {
        let Some(binary) = array.as_fixed_size_binary_opt() else { return Ok(native(array)) };
        let (values, _) = binary.value_data().as_chunks::<16>();
        Ok(values[..array.len()].iter().map(|&v| i128::from_be_bytes(v) ^ i128::MIN).collect())
    }

    fn array(codec: &Codec, mut values: Vec<i128>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        if codec.data_type == DataType::FixedSizeBinary(16) {
            values.iter_mut().for_each(|word| *word = (*word ^ i128::MIN).to_be());
        }
        fixed_width(&codec.data_type, values, nulls)
    }
}

impl Word for i64 {
    const LEAST: Self = Self::MIN;
    const GREATEST: Self = Self::MAX;

    #[inline(always)]
    fn pair_lowerer(simd: impl Simd) -> impl Fn([Self; 2], Self) -> [Self; 2] {
        let flip = i64x2::simd_from(simd, [0, -1]);
        // If the compiler saw that a lane may be stored back unchanged, it would use a masked
        // store, which takes AMD's processors twice as long as all the rest.
        let zero = i64x2::splat(simd, std::hint::black_box(0));
        #[inline(always)]
        move |pair, word| {
            (i64x2::splat(simd, word) ^ flip).min(i64x2::simd_from(simd, pair) | zero).into()
        }
    }
}

impl Word for i128 {
    const LEAST: Self = Self::MIN;
    const GREATEST: Self = Self::MAX;
}
