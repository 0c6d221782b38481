//! `imin`, `imax`, `ifirstNot` and `ilastNot`: where a row lies in its window, in time order.
//!
//! Rows arrive in any order, so a state remembers the stamps of those that may come before its
//! winner. For `ifirstNot` and `ilastNot` only the NULLs are in doubt.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use super::best::{Best, Contest, Stamp, stamp};
use super::{Accumulator, Aggregate, Family, Request, Rows, erase, two_stacks};
use crate::Result;
use crate::value::{Codec, Purpose, Value, with_value};

pub(super) const MIN: Family =
    Family::new("imin", |request| by_value(request, Contest::LEAST)).ordered();
pub(super) const MAX: Family =
    Family::new("imax", |request| by_value(request, Contest::GREATEST)).ordered();
pub(super) const FIRST: Family =
    Family::new("ifirstnot", |_| Ok(by_time(Contest::LEAST))).ordered();
pub(super) const LAST: Family = Family::new("ilastnot", |_| Ok(by_time(Contest::LAST))).ordered();

fn by_value(request: &Request<'_>, contest: Contest) -> Result<Box<dyn Accumulator>> {
    let codec = Codec::new(&request.types[0], Purpose::Equality)?;
    Ok(
        with_value!(codec, K => erase(Position::<K> { codec: Some(codec), contest, key: PhantomData })),
    )
}

fn by_time(contest: Contest) -> Box<dyn Accumulator> {
    erase(Position::<i64> { codec: None, contest, key: PhantomData })
}

struct Position<K> {
    /// Without one, all values tie.
    codec: Option<Codec>,
    contest: Contest,
    key: PhantomData<K>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Seen<K> {
    rows: i64,
    best: Option<Best<K, ()>>,
    /// Every row that may lie beyond the winner, on the side that ties go to.
    stamps: Vec<Stamp>,
}

/// Neighbouring panes, whose winner has its position among their rows as its value.
#[derive(Clone, Default)]
struct Placed<K> {
    rows: i64,
    best: Option<Best<K, i64>>,
}

impl<K: Value> Position<K> {
    fn place(&self, seen: Seen<K>) -> Placed<K> {
        let best = seen.best.map(|Best { key, stamp, .. }| {
            let beyond =
                seen.stamps.iter().filter(|&other| other.cmp(&stamp) == self.contest.stamp).count()
                    as i64;
            let value = if self.contest.stamp.is_lt() {
                beyond
            } else {
                seen.rows.saturating_sub(beyond + 1)
            };
            Best { key, stamp, value }
        });
        Placed { rows: seen.rows, best }
    }

    fn append(&self, earlier: &mut Placed<K>, later: &Placed<K>) {
        if let Some(best) = &later.best {
            let position = earlier.rows.saturating_add(best.value);
            self.contest.offer(&mut earlier.best, best.key.borrow(), best.stamp, || position);
        }
        earlier.rows = earlier.rows.saturating_add(later.rows);
    }

    fn results(windows: impl IntoIterator<Item = Placed<K>>) -> Vec<ArrayRef> {
        let positions = windows.into_iter().map(|window| window.best.map_or(-1, |best| best.value));
        vec![Arc::new(positions.collect::<Int64Array>())]
    }
}

impl<K: Value> Aggregate for Position<K> {
    type State = Seen<K>;
    const SKIPS_NULLS: bool = false;
    const EMPTY_IS_NULL: bool = false;

    fn data_types(&self) -> Vec<DataType> {
        vec![DataType::Int64]
    }

    fn empty(&self) -> Seen<K> {
        Seen::default()
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [Seen<K>]) -> Result<()> {
        let keys = self
            .codec
            .as_ref()
            .map(|codec| K::column(codec, &rows.args[0], rows.level))
            .transpose()?;
        let (nulls, tie) = (rows.args[0].logical_nulls(), K::default());
        rows.for_each(states, |seen, row| {
            let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
            seen.rows = seen.rows.saturating_add(1);
            if keys.is_some() || !is_valid {
                seen.stamps.push(stamp(rows, row));
            }
            if is_valid {
                let key = keys.as_ref().map_or(tie.borrow(), |keys| K::at(keys, row));
                self.contest.offer(&mut seen.best, key, stamp(rows, row), || ());
            }
        });
        Ok(())
    }

    fn merge(&self, into: &mut Seen<K>, from: &Seen<K>) {
        into.rows = into.rows.saturating_add(from.rows);
        into.stamps.extend_from_slice(&from.stamps);
        self.contest.merge(&mut into.best, &from.best);
    }

    fn finish(&self, states: Vec<Seen<K>>) -> Result<Vec<ArrayRef>> {
        Ok(Self::results(states.into_iter().map(|seen| self.place(seen))))
    }

    fn finish_windows(
        &self,
        panes: Vec<Seen<K>>,
        windows: &[Range<usize>],
    ) -> Result<Vec<ArrayRef>> {
        let panes = panes.into_iter().map(|seen| self.place(seen)).collect();
        let append = |earlier: &mut Placed<K>, later: &Placed<K>| self.append(earlier, later);
        Ok(Self::results(two_stacks::slide(panes, windows, &Placed::default(), append)))
    }

    fn heap_size(&self, seen: &Seen<K>) -> usize {
        seen.stamps.capacity() * size_of::<Stamp>()
            + seen.best.as_ref().map_or(0, |best| best.key.heap_size())
    }
}
