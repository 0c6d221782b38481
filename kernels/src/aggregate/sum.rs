//! `sum` and `avg`. Integer and decimal totals are exact, and checked only when they are read, so
//! that the order of the rows cannot cause an overflow.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow_array::types::{Decimal128Type, DecimalType};
use arrow_array::{ArrayRef, Float64Array};
use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use arrow_schema::DataType;
use fearless_simd::Level;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::rows::NO_COLUMN;
use super::{Accumulator, Aggregate, Family, Request, Rows, erase};
use crate::tuning::vectorised;
use crate::value::fixed_width;
use crate::value::numbers::{self, Number};
use crate::{Error, Result};

pub(super) const FAMILY: Family = Family::new("sum", |request| {
    Ok(match Number::of(request.name(), &request.types[0])? {
        Number::Integer => build::<Integer>(request),
        Number::Wide => build::<Carried>(request),
        Number::Float => build::<f64>(request),
    })
});

fn build<T: Total>(request: &Request<'_>) -> Box<dyn Accumulator> {
    let averages: Vec<bool> = request.names().map(|name| name == "avg").collect();
    let input = request.types[0].clone();
    match averages.contains(&true) {
        true => erase(Sum::<T, u64> { input, averages, state: PhantomData }),
        false => erase(Sum::<T, ()> { input, averages, state: PhantomData }),
    }
}

/// Independent partial sums of a run of floats: enough to keep two 512-bit adders busy.
const LANES: usize = 16;

/// A running total of one kind of number.
trait Total: Copy + Default + Send + Sync + Serialize + DeserializeOwned + 'static {
    type Term: ArrowNativeType;

    fn terms(array: &ArrayRef, level: Level) -> ScalarBuffer<Self::Term>;
    fn of(term: Self::Term) -> Self;
    fn plus(self, other: Self) -> Self;
    fn to_float(self) -> f64;
    /// `None` if the total is not an integer that fits.
    fn to_integer(self) -> Option<i128>;

    #[inline(always)]
    fn add(&mut self, term: Self::Term) {
        *self = self.plus(Self::of(term));
    }

    #[inline(always)]
    fn of_run(terms: &[Self::Term]) -> Self {
        terms.iter().fold(Self::default(), |total, &term| total.plus(Self::of(term)))
    }
}

impl Total for f64 {
    type Term = f64;

    fn terms(array: &ArrayRef, level: Level) -> ScalarBuffer<f64> {
        numbers::floats(array, level)
    }
    #[inline(always)]
    fn of(term: f64) -> f64 {
        term
    }
    #[inline(always)]
    fn plus(self, other: f64) -> f64 {
        self + other
    }
    fn to_float(self) -> f64 {
        self
    }
    fn to_integer(self) -> Option<i128> {
        None
    }
    #[inline(always)]
    fn of_run(terms: &[f64]) -> f64 {
        let (chunks, rest) = terms.as_chunks::<LANES>();
        let mut lanes = [0.0; LANES];
        for chunk in chunks {
            for (lane, term) in lanes.iter_mut().zip(chunk) {
                *lane += term;
            }
        }
        // A short run is not worth adding up the lanes.
        lanes[..if chunks.is_empty() { 1 } else { LANES }].iter().chain(rest).sum()
    }
}

/// `low + carry * 2^64`. Most rows store only one word of it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(from = "i128", into = "i128")]
struct Integer {
    low: i64,
    carry: i64,
}

impl From<i128> for Integer {
    #[inline(always)]
    fn from(total: i128) -> Self {
        Self { low: total as i64, carry: (total.wrapping_sub((total as i64).into()) >> 64) as i64 }
    }
}

impl From<Integer> for i128 {
    #[inline(always)]
    fn from(total: Integer) -> Self {
        (Self::from(total.carry) << 64).wrapping_add(total.low.into())
    }
}

impl Total for Integer {
    type Term = i64;

    fn terms(array: &ArrayRef, level: Level) -> ScalarBuffer<i64> {
        numbers::integers(array, level)
    }
    #[inline(always)]
    fn of(term: i64) -> Self {
        Self { low: term, carry: 0 }
    }
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        // It would take 2^64 rows to wrap.
        i128::from(self).wrapping_add(other.into()).into()
    }
    #[inline(always)]
    fn add(&mut self, term: i64) {
        match self.low.checked_add(term) {
            Some(low) => self.low = low,
            None => *self = self.plus(Self::of(term)),
        }
    }
    fn to_float(self) -> f64 {
        numbers::wide_to_float(self.into())
    }
    fn to_integer(self) -> Option<i128> {
        Some(self.into())
    }
    #[inline(always)]
    fn of_run(terms: &[i64]) -> Self {
        // A block has far fewer than 2^31 rows, so neither half can overflow its lane.
        let (mut high, mut low) = (0_i64, 0_i64);
        for &term in terms {
            high += term >> 32;
            low += term & 0xFFFF_FFFF;
        }
        ((i128::from(high) << 32) + i128::from(low)).into()
    }
}

/// `low + carry * 2^128`
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Carried {
    low: i128,
    carry: i64,
}

impl Total for Carried {
    type Term = i128;

    fn terms(array: &ArrayRef, _: Level) -> ScalarBuffer<i128> {
        numbers::wide_integers(array)
    }
    #[inline(always)]
    fn of(term: i128) -> Self {
        Self { low: term, carry: 0 }
    }
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        let (low, wrapped) = self.low.overflowing_add(other.low);
        let carried = if wrapped { other.low.signum() as i64 } else { 0 };
        Self { low, carry: self.carry.wrapping_add(other.carry).wrapping_add(carried) }
    }
    fn to_float(self) -> f64 {
        numbers::wide_to_float(self.low) + self.carry as f64 * 2_f64.powi(128)
    }
    fn to_integer(self) -> Option<i128> {
        (self.carry == 0).then_some(self.low)
    }
}

/// The number of terms, which only `avg` pays for.
trait Tally: Copy + Default + Send + Sync + Serialize + DeserializeOwned + 'static {
    fn add(&mut self, terms: u64);
    fn get(self) -> u64;
}

impl Tally for u64 {
    #[inline(always)]
    fn add(&mut self, terms: u64) {
        *self = self.wrapping_add(terms);
    }
    fn get(self) -> u64 {
        self
    }
}

impl Tally for () {
    fn add(&mut self, _: u64) {}
    fn get(self) -> u64 {
        0
    }
}

struct Sum<T, N> {
    input: DataType,
    /// For each result, whether it is the average.
    averages: Vec<bool>,
    state: PhantomData<(T, N)>,
}

impl<T: Total, N: Tally> Sum<T, N> {
    fn sum_type(&self) -> DataType {
        match numbers::scale(&self.input) {
            Some(scale) => DataType::Decimal128(Decimal128Type::MAX_PRECISION, scale),
            None if self.input.is_floating() => DataType::Float64,
            None => DataType::Int64,
        }
    }

    fn sums(&self, states: &[(T, N)]) -> Result<ArrayRef> {
        let sum_type = self.sum_type();
        match sum_type {
            DataType::Float64 => fixed_width(
                &sum_type,
                states.iter().map(|state| state.0.to_float()).collect(),
                None,
            ),
            DataType::Int64 => self.exact_sums(states, "BIGINT", |total| i64::try_from(total).ok()),
            _ => self.exact_sums(states, "a DECIMAL of 38 digits", |total| {
                Decimal128Type::is_valid_decimal_precision(total, Decimal128Type::MAX_PRECISION)
                    .then_some(total)
            }),
        }
    }

    fn exact_sums<S: ArrowNativeType>(
        &self,
        states: &[(T, N)],
        name: &str,
        fit: impl Fn(i128) -> Option<S>,
    ) -> Result<ArrayRef> {
        let mut sums = Vec::with_capacity(states.len());
        for (total, _) in states {
            sums.push(total.to_integer().and_then(&fit).ok_or_else(|| {
                let about = total.to_float() / numbers::divisor(&self.input);
                Error::Overflow(format!(
                    "a sum of about {about:e} does not fit {name}; cast the argument to DOUBLE"
                ))
            })?);
        }
        fixed_width(&self.sum_type(), sums, None)
    }
}

impl<T: Total, N: Tally> Aggregate for Sum<T, N> {
    type State = (T, N);

    fn data_types(&self) -> Vec<DataType> {
        self.averages
            .iter()
            .map(|&average| if average { DataType::Float64 } else { self.sum_type() })
            .collect()
    }

    fn empty(&self) -> (T, N) {
        Default::default()
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [(T, N)]) -> Result<()> {
        let terms = T::terms(&rows.args[0], rows.level);
        rows.reduce_columns(
            states,
            (&terms, NO_COLUMN),
            |(total, tally), _, term, ()| {
                total.add(term);
                tally.add(1);
            },
            |(total, tally), run| {
                tally.add(run.len() as u64);
                *total = total.plus(vectorised!(rows.level, T::of_run(&terms[run])));
            },
        );
        Ok(())
    }

    fn merge(&self, into: &mut (T, N), from: &(T, N)) {
        into.0 = into.0.plus(from.0);
        into.1.add(from.1.get());
    }

    fn finish(&self, states: Vec<(T, N)>) -> Result<Vec<ArrayRef>> {
        let divisor = numbers::divisor(&self.input);
        let mean = |(total, tally): &(T, N)| total.to_float() / (tally.get() as f64 * divisor);
        let result = |&average: &bool| match average {
            true => {
                Ok(Arc::new(Float64Array::from_iter_values(states.iter().map(mean))) as ArrayRef)
            }
            false => self.sums(&states),
        };
        self.averages.iter().map(result).collect()
    }
}
