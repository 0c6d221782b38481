//! `sum2`, `sum3` and `sum4`.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};
use arrow_schema::DataType;

use super::{Aggregate, Family, Rows, erase};
use crate::Result;
use crate::value::numbers::{self, Number};

pub(super) const FAMILY: Family = Family::new("powers", |request| {
    Number::of(request.name(), &request.types[0])?;
    let power = |name| match name {
        "sum2" => 2,
        "sum3" => 3,
        _ => 4,
    };
    Ok(erase(Powers {
        divisor: numbers::divisor(&request.types[0]),
        powers: request.names().map(power).collect(),
    }))
});

struct Powers {
    divisor: f64,
    /// The power of each result.
    powers: Vec<u8>,
}

/// Of the squares, the cubes and the fourth powers.
type Sums = [f64; 3];

impl Aggregate for Powers {
    type State = Sums;

    fn data_types(&self) -> Vec<DataType> {
        vec![DataType::Float64; self.powers.len()]
    }

    fn empty(&self) -> Sums {
        Sums::default()
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [Sums]) -> Result<()> {
        let values = &numbers::floats(&rows.args[0], rows.level)[..];
        rows.for_each(states, |sums, row| {
            let square = values[row] * values[row];
            self.merge(sums, &[square, square * values[row], square * square]);
        });
        Ok(())
    }

    #[inline(always)]
    fn merge(&self, into: &mut Sums, from: &Sums) {
        into.iter_mut().zip(from).for_each(|(sum, more)| *sum += more);
    }

    fn finish(&self, states: Vec<Sums>) -> Result<Vec<ArrayRef>> {
        let result = |&power: &u8| -> ArrayRef {
            let divisor = self.divisor.powi(power.into());
            Arc::new(Float64Array::from_iter_values(
                states.iter().map(|sums| sums[usize::from(power) - 2] / divisor),
            ))
        };
        Ok(self.powers.iter().map(result).collect())
    }
}
