//! `first` and `last`, which keep a NULL, and `firstNot` and `lastNot`: by time, ties by input order.

use std::marker::PhantomData;

use arrow_array::ArrayRef;
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use super::best::Contest;
use super::{Accumulator, Aggregate, Family, Groups, Request, Rows, erase, pick};
use crate::Result;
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

#[derive(Clone, Serialize, Deserialize)]
struct Row<V> {
    time: i64,
    /// The position, doubled, plus one if the value is not NULL.
    place: u64,
    value: V,
}

struct End<V, const LATEST: bool, const SKIPS_NULLS: bool>(Codec, PhantomData<V>);

impl<V: Value, const LATEST: bool, const SKIPS_NULLS: bool> End<V, LATEST, SKIPS_NULLS> {
    #[inline(always)]
    fn replaces(held: &Row<V>, time: i64, place: impl Fn() -> u64) -> bool {
        match LATEST {
            true => time >= held.time && (time > held.time || place() > held.place),
            false => time <= held.time && (time < held.time || place() < held.place),
        }
    }

    #[inline(always)]
    fn take(
        rows: &Rows<'_>,
        states: &mut [Row<V>],
        values: &V::Column,
        is_valid: impl Fn(usize) -> bool,
    ) {
        let (times, positions) = (rows.times, rows.column(rows.positions));
        let place = |row: usize| (positions[row] as u64) << 1 | u64::from(is_valid(row));
        let row_at = |row: usize| Row {
            time: times[row],
            place: place(row),
            value: V::own(V::at(values, row)),
        };
        let offer = |held: &mut Row<V>, row: usize| {
            if Self::replaces(held, times[row], || place(row)) {
                *held = row_at(row);
            }
        };
        if let (Some(mut new_group), Groups::Each(groups), None) =
            (rows.follows, rows.groups, rows.mask)
        {
            if LATEST {
                return rows.for_each(states, |held, row| *held = row_at(row));
            }
            // Older groups have their first rows.
            let mut groups = groups.iter().enumerate();
            while let Some(held) = states.get_mut(new_group as usize)
                && let Some((row, _)) = groups.find(|group| *group.1 == new_group)
            {
                (*held, new_group) = (row_at(row), new_group + 1);
            }
            return;
        }
        rows.reduce(states, offer, |held, run| match rows.sorted {
            true => offer(held, if LATEST { run.end - 1 } else { run.start }),
            false => run.for_each(|row| offer(held, row)),
        });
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
        match rows.args[0].logical_nulls().filter(|nulls| nulls.null_count() > 0) {
            None => Self::take(rows, states, &values, |_| true),
            Some(nulls) => Self::take(rows, states, &values, |row| nulls.is_valid(row)),
        }
        Ok(())
    }

    fn merge(&self, into: &mut Row<V>, from: &Row<V>) {
        if Self::replaces(into, from.time, || from.place) {
            into.clone_from(from);
        }
    }

    fn finish(&self, states: Vec<Row<V>>) -> Result<Vec<ArrayRef>> {
        let nulls = validity(states.iter().map(|row| row.place & 1 == 1));
        Ok(vec![V::array(&self.0, states.into_iter().map(|row| row.value).collect(), nulls)?])
    }

    fn heap_size(&self, state: &Row<V>) -> usize {
        state.value.heap_size()
    }
}
