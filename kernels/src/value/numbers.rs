//! Numeric arrays as the few types that arithmetic is written for.

use arrow_array::ArrayRef;
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use fearless_simd::Level;

use super::{describe, native, words};
use crate::Result;
use crate::error::invalid;
use crate::tuning::{map_slice, vectorised};

/// How a numeric type is held without loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Number {
    /// By [`integers`]. Decimals are unscaled.
    Integer,
    /// By [`wide_integers`]. Decimals are unscaled.
    Wide,
    /// By [`floats`].
    Float,
}

impl Number {
    /// Fails, in the name of `function`, if the type is not numeric.
    pub(crate) fn of(function: &str, data_type: &DataType) -> Result<Self> {
        use DataType::{Boolean, Decimal32, Decimal64, Decimal128, Null, UInt64};
        match data_type {
            UInt64 | Decimal128(..) => Ok(Self::Wide),
            Null | Boolean | Decimal32(..) | Decimal64(..) => Ok(Self::Integer),
            other if other.is_integer() => Ok(Self::Integer),
            other if other.is_floating() => Ok(Self::Float),
            other => Err(invalid!(
                "{function} takes integers, floats and decimals of up to 38 digits, not {}; cast the argument to DOUBLE",
                describe(other)
            )),
        }
    }
}

/// The scale of a decimal type.
pub(crate) fn scale(data_type: &DataType) -> Option<i8> {
    use DataType::{Decimal32, Decimal64, Decimal128};
    match *data_type {
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) => Some(scale),
        _ => None,
    }
}

/// What an unscaled value of this type is divided by to give the number.
pub(crate) fn divisor(data_type: &DataType) -> f64 {
    10_f64.powi(scale(data_type).unwrap_or(0).into())
}

/// The values of a [`Number::Integer`] array.
pub(crate) fn integers(array: &ArrayRef, level: Level) -> ScalarBuffer<i64> {
    words::integers(array, level)
}

/// The values of a [`Number::Wide`] array.
pub(crate) fn wide_integers(array: &ArrayRef) -> ScalarBuffer<i128> {
    match array.data_type() {
        DataType::UInt64 => map_slice(&native::<u64>(array), i128::from).into(),
        _ => native(array),
    }
}

/// The nearest float. Converting an `i128` is a library call, and most fit an `i64`.
#[inline(always)]
pub(crate) fn wide_to_float(value: i128) -> f64 {
    #[cold]
    #[inline(never)]
    fn beyond_i64(value: i128) -> f64 {
        value as f64
    }
    i64::try_from(value).map_or_else(|_| beyond_i64(value), |narrow| narrow as f64)
}

/// The same as `value as f64`, which has no vector instruction before AVX-512.
#[inline(always)]
pub(crate) fn to_float_in_lanes(value: i64) -> f64 {
    // Each half goes into the fraction of a float with a fixed exponent. Only the sum rounds.
    const LOW: f64 = (1_u64 << 52) as f64;
    const HIGH: f64 = (1_u128 << 84 | 1 << 63) as f64;
    let low = f64::from_bits(LOW.to_bits() | u64::from(value as u32));
    let high = f64::from_bits(HIGH.to_bits() ^ value as u64 >> 32);
    high - (HIGH + LOW) + low
}

/// The values of any numeric array as floats. Decimals stay unscaled, which keeps them whole:
/// divide the result by [`divisor`].
pub(crate) fn floats(array: &ArrayRef, level: Level) -> ScalarBuffer<f64> {
    match array.data_type() {
        DataType::Float64 => native(array),
        DataType::Float32 => map_slice(&native::<f32>(array), f64::from).into(),
        DataType::Float16 => {
            use arrow_array::{cast::AsArray, types::Float16Type};
            array.as_primitive::<Float16Type>().values().iter().map(|v| v.to_f64()).collect()
        }
        DataType::UInt64 | DataType::Decimal128(..) => {
            map_slice(&wide_integers(array), wide_to_float).into()
        }
        _ => {
            let values = integers(array, level);
            vectorised!(level, map_slice(&values, to_float_in_lanes)).into()
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;

    use super::*;

    #[test]
    fn integers_become_the_same_floats_in_lanes() {
        let outcome = TestRunner::deterministic().run(&any::<i64>(), |bits| {
            for value in
                [bits, i64::MIN, i64::MAX].into_iter().flat_map(|v| (0..64).map(move |s| v >> s))
            {
                prop_assert_eq!(to_float_in_lanes(value).to_bits(), (value as f64).to_bits());
            }
            Ok(())
        });
        outcome.unwrap();
    }
}
