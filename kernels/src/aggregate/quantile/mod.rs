//! `median`, `quantile`, `percentile`, `quantile_disc` and `searchK`, all exact.

mod rank;
mod split;

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array};
use arrow_schema::DataType;
use fearless_simd::Level;

use super::list::{self, List};
use super::point::{Point, with_point};
use super::{Aggregate, Family, Rows, erase, sliding};
use crate::Result;
use crate::value::numbers::{self, Number};
use crate::value::{Codec, Purpose, Value, validity, with_value};
use rank::Rank;
use split::Split;

pub(super) const FAMILY: Family = Family::new("quantile", |request| {
    let data_type = &request.types[0];
    let call = |wanted| {
        let rank = Rank::of(wanted)?;
        let interpolates = matches!(rank, Rank::Continuous(..));
        Ok(Call {
            rank,
            number: interpolates.then(|| Number::of(wanted.name, data_type)).transpose()?,
        })
    };
    let calls: Vec<Call> = request.wanted.iter().map(call).collect::<Result<_>>()?;
    let kept = calls.iter().try_fold(0, |kept, call| Some(call.rank.depth()?.max(kept)));
    let codec = Codec::new(data_type, Purpose::Order)?;
    Ok(with_value!(codec, V => erase(Quantiles::<V> { codec, calls, kept, value: PhantomData })))
});

/// Sorting a value costs about as much as copying it and selecting among it this many times.
const SELECTIONS_PER_SORT: usize = 2;

struct Call {
    rank: Rank,
    /// The kind of number, if the result is a float. Otherwise it is one of the values.
    number: Option<Number>,
}

/// The value at a rank, the next value, and how far the result lies from one to the other.
type Found<V> = Option<(V, V, f64)>;

struct Quantiles<V> {
    codec: Codec,
    calls: Vec<Call>,
    /// If the calls only read the least few values: how many.
    kept: Option<usize>,
    value: PhantomData<V>,
}

impl<V: Value> Quantiles<V> {
    /// Adds each call's answer for one window.
    fn select(&self, values: &mut [V], found: &mut [Vec<Found<V>>]) {
        for (call, found) in self.calls.iter().zip(found) {
            found.push(call.rank.among(values.len()).map(|(index, part)| {
                let (_, lower, above) = values.select_nth_unstable(index);
                let upper = if part > 0.0 { above.iter().min() } else { None };
                (lower.clone(), upper.unwrap_or(lower).clone(), part)
            }));
        }
    }

    fn results(&self, found: Vec<Vec<Found<V>>>) -> Result<Vec<ArrayRef>> {
        let result = |(call, found): (&Call, Vec<Found<V>>)| {
            let nulls = validity(&found, Option::is_some);
            let (lower, upper, parts): (_, _, Vec<f64>) =
                found.into_iter().map(Option::unwrap_or_default).collect();
            let lower = V::array(&self.codec, lower, nulls.clone())?;
            let Some(number) = call.number else { return Ok(lower) };
            let upper = V::array(&self.codec, upper, None)?;
            let values = with_point!(number, P => interpolate::<P>(&lower, &upper, &parts));
            Ok(Arc::new(Float64Array::new(values.into(), nulls)) as ArrayRef)
        };
        self.calls.iter().zip(found).map(result).collect()
    }
}

/// Adds `value` unless `kept` values are known to be no greater. Once there are that many, the last
/// of them is their greatest.
#[inline(always)]
fn keep_least<V: Value>(values: &mut List<V>, value: V::Ref<'_>, kept: usize) {
    if values.get(kept - 1).is_none_or(|bound| V::compare(value, bound).is_lt()) {
        values.push(V::own(value));
        if values.len() == kept || values.len() / 2 >= kept {
            values.select_nth_unstable(kept - 1);
            values.truncate(kept);
        }
    }
}

fn interpolate<P: Point>(lower: &ArrayRef, upper: &ArrayRef, parts: &[f64]) -> Vec<f64> {
    let divisor = numbers::divisor(lower.data_type());
    let [lower, upper] = [lower, upper].map(|array| P::column(array, Level::baseline()));
    let between = |((&lower, &upper), &part): ((&P, &P), &f64)| match upper.minus(lower) {
        _ if part == 0.0 => lower.to_float(),
        _ if part == 0.5 => lower.halfway(upper),
        distance if distance.is_finite() => lower.to_float() + distance * part,
        _ => lower.to_float() * (1.0 - part) + upper.to_float() * part,
    };
    lower.iter().zip(&upper).zip(parts).map(|item| between(item) / divisor).collect()
}

impl<V: Value> Aggregate for Quantiles<V> {
    /// Every value that a call may read.
    type State = List<V>;
    const EMPTY_IS_NULL: bool = false;

    fn data_types(&self) -> Vec<DataType> {
        let data_type =
            |call: &Call| call.number.map_or(self.codec.data_type().clone(), |_| DataType::Float64);
        self.calls.iter().map(data_type).collect()
    }

    fn empty(&self) -> List<V> {
        List::new()
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [List<V>]) -> Result<()> {
        let column = V::column(&self.codec, &rows.args[0], rows.level)?;
        if let Some(kept) = self.kept {
            rows.for_each(states, |values, row| keep_least(values, V::at(&column, row), kept));
            return Ok(());
        }
        let value = |row| V::own(V::at(&column, row));
        rows.reduce(
            states,
            |values, row| list::push(values, value(row)),
            |values, run| values.extend(run.map(value)),
        );
        Ok(())
    }

    fn merge(&self, into: &mut List<V>, from: &List<V>) {
        match self.kept {
            Some(kept) => from.iter().for_each(|value| keep_least(into, value.borrow(), kept)),
            None => into.extend(from),
        }
    }

    fn finish(&self, states: Vec<List<V>>) -> Result<Vec<ArrayRef>> {
        let mut found = vec![Vec::new(); self.calls.len()];
        states.into_iter().for_each(|mut values| self.select(&mut values, &mut found));
        self.results(found)
    }

    fn finish_windows(
        &self,
        mut panes: Vec<List<V>>,
        windows: &[Range<usize>],
    ) -> Result<Vec<ArrayRef>> {
        let (mut found, mut gathered) = (vec![Vec::new(); self.calls.len()], Vec::new());
        for (stretch, span) in sliding::stretches(windows) {
            let widths = stretch.iter().map(Range::len);
            if widths.clone().sum::<usize>() <= SELECTIONS_PER_SORT * span.len() {
                for window in stretch {
                    gathered.clear();
                    panes[window.clone()].iter().for_each(|pane| gathered.extend_from_slice(pane));
                    self.select(&mut gathered, &mut found);
                }
                continue;
            }
            panes[span].iter_mut().for_each(|pane| pane.sort_unstable());
            let width = widths.max().unwrap_or(0);
            for (call, found) in self.calls.iter().zip(&mut found) {
                let mut split = Split::new(&panes, call.rank, width);
                found.extend(
                    sliding::changes(stretch)
                        .map(|(leaving, entering)| split.slide(leaving, entering)),
                );
            }
        }
        self.results(found)
    }

    fn heap_size(&self, values: &List<V>) -> usize {
        list::heap_size(values)
    }
}
