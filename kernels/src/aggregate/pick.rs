//! The value of the row that sorts first or last: `arg_min`, `arg_max`, and `first` and its
//! relatives with an `ORDER BY`.

use std::marker::PhantomData;

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use super::best::{Best, Contest, stamp};
use super::sort_key::SortKey;
use super::{Accumulator, Aggregate, Family, Request, Rows, erase};
use crate::Result;
use crate::value::{Codec, Purpose, Value, with_value};

pub(super) const ARG_MIN: Family =
    Family::new("arg_min", |request| build::<true>(request, Contest::LEAST)).ordered();
pub(super) const ARG_MAX: Family =
    Family::new("arg_max", |request| build::<true>(request, Contest::GREATEST)).ordered();

/// Sorts by the `ORDER BY`, or without one by the second argument.
pub(super) fn build<const SKIPS_NULLS: bool>(
    request: &Request<'_>,
    contest: Contest,
) -> Result<Box<dyn Accumulator>> {
    let codec = Codec::new(&request.types[0], Purpose::Keep)?;
    let key = match request.order_by {
        [] => SortKey::argument(1, &request.types[1])?,
        terms => SortKey::order_by(terms)?,
    };
    Ok(with_value!(key.codec(), K => with_value!(codec, V => {
        erase(Pick::<K, V, SKIPS_NULLS> { key, codec, contest, state: PhantomData })
    })))
}

struct Pick<K, V, const SKIPS_NULLS: bool> {
    key: SortKey,
    codec: Codec,
    contest: Contest,
    state: PhantomData<(K, V)>,
}

impl<K: Value, V: Value, const SKIPS_NULLS: bool> Aggregate for Pick<K, V, SKIPS_NULLS> {
    type State = Option<Best<K, Option<V>>>;
    const SKIPS_NULLS: bool = SKIPS_NULLS;
    const EMPTY_IS_NULL: bool = false;

    fn data_types(&self) -> Vec<DataType> {
        vec![self.codec.data_type().clone()]
    }

    fn empty(&self) -> Self::State {
        None
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [Self::State]) -> Result<()> {
        let keys = K::column(self.key.codec(), &self.key.array(rows)?, rows.level)?;
        let values = V::column(&self.codec, &rows.args[0], rows.level)?;
        let nulls = rows.args[0].logical_nulls();
        let value = |row| {
            nulls
                .as_ref()
                .is_none_or(|nulls| nulls.is_valid(row))
                .then(|| V::own(V::at(&values, row)))
        };
        // An ORDER BY replaces time order, so its ties go by input order alone.
        let stamp = |row| {
            if rows.order_by.is_empty() { stamp(rows, row) } else { (0, rows.positions.at(row)) }
        };
        rows.for_each(states, |best, row| {
            self.contest.offer(best, K::at(&keys, row), stamp(row), || value(row))
        });
        Ok(())
    }

    fn merge(&self, into: &mut Self::State, from: &Self::State) {
        self.contest.merge(into, from);
    }

    fn finish(&self, states: Vec<Self::State>) -> Result<Vec<ArrayRef>> {
        Ok(vec![V::nullable_array(
            &self.codec,
            states.into_iter().map(|best| best?.value).collect(),
        )?])
    }

    fn heap_size(&self, state: &Self::State) -> usize {
        state
            .as_ref()
            .map_or(0, |best| best.key.heap_size() + best.value.as_ref().map_or(0, V::heap_size))
    }
}
