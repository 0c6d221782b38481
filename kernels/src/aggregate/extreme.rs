//! `min` and `max`.

use std::marker::PhantomData;

use arrow_array::ArrayRef;
use arrow_schema::DataType;

use super::{Accumulator, Aggregate, Family, Request, Rows, erase};
use crate::Result;
use crate::tuning::vectorised;
use crate::value::{Bytes, Codec, Domain, Purpose, Value, Word};

pub(super) const MIN: Family = Family::new("min", build::<false>);
pub(super) const MAX: Family = Family::new("max", build::<true>);

fn build<const GREATEST: bool>(request: &Request<'_>) -> Result<Box<dyn Accumulator>> {
    let codec = Codec::new(&request.types[0], Purpose::Order)?;
    Ok(match codec.domain() {
        Domain::Word => erase(ExtremeWord::<i64, GREATEST>(codec, PhantomData)),
        Domain::Wide => erase(ExtremeWord::<i128, GREATEST>(codec, PhantomData)),
        Domain::Bytes => erase(ExtremeBytes::<GREATEST>(codec)),
    })
}

/// Words start from the opposite extreme, so that taking a row needs no branch.
struct ExtremeWord<W, const GREATEST: bool>(Codec, PhantomData<W>);

impl<W: Word, const GREATEST: bool> ExtremeWord<W, GREATEST> {
    #[inline(always)]
    fn better(a: W, b: W) -> W {
        if GREATEST { a.max(b) } else { a.min(b) }
    }

    #[inline(always)]
    fn best(mut best: W, values: &[W]) -> W {
        for &value in values {
            best = Self::better(best, value);
        }
        best
    }
}

impl<W: Word, const GREATEST: bool> Aggregate for ExtremeWord<W, GREATEST> {
    type State = W;

    fn data_types(&self) -> Vec<DataType> {
        vec![self.0.data_type().clone()]
    }

    fn empty(&self) -> W {
        if GREATEST { W::LEAST } else { W::GREATEST }
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [W]) -> Result<()> {
        let values = W::column(&self.0, &rows.args[0], rows.level)?;
        let values = &values[..];
        rows.reduce(
            states,
            |best, row| *best = Self::better(*best, values[row]),
            |best, run| *best = vectorised!(rows.level, Self::best(*best, &values[run])),
        );
        Ok(())
    }

    fn merge(&self, into: &mut W, from: &W) {
        *into = Self::better(*into, *from);
    }

    fn finish(&self, states: Vec<W>) -> Result<Vec<ArrayRef>> {
        Ok(vec![W::array(&self.0, states, None)?])
    }
}

struct ExtremeBytes<const GREATEST: bool>(Codec);

impl<const GREATEST: bool> ExtremeBytes<GREATEST> {
    #[inline(always)]
    fn offer(best: &mut Option<Bytes>, value: &[u8]) {
        if best
            .as_ref()
            .is_none_or(|best| if GREATEST { value > best.borrow() } else { value < best.borrow() })
        {
            *best = Some(Bytes::own(value));
        }
    }
}

impl<const GREATEST: bool> Aggregate for ExtremeBytes<GREATEST> {
    type State = Option<Bytes>;
    const EMPTY_IS_NULL: bool = false;

    fn data_types(&self) -> Vec<DataType> {
        vec![self.0.data_type().clone()]
    }

    fn empty(&self) -> Self::State {
        None
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [Self::State]) -> Result<()> {
        let values = Bytes::column(&self.0, &rows.args[0], rows.level)?;
        rows.for_each(states, |best, row| Self::offer(best, values.value(row)));
        Ok(())
    }

    fn merge(&self, into: &mut Self::State, from: &Self::State) {
        if let Some(value) = from {
            Self::offer(into, value.borrow());
        }
    }

    fn finish(&self, states: Vec<Self::State>) -> Result<Vec<ArrayRef>> {
        Ok(vec![Bytes::array_of(
            &self.0,
            states.iter().map(|best| best.as_ref().map(Bytes::borrow)),
        )?])
    }

    fn heap_size(&self, state: &Self::State) -> usize {
        state.as_ref().map_or(0, Bytes::heap_size)
    }
}
