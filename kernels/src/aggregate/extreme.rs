//! `min` and `max`. Asked for together, they share one pass.

use std::marker::PhantomData;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_schema::DataType;
use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f64x8};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::rows::{NO_COLUMN, scatter};
use super::{Accumulator, Aggregate, Family, Groups, Request, Rows, erase};
use crate::Result;
use crate::tuning::vectorised;
use crate::value::{Bytes, Codec, Domain, Purpose, Value, Word, float_word};

pub(super) const FAMILY: Family = Family::new("extreme", |request| {
    let codec = Codec::new(&request.types[0], Purpose::Order)?;
    let greatest = request.names().map(|name| name == "max").collect();
    Ok(match codec.domain() {
        Domain::Word => build::<i64>(request, codec, greatest),
        Domain::Wide => build::<i128>(request, codec, greatest),
        Domain::Bytes => erase(ExtremeBytes { codec, greatest }),
    })
});

fn build<W: Word>(
    request: &Request<'_>,
    codec: Codec,
    greatest: Vec<bool>,
) -> Box<dyn Accumulator> {
    match (request.wanted.len(), greatest[0]) {
        (1, false) => erase(ExtremeWords::<W, Least<W>> { codec, greatest, state: PhantomData }),
        (1, true) => erase(ExtremeWords::<W, Greatest<W>> { codec, greatest, state: PhantomData }),
        _ => erase(ExtremeWords::<W, Both<W>> { codec, greatest, state: PhantomData }),
    }
}

/// The extremes of some words. They start from the opposite one, so that a row needs no branch.
trait Extremes<W>: Copy + Send + Sync + Serialize + DeserializeOwned + 'static {
    const NONE: Self;
    fn of(word: W) -> Self;
    fn with(self, other: Self) -> Self;
    fn get(self, greatest: bool) -> W;

    /// What adds a word: with vectors, where they save a store.
    #[inline(always)]
    fn adder(_: impl Simd) -> impl Fn(&mut Self, W) {
        |extremes, word| *extremes = extremes.with(Self::of(word))
    }
}

#[derive(Clone, Copy, Serialize, serde::Deserialize)]
struct Extreme<W, const GREATEST: bool>(W);
type Least<W> = Extreme<W, false>;
type Greatest<W> = Extreme<W, true>;

impl<W: Word, const GREATEST: bool> Extremes<W> for Extreme<W, GREATEST> {
    const NONE: Self = Self(if GREATEST { W::LEAST } else { W::GREATEST });

    #[inline(always)]
    fn of(word: W) -> Self {
        Self(word)
    }
    #[inline(always)]
    fn with(self, other: Self) -> Self {
        Self(if GREATEST { self.0.max(other.0) } else { self.0.min(other.0) })
    }
    fn get(self, _: bool) -> W {
        self.0
    }
}

/// The least word and the complement of the greatest, so that one vector minimum updates both.
#[derive(Clone, Copy, Serialize, serde::Deserialize)]
#[serde(from = "(W, W)", into = "(W, W)", bound = "")]
struct Both<W: Word>([W; 2]);

impl<W: Word> From<(W, W)> for Both<W> {
    #[inline(always)]
    fn from((least, greatest): (W, W)) -> Self {
        Self([least, !greatest])
    }
}

impl<W: Word> From<Both<W>> for (W, W) {
    fn from(both: Both<W>) -> Self {
        (both.get(false), both.get(true))
    }
}

impl<W: Word> Extremes<W> for Both<W> {
    const NONE: Self = Self([W::GREATEST; 2]);

    #[inline(always)]
    fn of(word: W) -> Self {
        (word, word).into()
    }
    #[inline(always)]
    fn with(self, other: Self) -> Self {
        Self([self.0[0].min(other.0[0]), self.0[1].min(other.0[1])])
    }
    fn get(self, greatest: bool) -> W {
        if greatest { !self.0[1] } else { self.0[0] }
    }
    #[inline(always)]
    fn adder(simd: impl Simd) -> impl Fn(&mut Self, W) {
        let lower = W::pair_lowerer(simd);
        #[inline(always)]
        move |both, word| both.0 = lower(both.0, word)
    }
}

#[inline(always)]
fn with_run<W: Word, E: Extremes<W>>(mut extremes: E, words: &[W]) -> E {
    for &word in words {
        extremes = extremes.with(E::of(word));
    }
    extremes
}

/// Floats compare much faster than they turn into words, so only a run's extremes are turned.
#[inline(always)]
fn with_floats<W: Word, E: Extremes<W>>(simd: impl Simd, mut extremes: E, floats: &[f64]) -> E {
    let (eights, rest) = floats.as_chunks::<8>();
    let ends = float_ends(simd, eights);
    for floats in [ends.as_ref().map_or(eights.as_flattened(), |ends| ends), rest] {
        for &float in floats {
            extremes = extremes.with(E::of(float_word(float).into()));
        }
    }
    extremes
}

/// The least and greatest, unless comparing may not tell: of NaN, and of the sign of a zero.
#[inline(always)]
fn float_ends(simd: impl Simd, eights: &[[f64; 8]]) -> Option<[f64; 2]> {
    let first = f64x8::simd_from(simd, *eights.first()?);
    let (mut least, mut greatest, mut sum) = (first, first, first);
    for &eight in &eights[1..] {
        let eight = f64x8::simd_from(simd, eight);
        (least, greatest, sum) = (least.min(eight), greatest.max(eight), sum + eight);
    }
    let ends =
        [least.iter().copied().reduce(f64::min)?, greatest.iter().copied().reduce(f64::max)?];
    (!sum.iter().sum::<f64>().is_nan() && !ends.contains(&0.0)).then_some(ends)
}

#[inline(always)]
fn add<W: Word, E: Extremes<W>>(extremes: &mut E, _: usize, word: W, (): ()) {
    *extremes = extremes.with(E::of(word));
}

struct ExtremeWords<W, E> {
    codec: Codec,
    /// For each result, whether it is the maximum.
    greatest: Vec<bool>,
    state: PhantomData<(W, E)>,
}

impl<W: Word, E: Extremes<W>> Aggregate for ExtremeWords<W, E> {
    type State = E;

    fn data_types(&self) -> Vec<DataType> {
        vec![self.codec.data_type().clone(); self.greatest.len()]
    }

    fn empty(&self) -> E {
        E::NONE
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [E]) -> Result<()> {
        if let (Groups::Runs(runs), None) = (rows.groups, rows.mask)
            && let Some(floats) = rows.args[0].as_primitive_opt::<Float64Type>()
        {
            dispatch!(rows.level, simd => for run in runs {
                let state = &mut states[run.group as usize];
                *state = with_floats(simd, *state, &floats.values()[run.rows.clone()]);
            });
            return Ok(());
        }
        let words = W::column(&self.codec, &rows.args[0], rows.level)?;
        let columns = (&words[..], NO_COLUMN);
        match (rows.groups, rows.mask) {
            (Groups::Each(groups), None) => dispatch!(rows.level, simd => {
                let add = E::adder(simd);
                scatter(
                    states,
                    groups,
                    columns,
                    rows.ahead,
                    #[inline(always)]
                    |extremes, _, word, ()| add(extremes, word),
                )
            }),
            _ => rows.reduce_columns(states, columns, add, |state, run| {
                *state = vectorised!(rows.level, with_run(*state, &words[run]))
            }),
        }
        Ok(())
    }

    fn merge(&self, into: &mut E, from: &E) {
        *into = into.with(*from);
    }

    fn finish(&self, states: Vec<E>) -> Result<Vec<ArrayRef>> {
        let result = |&greatest: &bool| {
            W::array(&self.codec, states.iter().map(|state| state.get(greatest)).collect(), None)
        };
        self.greatest.iter().map(result).collect()
    }
}

struct ExtremeBytes {
    codec: Codec,
    /// For each result, whether it is the maximum.
    greatest: Vec<bool>,
}

impl ExtremeBytes {
    #[inline(always)]
    fn offer(best: &mut Option<Bytes>, value: &[u8], greatest: bool) {
        if best
            .as_ref()
            .is_none_or(|best| if greatest { value > best.borrow() } else { value < best.borrow() })
        {
            *best = Some(Bytes::own(value));
        }
    }
}

impl Aggregate for ExtremeBytes {
    /// By result.
    type State = [Option<Bytes>; 2];
    const EMPTY_IS_NULL: bool = false;

    fn data_types(&self) -> Vec<DataType> {
        vec![self.codec.data_type().clone(); self.greatest.len()]
    }

    fn empty(&self) -> Self::State {
        [None, None]
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [Self::State]) -> Result<()> {
        let values = Bytes::column(&self.codec, &rows.args[0], rows.level)?;
        for (result, &greatest) in self.greatest.iter().enumerate() {
            rows.for_each(states, |state, row| {
                Self::offer(&mut state[result], values.value(row), greatest)
            });
        }
        Ok(())
    }

    fn merge(&self, into: &mut Self::State, from: &Self::State) {
        for ((best, other), &greatest) in into.iter_mut().zip(from).zip(&self.greatest) {
            if let Some(value) = other {
                Self::offer(best, value.borrow(), greatest);
            }
        }
    }

    fn finish(&self, states: Vec<Self::State>) -> Result<Vec<ArrayRef>> {
        let result = |result: usize| {
            Bytes::array_of(
                &self.codec,
                states.iter().map(|state| state[result].as_ref().map(Bytes::borrow)),
            )
        };
        (0..self.greatest.len()).map(result).collect()
    }

    fn heap_size(&self, state: &Self::State) -> usize {
        state.iter().flatten().map(Bytes::heap_size).sum()
    }
}
