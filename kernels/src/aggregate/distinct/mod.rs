//! `count(DISTINCT)`, `nunique` and `mode`, all exact.

mod bag;
mod census;

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array};
use arrow_schema::DataType;

use super::{Aggregate, Family, Rows, Wanted, erase, sliding};
use crate::error::invalid;
use crate::value::{Codec, Purpose, Value, with_value};
use crate::{Literal, Result};
use bag::{Bag, Folder};
use census::{Census, Summary};

pub(super) const FAMILY: Family = Family::new("distinct", |request| {
    let calls = request.wanted.iter().map(Call::of).collect::<Result<_>>()?;
    let codec = Codec::new(&request.types[0], Purpose::Equality)?;
    Ok(with_value!(codec, V => erase(Distinct::<V> { codec, calls, value: PhantomData })))
});

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Count { with_null: bool },
    Mode,
}

impl Call {
    fn of(call: &Wanted) -> Result<Self> {
        Ok(match (call.name, call.params.first()) {
            ("mode", _) => Self::Mode,
            ("count_distinct", _) | (_, Some(Literal::Bool(true) | Literal::Integer(1))) => {
                Self::Count { with_null: false }
            }
            (_, None | Some(Literal::Bool(false) | Literal::Integer(0))) => {
                Self::Count { with_null: true }
            }
            (name, Some(other)) => {
                return Err(invalid!("skip_null of {name} must be true or false, not {other}"));
            }
        })
    }
}

struct Distinct<V> {
    codec: Codec,
    calls: Vec<Call>,
    value: PhantomData<V>,
}

impl<V: Value> Distinct<V> {
    fn has_mode(&self) -> bool {
        self.calls.contains(&Call::Mode)
    }

    fn result(&self, call: Call, windows: &[Summary<'_, V>]) -> Result<ArrayRef> {
        let Call::Count { with_null } = call else {
            return V::nullable_array(
                &self.codec,
                windows.iter().map(|window| window.mode.cloned()).collect(),
            );
        };
        let count = |window: &Summary<'_, V>| {
            window.distinct as i64 + i64::from(with_null && window.has_null)
        };
        Ok(Arc::new(Int64Array::from_iter_values(windows.iter().map(count))))
    }
}

impl<V: Value> Aggregate for Distinct<V> {
    type State = Bag<V>;
    const SKIPS_NULLS: bool = false;
    const EMPTY_IS_NULL: bool = false;

    fn data_types(&self) -> Vec<DataType> {
        let data_type = |call: &Call| match call {
            Call::Count { .. } => DataType::Int64,
            Call::Mode => self.codec.data_type().clone(),
        };
        self.calls.iter().map(data_type).collect()
    }

    fn empty(&self) -> Bag<V> {
        Bag::default()
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [Bag<V>]) -> Result<()> {
        let values = V::column(&self.codec, &rows.args[0], rows.level)?;
        let (nulls, mut folder) = (rows.args[0].logical_nulls(), Folder::new(self.has_mode()));
        rows.for_each(states, |bag, row| match &nulls {
            Some(nulls) if nulls.is_null(row) => bag.has_null = true,
            _ => bag.push(V::own(V::at(&values, row)), &mut folder),
        });
        Ok(())
    }

    fn merge(&self, into: &mut Bag<V>, from: &Bag<V>) {
        into.merge(from, &mut Folder::new(self.has_mode()));
    }

    fn finish(&self, states: Vec<Bag<V>>) -> Result<Vec<ArrayRef>> {
        let windows = sliding::one_pane_each(states.len());
        self.finish_windows(states, &windows)
    }

    fn finish_windows(
        &self,
        panes: Vec<Bag<V>>,
        windows: &[Range<usize>],
    ) -> Result<Vec<ArrayRef>> {
        let (mut census, mut summaries) = (Census::default(), Vec::with_capacity(windows.len()));
        for (stretch, span) in sliding::stretches(windows) {
            match stretch {
                [_] => summaries.push(census.single(&panes[span], self.has_mode())),
                _ => census.slide(&panes[span], stretch, self.has_mode(), &mut summaries),
            }
        }
        self.calls.iter().map(|&call| self.result(call, &summaries)).collect()
    }

    fn heap_size(&self, bag: &Bag<V>) -> usize {
        bag.heap_size()
    }
}
