//! `first` and `last`, which keep a NULL, and `firstNot` and `lastNot`: by time, ties by input order.

use std::marker::PhantomData;
use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use super::best::Contest;
use super::rows::NO_COLUMN;
use super::{Accumulator, Aggregate, Family, Groups, Request, Rows, erase, pick};
use crate::Result;
use crate::position::Positions;
use crate::value::{Codec, Purpose, Value, validity, with_value};

pub(super) const FIRST: Family = Family::new("first", build::<false, false>).ordered();
pub(super) const LAST: Family = Family::new("last", build::<true, false>).ordered();
pub(super) const FIRST_NOT: Family = Family::new("firstnot", build::<false, true>).ordered();
pub(super) const LAST_NOT: Family = Family::new("lastnot", build::<true, true>).ordered();

fn build<const LATEST: bool, const SKIPS_NULLS: bool>(
    request: &Request<'_>,
) -> Result<Box<dyn Accumulator>> {
    if !request.order_by.is_empty() {
        return pick::build::<SKIPS_NULLS>(
            request,
            if LATEST { Contest::LAST } else { Contest::LEAST },
        );
    }
    let codec = Codec::new(&request.types[0], Purpose::Keep)?;
    Ok(with_value!(codec, V => erase(End::<V, LATEST, SKIPS_NULLS>(codec, PhantomData))))
}

/// `Copy`, where the value is, lets runs of states be cloned as bytes.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Row<V> {
    time: i64,
    /// The position, doubled, plus one if the value is not NULL.
    place: u64,
    value: V,
}

/// What a block's rows offer.
struct Offered<'a, V: Value, F> {
    values: &'a V::Column,
    /// Gives [`Row::place`].
    place: F,
}

impl<V: Value, F: Fn(usize) -> u64> Offered<'_, V, F> {
    #[inline(always)]
    fn row(&self, row: usize, time: i64) -> Row<V> {
        Row { time, place: (self.place)(row), value: V::own(V::at(self.values, row)) }
    }
}

struct End<V, const LATEST: bool, const SKIPS_NULLS: bool>(Codec, PhantomData<V>);

impl<V: Value, const LATEST: bool, const SKIPS_NULLS: bool> End<V, LATEST, SKIPS_NULLS> {
    /// One comparison, since a tie in time would be mispredicted.
    #[inline(always)]
    fn replaces(held: &Row<V>, time: i64, place: u64) -> bool {
        let rank = |time: i64, place: u64| i128::from(time) << 64 | i128::from(place);
        let (offered, held) = (rank(time, place), rank(held.time, held.place));
        if LATEST { offered > held } else { offered < held }
    }

    #[inline(always)]
    fn offer(
        held: &mut Row<V>,
        offered: &Offered<'_, V, impl Fn(usize) -> u64>,
        row: usize,
        time: i64,
    ) {
        if Self::replaces(held, time, (offered.place)(row)) {
            *held = offered.row(row, time);
        }
    }

    /// The rows that may replace what is held. Among shuffled rows, a branch on that is often
    /// mispredicted. `BooleanBuffer::collect_bool` takes two fifths longer.
    fn contenders(states: &[Row<V>], groups: &[u32], times: &[i64]) -> BooleanBuffer {
        let contends = |(&group, &time): (&u32, &i64)| {
            let held = states[group as usize].time;
            u64::from(if LATEST { time >= held } else { time <= held })
        };
        let word = |(groups, times): (&[u32], &[i64])| {
            groups.iter().zip(times).rev().fold(0, |word, row| 2 * word + contends(row)).to_le()
        };
        BooleanBuffer::new(
            groups.chunks(64).zip(times.chunks(64)).map(word).collect(),
            0,
            groups.len(),
        )
    }

    #[inline(always)]
    fn take(
        rows: &Rows<'_>,
        states: &mut [Row<V>],
        values: &V::Column,
        place: impl Fn(usize) -> u64 + Copy,
    ) {
        let (offered, times) = (&Offered::<V, _> { values, place }, rows.times);
        if let (false, Groups::Each(groups), None) = (LATEST, rows.groups, rows.mask) {
            // After these, hardly any row is earlier than the one that is held.
            for row in rows.arrival.openers.iter().map(|&row| row as usize) {
                states[groups[row] as usize] = offered.row(row, times[row]);
            }
        }
        let offer = |held: &mut Row<V>, row, time, ()| Self::offer(held, offered, row, time);
        let offer_run = |held: &mut Row<V>, run: Range<usize>| {
            let best = if LATEST { run.end - 1 } else { run.start };
            let candidates = if rows.sorted { best..best + 1 } else { run };
            candidates.for_each(|row| offer(held, row, times[row], ()));
        };
        match (rows.arrival.follows, rows.groups, rows.mask) {
            (true, Groups::Each(groups), None) if LATEST => {
                match (rows.last_rows(groups), V::as_slice(values)) {
                    (Some(last_rows), _) => last_rows
                        .for_each(|(group, row)| states[group] = offered.row(row, times[row])),
                    (None, Some(values)) => {
                        let replace = move |held: &mut Row<V>, row, time, value| {
                            *held = Row { time, place: place(row), value }
                        };
                        rows.reduce_columns(states, (times, values), replace, offer_run);
                    }
                    (None, None) => {
                        rows.reduce_columns(states, (times, NO_COLUMN), offer, offer_run)
                    }
                }
            }
            (true, Groups::Each(_), None) => {}
            (_, Groups::Each(groups), None) if rows.arrival.shuffled_among.is_some() => {
                for row in Self::contenders(states, groups, times).set_indices() {
                    Self::offer(&mut states[groups[row] as usize], offered, row, times[row]);
                }
            }
            _ => rows.reduce_columns(states, (times, NO_COLUMN), offer, offer_run),
        }
    }
}

impl<V: Value, const LATEST: bool, const SKIPS_NULLS: bool> Aggregate
    for End<V, LATEST, SKIPS_NULLS>
{
    type State = Row<V>;
    const SKIPS_NULLS: bool = SKIPS_NULLS;
    const EMPTY_IS_NULL: bool = false;

    fn data_types(&self) -> Vec<DataType> {
        vec![self.0.data_type().clone()]
    }

    /// A NULL that any other row replaces.
    fn empty(&self) -> Row<V> {
        let (time, place) = if LATEST { (i64::MIN, 0) } else { (i64::MAX, u64::MAX - 1) };
        Row { time, place, value: V::default() }
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [Row<V>]) -> Result<()> {
        let values = V::column(&self.0, &rows.args[0], rows.level)?;
        let place = |position: i64, is_valid: bool| (position as u64) << 1 | u64::from(is_valid);
        match (rows.positions, rows.args[0].logical_nulls().filter(|nulls| nulls.null_count() > 0))
        {
            (&Positions::Consecutive(Range { start, .. }, _), None) => {
                Self::take(rows, states, &values, move |row| {
                    place(start.wrapping_add(row as i64), true)
                })
            }
            (positions, ref nulls) => Self::take(rows, states, &values, move |row| {
                place(positions.at(row), nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)))
            }),
        }
        Ok(())
    }

    fn merge(&self, into: &mut Row<V>, from: &Row<V>) {
        if Self::replaces(into, from.time, from.place) {
            into.clone_from(from);
        }
    }

    fn finish(&self, mut states: Vec<Row<V>>) -> Result<Vec<ArrayRef>> {
        let nulls = validity(&states, |row| row.place & 1 == 1);
        // `into_iter` would leave the values in the states' allocation, which is thrice their size.
        let values = states.iter_mut().map(|row| std::mem::take(&mut row.value)).collect();
        Ok(vec![V::array(&self.0, values, nulls)?])
    }

    fn heap_size(&self, state: &Row<V>) -> usize {
        state.value.heap_size()
    }
}
