//! `var`, `var_pop`, `std`, `stddev_pop` and `sem`.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};
use arrow_schema::DataType;

use super::point::{Point, with_point};
use super::spread::{Centred, Spread};
use super::{Aggregate, Family, Rows, erase};
use crate::Result;
use crate::value::numbers::{self, Number};

pub(super) const FAMILY: Family = Family::new("variance", |request| {
    let (divisor, formulas) =
        (numbers::divisor(&request.types[0]), request.names().map(formula).collect());
    let number = Number::of(request.name(), &request.types[0])?;
    Ok(with_point!(number, P => erase(Variance::<P> { divisor, formulas, point: PhantomData })))
});

/// A result from the sum of squared deviations and the count.
type Formula = fn(f64, f64) -> Option<f64>;

fn formula(name: &str) -> Formula {
    match name {
        "var" => |squares, n| (n > 1.0).then(|| squares / (n - 1.0)),
        "var_pop" => |squares, n| (n > 0.0).then(|| squares / n),
        "std" => |squares, n| (n > 1.0).then(|| (squares / (n - 1.0)).sqrt()),
        "stddev_pop" => |squares, n| (n > 0.0).then(|| (squares / n).sqrt()),
        _ => |squares, n| (n > 1.0).then(|| (squares / (n - 1.0) / n).sqrt()),
    }
}

struct Variance<P> {
    divisor: f64,
    formulas: Vec<Formula>,
    point: PhantomData<P>,
}

impl<P: Point> Aggregate for Variance<P> {
    type State = Centred<Spread<P>>;
    const EMPTY_IS_NULL: bool = false;

    fn data_types(&self) -> Vec<DataType> {
        vec![DataType::Float64; self.formulas.len()]
    }

    fn empty(&self) -> Self::State {
        Centred::default()
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [Self::State]) -> Result<()> {
        let values = &P::column(&rows.args[0], rows.level)[..];
        Centred::update(rows, states, move |row| values[row]);
        Ok(())
    }

    fn merge(&self, into: &mut Self::State, from: &Self::State) {
        into.merge(from);
    }

    fn finish(&self, states: Vec<Self::State>) -> Result<Vec<ArrayRef>> {
        let result = |formula: &Formula| -> ArrayRef {
            let value = |Centred { count, sums }: &Self::State| {
                formula(
                    sums.variation(*count as f64) / (self.divisor * self.divisor),
                    *count as f64,
                )
            };
            Arc::new(states.iter().map(value).collect::<Float64Array>())
        };
        Ok(self.formulas.iter().map(result).collect())
    }
}
