//! `collect`: a window's rows in time order, for whatever cannot be computed piece by piece.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray, StructArray, UInt64Array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, FieldRef, Fields};
use serde::{Deserialize, Serialize};

use super::{Aggregate, Family, Rows, erase};
use crate::value::{Bytes, Codec, Domain, Purpose, Value};
use crate::{Error, Result, stored};

pub(super) const FAMILY: Family =
    Family::new("collect", |request| Ok(erase(Collect::new(request.types)?))).ordered();

/// Rows one after another: time, position, then each argument as an `Option`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Log {
    rows: usize,
    bytes: Vec<u8>,
}

pub(super) struct Collect {
    codecs: Vec<Codec>,
    fields: Fields,
}

type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<()> + 'a>;

fn writer<'a, V: Value>(codec: &Codec, array: &'a ArrayRef, rows: &Rows<'_>) -> Result<Writer<'a>>
where
    for<'v> V::Ref<'v>: Serialize,
{
    let (column, nulls) = (V::column(codec, array, rows.level)?, array.logical_nulls());
    Ok(Box::new(move |row, out| {
        stored::write(
            &nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)).then(|| V::at(&column, row)),
            out,
        )
    }))
}

/// One argument's values, as they are read back.
enum Values<'a> {
    Words(Vec<Option<i64>>),
    Wides(Vec<Option<i128>>),
    Bytes(Vec<Option<&'a [u8]>>),
}

impl<'a> Values<'a> {
    fn new(codec: &Codec) -> Self {
        match codec.domain() {
            Domain::Word => Self::Words(Vec::new()),
            Domain::Wide => Self::Wides(Vec::new()),
            Domain::Bytes => Self::Bytes(Vec::new()),
        }
    }

    fn read(&mut self, bytes: &mut &'a [u8]) -> Result<()> {
        match self {
            Self::Words(values) => values.push(stored::read(bytes)?),
            Self::Wides(values) => values.push(stored::read(bytes)?),
            Self::Bytes(values) => values.push(stored::read(bytes)?),
        }
        Ok(())
    }

    fn array(self, codec: &Codec) -> Result<ArrayRef> {
        match self {
            Self::Words(values) => Value::nullable_array(codec, values),
            Self::Wides(values) => Value::nullable_array(codec, values),
            Self::Bytes(values) => Bytes::array_of(codec, values.into_iter()),
        }
    }
}

impl Collect {
    pub(super) fn new(types: &[DataType]) -> Result<Self> {
        let codecs: Vec<_> = types
            .iter()
            .map(|data_type| Codec::new(data_type, Purpose::Keep))
            .collect::<Result<_>>()?;
        let field = |(index, codec): (usize, &Codec)| {
            Field::new(format!("f{index}"), codec.data_type().clone(), true)
        };
        Ok(Self { fields: codecs.iter().enumerate().map(field).collect(), codecs })
    }

    fn item(&self) -> FieldRef {
        Arc::new(Field::new_list_field(DataType::Struct(self.fields.clone()), true))
    }

    /// The rows of all the panes, each pane's in time order, and where each pane starts and ends.
    pub(super) fn unpack(&self, panes: &[Log]) -> Result<(StructArray, Vec<usize>)> {
        let mut columns: Vec<_> = self.codecs.iter().map(Values::new).collect();
        let (mut order, mut offsets) = (Vec::<((i64, i64), u64)>::new(), vec![0]);
        for pane in panes {
            let (start, mut bytes) = (order.len(), &pane.bytes[..]);
            while !bytes.is_empty() {
                order.push((stored::read(&mut bytes)?, order.len() as u64));
                columns.iter_mut().try_for_each(|column| column.read(&mut bytes))?;
            }
            order[start..].sort();
            offsets.push(order.len());
        }
        let columns =
            columns.into_iter().zip(&self.codecs).map(|(values, codec)| values.array(codec));
        let rows = StructArray::try_new_with_length(
            self.fields.clone(),
            columns.collect::<Result<_>>()?,
            None,
            order.len(),
        )?;
        Ok((take(&rows, order.iter().map(|row| row.1).collect())?, offsets))
    }

    fn lists(&self, rows: StructArray, ends: impl Iterator<Item = usize>) -> Result<Vec<ArrayRef>> {
        let offsets: Vec<i32> = ends.map(list_offset).collect::<Result<_>>()?;
        Ok(vec![Arc::new(ListArray::try_new(
            self.item(),
            OffsetBuffer::new(offsets.into()),
            Arc::new(rows),
            None,
        )?)])
    }
}

fn take(rows: &StructArray, indices: Vec<u64>) -> Result<StructArray> {
    use arrow_array::{Array, cast::AsArray};
    if indices.iter().copied().eq(0..rows.len() as u64) {
        return Ok(rows.clone());
    }
    Ok(arrow_select::take::take(rows, &UInt64Array::from(indices), None)?.as_struct().clone())
}

fn list_offset(rows: usize) -> Result<i32> {
    i32::try_from(rows).map_err(|_| {
        Error::Limit(format!("a window of {rows} rows is too large to hand over whole; use smaller windows or a built-in aggregate"))
    })
}

impl Aggregate for Collect {
    type State = Log;
    const SKIPS_NULLS: bool = false;
    const EMPTY_IS_NULL: bool = false;

    fn data_types(&self) -> Vec<DataType> {
        vec![DataType::List(self.item())]
    }

    fn empty(&self) -> Log {
        Log::default()
    }

    fn update(&self, rows: &Rows<'_>, states: &mut [Log]) -> Result<()> {
        let writers = self.codecs.iter().zip(rows.args);
        let writers = writers.map(
            |(codec, array)| crate::value::with_value!(codec, V => writer::<V>(codec, array, rows)),
        );
        let writers: Vec<_> = writers.collect::<Result<_>>()?;
        let mut outcome = Ok(());
        rows.for_each(states, |log, row| {
            log.rows = log.rows.saturating_add(1);
            let written = stored::write(&(rows.times[row], rows.positions.at(row)), &mut log.bytes)
                .and_then(|()| writers.iter().try_for_each(|write| write(row, &mut log.bytes)));
            if written.is_err() {
                outcome = written;
            }
        });
        outcome
    }

    fn merge(&self, into: &mut Log, from: &Log) {
        into.rows = into.rows.saturating_add(from.rows);
        into.bytes.extend_from_slice(&from.bytes);
    }

    fn finish(&self, states: Vec<Log>) -> Result<Vec<ArrayRef>> {
        let (rows, offsets) = self.unpack(&states)?;
        self.lists(rows, offsets.into_iter())
    }

    fn finish_windows(&self, panes: Vec<Log>, windows: &[Range<usize>]) -> Result<Vec<ArrayRef>> {
        let (rows, offsets) = self.unpack(&panes)?;
        let (mut indices, mut ends) = (Vec::new(), vec![0]);
        for window in windows {
            indices.extend(offsets[window.start] as u64..offsets[window.end] as u64);
            ends.push(indices.len());
        }
        self.lists(take(&rows, indices)?, ends.into_iter())
    }

    fn heap_size(&self, state: &Log) -> usize {
        state.bytes.capacity()
    }

    fn listed_rows(&self, state: &Log) -> Option<usize> {
        Some(state.rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_on_a_windows_rows_refuses() {
        let (collect, rows) =
            (Collect::new(&[]).unwrap(), StructArray::new_empty_fields(1 << 31, None));
        assert!(matches!(collect.lists(rows, [0, 1 << 31].into_iter()), Err(Error::Limit(_))));
    }
}
