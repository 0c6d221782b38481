//! `wsum` and `wavg`, over complete pairs.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};
use arrow_schema::DataType;
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f64x8};

use super::point::{Point, with_point};
use super::{Aggregate, Family, Rows, erase};
use crate::Result;
use crate::value::numbers::{self, Number};
use crate::value::validity;

pub(super) const FAMILY: Family = Family::new("weighted", |request| {
    Number::of(request.name(), &request.types[0])?;
    Ok(erase(Weighted {
        weights: Number::of(request.name(), &request.types[1])?,
        value_divisor: numbers::divisor(&request.types[0]),
        weight_divisor: numbers::divisor(&request.types[1]),
        averages: request.names().map(|name| name == "wavg").collect(),
    }))
});

struct Weighted {
    weights: Number,
    value_divisor: f64,
    weight_divisor: f64,
    /// For each result, whether it is the average.
    averages: Vec<bool>,
}

const LANES: usize = 8;

/// The sum of the products, and of the weights.
type Sums = [f64; 2];

#[inline(always)]
fn add(sums: &mut Sums, more: Sums) {
    *sums = [sums[0] + more[0], sums[1] + more[1]];
}

#[inline(always)]
fn add_run<W: Point>(simd: impl Simd, sums: &mut Sums, values: &[f64], weights: &[W]) {
    let ((values, last_values), (weights, last_weights)) =
        (values.as_chunks::<LANES>(), weights.as_chunks::<LANES>());
    // In plain loops the compiler would pair each product with its weight, not with other products.
    let (mut products, mut totals) = (f64x8::splat(simd, 0.0), f64x8::splat(simd, 0.0));
    for (&values, weights) in values.iter().zip(weights) {
        let mut floats = [0.0; LANES];
        for lane in 0..LANES {
            floats[lane] = weights[lane].to_float_in_lanes();
        }
        let weights = f64x8::simd_from(simd, floats);
        products += f64x8::simd_from(simd, values) * weights;
        totals += weights;
    }
    if !values.is_empty() {
        add(sums, [products.iter().sum(), totals.iter().sum()]);
    }
    last_values
        .iter()
        .zip(last_weights)
        .for_each(|(value, &weight)| add(sums, terms(*value, weight)));
}

#[inline(always)]
fn terms(value: f64, weight: impl Point) -> Sums {
    [value * weight.to_float(), weight.to_float()]
}

fn update<W: Point>(rows: &Rows<'_>, states: &mut [Sums]) {
    let (values, weights) =
        (numbers::floats(&rows.args[0], rows.level), W::column(&rows.args[1], rows.level));
    rows.reduce_columns(
        states,
        (&values, &weights),
        |sums, _, value, weight| add(sums, terms(value, weight)),
        |sums, run| {
            let (values, weights) = (&values[run.clone()], &weights[run]);
            dispatch!(rows.level, simd => add_run(simd, sums, values, weights))
        },
    );
}

impl Aggregate for Weighted {
    type State = Sums;

    fn data_types(&self) -> Vec<DataType> {
        vec![DataType::Float64; self.averages.len()]
    }

    fn empty(&self) -> Sums {
        [0.0; 2]
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [Sums]) -> Result<()> {
        with_point!(self.weights, W => update::<W>(rows, states));
        Ok(())
    }

    fn merge(&self, into: &mut Sums, from: &Sums) {
        add(into, *from);
    }

    fn finish(&self, states: Vec<Sums>) -> Result<Vec<ArrayRef>> {
        let result = |&average: &bool| -> ArrayRef {
            let value = |&[products, weights]: &Sums| {
                products
                    / (self.value_divisor * if average { weights } else { self.weight_divisor })
            };
            let nulls = average.then(|| validity(&states, |sums| sums[1] != 0.0)).flatten();
            Arc::new(Float64Array::new(states.iter().map(value).collect(), nulls))
        };
        Ok(self.averages.iter().map(result).collect())
    }
}
