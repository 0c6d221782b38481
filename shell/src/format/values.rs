//! Text to typed values, by the same rules for every format.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StringArray, StructArray,
};
use datafusion::arrow::compute::kernels::cmp::eq;
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options, nullif};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use datafusion::error::Result;

use super::spelling::{Spelling, plain_word};
use super::{DecodeError, excerpt, nested};
use crate::options::Options;

#[derive(Clone)]
pub(super) struct Values {
    null_value: Option<String>,
    spelling: Spelling,
    /// What parts the items of nested values in text, from the outermost.
    separators: Vec<u8>,
}

impl Values {
    pub fn new(options: &mut Options, separators: &[u8]) -> Result<Self> {
        let (null_value, spelling) = (options.text("null_value"), Spelling::new(options)?);
        Ok(Self { null_value, spelling, separators: separators.to_vec() })
    }

    pub fn null_value(&self) -> Option<&str> {
        self.null_value.as_deref()
    }

    /// Whether numbers and times look as Arrow writes them.
    pub fn are_spelled_plainly(&self) -> bool {
        self.spelling.is_plain()
    }

    /// The rows of `schema`, from `columns` whose leaves are text.
    pub fn rows(
        &self,
        columns: &[ArrayRef],
        schema: &SchemaRef,
    ) -> Result<RecordBatch, DecodeError> {
        let typed = |(column, field): (&ArrayRef, &FieldRef)| {
            let in_column = |error| format!("column {}: {error}", excerpt(field.name()));
            let column =
                self.typed(column, field.data_type(), &self.separators).map_err(in_column)?;
            match field.is_nullable() || column.null_count() == 0 {
                true => Ok(column),
                false => Err(in_column("it is NOT NULL, but has no value".into())),
            }
        };
        let columns = columns.iter().zip(schema.fields()).map(typed).collect::<Result<_, _>>()?;
        Ok(RecordBatch::try_new(Arc::clone(schema), columns)?)
    }

    fn typed(
        &self,
        column: &ArrayRef,
        to: &DataType,
        separators: &[u8],
    ) -> Result<ArrayRef, DecodeError> {
        let mut column = Arc::clone(column);
        if let Some((text, null)) = column.as_string_opt::<i32>().zip(self.null_value()) {
            column = nullif(text, &eq(text, &StringArray::new_scalar(null))?)?;
        }
        if let Some(text) = column.as_string_opt() {
            if !to.is_nested() {
                return self.parse(text, to);
            }
            column = nested::split(text, to, separators)?;
        }
        let inner = separators.get(1..).unwrap_or_default();
        let structs = |array: &StructArray, to: &DataType| -> Result<StructArray, DecodeError> {
            let DataType::Struct(fields) = to else {
                return Err(format!("{to} is no struct").into());
            };
            let typed = |(part, field): (_, &FieldRef)| self.typed(part, field.data_type(), inner);
            let parts = array.columns().iter().zip(fields).map(typed).collect::<Result<_, _>>()?;
            Ok(StructArray::try_new(fields.clone(), parts, array.nulls().cloned())?)
        };
        Ok(match to {
            DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
                let (_, offsets, items, nulls) = column.as_list::<i32>().clone().into_parts();
                let items = self.typed(&items, item.data_type(), inner)?;
                let item = Arc::new(Field::new_list_field(item.data_type().clone(), true));
                let strict = CastOptions { safe: false, ..CastOptions::default() };
                cast_with_options(&ListArray::try_new(item, offsets, items, nulls)?, to, &strict)?
            }
            DataType::Map(entry, sorted) => {
                let (_, offsets, entries, nulls, _) = column.as_map().clone().into_parts();
                let entries = structs(&entries, entry.data_type())?;
                Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, nulls, *sorted)?)
            }
            _ => Arc::new(structs(column.as_struct_opt().ok_or("its type cannot be read")?, to)?),
        })
    }

    fn parse(&self, text: &StringArray, to: &DataType) -> Result<ArrayRef, DecodeError> {
        if self.spelling.can_cast(to) {
            let values = cast(text, to)?;
            if values.null_count() == text.null_count() {
                return Ok(values);
            }
        }
        let words = text.iter().map(|word| word.and_then(plain_word));
        let words: StringArray = words.collect();
        let values = self.spelling.parse(&words, to)?;
        match (0..words.len()).find(|&row| words.is_valid(row) && values.is_null(row)) {
            None => Ok(values),
            Some(row) => {
                let word = words.value(row);
                Err(format!("{} is not {}", excerpt(word), self.spelling.expected(word, to)).into())
            }
        }
    }
}
