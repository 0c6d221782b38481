//! Numbers whose differences are taken before they are rounded to floats.

use arrow_array::ArrayRef;
use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use fearless_simd::Level;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::value::numbers;

/// A [`Number`](numbers::Number) as it is held without loss. Decimals are unscaled.
pub(super) trait Point: ArrowNativeType + Serialize + DeserializeOwned {
    fn column(array: &ArrayRef, level: Level) -> ScalarBuffer<Self>;
    fn to_float(self) -> f64;
    /// The same, in a loop that is vectorised.
    #[inline(always)]
    fn to_float_in_lanes(self) -> f64 {
        self.to_float()
    }
    /// `self - other`, rounded once.
    fn minus(self, other: Self) -> f64;
    /// A point near `self + distance`.
    fn moved(self, distance: f64) -> Self;
    /// `(self + other) / 2`, without overflow.
    fn halfway(self, other: Self) -> f64;
}

impl Point for f64 {
    fn column(array: &ArrayRef, level: Level) -> ScalarBuffer<f64> {
        numbers::floats(array, level)
    }
    #[inline(always)]
    fn to_float(self) -> f64 {
        self
    }
    #[inline(always)]
    fn minus(self, other: f64) -> f64 {
        self - other
    }
    fn moved(self, distance: f64) -> f64 {
        self + distance
    }
    fn halfway(self, other: f64) -> f64 {
        self.midpoint(other)
    }
}

macro_rules! integer_point {
    ($integer:ty, $column:expr $(, $in_lanes:expr)?) => {
        impl Point for $integer {
            fn column(array: &ArrayRef, level: Level) -> ScalarBuffer<Self> {
                $column(array, level)
            }
            #[inline(always)]
            fn to_float(self) -> f64 {
                numbers::wide_to_float(self.into())
            }
            $(
                #[inline(always)]
                fn to_float_in_lanes(self) -> f64 {
                    $in_lanes(self)
                }
            )?
            #[inline(always)]
            fn minus(self, other: Self) -> f64 {
                self.checked_sub(other)
                    .map_or_else(|| self.to_float() - other.to_float(), Self::to_float)
            }
            fn moved(self, distance: f64) -> Self {
                self.saturating_add(distance.round() as Self)
            }
            fn halfway(self, other: Self) -> f64 {
                self.checked_add(other)
                    .map_or_else(|| self.to_float() + other.to_float(), Self::to_float)
                    / 2.0
            }
        }
    };
}
integer_point!(i64, numbers::integers, numbers::to_float_in_lanes);
integer_point!(i128, |array, _| numbers::wide_integers(array));

/// Evaluates `$body` with `$P` as the [`Point`] type of a [`Number`](numbers::Number).
macro_rules! with_point {
    ($number:expr, $P:ident => $body:expr) => {
        match $number {
            $crate::value::numbers::Number::Integer => {
                type $P = i64;
                $body
            }
            $crate::value::numbers::Number::Wide => {
                type $P = i128;
                $body
            }
            $crate::value::numbers::Number::Float => {
                type $P = f64;
                $body
            }
        }
    };
}
pub(super) use with_point;
