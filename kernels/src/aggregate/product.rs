//! `prod`. It keeps an exponent of its own, so that whether it overflows does not depend on the
//! order of the rows.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use super::{Aggregate, Family, Rows, erase};
use crate::Result;
use crate::value::numbers::{self, Number};

pub(super) const FAMILY: Family = Family::new("prod", |request| {
    Number::of(request.name(), &request.types[0])?;
    Ok(erase(Product { divisor: numbers::divisor(&request.types[0]) }))
});

/// 2^500: two numbers within this factor of 1 multiply to a normal float.
const STEP: f64 = f64::from_bits((1023 + 500) << 52);

/// `value * STEP^steps`
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Scaled {
    value: f64,
    steps: i64,
}

impl Scaled {
    #[inline(always)]
    fn multiply(&mut self, value: f64) {
        let product = self.value * value;
        if product.is_normal() {
            self.value = product;
        } else {
            let (left, right) = (self.near_one(), Self { value, steps: 0 }.near_one());
            *self = Self {
                value: left.value * right.value,
                steps: left.steps.saturating_add(right.steps),
            };
        }
    }

    fn near_one(mut self) -> Self {
        while self.value.is_finite() && self.value.abs() > STEP {
            self = Self { value: self.value / STEP, steps: self.steps.saturating_add(1) };
        }
        while self.value != 0.0 && self.value.abs() < STEP.recip() {
            self = Self { value: self.value * STEP, steps: self.steps.saturating_sub(1) };
        }
        self
    }

    fn to_float(self) -> f64 {
        let factor = if self.steps < 0 { STEP.recip() } else { STEP };
        // Five steps take any float to zero or infinity.
        (0..self.steps.unsigned_abs().min(5)).fold(self.value, |value, _| value * factor)
    }
}

struct Product {
    divisor: f64,
}

impl Aggregate for Product {
    type State = Scaled;

    fn data_types(&self) -> Vec<DataType> {
        vec![DataType::Float64]
    }

    fn empty(&self) -> Scaled {
        Scaled { value: 1.0, steps: 0 }
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [Scaled]) -> Result<()> {
        let mut values = numbers::floats(&rows.args[0], rows.level);
        if self.divisor != 1.0 {
            values = values.iter().map(|value| value / self.divisor).collect();
        }
        rows.for_each(states, |product, row| product.multiply(values[row]));
        Ok(())
    }

    fn merge(&self, into: &mut Scaled, from: &Scaled) {
        into.multiply(from.value);
        into.steps = into.steps.saturating_add(from.steps);
    }

    fn finish(&self, states: Vec<Scaled>) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(Float64Array::from_iter_values(states.into_iter().map(Scaled::to_float)))])
    }
}
