//! One column whose values sort as the rows should.

use std::sync::Arc;

use arrow_array::types::{Decimal128Type, DecimalType};
use arrow_array::{ArrayRef, BinaryViewArray, Decimal128Array, Int64Array};
use arrow_row::{RowConverter, SortField};
use arrow_schema::{DataType, SortOptions};

use super::Rows;
use crate::Result;
use crate::value::{Bytes, Codec, Domain, Purpose, Value};

const WIDE: DataType = Decimal128Type::DEFAULT_TYPE;

pub(super) struct SortKey {
    source: Source,
    codec: Codec,
}

enum Source {
    Argument(usize),
    /// One term that fits a word, which leaves room above it for where NULLs go.
    Word(Codec, SortOptions),
    /// Any terms, in Arrow's row format.
    Terms(Vec<Codec>, RowConverter),
}

impl SortKey {
    /// The argument at `index`, ascending. Its NULLs have no place.
    pub(super) fn argument(index: usize, data_type: &DataType) -> Result<Self> {
        Self::new(Source::Argument(index), data_type)
    }

    /// The metric's `ORDER BY`.
    pub(super) fn order_by(terms: &[(DataType, SortOptions)]) -> Result<Self> {
        let codecs: Vec<_> = terms
            .iter()
            .map(|term| Codec::new(&term.0, Purpose::Equality))
            .collect::<Result<_>>()?;
        if let ([codec], [(_, options)]) = (&codecs[..], terms)
            && codec.domain() == Domain::Word
        {
            return Self::new(Source::Word(codec.clone(), *options), &WIDE);
        }
        let field = |(codec, term): (&Codec, &(DataType, SortOptions))| {
            let data_type = match codec.domain() {
                Domain::Word => DataType::Int64,
                Domain::Wide => WIDE,
                Domain::Bytes => DataType::BinaryView,
            };
            SortField::new_with_options(data_type, term.1)
        };
        let converter = RowConverter::new(codecs.iter().zip(terms).map(field).collect())?;
        Self::new(Source::Terms(codecs, converter), &DataType::Binary)
    }

    fn new(source: Source, data_type: &DataType) -> Result<Self> {
        Ok(Self { source, codec: Codec::new(data_type, Purpose::Equality)? })
    }

    /// For reading [`array`](Self::array).
    pub(super) fn codec(&self) -> &Codec {
        &self.codec
    }

    /// The key of each row.
    pub(super) fn array(&self, rows: &Rows<'_>) -> Result<ArrayRef> {
        Ok(match &self.source {
            Source::Argument(index) => Arc::clone(&rows.args[*index]),
            Source::Word(codec, options) => {
                let words = i64::column(codec, &rows.order_by[0], rows.level)?;
                let flip = if options.descending { -1 } else { 0 };
                let mut keys: Vec<i128> =
                    words.iter().map(|word| i128::from(word ^ flip)).collect();
                if let Some(nulls) = rows.order_by[0].logical_nulls() {
                    let null = if options.nulls_first { i128::MIN } else { i128::MAX };
                    (!nulls.inner()).set_indices().for_each(|row| keys[row] = null);
                }
                Arc::new(Decimal128Array::from(keys))
            }
            Source::Terms(codecs, converter) => {
                let columns = codecs
                    .iter()
                    .zip(rows.order_by)
                    .map(|(codec, array)| comparable(codec, array, rows));
                Arc::new(
                    converter
                        .convert_columns(&columns.collect::<Result<Vec<_>>>()?)?
                        .try_into_binary()?,
                )
            }
        })
    }
}

/// The codec's values, because the row format would tell -0.0 from 0.0, and one NaN from another.
fn comparable(codec: &Codec, array: &ArrayRef, rows: &Rows<'_>) -> Result<ArrayRef> {
    let nulls = array.logical_nulls();
    Ok(match codec.domain() {
        Domain::Word => Arc::new(Int64Array::new(i64::column(codec, array, rows.level)?, nulls)),
        Domain::Wide => {
            Arc::new(Decimal128Array::new(i128::column(codec, array, rows.level)?, nulls))
        }
        Domain::Bytes => {
            let (views, buffers, _) = Bytes::column(codec, array, rows.level)?.into_parts();
            Arc::new(BinaryViewArray::try_new(views, buffers, nulls)?)
        }
    })
}
