//! `covar`, `covar_pop`, `corr` and `beta`, over complete pairs.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use super::point::{Point, with_point};
use super::spread::{Centred, Deviations, Spread};
use super::{Aggregate, Family, Rows, erase};
use crate::Result;
use crate::value::numbers::{self, Number};

pub(super) const FAMILY: Family = Family::new("covariance", |request| {
    let [y, x] = [0, 1].map(|arg| Number::of(request.name(), &request.types[arg]));
    let divisors = [0, 1].map(|arg| numbers::divisor(&request.types[arg]));
    let formulas = request.names().map(formula).collect();
    Ok(with_point!(y?, Y => with_point!(x?, X => {
        erase(Covariance::<Y, X> { divisors, formulas, points: PhantomData })
    })))
});

/// The count, and the sums of products of deviations from the means.
struct Moments {
    n: f64,
    yy: f64,
    xx: f64,
    xy: f64,
}

type Formula = fn(Moments) -> Option<f64>;

fn formula(name: &str) -> Formula {
    match name {
        "covar" => |m| (m.n > 1.0).then(|| m.xy / (m.n - 1.0)),
        "covar_pop" => |m| (m.n > 0.0).then(|| m.xy / m.n),
        "corr" => |m| {
            let is_defined = m.n > 1.0 && m.xx != 0.0 && m.yy != 0.0;
            // One root is exact for a perfect line, and two cannot overflow.
            let scale = Some(m.xx * m.yy).filter(|product| product.is_normal());
            let scale = scale.map_or_else(|| m.xx.sqrt() * m.yy.sqrt(), f64::sqrt);
            is_defined.then(|| (m.xy / scale).clamp(-1.0, 1.0))
        },
        _ => |m| (m.n > 1.0 && m.xx != 0.0).then(|| m.xy / m.xx),
    }
}

/// The arguments in the order of `beta(y, x)`.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Pairs<Y, X> {
    y: Spread<Y>,
    x: Spread<X>,
    products: f64,
}

impl<Y: Point, X: Point> Deviations for Pairs<Y, X> {
    type Row = (Y, X);

    fn mean(&self, count: f64) -> (Y, X) {
        (self.y.mean(count), self.x.mean(count))
    }

    fn around((y, x): (Y, X)) -> Self {
        Self { y: Spread::around(y), x: Spread::around(x), products: 0.0 }
    }

    #[inline(always)]
    fn add(&mut self, (y, x): (Y, X)) {
        self.products += self.y.include(y) * self.x.include(x);
    }

    fn absorb(&mut self, other: &Self, count: f64) {
        let (dy, dx) = (other.y.distance(&self.y), other.x.distance(&self.x));
        self.products += other.products + dy * other.x.sum + dx * (other.y.sum + count * dy);
        self.y.absorb(&other.y, count);
        self.x.absorb(&other.x, count);
    }
}

struct Covariance<Y, X> {
    divisors: [f64; 2],
    formulas: Vec<Formula>,
    points: PhantomData<(Y, X)>,
}

impl<Y: Point, X: Point> Covariance<Y, X> {
    fn moments(&self, state: &Centred<Pairs<Y, X>>) -> Moments {
        let (Pairs { y, x, products }, n, [of_y, of_x]) =
            (state.sums, state.count as f64, self.divisors);
        let is_finite = y.sum.is_finite() && x.sum.is_finite();
        Moments {
            n,
            yy: y.variation(n) / (of_y * of_y),
            xx: x.variation(n) / (of_x * of_x),
            xy: if is_finite { (products - y.sum * (x.sum / n)) / (of_y * of_x) } else { f64::NAN },
        }
    }
}

impl<Y: Point, X: Point> Aggregate for Covariance<Y, X> {
    type State = Centred<Pairs<Y, X>>;
    const EMPTY_IS_NULL: bool = false;

    fn data_types(&self) -> Vec<DataType> {
        vec![DataType::Float64; self.formulas.len()]
    }

    fn empty(&self) -> Self::State {
        Centred::default()
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [Self::State]) -> Result<()> {
        let ys = &Y::column(&rows.args[0], rows.level)[..];
        let xs = &X::column(&rows.args[1], rows.level)[..ys.len()];
        Centred::update(rows, states, move |row| (ys[row], xs[row]));
        Ok(())
    }

    fn merge(&self, into: &mut Self::State, from: &Self::State) {
        into.merge(from);
    }

    fn finish(&self, states: Vec<Self::State>) -> Result<Vec<ArrayRef>> {
        let result = |formula: &Formula| -> ArrayRef {
            Arc::new(
                states.iter().map(|state| formula(self.moments(state))).collect::<Float64Array>(),
            )
        };
        Ok(self.formulas.iter().map(result).collect())
    }
}
